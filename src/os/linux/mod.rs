//! What only Linux has: Landlock, seccomp, pidfds, `/proc`, `prctl` and the journal.

pub mod clock;
pub mod draft;
#[cfg(feature = "client")]
pub mod jail;
pub mod journal;
pub mod landlock;
pub mod memory;
pub mod paths;
pub mod process;
mod rights;
pub mod seccomp;
pub mod sockets;
pub mod spawn;
