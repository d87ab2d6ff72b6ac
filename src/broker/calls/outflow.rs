//! A call's output between the server and its job: bounded, and masked.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::job::Job;
use super::stand_ins::Shown;
use crate::broker::mask::{MaskedStream, Masker, Masking};
use crate::broker::transport::{Event, Exchange, GRACE, wait_awake};
use crate::core::policy::Permit;
use crate::core::wire::{Ending, Outcome, Stream};

/// An unfinished line is released after this long, so that a prompt or a progress line shows.
const FLUSH_AFTER: Duration = Duration::from_millis(500);

pub(super) struct Outflow<'a> {
    job: &'a Job,
    shown: &'a Shown,
    /// It is a file's text, which may be written back.
    is_file: bool,
    masking: Masking,
    /// The gate keeps to this too, but is not trusted to.
    limit: u64,
    stdout: Flow,
    stderr: Flow,
    flush_at: Option<Instant>,
}

struct Flow {
    masked: MaskedStream,
    received: u64,
}

/// Why a call has no ending from its server.
pub(super) enum Broken {
    Lost(String),
    Silent,
}

impl<'a> Outflow<'a> {
    pub fn new(
        job: &'a Job,
        shown: &'a Shown,
        masker: Arc<Masker>,
        permit: &Permit,
        masking: Masking,
    ) -> Self {
        let stdout = match masking {
            Masking::Exact => MaskedStream::of_sure_secrets(masker.clone()),
            _ => MaskedStream::new(masker.clone()),
        };

        Outflow {
            job,
            shown,
            is_file: permit.file().is_some(),
            masking,
            limit: permit.role().limits.output,
            stdout: Flow {
                masked: stdout,
                received: 0,
            },
            stderr: Flow {
                masked: MaskedStream::new(masker),
                received: 0,
            },
            flush_at: None,
        }
    }

    pub async fn receive(
        &mut self,
        exchange: &Exchange,
        deadline: Instant,
    ) -> Result<Ending, Broken> {
        let mut patience = deadline + GRACE;

        loop {
            let (stream, bytes) = match self.next(exchange, patience).await? {
                Event::Output(stream, bytes) => (stream, bytes),
                Event::End(ending) => return Ok(ending),
                Event::Lost(reason) => return Err(Broken::Lost(reason)),
            };

            let bytes = self.past_lead_in(stream, &bytes);
            let room = self.limit - self.total();
            let fits = &bytes[..room.min(bytes.len() as u64) as usize];

            let released = self.mask(stream, fits);
            if self.holds_secret() {
                exchange.cancel();
                return Ok(Ending::done(1));
            }

            // Time spent waiting for a slow reader is not the server's delay.
            let waited_from = Instant::now();
            self.release(stream, released).await;
            patience += waited_from.elapsed();

            if fits.len() < bytes.len() {
                exchange.cancel();
                let limit = self.limit;
                let message =
                    format!("truncated: output passed the role's max_output of {limit} bytes");
                return Ok(Ending::new(Outcome::Truncated, message));
            }
        }
    }

    /// Meanwhile, releases an unfinished line that has been held long enough.
    async fn next(&mut self, exchange: &Exchange, patience: Instant) -> Result<Event, Broken> {
        loop {
            let is_live = matches!(self.masking, Masking::Masked | Masking::Raw);
            let is_holding = self.stdout.masked.is_holding() || self.stderr.masked.is_holding();
            if is_live && is_holding {
                self.flush_at
                    .get_or_insert_with(|| Instant::now() + FLUSH_AFTER);
            } else {
                self.flush_at = None;
            }

            let flush_at = self.flush_at;
            tokio::select! {
                biased;
                event = exchange.next() => return Ok(event),
                () = sleep_until(flush_at.unwrap_or(patience)), if flush_at.is_some() => self.flush().await,
                () = wait_awake(patience) => return Err(Broken::Silent),
            }
        }
    }

    /// The part before a range is read only so that a secret which starts there is known.
    fn past_lead_in<'b>(&mut self, stream: Stream, bytes: &'b [u8]) -> &'b [u8] {
        let (Masking::MaskedAfter(lead_in), Stream::Stdout) = (&mut self.masking, stream) else {
            return bytes;
        };

        let (seen, goes_on) = lead_in.cut(bytes);
        self.stdout.masked.skip(seen);
        if !goes_on {
            self.masking = Masking::Masked;
        }
        &bytes[seen.len()..]
    }

    /// Gives what can be released now.
    fn mask(&mut self, stream: Stream, bytes: &[u8]) -> Vec<u8> {
        let masking = self.masking;
        let flow = self.flow(stream);
        flow.received += bytes.len() as u64;

        let released = match (masking, stream) {
            (Masking::Unmasked, _) | (Masking::Raw, Stream::Stdout) => bytes.to_vec(),
            _ => flow.masked.push(bytes),
        };
        if !released.is_empty() {
            self.flush_at = None;
        }
        released
    }

    pub async fn flush(&mut self) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            let released = self.flow(stream).masked.flush_with(&[]);
            if !self.holds_secret() {
                self.release(stream, released).await;
            }
        }
    }

    async fn release(&self, stream: Stream, bytes: Vec<u8>) {
        if matches!(self.masking, Masking::Masked | Masking::MaskedAfter(_)) {
            self.shown.remember_secrets(&bytes);
            if self.is_file && str::from_utf8(&bytes).is_err() {
                self.shown.remember_bytes(&bytes);
            }
        }
        self.job.push(stream, bytes).await;
    }

    /// A copy must be exact, so one that would need a mask is not given at all.
    pub fn holds_secret(&self) -> bool {
        self.masking == Masking::Exact && self.stdout.masked.masks > 0
    }

    pub fn masks(&self) -> usize {
        self.stdout.masked.masks + self.stderr.masked.masks
    }

    pub fn received(&self, stream: Stream) -> u64 {
        match stream {
            Stream::Stdout => self.stdout.received,
            Stream::Stderr => self.stderr.received,
        }
    }

    pub fn total(&self) -> u64 {
        self.stdout.received + self.stderr.received
    }

    fn flow(&mut self, stream: Stream) -> &mut Flow {
        match stream {
            Stream::Stdout => &mut self.stdout,
            Stream::Stderr => &mut self.stderr,
        }
    }
}
