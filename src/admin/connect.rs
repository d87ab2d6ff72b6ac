//! `connect`: an agent client's settings for the MCP server, and a note that tells the agent how to use it.

use std::path::Path;
use std::{env, fs};

use serde_json::{Value, json};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table};

use super::cli::Client;
use super::terminal::say;
use crate::core::wire::operator::Failure;
use crate::local::home::{self, read_file};
use crate::os::atomic;

const NAME: &str = "corvid-ssh";
const NOTE: &str = include_str!("agent-note.md");
const CODEX_TRUST: &str = "start Codex here and say that you trust this folder, since until then it ignores \
    .codex/config.toml; `codex mcp list` must show corvid-ssh";

pub fn run(client: Client, write: bool) -> Result<(), Failure> {
    let (settings, notes) = match client {
        Client::Claude => (".mcp.json", "CLAUDE.md"),
        Client::Codex => (".codex/config.toml", "AGENTS.md"),
        Client::Cursor => (".cursor/mcp.json", "AGENTS.md"),
        Client::Gemini => (".gemini/settings.json", "GEMINI.md"),
    };
    let program = env::current_exe()?.with_file_name(NAME);
    let program = program.to_string_lossy();
    let variable = broker_variable()?;
    let variable = variable.as_ref().map(|(name, path)| (*name, path.as_str()));
    let next_step = if client == Client::Codex {
        CODEX_TRUST
    } else {
        "restart the agent, and allow the server if it asks"
    };

    let with_server = |text: &str| {
        let merged = if client == Client::Codex {
            in_toml
        } else {
            in_json
        }(text, &program, variable);
        merged.map_err(|error| format!("{settings} was left as it is, since it cannot be read ({error}): add the lines that `connect` prints without --write"))
    };
    if !write {
        return say(format!(
            "# {settings}\n{}\n# {notes}\n{NOTE}\n# --write adds both to the project in this folder. Then {next_step}.",
            with_server("")?
        ));
    }
    if super::system::invoker()?.uid != nix::unistd::geteuid().as_raw() {
        return Err("the project's files are yours, so run this without sudo".into());
    }
    // Both are worked out before either is written.
    let changes = [edited(settings, with_server)?, edited(notes, with_note)?];
    for (path, text) in changes.iter().flatten() {
        fs::create_dir_all(Path::new(".").join(path).parent().unwrap_or(Path::new(".")))?;
        atomic::write(&Path::new(".").join(path), text.as_bytes(), 0o644)?;
        say(format!("wrote {path}"))?;
    }
    say(format!("{NAME} is set up for this project: {next_step}"))
}

/// The variable that leads to this broker, if one does. Clients start a server with little of their environment.
fn broker_variable() -> Result<Option<(&'static str, String)>, String> {
    if let Some(home) = home::chosen()? {
        return Ok(Some(("CORVID_SSH_HOME", home.to_string_lossy().into())));
    }
    let state = home::variable("XDG_STATE_HOME").filter(|path| path.is_absolute());
    Ok(state.map(|state| ("XDG_STATE_HOME", state.to_string_lossy().into())))
}

/// A file's new text, with the line endings that it had. None if nothing changes.
fn edited(
    path: &str,
    edit: impl Fn(&str) -> Result<String, String>,
) -> Result<Option<(&str, String)>, Failure> {
    // An agent has written this folder, and its links could lead to any file of the operator's.
    let full = env::current_dir()?.join(path);
    let nearest = full
        .ancestors()
        .find(|place| place.symlink_metadata().is_ok())
        .and_then(|place| place.canonicalize().ok());
    if !nearest
        .is_some_and(|real| env::current_dir().is_ok_and(|project| real.starts_with(project)))
    {
        return Err(format!("{path} leads out of this folder, so nothing was written").into());
    }
    let saved = read_file(Path::new(path))?.unwrap_or_default();
    let before = saved.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let after = Some(edit(&before)?).filter(|after| *after != before);
    Ok(after.map(|after| {
        (
            path,
            if saved.contains("\r\n") {
                after.replace('\n', "\r\n")
            } else {
                after
            },
        )
    }))
}

fn with_note(text: &str) -> Result<String, String> {
    Ok(match text.trim_end() {
        _ if NOTE
            .lines()
            .next()
            .is_some_and(|heading| text.contains(heading)) =>
        {
            text.into()
        }
        "" => NOTE.into(),
        text => format!("{text}\n\n{NOTE}"),
    })
}

/// What else is set for the server, such as a token, stays.
fn in_json(text: &str, program: &str, variable: Option<(&str, &str)>) -> Result<String, String> {
    let before: Value = if text.trim().is_empty() {
        json!({})
    } else {
        serde_json::from_str(text).map_err(|error| error.to_string())?
    };
    let mut settings = before.clone();
    let mut set = |keys: &[&str], value| {
        let place = ["mcpServers", NAME]
            .iter()
            .chain(keys)
            .try_fold(&mut settings, |within, key| {
                Some(within.as_object_mut()?.entry(*key).or_insert(json!({})))
            });
        place
            .map(|place| *place = value)
            .ok_or("a value is not the object that it should be")
    };
    set(&["command"], json!(program))?;
    if let Some((name, value)) = variable {
        set(&["env", name], json!(value))?;
    }
    if before["mcpServers"][NAME]["args"]
        .as_array()
        .is_none_or(|args| !args.contains(&json!("--mcp")))
    {
        set(&["args"], json!(["--mcp"]))?;
    }
    Ok(if settings == before {
        text.into()
    } else {
        format!("{settings:#}\n")
    })
}

fn in_toml(text: &str, program: &str, variable: Option<(&str, &str)>) -> Result<String, String> {
    let mut document = text
        .parse::<DocumentMut>()
        .map_err(|error| error.message().to_string())?;
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let servers = document
        .entry("mcp_servers")
        .or_insert(Item::Table(implicit))
        .as_table_like_mut();
    let server = servers.and_then(|servers| {
        servers
            .entry(NAME)
            .or_insert(toml_edit::table())
            .as_table_like_mut()
    });
    let server = server.ok_or("mcp_servers is not a table of tables")?;
    server.insert("command", program.into());
    server
        .entry("args")
        .or_insert(Array::from_iter(["--mcp"]).into());
    if let Some((name, value)) = variable {
        let variables = server
            .entry("env")
            .or_insert(InlineTable::new().into())
            .as_table_like_mut();
        variables
            .ok_or("env is not a table")?
            .insert(name, value.into());
    }
    Ok(document.to_string())
}
