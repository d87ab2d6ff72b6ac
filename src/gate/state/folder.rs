//! The folder that holds the gate's state, which only its own account can read.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct StateFolder(PathBuf);

/// A lock that the other calls and gates of this account wait for, until it is dropped.
pub struct Turn {
    _locked: File,
}

impl StateFolder {
    pub fn new(path: PathBuf) -> StateFolder {
        StateFolder(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn wait_for_turn(&self, lock_name: &str) -> io::Result<Turn> {
        let file = self.open(OpenOptions::new().append(true).create(true), lock_name)?;
        file.lock()?;
        Ok(Turn { _locked: file })
    }

    /// Makes the file's folders if they are missing.
    pub(super) fn open(&self, options: &mut OpenOptions, name: &str) -> io::Result<File> {
        let path = self.0.join(name);
        options.mode(0o600).custom_flags(libc::O_NOFOLLOW);

        match (options.open(&path), path.parent()) {
            (Err(error), Some(folder)) if error.kind() == io::ErrorKind::NotFound => {
                DirBuilder::new()
                    .recursive(true)
                    .mode(0o700)
                    .create(folder)?;
                options.open(&path)
            }
            (opened, _) => opened,
        }
    }

    pub(super) fn explain(&self, error: &io::Error) -> String {
        format!(
            "no record, no run: the gate cannot write under {}: {error}; free some space, or give \
             it --record FOLDER",
            self.0.display()
        )
    }
}
