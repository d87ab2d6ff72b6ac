//! Messages between the four programs, and their framing.

#[cfg(feature = "client")]
pub mod address;
#[cfg(feature = "client")]
pub mod agent;
#[cfg(feature = "client")]
pub mod audit;
mod call_id;
mod ending;
pub mod enrol;
pub mod entry;
pub mod frame;
pub mod link;
#[cfg(feature = "client")]
pub mod operator;
#[cfg(feature = "client")]
pub mod session;
mod signature;
pub mod statement;
#[cfg(feature = "client")]
pub mod targets;

use std::time::SystemTime;

pub use call_id::CallId;
pub use ending::{Ending, Failure, Outcome};
use serde::{Deserialize, Serialize};

/// The most output or input that one message carries.
pub const CHUNK: usize = 64 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// The time now, as logs and records write it.
pub fn timestamp() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}
