//! The operating system, and the only `unsafe` code.

#![allow(unsafe_code)]

mod linux;
mod portable;

pub use self::linux::clock::file_clock;
pub use self::linux::draft::Draft;
#[cfg(feature = "client")]
pub use self::linux::jail::only_compute;
pub use self::linux::journal::system_log;
pub use self::linux::landlock::{Access, Lifted, Ruleset, Shape, landlock_abi};
pub use self::linux::memory::{Locked, forbid_inspection};
pub use self::linux::paths::{Links, fd_path, open_path, real_path};
pub use self::linux::process::{Usage, group_usage, prefer_as_oom_victim};
pub use self::linux::seccomp::decode::{At, Change, Moving, SocketAddress, Syscall};
pub use self::linux::seccomp::listener::{Listener, Reply};
#[cfg(feature = "client")]
pub use self::linux::seccomp::no_typing::no_typing_filter;
pub use self::linux::seccomp::notification::{Memories, Notification};
pub use self::linux::seccomp::program::{MARKED, Seccomp, Watched};
pub use self::linux::sockets::{connect_raw, peer_uid, socket_raw};
pub use self::linux::spawn::child::{Child, Exit};
pub use self::linux::spawn::launch::{Launch, Privilege};
pub use self::portable::account::Account;
pub use self::portable::allocator::WipingAllocator;
pub use self::portable::limits::{raise_file_limit, umask};
pub use self::portable::log_line::log_line;
pub use self::portable::random::random;
pub use self::portable::shortage::read_dir;
pub use self::portable::streams::{PatientStdin, bytes_waiting, write_all};
pub use self::portable::wildcard::wildcard_matches;
pub use self::portable::{atomic, attributes, elf, shortage};
