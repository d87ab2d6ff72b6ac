//! The child's side of a launch: each step of confining itself, and then `execve`.
//!
//! The child shares the gate's memory, so nothing that it runs may allocate or unwind.

use std::ffi::CString;
use std::os::fd::AsRawFd;
use std::{io, ptr};

use libc::*;

use super::launch::{Launch, Privilege};
use crate::os::linux::landlock::{Access, Ruleset};
use crate::os::portable::account::Account;
use crate::os::portable::random::random;
use crate::os::portable::result::checked;

const CAPABILITY_VERSION_3: u32 = 0x2008_0522;

/// All that the child needs, made beforehand, and what it leaves for the gate.
pub struct Prepared<'a> {
    launch: &'a Launch<'a>,
    argv: Vec<*const c_char>,
    env: Vec<*const c_char>,
    seccomp: Option<Vec<sock_filter>>,
    /// What takes this one `execve` through the filter. It is gone with the memory that `execve`
    /// replaces.
    pass: u64,
    pub listener: Option<c_int>,
    pub failure: Option<Failed>,
}

#[derive(Clone, Copy)]
pub enum Failed {
    Step {
        name: &'static str,
        errno: i32,
    },
    /// A filter that the gate itself runs under has the one listener that the kernel allows.
    ListenerIsTaken,
}

/// 32 capabilities of each set, as `capget` lays them out.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Capabilities {
    effective: u32,
    permitted: u32,
    inheritable: u32,
}

impl<'a> Prepared<'a> {
    /// This runs in the gate.
    pub fn new(launch: &'a Launch<'a>) -> Prepared<'a> {
        let pass = u64::from_ne_bytes(random());
        Prepared {
            launch,
            argv: pointers(launch.argv),
            env: pointers(launch.env),
            seccomp: launch.filter.map(|seccomp| seccomp.compile(pass)),
            pass,
            listener: None,
            failure: None,
        }
    }

    /// Returns only if a step fails, so no command runs with less than was asked for.
    pub fn confine_and_exec(&mut self) -> Result<(), Failed> {
        let launch = self.launch;

        detach()?;
        become_account(launch.account)?;
        if launch.privilege != Privilege::All {
            drop_capabilities(launch.privilege)?;
        }
        // Not sooner: a change of user clears it.
        if launch.dies_with_gate {
            tie_to_gate()?;
        }

        if launch.ruleset.is_some() || self.seccomp.is_some() {
            forbid_new_privileges()?;
        }
        if let Some(ruleset) = &launch.ruleset {
            apply_landlock(ruleset)?;
        }
        if let Some(code) = &mut self.seccomp {
            self.listener = Some(apply_seccomp(code)?);
        }

        keep_only_its_descriptors(launch)?;
        // Not sooner: until now the child has held all of the gate's descriptors.
        set_limits(launch)?;
        self.exec()
    }

    fn exec(&self) -> Result<(), Failed> {
        let program = self.launch.program.as_ptr();
        let argv = self.argv.as_ptr();
        let env = self.env.as_ptr();

        // SAFETY: both lists end in a null pointer, and `launch` keeps every string alive.
        step("run it", unsafe {
            syscall(SYS_execve, program, argv, env, self.pass)
        })?;
        Ok(())
    }
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    let pointers = strings.iter().map(|string| string.as_ptr());
    pointers.chain([ptr::null()]).collect()
}

/// A group of its own lets the gate stop all that it starts. Rust's runtime ignores SIGPIPE, and a
/// command must not inherit that.
fn detach() -> Result<(), Failed> {
    // SAFETY: the call takes only numbers.
    step("make a process group", unsafe { setpgid(0, 0) })?;
    // SAFETY: the default action needs no handler.
    unsafe { signal(SIGPIPE, SIG_DFL) };
    Ok(())
}

/// The C library's wrappers would signal the gate's threads too, so these are raw system calls.
fn become_account(account: &Account) -> Result<(), Failed> {
    let Some(groups) = &account.groups else {
        return Ok(());
    };
    let Account { uid, gid, .. } = *account;

    // SAFETY: the pointer and length describe `groups`, and the rest are numbers.
    unsafe {
        step(
            "set groups",
            syscall(SYS_setgroups, groups.len(), groups.as_ptr()),
        )?;
        step("set the group", syscall(SYS_setresgid, gid, gid, gid))?;
        step("set the user", syscall(SYS_setresuid, uid, uid, uid))?;
    }
    Ok(())
}

fn drop_capabilities(privilege: Privilege) -> Result<(), Failed> {
    // Thread 0 is this one.
    let mut header = [CAPABILITY_VERSION_3, 0];
    let mut sets = [Capabilities::default(); 2];
    // SAFETY: version 3 takes this header, and writes two such sets.
    step("read capabilities", unsafe {
        syscall(SYS_capget, &raw mut header, &raw mut sets)
    })?;

    let kept = privilege.kept_of(sets[0].permitted);
    sets[0].keep_only(kept as u32);
    sets[1].keep_only((kept >> 32) as u32);

    // SAFETY: version 3 takes this header, and reads two such sets.
    step("drop capabilities", unsafe {
        syscall(SYS_capset, &raw mut header, &raw const sets)
    })?;
    Ok(())
}

fn tie_to_gate() -> Result<(), Failed> {
    // SAFETY: the call takes only numbers.
    step("tie it to the gate", unsafe {
        prctl(PR_SET_PDEATHSIG, SIGKILL as c_ulong)
    })?;
    Ok(())
}

/// No set-id program can then give back what was dropped. Landlock and seccomp both need it.
fn forbid_new_privileges() -> Result<(), Failed> {
    // SAFETY: the call takes only numbers.
    step("set no_new_privs", unsafe {
        prctl(PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize)
    })?;
    Ok(())
}

fn apply_landlock(ruleset: &Ruleset) -> Result<(), Failed> {
    let failed = |error| Failed::new("apply Landlock", &error);

    // Only the child can name its own /proc entry.
    // SAFETY: the path is a NUL-terminated string.
    let own = step("open /proc/self", unsafe {
        open(c"/proc/self".as_ptr(), O_PATH | O_CLOEXEC)
    })?;
    let added = ruleset.add(own, Access::Read.rights());
    // SAFETY: the descriptor was opened above, and is not used again.
    unsafe { close(own) };

    added.map_err(failed)?;
    ruleset.enforce().map_err(failed)
}

/// Gives the listener.
fn apply_seccomp(code: &mut [sock_filter]) -> Result<c_int, Failed> {
    let program = sock_fprog {
        len: code.len() as u16,
        filter: code.as_mut_ptr(),
    };
    let install = |flags: c_ulong| {
        // SAFETY: `program` describes `code`, which the kernel copies during the call.
        checked(unsafe {
            syscall(
                SYS_seccomp,
                SECCOMP_SET_MODE_FILTER,
                flags,
                &raw const program,
            )
        })
    };

    // From Linux 5.19, a signal no longer restarts a call that the gate is already answering.
    let mut installed =
        install(SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    if installed.is_err() {
        installed = install(SECCOMP_FILTER_FLAG_NEW_LISTENER);
    }

    match installed {
        Ok(listener) => Ok(listener as c_int),
        Err(error) if error.raw_os_error() == Some(EBUSY) => Err(Failed::ListenerIsTaken),
        Err(error) => Err(Failed::new("apply seccomp", &error)),
    }
}

/// Above all, the command must not have its own filter's listener.
fn keep_only_its_descriptors(launch: &Launch) -> Result<(), Failed> {
    let last = c_uint::MAX;

    // SAFETY: these take only numbers. After the first, the table is no longer the gate's.
    unsafe {
        // An empty range, for the sake of its flag. Docker's own filter refuses `unshare`.
        step(
            "separate descriptors",
            syscall(SYS_close_range, last, last, CLOSE_RANGE_UNSHARE),
        )?;
        step("enter the folder", fchdir(launch.cwd.as_raw_fd()))?;
        for (target, source) in (0..).zip(launch.stdio) {
            step("connect its streams", dup2(source.as_raw_fd(), target))?;
        }
        step("close descriptors", syscall(SYS_close_range, 3, last, 0))?;
    }
    Ok(())
}

fn set_limits(launch: &Launch) -> Result<(), Failed> {
    for &(resource, soft, hard) in launch.limits {
        let limit = rlimit {
            rlim_cur: soft,
            rlim_max: hard,
        };
        // SAFETY: the call reads one `rlimit`.
        step("set limits", unsafe { setrlimit(resource as _, &limit) })?;
    }
    Ok(())
}

fn step<T: PartialEq + From<i8>>(name: &'static str, result: T) -> Result<T, Failed> {
    checked(result).map_err(|error| Failed::new(name, &error))
}

impl Failed {
    pub fn new(name: &'static str, error: &io::Error) -> Failed {
        Failed::Step {
            name,
            errno: error.raw_os_error().unwrap_or(0),
        }
    }
}

impl Capabilities {
    fn keep_only(&mut self, kept: u32) {
        self.effective &= kept;
        self.permitted &= kept;
        self.inheritable &= kept;
    }
}
