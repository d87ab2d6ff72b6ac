//! The tools as a client lists them.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::client::broker;
use crate::core::policy::Class;
use crate::core::wire::Ending;
use crate::core::wire::agent::{Ask, OwnTemplate};
use crate::core::wire::audit::hash;

/// Cursor warns past 80 tools of all its servers together. The rest can still be run as lines.
pub const MAX_LISTED: usize = 60;
/// Claude Code and Codex put `mcp__corvid-ssh__` before a name, and their models take 64 characters. Cursor takes 60,
/// with the server's name.
const MAX_NAME: usize = 64 - "mcp__corvid-ssh__".len();
/// A longer list of hosts is left to `list_hosts`.
const MAX_CHOICES: usize = 30;

/// What a tool can do, from which its annotations follow.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    /// It asks only the broker.
    Looks,
    /// It leaves a request for the operator, and no more.
    Asks,
    Reads,
    Changes,
}

/// Name, effect, arguments and description. An argument is `name`, `name?` if it is optional, and `:type` if no string.
const FIXED: &[(&str, Effect, &str, &str)] = &[
    (
        "list_hosts",
        Effect::Looks,
        "tag?",
        "List the servers that you may use.",
    ),
    (
        "describe_host",
        Effect::Looks,
        "host program?",
        "Show the commands, folders and syntax that a host allows, or one program's options.",
    ),
    (
        "explain",
        Effect::Looks,
        "host command",
        "Say whether a line would run, need approval or be refused. Runs nothing.",
    ),
    (
        "read",
        Effect::Reads,
        "host command",
        "Run a read-only shell line on a host. Pipes, &&, ||, ; and globs work; variables, $(...), loops and >FILE do not.",
    ),
    (
        "run",
        Effect::Changes,
        "host command stdin?",
        "Run any allowed shell line on a host. A change may wait for the operator: then pass its id to result.",
    ),
    (
        "run_many",
        Effect::Changes,
        "targets command",
        "Run a line on several hosts. targets is a,b or tag:web or all.",
    ),
    (
        "result",
        Effect::Reads,
        "id",
        "Wait a while for a call that was waiting or running, and get its result.",
    ),
    (
        "cancel",
        Effect::Changes,
        "id",
        "Stop a call that is waiting or running.",
    ),
    (
        "next_page",
        Effect::Looks,
        "cursor",
        "Get more of a long result, by its next_cursor. Runs nothing again.",
    ),
    (
        "propose",
        Effect::Asks,
        "host reason run? class? toml? settings?:object",
        "Ask the operator to allow what was refused. run is a template, such as `nginx -t` or `pg_isready -p {int}`; class is \
         read, write or admin; toml has its further keys. settings may hold packs, a root (read, write), or address, port, user, \
         role, label, tags, safety. Pass the id to result later.",
    ),
    (
        "list_files",
        Effect::Reads,
        "host path",
        "List a remote folder.",
    ),
    (
        "read_file",
        Effect::Reads,
        "host path lines?",
        "Read a remote text file. lines is a range, such as 100-200 or 100-.",
    ),
    (
        "write_file",
        Effect::Changes,
        "host path content overwrite?:boolean mode?",
        "Write a remote text file. mode is octal, such as 640.",
    ),
    (
        "edit_file",
        Effect::Changes,
        "host path find replace count?:integer",
        "Replace literal text in a remote file. It must stand there exactly count times (default 1).",
    ),
    (
        "put_file",
        Effect::Changes,
        "host local_path remote_path overwrite?:boolean mode?",
        "Upload a local file.",
    ),
    (
        "get_file",
        Effect::Changes,
        "host remote_path local_path overwrite?:boolean",
        "Download a file to a local path.",
    ),
];

pub fn is_fixed(name: &str) -> bool {
    FIXED.iter().any(|(known, ..)| *known == name)
}

pub fn fixed() -> impl Iterator<Item = Value> {
    FIXED.iter().map(|&(name, effect, arguments, about)| {
        let fields = arguments.split(' ').map(|argument| {
            let (name, kind) = argument.split_once(':').unwrap_or((argument, "string"));
            (
                name.trim_end_matches('?'),
                json!({"type": kind}),
                name.ends_with('?'),
            )
        });
        tool(name, about, effect, fields)
    })
}

/// The roles' own templates, by the names of their tools.
pub fn of_roles() -> Result<BTreeMap<String, OwnTemplate>, Ending> {
    let listed =
        serde_json::from_slice::<Vec<OwnTemplate>>(&broker::look(Ask::Templates)?.streams[0]);
    let listed = listed.map_err(Ending::not_started)?.into_iter();
    Ok(listed
        .map(|template| (name_of(&template.role, &template.form.name), template))
        .collect())
}

/// `ROLE__TEMPLATE`. Where that could be another's name, or is no valid one, it ends in a hash of both.
fn name_of(role: &str, template: &str) -> String {
    let name = format!("{role}__{template}");
    if name.len() <= MAX_NAME && !role.contains('.') && name.find("__") == name.rfind("__") {
        return name;
    }
    let start: String = name.replace('.', "-").chars().take(MAX_NAME - 10).collect();
    format!(
        "{start}__{}",
        &hash(format!("{role}/{template}").as_bytes())[..8]
    )
}

pub fn describe(name: &str, OwnTemplate { role, hosts, form }: &OwnTemplate) -> Value {
    let about = form
        .about
        .as_ref()
        .map(|about| format!("{about}: "))
        .unwrap_or_default();
    let about = format!(
        "{about}`{}` ({}), on a host with the role {role}.",
        form.run, form.class
    );
    let host = if hosts.len() > MAX_CHOICES {
        json!({"type": "string"})
    } else {
        json!({"type": "string", "enum": hosts})
    };
    let fields = form
        .fields()
        .map(|(name, schema, optional)| (name, schema.clone(), optional));
    let effect = if form.class == Class::Read {
        Effect::Reads
    } else {
        Effect::Changes
    };
    tool(
        name,
        &about,
        effect,
        [("host", host, false)].into_iter().chain(fields),
    )
}

fn tool<'a>(
    name: &str,
    about: &str,
    effect: Effect,
    fields: impl Iterator<Item = (&'a str, Value, bool)>,
) -> Value {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for (name, schema, optional) in fields {
        properties.insert(name.into(), schema);
        required.extend((!optional).then_some(name));
    }
    let changes = effect == Effect::Changes;
    json!({
        "name": name,
        "description": about,
        "inputSchema": {"type": "object", "properties": properties, "required": required},
        "annotations": {
            "readOnlyHint": matches!(effect, Effect::Looks | Effect::Reads),
            "destructiveHint": changes,
            "idempotentHint": !changes,
            "openWorldHint": matches!(effect, Effect::Reads | Effect::Changes),
        },
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::super::calls::Call;
    use super::*;

    #[test]
    fn names_are_valid_and_never_shared() {
        let long = "r".repeat(64);
        let pairs = [
            ("a.b", "c"),
            ("a-b", "c"),
            ("a__b", "c"),
            ("a", "b__c"),
            ("a_", "b"),
            ("a", "_b"),
            (&long, "x"),
            (&long, "y"),
        ];
        let names: BTreeSet<_> = pairs
            .iter()
            .map(|(role, template)| name_of(role, template))
            .collect();
        assert_eq!(names.len(), pairs.len());
        for name in names {
            assert!(
                name.len() <= 47
                    && name
                        .chars()
                        .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)),
                "{name}"
            );
        }
    }

    #[test]
    fn each_fixed_tool_takes_just_the_arguments_that_its_schema_has() {
        for tool in fixed() {
            let (name, schema) = (tool["name"].as_str().unwrap(), &tool["inputSchema"]);
            let sample = |schema: &Value| match schema["type"].as_str().unwrap() {
                "boolean" => json!(true),
                "integer" => json!(1),
                "object" => json!({}),
                _ => json!("0123456789abcdef"),
            };
            let all: Map<_, _> = schema["properties"]
                .as_object()
                .unwrap()
                .iter()
                .map(|(key, schema)| (key.clone(), sample(schema)))
                .collect();
            assert!(Call::parse(name, all.clone()).is_ok(), "{name}");
            for key in all.keys() {
                let mut fewer = all.clone();
                fewer.remove(key);
                assert_eq!(
                    Call::parse(name, fewer).is_err(),
                    schema["required"].as_array().unwrap().contains(&json!(key)),
                    "{name} {key}"
                );
            }
        }
    }
}
