//! Messages between the four programs, and their framing.

#[cfg(feature = "client")]
pub mod address;
#[cfg(feature = "client")]
pub mod agent;
#[cfg(feature = "client")]
pub mod audit;
mod ending;
pub mod enrol;
pub mod entry;
pub mod frame;
pub mod link;
#[cfg(feature = "client")]
pub mod operator;
#[cfg(feature = "client")]
pub mod session;
pub mod statement;
#[cfg(feature = "client")]
pub mod targets;

use std::fmt;
use std::str::FromStr;

pub use ending::{Ending, Failure, Outcome};
use serde::{Deserialize, Serialize};

/// The most output or input that one message carries.
pub const CHUNK: usize = 64 * 1024;

/// Names one call, in both logs and to its caller.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "client", derive(schemars::JsonSchema))]
#[serde(into = "String", try_from = "String")]
pub struct CallId(u64);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl CallId {
    pub fn random() -> Self {
        CallId(u64::from_ne_bytes(crate::os::random()))
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for CallId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let id = u64::from_str_radix(text, 16)
            .ok()
            .filter(|_| text.len() == 16);
        id.map(CallId).ok_or_else(|| {
            format!(
                "`{}` is not an id: an id is 16 hex digits",
                crate::core::line::visible(text)
            )
        })
    }
}

impl From<CallId> for String {
    fn from(id: CallId) -> String {
        id.to_string()
    }
}

impl TryFrom<String> for CallId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// The time now, as logs and records write it.
pub fn timestamp() -> String {
    humantime::format_rfc3339_millis(std::time::SystemTime::now()).to_string()
}
