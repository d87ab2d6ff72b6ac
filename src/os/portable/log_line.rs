//! The one form in which an entry is written to any log.

use serde::Serialize;

use crate::core::line::visible;

/// An entry as one line of JSON. Whatever a caller typed stays inside a string, so it cannot forge
/// another entry.
pub fn log_line(entry: &impl Serialize) -> String {
    visible(&serde_json::to_string(entry).unwrap_or_default()).into_owned()
}
