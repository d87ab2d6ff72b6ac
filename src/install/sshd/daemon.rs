//! The running SSH server: whether it is OpenSSH, and how to make it read its settings again
//! without going down.

use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::signal::{SIGHUP, kill};
use nix::unistd::Pid;

use super::settings::Settings;
use crate::install::files::last_written;
use crate::install::programs;

const UNITS: [&str; 2] = ["ssh.service", "sshd.service"];
const COMES_BACK_WITHIN: Duration = Duration::from_secs(10);

/// The way to reload. None of them ends an open session.
pub enum Daemon {
    /// It opened its own ports, and opens them again on SIGHUP.
    Process { pid: Pid, pid_file: PathBuf },
    /// The same, where only systemd knows its process.
    Unit(String),
    /// systemd holds its ports. SIGHUP would kill it, since it cannot open them; a restart leaves
    /// them listening.
    OnSocket(String),
    /// None is running, or one is started for each connection.
    Absent,
}

/// The keys file and the `Match` block of an install as root mean something only to OpenSSH.
pub fn check_is_openssh() -> Result<(), String> {
    let problem = if is_under_dropbear() {
        "this login came through Dropbear"
    } else if !programs::is_installed("sshd")? {
        "there is no sshd here"
    } else {
        return Ok(());
    };
    Err(format!(
        "{problem}, and an install as root needs OpenSSH: give the host an account that you can \
         log in to, and run `corvid-admin enrol HOST --via ACCOUNT@ADDRESS --without-root`"
    ))
}

fn is_under_dropbear() -> bool {
    let mut pid = parent_id().to_string();
    while let Ok(status) = fs::read_to_string(format!("/proc/{pid}/status")) {
        let name = field(&status, "Name:");
        if name.starts_with("sshd") {
            return false;
        }
        if name.starts_with("dropbear") {
            return true;
        }
        pid = field(&status, "PPid:").into();
    }
    false
}

fn field<'a>(status: &'a str, name: &str) -> &'a str {
    let value = status.lines().find_map(|line| line.strip_prefix(name));
    value.unwrap_or_default().trim()
}

impl Daemon {
    pub fn find(settings: &Settings) -> Result<Daemon, String> {
        let pid_file = PathBuf::from(settings.get("pidfile"));
        let pid = running_sshd(&pid_file);

        match (unit_of(pid), pid) {
            (Some(unit), _) if has_listening_socket(&unit) => Daemon::on_socket(unit),
            (_, Some(pid)) => Ok(Daemon::Process { pid, pid_file }),
            (Some(unit), None) => Ok(Daemon::Unit(unit)),
            (None, None) => Ok(Daemon::Absent),
        }
    }

    fn on_socket(unit: String) -> Result<Daemon, String> {
        if property(&unit, "KillMode") != "process" {
            return Err(format!(
                "sshd is started by a socket, and restarting {unit} could end open sessions: set \
                 KillMode=process in it, with `systemctl edit {unit}`"
            ));
        }
        Ok(Daemon::OnSocket(unit))
    }

    pub fn reload(&self) -> Result<(), String> {
        match self {
            Daemon::Process { pid, pid_file } => signal_and_wait(*pid, pid_file),
            Daemon::Unit(unit) => programs::run(&["systemctl", "try-reload-or-restart", unit]),
            Daemon::OnSocket(unit) => {
                // Several installs in a row would meet systemd's limit on starts, which takes the
                // socket down too.
                programs::run(&["systemctl", "reset-failed", unit])?;
                programs::run(&["systemctl", "try-restart", unit])
            }
            Daemon::Absent => Ok(()),
        }
    }
}

/// A stale file may name a process that is something else by now, which must get no signal.
fn running_sshd(pid_file: &Path) -> Option<Pid> {
    let pid = fs::read_to_string(pid_file).ok()?.trim().parse().ok()?;
    let name = fs::read_to_string(format!("/proc/{pid}/comm")).ok()?;
    (name == "sshd\n").then_some(Pid::from_raw(pid))
}

/// The running unit whose main process this is. With no process, the one of the usual name.
fn unit_of(pid: Option<Pid>) -> Option<String> {
    if !Path::new("/run/systemd/system").exists() {
        return None;
    }

    let Some(pid) = pid else {
        return UNITS
            .into_iter()
            .find(|unit| is_active(unit))
            .map(String::from);
    };

    let groups = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
    let unit = groups
        .split(['/', '\n'])
        .find(|name| name.ends_with(".service"))?;
    (property(unit, "MainPID") == pid.to_string()).then(|| unit.into())
}

fn has_listening_socket(unit: &str) -> bool {
    let triggers = property(unit, "TriggeredBy");
    triggers
        .split(' ')
        .any(|trigger| trigger.ends_with(".socket") && is_active(trigger))
}

fn is_active(unit: &str) -> bool {
    property(unit, "ActiveState") == "active"
}

fn property(unit: &str, name: &str) -> String {
    let shown = programs::output(&[
        "systemctl",
        "show",
        "--value",
        "--property",
        name,
        "--",
        unit,
    ]);
    shown.unwrap_or_default().trim().into()
}

fn signal_and_wait(pid: Pid, pid_file: &Path) -> Result<(), String> {
    let before = last_written(pid_file);
    kill(pid, SIGHUP).map_err(|error| format!("cannot signal sshd: {error}"))?;

    // sshd writes that file anew once it listens again.
    let began = Instant::now();
    loop {
        let now = last_written(pid_file);
        if now.is_some() && now != before {
            return Ok(());
        }
        if began.elapsed() > COMES_BACK_WITHIN {
            return Err(
                "sshd has not come back from its reload: see its log before you log out".into(),
            );
        }
        thread::sleep(Duration::from_millis(20));
    }
}
