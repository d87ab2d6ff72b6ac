//! Looking at files that may not be there yet.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

pub fn read(path: &Path) -> Result<Option<String>, String> {
    unless_missing(path, fs::read_to_string(path))
}

/// A file that cannot be read is an error, and never passes for one that is missing.
pub fn unless_missing<T>(path: &Path, read: io::Result<T>) -> Result<Option<T>, String> {
    match read {
        Ok(found) => Ok(Some(found)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(format!("cannot read {}: {error}", path.display())),
    }
}

pub fn paths_in(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(folder) else {
        return Vec::new();
    };
    entries.flatten().map(|entry| entry.path()).collect()
}

pub fn last_written(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).ok()?.modified().ok()
}
