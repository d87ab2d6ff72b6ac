//! The two programs that are timed beside each other.

use std::process::Command;
use std::sync::Once;

use crate::lab::{HOME, configure};

const PROFILE_TEXT: &str =
    "[agents.bench]\nuser = 'root'\nhosts = ['*']\nmax_upload = '1GiB'\n[agents.bot]";

pub fn ssh(alias: &str, line: &str) -> Command {
    let mut command = Command::new("/usr/bin/ssh");
    command.args([alias, line]);
    command
}

/// As root, like `ssh` above: changing user would make both pay for a fork.
pub fn ours(arguments: &[&str]) -> Command {
    static PROFILE: Once = Once::new();
    PROFILE.call_once(|| configure("[agents.bot]", PROFILE_TEXT));

    let mut command = Command::new("/usr/bin/corvid-ssh");
    command
        .env("CORVID_SSH_HOME", HOME)
        .current_dir("/tmp")
        .args(arguments);
    command
}
