//! The groups of system calls that the program is made of, for x86-64 and aarch64.

use libc::*;

/// Calls that touch only the caller itself, or descriptors that it was allowed to open.
#[rustfmt::skip]
pub const HARMLESS: &[c_long] = &[
    // Descriptors that it has. What may be done with one was settled as it was opened.
    SYS_read,
    SYS_readv,
    SYS_pread64,
    SYS_preadv,
    SYS_preadv2,
    SYS_write,
    SYS_writev,
    SYS_pwrite64,
    SYS_pwritev,
    SYS_pwritev2,
    SYS_lseek,
    SYS_close,
    SYS_close_range,
    SYS_dup,
    SYS_dup3,
    SYS_pipe2,
    SYS_splice,
    SYS_tee,
    SYS_copy_file_range,
    SYS_readahead,
    SYS_fsync,
    SYS_fdatasync,
    SYS_ftruncate,
    SYS_flock,
    SYS_getdents64,

    // Facts about files, and never their content. Opening by a handle is not listed.
    SYS_fstat,
    SYS_newfstatat,
    SYS_statx,
    SYS_statfs,
    SYS_fstatfs,
    SYS_faccessat,
    SYS_faccessat2,
    SYS_readlinkat,
    SYS_getxattr,
    SYS_lgetxattr,
    SYS_fgetxattr,
    SYS_listxattr,
    SYS_llistxattr,
    SYS_flistxattr,
    SYS_name_to_handle_at,

    // Its own folder and mask.
    SYS_getcwd,
    SYS_chdir,
    SYS_fchdir,
    SYS_umask,

    // Learning that a file has changed, for `tail -f`.
    SYS_inotify_init1,
    SYS_inotify_add_watch,
    SYS_inotify_rm_watch,

    // Its own memory. `mmap` has a rule of its own.
    SYS_brk,
    SYS_munmap,
    SYS_mremap,
    SYS_mprotect,
    SYS_madvise,
    SYS_mincore,
    SYS_msync,
    SYS_mlock,
    SYS_mlock2,
    SYS_munlock,
    SYS_membarrier,
    SYS_get_mempolicy,
    SYS_set_mempolicy,

    // Its own threads and children, and its end.
    SYS_futex,
    SYS_set_tid_address,
    SYS_set_robust_list,
    SYS_rseq,
    SYS_exit,
    SYS_exit_group,
    SYS_wait4,
    SYS_waitid,

    // Receiving signals. Sending one is not listed.
    SYS_rt_sigaction,
    SYS_rt_sigprocmask,
    SYS_rt_sigreturn,
    SYS_rt_sigpending,
    SYS_rt_sigsuspend,
    SYS_rt_sigtimedwait,
    SYS_sigaltstack,
    SYS_signalfd4,
    SYS_restart_syscall,

    // Waiting for descriptors.
    SYS_ppoll,
    SYS_pselect6,
    SYS_epoll_create1,
    SYS_epoll_ctl,
    SYS_epoll_pwait,
    SYS_epoll_pwait2,
    SYS_eventfd2,

    // Reading clocks, and its own timers. Setting a clock is not listed.
    SYS_nanosleep,
    SYS_clock_nanosleep,
    SYS_clock_gettime,
    SYS_clock_getres,
    SYS_gettimeofday,
    SYS_times,
    SYS_getitimer,
    SYS_setitimer,
    SYS_timer_create,
    SYS_timer_settime,
    SYS_timer_gettime,
    SYS_timer_getoverrun,
    SYS_timer_delete,
    SYS_timerfd_create,
    SYS_timerfd_settime,
    SYS_timerfd_gettime,

    // Asking who it is.
    SYS_getpid,
    SYS_getppid,
    SYS_gettid,
    SYS_getpgid,
    SYS_getsid,
    SYS_getuid,
    SYS_geteuid,
    SYS_getresuid,
    SYS_getgid,
    SYS_getegid,
    SYS_getresgid,
    SYS_getgroups,
    SYS_capget,

    // Changing who it is, which takes a right that it has already.
    SYS_capset,
    SYS_setuid,
    SYS_setgid,
    SYS_setreuid,
    SYS_setregid,
    SYS_setresuid,
    SYS_setresgid,
    SYS_setgroups,
    SYS_setfsuid,
    SYS_setfsgid,

    // Facts about the machine, and about how it is scheduled.
    SYS_uname,
    SYS_sysinfo,
    SYS_getrusage,
    SYS_getrandom,
    SYS_getcpu,
    SYS_getpriority,
    SYS_ioprio_get,
    SYS_sched_yield,
    SYS_sched_getaffinity,
    SYS_sched_getparam,
    SYS_sched_getscheduler,
    SYS_sched_getattr,
    SYS_sched_get_priority_max,
    SYS_sched_get_priority_min,

    // Sockets that it has. Making, binding and connecting one are not listed.
    SYS_sendto,
    SYS_sendmsg,
    SYS_sendmmsg,
    SYS_recvfrom,
    SYS_recvmsg,
    SYS_recvmmsg,
    SYS_shutdown,
    SYS_getsockname,
    SYS_getpeername,
    SYS_getsockopt,
    SYS_setsockopt,
    SYS_accept,
    SYS_accept4,

    // Confining itself further.
    SYS_landlock_create_ruleset,
    SYS_landlock_add_rule,
    SYS_landlock_restrict_self,
];

#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
pub const HARMLESS_HERE: &[c_long] = &[
    // Older forms of the calls above, and setting up a thread.
    SYS_stat,
    SYS_lstat,
    SYS_access,
    SYS_readlink,
    SYS_getdents,
    SYS_dup2,
    SYS_pipe,
    SYS_poll,
    SYS_select,
    SYS_pause,
    SYS_alarm,
    SYS_time,
    SYS_getpgrp,
    SYS_arch_prctl,
    SYS_epoll_create,
    SYS_epoll_wait,
    SYS_eventfd,
    SYS_signalfd,
    SYS_inotify_init,

    // Descriptors that it has.
    SYS_sendfile,
    SYS_fadvise64,

    // Its own limits. Raising a hard one takes a capability.
    SYS_getrlimit,
    SYS_setrlimit,
];

/// The libc crate does not name these on every C library.
#[cfg(target_arch = "aarch64")]
pub const HARMLESS_HERE: &[c_long] = &[
    71,  // sendfile
    163, // getrlimit
    164, // setrlimit
    223, // fadvise64
];

/// Calls that a filter cannot judge by their arguments, and which every program can do without.
/// The numbers are the same on both architectures.
pub const ABSENT: &[c_long] = &[
    SYS_clone3,         // its flags are in memory
    SYS_openat2,        // so are its
    SYS_io_uring_setup, // a ring's operations pass no filter
    SYS_pidfd_open,     // a process would be named by a descriptor
    SYS_seccomp,        // a later filter could answer in the gate's place
    452,                // fchmodat2
    457,                // statmount
    458,                // listmount
    464,                // getxattrat
    465,                // listxattrat
];

/// They take up disk or memory that a read has no need of, or keep the disks busy.
#[rustfmt::skip]
pub const FOR_WRITERS: &[c_long] = &[
    SYS_fallocate,
    SYS_memfd_create,
    SYS_sync,
    SYS_syncfs,
];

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

/// The requests that only ask, or change only the caller's own descriptor.
#[rustfmt::skip]
pub const IOCTLS: &[u32] = &[
    // The descriptor itself.
    FIONREAD as u32,
    FIONBIO as u32,
    FIOCLEX as u32,
    FIONCLEX as u32,

    // Whether it is a terminal, and how wide.
    TCGETS as u32,
    TIOCGWINSZ as u32,

    // A file's flags and extents.
    FS_IOC_GETFLAGS as u32,
    FS_IOC_FIEMAP,

    // Network interfaces.
    SIOCGIFNAME as u32,
    SIOCGIFCONF as u32,
    SIOCGIFFLAGS as u32,
    SIOCGIFADDR as u32,
    SIOCGIFDSTADDR as u32,
    SIOCGIFBRDADDR as u32,
    SIOCGIFNETMASK as u32,
    SIOCGIFMTU as u32,
    SIOCGIFHWADDR as u32,
    SIOCGIFINDEX as u32,
    SIOCGIFTXQLEN as u32,
    SIOCGIFMAP as u32,
];

pub const BARRED_FCNTLS: &[u32] = &[
    // These would aim SIGIO at another process.
    F_SETOWN as u32,
    F_SETOWN_EX,
    // A lease would stall a file's writers.
    F_SETLEASE as u32,
];

pub const BARRED_PRCTLS: &[u32] = &[
    // A command could outlive the gate,
    PR_SET_PDEATHSIG as u32,
    // hide its memory from the gate,
    PR_SET_DUMPABLE as u32,
    // or be traced by another process.
    PR_SET_PTRACER as u32,
];

const FS_IOC_FIEMAP: u32 = 0xc020_660b;
const F_SETOWN_EX: u32 = 15;
