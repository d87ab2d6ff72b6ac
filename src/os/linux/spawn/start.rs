//! The gate's side of a launch.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd};
use std::{fmt, io};

use super::child::Child;
use super::confine::{Failed, Prepared};
use super::launch::Launch;
use crate::os::linux::seccomp::listener::Listener;
use crate::os::portable::result::checked;

/// The descriptor table is shared at first, so that the filter's listener lands in the gate's.
const CLONE_FLAGS: c_int =
    libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES | libc::CLONE_PIDFD | libc::SIGCHLD;

/// The step of a launch that failed. Nothing of the command has run.
pub struct LaunchError(Failed);

impl Launch<'_> {
    pub fn spawn(&self) -> Result<(Child, Option<Listener>), LaunchError> {
        let mut prepared = Prepared::new(self);
        let child = start(&mut prepared)
            .map_err(|error| LaunchError(Failed::new("start a process", &error)))?;

        let listener = prepared.listener.map(|fd| {
            // SAFETY: the kernel made the descriptor in our table, and nothing else owns it.
            Listener::new(unsafe { OwnedFd::from_raw_fd(fd) })
        });

        if let Some(failed) = prepared.failure {
            child.wait();
            return Err(LaunchError(failed));
        }
        Ok((child, listener))
    }
}

/// Returns once the child has run the command, or has failed to.
fn start(prepared: &mut Prepared) -> io::Result<Child> {
    let mut stack = MaybeUninit::<[u128; 2048]>::uninit();
    let mut pidfd: c_int = -1;

    // SAFETY: CLONE_VFORK holds this thread until the child has exec'd or exited, so `stack` and
    // `prepared` outlive its use of them and nothing else touches them. The gate has no signal
    // handlers that could run in the child.
    let pid = checked(unsafe {
        let stack_top = stack.as_mut_ptr().add(1).cast();
        libc::clone(
            in_child,
            stack_top,
            CLONE_FLAGS,
            (&raw mut *prepared).cast(),
            &raw mut pidfd,
        )
    })?;

    // SAFETY: the kernel made the descriptor for us, and nothing else owns it.
    let pidfd = unsafe { OwnedFd::from_raw_fd(pidfd) };
    Ok(Child { pid, pidfd })
}

extern "C" fn in_child(prepared: *mut c_void) -> c_int {
    // SAFETY: `start` passed this pointer, and is held until we are done.
    let prepared = unsafe { &mut *prepared.cast::<Prepared>() };
    prepared.failure = prepared.confine_and_exec().err();
    127
}

impl fmt::Display for LaunchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Failed::ListenerIsTaken => f.write_str(
                "cannot apply seccomp, since the kernel allows one seccomp listener and this \
                 machine's manager holds it: in LXD or Incus, turn security.syscalls.intercept.* \
                 off; in WSL2, leave mirrored networking",
            ),
            Failed::Step { name, errno } => {
                write!(f, "cannot {name}: {}", io::Error::from_raw_os_error(errno))
            }
        }
    }
}
