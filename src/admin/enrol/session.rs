//! One run of `corvid-gate install` on a server, through the operator's own ssh.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::kit::Kit;
use super::own_ssh;
use crate::admin::cli::Route;
use crate::admin::error::Error;
use crate::admin::terminal::{self, say};
use crate::core::line::{quote_all, visible};
use crate::core::wire::enrol::{AWAITS_PROOF, KEEP};
use crate::core::wire::operator::HostView;

const RECEIVE: &str = include_str!("receive.sh");
const AT_TERMINAL: &str = include_str!("at-terminal.sh");
const STAGE: &str = include_str!("stage.sh");

/// What `receive.sh` prints first, followed by what the machine is.
const IS_ON: &str = "corvid-enrol is on: ";
/// What it prints, followed by its folder, if sudo wants a password.
const NEEDS_TERMINAL: &str = "corvid-enrol needs a terminal: ";

/// The status with which ssh reports a failure of its own.
const SSH_FAILED: i32 = 255;
/// More than any install prints, and all that a server can make this program hold.
const MAX_OUTPUT: u64 = 1 << 20;

pub struct Session<'a> {
    kit: &'a Kit,
    host: &'a HostView,
    route: &'a Route,
}

/// What becomes of an install that is on trial.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Keep,
    Undo,
}

/// What came of talking to the first login.
#[derive(Default)]
struct Dialogue {
    /// The server's lines that are for the operator.
    said: Vec<String>,
    second_login: Option<JoinHandle<io::Result<ExitStatus>>>,
    verdict: Option<Verdict>,
}

/// The first login's input. Closing it ends that login, and takes back an install that has not been
/// told to stay.
#[derive(Clone)]
struct Input(Arc<Mutex<Option<ChildStdin>>>);

impl<'a> Session<'a> {
    pub fn new(kit: &'a Kit, host: &'a HostView, route: &'a Route) -> Self {
        Session { kit, host, route }
    }

    pub fn install(&self, options: &[&str]) -> Result<(), Error> {
        self.run(options, &mut || Verdict::Keep)
    }

    /// `judge` is called while the changes are in place.
    pub fn install_on_trial(
        &self,
        options: &[&str],
        mut judge: impl FnMut() -> Verdict,
    ) -> Result<(), Error> {
        self.run(&[options, &["--await-proof"]].concat(), &mut judge)
    }

    fn run(&self, options: &[&str], judge: &mut dyn FnMut() -> Verdict) -> Result<(), Error> {
        let mut ssh = self.start_first_login(options)?;
        let input = Input(Arc::new(Mutex::new(ssh.stdin.take())));
        let stdout = ssh.stdout.take().ok_or("ssh has no pipes")?;
        let stderr = ssh.stderr.take().ok_or("ssh has no pipes")?;
        let complaints = thread::spawn(|| {
            for line in lines(stderr) {
                eprintln!("{}", visible(&line));
            }
        });

        let dialogue = self.converse(stdout, &input, options, judge)?;

        let mut status = ssh.wait()?;
        let asked_for_password = dialogue.second_login.is_some();
        if let Some(login) = dialogue.second_login {
            status = login.join().map_err(|_| "the second login was lost")??;
        }
        await_briefly(&complaints);

        // Only now, since a second login may have held the terminal.
        if dialogue.verdict != Some(Verdict::Undo) {
            for line in dialogue.said {
                say(visible(&format!("{}: {line}", self.host.info.name)))?;
            }
        }

        let problem = match status.code() {
            Some(0) => return Ok(()),
            Some(SSH_FAILED) if asked_for_password => {
                "the login for sudo's password was interrupted; an install that is not finished is \
                 taken back"
            }
            Some(SSH_FAILED) => {
                "your own ssh could not log in, or lost its connection: name an admin's login with \
                 --via ADMIN@ADDRESS"
            }
            _ => "the install did not succeed, for the reason above",
        };
        Err(problem.into())
    }

    fn start_first_login(&self, options: &[&str]) -> Result<Child, Error> {
        let gate_size = self.kit.gate.len().to_string();
        let role_size = self.role().len().to_string();
        let use_sudo = if self.route.without_root { "no" } else { "yes" };
        let arguments = [&*gate_size, &role_size, &self.host.info.role, use_sudo];

        let mut ssh = self.script("-T", RECEIVE, &arguments, options)?;
        ssh.stdin(Stdio::piped());
        ssh.stdout(Stdio::piped());
        ssh.stderr(Stdio::piped());
        ssh.spawn().map_err(no_ssh)
    }

    /// Answers the server's lines until it has no more.
    fn converse(
        &self,
        stdout: ChildStdout,
        input: &Input,
        options: &[&str],
        judge: &mut dyn FnMut() -> Verdict,
    ) -> Result<Dialogue, Error> {
        let mut dialogue = Dialogue::default();
        for line in lines(stdout) {
            if let Some(server) = line.strip_prefix(IS_ON) {
                self.kit.check_runs_on(&visible(server))?;
                input.send(&[b"\n", &self.kit.gate[..], self.role()].concat());
            } else if let Some(folder) = line.strip_prefix(NEEDS_TERMINAL)
                && dialogue.second_login.is_none()
            {
                let login = self.start_second_login(folder, options, input.clone())?;
                dialogue.second_login = Some(login);
            } else if line == AWAITS_PROOF {
                let verdict = judge();
                input.send(format!("{}\n", verdict.word()).as_bytes());
                dialogue.verdict = Some(verdict);
            } else if !line.is_empty() {
                dialogue.said.push(line);
            }
        }
        Ok(dialogue)
    }

    /// The login in which sudo asks for its password. The first login ends with it.
    fn start_second_login(
        &self,
        folder: &str,
        options: &[&str],
        first_login: Input,
    ) -> Result<JoinHandle<io::Result<ExitStatus>>, Error> {
        let terminal = if terminal::is_interactive() {
            "-t"
        } else {
            "-n"
        };
        let arguments = [folder, &self.host.info.role];
        let mut command = self.script(terminal, AT_TERMINAL, &arguments, options)?;
        let mut ssh = command.spawn().map_err(no_ssh)?;

        Ok(thread::spawn(move || {
            let status = ssh.wait();
            first_login.close();
            status
        }))
    }

    /// An ssh that runs `script` with its `arguments`, and then the installer's `options`.
    fn script(
        &self,
        terminal: &str,
        script: &str,
        arguments: &[&str],
        options: &[&str],
    ) -> Result<Command, Error> {
        let script = one_line(script);
        let stage = one_line(STAGE);

        let mut words = vec!["sh", "-c", &script, "corvid-enrol"];
        words.extend(arguments);
        words.push(&stage);
        words.extend(["--user", &self.host.info.user]);
        words.extend(["--signer", &self.kit.signer]);
        words.extend(["--server", self.host.fingerprint()]);
        words.extend(options);

        // The admin's shell on the server reads this, so no word of it goes unquoted.
        let mut ssh = own_ssh::command(self.route, self.host, terminal)?;
        ssh.arg(quote_all(&words));
        Ok(ssh)
    }

    fn role(&self) -> &[u8] {
        self.kit.role_of(self.host)
    }
}

impl Verdict {
    fn word(self) -> &'static str {
        match self {
            Verdict::Keep => KEEP,
            Verdict::Undo => "undo",
        }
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

fn no_ssh(error: io::Error) -> Error {
    Error::Message(format!("cannot run ssh: {error}"))
}

/// A ControlPersist master keeps ssh's stderr open for as long as it lives.
fn await_briefly(reader: &JoinHandle<()>) {
    let began = Instant::now();
    while !reader.is_finished() && began.elapsed() < Duration::from_millis(200) {
        thread::sleep(Duration::from_millis(10));
    }
}

fn lines(from: impl Read) -> impl Iterator<Item = String> {
    BufReader::new(from.take(MAX_OUTPUT))
        .split(b'\n')
        .map_while(Result::ok)
        .map(|line| String::from_utf8_lossy(&line).trim_end().into())
}

/// Not every login shell can quote a newline.
fn one_line(script: &str) -> String {
    let statements: Vec<_> = script
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect();
    statements.join("; ")
}
