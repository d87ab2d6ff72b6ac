//! Signing and sending a recorded call, and seeing it to its end.

use std::convert::Infallible;

use tokio::time::{Instant, sleep, timeout_at};

use super::admission::Admission;
use super::authorised::Recorded;
use super::feed::feed;
use super::input::Stdin;
use super::job::Job;
use super::order::Order;
use super::outflow::{Broken, Outflow};
use super::push::Commands;
use super::servers::Servers;
use super::settle;
use crate::broker::transport::{Exchange, GRACE, Session, Stage, plain};
use crate::core::line::Refusal;
use crate::core::policy::Class;
use crate::core::secrets::REDACTED;
use crate::core::wire::audit::Record;
use crate::core::wire::link::{Call, ToGate};
use crate::core::wire::statement::Purpose;
use crate::core::wire::{Ending, Outcome, Stream};

struct Transfer<'a> {
    servers: &'a Servers,
    admission: &'a Admission,
    recorded: Recorded,
    job: &'a Job,
    deadline: Instant,
    stdin: Stdin,
    stdin_bytes: u64,
    outflow: Outflow<'a>,
}

/// Notes the sizes of its input and output in `record`.
pub(super) async fn send(
    servers: &Servers,
    admission: &Admission,
    recorded: Recorded,
    job: &Job,
    order: Order,
    record: &mut Record,
) -> Ending {
    let permit = recorded.call().permit().clone();
    let mut transfer = Transfer {
        servers,
        admission,
        recorded,
        job,
        deadline: Instant::now() + permit.timeout(),
        stdin: order.stdin,
        stdin_bytes: 0,
        outflow: Outflow::new(
            job,
            servers.shown,
            servers.applied.masker(),
            &permit,
            order.masking,
        ),
    };

    let mut ending = transfer.until_ended().await;
    let mut outflow = transfer.outflow;
    outflow.flush().await;

    record.stdin_bytes = transfer.stdin_bytes;
    if outflow.holds_secret() {
        let reason = "the file holds a saved secret, a private key, a token or a password, and a \
                      get never alters bytes";
        return Refusal::new(transfer.recorded.call().line(), reason)
            .hint("--read, which masks it")
            .into();
    }
    record.stdout_bytes = outflow.received(Stream::Stdout);
    record.stderr_bytes = outflow.received(Stream::Stderr);

    let masks = outflow.masks();
    if masks > 0 {
        ending.notices.push(format!(
            "masked: secrets are shown as {REDACTED} (places: {masks})"
        ));
    }

    match job.stop_reason() {
        // Its input was held back. The command may have met the end of that, and failed, before it
        // was stopped.
        Some(stop) if stop.outcome == Outcome::Refused && permit.is_raw() => return stop,
        Some(stop) if ending.outcome == Outcome::Cancelled => ending.message = stop.message,
        _ => {}
    }
    ending
}

impl Transfer<'_> {
    async fn until_ended(&mut self) -> Ending {
        let host = self.recorded.call().host().clone();
        let mut may_repeat = !matches!(self.stdin, Stdin::Streamed(_));

        loop {
            let session = match self.session().await {
                Ok(session) => session,
                Err(ending) => return ending,
            };
            if let Err(refusal) = self.recorded.renew(self.admission) {
                return refusal.into();
            }

            let broken = match self.exchange(&session).await {
                Ok(ending) => return self.servers.heard(&session, &host, ending),
                Err(broken) => broken,
            };
            self.servers.links.discard(&session);

            // A write is never sent twice. Its gate is asked what became of it.
            let call = self.recorded.call();
            if call.permit().class() > Class::Read {
                return settle::lost(self.servers, self.job, call, self.deadline).await;
            }

            match broken {
                // The link had gone stale while it was idle.
                Broken::Lost(_) if may_repeat && self.outflow.total() == 0 => may_repeat = false,
                broken => return self.ending_of_read(broken),
            }
        }
    }

    async fn session(&self) -> Result<Session, Ending> {
        let call = self.recorded.call();
        let opening = self
            .servers
            .links
            .session(call.host(), Stage::of(call.permit()));

        let opened = tokio::select! {
            biased;
            ending = self.job.stopped() => return Err(ending),
            opened = timeout_at(self.deadline, opening) => opened,
        };
        let Ok(opened) = opened else {
            let message = format!(
                "{} did not answer within the role's timeout",
                call.host().name
            );
            return Err(Ending::not_started(message));
        };
        opened.map_err(Ending::not_started)
    }

    async fn exchange(&mut self, session: &Session) -> Result<Ending, Broken> {
        let exchange = self.begin(session);
        let push = Commands::of(self.recorded.call().permit());

        let job = self.job;
        let pass_on_stop = async {
            job.stopped().await;
            exchange.cancel();
            sleep(GRACE).await;
        };
        let input =
            feed::<Infallible>(&exchange, job, push, &mut self.stdin, &mut self.stdin_bytes);

        tokio::select! {
            biased;
            result = self.outflow.receive(&exchange, self.deadline) => result,
            never = input => match never {},
            () = pass_on_stop => Err(Broken::Silent),
        }
    }

    /// This is the one place where an agent's line is signed to run.
    fn begin(&self, session: &Session) -> Exchange {
        let call = self.recorded.call();
        let id = self.job.id;
        let left = self.deadline.saturating_duration_since(Instant::now());

        let mut message = Call::new(
            id,
            call.line(),
            call.permit().class(),
            self.stdin.describe(),
            left,
        );
        message.paths = call.paths();

        match session {
            Session::Gate(link) => {
                if message.class > Class::Read {
                    let purpose = Purpose::to_run(&message);
                    message.signature =
                        self.servers
                            .signer
                            .sign(purpose, call.host(), &link.hello.challenge, id);
                }
                Exchange::Gate(link.begin(id, &ToGate::Call(message)))
            }
            Session::Plain(remote) => {
                Exchange::Plain(plain::start(remote.clone(), call.permit().clone(), message))
            }
        }
    }

    fn ending_of_read(&self, broken: Broken) -> Ending {
        let name = &self.recorded.call().host().name;
        match (broken, self.job.stop_reason()) {
            (Broken::Lost(reason), _) => Ending::new(
                Outcome::Unknown,
                format!("the link to {name} was lost ({reason}); a read is safe to repeat"),
            ),
            (Broken::Silent, Some(stop)) => stop,
            (Broken::Silent, None) => Ending::new(
                Outcome::TimedOut,
                format!("timed out: {name} has stopped answering"),
            ),
        }
    }
}
