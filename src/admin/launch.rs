//! `launch`: an agent under bubblewrap, where corvid-ssh is the only way to a server.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::exposure::{self, unique};
use crate::core::wire::operator::Failure;
use crate::local::home::{Home, variable};
use crate::local::passphrase::PASSPHRASE_FILE;
use crate::os::{self, Account};

const SECRET_VARIABLES: [&str; 4] = [
    "SSH_AUTH_SOCK",
    "SSH_AGENT_PID",
    PASSPHRASE_FILE,
    super::NEW_PASSPHRASE_FILE,
];

/// A /dev of its own has no other terminal in it, whose typing the agent could read.
const BASE: [&str; 10] = [
    "--dev-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--unshare-pid",
    "--proc",
    "/proc",
    "--cap-drop",
    "ALL",
];

/// The packages put it in place where AppArmor asks for one.
const APPARMOR_PROFILE: &str = include_str!("../../packaging/apparmor");
const APPARMOR_FILE: &str = "/etc/apparmor.d/corvid-admin";

/// Becomes bubblewrap. Returns only if it cannot.
pub fn run(home: &Home, command: &[OsString]) -> Result<(), Failure> {
    let (account, cwd) = (Account::current()?, env::current_dir()?);
    let hidden = hidden(home, &account)?;
    if let Some(cover) = hidden.iter().find(|cover| cwd.starts_with(cover)) {
        return Err(format!(
            "the agent must not see {}, and this folder is in it: start from the project's folder",
            cover.display()
        )
        .into());
    }
    check_bwrap_works()?;

    let mut bwrap = Command::new("bwrap");
    bwrap.args(BASE);
    for device in devices() {
        bwrap.arg("--dev-bind-try").args([&device, &device]);
    }
    for path in &hidden {
        bwrap
            .args(if path.is_dir() {
                &["--tmpfs"][..]
            } else {
                &["--ro-bind", "/dev/null"]
            })
            .arg(path);
    }
    // That folder's being there is how corvid-ssh knows to use this broker, and not the system's.
    bwrap.args(
        home.state
            .canonicalize()
            .iter()
            .flat_map(|state| [Path::new("--dir"), state]),
    );
    // Made now if the broker has never run, so that it can be started later.
    let _ = DirBuilder::new().mode(0o755).create(home.agent_folder());
    if let Ok(folder) = home.agent_folder().canonicalize() {
        bwrap.arg("--ro-bind").args([&folder, &folder]);
    }
    // scp and sftp start ssh by its full path, so the program itself is covered.
    let ours = env::current_exe()?.with_file_name("corvid-ssh");
    let folders = env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(["/usr/bin".into()])
        .collect::<Vec<_>>();
    for ssh in unique(folders.iter().map(|folder| folder.join("ssh")))
        .iter()
        .filter(|ssh| **ssh != ours)
    {
        bwrap.arg("--ro-bind").args([&ours, ssh]);
    }
    let (filter, mut feed) = io::pipe()?;
    feed.write_all(&os::no_typing_filter())?;
    drop(feed);
    fcntl(&filter, FcntlArg::F_SETFD(FdFlag::empty()))?;
    bwrap
        .args(["--seccomp", &filter.as_raw_fd().to_string(), "--chdir"])
        .arg(cwd)
        .arg("--")
        .args(command);
    SECRET_VARIABLES
        .iter()
        .for_each(|name| _ = bwrap.env_remove(name));
    Err(no_bwrap(bwrap.exec()).into())
}

/// What else of /dev a program may need, such as a GPU.
fn devices() -> Vec<PathBuf> {
    let is_terminal = |name: &str| {
        ["tty", "pts", "ptmx", "console", "vcs"]
            .iter()
            .any(|start| name.starts_with(start))
    };

    let mut devices = Vec::new();
    for entry in fs::read_dir("/dev").into_iter().flatten().flatten() {
        let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
        if !is_link && !is_terminal(&entry.file_name().to_string_lossy()) {
            devices.push(entry.path());
        }
    }
    devices
}

/// Tries an empty sandbox first, since bubblewrap's own error does not say what stops it.
fn check_bwrap_works() -> Result<(), Failure> {
    let tried = Command::new("bwrap")
        .args(BASE)
        .arg("true")
        .stdin(Stdio::null())
        .output()
        .map_err(no_bwrap)?;
    if tried.status.success() {
        return Ok(());
    }

    let is_set = |name: &str, value: &str| {
        fs::read_to_string(Path::new("/proc/sys").join(name)).is_ok_and(|set| set.trim() == value)
    };
    let advice = if is_set("kernel/apparmor_restrict_unprivileged_userns", "1") {
        let own = env::current_exe()?;
        let profile = APPARMOR_PROFILE.replace("/usr/bin/corvid-admin", &own.to_string_lossy());
        format!(
            "AppArmor lets only listed programs make user namespaces. List this one:\n\n\
             sudo tee {APPARMOR_FILE} >/dev/null <<'END'\n{profile}END\nsudo apparmor_parser --replace {APPARMOR_FILE}"
        )
    } else if is_set("kernel/unprivileged_userns_clone", "0") {
        "user namespaces are for root only: sudo sysctl kernel.unprivileged_userns_clone=1".into()
    } else if is_set("user/max_user_namespaces", "0") {
        "user namespaces are switched off: sudo sysctl user.max_user_namespaces=10000".into()
    } else {
        "it needs user namespaces, which most containers forbid: give the agent an account of its own instead".into()
    };
    let said = String::from_utf8_lossy(&tried.stderr);
    Err(format!(
        "the sandbox cannot be made ({}), so nothing was started\n{advice}",
        said.trim()
    )
    .into())
}

fn no_bwrap(error: io::Error) -> String {
    format!("cannot run bwrap ({error}), so nothing was started: install the package bubblewrap")
}

/// What is covered, none of it inside another.
fn hidden(home: &Home, account: &Account) -> Result<Vec<PathBuf>, Failure> {
    let homes = unique(variable("HOME").into_iter().chain([account.home.clone()]));
    let mut paths = vec![
        home.config.clone(),
        home.state.clone(),
        home.sockets.clone(),
    ];
    for home in &homes {
        // If there were none, the agent could make one for the operator's own ssh to read.
        let _ = DirBuilder::new().mode(0o700).create(home.join(".ssh"));
        paths.push(home.join(".ssh"));
        paths.extend(exposure::keys(home));
    }
    paths.extend(exposure::sockets(account));
    paths.extend(
        [PASSPHRASE_FILE, super::NEW_PASSPHRASE_FILE]
            .into_iter()
            .filter_map(variable),
    );
    // Each of these starts a program outside the sandbox for whoever asks.
    let runtime = exposure::runtime_folder(account.uid);
    paths.extend([
        runtime.join("bus"),
        runtime.join("systemd"),
        "/run/screen".into(),
    ]);
    let text = |name| env::var(name).unwrap_or_default();
    paths.extend(text("TMUX").split(',').take(1).map(PathBuf::from));

    // Only a folder that exists can be covered, and a tmux may be started after the agent.
    let temp_folders = [PathBuf::from("/tmp")]
        .into_iter()
        .chain(variable("TMUX_TMPDIR"));
    for folder in temp_folders
        .map(|temp| temp.join(format!("tmux-{}", account.uid)))
        .chain(variable("SCREENDIR"))
    {
        let _ = DirBuilder::new().mode(0o700).create(&folder);
        paths.push(folder);
    }

    paths.extend(
        text("DBUS_SESSION_BUS_ADDRESS")
            .split([':', ',', ';'])
            .filter_map(|part| part.strip_prefix("path="))
            .map(PathBuf::from),
    );
    // A user's units keep their credentials here in the clear, from whenever they start.
    let _ = DirBuilder::new()
        .mode(0o700)
        .create(runtime.join("credentials"));
    paths.push(runtime.join("credentials"));
    let mut paths = unique(paths.into_iter());
    paths.dedup_by(|inner, outer| inner.starts_with(&*outer as &Path));
    Ok(paths)
}
