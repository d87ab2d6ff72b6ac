//! What goes back to one `corvid-ssh`: a job's output and progress, for as long as it will wait.

use std::future::pending;
use std::io;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::unix::WriteHalf;
use tokio::time::{Instant, sleep_until};

use crate::broker::calls::Breadth;
use crate::broker::calls::job::{Job, Reader};
use crate::core::wire::agent::{Patience, ToClient};
use crate::core::wire::{CHUNK, CallId, Ending, Outcome, Stream, frame};

const PROGRESS_STEP: u64 = 1 << 20;

/// Messages are gathered, so that a short call's output and end leave in one write.
pub struct Replies<'a> {
    to: WriteHalf<'a>,
    queued: Vec<u8>,
}

/// What a call can do once its caller has left.
#[derive(Clone, Copy, PartialEq)]
pub enum WhenLeft {
    CanRun,
    /// It reads its caller's input as it runs.
    CannotRun,
}

impl<'a> Replies<'a> {
    pub fn new(to: WriteHalf<'a>) -> Self {
        Replies {
            to,
            queued: Vec::new(),
        }
    }

    pub async fn relay(
        &mut self,
        reader: Reader,
        patience: Patience,
        when_left: WhenLeft,
    ) -> io::Result<Ending> {
        let job = reader.job.clone();
        let began = Instant::now();
        let mut has_said_it_waits = false;
        let mut sent = 0;

        // A caller that may leave gets the output in one piece at the end, so that `--result`
        // repeats none of it.
        let mut reader = patience.for_running.is_none().then_some(reader);
        if job.breadth == Breadth::Fleet {
            self.queue(&ToClient::Fleet);
        }

        loop {
            if reader.is_none() && job.has_ended() {
                reader = Some(job.follow());
            }
            if let Some(reader) = &reader
                && let Some(ending) = reader.take(|stream, bytes| self.output(stream, bytes))
            {
                return Ok(ending);
            }

            let leave_at = time_to_stay(&job, patience, when_left).map(|time| began + time);
            if !job.has_ended() && leave_at.is_some_and(|at| at <= Instant::now()) {
                return Ok(self.leave(&job, patience, when_left));
            }

            let was_waiting = job.is_waiting();
            if was_waiting && !has_said_it_waits {
                has_said_it_waits = true;
                self.say_it_waits(job.id, when_left);
            }
            if job.sent() >= sent + PROGRESS_STEP {
                sent = job.sent();
                self.queue(&ToClient::Sent(sent));
            }
            self.flush().await?;

            let has_news = |job: &Job| {
                job.has_ended()
                    || job.is_waiting() != was_waiting
                    || job.sent() >= sent + PROGRESS_STEP
                    || reader.as_ref().is_some_and(Reader::has_news)
            };
            tokio::select! {
                biased;
                () = job.until(has_news) => {}
                () = reach(leave_at) => {}
            }
        }
    }

    /// What the caller is told of a job that has not ended.
    fn leave(&mut self, job: &Job, patience: Patience, when_left: WhenLeft) -> Ending {
        let id = job.id;
        let fetch =
            format!("call {id}. Do not send it again; fetch it with: corvid-ssh --result {id}");

        if job.is_waiting() {
            return match when_left {
                WhenLeft::CanRun => {
                    Ending::new(Outcome::Waiting, format!("waiting for approval: {fetch}"))
                }
                WhenLeft::CannotRun => {
                    Ending::not_started("nobody approved it within --wait, so it was withdrawn")
                }
            };
        }

        let mut ending = Ending::new(Outcome::Running, format!("running: {fetch}"));
        if patience.peeks {
            let before = self.queued.len();
            job.peek(|stream, bytes| self.output(stream, bytes));
            if self.queued.len() > before {
                let notice = "this is the output so far, and the final result repeats it";
                ending.notices.push(notice.into());
            }
        }
        ending
    }

    fn say_it_waits(&mut self, id: CallId, when_left: WhenLeft) {
        let message = format!("waiting for the operator: corvid-admin approve {id}");
        match when_left {
            WhenLeft::CanRun => self.queue(&ToClient::Progress(message)),
            WhenLeft::CannotRun => self.output(
                Stream::Stderr,
                format!("corvid-ssh: {message}\n").as_bytes(),
            ),
        }
    }

    pub fn print(&mut self, text: &str) {
        for chunk in text.as_bytes().chunks(CHUNK) {
            self.output(Stream::Stdout, chunk);
        }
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

/// None is until the end.
fn time_to_stay(job: &Job, patience: Patience, when_left: WhenLeft) -> Option<Duration> {
    if !job.is_waiting() {
        return Some(Duration::from_secs(patience.for_running?.into()));
    }

    // Leaving at once would withdraw it before anyone could approve.
    if patience.for_approval == 0 && when_left == WhenLeft::CannotRun {
        return None;
    }
    Some(Duration::from_secs(patience.for_approval.into()))
}

async fn reach(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => pending().await,
    }
}
