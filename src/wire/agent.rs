//! What `corvid-ssh` may ask of the broker. A connection carries [`VERSION`], one [`Request`], and its answer.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{CallId, Ending, Stream};

pub const VERSION: u32 = 1;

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
    Run { to: Destination, line: String, patience: Patience },
    Explain { to: Destination, line: String },
    List { host: Option<Destination>, program: Option<String>, tag: Option<String> },
    Result { id: CallId, patience: Patience },
    Cancel { id: CallId },
}

/// A host as the caller named it. A user or port can only confirm the host's own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Destination {
    pub host: String,
    pub user: Option<String>,
    pub port: Option<u16>,
}

/// How long the caller stays, in seconds. When it leaves sooner than the call ends, it gets the call's id.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Patience {
    pub for_approval: u32,
    /// None is until the end.
    pub for_running: Option<u32>,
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
    /// For a person at a terminal.
    Progress(String),
    Output(Stream, ByteBuf),
    Host(HostInfo),
    End(Option<CallId>, Ending),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HostInfo {
    pub name: String,
    pub label: Option<String>,
    pub address: String,
    pub port: u16,
    pub user: String,
    pub role: String,
    pub safety: String,
    pub tags: Vec<String>,
    pub last_reached: Option<String>,
}
