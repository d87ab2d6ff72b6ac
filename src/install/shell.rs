//! The account's login shell, through which sshd starts the gate.

use crate::os::Account;

pub fn refuses_logins(account: &Account) -> bool {
    account.shell.ends_with("/nologin") || account.shell.ends_with("/false")
}

/// A start-up file runs before the gate does, and so outside its sandbox.
pub fn start_up_note(account: &Account) -> Option<String> {
    let Account { shell, name, .. } = account;
    if shell.ends_with("/sh") || shell.ends_with("/dash") {
        return None;
    }
    Some(format!(
        "{shell} reads a start-up file before the gate runs; if nobody works as {name}: \
         usermod -s /bin/sh {name}"
    ))
}
