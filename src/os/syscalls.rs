//! System call tables for x86-64 and aarch64: which are harmless, and what the others ask for.

use libc::*;

#[cfg(target_arch = "x86_64")]
pub const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub const AUDIT_ARCH: u32 = 0xc000_00b7;

/// Calls that touch only the caller itself, or descriptors that it was allowed to open.
#[rustfmt::skip]
pub const HARMLESS: &[c_long] = &[
    SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_preadv2, SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev,
    SYS_pwritev2, SYS_lseek, SYS_close, SYS_close_range, SYS_dup, SYS_dup3, SYS_pipe2, SYS_splice, SYS_tee,
    SYS_copy_file_range, SYS_readahead, SYS_fsync, SYS_fdatasync, SYS_ftruncate, SYS_flock, SYS_getdents64,
    SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_faccessat, SYS_faccessat2, SYS_readlinkat,
    SYS_getxattr, SYS_lgetxattr, SYS_fgetxattr, SYS_listxattr, SYS_llistxattr, SYS_flistxattr, SYS_name_to_handle_at,
    SYS_getcwd, SYS_chdir, SYS_fchdir, SYS_umask, SYS_inotify_init1, SYS_inotify_add_watch, SYS_inotify_rm_watch,
    SYS_brk, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_mincore, SYS_msync, SYS_mlock, SYS_mlock2,
    SYS_munlock, SYS_membarrier, SYS_get_mempolicy, SYS_set_mempolicy,
    SYS_futex, SYS_set_tid_address, SYS_set_robust_list, SYS_rseq, SYS_exit, SYS_exit_group, SYS_wait4, SYS_waitid,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending, SYS_rt_sigsuspend, SYS_rt_sigtimedwait,
    SYS_sigaltstack, SYS_signalfd4, SYS_restart_syscall,
    SYS_ppoll, SYS_pselect6, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_eventfd2,
    SYS_nanosleep, SYS_clock_nanosleep, SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_times,
    SYS_getitimer, SYS_setitimer, SYS_timer_create, SYS_timer_settime, SYS_timer_gettime, SYS_timer_getoverrun,
    SYS_timer_delete, SYS_timerfd_create, SYS_timerfd_settime, SYS_timerfd_gettime,
    SYS_getpid, SYS_getppid, SYS_gettid, SYS_getpgid, SYS_getsid, SYS_getuid, SYS_geteuid, SYS_getresuid, SYS_getgid,
    SYS_getegid, SYS_getresgid, SYS_getgroups, SYS_capget, SYS_capset, SYS_setuid, SYS_setgid, SYS_setreuid,
    SYS_setregid, SYS_setresuid, SYS_setresgid, SYS_setgroups, SYS_setfsuid, SYS_setfsgid,
    SYS_uname, SYS_sysinfo, SYS_getrusage, SYS_getrandom, SYS_getcpu, SYS_getpriority, SYS_ioprio_get,
    SYS_sched_yield, SYS_sched_getaffinity, SYS_sched_getparam, SYS_sched_getscheduler, SYS_sched_getattr,
    SYS_sched_get_priority_max, SYS_sched_get_priority_min,
    SYS_sendto, SYS_sendmsg, SYS_sendmmsg, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_shutdown, SYS_getsockname,
    SYS_getpeername, SYS_getsockopt, SYS_setsockopt, SYS_accept, SYS_accept4,
    SYS_landlock_create_ruleset, SYS_landlock_add_rule, SYS_landlock_restrict_self,
];

#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
pub const HARMLESS_HERE: &[c_long] = &[
    SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_getdents, SYS_dup2, SYS_pipe, SYS_poll, SYS_select, SYS_pause,
    SYS_alarm, SYS_time, SYS_getpgrp, SYS_arch_prctl, SYS_epoll_create, SYS_epoll_wait, SYS_eventfd, SYS_signalfd,
    SYS_inotify_init, SYS_sendfile, SYS_fadvise64, SYS_getrlimit, SYS_setrlimit,
];
/// `sendfile`, `getrlimit`, `setrlimit` and `fadvise64`, which the libc crate does not name on every C library.
#[cfg(target_arch = "aarch64")]
pub const HARMLESS_HERE: &[c_long] = &[71, 163, 164, 223];

/// Calls whose arguments a filter cannot see, and which every program can do without. They fail as if too new.
/// The numbers, the same on both architectures, are `fchmodat2`, `statmount`, `listmount`, `getxattrat`, `listxattrat`.
pub const ABSENT: &[c_long] = &[
    SYS_clone3,
    SYS_openat2,
    SYS_io_uring_setup,
    SYS_pidfd_open,
    SYS_seccomp,
    452,
    457,
    458,
    464,
    465,
];

/// Allowed to commands that may write.
pub const FOR_WRITERS: &[c_long] = &[SYS_fallocate, SYS_memfd_create, SYS_sync, SYS_syncfs];

/// `open` calls, and which argument holds the flags.
#[cfg(target_arch = "x86_64")]
pub const OPENS: &[(c_long, u32)] = &[(SYS_openat, 2), (SYS_open, 1)];
#[cfg(target_arch = "aarch64")]
pub const OPENS: &[(c_long, u32)] = &[(SYS_openat, 2)];

/// Ways to start a process other than `clone`.
#[cfg(target_arch = "x86_64")]
pub const FORKS: &[c_long] = &[SYS_fork, SYS_vfork];
#[cfg(target_arch = "aarch64")]
pub const FORKS: &[c_long] = &[];

/// `clone` flags that would make a namespace, or a child of the gate itself.
pub const ESCAPING: c_int = CLONE_NEWNS
    | CLONE_NEWCGROUP
    | CLONE_NEWUTS
    | CLONE_NEWIPC
    | CLONE_NEWUSER
    | CLONE_NEWPID
    | CLONE_NEWNET
    | CLONE_PARENT;

/// A path in the caller's memory, and the folder it is relative to. A null `path` means the descriptor itself.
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

#[allow(non_upper_case_globals)]
pub fn decode(number: c_long, args: [u64; 6]) -> Syscall {
    use Syscall::*;
    // The kernel reads only the low half of an `int` argument.
    let int = |i: usize| args[i] as i32;
    let path = |i: usize| At {
        fd: AT_FDCWD,
        path: args[i],
    };
    let at = |i: usize| At {
        fd: int(i),
        path: args[i + 1],
    };
    let fd = At {
        fd: int(0),
        path: 0,
    };
    let mode = |i: usize| Change::Mode(args[i] as u32);
    let owner = |i: usize| Change::Owner(args[i] as u32, args[i + 1] as u32);
    let follows = |i: usize| int(i) & AT_SYMLINK_NOFOLLOW == 0;
    let socket_address = SocketAddress {
        address: args[1],
        length: args[2] as u32,
    };
    match number {
        SYS_execve => Exec(path(0)),
        SYS_clone if int(0) & ESCAPING == 0 => Fork,
        SYS_fcntl if [F_DUPFD, F_DUPFD_CLOEXEC].contains(&int(1)) => Duplicate {
            fd: int(0),
            close_on_exec: int(1) == F_DUPFD_CLOEXEC,
        },
        SYS_openat => Open {
            at: at(0),
            flags: int(2),
        },
        SYS_mkdirat | SYS_mknodat | SYS_unlinkat => Entry(at(0)),
        SYS_symlinkat => Entry(at(1)),
        SYS_linkat => Move {
            from: at(0),
            to: at(2),
            how: Moving::Link(int(4)),
        },
        SYS_renameat2 => Move {
            from: at(0),
            to: at(2),
            how: Moving::Rename(args[4] as u32),
        },
        SYS_truncate => Truncate(path(0)),
        SYS_fchmod => Metadata {
            at: fd,
            follow_link: true,
            change: mode(1),
        },
        SYS_fchmodat => Metadata {
            at: at(0),
            follow_link: true,
            change: mode(2),
        },
        SYS_fchown => Metadata {
            at: fd,
            follow_link: true,
            change: owner(1),
        },
        SYS_fchownat => Metadata {
            at: at(0),
            follow_link: follows(4),
            change: owner(2),
        },
        SYS_utimensat => Metadata {
            at: at(0),
            follow_link: follows(3),
            change: Change::Times(args[2]),
        },
        SYS_setxattr | SYS_lsetxattr | SYS_fsetxattr | SYS_removexattr | SYS_lremovexattr
        | SYS_fremovexattr => Attributes,
        SYS_socket => Socket {
            domain: int(0),
            kind: int(1),
            protocol: int(2),
        },
        SYS_socketpair if int(0) == AF_UNIX => SocketPair { kind: int(1) },
        SYS_connect => Connect {
            fd: int(0),
            to: socket_address,
        },
        SYS_bind => Bind(socket_address),
        SYS_listen => Listen { fd: int(0) },
        SYS_kill | SYS_tkill | SYS_rt_sigqueueinfo => Signal {
            pid: int(0),
            signal: int(1),
        },
        SYS_tgkill | SYS_rt_tgsigqueueinfo => Signal {
            pid: int(0),
            signal: int(2),
        },
        SYS_setsid | SYS_setpgid => NewGroup,
        SYS_prlimit64 if args[2] == 0 => Harmless,
        SYS_setpriority if int(0) == PRIO_PROCESS as i32 && int(1) == 0 => Harmless,
        SYS_sched_setaffinity if int(0) == 0 => Harmless,
        // Reading the kernel's log, and asking for its size.
        SYS_syslog if [3, 10].contains(&int(0)) => Harmless,
        SYS_prlimit64 | SYS_setpriority | SYS_sched_setaffinity | SYS_ioprio_set => Steer,
        #[cfg(target_arch = "x86_64")]
        _ => match number {
            SYS_fork | SYS_vfork => Fork,
            SYS_open => Open {
                at: path(0),
                flags: int(1),
            },
            SYS_creat => Open {
                at: path(0),
                flags: O_CREAT | O_WRONLY | O_TRUNC,
            },
            SYS_mkdir | SYS_mknod | SYS_rmdir | SYS_unlink => Entry(path(0)),
            SYS_symlink => Entry(path(1)),
            SYS_link => Move {
                from: path(0),
                to: path(1),
                how: Moving::Link(0),
            },
            SYS_rename => Move {
                from: path(0),
                to: path(1),
                how: Moving::Rename(0),
            },
            SYS_renameat => Move {
                from: at(0),
                to: at(2),
                how: Moving::Rename(0),
            },
            SYS_chmod => Metadata {
                at: path(0),
                follow_link: true,
                change: mode(1),
            },
            SYS_chown | SYS_lchown => Metadata {
                at: path(0),
                follow_link: number == SYS_chown,
                change: owner(1),
            },
            _ => Other(number),
        },
        // `renameat`.
        #[cfg(target_arch = "aarch64")]
        38 => Move {
            from: at(0),
            to: at(2),
            how: Moving::Rename(0),
        },
        #[cfg(target_arch = "aarch64")]
        _ => Other(number),
    }
}
