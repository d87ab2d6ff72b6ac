//! Telling a running call to stop, from another thread.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::OnceLock;

use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::core::wire::{Ending, Outcome};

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

    pub fn reason(&self) -> Option<Reason> {
        self.reason.get().copied()
    }
}

impl AsFd for Stop {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}

impl From<Reason> for Ending {
    fn from(reason: Reason) -> Ending {
        match reason {
            Reason::Cancelled => Ending::new(
                Outcome::Cancelled,
                "cancelled: it was stopped before its end",
            ),
            Reason::CallerGone => Ending::new(Outcome::Cancelled, "cancelled: its caller has gone"),
            Reason::OutputLimit(limit) => Ending::new(
                Outcome::Truncated,
                format!(
                    "truncated: output passed the role's max_output of {limit} bytes; narrow it with head, tail or grep"
                ),
            ),
        }
    }
}

/// Whatever this call concluded from a lookup that found no descriptor is false.
pub fn check_no_shortage() -> Result<(), Ending> {
    if !crate::os::shortage::was_met() {
        return Ok(());
    }
    Err(Ending::not_started(
        "the gate ran out of file descriptors, so this call was stopped and any output is partial: send fewer calls \
         at once, or an operator can raise the account's hard limit (nofile)",
    ))
}
