//! Starting the broker that is installed beside this program.

use std::env;
use std::io::{BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};

use zeroize::Zeroizing;

use crate::admin::error::Error;
use crate::admin::system;
use crate::core::wire::frame;
use crate::core::wire::session::Greeting;
use crate::local::home::{Home, variable};

/// The longest message from a broker that has proved nothing yet.
pub const MAX_HANDSHAKE: usize = 256;

/// All that the broker is given of the operator's environment, which may hold passwords.
#[rustfmt::skip]
const KEPT_VARIABLES: [&str; 4] = [
    "HOME",
    "PATH",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
];

#[derive(Clone, Copy)]
pub enum Purpose {
    /// Make the vault, and then serve one session.
    CreateVault,
    /// Serve one session, and listen on no socket.
    OneSession,
    /// Serve agents, and outlive this command.
    Daemon,
}

/// A connection on which a broker has spoken first. Neither end has proved anything.
pub struct Greeted {
    pub stream: BufReader<UnixStream>,
    pub greeting: Greeting,
}

/// Asks for the passphrase only if there is a vault to open with it.
pub fn passphrase_of_vault(home: &Home) -> Result<Zeroizing<String>, Error> {
    let vault = home.vault();
    match vault.try_exists() {
        Ok(true) => system::passphrase(home),
        Ok(false) => Err(Error::Message(format!(
            "there is no vault at {}: run `corvid-admin init`",
            vault.display()
        ))),
        Err(error) => Err(Error::Message(format!(
            "cannot reach {} ({error}): run this with sudo, or as the broker's account",
            vault.display()
        ))),
    }
}

/// The passphrase goes over a socket pair, which no other process can open.
pub fn spawn(home: &Home, purpose: Purpose, passphrase: &str) -> Result<(Greeted, Child), Error> {
    let (mut ours, theirs) = UnixStream::pair()?;
    let mut child = start_process(home, purpose, theirs)?;

    // If it has already failed, it has said why on stderr.
    let line = Zeroizing::new(format!("{passphrase}\n"));
    let _ = ours.write_all(line.as_bytes());

    let mut stream = BufReader::new(ours);
    if let Ok(Some(greeting)) = frame::read(&mut stream, MAX_HANDSHAKE) {
        return Ok((Greeted { stream, greeting }, child));
    }

    let has_said_why = child.wait()?.code() == Some(1);
    if has_said_why {
        return Err(Error::Silent);
    }
    Err("the broker died as it started".into())
}

/// Our copy of `socket` is closed on return, so that the broker's exit ends the stream.
fn start_process(home: &Home, purpose: Purpose, socket: UnixStream) -> Result<Child, Error> {
    let program = env::current_exe()?.with_file_name("corvid-broker");
    let mut command = Command::new(&program);
    command.arg("--from-admin");
    match purpose {
        Purpose::CreateVault => {
            command.arg("--once");
            command.arg(format!("--create={}", system::invoker()?.name));
        }
        Purpose::OneSession => {
            command.arg("--once");
        }
        Purpose::Daemon => {}
    }

    command.env_clear();
    for name in KEPT_VARIABLES {
        if let Some(value) = env::var_os(name) {
            command.env(name, value);
        }
    }
    if variable("CORVID_SSH_HOME").is_some() {
        command.env("CORVID_SSH_HOME", &home.config);
    }
    system::switch_to_broker_account(home, &mut command)?;

    command.current_dir("/");
    command.stdin(OwnedFd::from(socket));
    command.stdout(Stdio::null());
    command
        .spawn()
        .map_err(|error| format!("cannot run {}: {error}", program.display()).into())
}
