//! Writing a file so that nobody sees half of it, and an interruption leaves nothing behind.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::linkat;

use super::paths::fd_path;
use crate::os::portable::random::random;

/// A file being written. It has no name, or a hidden one that goes with it, until it is whole.
pub struct Draft {
    pub file: File,
    hidden: PathBuf,
    is_named: bool,
}

impl Draft {
    pub fn create(folder: &Path) -> io::Result<Draft> {
        let hidden = folder.join(format!(".corvid-{:016x}", u64::from_ne_bytes(random())));

        match options().custom_flags(libc::O_TMPFILE).open(folder) {
            Ok(file) => Ok(Draft {
                file,
                hidden,
                is_named: false,
            }),
            // NFS, for one, has no unnamed files.
            Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => {
                let file = options().create_new(true).open(&hidden)?;
                Ok(Draft {
                    file,
                    hidden,
                    is_named: true,
                })
            }
            Err(error) => Err(error),
        }
    }

    /// Gives it its name, in one step.
    pub fn publish(&mut self, path: &Path, may_replace: bool) -> io::Result<()> {
        // A link fails if the name is taken, where a rename would replace what has it.
        if !may_replace {
            return self.link(path);
        }

        if !self.is_named {
            self.link(&self.hidden)?;
            self.is_named = true;
        }
        fs::rename(&self.hidden, path)
    }

    fn link(&self, name: &Path) -> io::Result<()> {
        let own = fd_path(&self.file);
        linkat(AT_FDCWD, &own, AT_FDCWD, name, AtFlags::AT_SYMLINK_FOLLOW)?;
        Ok(())
    }
}

fn options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(0o600);
    options
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.is_named {
            let _ = fs::remove_file(&self.hidden);
        }
    }
}
