//! The socket to one `corvid-ssh`: its request, and its input.

use std::io;
use std::time::Duration;

use tokio::io::{BufReader, Interest};
use tokio::net::UnixStream;
use tokio::net::unix::ReadHalf;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::replies::{Replies, WhenLeft};
use crate::broker::calls::Spool;
use crate::broker::calls::job::{Job, Reader};
use crate::core::line::Refusal;
use crate::core::wire::agent::{Patience, Request, ToBroker, ToClient, VERSION};
use crate::core::wire::frame::{self, MAX_FRAME};
use crate::core::wire::{CallId, Ending, Outcome};

/// How long a caller may take over its request, or stay silent in the middle of input that must be
/// complete.
const MAX_SILENCE: Duration = Duration::from_secs(60);

pub struct Caller<'a> {
    from: BufReader<ReadHalf<'a>>,
    live_input: Option<LiveInput>,
    pub to: Replies<'a>,
}

/// Where input goes while its call runs, and how much of it may.
struct LiveInput {
    sender: mpsc::Sender<Vec<u8>>,
    limit: u64,
}

pub type Answer = (Option<CallId>, Ending);

impl<'a> Caller<'a> {
    pub fn new(stream: &'a mut UnixStream) -> Self {
        let (from, to) = stream.split();
        Caller {
            from: BufReader::new(from),
            live_input: None,
            to: Replies::new(to),
        }
    }

    pub async fn request(&mut self) -> io::Result<Request> {
        let read = async {
            match frame::read_async(&mut self.from, 8).await? {
                VERSION => frame::read_async(&mut self.from, MAX_FRAME).await,
                other => Err(io::Error::other(format!(
                    "corvid-ssh speaks protocol {other} and the running broker {VERSION}: after \
                     an upgrade, an operator must restart the broker"
                ))),
            }
        };
        timeout(MAX_SILENCE, read).await?
    }

    pub async fn hung_up(&self) -> io::Error {
        hung_up(self.from.get_ref()).await
    }

    /// All of the caller's input. `expected` is only a hint of its size.
    pub async fn spool(&mut self, limit: u64, expected: u64) -> Result<Spool, Ending> {
        self.to.queue(&ToClient::SendInput);
        self.to.flush().await.map_err(Ending::not_started)?;

        let mut spool = Spool::with_room(expected.min(limit))?;
        while let ToBroker::Input(piece) = self.more_input().await? {
            if (spool.bytes().len() + piece.len()) as u64 > limit {
                let reason = format!("it is over the limit of {limit} bytes");
                return Err(Refusal::new("(input)", reason).into());
            }
            spool.push(&piece)?;
        }
        Ok(spool)
    }

    async fn more_input(&mut self) -> Result<ToBroker, Ending> {
        let read = frame::read_async(&mut self.from, MAX_FRAME);
        let Ok(message) = timeout(MAX_SILENCE, read).await else {
            return Err(Ending::not_started(
                "this call reads standard input, which must be complete first and stayed open: \
                 use -n for none",
            ));
        };
        message.map_err(Ending::not_started)
    }

    /// The caller's input, piece by piece, for as long as it [follows](Self::follow) the call.
    pub fn stream_input(&mut self, limit: u64) -> mpsc::Receiver<Vec<u8>> {
        let (sender, pieces) = mpsc::channel(4);
        self.live_input = Some(LiveInput { sender, limit });
        self.to.queue(&ToClient::SendInput);
        pieces
    }

    pub fn has_live_input(&self) -> bool {
        self.live_input.is_some()
    }

    /// Relays a job's output until it ends, the caller's patience does, or the caller leaves.
    pub async fn follow(&mut self, reader: Reader, patience: Patience) -> io::Result<Answer> {
        let job = reader.job.clone();
        let input = self.live_input.take();
        let when_left = match input {
            Some(_) => WhenLeft::CannotRun,
            None => WhenLeft::CanRun,
        };

        let listen = async {
            if let Some(input) = input {
                input.pass_on(&mut self.from, &job).await?;
            }
            Err(hung_up(self.from.get_ref()).await)
        };
        tokio::select! {
            biased;
            answer = listen => answer,
            ending = self.to.relay(reader, patience, when_left) => Ok((Some(job.id), ending?)),
        }
    }
}

impl LiveInput {
    async fn pass_on(self, from: &mut BufReader<ReadHalf<'_>>, job: &Job) -> io::Result<()> {
        let LiveInput { sender, limit } = self;
        let mut size = 0;

        while let ToBroker::Input(piece) = frame::read_async(from, MAX_FRAME).await? {
            size += piece.len() as u64;
            if size > limit {
                let message = format!(
                    "cancelled: its input passed the profile's max_upload of {limit} bytes"
                );
                job.stop(Ending::new(Outcome::Cancelled, message));
                break;
            }

            tokio::select! {
                _ = sender.send(piece.into_vec()) => {}
                error = hung_up(from.get_ref()) => return Err(error),
            }
        }
        Ok(())
    }
}

/// Waits for the caller to close its end, even with input of its unread.
async fn hung_up(from: &ReadHalf<'_>) -> io::Error {
    match from.ready(Interest::PRIORITY).await {
        Ok(_) => io::ErrorKind::BrokenPipe.into(),
        Err(error) => error,
    }
}
