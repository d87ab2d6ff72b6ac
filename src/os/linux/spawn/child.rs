//! A command that has been started.

use std::ffi::c_int;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::{io, mem};

use crate::os::portable::result::checked;

/// A command that leads a process group of its own. It is readable once the command has exited.
pub struct Child {
    pub pid: i32,
    pub(super) pidfd: OwnedFd,
}

pub struct Exit {
    /// As a shell reports it: 128 plus the number for a signal.
    pub status: u8,
    pub peak_memory: u64,
}

impl Child {
    /// Signals the whole group. The leader is not yet reaped, so the number cannot have been
    /// reused.
    pub fn signal_group(&self, signal: c_int) {
        // SAFETY: the call takes only numbers.
        unsafe { libc::kill(-self.pid, signal) };
    }

    pub fn wait(self) -> Exit {
        let mut status = 0;
        // SAFETY: `rusage` is plain numbers.
        let mut usage: libc::rusage = unsafe { mem::zeroed() };
        loop {
            // SAFETY: `wait4` writes one int and one `rusage`.
            match checked(unsafe { libc::wait4(self.pid, &mut status, 0, &mut usage) }) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                _ => break,
            }
        }

        let status = if libc::WIFSIGNALED(status) {
            128 + libc::WTERMSIG(status)
        } else {
            libc::WEXITSTATUS(status)
        };
        Exit {
            status: status as u8,
            peak_memory: usage.ru_maxrss as u64 * 1024,
        }
    }
}

impl AsFd for Child {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }
}
