//! The link: many calls at once between a broker and a gate, over one SSH channel.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{CallId, Ending, Stream};
use crate::policy::Class;

pub const VERSION: u32 = 1;

/// The SSH command that opens a link, followed by ` VERSION` and, for the root stage, ` root`.
/// It is a syntax error in every shell, so a server without the gate runs nothing.
pub const OPEN: &str = ") corvid-link";

/// The gate's first bytes, followed by its version and a newline. Whatever a login script printed comes before.
pub const GREETING: &str = "\0corvid-gate link ";

/// Bytes that either side may send for a call before the other grants more.
pub const WINDOW: u64 = 2 << 20;

/// The most standard input that a `write` or `admin` command can be given.
pub const MAX_SPOOLED: u64 = 64 << 20;

/// How long a gate keeps a write's outcome. That is a week more than the longest timeout.
pub const OUTCOMES_KEPT: std::time::Duration = std::time::Duration::from_secs(38 * 86_400);

/// The most calls that one link runs at once. It is several profiles' worth, so that one cannot fill it.
pub const MAX_CALLS: usize = 2048;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum ToGate {
    Call(Call),
    Input(CallId, ByteBuf),
    InputEnd(CallId),
    Credit(CallId, u64),
    Cancel(CallId),
    /// Asks how a write ended. If it has not started, it now never will.
    Query(CallId, Option<ByteBuf>),
    /// Asks for the gate's record, which comes back as this id's output. Unsigned, it comes without the lines.
    Record(CallId, Option<ByteBuf>),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum FromGate {
    Hello(Hello),
    Output(CallId, Stream, ByteBuf),
    Credit(CallId, u64),
    End(CallId, Ending),
    /// The digest of the role that the gate judges by, sent before a call's end whenever it has changed.
    Role(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    /// Fresh for each link, so that a signature is good on this one only.
    pub challenge: [u8; 32],
    pub version: String,
    pub landlock_abi: u8,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: CallId,
    pub line: String,
    /// The class that the broker found, and asked approval for.
    pub class: Class,
    pub input: Input,
    /// What is left of the broker's deadline. The gate applies its own limit too.
    pub timeout_ms: u64,
    pub signature: Option<ByteBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Input {
    None,
    /// It arrives while the line runs.
    Streamed,
    /// It was complete before approval, and must arrive unchanged.
    Hashed {
        length: u64,
        sha256: [u8; 32],
    },
}

impl Call {
    /// What the broker signs, and the gate verifies, for a `write` or `admin` call.
    pub fn statement(&self, challenge: &[u8; 32]) -> Vec<u8> {
        super::frame::encode(&("corvid-ssh call", VERSION, challenge, self.id, &self.line, self.input, self.class))
    }
}

/// What the broker signs for a `Query` or a `Record`.
pub fn question(challenge: &[u8; 32], id: CallId) -> Vec<u8> {
    super::frame::encode(&("corvid-ssh question", VERSION, challenge, id))
}
