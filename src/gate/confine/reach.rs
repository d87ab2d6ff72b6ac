//! What a command's arguments came to.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::hiding::Guard;
use crate::core::policy::server::Kind;
use crate::core::secrets::Syntax;
use crate::os::Access;

#[derive(Default)]
pub struct Reach {
    pub guard: Guard,
    /// It will open a great many files, too many for the gate to look at each.
    pub walks: bool,
    /// Its trees were screened before it started, and Landlock has a rule for all that was
    /// harmless.
    pub is_screened_ahead: bool,
    /// Each file that it was given to read, as it was spelt, with the one that was there.
    pub named: HashMap<PathBuf, Option<FileId>>,
    /// The files and trees that it was given, and what it will do there.
    pub given: Vec<(PathBuf, Access)>,
    pub repository: Option<PathBuf>,
    /// The files with secret values that a writer was given to read.
    pub secret_sources: Vec<(PathBuf, Syntax)>,
    /// The paths that it was given to write.
    pub destinations: Vec<(PathBuf, Kind)>,
}

/// One file, whatever its name.
#[derive(Clone, Copy, PartialEq)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub fn of(found: &Metadata) -> FileId {
        FileId {
            device: found.dev(),
            inode: found.ino(),
        }
    }

    /// Whether the gate finds this very file at `real`. Through /proc, a path can lead into another
    /// mount namespace, where the same name is another file.
    pub fn is_at(self, real: &Path) -> bool {
        real.metadata().is_ok_and(|here| FileId::of(&here) == self)
    }
}
