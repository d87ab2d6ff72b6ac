//! A command's waiting call, and reading what its arguments point to.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::decode::{At, Syscall};
use crate::os::portable::account::Account;
use crate::os::portable::shortage;

/// Most paths end within this many bytes, so that many are read first.
const SHORT_PATH: usize = 256;
const MAX_MEMORIES: usize = 16;

/// One waiting call. The caller can rewrite its memory at any time, so what is read from there may
/// inform a notice or be acted on by the gate, but must never be the reason to let the call
/// continue.
#[derive(Clone, Copy)]
pub struct Notification {
    pub(super) id: u64,
    pub thread: i32,
    pub call: Syscall,
}

impl Notification {
    /// Copies from the caller's memory, stopping early at an unmapped page.
    ///
    /// Unlike `process_vm_readv`, this file opens to a thread that acts as the caller's account.
    /// Root in a container has no other way in.
    pub fn read<'b>(&self, address: u64, buffer: &'b mut [u8]) -> io::Result<&'b [u8]> {
        let count = self.memory()?.read_at(buffer, address)?;
        Ok(&buffer[..count])
    }

    fn memory(&self) -> io::Result<File> {
        shortage::noting(File::open(format!("/proc/{}/mem", self.thread)))
    }

    /// A path that leads the gate to where `at` leads the caller.
    pub fn path(&self, at: At) -> io::Result<PathBuf> {
        let mut buffer = [0; libc::PATH_MAX as usize];
        let path = Path::new(self.read_string(at.path, &mut buffer)?);

        // The caller's /proc/self, folder and descriptors are not the gate's.
        let thread = self.thread;
        if let Ok(rest) = path.strip_prefix("/proc/self") {
            Ok(joined(format!("/proc/{thread}"), rest))
        } else if path.is_absolute() {
            Ok(path.into())
        } else if at.fd == libc::AT_FDCWD {
            Ok(joined(format!("/proc/{thread}/cwd"), path))
        } else {
            Ok(joined(format!("/proc/{thread}/fd/{}", at.fd), path))
        }
    }

    fn read_string<'b>(&self, address: u64, buffer: &'b mut [u8]) -> io::Result<&'b OsStr> {
        if address == 0 {
            return Ok(OsStr::new(""));
        }

        let is_short = self.read(address, &mut buffer[..SHORT_PATH])?.contains(&0);
        let bytes = if is_short {
            buffer
        } else {
            self.read(address, buffer)?
        };

        let end = memchr::memchr(0, bytes).unwrap_or(bytes.len());
        Ok(OsStr::from_bytes(&bytes[..end]))
    }

    /// The inode of what one of the caller's descriptors stands for.
    pub fn inode_of(&self, fd: i32) -> io::Result<u64> {
        Ok(fs::metadata(format!("/proc/{}/fd/{fd}", self.thread))?.ino())
    }
}

/// Joining an empty path would add a slash, which only a folder can take.
fn joined(start: String, rest: &Path) -> PathBuf {
    let mut path = PathBuf::from(start);
    if !rest.as_os_str().is_empty() {
        path.push(rest);
    }
    path
}

/// The memory of a command's threads, held open so that a walk's many opens are quick to look at.
/// What is read here may be stale after an `exec`, so it serves only to let Landlock judge a call.
#[derive(Default)]
pub struct Memories(HashMap<i32, File>);

impl Memories {
    /// The last name of the path at `at`. None if it is long, or cannot be read.
    pub fn last_name(
        &mut self,
        asked: &Notification,
        at: At,
        account: &Account,
    ) -> Option<OsString> {
        if !self.0.contains_key(&asked.thread) {
            if self.0.len() >= MAX_MEMORIES {
                self.0.clear();
            }
            let memory = account.with_its_rights(|| asked.memory()).ok()?;
            self.0.insert(asked.thread, memory);
        }

        let mut buffer = [0; 512];
        let count = self.0[&asked.thread].read_at(&mut buffer, at.path).ok()?;
        let path = &buffer[..memchr::memchr(0, &buffer[..count])?];

        let name = path.rsplit(|&byte| byte == b'/').next()?;
        Some(OsStr::from_bytes(name).into())
    }
}
