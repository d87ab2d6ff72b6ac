//! One request to the broker, and its answer. Every front goes through here.

use std::io::{self, BufReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::{env, thread};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::fleet::Results;
use crate::core::wire::agent::{Ask, HostInfo, HostResult, Request, ToBroker, ToClient, VERSION};
use crate::core::wire::frame::{self, MAX_FRAME};
use crate::core::wire::{CHUNK, CallId, Ending, Outcome, Stream};
use crate::local::home::Home;

pub type Input = Option<Box<dyn Read + Send>>;

/// Takes a request's answer as it comes.
pub trait Receiver {
    /// An error stops a read.
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()>;
    fn host(&mut self, _host: HostInfo) {}
    fn progress(&mut self, _message: &str) {}
    fn sent(&mut self, _bytes: u64) {}
    /// One host's result of an `--each`.
    fn result(&mut self, _result: HostResult) {}
    /// A descriptor that reports an error once nobody wants the output.
    fn audience(&self) -> Option<BorrowedFd<'_>> {
        None
    }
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

pub fn ask(
    ask: Ask,
    task: Option<String>,
    input: Input,
    receiver: &mut impl Receiver,
) -> (Option<CallId>, Ending) {
    Connection::open().map_or_else(
        |ending| (None, ending),
        |connection| connection.ask(ask, task, input, receiver),
    )
}

/// The answer to a request that takes no input and starts nothing.
pub fn look(request: Ask) -> Result<Collected, Ending> {
    let mut collected = Collected::default();
    let (_, ending) = ask(request, None, None, &mut collected);
    if ending.exit_code() == 0 {
        Ok(collected)
    } else {
        Err(ending)
    }
}

impl Connection {
    pub fn open() -> Result<Connection, Ending> {
        let path = Home::find().map_err(Ending::not_started)?.agent_socket();
        UnixStream::connect(&path).map(Connection).map_err(|error| {
            let next = match error.raw_os_error() {
                Some(libc::EPERM) => {
                    "a sandbox seems to block Unix sockets: use `corvid-ssh --mcp`, which starts outside it"
                }
                _ => "an operator can start it with `corvid-admin start`",
            };
            Ending::not_started(format!("cannot reach the broker at {} ({error}): {next}", path.display()))
        })
    }

    /// A connection, and a way for another thread to close it.
    pub fn with_hangup() -> Result<(Connection, Hangup), Ending> {
        let connection = Connection::open()?;
        let hangup = Hangup(connection.0.try_clone().map_err(Ending::not_started)?);
        Ok((connection, hangup))
    }

    pub fn ask(
        self,
        ask: Ask,
        task: Option<String>,
        input: Input,
        receiver: &mut impl Receiver,
    ) -> (Option<CallId>, Ending) {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let mut frames = frame::encode(&VERSION);
        let mut committed = if let Ask::Result { id, .. } = ask {
            Some(id)
        } else {
            None
        };
        frame::encode_onto(
            &mut frames,
            &Request {
                token: variable("CORVID_SSH_TOKEN"),
                task: task.or_else(|| variable("CORVID_SSH_TASK")),
                ask,
            },
        );
        // If the broker stops reading, it has said why.
        let _ = (&self.0).write_all(&frames);
        match (receive(&self.0, input, receiver, &mut committed), committed) {
            (Ok(answer), _) => answer,
            (Err(error), Some(id)) => (
                Some(id),
                Ending::new(
                    Outcome::Unknown,
                    format!(
                        "{}\n  why: lost the broker: {error}",
                        Ending::do_not_repeat(id)
                    ),
                ),
            ),
            (Err(error), None) => (
                None,
                Ending::not_started(format!(
                    "lost the broker ({error}); no write was sent, so this is safe to repeat"
                )),
            ),
        }
    }
}

impl Drop for Hangup {
    fn drop(&mut self) {
        let _ = self.0.shutdown(std::net::Shutdown::Both);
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

fn receive(
    stream: &UnixStream,
    mut input: Input,
    receiver: &mut impl Receiver,
    committed: &mut Option<CallId>,
) -> io::Result<(Option<CallId>, Ending)> {
    let (mut from, mut fleet, mut is_raw) = (BufReader::new(stream), None, false);
    // What a shell reports for a program that wrote to a closed pipe.
    let unwanted = || Ok((None, Ending::done(141)));
    loop {
        if committed.is_none()
            && !is_raw
            && from.buffer().is_empty()
            && receiver
                .audience()
                .is_some_and(|audience| has_left(stream, audience))
        {
            return unwanted();
        }
        match frame::read(&mut from, MAX_FRAME)?
            .ok_or_else(|| io::Error::other("it closed the connection"))?
        {
            ToClient::Committed(id) => *committed = Some(id),
            ToClient::SendInput => {
                let (to, input) = (stream.try_clone()?, input.take());
                thread::spawn(move || {
                    send_input(&to, input).or_else(|_| to.shutdown(std::net::Shutdown::Write))
                });
            }
            ToClient::Sent(bytes) => receiver.sent(bytes),
            ToClient::Raw => is_raw = true,
            ToClient::Fleet => fleet = Some(Results::default()),
            ToClient::Output(_, bytes) if fleet.is_some() => fleet
                .get_or_insert_default()
                .push(&bytes)?
                .into_iter()
                .for_each(|result| receiver.result(result)),
            ToClient::Progress(message) => receiver.progress(&message),
            ToClient::Output(stream, bytes) => match receiver.output(stream, &bytes) {
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                    let fetch = committed
                        .map(|id| {
                            format!(
                                "; do not repeat it, but fetch it with corvid-ssh --result {id}"
                            )
                        })
                        .unwrap_or_default();
                    return Ok((
                        *committed,
                        Ending::new(
                            Outcome::Unknown,
                            format!("cannot write the output here: {error}{fetch}"),
                        ),
                    ));
                }
                Err(_) if committed.is_none() => return unwanted(),
                _ => {}
            },
            ToClient::Host(host) => receiver.host(host),
            ToClient::End(id, ending) => return Ok((id, ending)),
        }
    }
}

/// Waits for the broker's next message. True if the audience leaves first.
fn has_left(stream: &UnixStream, audience: BorrowedFd) -> bool {
    let mut polled = [
        PollFd::new(stream.as_fd(), PollFlags::POLLIN),
        PollFd::new(audience, PollFlags::empty()),
    ];
    poll(&mut polled, PollTimeout::NONE).is_ok() && polled[0].any() == Some(false)
}

/// Input that cannot be read to its end is never marked as ended, so nothing runs on a part of it.
fn send_input(mut to: &UnixStream, input: Input) -> io::Result<()> {
    let (mut input, mut buffer) = (
        input.unwrap_or_else(|| Box::new(io::empty())),
        vec![0; CHUNK],
    );
    while let count @ 1.. = input.read(&mut buffer)? {
        frame::write(&mut to, &ToBroker::Input(buffer[..count].to_vec().into()))?;
    }
    frame::write(&mut to, &ToBroker::InputEnd)
}
