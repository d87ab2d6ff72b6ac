//! Reading the broker's answer to one request, and sending input when it asks.

use std::io::{self, BufReader, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::thread;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::core::wire::agent::{Ask, HostInfo, HostResult, ToBroker, ToClient};
use crate::core::wire::frame::{self, MAX_FRAME};
use crate::core::wire::{CHUNK, CallId, Ending, Outcome, Stream};

/// What a shell reports for a program that wrote to a closed pipe.
const BROKEN_PIPE: u8 = 141;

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

pub struct Ended {
    pub id: Option<CallId>,
    pub ending: Ending,
}

pub struct Exchange<'a> {
    stream: &'a UnixStream,
    from: BufReader<&'a UnixStream>,
    input: Input,
    /// Set once the call may run whatever becomes of this process. From then on, no failure here
    /// may read as "safe to repeat".
    committed: Option<CallId>,
    /// The output is a protocol, whose client may close its end before the exit status has come.
    is_raw: bool,
    /// Set once the output is a series of framed results. It holds the start of the next one.
    fleet: Option<Vec<u8>>,
}

impl From<Ending> for Ended {
    fn from(ending: Ending) -> Ended {
        Ended { id: None, ending }
    }
}

impl<'a> Exchange<'a> {
    pub fn new(stream: &'a UnixStream, ask: &Ask, input: Input) -> Exchange<'a> {
        let committed = match ask {
            Ask::Result { id, .. } => Some(*id),
            _ => None,
        };
        Exchange {
            stream,
            from: BufReader::new(stream),
            input,
            committed,
            is_raw: false,
            fleet: None,
        }
    }

    pub fn run(mut self, receiver: &mut impl Receiver) -> Ended {
        loop {
            match self.step(receiver) {
                Ok(None) => {}
                Ok(Some(ended)) => return ended,
                Err(error) => return self.lost_the_broker(&error),
            }
        }
    }

    /// Takes one message. None if there is more to come.
    fn step(&mut self, receiver: &mut impl Receiver) -> io::Result<Option<Ended>> {
        if self.is_abandoned(receiver) {
            return Ok(Some(Ending::done(BROKEN_PIPE).into()));
        }
        let Some(message) = frame::read(&mut self.from, MAX_FRAME)? else {
            return Err(io::Error::other("it closed the connection"));
        };

        match message {
            ToClient::Committed(id) => self.committed = Some(id),
            ToClient::SendInput => self.start_input()?,
            ToClient::Sent(bytes) => receiver.sent(bytes),
            ToClient::Raw => self.is_raw = true,
            ToClient::Fleet => self.fleet = Some(Vec::new()),
            ToClient::Progress(message) => receiver.progress(&message),
            ToClient::Host(host) => receiver.host(host),
            ToClient::Output(stream, bytes) => return self.output(receiver, stream, &bytes),
            ToClient::End(id, ending) => return Ok(Some(Ended { id, ending })),
        }
        Ok(None)
    }

    /// Waits for the broker's next message. True if the audience of a read leaves first.
    fn is_abandoned(&self, receiver: &impl Receiver) -> bool {
        if self.committed.is_some() || self.is_raw || !self.from.buffer().is_empty() {
            return false;
        }
        let Some(audience) = receiver.audience() else {
            return false;
        };

        let mut polled = [
            PollFd::new(self.stream.as_fd(), PollFlags::POLLIN),
            PollFd::new(audience, PollFlags::empty()),
        ];
        poll(&mut polled, PollTimeout::NONE).is_ok() && polled[0].any() == Some(false)
    }

    fn start_input(&mut self) -> io::Result<()> {
        let to = self.stream.try_clone()?;
        let input = self.input.take();

        thread::spawn(move || {
            if send_input(&to, input).is_err() {
                let _ = to.shutdown(Shutdown::Write);
            }
        });
        Ok(())
    }

    fn output(
        &mut self,
        receiver: &mut impl Receiver,
        stream: Stream,
        bytes: &[u8],
    ) -> io::Result<Option<Ended>> {
        if let Some(partial) = &mut self.fleet {
            partial.extend_from_slice(bytes);
            for result in take_results(partial)? {
                receiver.result(result);
            }
            return Ok(None);
        }

        let Err(error) = receiver.output(stream, bytes) else {
            return Ok(None);
        };
        if error.kind() != io::ErrorKind::BrokenPipe {
            return Ok(Some(self.cannot_write(&error)));
        }
        // A write goes on without its audience, and its caller must still learn how it ended.
        if self.committed.is_some() {
            return Ok(None);
        }
        Ok(Some(Ending::done(BROKEN_PIPE).into()))
    }

    fn cannot_write(&self, error: &io::Error) -> Ended {
        let mut message = format!("cannot write the output here: {error}");
        if let Some(id) = self.committed {
            message += &format!("; do not repeat it, but fetch it with corvid-ssh --result {id}");
        }
        Ended {
            id: self.committed,
            ending: Ending::new(Outcome::Unknown, message),
        }
    }

    fn lost_the_broker(&self, error: &io::Error) -> Ended {
        let ending = match self.committed {
            Some(id) => {
                let warning = Ending::do_not_repeat(id);
                let message = format!("{warning}\n  why: lost the broker: {error}");
                Ending::new(Outcome::Unknown, message)
            }
            None => Ending::not_started(format!(
                "lost the broker ({error}); no write was sent, so this is safe to repeat"
            )),
        };
        Ended {
            id: self.committed,
            ending,
        }
    }
}

/// Takes the whole frames off the front of `partial`.
fn take_results(partial: &mut Vec<u8>) -> io::Result<Vec<HostResult>> {
    let mut results = Vec::new();
    while let Some((length, rest)) = partial.split_first_chunk::<4>()
        && let Some(body) = rest.get(..u32::from_be_bytes(*length) as usize)
    {
        results.push(frame::decode(body)?);
        partial.drain(..4 + body.len());
    }
    Ok(results)
}

/// Input that cannot be read to its end is never marked as ended, so nothing runs on a part of it.
fn send_input(mut to: &UnixStream, input: Input) -> io::Result<()> {
    if let Some(mut input) = input {
        let mut buffer = vec![0; CHUNK];
        loop {
            let count = input.read(&mut buffer)?;
            if count == 0 {
                break;
            }
            frame::write(&mut to, &ToBroker::Input(buffer[..count].to_vec().into()))?;
        }
    }
    frame::write(&mut to, &ToBroker::InputEnd)
}
