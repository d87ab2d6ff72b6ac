//! What `corvid-ssh` may ask of the broker. A connection carries [`VERSION`], one [`Request`], and
//! its answer.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{CallId, Ending, Stream};
use crate::core::policy::file::Part;
use crate::core::policy::form::Form;

pub const VERSION: u32 = 3;

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    /// Tells apart the profiles that share a Unix account.
    pub token: Option<String>,
    /// A label for the audit log.
    pub task: Option<String>,
    pub ask: Ask,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Ask {
    Run {
        to: Destination,
        line: String,
        /// Refuse the line unless its class is `read`.
        only_reads: bool,
        patience: Patience,
    },
    /// `targets` is names, `tag:NAME` or `all`, joined by commas.
    Each {
        targets: String,
        line: String,
        parallel: u16,
        patience: Patience,
    },
    File {
        to: Destination,
        path: String,
        action: FileAction,
        patience: Patience,
    },
    Explain {
        to: Destination,
        line: String,
    },
    List {
        host: Option<Destination>,
        program: Option<String>,
        tag: Option<String>,
    },
    /// The roles' own templates that the caller may use. Standard output is a JSON array of
    /// [`OwnTemplate`].
    Templates,
    Propose {
        to: Destination,
        proposed: Proposed,
        /// How many seconds to wait for the operator to decide.
        wait: u32,
    },
    Result {
        id: CallId,
        patience: Patience,
    },
    Cancel {
        id: CallId,
    },
}

/// A change that an agent asks the operator for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Proposed {
    /// The keys of one `[commands.NAME]` table, as TOML, for the host's role.
    pub template: Option<String>,
    /// Of the host, or `read` and `write` for a root of its role.
    pub settings: Vec<(String, String)>,
    pub reason: String,
}

impl Proposed {
    /// `keys` is TOML, with or without the `run` and `class` that may be given apart.
    pub fn template(run: Option<&str>, class: Option<&str>, keys: &str) -> Option<String> {
        let class = match (class, run) {
            (Some(class), _) => Some(class),
            (None, Some(run)) if run.starts_with("sudo ") => Some("admin"),
            (None, Some(_)) => Some("write"),
            (None, None) => None,
        };

        let mut text = String::new();
        if let Some(run) = run {
            text += &format!("run = {}\n", toml::Value::from(run));
        }
        if let Some(class) = class {
            text += &format!("class = {}\n", toml::Value::from(class));
        }
        text += keys.trim_start_matches('\u{feff}');

        if text.is_empty() { None } else { Some(text) }
    }
}

/// Content for `Put`, `Upload` and `Write` follows as input.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum FileAction {
    Stat {
        follow: bool,
    },
    List,
    /// Fails where an `Upload` would, and prints the most bytes that one may have.
    Probe,
    /// A `Get` for an SFTP client, which does not say where the file will go.
    Download,
    /// A `Put` from an SFTP client, which does not say where the content is from.
    Upload {
        mode: Option<u32>,
        modified: Option<u32>,
        overwrite: bool,
    },
    /// Masked, as a command's output is.
    Read(Part),
    /// Exact, or refused.
    Get {
        into: Local,
        overwrite: bool,
    },
    Put {
        from: Local,
        mode: Option<String>,
        overwrite: bool,
    },
    Write {
        mode: Option<String>,
        overwrite: bool,
    },
    /// The text must stand in the file exactly `count` times.
    Replace {
        find: String,
        with: String,
        count: usize,
    },
    /// A `Write` of a file that must exist.
    Rewrite,
}

/// A file on the caller's side, as the caller's program finds it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Local {
    pub typed: PathBuf,
    /// With links and `..` resolved, as are `cwd` and `home`.
    pub real: PathBuf,
    pub cwd: PathBuf,
    pub home: PathBuf,
    pub kind: LocalKind,
    pub size: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum LocalKind {
    Absent,
    RegularFile,
    Other,
}

/// One host's part of an `Each`. After [`ToClient::Fleet`], standard output is a series of these,
/// framed.
#[derive(Debug, Serialize, Deserialize)]
pub struct HostResult {
    pub host: String,
    pub id: CallId,
    pub ending: Ending,
    pub streams: [ByteBuf; 2],
}

#[derive(Debug, Serialize, Deserialize)]
pub struct OwnTemplate {
    pub role: String,
    pub hosts: Vec<String>,
    pub form: Form,
}

/// A host as the caller named it. A user or port can only confirm the host's own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Destination {
    pub host: String,
    pub user: Option<String>,
    pub port: Option<u16>,
}

/// How long the caller stays, in seconds. When it leaves sooner than the call ends, it gets the
/// call's id.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Patience {
    pub for_approval: u32,
    /// None is until the end.
    pub for_running: Option<u32>,
    /// If it leaves a call that is running, it gets the output so far.
    pub peeks: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToBroker {
    Input(ByteBuf),
    InputEnd,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToClient {
    /// An approved or `write` call may run from here on, whatever becomes of this connection.
    Committed(CallId),
    SendInput,
    /// The output is a protocol, whose client may close its end before the exit status has come.
    Raw,
    Fleet,
    /// For a person at a terminal.
    Progress(String),
    /// How much of the input has gone on to the server.
    Sent(u64),
    Output(Stream, ByteBuf),
    Host(HostInfo),
    End(Option<CallId>, Ending),
}

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct HostInfo {
    pub name: String,
    pub label: Option<String>,
    pub address: String,
    pub port: u16,
    pub user: String,
    pub role: String,
    pub safety: String,
    pub tags: Vec<String>,
    /// It has no gate.
    pub plain: bool,
    pub last_reached: Option<String>,
}
