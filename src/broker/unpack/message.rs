//! What the child says. It is sent the archive's bytes, up to the end of its input.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// Room for the longest names at the deepest nesting.
pub const MAX_MESSAGE: usize = 2 << 20;

/// Each list of names is the members that the child is in, outermost first.
#[derive(Serialize, Deserialize)]
pub enum Message {
    Name(Vec<String>),
    /// `Data` follows, up to `ContentEnd`.
    Content(Vec<String>),
    Data(ByteBuf),
    ContentEnd,
    /// All of the archive has been sent.
    Finished,
    Failed(Vec<String>, String),
}
