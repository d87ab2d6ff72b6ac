//! Descriptors that stand for paths, and the C library's wildcards.

use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{io, ptr};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::Mode;

use super::shortage;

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
    Ok(shortage::noting(openat(
        folder.map_or(AT_FDCWD, File::as_fd),
        path,
        flags,
        Mode::empty(),
    ))?
    .into())
}

pub fn read_dir(folder: impl AsRef<Path>) -> io::Result<fs::ReadDir> {
    shortage::noting(fs::read_dir(folder))
}

/// A path that leads to this very descriptor's file, whatever is renamed meanwhile.
pub fn fd_path(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Where the kernel says that an open file is.
pub fn real_path(file: &File) -> io::Result<PathBuf> {
    fs::read_link(fd_path(file))
}

/// Writes past the standard library's line buffer, and waits even if the descriptor was left non-blocking.
pub fn write_all(to: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match nix::unistd::write(&to, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::EINTR) => {}
            Err(Errno::EAGAIN) => {
                _ = poll(
                    &mut [PollFd::new(to.as_fd(), PollFlags::POLLOUT)],
                    PollTimeout::NONE,
                )
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Standard input, which waits even if the descriptor was left non-blocking.
pub struct PatientStdin;

impl io::Read for PatientStdin {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let stdin = io::stdin();
        loop {
            match nix::unistd::read(&stdin, buffer) {
                Err(Errno::EINTR) => {}
                Err(Errno::EAGAIN) => {
                    _ = poll(
                        &mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)],
                        PollTimeout::NONE,
                    )
                }
                // A closed descriptor reads as empty, as it does for the standard library.
                Err(Errno::EBADF) => return Ok(0),
                result => return Ok(result?),
            }
        }
    }
}

/// How many bytes a pipe holds now.
pub fn bytes_waiting(pipe: &impl AsRawFd) -> usize {
    let mut count: libc::c_int = 0;
    // SAFETY: FIONREAD writes one int, and leaves it zero on failure.
    unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &mut count) };
    count as usize
}

/// Whether one name matches a shell wildcard pattern.
pub fn wildcard_matches(pattern: &str, name: &OsStr) -> bool {
    let (Ok(pattern), Ok(name)) = (CString::new(pattern), CString::new(name.as_bytes())) else {
        return false;
    };
    let is_ascii = pattern.as_bytes().is_ascii() && name.as_bytes().is_ascii();
    // SAFETY: the strings outlive the call, and the locale is null (no change) or one that is never freed.
    unsafe {
        let before = libc::uselocale(if is_ascii {
            ptr::null_mut()
        } else {
            *UTF8 as libc::locale_t
        });
        let matches = libc::fnmatch(pattern.as_ptr(), name.as_ptr(), 0) == 0;
        libc::uselocale(before);
        matches
    }
}

/// The locale in which `?` is a character, not a byte. Loading it reads files, so that waits until it is needed.
// SAFETY: the name is a NUL-terminated string, and there is no base locale.
static UTF8: LazyLock<usize> = LazyLock::new(|| unsafe {
    libc::newlocale(libc::LC_CTYPE_MASK, c"C.UTF-8".as_ptr(), ptr::null_mut()) as usize
});

/// The time that a file made now would be stamped with, which lags the ordinary clock by up to a tick.
pub fn file_clock() -> std::time::SystemTime {
    let now = nix::time::clock_gettime(nix::time::ClockId::CLOCK_REALTIME_COARSE);
    now.map_or_else(
        |_| std::time::SystemTime::now(),
        |now| std::time::UNIX_EPOCH + std::time::Duration::from(now),
    )
}
