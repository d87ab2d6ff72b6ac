//! Acting as an account from one thread of a root process.
//!
//! The C library's wrappers change every thread, so these are raw system calls.

use std::io;

use nix::unistd::{Gid, getegid, geteuid, getgroups};

use crate::os::portable::account::Account;
use crate::os::portable::result::checked;

impl Account {
    /// Runs `work` with this account's rights. Only the calling thread changes, and only for the
    /// call.
    pub fn with_its_rights<T>(&self, work: impl FnOnce() -> T) -> T {
        let Some(groups) = &self.groups else {
            return work();
        };
        if geteuid().as_raw() == self.uid && self.uid != 0 {
            // This thread acts as the account already, and could not change its groups again.
            return work();
        }

        let own_groups = getgroups().unwrap_or_default();
        let own_groups: Vec<_> = own_groups.into_iter().map(Gid::as_raw).collect();
        let own_uid = geteuid().as_raw();
        let own_gid = getegid().as_raw();

        // Going on with the wrong rights would be worse than stopping. Only root can change its
        // groups, so the user changes last on the way in and first on the way out.
        set_thread_groups(self.gid, groups).expect("cannot drop root's rights");
        set_thread_user(self.uid).expect("cannot drop root's rights");

        let result = work();

        set_thread_user(own_uid).expect("cannot regain root's rights");
        set_thread_groups(own_gid, &own_groups).expect("cannot regain root's rights");
        result
    }
}

fn set_thread_user(uid: u32) -> io::Result<()> {
    // SAFETY: the call takes only numbers.
    checked(unsafe { libc::syscall(libc::SYS_setresuid, -1, uid, -1) })?;
    Ok(())
}

fn set_thread_groups(gid: u32, groups: &[u32]) -> io::Result<()> {
    // SAFETY: the pointer and length describe `groups`.
    checked(unsafe { libc::syscall(libc::SYS_setgroups, groups.len(), groups.as_ptr()) })?;
    // SAFETY: the call takes only numbers.
    checked(unsafe { libc::syscall(libc::SYS_setresgid, -1, gid, -1) })?;
    Ok(())
}
