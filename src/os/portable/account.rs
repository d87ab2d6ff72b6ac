//! Looking up a Unix account.
//!
//! A static program cannot safely load the system's name services, so what is not in the file is
//! asked of the system's programs.

use std::path::PathBuf;
use std::process::Command;
use std::{fs, io};

use nix::unistd::geteuid;

#[derive(Debug, Clone)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub comment: String,
    pub home: PathBuf,
    pub shell: String,
    /// Set only for an account that was looked up by name, which a root process can act as.
    pub(in crate::os) groups: Option<Vec<u32>>,
}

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

        let groups: Result<_, _> = groups.split_whitespace().map(str::parse).collect();
        Ok(Account {
            groups: Some(groups.map_err(io::Error::other)?),
            ..account
        })
    }

    pub fn is_in(&self, group: u32) -> bool {
        self.gid == group || self.groups.as_ref().is_some_and(|own| own.contains(&group))
    }

    fn find(key: &str, is_wanted: impl Fn(&Account) -> bool) -> Option<Account> {
        let file = fs::read("/etc/passwd").unwrap_or_default();
        let file = String::from_utf8_lossy(&file);
        if let Some(account) = file.lines().filter_map(Account::parse).find(is_wanted) {
            return Some(account);
        }

        let line = printed("getent", ["passwd", "--", key])?;
        Account::parse(line.trim_end())
    }

    fn parse(line: &str) -> Option<Account> {
        let fields: Vec<_> = line.split(':').collect();
        let [name, _, uid, gid, comment, home, shell] = fields[..] else {
            return None;
        };

        Some(Account {
            name: name.into(),
            uid: uid.parse().ok()?,
            gid: gid.parse().ok()?,
            comment: comment.into(),
            home: home.into(),
            shell: shell.into(),
            groups: None,
        })
    }
}

/// The environment may be a caller's, so none of it chooses the program or reaches it.
fn printed(program: &str, arguments: [&str; 3]) -> Option<String> {
    let output = Command::new(program)
        .args(arguments)
        .env_clear()
        .env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin")
        .output()
        .ok()?;

    if !output.status.success() {
        return None;
    }
    Some(String::from_utf8_lossy(&output.stdout).into())
}
