//! The only `unsafe` code and the only Linux-only calls.

#![allow(unsafe_code)]

mod account;
pub mod atomic;
pub mod attributes;
mod draft;
pub mod elf;
mod files;
mod filter;
#[cfg(feature = "client")]
mod jail;
mod landlock;
mod log;
mod memory;
mod notify;
mod process;
pub mod shortage;
mod spawn;
mod syscalls;

use std::io;

pub use self::account::Account;
pub use self::draft::Draft;
pub use self::files::{
    Links, PatientStdin, bytes_waiting, fd_path, file_clock, open_path, read_dir, real_path,
    wildcard_matches, write_all,
};
#[cfg(feature = "client")]
pub use self::filter::no_typing_filter;
pub use self::filter::{Filter, MARKED, Watched};
#[cfg(feature = "client")]
pub use self::jail::only_compute;
pub use self::landlock::{Access, Ruleset, landlock_abi};
pub use self::log::{log_line, system_log};
pub use self::memory::{Locked, WipingAllocator, forbid_inspection};
pub use self::notify::{Listener, Memories, Notification, Reply, connect_raw, socket_raw};
pub use self::process::{
    Usage, group_usage, peer_uid, prefer_as_oom_victim, raise_file_limit, umask,
};
pub use self::spawn::{Child, Exit, Launch, Privilege};
pub use self::syscalls::{At, Change, Moving, SocketAddress, Syscall};

/// Bytes from the kernel's generator, which cannot fail once the machine has booted.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel's random number generator failed");
    bytes
}

/// A system call's result, with -1 turned into the error.
fn checked<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}
