//! The tools that every profile has.

/// What a tool can do, from which its annotations follow.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// It asks only the broker.
    Looks,
    /// It leaves a request for the operator, and no more.
    Asks,
    Reads,
    Changes,
}

pub struct Tool {
    pub name: &'static str,
    pub effect: Effect,
    pub arguments: &'static [Argument],
    pub about: &'static str,
}

pub struct Argument {
    pub name: &'static str,
    /// Its type in JSON Schema.
    pub kind: &'static str,
    pub is_optional: bool,
}

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "list_hosts",
        effect: Effect::Looks,
        arguments: &[optional("tag", "string")],
        about: "List the servers that you may use.",
    },
    Tool {
        name: "describe_host",
        effect: Effect::Looks,
        arguments: &[required("host"), optional("program", "string")],
        about: "Show the commands, folders and syntax that a host allows, or one program's \
                options.",
    },
    Tool {
        name: "explain",
        effect: Effect::Looks,
        arguments: &[required("host"), required("command")],
        about: "Say whether a line would run, need approval or be refused. Runs nothing.",
    },
    Tool {
        name: "read",
        effect: Effect::Reads,
        arguments: &[required("host"), required("command")],
        about: "Run a read-only shell line on a host. Pipes, &&, ||, ; and globs work; \
                variables, $(...), loops and >FILE do not.",
    },
    Tool {
        name: "run",
        effect: Effect::Changes,
        arguments: &[
            required("host"),
            required("command"),
            optional("stdin", "string"),
        ],
        about: "Run any allowed shell line on a host. A change may wait for the operator: then \
                pass its id to result.",
    },
    Tool {
        name: "run_many",
        effect: Effect::Changes,
        arguments: &[required("targets"), required("command")],
        about: "Run a line on several hosts. targets is a,b or tag:web or all.",
    },
    Tool {
        name: "result",
        effect: Effect::Reads,
        arguments: &[required("id")],
        about: "Wait a while for a call that was waiting or running, and get its result.",
    },
    Tool {
        name: "cancel",
        effect: Effect::Changes,
        arguments: &[required("id")],
        about: "Stop a call that is waiting or running.",
    },
    Tool {
        name: "next_page",
        effect: Effect::Looks,
        arguments: &[required("cursor")],
        about: "Get more of a long result, by its next_cursor. Runs nothing again.",
    },
    Tool {
        name: "propose",
        effect: Effect::Asks,
        arguments: &[
            required("host"),
            required("reason"),
            optional("run", "string"),
            optional("class", "string"),
            optional("toml", "string"),
            optional("settings", "object"),
        ],
        about: "Ask the operator to allow what was refused. run is a template, such as `nginx \
                -t` or `pg_isready -p {int}`; class is read, write or admin; toml has its \
                further keys. settings may hold role keys (packs, read, write, urls, services, \
                timeout...), or address, port, user, role, label, tags, safety. Pass the id to \
                result later.",
    },
    Tool {
        name: "list_files",
        effect: Effect::Reads,
        arguments: &[required("host"), required("path")],
        about: "List a remote folder.",
    },
    Tool {
        name: "read_file",
        effect: Effect::Reads,
        arguments: &[
            required("host"),
            required("path"),
            optional("lines", "string"),
        ],
        about: "Read a remote text file. lines is a range, such as 100-200 or 100-.",
    },
    Tool {
        name: "write_file",
        effect: Effect::Changes,
        arguments: &[
            required("host"),
            required("path"),
            required("content"),
            optional("overwrite", "boolean"),
            optional("mode", "string"),
        ],
        about: "Write a remote text file. mode is octal, such as 640.",
    },
    Tool {
        name: "edit_file",
        effect: Effect::Changes,
        arguments: &[
            required("host"),
            required("path"),
            required("find"),
            required("replace"),
            optional("count", "integer"),
        ],
        about: "Replace literal text in a remote file. It must stand there exactly count times \
                (default 1).",
    },
    Tool {
        name: "put_file",
        effect: Effect::Changes,
        arguments: &[
            required("host"),
            required("local_path"),
            required("remote_path"),
            optional("overwrite", "boolean"),
            optional("mode", "string"),
        ],
        about: "Upload a local file.",
    },
    Tool {
        name: "get_file",
        effect: Effect::Changes,
        arguments: &[
            required("host"),
            required("remote_path"),
            required("local_path"),
            optional("overwrite", "boolean"),
        ],
        about: "Download a file to a local path.",
    },
];

const fn required(name: &'static str) -> Argument {
    Argument {
        name,
        kind: "string",
        is_optional: false,
    }
}

const fn optional(name: &'static str, kind: &'static str) -> Argument {
    Argument {
        name,
        kind,
        is_optional: true,
    }
}
