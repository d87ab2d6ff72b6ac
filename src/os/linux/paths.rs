//! Descriptors that stand for paths.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, OFlag, openat};
use nix::sys::stat::Mode;

use crate::os::portable::shortage;

/// What is meant by a path whose last name is a link.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Links {
    /// What the link leads to.
    Follow,
    /// The link itself.
    Keep,
}

/// Opens a file only to refer to it. This reads nothing and cannot block, whatever the file is.
pub fn open_path(folder: Option<&File>, path: &Path, links: Links) -> io::Result<File> {
    let mut flags = OFlag::O_PATH | OFlag::O_CLOEXEC;
    if links == Links::Keep {
        flags |= OFlag::O_NOFOLLOW;
    }

    let start = folder.map_or(AT_FDCWD, File::as_fd);
    let opened = shortage::noting(openat(start, path, flags, Mode::empty()))?;
    Ok(opened.into())
}

/// A path that leads to this very descriptor's file, whatever is renamed meanwhile.
pub fn fd_path(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Where the kernel says that an open file is.
pub fn real_path(file: &File) -> io::Result<PathBuf> {
    fs::read_link(fd_path(file))
}
