//! `launch`: an agent under bubblewrap, where corvid-ssh is the only way to a server.

use std::env;
use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io::{self, PipeReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::exposure::unique;
use super::hidden::hidden;
use crate::admin::error::Error;
use crate::local::home::Home;
use crate::local::passphrase::{NEW_PASSPHRASE_FILE, PASSPHRASE_FILE};
use crate::os::{self, Account};

const SECRET_VARIABLES: [&str; 4] = [
    "SSH_AUTH_SOCK",
    "SSH_AGENT_PID",
    PASSPHRASE_FILE,
    NEW_PASSPHRASE_FILE,
];

#[rustfmt::skip]
const BASE: [&str; 10] = [
    "--dev-bind", "/", "/",
    // A /dev of its own has no other terminal in it, whose typing the agent could read.
    "--dev", "/dev",
    // Another process's /proc/PID/root would lead around every cover.
    "--unshare-pid",
    "--proc", "/proc",
    "--cap-drop", "ALL",
];

/// How the names in /dev start that are kept out of the sandbox.
#[rustfmt::skip]
const TERMINALS: [&str; 5] = [
    "tty",
    "pts",
    "ptmx",
    "console",
    "vcs",
];

/// The packages put it in place where AppArmor asks for one.
const APPARMOR_PROFILE: &str = include_str!("../../../packaging/apparmor");
const APPARMOR_FILE: &str = "/etc/apparmor.d/corvid-admin";

/// Becomes bubblewrap. Returns only if it cannot.
pub fn launch(home: &Home, command: &[OsString]) -> Result<(), Error> {
    let account = Account::current()?;
    let cwd = env::current_dir()?;
    let hidden = hidden(home, &account);
    if let Some(cover) = hidden.iter().find(|cover| cwd.starts_with(cover)) {
        return Err(Error::Message(format!(
            "the agent must not see {}, and this folder is in it: start from the project's folder",
            cover.display()
        )));
    }
    check_bwrap_works()?;

    // A later mount lies over an earlier one, so the order matters.
    let mut bwrap = Command::new("bwrap");
    bwrap.args(BASE);
    show_devices(&mut bwrap);
    cover(&mut bwrap, &hidden);
    show_broker(&mut bwrap, home);
    replace_ssh(&mut bwrap)?;

    let seccomp = seccomp_program()?;
    bwrap.args(["--seccomp", &seccomp.as_raw_fd().to_string()]);
    bwrap.arg("--chdir").arg(cwd);
    bwrap.arg("--").args(command);
    for name in SECRET_VARIABLES {
        bwrap.env_remove(name);
    }
    Err(no_bwrap(bwrap.exec()))
}

/// What else of /dev a program may need, such as a GPU.
fn show_devices(bwrap: &mut Command) {
    let Ok(entries) = fs::read_dir("/dev") else {
        return;
    };

    for entry in entries.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_terminal = TERMINALS.iter().any(|start| name.starts_with(start));
        let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
        if !is_link && !is_terminal {
            let device = entry.path();
            bwrap.arg("--dev-bind-try").args([&device, &device]);
        }
    }
}

fn cover(bwrap: &mut Command, hidden: &[PathBuf]) {
    for path in hidden {
        if path.is_dir() {
            bwrap.arg("--tmpfs").arg(path);
        } else {
            bwrap.args(["--ro-bind", "/dev/null"]).arg(path);
        }
    }
}

fn show_broker(bwrap: &mut Command, home: &Home) {
    // That folder's being there is how corvid-ssh knows to use this broker, and not the system's.
    if let Ok(state) = home.state.canonicalize() {
        bwrap.arg("--dir").arg(state);
    }

    // Made now if the broker has never run, so that it can be started later.
    let _ = DirBuilder::new().mode(0o755).create(home.agent_folder());
    if let Ok(folder) = home.agent_folder().canonicalize() {
        bwrap.arg("--ro-bind").args([&folder, &folder]);
    }
}

/// scp and sftp start ssh by its full path, so the program itself is covered.
fn replace_ssh(bwrap: &mut Command) -> io::Result<()> {
    let ours = env::current_exe()?.with_file_name("corvid-ssh");
    let search_path = env::var_os("PATH").unwrap_or_default();

    let mut programs = vec![PathBuf::from("/usr/bin/ssh")];
    programs.extend(env::split_paths(&search_path).map(|folder| folder.join("ssh")));
    for ssh in unique(programs) {
        if ssh != ours {
            bwrap.arg("--ro-bind").args([&ours, &ssh]);
        }
    }
    Ok(())
}

/// A pipe for bubblewrap to inherit. The program in it keeps the agent from typing into the
/// operator's terminal.
fn seccomp_program() -> Result<PipeReader, Error> {
    let (program, mut feed) = io::pipe()?;
    feed.write_all(&os::no_typing_filter())?;
    fcntl(&program, FcntlArg::F_SETFD(FdFlag::empty()))?;
    Ok(program)
}

/// Tries an empty sandbox first, since bubblewrap's own error does not say what stops it.
fn check_bwrap_works() -> Result<(), Error> {
    let tried = Command::new("bwrap")
        .args(BASE)
        .arg("true")
        .stdin(Stdio::null())
        .output()
        .map_err(no_bwrap)?;
    if tried.status.success() {
        return Ok(());
    }

    let said = String::from_utf8_lossy(&tried.stderr);
    Err(Error::Message(format!(
        "the sandbox cannot be made ({}), so nothing was started\n{}",
        said.trim(),
        advice_on_namespaces()?
    )))
}

fn advice_on_namespaces() -> io::Result<String> {
    if sysctl_is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        let own = env::current_exe()?;
        let profile = APPARMOR_PROFILE.replace("/usr/bin/corvid-admin", &own.to_string_lossy());
        return Ok(format!(
            "AppArmor lets only listed programs make user namespaces. List this one:\n\n\
             sudo tee {APPARMOR_FILE} >/dev/null <<'END'\n{profile}END\n\
             sudo apparmor_parser --replace {APPARMOR_FILE}"
        ));
    }

    let advice = if sysctl_is("kernel/unprivileged_userns_clone", "0") {
        "user namespaces are for root only: sudo sysctl kernel.unprivileged_userns_clone=1"
    } else if sysctl_is("user/max_user_namespaces", "0") {
        "user namespaces are switched off: sudo sysctl user.max_user_namespaces=10000"
    } else {
        "it needs user namespaces, which most containers forbid: give the agent an account of its \
         own instead"
    };
    Ok(advice.into())
}

fn sysctl_is(name: &str, value: &str) -> bool {
    let setting = fs::read_to_string(Path::new("/proc/sys").join(name));
    setting.is_ok_and(|setting| setting.trim() == value)
}

fn no_bwrap(error: io::Error) -> Error {
    Error::Message(format!(
        "cannot run bwrap ({error}), so nothing was started: install the package bubblewrap"
    ))
}
