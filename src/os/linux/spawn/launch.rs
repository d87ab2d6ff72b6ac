//! What to start, and under which confinement.

use std::ffi::{CStr, CString};
use std::os::fd::BorrowedFd;

use nix::sys::resource::Resource;

use crate::os::linux::landlock::Ruleset;
use crate::os::linux::seccomp::program::Seccomp;
use crate::os::portable::account::Account;

pub struct Launch<'a> {
    pub program: &'a CStr,
    pub argv: &'a [CString],
    pub env: &'a [CString],
    pub cwd: BorrowedFd<'a>,
    /// Standard input, output and error. None of them may be descriptor 0, 1 or 2 of the gate.
    pub stdio: [BorrowedFd<'a>; 3],
    pub account: &'a Account,
    pub privilege: Privilege,
    /// Soft and hard limits.
    pub limits: &'a [(Resource, u64, u64)],
    pub ruleset: Option<Ruleset>,
    pub filter: Option<Seccomp>,
    /// Kill the command if the thread that starts it ends.
    pub dies_with_gate: bool,
}

/// Which of root's powers a command keeps. An ordinary account has none to keep.
#[derive(Clone, Copy, PartialEq)]
pub enum Privilege {
    All,
    ReadFiles,
    /// Also sees other accounts' open files, for `ss -p` and `lsof`.
    ReadProcesses,
}

impl Privilege {
    /// The capabilities that a read keeps, given the first 32 that the gate is permitted.
    pub(super) fn kept_of(self, permitted: u32) -> u64 {
        use libc::{CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH, CAP_SYS_PTRACE, CAP_SYSLOG};

        // Root in a container has only the wider of the two. The sandbox still stops every write.
        let reading = if permitted & (1 << CAP_DAC_READ_SEARCH) != 0 {
            CAP_DAC_READ_SEARCH
        } else {
            CAP_DAC_OVERRIDE
        };
        let mut kept = (1 << reading) | (1 << CAP_SYSLOG);
        if self == Privilege::ReadProcesses {
            kept |= 1 << CAP_SYS_PTRACE;
        }
        kept
    }
}
