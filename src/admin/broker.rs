//! An operator's session with the broker: the running one, or one started for this command alone.

use std::io::{BufReader, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use zeroize::Zeroizing;

use super::system;
use crate::core::wire::frame;
use crate::core::wire::operator::{Failure, Request};
use crate::core::wire::session::{Greeting, Kdf, MAX_MESSAGE, Session, VERSION};
use crate::local::home::Home;
use crate::os::{self, Locked};

pub struct Broker {
    stream: BufReader<UnixStream>,
    session: Session,
    /// A broker that serves only this session.
    child: Option<Child>,
}

/// The key that the passphrase gives, which opens further sessions until the passphrase changes.
pub struct Proof(Kdf, Locked);

#[derive(Clone, Copy, PartialEq)]
pub enum Spawn {
    Create,
    Once,
    Daemon,
}

pub fn is_running(home: &Home) -> bool {
    UnixStream::connect(home.operator_socket()).is_ok()
}

pub fn start(home: &Home) -> Result<(), Failure> {
    launch(home, Spawn::Daemon, &passphrase(home)?).map(drop)
}

impl Broker {
    /// For commands that only make sense while calls are being served.
    pub fn running(home: &Home) -> Result<Broker, Failure> {
        Broker::lasting(home).map(|(broker, _)| broker)
    }

    pub fn lasting(home: &Home) -> Result<(Broker, Proof), Failure> {
        let (stream, greeting) = Broker::connect(home)?;
        let proof = Proof(
            greeting.kdf.clone(),
            greeting.kdf.master(&system::passphrase(home)?)?,
        );
        Ok((Broker::prove(stream, &greeting, &proof.1, None)?, proof))
    }

    pub fn again(home: &Home, Proof(kdf, master): &Proof) -> Result<Broker, Failure> {
        let (stream, greeting) = Broker::connect(home)?;
        if greeting.kdf != *kdf {
            return Err("the passphrase has changed: start this program again".into());
        }
        Broker::prove(stream, &greeting, master, None)
    }

    /// Between requests the broker sends nothing, unless it has closed the session.
    pub fn is_open(&self) -> bool {
        poll(
            &mut [PollFd::new(
                self.stream.get_ref().as_fd(),
                PollFlags::POLLIN,
            )],
            PollTimeout::ZERO,
        ) == Ok(0)
    }

    fn connect(home: &Home) -> Result<(BufReader<UnixStream>, Greeting), Failure> {
        let path = home.operator_socket();
        let absent = |error: std::io::Error| {
            let next = match error.kind() {
                ErrorKind::PermissionDenied => "run this with sudo, or as the broker's account",
                _ => "start it with `corvid-admin start`",
            };
            format!(
                "the broker is not running, or not for you, at {} ({error}): {next}",
                path.display()
            )
        };
        let mut stream = BufReader::new(UnixStream::connect(&path).map_err(absent)?);
        let greeting = frame::read(&mut stream, 256)?.ok_or("the broker closed the connection")?;
        Ok((stream, greeting))
    }

    /// A stopped broker stays stopped for agents: the one that is started here listens on no socket.
    pub fn reach(home: &Home) -> Result<Broker, Failure> {
        if is_running(home) {
            Broker::running(home)
        } else {
            Broker::spawn(home, Spawn::Once, &passphrase(home)?)
        }
    }

    pub fn spawn(home: &Home, how: Spawn, passphrase: &str) -> Result<Broker, Failure> {
        let (stream, greeting, child) = launch(home, how, passphrase)?;
        Broker::prove(
            stream,
            &greeting,
            &greeting.kdf.master(passphrase)?,
            Some(child),
        )
    }

    fn prove(
        mut stream: BufReader<UnixStream>,
        greeting: &Greeting,
        master: &[u8],
        child: Option<Child>,
    ) -> Result<Broker, Failure> {
        if greeting.version != VERSION {
            let theirs = greeting.version;
            return Err(format!("the running broker speaks protocol {theirs} and this program {VERSION}: end it with SIGTERM, and start it again").into());
        }
        let challenge = os::random();
        let mut session = Session::new(master, &greeting.challenge, &challenge, false)?;
        frame::write(stream.get_mut(), &(challenge, session.seal(&())?))?;
        match frame::read::<ByteBuf>(&mut stream, 256)? {
            Some(proof) if proof.is_empty() => Err("wrong passphrase".into()),
            Some(proof) if session.open::<()>(&proof).is_ok() => Ok(Broker { stream, session, child }),
            _ => {
                Err("what listens on the broker's socket could not prove that it holds the vault: find that process"
                    .into())
            }
        }
    }

    pub fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T, Failure> {
        frame::write(self.stream.get_mut(), &self.session.seal(request)?)?;
        let lost =
            "the broker closed the session: see `corvid-admin status` for where things stand";
        self.session.open::<Result<T, Failure>>(
            &frame::read::<ByteBuf>(&mut self.stream, MAX_MESSAGE)?.ok_or(lost)?,
        )?
    }
}

impl Drop for Broker {
    /// The next command must find the vault free.
    fn drop(&mut self) {
        let _ = self.stream.get_ref().shutdown(std::net::Shutdown::Both);
        self.child.iter_mut().for_each(|child| drop(child.wait()));
    }
}

fn passphrase(home: &Home) -> Result<Zeroizing<String>, Failure> {
    match home.vault().try_exists() {
        Ok(true) => system::passphrase(home),
        Ok(false) => Err(format!(
            "there is no vault at {}: run `corvid-admin init`",
            home.vault().display()
        )
        .into()),
        Err(error) => Err(format!(
            "cannot reach {} ({error}): run this with sudo, or as the broker's account",
            home.vault().display()
        )
        .into()),
    }
}

/// Starts the broker that is installed beside this program, and hands it the passphrase over a private socket pair.
fn launch(
    home: &Home,
    how: Spawn,
    passphrase: &str,
) -> Result<(BufReader<UnixStream>, Greeting, Child), Failure> {
    let (mut ours, theirs) = UnixStream::pair()?;
    let program = std::env::current_exe()?.with_file_name("corvid-broker");
    let mut command = Command::new(&program);
    command
        .arg("--from-admin")
        .args((how != Spawn::Daemon).then_some("--once"))
        .args((how == Spawn::Create).then_some(format!("--create={}", system::invoker()?.name)));
    // The operator's environment may hold passwords, and the broker outlives this command.
    let kept = ["HOME", "PATH", "XDG_CONFIG_HOME", "XDG_STATE_HOME"];
    command
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| kept.iter().any(|kept| name == kept)));
    command.envs(
        std::env::var_os("CORVID_SSH_HOME")
            .filter(|value| !value.is_empty())
            .map(|_| ("CORVID_SSH_HOME", &home.config)),
    );
    system::as_broker(home, &mut command)?;
    command
        .current_dir("/")
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null());
    let mut child = command
        .spawn()
        .map_err(|error| format!("cannot run {}: {error}", program.display()))?;
    drop(command);
    // If it has already failed, it has said why on stderr.
    let _ = ours.write_all(Zeroizing::new(format!("{passphrase}\n")).as_bytes());
    let mut stream = BufReader::new(ours);
    match frame::read(&mut stream, 256) {
        Ok(Some(greeting)) => Ok((stream, greeting, child)),
        _ => Err(if child.wait()?.code() == Some(1) {
            ""
        } else {
            "the broker died as it started"
        }
        .into()),
    }
}
