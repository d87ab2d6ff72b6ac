//! Making a lab, and running a test's body inside it.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use super::commands::sh;
use super::files::{exists, read};
use super::output::Run;

/// Runs the calling test's body inside a new lab. If the lab cannot be made, the test fails.
pub fn lab(body: impl FnOnce()) {
    run_inside(enter, body);
}

/// Runs the calling test's body as root on a newly booted server, once these services of it are up.
pub fn booted(server: Server, services: &[&str], body: impl FnOnce()) {
    run_inside(
        || script("boot.sh", &[&server.release()]),
        || {
            start_services(services);
            body();
        },
    );
}

/// The systems that `image.sh` has prepared.
#[derive(Clone, Copy, PartialEq)]
pub enum Server {
    /// The release of the machine that runs the tests.
    Own,
    /// Its sshd is started by a socket. `CORVID_LAB_RELEASE` can name a later release in its place.
    Debian13,
}

impl Server {
    fn release(self) -> String {
        if self == Server::Debian13 {
            return env::var("CORVID_LAB_RELEASE").unwrap_or("trixie".into());
        }

        let facts = read("/etc/os-release");
        facts
            .lines()
            .find_map(|line| line.strip_prefix("VERSION_CODENAME="))
            .unwrap()
            .into()
    }
}

/// A service is a script in `services/`, or else a unit that starts as it was installed.
pub fn start_services(services: &[&str]) {
    for service in services {
        let script = format!("/run/lab/services/{service}.sh");
        if exists(&script) {
            sh(&format!("bash {script}"));
        } else {
            sh(&format!("systemctl start {service}"));
        }
    }
}

fn run_inside(machine: impl FnOnce() -> Command, body: impl FnOnce()) {
    if is_inside() {
        thread::spawn(|| {
            thread::sleep(Duration::from_secs(900));
            eprintln!("the test still ran after 15 minutes");
            std::process::exit(1);
        });
        return body();
    }

    let name = thread::current().name().unwrap().to_string();
    let output = machine()
        .args(["--exact", &name, "--nocapture"])
        .stdin(Stdio::null())
        .run();

    let shown = format!("{}\n{}", output.stdout, output.stderr);
    assert_eq!(output.status, 0, "{shown}");
    assert!(output.stdout.contains("1 passed"), "{shown}");
    eprint!("{}", output.stderr);
}

pub fn is_inside() -> bool {
    env::var_os("CORVID_LAB").is_some()
}

/// This very program, run again inside a new lab.
pub fn enter() -> Command {
    script("enter.sh", &[])
}

fn script(name: &str, arguments: &[&str]) -> Command {
    let scripts = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/lab");
    let gate = Path::new(env!("CARGO_BIN_EXE_corvid-gate"));

    let mut command = Command::new("bash");
    command.arg(scripts.join(name)).args(arguments);
    command.arg(gate.parent().unwrap());
    command.arg(env::current_exe().unwrap());
    command
}
