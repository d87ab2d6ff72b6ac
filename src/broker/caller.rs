//! The socket to one `corvid-ssh`: its request and input, and a job's output on the way back.

use std::future::pending;
use std::io;
use std::time::Duration;

use tokio::io::{AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;
use tokio::net::unix::{ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use super::input::Spool;
use super::job::{Job, Reader};
use crate::core::line::Refusal;
use crate::core::wire::agent::{Patience, Request, ToBroker, ToClient, VERSION};
use crate::core::wire::frame::{self, MAX_FRAME};
use crate::core::wire::{CHUNK, CallId, Ending, Outcome, Stream};

/// How long a caller may take over its request, or stay silent in the middle of input that must be complete.
const PATIENCE: Duration = Duration::from_secs(60);

const PROGRESS_STEP: u64 = 1 << 20;

pub struct Caller<'a> {
    from: BufReader<ReadHalf<'a>>,
    pub to: Replies<'a>,
}

/// Messages are gathered, so that a short call's output and end leave in one write.
pub struct Replies<'a> {
    to: WriteHalf<'a>,
    queued: Vec<u8>,
}

/// Where input goes while its call runs, and how much of it may.
pub struct LiveInput {
    pub sender: mpsc::Sender<Vec<u8>>,
    pub limit: u64,
}

pub type Answer = (Option<CallId>, Ending);

impl<'a> Caller<'a> {
    pub fn new(stream: &'a mut UnixStream) -> Self {
        let (from, to) = stream.split();
        Caller {
            from: BufReader::new(from),
            to: Replies {
                to,
                queued: Vec::new(),
            },
        }
    }

    pub async fn request(&mut self) -> io::Result<Request> {
        let read = async {
            match frame::read_async(&mut self.from, 8).await? {
                VERSION => frame::read_async(&mut self.from, MAX_FRAME).await,
                other => Err(io::Error::other(format!(
                    "corvid-ssh speaks protocol {other} and the running broker {VERSION}: after an upgrade, an operator must restart the broker"
                ))),
            }
        };
        timeout(PATIENCE, read).await?
    }

    pub async fn hung_up(&self) -> io::Error {
        hung_up(self.from.get_ref()).await
    }

    /// All of the caller's input. `expected` is only a hint of its size.
    pub async fn spool(&mut self, limit: u64, expected: u64) -> Result<Spool, Ending> {
        self.to.queue(&ToClient::SendInput);
        self.to.flush().await.map_err(Ending::not_started)?;
        let mut spool = Spool::with_room(expected.min(limit))?;
        loop {
            let open = |_| {
                Ending::not_started(
                    "this call reads standard input, which must be complete first and stayed open: use -n for none",
                )
            };
            match timeout(PATIENCE, frame::read_async(&mut self.from, MAX_FRAME))
                .await
                .map_err(open)?
                .map_err(Ending::not_started)?
            {
                ToBroker::Input(piece) if (spool.bytes.len() + piece.len()) as u64 <= limit => {
                    spool.push(&piece)?
                }
                ToBroker::Input(_) => {
                    return Err(Refusal::new(
                        "(input)",
                        format!("it is over the limit of {limit} bytes"),
                    )
                    .into());
                }
                ToBroker::InputEnd => return Ok(spool),
            }
        }
    }

    /// Relays a job's output until it ends, the caller's patience does, or the caller leaves.
    pub async fn follow(
        &mut self,
        reader: Reader,
        patience: Patience,
        input: Option<LiveInput>,
    ) -> io::Result<Answer> {
        let (Caller { from, to }, job, converses) = (self, reader.job.clone(), input.is_some());
        let listen = async {
            if let Some(LiveInput { sender, limit }) = input {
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
            }
            Err(hung_up(from.get_ref()).await)
        };
        tokio::select! {
            biased;
            answer = listen => answer,
            ending = to.relay(reader, patience, converses) => Ok((Some(job.id), ending?)),
        }
    }
}

/// Waits for the caller to close its end, even with input of its unread.
async fn hung_up(from: &ReadHalf<'_>) -> io::Error {
    from.ready(Interest::PRIORITY)
        .await
        .err()
        .unwrap_or_else(|| io::ErrorKind::BrokenPipe.into())
}

impl Replies<'_> {
    /// A call that `converses` reads its caller's input as it runs, so it cannot run once they have left.
    async fn relay(
        &mut self,
        reader: Reader,
        patience: Patience,
        converses: bool,
    ) -> io::Result<Ending> {
        let (job, began) = (reader.job.clone(), Instant::now());
        let (id, mut announced, mut sent) = (job.id, false, 0);
        let for_approval = Some(patience.for_approval).filter(|&seconds| seconds > 0 || !converses);
        // A caller that may leave gets the output in one piece at the end, so that `--result` repeats none of it.
        let mut reader = patience.for_running.is_none().then_some(reader);
        if !job.fleet.is_empty() {
            self.queue(&ToClient::Fleet);
        }
        loop {
            let waiting = job.state.borrow().waiting;
            let limit = if waiting {
                for_approval
            } else {
                patience.for_running
            };
            let leave_at = limit.map(|seconds| began + Duration::from_secs(seconds.into()));
            reader = reader.or_else(|| job.has_ended().then(|| job.follow()));
            if let Some(ending) = reader
                .as_ref()
                .and_then(|reader| reader.take(|to, bytes| self.output(to, bytes)))
            {
                return Ok(ending);
            }
            if !job.has_ended() && leave_at.is_some_and(|at| at <= Instant::now()) {
                let fetch = format!(
                    "call {id}. Do not send it again; fetch it with: corvid-ssh --result {id}"
                );
                return Ok(match waiting {
                    true if converses => {
                        Ending::not_started("nobody approved it within --wait, so it was withdrawn")
                    }
                    true => Ending::new(Outcome::Waiting, format!("waiting for approval: {fetch}")),
                    false => {
                        let notices = if patience.peeks {
                            self.output_so_far(&job)
                        } else {
                            Vec::new()
                        };
                        Ending {
                            notices,
                            ..Ending::new(Outcome::Running, format!("running: {fetch}"))
                        }
                    }
                });
            }
            if waiting && !std::mem::replace(&mut announced, true) {
                let message = format!("waiting for the operator: corvid-admin approve {id}");
                match converses {
                    true => self.output(
                        Stream::Stderr,
                        format!("corvid-ssh: {message}\n").as_bytes(),
                    ),
                    false => self.queue(&ToClient::Progress(message)),
                }
            }
            if job.state.borrow().sent >= sent + PROGRESS_STEP {
                sent = job.state.borrow().sent;
                self.queue(&ToClient::Sent(sent));
            }
            self.flush().await?;
            tokio::select! {
                biased;
                () = async { if let Some(reader) = &reader { reader.news(waiting).await } else { pending().await } } => {}
                () = job.until(|state| state.ending.is_some() || state.waiting != waiting || state.sent >= sent + PROGRESS_STEP) => {}
                () = async { if let Some(at) = leave_at { sleep_until(at).await } else { pending().await } } => {}
            }
        }
    }

    /// Gives the notice that goes with it.
    fn output_so_far(&mut self, job: &Job) -> Vec<String> {
        let before = self.queued.len();
        job.peek(|stream, bytes| self.output(stream, bytes));
        let notice = "this is the output so far, and the final result repeats it";
        Vec::from_iter((self.queued.len() > before).then(|| notice.into()))
    }

    pub fn print(&mut self, text: &str) {
        text.as_bytes()
            .chunks(CHUNK)
            .for_each(|chunk| self.output(Stream::Stdout, chunk));
    }

    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        self.queue(&ToClient::Output(stream, bytes.to_vec().into()));
    }

    pub fn queue(&mut self, message: &ToClient) {
        frame::encode_onto(&mut self.queued, message);
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        self.to.write_all(&self.queued).await?;
        self.queued.clear();
        Ok(())
    }
}
