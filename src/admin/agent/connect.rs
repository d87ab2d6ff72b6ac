//! `connect`: an agent client's settings for the MCP server, and a note that tells the agent how to
//! use it.

use std::path::Path;
use std::{env, fs};

use serde_json::{Value, json};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike};

use crate::admin::cli::Client;
use crate::admin::error::Error;
use crate::admin::system;
use crate::admin::terminal::say;
use crate::local::home::{self, read_file};
use crate::os::atomic;

const NAME: &str = "corvid-ssh";
const NOTE: &str = include_str!("agent-note.md");

/// How a client is to start the MCP server.
struct McpServer {
    program: String,
    /// The variable that leads to this broker, and its value. Clients start a server with little of
    /// their environment.
    variable: Option<(&'static str, String)>,
}

/// A file of the project, as it is now.
struct ProjectFile {
    path: &'static str,
    /// With no byte-order mark, and lines that end in `\n`. Empty if there is no file.
    text: String,
    has_crlf: bool,
}

pub fn connect(client: Client, write: bool) -> Result<(), Error> {
    let server = McpServer::find()?;
    if write {
        return write_files(client, &server);
    }

    say(format!("# {}", settings_file(client)))?;
    say(server.added_to(client, "")?)?;
    say(format!("# {}\n{NOTE}", notes_file(client)))?;
    say(format!(
        "# --write adds both to the project in this folder. Then {}.",
        next_step(client)
    ))
}

fn write_files(client: Client, server: &McpServer) -> Result<(), Error> {
    if !system::runs_as(&system::invoker()?) {
        return Err("the project's files are yours, so run this without sudo".into());
    }

    // Both are worked out before either is written.
    let settings = ProjectFile::read(settings_file(client))?;
    let new_settings = server.added_to(client, &settings.text)?;
    let notes = ProjectFile::read(notes_file(client))?;
    let new_notes = with_note(&notes.text);

    settings.replace_with(new_settings)?;
    notes.replace_with(new_notes)?;
    say(format!(
        "{NAME} is set up for this project: {}",
        next_step(client)
    ))
}

fn settings_file(client: Client) -> &'static str {
    match client {
        Client::Claude => ".mcp.json",
        Client::Codex => ".codex/config.toml",
        Client::Cursor => ".cursor/mcp.json",
        Client::Gemini => ".gemini/settings.json",
    }
}

fn notes_file(client: Client) -> &'static str {
    match client {
        Client::Claude => "CLAUDE.md",
        Client::Codex | Client::Cursor => "AGENTS.md",
        Client::Gemini => "GEMINI.md",
    }
}

fn next_step(client: Client) -> &'static str {
    if client == Client::Codex {
        "start Codex here and say that you trust this folder, since until then it ignores \
         .codex/config.toml; `codex mcp list` must show corvid-ssh"
    } else {
        "restart the agent, and allow the server if it asks"
    }
}

fn with_note(text: &str) -> String {
    let heading = NOTE.lines().next().unwrap_or(NOTE);
    if text.contains(heading) {
        return text.into();
    }

    match text.trim_end() {
        "" => NOTE.into(),
        text => format!("{text}\n\n{NOTE}"),
    }
}

impl ProjectFile {
    fn read(path: &'static str) -> Result<ProjectFile, Error> {
        // An agent has written this folder, and its links could lead to any file of the operator's.
        if !stays_in(&env::current_dir()?, path) {
            return Err(format!("{path} leads out of this folder, so nothing was written").into());
        }

        let saved = read_file(Path::new(path))?.unwrap_or_default();
        Ok(ProjectFile {
            path,
            text: saved.trim_start_matches('\u{feff}').replace("\r\n", "\n"),
            has_crlf: saved.contains("\r\n"),
        })
    }

    /// It keeps the line endings that it had, and is not written if nothing changes.
    fn replace_with(&self, mut text: String) -> Result<(), Error> {
        if text == self.text {
            return Ok(());
        }
        if self.has_crlf {
            text = text.replace('\n', "\r\n");
        }

        let path = Path::new(".").join(self.path);
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        atomic::write(&path, text.as_bytes(), 0o644)?;
        say(format!("wrote {}", self.path))
    }
}

/// Judged by as much of the path as exists.
fn stays_in(project: &Path, path: &str) -> bool {
    let full = project.join(path);
    let mut places = full.ancestors();
    let Some(nearest) = places.find(|place| place.symlink_metadata().is_ok()) else {
        return false;
    };

    let real = nearest.canonicalize();
    real.is_ok_and(|real| real.starts_with(project))
}

impl McpServer {
    fn find() -> Result<McpServer, Error> {
        let program = env::current_exe()?.with_file_name(NAME);
        let mut server = McpServer {
            program: program.to_string_lossy().into(),
            variable: None,
        };

        if let Some(folder) = home::chosen()? {
            server.variable = Some(("CORVID_SSH_HOME", folder.to_string_lossy().into()));
        } else if let Some(folder) = home::variable("XDG_STATE_HOME")
            && folder.is_absolute()
        {
            server.variable = Some(("XDG_STATE_HOME", folder.to_string_lossy().into()));
        }
        Ok(server)
    }

    /// What else is set for the server, such as a token, stays.
    fn added_to(&self, client: Client, settings: &str) -> Result<String, String> {
        let added = if client == Client::Codex {
            self.added_to_toml(settings)
        } else {
            self.added_to_json(settings)
        };

        added.map_err(|error| {
            format!(
                "{} was left as it is, since it cannot be read ({error}): add the lines that \
                 `connect` prints without --write",
                settings_file(client)
            )
        })
    }

    fn added_to_json(&self, text: &str) -> Result<String, String> {
        let before: Value = if text.trim().is_empty() {
            json!({})
        } else {
            serde_json::from_str(text).map_err(|error| error.to_string())?
        };

        let mut after = before.clone();
        let server = member(member(&mut after, "mcpServers")?, NAME)?;
        *member(server, "command")? = json!(self.program);
        if let Some((name, value)) = &self.variable {
            *member(member(server, "env")?, name)? = json!(value);
        }

        let arguments = server["args"].as_array();
        if !arguments.is_some_and(|arguments| arguments.contains(&json!("--mcp"))) {
            *member(server, "args")? = json!(["--mcp"]);
        }

        if after == before {
            return Ok(text.into());
        }
        Ok(format!("{after:#}\n"))
    }

    fn added_to_toml(&self, text: &str) -> Result<String, String> {
        let mut document = text
            .parse::<DocumentMut>()
            .map_err(|error| error.message().to_string())?;
        let server = server_table(&mut document).ok_or("mcp_servers is not a table of tables")?;

        server.insert("command", self.program.as_str().into());
        let arguments = Array::from_iter(["--mcp"]);
        server.entry("args").or_insert(arguments.into());

        if let Some((name, value)) = &self.variable {
            let variables = server.entry("env").or_insert(InlineTable::new().into());
            let variables = variables.as_table_like_mut().ok_or("env is not a table")?;
            variables.insert(name, value.as_str().into());
        }
        Ok(document.to_string())
    }
}

/// A member of a JSON object, which is added as an empty object if it is missing.
fn member<'a>(object: &'a mut Value, key: &str) -> Result<&'a mut Value, String> {
    match object.as_object_mut() {
        Some(members) => Ok(members.entry(key).or_insert(json!({}))),
        None => Err("a value is not the object that it should be".into()),
    }
}

fn server_table(document: &mut DocumentMut) -> Option<&mut dyn TableLike> {
    let mut without_heading = Table::new();
    without_heading.set_implicit(true);

    let servers = document.entry("mcp_servers");
    let servers = servers.or_insert(Item::Table(without_heading));
    let server = servers.as_table_like_mut()?.entry(NAME);
    server.or_insert(toml_edit::table()).as_table_like_mut()
}
