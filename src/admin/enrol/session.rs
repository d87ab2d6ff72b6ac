//! One run of `corvid-gate install` on a server, through the operator's own ssh.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{ChildStdin, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::kit::Kit;
use crate::admin::cli::Route;
use crate::admin::terminal::{self, say};
use crate::admin::{hosts, system};
use crate::core::line::{quote_all, visible};
use crate::core::wire::enrol::{AWAITS_PROOF, KEEP};
use crate::core::wire::operator::{Failure, HostView};

const RECEIVE: &str = include_str!("receive.sh");
const AT_TERMINAL: &str = include_str!("at-terminal.sh");
const STAGE: &str = include_str!("stage.sh");

/// What `receive.sh` prints first, followed by what the machine is.
const IS_ON: &str = "corvid-enrol is on: ";
/// What it prints, followed by its folder, if sudo wants a password.
const NEEDS_TERMINAL: &str = "corvid-enrol needs a terminal: ";

pub struct Session<'a> {
    pub kit: &'a Kit,
    pub host: &'a HostView,
    pub route: &'a Route,
}

/// The first login's input. Closing it ends that login, and takes back an install that has not been told to stay.
#[derive(Clone)]
struct Input(Arc<Mutex<Option<ChildStdin>>>);

impl Session<'_> {
    pub fn install(&self, options: &[&str]) -> Result<(), Failure> {
        self.run(options, &mut || true)
    }

    /// The changes stay only if `prove` holds while they are in place.
    pub fn install_on_trial(
        &self,
        options: &[&str],
        mut prove: impl FnMut() -> bool,
    ) -> Result<(), Failure> {
        self.run(&[options, &["--await-proof"]].concat(), &mut prove)
    }

    fn run(&self, options: &[&str], prove: &mut dyn FnMut() -> bool) -> Result<(), Failure> {
        let Session { kit, host, route } = self;
        let role = kit.roles[&host.info.role].text.as_bytes();
        let options = [
            &[
                "--user",
                &host.info.user,
                "--signer",
                &kit.signer,
                "--server",
                host.fingerprint(),
            ],
            options,
        ]
        .concat();

        let sizes = [kit.gate.len().to_string(), role.len().to_string()];
        let use_sudo = if route.without_root { "no" } else { "yes" };
        let mut ssh = self.script(
            "-T",
            RECEIVE,
            &[&sizes[0], &sizes[1], &host.info.role, use_sudo],
            &options,
        )?;
        let mut ssh = ssh
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(no_ssh)?;
        let input = Input(Arc::new(ssh.stdin.take().into()));
        let (stdout, stderr) = ssh
            .stdout
            .take()
            .zip(ssh.stderr.take())
            .ok_or("ssh has no pipes")?;
        let complaints = thread::spawn(|| {
            for line in lines(stderr) {
                eprintln!("{}", visible(&line));
            }
        });

        // What the server says is shown at the end, since a second login may hold the terminal until then.
        let mut said = Vec::new();
        let mut second_login = None;
        let mut is_disproved = false;
        for line in lines(stdout) {
            if let Some(server) = line.strip_prefix(IS_ON) {
                kit.check_runs_on(&visible(server))?;
                input.send(&[b"\n", &kit.gate[..], role].concat());
            } else if let Some(folder) = line.strip_prefix(NEEDS_TERMINAL)
                && second_login.is_none()
            {
                second_login = Some(self.at_terminal(folder, &options, input.clone())?);
            } else if line == AWAITS_PROOF {
                is_disproved = !prove();
                input.send(format!("{}\n", if is_disproved { "undo" } else { KEEP }).as_bytes());
            } else if !line.is_empty() {
                said.push(line);
            }
        }

        let mut status = ssh.wait()?;
        let asked_for_password = second_login.is_some();
        if let Some(login) = second_login {
            status = login.join().map_err(|_| "the second login was lost")??;
        }
        await_briefly(&complaints);
        if !is_disproved {
            for line in said {
                say(visible(&format!("{}: {line}", host.info.name)))?;
            }
        }

        match status.code() {
            Some(0) => Ok(()),
            Some(255) if asked_for_password => {
                Err("the login for sudo's password was interrupted; an install that is not finished is taken back"
                    .into())
            }
            Some(255) => {
                Err("your own ssh could not log in, or lost its connection: name an admin's login with --via \
                              ADMIN@ADDRESS"
                    .into())
            }
            _ => Err("the install did not succeed, for the reason above".into()),
        }
    }

    /// Starts the login in which sudo asks for its password. The first login ends with it.
    fn at_terminal(
        &self,
        folder: &str,
        options: &[&str],
        first_login: Input,
    ) -> Result<JoinHandle<std::io::Result<ExitStatus>>, Failure> {
        let terminal = if terminal::is_interactive() {
            "-t"
        } else {
            "-n"
        };
        let mut ssh = self.script(
            terminal,
            AT_TERMINAL,
            &[folder, &self.host.info.role],
            options,
        )?;
        let mut ssh = ssh.spawn().map_err(no_ssh)?;

        Ok(thread::spawn(move || {
            let status = ssh.wait();
            first_login.close();
            status
        }))
    }

    fn script(
        &self,
        terminal: &str,
        script: &str,
        arguments: &[&str],
        options: &[&str],
    ) -> Result<Command, Failure> {
        let script = one_line(script);
        let stage = one_line(STAGE);
        let words = [
            &["sh", "-c", &script, "corvid-enrol"],
            arguments,
            &[&stage],
            options,
        ]
        .concat();

        let mut ssh = self.route.ssh(self.host, &[terminal])?;
        ssh.arg(quote_all(&words));
        Ok(ssh)
    }
}

impl Input {
    /// If the login has ended, its own words and status say why.
    fn send(&self, bytes: &[u8]) {
        if let Ok(mut input) = self.0.lock()
            && let Some(input) = &mut *input
        {
            let _ = input.write_all(bytes);
        }
    }

    fn close(&self) {
        if let Ok(mut input) = self.0.lock() {
            *input = None;
        }
    }
}

fn no_ssh(error: std::io::Error) -> String {
    format!("cannot run ssh: {error}")
}

/// A ControlPersist master keeps ssh's stderr open for as long as it lives.
fn await_briefly(reader: &JoinHandle<()>) {
    let began = Instant::now();
    while !reader.is_finished() && began.elapsed() < Duration::from_millis(200) {
        thread::sleep(Duration::from_millis(10));
    }
}

impl Route {
    /// Under sudo it is still the operator's ssh, with their keys and configuration.
    fn ssh(&self, host: &HostView, options: &[&str]) -> Result<Command, Failure> {
        let address = &host.info.address;
        let via = self.via.replace(
            "%h",
            &if address.contains(':') {
                format!("[{address}]")
            } else {
                address.clone()
            },
        );
        let (user, place, port) = hosts::parse_destination(&via)?;
        let port = port.or(Some(host.info.port).filter(|&port| port != 22 && place == *address));
        let mut ssh = Command::new("ssh");
        system::as_invoker(&mut ssh)?;
        ssh.args(options)
            .args(self.ssh_option.iter().flat_map(|option| ["-o", option]));
        ssh.args(user.iter().flat_map(|user| ["-l", user]))
            .args(port.iter().flat_map(|port| ["-p".into(), port.to_string()]));
        // An alias is looked up in the letter case that it was typed in.
        ssh.arg("--").arg(if via.eq_ignore_ascii_case(&place) {
            via
        } else {
            place
        });
        Ok(ssh)
    }
}

/// A server's words, as far as an install could have that many.
fn lines(from: impl Read) -> impl Iterator<Item = String> {
    let lines = BufReader::new(from.take(1 << 20))
        .split(b'\n')
        .map_while(Result::ok);
    lines.map(|line| String::from_utf8_lossy(&line).trim_end().into())
}

/// Not every login shell can quote a newline.
fn one_line(script: &str) -> String {
    script
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect::<Vec<_>>()
        .join("; ")
}
