//! Who is calling, as every entry of this process's log says.

use std::os::unix::process::parent_id;
use std::{env, fs};

use crate::gate::accounts::Accounts;

const MAX_CONNECTION_BYTES: usize = 128;

pub struct Origin {
    /// The caller's address and port, as sshd gave them.
    pub(super) peer: String,
    pub(super) user: String,
    pub(super) role: String,
    pub(super) is_root_stage: bool,
}

impl Origin {
    pub fn find(accounts: &Accounts, role: impl Into<String>) -> Origin {
        let connection = if accounts.is_root_stage() {
            claimed_connection()
        } else {
            env::var("SSH_CONNECTION").ok()
        };
        let peer = match connection {
            Some(words) => words.split(' ').take(2).collect::<Vec<_>>().join(" "),
            None => "unknown".into(),
        };

        Origin {
            peer,
            user: accounts.login.name.clone(),
            role: role.into(),
            is_root_stage: accounts.is_root_stage(),
        }
    }
}

/// The connection that sudo's caller says it serves. The account can say anything, so it is used
/// for the log and for nothing else.
fn claimed_connection() -> Option<String> {
    let environment = fs::read(format!("/proc/{}/environ", parent_id())).ok()?;
    let value = environment
        .split(|&byte| byte == 0)
        .find_map(|pair| pair.strip_prefix(b"SSH_CONNECTION="))?;

    if value.len() >= MAX_CONNECTION_BYTES {
        return None;
    }
    String::from_utf8(value.to_vec()).ok()
}
