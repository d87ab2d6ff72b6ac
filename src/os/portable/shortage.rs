//! Remembering that this thread ran out of descriptors.
//!
//! Many lookups take a failure to mean that the file is not there, which is right for every cause
//! but this one. Each call has a thread of its own, and asks here before it trusts what it found.

use std::cell::Cell;
use std::path::Path;
use std::{fs, io};

thread_local! {
    static MET: Cell<bool> = const { Cell::new(false) };
}

pub fn read_dir(folder: impl AsRef<Path>) -> io::Result<fs::ReadDir> {
    noting(fs::read_dir(folder))
}

/// Passes a result through, and notes if a shortage caused its failure.
pub fn noting<T, E: Into<io::Error>>(result: Result<T, E>) -> io::Result<T> {
    let result = result.map_err(Into::into);
    if let Err(error) = &result
        && matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
    {
        MET.set(true);
    }
    result
}

pub fn was_met() -> bool {
    MET.get()
}
