//! Writing a file so that nobody sees half of it, and an interruption leaves nothing behind.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags};

use super::{fd_path, random};

/// A file being written. It has no name, or a hidden one that goes with it, until it is whole.
pub struct Draft {
    pub file: File,
    hidden: PathBuf,
    is_named: bool,
}

impl Draft {
    pub fn create(folder: &Path) -> io::Result<Draft> {
        let hidden = folder.join(format!(".corvid-{:016x}", u64::from_ne_bytes(random())));
        let options = || {
            OpenOptions::new()
                .read(true)
                .write(true)
                .mode(0o600)
                .clone()
        };
        match options().custom_flags(libc::O_TMPFILE).open(folder) {
            // NFS, for one, has no unnamed files.
            Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => Ok(Draft {
                file: options().create_new(true).open(&hidden)?,
                hidden,
                is_named: true,
            }),
            file => Ok(Draft {
                file: file?,
                hidden,
                is_named: false,
            }),
        }
    }

    /// Gives it its name, in one step.
    pub fn publish(&mut self, path: &Path, may_replace: bool) -> io::Result<()> {
        let link = |name: &Path| {
            nix::unistd::linkat(
                AT_FDCWD,
                &fd_path(&self.file),
                AT_FDCWD,
                name,
                AtFlags::AT_SYMLINK_FOLLOW,
            )
        };
        if !may_replace {
            return Ok(link(path)?);
        }
        if !self.is_named {
            link(&self.hidden)?;
            self.is_named = true;
        }
        fs::rename(&self.hidden, path)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.is_named {
            let _ = fs::remove_file(&self.hidden);
        }
    }
}
