//! What a system call asks for, from its number and arguments.

use libc::*;

use super::calls::ESCAPING;

/// A path in the caller's memory, and the folder it is relative to. A null `path` means the
/// descriptor itself.
#[derive(Debug, Clone, Copy)]
pub struct At {
    pub fd: i32,
    pub path: u64,
}

#[derive(Debug, Clone, Copy)]
pub enum Change {
    Mode(u32),
    Owner(u32, u32),
    /// The address of two `timespec`s, or null for now.
    Times(u64),
}

/// How a file gets its new name, with the call's flags.
#[derive(Debug, Clone, Copy)]
pub enum Moving {
    Rename(u32),
    Link(i32),
}

/// Where a `sockaddr` lies in the caller's memory.
#[derive(Debug, Clone, Copy)]
pub struct SocketAddress {
    pub address: u64,
    pub length: u32,
}

/// What a call that the filter passed on to the gate asks for.
#[derive(Debug, Clone, Copy)]
pub enum Syscall {
    Exec(At),
    Fork,
    Open {
        at: At,
        flags: i32,
    },
    /// Copies a descriptor with `fcntl`.
    Duplicate {
        fd: i32,
        close_on_exec: bool,
    },
    /// Creates or removes a name.
    Entry(At),
    Move {
        from: At,
        to: At,
        how: Moving,
    },
    Truncate(At),
    Metadata {
        at: At,
        follow_link: bool,
        change: Change,
    },
    Attributes,
    Socket {
        domain: i32,
        kind: i32,
        protocol: i32,
    },
    SocketPair {
        kind: i32,
    },
    Connect {
        fd: i32,
        to: SocketAddress,
    },
    Bind(SocketAddress),
    Listen {
        fd: i32,
    },
    Signal {
        pid: i32,
        signal: i32,
    },
    NewGroup,
    /// The arguments show that it only reads, or changes only the caller.
    Harmless,
    /// Changes another process's limits or scheduling.
    Steer,
    Other(i64),
}

/// A call's six registers. Unlike its memory, the caller cannot change them while it waits.
#[derive(Clone, Copy)]
struct Arguments([u64; 6]);

#[allow(non_upper_case_globals)]
pub fn decode(number: c_long, registers: [u64; 6]) -> Syscall {
    use Syscall::*;
    let args = Arguments(registers);

    match number {
        SYS_execve => Exec(args.path(0)),
        SYS_clone if args.int(0) & ESCAPING == 0 => Fork,
        SYS_fcntl if [F_DUPFD, F_DUPFD_CLOEXEC].contains(&args.int(1)) => Duplicate {
            fd: args.int(0),
            close_on_exec: args.int(1) == F_DUPFD_CLOEXEC,
        },

        SYS_openat => open(args.at(0), args.int(2)),
        SYS_mkdirat | SYS_mknodat | SYS_unlinkat => Entry(args.at(0)),
        SYS_symlinkat => Entry(args.at(1)),
        SYS_linkat => moving(args.at(0), args.at(2), Moving::Link(args.int(4))),
        SYS_renameat2 => moving(args.at(0), args.at(2), Moving::Rename(args.uint(4))),
        SYS_truncate => Truncate(args.path(0)),

        SYS_fchmod => metadata(args.fd(0), args.mode(1), 0),
        SYS_fchmodat => metadata(args.at(0), args.mode(2), 0),
        SYS_fchown => metadata(args.fd(0), args.owner(1), 0),
        SYS_fchownat => metadata(args.at(0), args.owner(2), args.int(4)),
        SYS_utimensat => metadata(args.at(0), Change::Times(registers[2]), args.int(3)),
        SYS_setxattr | SYS_lsetxattr | SYS_fsetxattr => Attributes,
        SYS_removexattr | SYS_lremovexattr | SYS_fremovexattr => Attributes,

        SYS_socket => Socket {
            domain: args.int(0),
            kind: args.int(1),
            protocol: args.int(2),
        },
        SYS_socketpair if args.int(0) == AF_UNIX => SocketPair { kind: args.int(1) },
        SYS_connect => Connect {
            fd: args.int(0),
            to: args.socket_address(1),
        },
        SYS_bind => Bind(args.socket_address(1)),
        SYS_listen => Listen { fd: args.int(0) },

        SYS_kill | SYS_tkill | SYS_rt_sigqueueinfo => Signal {
            pid: args.int(0),
            signal: args.int(1),
        },
        SYS_tgkill | SYS_rt_tgsigqueueinfo => Signal {
            pid: args.int(0),
            signal: args.int(2),
        },
        SYS_setsid | SYS_setpgid => NewGroup,

        // No new limit is given.
        SYS_prlimit64 if registers[2] == 0 => Harmless,
        // Process 0 is the caller.
        SYS_setpriority if args.int(0) == PRIO_PROCESS as i32 && args.int(1) == 0 => Harmless,
        SYS_sched_setaffinity if args.int(0) == 0 => Harmless,
        // Reading the kernel's log, and asking for its size.
        SYS_syslog if [3, 10].contains(&args.int(0)) => Harmless,
        SYS_prlimit64 | SYS_setpriority | SYS_sched_setaffinity | SYS_ioprio_set => Steer,

        _ => decode_older(number, args),
    }
}

/// The older forms of those calls, which differ by architecture.
#[cfg(target_arch = "x86_64")]
#[allow(non_upper_case_globals)]
fn decode_older(number: c_long, args: Arguments) -> Syscall {
    match number {
        SYS_fork | SYS_vfork => Syscall::Fork,
        SYS_open => open(args.path(0), args.int(1)),
        SYS_creat => open(args.path(0), O_CREAT | O_WRONLY | O_TRUNC),
        SYS_mkdir | SYS_mknod | SYS_rmdir | SYS_unlink => Syscall::Entry(args.path(0)),
        SYS_symlink => Syscall::Entry(args.path(1)),
        SYS_link => moving(args.path(0), args.path(1), Moving::Link(0)),
        SYS_rename => moving(args.path(0), args.path(1), Moving::Rename(0)),
        SYS_renameat => moving(args.at(0), args.at(2), Moving::Rename(0)),
        SYS_chmod => metadata(args.path(0), args.mode(1), 0),
        SYS_chown => metadata(args.path(0), args.owner(1), 0),
        SYS_lchown => metadata(args.path(0), args.owner(1), AT_SYMLINK_NOFOLLOW),
        _ => Syscall::Other(number),
    }
}

#[cfg(target_arch = "aarch64")]
fn decode_older(number: c_long, args: Arguments) -> Syscall {
    const RENAMEAT: c_long = 38;

    match number {
        RENAMEAT => moving(args.at(0), args.at(2), Moving::Rename(0)),
        _ => Syscall::Other(number),
    }
}

fn open(at: At, flags: i32) -> Syscall {
    Syscall::Open { at, flags }
}

fn moving(from: At, to: At, how: Moving) -> Syscall {
    Syscall::Move { from, to, how }
}

fn metadata(at: At, change: Change, flags: i32) -> Syscall {
    Syscall::Metadata {
        at,
        follow_link: flags & AT_SYMLINK_NOFOLLOW == 0,
        change,
    }
}

impl Arguments {
    /// The kernel reads only the low half of an `int` argument, whatever the high half holds.
    fn int(self, index: usize) -> i32 {
        self.0[index] as i32
    }

    fn uint(self, index: usize) -> u32 {
        self.0[index] as u32
    }

    fn path(self, index: usize) -> At {
        At {
            fd: AT_FDCWD,
            path: self.0[index],
        }
    }

    /// A folder's descriptor, and then a path.
    fn at(self, index: usize) -> At {
        At {
            fd: self.int(index),
            path: self.0[index + 1],
        }
    }

    fn fd(self, index: usize) -> At {
        At {
            fd: self.int(index),
            path: 0,
        }
    }

    fn mode(self, index: usize) -> Change {
        Change::Mode(self.uint(index))
    }

    fn owner(self, index: usize) -> Change {
        Change::Owner(self.uint(index), self.uint(index + 1))
    }

    fn socket_address(self, index: usize) -> SocketAddress {
        SocketAddress {
            address: self.0[index],
            length: self.uint(index + 1),
        }
    }
}
