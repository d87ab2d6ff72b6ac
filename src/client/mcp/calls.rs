//! A tool's arguments as a request to the broker.

use std::io::Cursor;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::pages::Shape;
use crate::client::broker::Input;
use crate::client::{DEFAULT_PARALLEL, files};
use crate::core::policy::Class;
use crate::core::policy::file::Part;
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

impl Call {
    pub fn parse(name: &str, arguments: Map<String, Value>) -> Result<Call, Ending> {
        serde_json::from_value(json!({name: arguments})).map_err(wrong_arguments)
    }

    pub fn request(self, patience: Patience) -> Result<(Ask, Input, Shape), Ending> {
        let text = |text: String| Some(Box::new(Cursor::new(text)) as _);
        let file = |host, path, action| Ask::File {
            to: to(host),
            path,
            action,
            patience,
        };
        Ok(match self {
            Call::ListHosts { tag } => (
                Ask::List {
                    host: None,
                    program: None,
                    tag,
                },
                None,
                Shape::Rows("hosts"),
            ),
            Call::DescribeHost { host, program } => (
                Ask::List {
                    host: Some(to(host)),
                    program,
                    tag: None,
                },
                None,
                Shape::Text,
            ),
            Call::Explain { host, command } => (
                Ask::Explain {
                    to: to(host),
                    line: command,
                },
                None,
                Shape::Text,
            ),
            Call::Read { host, command } => (
                Ask::Run {
                    to: to(host),
                    line: command,
                    only_reads: true,
                    patience,
                },
                None,
                Shape::Command,
            ),
            Call::Run {
                host,
                command,
                stdin,
            } => (
                Ask::Run {
                    to: to(host),
                    line: command,
                    only_reads: false,
                    patience,
                },
                stdin.and_then(text),
                Shape::Command,
            ),
            Call::RunMany { targets, command } => (
                Ask::Each {
                    targets,
                    line: command,
                    parallel: DEFAULT_PARALLEL,
                    patience,
                },
                None,
                Shape::Command,
            ),
            Call::Result { id } => {
                let patience = Patience {
                    for_approval: patience.for_running.unwrap_or(0),
                    peeks: true,
                    ..patience
                };
                (Ask::Result { id, patience }, None, Shape::Command)
            }
            Call::Cancel { id } => (Ask::Cancel { id }, None, Shape::Command),
            Call::Propose {
                host,
                reason,
                run,
                class,
                toml,
                settings,
            } => {
                let template =
                    Proposed::template(run.as_deref(), class.as_deref(), &toml.unwrap_or_default());
                let settings = settings.into_iter().flatten().flat_map(|(key, value)| {
                    texts(&key, value)
                        .into_iter()
                        .map(move |text| (key.clone(), text))
                });
                (
                    Ask::Propose {
                        to: to(host),
                        proposed: Proposed {
                            template,
                            settings: settings.collect(),
                            reason,
                        },
                    },
                    None,
                    Shape::Command,
                )
            }
            Call::NextPage { .. } => {
                return Err(wrong_arguments("a page is not asked of the broker"));
            }
            Call::ListFiles { host, path } => (
                file(host, path, FileAction::List),
                None,
                Shape::Rows("entries"),
            ),
            Call::ReadFile { host, path, lines } => {
                let part = lines.map_or(Some(Part::Whole), |range| Part::lines(&range));
                let part = part.ok_or_else(|| {
                    wrong_arguments("lines takes 10-20, 10- or 10, counting from 1")
                })?;
                (file(host, path, FileAction::Read(part)), None, Shape::File)
            }
            Call::WriteFile {
                host,
                path,
                content,
                overwrite,
                mode,
            } => (
                file(
                    host,
                    path,
                    FileAction::Write {
                        mode,
                        overwrite: overwrite == Some(true),
                    },
                ),
                text(content),
                Shape::File,
            ),
            Call::EditFile {
                host,
                path,
                find,
                replace,
                count,
            } => (
                file(
                    host,
                    path,
                    FileAction::Replace {
                        find,
                        with: replace,
                        count: count.unwrap_or(1),
                    },
                ),
                None,
                Shape::File,
            ),
            Call::PutFile {
                host,
                local_path,
                remote_path,
                overwrite,
                mode,
            } => {
                let (from, input) = files::source(&local_path)?;
                (
                    file(
                        host,
                        remote_path,
                        FileAction::Put {
                            from,
                            mode,
                            overwrite: overwrite == Some(true),
                        },
                    ),
                    input,
                    Shape::File,
                )
            }
            Call::GetFile {
                host,
                remote_path,
                local_path,
                overwrite,
            } => {
                let into = files::destination(&local_path, &remote_path)?;
                let action = FileAction::Get {
                    into,
                    overwrite: overwrite == Some(true),
                };
                // Only this process can write the file, so it stays to the end.
                let patience = Patience {
                    for_running: None,
                    ..patience
                };
                (
                    Ask::File {
                        to: to(host),
                        path: remote_path,
                        action,
                        patience,
                    },
                    None,
                    Shape::File,
                )
            }
        })
    }
}

/// A tool that is marked read-only stays so, whichever template its line turns out to match.
pub fn of_template(
    template: &OwnTemplate,
    arguments: &Map<String, Value>,
    patience: Patience,
) -> Result<Ask, Ending> {
    let host = arguments
        .get("host")
        .and_then(Value::as_str)
        .ok_or_else(|| wrong_arguments("`host` needs a string"))?;
    let line = template.form.line(arguments).map_err(wrong_arguments)?;
    Ok(Ask::Run {
        to: to(host.into()),
        line,
        only_reads: template.form.class == Class::Read,
        patience,
    })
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

fn to(host: String) -> Destination {
    match host.rsplit_once('@') {
        Some((user, host)) => Destination {
            host: host.into(),
            user: Some(user.into()),
            port: None,
        },
        None => Destination {
            host,
            ..Destination::default()
        },
    }
}

fn wrong_arguments(problem: impl std::fmt::Display) -> Ending {
    Ending::not_started(format!(
        "the arguments do not fit the tool's schema: {problem}"
    ))
}
