//! An operator's session with the broker: the running one, or one started for this command alone.

use std::io::{self, BufReader, ErrorKind};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Child;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::spawn::{self, Greeted, MAX_HANDSHAKE, Purpose};
use crate::admin::error::Error;
use crate::admin::system;
use crate::admin::terminal::show;
use crate::core::wire::frame;
use crate::core::wire::operator::{Done, Failure, Request};
use crate::core::wire::session::{Kdf, MAX_MESSAGE, OLDEST_STOPPABLE, Session, VERSION};
use crate::local::home::Home;
use crate::os::{self, Locked};

/// A broker that has proved that it holds the vault.
pub struct Broker {
    stream: BufReader<UnixStream>,
    session: Session,
    /// A broker that serves only this session.
    child: Option<Child>,
}

/// The key that the passphrase gives, which opens further sessions until the passphrase changes.
pub struct Proof {
    kdf: Kdf,
    master: Locked,
}

impl Broker {
    /// The running broker, or else one for this command. A stopped broker stays stopped for agents:
    /// the one that is started here listens on no socket.
    pub fn reach(home: &Home) -> Result<Broker, Error> {
        if is_running(home) {
            return Broker::running(home);
        }

        let passphrase = spawn::passphrase_of_vault(home)?;
        Broker::spawned(home, Purpose::OneSession, &passphrase)
    }

    /// For commands that only make sense while calls are being served.
    pub fn running(home: &Home) -> Result<Broker, Error> {
        let (broker, _) = Broker::lasting(home)?;
        Ok(broker)
    }

    /// The running broker, and the means to reach it [`again`](Broker::again).
    pub fn lasting(home: &Home) -> Result<(Broker, Proof), Error> {
        let greeted = connect(home)?;
        check_version(greeted.greeting.version)?;

        let proof = Proof::new(&greeted, &system::passphrase(home)?)?;
        Ok((Broker::prove(greeted, &proof)?, proof))
    }

    pub fn again(home: &Home, proof: &Proof) -> Result<Broker, Error> {
        let greeted = connect(home)?;
        if greeted.greeting.kdf != proof.kdf {
            return Err("the passphrase has changed: start this program again".into());
        }

        check_version(greeted.greeting.version)?;
        Broker::prove(greeted, proof)
    }

    pub fn create_vault(home: &Home, passphrase: &str) -> Result<Broker, Error> {
        Broker::spawned(home, Purpose::CreateVault, passphrase)
    }

    /// Tells the running broker to stop. It is the one request that an older broker is sent.
    pub(super) fn stop(home: &Home) -> Result<Done, Error> {
        let greeted = connect(home)?;
        let version = greeted.greeting.version;
        if !is_stoppable(version) {
            return Err(foreign_version(version));
        }

        let proof = Proof::new(&greeted, &system::passphrase(home)?)?;
        Broker::prove(greeted, &proof)?.ask(&Request::Stop)
    }

    fn spawned(home: &Home, purpose: Purpose, passphrase: &str) -> Result<Broker, Error> {
        let (greeted, child) = spawn::spawn(home, purpose, passphrase)?;
        if greeted.greeting.version != VERSION {
            return Err(foreign_version(greeted.greeting.version));
        }

        let proof = Proof::new(&greeted, passphrase)?;
        let mut broker = Broker::prove(greeted, &proof)?;
        broker.child = Some(child);
        Ok(broker)
    }

    /// Any process of this account can listen on the socket, so nothing is asked of it, and no
    /// secret is sent to it, until it has sealed a message under the session's key.
    fn prove(greeted: Greeted, proof: &Proof) -> Result<Broker, Error> {
        const UNPROVED: &str = "what listens on the broker's socket could not prove that it holds \
                                the vault: find that process";

        let mut stream = greeted.stream;
        let theirs = greeted.greeting.challenge;
        let ours = os::random();
        let mut session = Session::for_operator(&proof.master, &theirs, &ours)?;
        frame::write(stream.get_mut(), &(ours, session.seal(&())?))?;

        let answer: ByteBuf = frame::read(&mut stream, MAX_HANDSHAKE)?.ok_or(UNPROVED)?;
        if answer.is_empty() {
            return Err("wrong passphrase".into());
        }
        if session.open::<()>(&answer).is_err() {
            return Err(UNPROVED.into());
        }

        Ok(Broker {
            stream,
            session,
            child: None,
        })
    }

    /// Asks for a change, and prints what the broker says of it.
    pub fn tell(&mut self, request: &Request) -> Result<(), Error> {
        show(&self.ask(request)?)
    }

    pub fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T, Error> {
        const LOST: &str =
            "the broker closed the session: see `corvid-admin status` for where things stand";

        let sealed_request = self.session.seal(request)?;
        frame::write(self.stream.get_mut(), &sealed_request)?;

        let sealed_answer: ByteBuf = frame::read(&mut self.stream, MAX_MESSAGE)?.ok_or(LOST)?;
        let answer: Result<T, Failure> = self.session.open(&sealed_answer)?;
        Ok(answer?)
    }

    /// Between requests the broker sends nothing, unless it has closed the session.
    pub fn is_open(&self) -> bool {
        let socket = self.stream.get_ref().as_fd();
        let mut watched = [PollFd::new(socket, PollFlags::POLLIN)];
        poll(&mut watched, PollTimeout::ZERO) == Ok(0)
    }
}

impl Drop for Broker {
    /// The next command must find the vault free.
    fn drop(&mut self) {
        let _ = self.stream.get_ref().shutdown(Shutdown::Both);
        if let Some(child) = &mut self.child {
            let _ = child.wait();
        }
    }
}

impl Proof {
    fn new(greeted: &Greeted, passphrase: &str) -> Result<Proof, Error> {
        let kdf = greeted.greeting.kdf.clone();
        let master = kdf.master(passphrase)?;
        Ok(Proof { kdf, master })
    }
}

pub fn is_running(home: &Home) -> bool {
    UnixStream::connect(home.operator_socket()).is_ok()
}

pub fn check_running_version(home: &Home) -> Result<(), Error> {
    check_version(connect(home)?.greeting.version)
}

fn connect(home: &Home) -> Result<Greeted, Error> {
    let path = home.operator_socket();
    let socket = UnixStream::connect(&path).map_err(|error| not_running(&path, &error))?;

    let mut stream = BufReader::new(socket);
    let Some(greeting) = frame::read(&mut stream, MAX_HANDSHAKE)? else {
        return Err("the broker closed the connection".into());
    };
    Ok(Greeted { stream, greeting })
}

fn not_running(socket: &Path, error: &io::Error) -> String {
    let next_step = match error.kind() {
        ErrorKind::PermissionDenied => "run this with sudo, or as the broker's account",
        _ => "start it with `corvid-admin start`",
    };
    format!(
        "the broker is not running, or not for you, at {} ({error}): {next_step}",
        socket.display()
    )
}

fn check_version(theirs: u32) -> Result<(), Error> {
    if theirs == VERSION {
        return Ok(());
    }
    if !is_stoppable(theirs) {
        return Err(foreign_version(theirs));
    }
    Err(Error::Message(format!(
        "the running broker speaks protocol {theirs} and this program {VERSION}: run \
         `corvid-admin stop`, and start it again"
    )))
}

fn is_stoppable(version: u32) -> bool {
    (OLDEST_STOPPABLE..=VERSION).contains(&version)
}

fn foreign_version(theirs: u32) -> Error {
    Error::Message(format!(
        "the running broker speaks protocol {theirs} and this program {VERSION}: end it with \
         SIGTERM, and start it again"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_of_version_1_can_only_be_stopped() {
        assert!(is_stoppable(1));
        let refusal = check_version(1).unwrap_err().to_string();
        assert!(refusal.contains("corvid-admin stop"), "{refusal}");
    }

    #[test]
    fn a_newer_broker_is_sent_nothing() {
        assert!(!is_stoppable(VERSION + 1));
        let refusal = check_version(VERSION + 1).unwrap_err().to_string();
        assert!(refusal.contains("SIGTERM"), "{refusal}");
    }

    #[test]
    fn the_request_to_stop_and_its_answers_are_those_of_version_1() {
        assert_eq!(serde_json::to_string(&Request::Stop).unwrap(), r#""Stop""#);
        for answer in [r#"{"Ok":{"messages":[]}}"#, r#"{"Err":{"Message":"no"}}"#] {
            assert!(serde_json::from_str::<Result<Done, Failure>>(answer).is_ok());
        }
    }
}
