//! A Unix account, and acting as it from a root process.

use std::ffi::CString;
use std::io;
use std::path::PathBuf;

use nix::unistd::{Gid, User, getegid, geteuid, getgrouplist, getgroups};

use super::checked;

#[derive(Debug, Clone)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub home: PathBuf,
    /// Set only where this process, as root, can take on the account's rights.
    pub(super) groups: Option<Vec<u32>>,
}

impl Account {
    pub fn current() -> io::Result<Account> {
        let user =
            User::from_uid(geteuid())?.ok_or_else(|| io::Error::other("this process's user id has no account"))?;
        Ok(Account { name: user.name, uid: user.uid.as_raw(), gid: user.gid.as_raw(), home: user.dir, groups: None })
    }

    /// Another account, for a root process to act as.
    pub fn named(name: &str) -> io::Result<Account> {
        let user = User::from_name(name)?.ok_or_else(|| io::Error::other(format!("there is no account `{name}`")))?;
        let groups = getgrouplist(&CString::new(name)?, user.gid)?.into_iter().map(Gid::as_raw).collect();
        Ok(Account {
            name: user.name,
            uid: user.uid.as_raw(),
            gid: user.gid.as_raw(),
            home: user.dir,
            groups: Some(groups),
        })
    }

    /// Runs `work` with this account's rights. Only the calling thread changes, and only for the call.
    pub fn act<T>(&self, work: impl FnOnce() -> T) -> T {
        let Some(groups) = &self.groups else { return work() };
        let own_groups: Vec<_> = getgroups().unwrap_or_default().into_iter().map(Gid::as_raw).collect();
        let (own_uid, own_gid) = (geteuid().as_raw(), getegid().as_raw());
        // Going on with the wrong rights would be worse than stopping.
        set_thread_groups(self.gid, groups)
            .and_then(|()| set_thread_user(self.uid))
            .expect("cannot drop root's rights");
        let result = work();
        set_thread_user(own_uid)
            .and_then(|()| set_thread_groups(own_gid, &own_groups))
            .expect("cannot regain root's rights");
        result
    }
}

// The C library's wrappers change every thread, so these are raw system calls.
fn set_thread_user(uid: u32) -> io::Result<()> {
    // SAFETY: the call takes only numbers.
    checked(unsafe { libc::syscall(libc::SYS_setresuid, -1, uid, -1) }).map(drop)
}

fn set_thread_groups(gid: u32, groups: &[u32]) -> io::Result<()> {
    // SAFETY: the pointer and length describe `groups`.
    checked(unsafe { libc::syscall(libc::SYS_setgroups, groups.len(), groups.as_ptr()) })?;
    // SAFETY: the call takes only numbers.
    checked(unsafe { libc::syscall(libc::SYS_setresgid, -1, gid, -1) }).map(drop)
}
