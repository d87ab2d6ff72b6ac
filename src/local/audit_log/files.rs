//! The log's files, and places in them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// One line, without its newline, and the file that it is in.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub path: &'a Path,
    pub bytes: &'a [u8],
}

/// A place in the log: how many bytes of each file lie before it. A file is known by its inode,
/// since a rotation changes its name.
#[derive(Clone, Default)]
pub struct Position(HashMap<u64, u64>);

/// The log's files, oldest first. A full one is named after its last record, as in
/// `audit.000000012345.jsonl`.
pub fn files(state: &Path) -> io::Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(state)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.starts_with("audit.") && name.ends_with(".jsonl") {
            names.push(name);
        }
    }

    names.sort();
    Ok(names.iter().map(|name| state.join(name)).collect())
}

impl Position {
    pub(super) fn offset_in(&self, inode: u64) -> u64 {
        self.0.get(&inode).copied().unwrap_or(0)
    }

    pub(super) fn set(&mut self, inode: u64, offset: u64) {
        self.0.insert(inode, offset);
    }
}
