//! A Unix account, and acting as it from a root process.

use std::path::PathBuf;
use std::process::Command;
use std::{fs, io};

use nix::unistd::{Gid, getegid, geteuid, getgroups};

use super::checked;

#[derive(Debug, Clone)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub comment: String,
    pub home: PathBuf,
    pub shell: String,
    /// Set only for an account that was looked up by name, which a root process can act as.
    pub(super) groups: Option<Vec<u32>>,
}

// A static program cannot safely load the system's name services, so what is not in the file is asked of its programs.
impl Account {
    pub fn current() -> io::Result<Account> {
        Account::with_uid(geteuid().as_raw())
            .ok_or_else(|| io::Error::other("this process's user id has no account"))
    }

    pub fn with_uid(uid: u32) -> Option<Account> {
        Account::find(&uid.to_string(), |account| account.uid == uid)
    }

    /// Another account, for a root process to act as.
    pub fn named(name: &str) -> io::Result<Account> {
        let missing = || io::Error::other(format!("there is no account `{name}`"));
        let account = Account::find(name, |account| account.name == name).ok_or_else(missing)?;
        let groups = printed("id", ["-G", "--", name]).ok_or_else(missing)?;
        Ok(Account {
            groups: Some(
                groups
                    .split_whitespace()
                    .map(str::parse)
                    .collect::<Result<_, _>>()
                    .map_err(io::Error::other)?,
            ),
            ..account
        })
    }

    fn find(key: &str, is_wanted: impl Fn(&Account) -> bool) -> Option<Account> {
        let parse = |line: &str| {
            let [name, _, uid, gid, comment, home, shell] = line.split(':').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let (uid, gid) = (uid.parse().ok()?, gid.parse().ok()?);
            Some(Account {
                name: name.into(),
                uid,
                gid,
                comment: comment.into(),
                home: home.into(),
                shell: shell.into(),
                groups: None,
            })
        };
        let local = fs::read("/etc/passwd").unwrap_or_default();
        let local = String::from_utf8_lossy(&local)
            .lines()
            .filter_map(parse)
            .find(is_wanted);
        local.or_else(|| parse(printed("getent", ["passwd", "--", key])?.trim_end()))
    }

    pub fn is_in(&self, group: u32) -> bool {
        self.gid == group || self.groups.iter().flatten().any(|&own| own == group)
    }

    /// Runs `work` with this account's rights. Only the calling thread changes, and only for the call.
    pub fn with_its_rights<T>(&self, work: impl FnOnce() -> T) -> T {
        let Some(groups) = &self.groups else {
            return work();
        };
        if geteuid().as_raw() == self.uid && self.uid != 0 {
            // This thread acts as the account already, and could not change its groups again.
            return work();
        }

        let own_groups: Vec<_> = getgroups()
            .unwrap_or_default()
            .into_iter()
            .map(Gid::as_raw)
            .collect();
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

fn printed(program: &str, arguments: [&str; 3]) -> Option<String> {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin");
    let output = command.args(arguments).output().ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).into())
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
