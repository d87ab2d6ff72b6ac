//! A tool's arguments as a request to the broker.

use std::fmt::Display;
use std::io::Cursor;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::answer::Shape;
use crate::client::broker::Input;
use crate::client::local_file;
use crate::client::request::DEFAULT_PARALLEL;
use crate::core::policy::Class;
use crate::core::policy::file::Part;
use crate::core::wire::address::split_user;
use crate::core::wire::agent::{Ask, Destination, FileAction, OwnTemplate, Patience, Proposed};
use crate::core::wire::{CallId, Ending};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Call {
    ListHosts {
        tag: Option<String>,
    },
    DescribeHost {
        host: String,
        program: Option<String>,
    },
    Explain {
        host: String,
        command: String,
    },
    Read {
        host: String,
        command: String,
    },
    Run {
        host: String,
        command: String,
        stdin: Option<String>,
    },
    RunMany {
        targets: String,
        command: String,
    },
    Result {
        id: CallId,
    },
    Cancel {
        id: CallId,
    },
    NextPage {
        cursor: String,
    },
    Propose {
        host: String,
        reason: String,
        run: Option<String>,
        class: Option<String>,
        toml: Option<String>,
        settings: Option<Map<String, Value>>,
    },
    ListFiles {
        host: String,
        path: String,
    },
    ReadFile {
        host: String,
        path: String,
        lines: Option<String>,
    },
    WriteFile {
        host: String,
        path: String,
        content: String,
        overwrite: Option<bool>,
        mode: Option<String>,
    },
    EditFile {
        host: String,
        path: String,
        find: String,
        replace: String,
        count: Option<usize>,
    },
    PutFile {
        host: String,
        local_path: PathBuf,
        remote_path: String,
        overwrite: Option<bool>,
        mode: Option<String>,
    },
    GetFile {
        host: String,
        remote_path: String,
        local_path: PathBuf,
        overwrite: Option<bool>,
    },
}

/// What to ask of the broker, and how to show its answer.
pub struct ToolRequest {
    pub ask: Ask,
    pub input: Input,
    pub shape: Shape,
}

impl Call {
    pub fn parse(name: &str, arguments: Map<String, Value>) -> Result<Call, Ending> {
        serde_json::from_value(json!({name: arguments})).map_err(wrong_arguments)
    }

    pub fn request(mut self, patience: Patience) -> Result<ToolRequest, Ending> {
        let shape = self.shape();
        let mut input = self
            .take_text()
            .map(|text| Box::new(Cursor::new(text)) as _);
        let ask = self.ask(patience, &mut input)?;
        Ok(ToolRequest { ask, input, shape })
    }

    fn shape(&self) -> Shape {
        match self {
            Call::ListHosts { .. } => Shape::Rows("hosts"),
            Call::ListFiles { .. } => Shape::Rows("entries"),
            Call::DescribeHost { .. } | Call::Explain { .. } => Shape::Text,
            Call::ReadFile { .. }
            | Call::WriteFile { .. }
            | Call::EditFile { .. }
            | Call::PutFile { .. }
            | Call::GetFile { .. } => Shape::File,
            Call::Read { .. }
            | Call::Run { .. }
            | Call::RunMany { .. }
            | Call::Result { .. }
            | Call::Cancel { .. }
            | Call::NextPage { .. }
            | Call::Propose { .. } => Shape::Command,
        }
    }

    /// The argument that goes to the broker as input.
    fn take_text(&mut self) -> Option<String> {
        match self {
            Call::Run { stdin, .. } => stdin.take(),
            Call::WriteFile { content, .. } => Some(std::mem::take(content)),
            _ => None,
        }
    }

    /// For a put, `input` becomes the file.
    fn ask(self, patience: Patience, input: &mut Input) -> Result<Ask, Ending> {
        Ok(match self {
            Call::ListHosts { tag } => Ask::List {
                host: None,
                program: None,
                tag,
            },
            Call::DescribeHost { host, program } => Ask::List {
                host: Some(to(&host)),
                program,
                tag: None,
            },
            Call::Explain { host, command } => Ask::Explain {
                to: to(&host),
                line: command,
            },
            // A client may let `read` run unasked, so the broker is told to hold it to that.
            Call::Read { host, command } => Ask::Run {
                to: to(&host),
                line: command,
                only_reads: true,
                patience,
            },
            Call::Run { host, command, .. } => Ask::Run {
                to: to(&host),
                line: command,
                only_reads: false,
                patience,
            },
            Call::RunMany { targets, command } => Ask::Each {
                targets,
                line: command,
                parallel: DEFAULT_PARALLEL,
                patience,
            },
            Call::Result { id } => result(id, patience),
            Call::Cancel { id } => Ask::Cancel { id },
            Call::NextPage { .. } => {
                return Err(wrong_arguments("a page is not asked of the broker"));
            }
            Call::Propose {
                host,
                reason,
                run,
                class,
                toml,
                settings,
            } => {
                let keys = toml.unwrap_or_default();
                let proposed = Proposed {
                    template: Proposed::template(run.as_deref(), class.as_deref(), &keys),
                    settings: pairs(settings.unwrap_or_default()),
                    reason,
                };
                Ask::Propose {
                    wait: 0,
                    to: to(&host),
                    proposed,
                }
            }

            Call::ListFiles { host, path } => file(&host, path, FileAction::List, patience),
            Call::ReadFile { host, path, lines } => {
                file(&host, path, FileAction::Read(part(lines)?), patience)
            }
            Call::WriteFile {
                host,
                path,
                overwrite,
                mode,
                ..
            } => {
                let overwrite = overwrite == Some(true);
                file(&host, path, FileAction::Write { mode, overwrite }, patience)
            }
            Call::EditFile {
                host,
                path,
                find,
                replace,
                count,
            } => {
                let action = FileAction::Replace {
                    find,
                    with: replace,
                    count: count.unwrap_or(1),
                };
                file(&host, path, action, patience)
            }
            Call::PutFile {
                host,
                local_path,
                remote_path,
                overwrite,
                mode,
            } => {
                let (from, content) = local_file::source(&local_path)?;
                *input = Some(Box::new(content));
                let action = FileAction::Put {
                    from,
                    mode,
                    overwrite: overwrite == Some(true),
                };
                file(&host, remote_path, action, patience)
            }
            Call::GetFile {
                host,
                remote_path,
                local_path,
                overwrite,
            } => {
                let into = local_file::destination(&local_path, &remote_path)?;
                let action = FileAction::Get {
                    into,
                    overwrite: overwrite == Some(true),
                };
                // Only this process can write the file, so it stays to the end.
                let patience = Patience {
                    for_running: None,
                    ..patience
                };
                file(&host, remote_path, action, patience)
            }
        })
    }
}

/// A tool that is marked read-only stays so, whichever template its line turns out to match.
pub fn of_template(
    template: &OwnTemplate,
    arguments: &Map<String, Value>,
    patience: Patience,
) -> Result<ToolRequest, Ending> {
    let Some(Value::String(host)) = arguments.get("host") else {
        return Err(wrong_arguments("`host` needs a string"));
    };

    let ask = Ask::Run {
        to: to(host),
        line: template.form.line(arguments).map_err(wrong_arguments)?,
        only_reads: template.form.class == Class::Read,
        patience,
    };
    Ok(ToolRequest {
        ask,
        input: None,
        shape: Shape::Command,
    })
}

/// It waits as long for an approval as for a call that runs.
fn result(id: CallId, patience: Patience) -> Ask {
    let patience = Patience {
        for_approval: patience.for_running.unwrap_or(0),
        peeks: true,
        ..patience
    };
    Ask::Result { id, patience }
}

fn file(host: &str, path: String, action: FileAction, patience: Patience) -> Ask {
    Ask::File {
        to: to(host),
        path,
        action,
        patience,
    }
}

fn part(lines: Option<String>) -> Result<Part, Ending> {
    let Some(range) = lines else {
        return Ok(Part::Whole);
    };
    Part::lines(&range)
        .ok_or_else(|| wrong_arguments("lines takes 10-20, 10- or 10, counting from 1"))
}

fn pairs(settings: Map<String, Value>) -> Vec<(String, String)> {
    let mut pairs = Vec::new();
    for (key, value) in settings {
        for text in texts(&key, value) {
            pairs.push((key.clone(), text));
        }
    }
    pairs
}

/// A setting's value as `--set` would give it. A list is that many roots, or one set of tags.
fn texts(key: &str, value: Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) if key == "tags" => vec![texts("", items.into()).join(",")],
        Value::Array(items) => items
            .into_iter()
            .flat_map(|item| texts(key, item))
            .collect(),
        other => vec![other.to_string()],
    }
}

fn to(host: &str) -> Destination {
    let (user, host) = split_user(host);
    Destination {
        host: host.into(),
        user: user.map(String::from),
        port: None,
    }
}

fn wrong_arguments(problem: impl Display) -> Ending {
    Ending::not_started(format!(
        "the arguments do not fit the tool's schema: {problem}"
    ))
}
