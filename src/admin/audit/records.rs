//! The log's lines as records, with a warning for each that is damaged.

use std::io;

use crate::admin::error::Error;
use crate::core::wire::audit::Record;
use crate::local::audit_log::Line;
use crate::local::home::Home;

/// None for a damaged line. The rest of the log is still worth having.
pub fn parse_or_warn(line: Line) -> Option<Record> {
    match serde_json::from_slice(line.bytes) {
        Ok(record) => Some(record),
        Err(error) => {
            eprintln!(
                "corvid-admin: {} has a damaged record, which is left out ({error}): run \
                 `corvid-admin audit verify`",
                line.path.display()
            );
            None
        }
    }
}

/// For `map_err`, on an error of the log's reader.
pub fn unreadable(home: &Home) -> impl Fn(io::Error) -> Error {
    |error| {
        let state = home.state.display();
        Error::Message(format!("cannot read the audit log in {state}: {error}"))
    }
}
