//! What stops a running call: another thread, its deadline, or a shortage of descriptors.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::core::wire::{Ending, Outcome};
use crate::os::shortage;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reason {
    Cancelled,
    CallerGone,
    OutputLimit(u64),
}

/// Readable once it is raised. The first reason holds.
pub struct Stop {
    event: EventFd,
    reason: OnceLock<Reason>,
}

/// How long a call may go on: until `at`, or until it is told to stop.
#[derive(Clone, Copy)]
pub struct Deadline<'a> {
    pub stop: &'a Stop,
    pub at: Instant,
    /// The role's timeout, for the message.
    pub timeout: Duration,
}

impl Stop {
    pub fn new() -> io::Result<Stop> {
        Ok(Stop {
            event: EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?,
            reason: OnceLock::new(),
        })
    }

    pub fn raise(&self, reason: Reason) {
        self.reason.get_or_init(|| reason);
        let _ = self.event.write(1);
    }

    fn reason(&self) -> Option<Reason> {
        self.reason.get().copied()
    }
}

impl AsFd for Stop {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}

impl Deadline<'_> {
    /// Fails if the line must not go on. Only the call's own thread knows of its shortage.
    pub fn check(&self) -> Result<(), Ending> {
        check_no_shortage()?;
        if let Some(reason) = self.stop.reason() {
            return Err(reason.into());
        }

        if Instant::now() >= self.at {
            let limit = humantime::format_duration(self.timeout);
            let message = format!(
                "timed out: stopped at the role's timeout of {limit}; the output so far is above"
            );
            return Err(Ending::new(Outcome::TimedOut, message));
        }
        Ok(())
    }
}

/// For long work on any thread. The call's own thread then finds out why, from [`Deadline::check`].
pub fn check_in_time(deadline: Option<Deadline>) -> io::Result<()> {
    if let Some(deadline) = deadline
        && (deadline.stop.reason().is_some() || Instant::now() >= deadline.at)
    {
        return Err(io::ErrorKind::TimedOut.into());
    }
    Ok(())
}

impl From<Reason> for Ending {
    fn from(reason: Reason) -> Ending {
        match reason {
            Reason::Cancelled => Ending::new(
                Outcome::Cancelled,
                "cancelled: it was stopped before its end",
            ),
            Reason::CallerGone => Ending::new(Outcome::Cancelled, "cancelled: its caller has gone"),
            Reason::OutputLimit(limit) => {
                let message = format!(
                    "truncated: output passed the role's max_output of {limit} bytes; narrow it \
                     with head, tail or grep"
                );
                Ending::new(Outcome::Truncated, message)
            }
        }
    }
}

/// Whatever this call concluded from a lookup that found no descriptor is false.
pub fn check_no_shortage() -> Result<(), Ending> {
    if !shortage::was_met() {
        return Ok(());
    }
    Err(Ending::not_started(
        "the gate ran out of file descriptors, so this call was stopped and any output is \
         partial: send fewer calls at once, or an operator can raise the account's hard limit \
         (nofile)",
    ))
}
