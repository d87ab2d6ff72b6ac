//! The gate's end of a seccomp filter: receiving a command's waiting calls, and answering them.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{io, mem};

use super::syscalls::{At, Syscall, decode};
use super::{Account, checked};

/// `SECCOMP_IOCTL_NOTIF_SET_FLAGS`, to ask that both sides hand the processor straight to each other.
const SET_FLAGS: libc::Ioctl = 0x4008_2104;

pub struct Listener(OwnedFd);

/// One waiting call. The caller can rewrite its memory at any time, so what is read from there may inform a notice or
/// be acted on by the gate, but must never be the reason to let the call continue.
#[derive(Clone, Copy)]
pub struct Notification {
    id: u64,
    pub thread: i32,
    pub call: Syscall,
}

pub enum Reply {
    Continue,
    Fail(i32),
    /// The gate did the work.
    Done,
    /// The call returns a copy of this descriptor.
    Give {
        file: OwnedFd,
        close_on_exec: bool,
    },
    /// The same, under a number that the caller is not using. If it cannot have that, the call continues.
    GiveAs {
        file: OwnedFd,
        close_on_exec: bool,
        number: i32,
    },
}

impl Listener {
    pub(super) fn new(fd: OwnedFd) -> Self {
        // SAFETY: the request takes a number. Kernels before 6.6 refuse it, and are only slower.
        unsafe { libc::ioctl(fd.as_raw_fd(), SET_FLAGS, 1usize) };
        Listener(fd)
    }

    /// The next call, or none if its caller has gone.
    pub fn receive(&self) -> Option<Notification> {
        // SAFETY: the struct is plain numbers, and the kernel wants it zeroed.
        let mut raw: libc::seccomp_notif = unsafe { mem::zeroed() };
        self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut raw)
            .ok()?;
        Some(Notification {
            id: raw.id,
            thread: raw.pid as i32,
            call: decode(raw.data.nr.into(), raw.data.args),
        })
    }

    /// Whether the call still waits, so that its thread id has not been reused since it was read from.
    pub fn is_waiting(&self, notification: &Notification) -> bool {
        self.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { notification.id })
            .is_ok()
    }

    pub fn reply(&self, notification: &Notification, reply: Reply) {
        let mut response = libc::seccomp_notif_resp {
            id: notification.id,
            val: 0,
            error: 0,
            flags: 0,
        };
        match reply {
            Reply::Continue => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Reply::Fail(errno) => response.error = -errno,
            Reply::Done => {}
            Reply::Give {
                file,
                close_on_exec,
            } => match self.add(notification, &file, close_on_exec, None) {
                Ok(number) => response.val = number.into(),
                Err(_) => response.error = -libc::EMFILE,
            },
            Reply::GiveAs {
                file,
                close_on_exec,
                number,
            } => match self.add(notification, &file, close_on_exec, Some(number)) {
                Ok(number) => response.val = number.into(),
                Err(_) => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            },
        }
        // This fails only if the caller was killed while it waited.
        let _ = self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
    }

    /// Puts a copy of `file` among the caller's descriptors, and gives its number there.
    fn add(
        &self,
        notification: &Notification,
        file: &OwnedFd,
        close_on_exec: bool,
        number: Option<i32>,
    ) -> io::Result<i32> {
        let mut add = libc::seccomp_notif_addfd {
            id: notification.id,
            flags: 0,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: 0,
        };
        if close_on_exec {
            add.newfd_flags = libc::O_CLOEXEC as u32;
        }
        if let Some(number) = number {
            add.flags = libc::SECCOMP_ADDFD_FLAG_SETFD as u32;
            add.newfd = number as u32;
        }
        self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut add)
    }

    fn request<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<i32> {
        // SAFETY: each caller above passes the type that its request reads or writes.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, argument as *mut T) })
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Notification {
    /// Copies from the caller's memory, stopping early at an unmapped page.
    ///
    /// Unlike `process_vm_readv`, this file opens to a thread that acts as the caller's account. Root in a container
    /// has no other way in.
    pub fn read<'b>(&self, address: u64, buffer: &'b mut [u8]) -> io::Result<&'b [u8]> {
        let count = self.memory()?.read_at(buffer, address)?;
        Ok(&buffer[..count])
    }

    fn memory(&self) -> io::Result<File> {
        super::shortage::noting(File::open(format!("/proc/{}/mem", self.thread)))
    }

    /// A path that leads the gate to where `at` leads the caller.
    pub fn path(&self, at: At) -> io::Result<PathBuf> {
        let mut buffer = [0; libc::PATH_MAX as usize];
        let bytes = match at.path {
            0 => &[][..],
            address if self.read(address, &mut buffer[..256])?.contains(&0) => &buffer[..],
            address => self.read(address, &mut buffer)?,
        };
        let path = Path::new(OsStr::from_bytes(
            bytes.split(|&byte| byte == 0).next().unwrap_or_default(),
        ));
        let (start, rest) = match (path.strip_prefix("/proc/self"), at.fd) {
            (Ok(rest), _) => (format!("/proc/{}", self.thread), rest),
            _ if path.is_absolute() => return Ok(path.into()),
            (_, libc::AT_FDCWD) => (format!("/proc/{}/cwd", self.thread), path),
            (_, fd) => (format!("/proc/{}/fd/{fd}", self.thread), path),
        };
        Ok(if rest.as_os_str().is_empty() {
            start.into()
        } else {
            Path::new(&start).join(rest)
        })
    }

    /// The inode of what one of the caller's descriptors stands for.
    pub fn inode_of(&self, fd: i32) -> io::Result<u64> {
        Ok(fs::metadata(format!("/proc/{}/fd/{fd}", self.thread))?.ino())
    }
}

/// The memory of a command's threads, held open so that a walk's many opens are quick to look at. What is read here
/// may be stale after an `exec`, so it serves only to let Landlock judge a call.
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
            if self.0.len() >= 16 {
                self.0.clear();
            }
            self.0.insert(
                asked.thread,
                account.with_its_rights(|| asked.memory()).ok()?,
            );
        }

        let mut buffer = [0; 512];
        let count = self.0[&asked.thread].read_at(&mut buffer, at.path).ok()?;
        let path = &buffer[..memchr::memchr(0, &buffer[..count])?];
        path.rsplit(|&byte| byte == b'/')
            .next()
            .map(|name| OsStr::from_bytes(name).into())
    }
}

/// A new socket of any family, from the arguments that `socket` takes.
pub fn socket_raw(domain: i32, kind: i32, protocol: i32) -> io::Result<OwnedFd> {
    // SAFETY: the call takes only numbers, and returns a new descriptor that nothing else owns.
    unsafe {
        Ok(OwnedFd::from_raw_fd(checked(libc::socket(
            domain,
            kind | libc::SOCK_CLOEXEC,
            protocol,
        ))?))
    }
}

/// Connects a socket to an address of any family, given as its raw bytes.
pub fn connect_raw(socket: &OwnedFd, address: &[u8]) -> io::Result<()> {
    // SAFETY: the kernel copies `address.len()` bytes, and needs no alignment.
    checked(unsafe {
        libc::connect(
            socket.as_raw_fd(),
            address.as_ptr().cast(),
            address.len() as u32,
        )
    })
    .map(drop)
}
