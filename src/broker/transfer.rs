//! Sending a call over its link, and bringing its output back masked.

use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout_at};

use super::Broker;
use super::config::Host;
use super::input::Stdin;
use super::job::Job;
use super::link::{Event, Exchange, Link};
use super::mask::MaskedStream;
use super::order::Filter;
use super::pipeline::Call;
use super::push::Commands;
use super::stand_ins::Shown;
use crate::core::line::Refusal;
use crate::core::policy::{Class, Permit};
use crate::core::secrets::REDACTED;
use crate::core::wire::link::{self, ToGate};
use crate::core::wire::statement::Purpose;
use crate::core::wire::{CHUNK, Ending, Outcome, Stream};

/// How long past the deadline, or past a cancel, the gate may take to report.
const GRACE: Duration = Duration::from_secs(4);
/// An unfinished line is released after this long, so that a prompt or a progress line shows.
const FLUSH_AFTER: Duration = Duration::from_millis(500);

/// A call's output between the link and its job.
struct Outflow<'a> {
    job: &'a Job,
    shown: &'a Shown,
    /// It is a file's text, which may be written back.
    is_file: bool,
    streams: [(MaskedStream, u64); 2],
    limit: u64,
    filter: Filter,
}

enum Broken {
    Lost(String),
    Silent,
}

impl Broker {
    pub(super) async fn transfer(&'static self, call: &mut Call, deadline: Instant) -> Ending {
        let (job, masker) = (call.job.clone(), self.store.borrow().masker.clone());
        let mut streams = [(); 2].map(|()| (MaskedStream::new(masker.clone()), 0));
        if call.filter == Filter::Exact {
            streams[0].0 = MaskedStream::of_sure_secrets(masker);
        }
        let mut outflow = Outflow {
            job: &job,
            shown: &self.shown,
            is_file: call.permit.file().is_some(),
            streams,
            limit: call.permit.role().limits.output,
            filter: call.filter,
        };
        let mut ending = self.send(call, &mut outflow, deadline).await;
        outflow.flush().await;
        if outflow.holds_secret() {
            return Refusal::new(
                &call.line,
                "the file holds a saved secret, a private key, a token or a password, and a get never alters bytes",
            )
            .hint("--read, which masks it")
            .into();
        }
        let [(stdout, stdout_bytes), (stderr, stderr_bytes)] = outflow.streams;
        (call.record.stdout_bytes, call.record.stderr_bytes) = (stdout_bytes, stderr_bytes);
        if let masks @ 1.. = stdout.masks + stderr.masks {
            ending.notices.push(format!(
                "masked: secrets are shown as {REDACTED} (places: {masks})"
            ));
        }
        let stop = job.state.borrow().stop.clone();
        match stop {
            // Its input was held back. The command may have met the end of that, and failed, before it was stopped.
            Some(stop) if stop.outcome == Outcome::Refused && call.permit.is_raw() => return stop,
            Some(stop) if ending.outcome == Outcome::Cancelled => ending.message = stop.message,
            _ => {}
        }
        ending
    }

    async fn send(
        &'static self,
        call: &mut Call,
        outflow: &mut Outflow<'_>,
        deadline: Instant,
    ) -> Ending {
        let (job, class) = (call.job.clone(), call.permit.class());
        let mut may_retry = !matches!(call.stdin, Stdin::Streamed(_));
        loop {
            let link = tokio::select! {
                biased;
                ending = job.stopped() => return ending,
                link = timeout_at(deadline, self.link(&job.host, call.permit.needs_root())) => link,
            };
            let link = match link {
                Ok(Ok(link)) => link,
                Ok(Err(message)) => return Ending::not_started(message),
                Err(_) => {
                    return Ending::not_started(format!(
                        "{} did not answer within the role's timeout",
                        job.host.name
                    ));
                }
            };
            let broken = match self.exchange(&link, call, outflow, deadline).await {
                Ok(ending) => return self.annotate(&link, &job.host, &call.permit, ending),
                Err(broken) => broken,
            };
            self.pool.discard(&link);
            match broken {
                _ if class > Class::Read => {
                    return self
                        .settle_lost(&job, call.permit.needs_root(), deadline)
                        .await;
                }
                // The link had gone stale while it was idle, and a read can be asked again.
                Broken::Lost(_) if may_retry && outflow.total() == 0 => may_retry = false,
                Broken::Lost(reason) => {
                    return Ending::new(
                        Outcome::Unknown,
                        format!(
                            "the link to {} was lost ({reason}); a read is safe to repeat",
                            job.host.name
                        ),
                    );
                }
                Broken::Silent if job.state.borrow().stop.is_some() => return job.stopped().await,
                Broken::Silent => {
                    return Ending::new(
                        Outcome::TimedOut,
                        format!("timed out: {} has stopped answering", job.host.name),
                    );
                }
            }
        }
    }

    async fn exchange(
        &self,
        link: &Rc<Link>,
        call: &mut Call,
        outflow: &mut Outflow<'_>,
        deadline: Instant,
    ) -> Result<Ending, Broken> {
        let job = outflow.job;
        let left = deadline.saturating_duration_since(Instant::now());
        let mut message = link::Call::new(
            job.id,
            &call.line,
            call.permit.class(),
            call.stdin.describe(),
            left,
        );
        message.paths = call.paths;
        if message.class > Class::Read {
            message.signature = self.sign(Purpose::to_run(&message), &job.host, link, job.id);
        }

        let exchange = link.begin(job.id, &ToGate::Call(message));
        let cancel = async {
            job.stopped().await;
            exchange.cancel();
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! {
            biased;
            result = outflow.receive(&exchange, deadline) => result,
            () = feed(&exchange, job, Commands::of(&call.permit), &mut call.stdin, &mut call.record.stdin_bytes) => Err(Broken::Silent),
            () = cancel => Err(Broken::Silent),
        }
    }

    pub(super) fn annotate(
        &self,
        link: &Link,
        host: &Host,
        permit: &Permit,
        mut ending: Ending,
    ) -> Ending {
        self.pool.note_reached(host);
        // Only the broker makes a call wait, so these would be a gate's lie.
        if matches!(
            ending.outcome,
            Outcome::Waiting | Outcome::Running | Outcome::Denied
        ) {
            ending.outcome = Outcome::Unknown;
        }
        let role = permit.role();
        if ending.outcome == Outcome::Refused
            && link
                .role_digest
                .borrow()
                .as_ref()
                .is_some_and(|digest| *digest != role.digest())
        {
            ending.notices.push(format!(
                "the server's copy of role {} differs from the applied one: an operator should run corvid-admin enrol",
                role.name
            ));
        }
        ending
    }
}

/// Sends the input, and then waits for ever.
async fn feed(
    exchange: &Exchange,
    job: &Job,
    mut push: Option<Commands>,
    stdin: &mut Stdin,
    sent: &mut u64,
) {
    match stdin {
        Stdin::None => return pending().await,
        Stdin::Spooled(spool) => {
            if let Some(Err(reason)) = push.map(|mut push| push.take(&spool.bytes)) {
                return refuse_push(job, &reason).await;
            }
            for piece in spool.bytes.chunks(CHUNK) {
                exchange.send_input(piece).await;
                *sent += piece.len() as u64;
                job.update(|state| state.sent = *sent);
            }
        }
        Stdin::Streamed(pieces) => {
            while let Some(mut piece) = pieces.recv().await {
                if let Some(commands) = &mut push {
                    match commands.take(&piece) {
                        Ok(None) => continue,
                        Ok(Some(whole)) => piece = whole,
                        Err(reason) => return refuse_push(job, &reason).await,
                    }
                    push = None;
                }

                *sent += piece.len() as u64;
                exchange.send_input(&piece).await;
            }
        }
    }
    exchange.end_input();
    pending().await
}

async fn refuse_push(job: &Job, reason: &str) {
    job.stop(Refusal::new("(the push)", reason).into());
    pending().await
}

impl Outflow<'_> {
    async fn receive(&mut self, exchange: &Exchange, deadline: Instant) -> Result<Ending, Broken> {
        // Time spent waiting for a slow reader is not the gate's delay.
        let mut patience = deadline + GRACE;
        let mut flush_at = None;
        loop {
            let is_holding = matches!(self.filter, Filter::Masked | Filter::Raw)
                && self.streams.iter().any(|(stream, _)| stream.is_holding());
            flush_at = is_holding.then(|| flush_at.unwrap_or_else(|| Instant::now() + FLUSH_AFTER));
            let event = tokio::select! {
                biased;
                event = exchange.next() => event,
                () = sleep_until(flush_at.unwrap_or(patience)), if is_holding => {
                    self.flush().await;
                    continue;
                }
                () = wait_awake(patience) => return Err(Broken::Silent),
            };
            let (stream, bytes) = match event {
                Event::Output(stream, bytes) => (stream, bytes),
                Event::End(ending) => return Ok(ending),
                Event::Lost(reason) => return Err(Broken::Lost(reason)),
            };
            let bytes = self.past_lead_in(stream, &bytes);
            let fits = &bytes[..(self.limit - self.total()).min(bytes.len() as u64) as usize];
            let (masked, count) = &mut self.streams[stream as usize];
            *count += fits.len() as u64;
            let passes = matches!(
                (self.filter, stream),
                (Filter::None, _) | (Filter::Raw, Stream::Stdout)
            );
            let (released, waited_from) = (
                if passes {
                    fits.to_vec()
                } else {
                    masked.push(fits, false)
                },
                Instant::now(),
            );
            if self.holds_secret() {
                exchange.cancel();
                return Ok(Ending::done(1));
            }
            flush_at = flush_at.filter(|_| released.is_empty());
            self.release(stream, released).await;
            patience += waited_from.elapsed();
            if fits.len() < bytes.len() {
                exchange.cancel();
                return Ok(Ending::new(
                    Outcome::Truncated,
                    format!(
                        "truncated: output passed the role's max_output of {} bytes",
                        self.limit
                    ),
                ));
            }
        }
    }

    async fn flush(&mut self) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            let released = self.streams[stream as usize].0.push(&[], true);
            if !self.holds_secret() {
                self.release(stream, released).await;
            }
        }
    }

    async fn release(&self, stream: Stream, bytes: Vec<u8>) {
        let is_text = matches!(self.filter, Filter::Masked | Filter::MaskedAfter(_));
        if is_text {
            self.shown.remember_secrets(&bytes);
        }
        if is_text && self.is_file && str::from_utf8(&bytes).is_err() {
            self.shown.remember_bytes(&bytes);
        }
        self.job.push(stream, bytes).await;
    }

    fn past_lead_in<'b>(&mut self, stream: Stream, bytes: &'b [u8]) -> &'b [u8] {
        let (Filter::MaskedAfter(lead_in), Stream::Stdout) = (&mut self.filter, stream) else {
            return bytes;
        };
        let (seen, goes_on) = lead_in.cut(bytes);
        self.streams[0].0.skip(seen);
        self.filter = if goes_on { self.filter } else { Filter::Masked };
        &bytes[seen.len()..]
    }

    fn holds_secret(&self) -> bool {
        self.filter == Filter::Exact && self.streams[0].0.masks > 0
    }

    fn total(&self) -> u64 {
        self.streams.iter().map(|(_, count)| count).sum()
    }
}

/// Waits for `deadline`. If this process was stopped past it, as on a laptop that sleeps, what the server sent
/// meanwhile is still on its way through the connection, and gets time to arrive.
pub async fn wait_awake(deadline: Instant) {
    sleep_until(deadline).await;
    if deadline.elapsed() > Duration::from_secs(1) {
        tokio::time::sleep(GRACE).await;
    }
}
