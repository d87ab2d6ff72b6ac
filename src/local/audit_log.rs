//! Reading the audit log. The broker and `corvid-admin` both do it through this.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::core::wire::CallId;
use crate::core::wire::audit::Record;

/// The log's files, oldest first. A full one is named after its last record: `audit.000000012345.jsonl`.
pub fn files(state: &Path) -> io::Result<Vec<PathBuf>> {
    let names =
        fs::read_dir(state)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| name.starts_with("audit.") && name.ends_with(".jsonl"));
    names.sort();
    Ok(names.iter().map(|name| state.join(name)).collect())
}

/// Up to `most` records that hold `needle`, newest first, from the newest `files` files.
pub fn recent(state: &Path, needle: &str, most: usize, files: usize) -> io::Result<Vec<Record>> {
    let mut records = Vec::new();
    for path in self::files(state)?.iter().rev().take(files) {
        let named =
            |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
        let bytes = fs::read(path).map_err(named)?;
        // A damaged line is passed over here. `audit verify` reports it.
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.lines().rev().filter(|line| line.contains(needle));
        records.extend(
            lines
                .filter_map(|line| serde_json::from_str::<Record>(line).ok())
                .take(most - records.len()),
        );
        if records.len() == most {
            break;
        }
    }
    Ok(records)
}

/// The newest record of a call.
pub fn find(state: &Path, id: CallId) -> io::Result<Option<Record>> {
    Ok(recent(state, &format!("\"id\":\"{id}\""), 1, usize::MAX)?.pop())
}
