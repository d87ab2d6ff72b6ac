//! The gate's end of a seccomp filter: receiving a command's waiting calls, and answering them.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::{io, mem};

use super::decode::decode;
use super::notification::Notification;
use crate::os::portable::result::checked;

/// `SECCOMP_IOCTL_NOTIF_SET_FLAGS`, to ask that both sides hand the processor straight to each
/// other.
const SET_FLAGS: libc::Ioctl = 0x4008_2104;

pub struct Listener(OwnedFd);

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
    /// The same, under a number that the caller is not using. If it cannot have that, the call
    /// continues.
    GiveAs {
        file: OwnedFd,
        close_on_exec: bool,
        number: i32,
    },
}

impl Listener {
    pub(in crate::os) fn new(fd: OwnedFd) -> Self {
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

    /// Whether the call still waits, so that its thread id has not been reused since it was read
    /// from.
    pub fn is_waiting(&self, notification: &Notification) -> bool {
        let mut id = notification.id;
        self.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id)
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
