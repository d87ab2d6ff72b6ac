//! Sending one request to the broker. Every front goes through here.

use std::env;
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;

pub use super::receive::Input;
use super::receive::{Ended, Exchange, Receiver};
use crate::core::wire::agent::{Ask, HostInfo, HostResult, Request, VERSION};
use crate::core::wire::{Ending, Stream, frame};
use crate::local::home::Home;

pub struct Call {
    pub ask: Ask,
    /// A label for the audit log.
    pub task: Option<String>,
    pub input: Input,
}

/// A connection to the broker, good for one request.
pub struct Connection(UnixStream);

/// Closes a connection when it is dropped, which stops a read.
pub struct Hangup(UnixStream);

/// A whole answer, kept in memory.
#[derive(Default)]
pub struct Collected {
    pub streams: [Vec<u8>; 2],
    pub hosts: Vec<HostInfo>,
    pub results: Vec<HostResult>,
}

/// The answer to a request that takes no input and starts nothing.
pub fn look(ask: Ask) -> Result<Collected, Ending> {
    let mut collected = Collected::default();
    let ending = send(
        Call {
            ask,
            task: None,
            input: None,
        },
        &mut collected,
    );

    if ending.exit_code() != 0 {
        return Err(ending);
    }
    Ok(collected)
}

pub fn send(call: Call, receiver: &mut impl Receiver) -> Ending {
    match Connection::open() {
        Ok(connection) => connection.send(call, receiver).ending,
        Err(ending) => ending,
    }
}

impl Connection {
    pub fn open() -> Result<Connection, Ending> {
        let path = Home::find().map_err(Ending::not_started)?.agent_socket();
        match UnixStream::connect(&path) {
            Ok(stream) => Ok(Connection(stream)),
            Err(error) => Err(out_of_reach(&path, &error)),
        }
    }

    /// A connection, and a way for another thread to close it.
    pub fn with_hangup() -> Result<(Connection, Hangup), Ending> {
        let connection = Connection::open()?;
        let hangup = Hangup(connection.0.try_clone().map_err(Ending::not_started)?);
        Ok((connection, hangup))
    }

    pub fn send(self, call: Call, receiver: &mut impl Receiver) -> Ended {
        let exchange = Exchange::new(&self.0, &call.ask, call.input);
        let request = Request {
            token: variable("CORVID_SSH_TOKEN"),
            task: call.task.or_else(|| variable("CORVID_SSH_TASK")),
            ask: call.ask,
        };

        let mut frames = frame::encode(&VERSION);
        frame::encode_onto(&mut frames, &request);
        // If the broker stops reading, it has said why.
        let _ = (&self.0).write_all(&frames);

        exchange.run(receiver)
    }
}

fn out_of_reach(path: &Path, error: &io::Error) -> Ending {
    let next = if error.raw_os_error() == Some(libc::EPERM) {
        "a sandbox seems to block Unix sockets: use `corvid-ssh --mcp`, which starts outside it"
    } else {
        "an operator can start it with `corvid-admin start`"
    };
    Ending::not_started(format!(
        "cannot reach the broker at {} ({error}): {next}",
        path.display()
    ))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

impl Drop for Hangup {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

impl Receiver for Collected {
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        self.streams[stream as usize].write_all(bytes)
    }

    fn host(&mut self, host: HostInfo) {
        self.hosts.push(host);
    }

    fn result(&mut self, result: HostResult) {
        self.results.push(result);
    }
}
