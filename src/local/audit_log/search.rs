//! Finding the newest records that hold some text.

use std::io;
use std::path::Path;

use memchr::memmem::Finder;

use super::backwards::Backwards;
use crate::core::wire::CallId;
use crate::core::wire::audit::Record;

/// The newest record of a call.
pub fn find(state: &Path, id: CallId) -> io::Result<Option<Record>> {
    let needle = format!("\"id\":\"{id}\"");
    let mut records = recent(state, &needle, 1, usize::MAX)?;
    Ok(records.pop())
}

/// Up to `most` records that hold `needle`, newest first, from the newest `files` files.
pub fn recent(state: &Path, needle: &str, most: usize, files: usize) -> io::Result<Vec<Record>> {
    let mut log = Backwards::from_end(state)?.only_newest_files(files);
    search(&mut log, needle, most).map_err(|error| {
        let message = format!("{}: {error}", log.path().display());
        io::Error::new(error.kind(), message)
    })
}

fn search(log: &mut Backwards, needle: &str, most: usize) -> io::Result<Vec<Record>> {
    let needle = Finder::new(needle);
    let mut records = Vec::new();

    while records.len() < most
        && let Some(line) = log.next_line()?
    {
        if needle.find(line.bytes).is_none() {
            continue;
        }
        // A damaged line is passed over here. `audit verify` reports it.
        if let Ok(record) = serde_json::from_str(&String::from_utf8_lossy(line.bytes)) {
            records.push(record);
        }
    }
    Ok(records)
}
