//! Running programs in the lab, as one of its accounts.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::files::{HOME, TOOLS};
use super::machine::is_inside;
use super::output::{Out, Run};

pub fn command(user: &str, program: &str) -> Command {
    assert!(is_inside());
    let account = nix::unistd::User::from_name(user).unwrap().unwrap();
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", env::var("PATH").unwrap())
        .env("HOME", &account.dir)
        .env("CORVID_SSH_HOME", HOME);
    command
        .env("CORVID_LAB", "1")
        .uid(account.uid.as_raw())
        .gid(account.gid.as_raw())
        .stdin(Stdio::null());
    command
}

pub fn sh_as(user: &str, script: &str) -> Out {
    command(user, "/bin/bash").args(["-ec", script]).run()
}

/// Runs a script as root, which must succeed.
#[track_caller]
pub fn sh(script: &str) -> String {
    sh_as("root", script).ok()
}

pub fn as_agent(script: &str) -> Out {
    sh_as("agent", &format!("cd; {script}"))
}

/// With no `CORVID_SSH_HOME`, as users have it.
pub fn usual(user: &str, script: &str) -> Out {
    command(user, "/bin/bash")
        .env_remove("CORVID_SSH_HOME")
        .args(["-ec", &format!("cd; {script}")])
        .run()
}

pub fn admin_command(words: &str) -> Command {
    let mut command = command("owner", "/usr/bin/corvid-admin");
    command
        .env("CORVID_SSH_PASSPHRASE_FILE", "/run/lab/passphrase")
        .args(shell_words::split(words).unwrap());
    command
}

pub fn admin(words: &str) -> Out {
    admin_command(words).run()
}

pub fn agent_command(arguments: &[&str]) -> Command {
    let mut command = command("agent", "/usr/bin/corvid-ssh");
    command.args(arguments);
    command
}

pub fn agent(arguments: &[&str]) -> Out {
    agent_command(arguments).run()
}

/// A line sent by the agent, through the broker.
pub fn call(line: &str) -> Out {
    agent(&["web1", line])
}

pub fn call_json(line: &str) -> Value {
    agent(&["--json", "web1", line]).json()
}

/// Stock ssh as `plain`, which is unguarded, or as `stolen`, which meets the gate alone.
pub fn ssh_command(alias: &str) -> Command {
    let mut command = command("root", "/usr/bin/ssh");
    command.arg(alias);
    command
}

pub fn plain(line: &str) -> Out {
    ssh_command("plain").args(["--", line]).run()
}

pub fn stolen(line: &str) -> Out {
    ssh_command("stolen").args(["--", line]).run()
}

/// Python, with the tests' packages.
pub fn python(user: &str) -> Command {
    let mut command = command(user, "/usr/bin/python3");
    command
        .env("PYTHONPATH", format!("{TOOLS}/python"))
        .env("LANG", "C.UTF-8")
        .current_dir("/tmp");
    command
}

pub fn node(user: &str, script: &str) -> Command {
    let mut command = command(user, "/run/lab/node");
    command.arg(format!("{TOOLS}/{script}"));
    command
}
