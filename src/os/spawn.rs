//! Starting a confined command without copying the gate's memory.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{fmt, io, ptr};

use nix::sys::resource::Resource;

use super::{Account, Filter, Listener, Ruleset, checked, random};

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
    fn kept_of(self, permitted: u32) -> u64 {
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
    pub filter: Option<Filter>,
    /// Kill the command if the thread that starts it ends.
    pub dies_with_gate: bool,
}

/// A command that leads a process group of its own. It is readable once the command has exited.
pub struct Child {
    pub pid: i32,
    pidfd: OwnedFd,
}

pub struct Exit {
    /// As a shell reports it: 128 plus the number for a signal.
    pub status: u8,
    pub peak_memory: u64,
}

/// The step of a launch that failed. Nothing of the command has run.
pub struct LaunchError {
    step: &'static str,
    error: io::Error,
}

const APPLY_SECCOMP: &str = "apply seccomp";

/// All that the child needs, made beforehand: it shares the gate's memory, so it must not allocate or unwind.
struct Prepared<'a> {
    launch: &'a Launch<'a>,
    argv: Vec<*const c_char>,
    env: Vec<*const c_char>,
    program: Vec<libc::sock_filter>,
    pass: u64,
    listener: c_int,
    failure: Option<(&'static str, i32)>,
}

impl Launch<'_> {
    pub fn spawn(&self) -> Result<(Child, Option<Listener>), LaunchError> {
        let pointers = |list: &[CString]| {
            list.iter()
                .map(|text| text.as_ptr())
                .chain([ptr::null()])
                .collect()
        };
        let pass = u64::from_ne_bytes(random());
        let program = self
            .filter
            .map(|filter| filter.compile(pass))
            .unwrap_or_default();
        let (argv, env) = (pointers(self.argv), pointers(self.env));
        let mut prepared = Prepared {
            launch: self,
            argv,
            env,
            program,
            pass,
            listener: -1,
            failure: None,
        };
        let mut stack = MaybeUninit::<[u128; 2048]>::uninit();
        let mut pidfd: c_int = -1;
        // The descriptor table is shared at first, so that the filter's listener lands in the gate's.
        let flags = libc::CLONE_VM
            | libc::CLONE_VFORK
            | libc::CLONE_FILES
            | libc::CLONE_PIDFD
            | libc::SIGCHLD;
        // SAFETY: CLONE_VFORK holds this thread until the child has exec'd or exited, so `stack` and `prepared` outlive
        // its use of them and nothing else touches them. The gate has no signal handlers that could run in the child.
        let pid = unsafe {
            libc::clone(
                child,
                stack.as_mut_ptr().add(1).cast(),
                flags,
                (&raw mut prepared).cast(),
                &raw mut pidfd,
            )
        };
        let pid = checked(pid).map_err(|error| LaunchError {
            step: "start a process",
            error,
        })?;
        // SAFETY: the kernel made both descriptors for us, and nothing else owns them.
        let own = |fd| unsafe { OwnedFd::from_raw_fd(fd) };
        let started = Child {
            pid,
            pidfd: own(pidfd),
        };
        let listener = (prepared.listener >= 0).then(|| Listener::new(own(prepared.listener)));
        if let Some((step, errno)) = prepared.failure {
            started.wait();
            return Err(LaunchError {
                step,
                error: io::Error::from_raw_os_error(errno),
            });
        }
        Ok((started, listener))
    }
}

extern "C" fn child(prepared: *mut c_void) -> c_int {
    // SAFETY: `spawn` passed this pointer, and is held until we are done.
    let prepared = unsafe { &mut *prepared.cast::<Prepared>() };
    prepared.failure = prepared.confine_and_exec().err();
    127
}

impl Prepared<'_> {
    fn confine_and_exec(&mut self) -> Result<(), (&'static str, i32)> {
        use libc::*;
        let step = |name, result: c_long| {
            checked(result).map_err(|error| (name, error.raw_os_error().unwrap_or(0)))
        };
        let launch = self.launch;
        // SAFETY: these are plain system calls. Each pointer leads to a live value of the type that the call expects.
        unsafe {
            step("make a process group", setpgid(0, 0).into())?;
            signal(SIGPIPE, SIG_DFL);
            if let Some(groups) = &launch.account.groups {
                let Account { uid, gid, .. } = *launch.account;
                step(
                    "set groups",
                    syscall(SYS_setgroups, groups.len(), groups.as_ptr()),
                )?;
                step("set the group", syscall(SYS_setresgid, gid, gid, gid))?;
                step("set the user", syscall(SYS_setresuid, uid, uid, uid))?;
            }
            if launch.privilege != Privilege::All {
                // Version 3, this thread; then effective, permitted and inheritable sets, low halves first.
                let (mut header, mut sets) = ([0x2008_0522u32, 0], [[0u32; 3]; 2]);
                step(
                    "read capabilities",
                    syscall(SYS_capget, &raw mut header, &raw mut sets),
                )?;
                let keep = launch.privilege.kept_of(sets[0][1]);
                let sets = [
                    sets[0].map(|set| set & keep as u32),
                    sets[1].map(|set| set & (keep >> 32) as u32),
                ];
                step(
                    "drop capabilities",
                    syscall(SYS_capset, &raw mut header, &raw const sets),
                )?;
            }
            if launch.dies_with_gate {
                step(
                    "tie it to the gate",
                    prctl(PR_SET_PDEATHSIG, SIGKILL as c_ulong).into(),
                )?;
            }
            if launch.ruleset.is_some() || launch.filter.is_some() {
                step(
                    "set no_new_privs",
                    prctl(PR_SET_NO_NEW_PRIVS, 1 as c_ulong, 0usize, 0usize, 0usize).into(),
                )?;
            }
            if let Some(ruleset) = &launch.ruleset {
                // Only the child can name its own /proc entry.
                let fd = step(
                    "open /proc/self",
                    open(c"/proc/self".as_ptr(), O_PATH | O_CLOEXEC).into(),
                )? as c_int;
                let added = ruleset.add(
                    fd,
                    landlock::AccessFs::ReadFile | landlock::AccessFs::ReadDir,
                );
                close(fd);
                added
                    .and_then(|()| ruleset.enforce())
                    .map_err(|error| ("apply Landlock", error.raw_os_error().unwrap_or(0)))?;
            }
            if launch.filter.is_some() {
                let program = sock_fprog {
                    len: self.program.len() as u16,
                    filter: self.program.as_mut_ptr(),
                };
                let install = |flags: c_ulong| {
                    syscall(
                        SYS_seccomp,
                        SECCOMP_SET_MODE_FILTER,
                        flags,
                        &raw const program,
                    )
                };
                // From Linux 5.19, a signal no longer restarts a call that the gate is already answering.
                let listener = match install(
                    SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
                ) {
                    -1 => install(SECCOMP_FILTER_FLAG_NEW_LISTENER),
                    listener => listener,
                };
                self.listener = step(APPLY_SECCOMP, listener)? as c_int;
            }
            // An empty range, for the sake of its flag. Docker's own filter refuses `unshare`.
            step(
                "separate descriptors",
                syscall(
                    SYS_close_range,
                    c_uint::MAX,
                    c_uint::MAX,
                    CLOSE_RANGE_UNSHARE,
                ),
            )?;
            step("enter the folder", fchdir(launch.cwd.as_raw_fd()).into())?;
            for (target, source) in (0..).zip(launch.stdio) {
                step(
                    "connect its streams",
                    dup2(source.as_raw_fd(), target).into(),
                )?;
            }
            step(
                "close descriptors",
                syscall(SYS_close_range, 3, c_uint::MAX, 0),
            )?;
            // Not sooner: until now the child has held all of the gate's descriptors.
            for &(resource, soft, hard) in launch.limits {
                let limit = rlimit {
                    rlim_cur: soft,
                    rlim_max: hard,
                };
                step("set limits", setrlimit(resource as _, &limit).into())?;
            }
            step(
                "run it",
                syscall(
                    SYS_execve,
                    launch.program.as_ptr(),
                    self.argv.as_ptr(),
                    self.env.as_ptr(),
                    self.pass,
                ),
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for LaunchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.step == APPLY_SECCOMP && self.error.raw_os_error() == Some(libc::EBUSY) {
            return f.write_str(
                "cannot apply seccomp, since the kernel allows one seccomp listener and this machine's manager holds it: \
                 in LXD or Incus, turn security.syscalls.intercept.* off; in WSL2, leave mirrored networking",
            );
        }
        write!(f, "cannot {}: {}", self.step, self.error)
    }
}

impl Child {
    /// Signals the whole group. The leader is not yet reaped, so the number cannot have been reused.
    pub fn signal_group(&self, signal: c_int) {
        // SAFETY: the call takes only numbers.
        unsafe { libc::kill(-self.pid, signal) };
    }

    pub fn wait(self) -> Exit {
        // SAFETY: `rusage` is plain numbers, and `wait4` writes one of it and one int.
        let (status, usage) = unsafe {
            let (mut status, mut usage) = (0, mem::zeroed::<libc::rusage>());
            while checked(libc::wait4(self.pid, &mut status, 0, &mut usage))
                .is_err_and(|e| e.kind() == io::ErrorKind::Interrupted)
            {}
            (status, usage)
        };
        let status = if libc::WIFSIGNALED(status) {
            128 + libc::WTERMSIG(status)
        } else {
            libc::WEXITSTATUS(status)
        };
        Exit {
            status: status as u8,
            peak_memory: usage.ru_maxrss as u64 * 1024,
        }
    }
}

impl AsFd for Child {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }
}
