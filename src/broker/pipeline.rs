//! The one path that every call takes: judge, approve, record, send, mask, record.

use std::rc::Rc;

use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio::time::Instant;

use super::Broker;
use super::admission::judge_for;
use super::approvals::Ticket;
use super::config::{Host, Profile};
use super::job::{Job, MAX_LIVE_PER_PROFILE, Reader};
use super::mask::REDACTED;
use crate::line::Refusal;
use crate::policy::{Class, Permit};
use crate::wire::agent::Destination;
use crate::wire::audit::{Decision, Event, Record};
use crate::wire::link::Input;
use crate::wire::operator::Pending;
use crate::wire::{CallId, Ending, Outcome, timestamp};

/// A call that the policy allows, before its input is known.
pub struct Admitted {
    pub profile: Rc<Profile>,
    pub host: Rc<Host>,
    pub permit: Permit,
    /// The templates that need the operator. Empty if it may run at once.
    pub asking: Vec<String>,
    grants: Vec<CallId>,
}

pub enum Stdin {
    None,
    Streamed(mpsc::Receiver<Vec<u8>>),
    /// Complete before anyone is asked, so that what is approved is what is sent.
    Spooled(Vec<u8>, [u8; 32]),
}

/// A call on its way through the pipeline.
pub struct Call {
    pub job: Rc<Job>,
    pub line: String,
    pub permit: Permit,
    pub stdin: Stdin,
    pub record: Record,
}

impl Broker {
    /// Judges a line, and notes what is learnt on the way in `record`. It sends and counts nothing.
    pub(super) fn admit(
        &self,
        profile: &Profile,
        to: &Destination,
        line: &str,
        record: &mut Record,
    ) -> Result<Admitted, Ending> {
        let host = self.policy().find(profile, to)?;
        record.host = Some(host.name.clone());
        let (profile, host) = self.still_allowed(profile, &host)?;
        let permit = judge_for(&profile, &host, line)?;
        (record.class, record.template, record.sudo) = (Some(permit.class()), permit.templates(), permit.needs_root());
        self.store.borrow().login(&host).map_err(Ending::not_started)?;
        let (asking, grants) = self.approvals.asking(&profile, &host, &permit);
        Ok(Admitted { profile, host, permit, asking, grants })
    }

    /// Gives an admitted call a job, or the job of the same call if that is already waiting.
    pub(super) fn enter(
        &'static self,
        admitted: Admitted,
        id: CallId,
        line: &str,
        stdin: Stdin,
        may_leave: bool,
        record: &mut Record,
    ) -> Result<(Reader, Option<Start>), Ending> {
        let Admitted { profile, host, permit, asking, grants } = admitted;
        let asks = !asking.is_empty();
        if let Some(job) = self.approvals.twin(&profile, &host, line, stdin.describe()).filter(|_| asks) {
            return Ok((job.follow(), None));
        }
        let own = |job: &Job| job.profile.name == profile.name;
        let (count, most, kind) = match asks {
            true => (
                self.jobs.count_live(|job| own(job) && job.state.borrow().waiting),
                profile.max_waiting,
                "waiting for approval",
            ),
            false => (self.jobs.count_live(own), MAX_LIVE_PER_PROFILE, "under way"),
        };
        if count >= most {
            let reason = format!("profile {} already has {most} calls {kind}", profile.name);
            return Err(Refusal::new(line, reason).hint("wait for one to end, or corvid-ssh --cancel ID").into());
        }
        self.rates.admit(&profile, &host)?;
        record.decision = Some(if asks { Decision::Ask } else { Decision::Allow });
        record.approved_by = grants.first().filter(|_| !asks).map(|grant| format!("grant {grant}"));
        if asks {
            self.record(Record { event: Event::Wait, outcome: Some(Outcome::Waiting), ..record.clone() })
                .map_err(Ending::not_started)?;
        }
        let job = self.jobs.add(id, profile, host, may_leave || asks || permit.class() > Class::Read);
        let call = Call { job: job.clone(), line: line.into(), permit, stdin, record: record.clone() };
        let ticket = asks.then(|| self.ask(&call, asking));
        Ok((job.follow(), Some(Start { broker: self, call: Some((call, ticket)) })))
    }

    fn ask(&'static self, call: &Call, asking: Vec<String>) -> Ticket {
        let view = Pending {
            id: call.job.id,
            time: timestamp(),
            expires_in: self.policy().approval_timeout.as_secs(),
            profile: call.job.profile.name.clone(),
            task: call.record.task.clone(),
            host: call.job.host.name.clone(),
            class: call.permit.class(),
            line: call.line.clone(),
            argv: call.permit.argv(),
            template: call.permit.templates(),
            details: call.stdin.details(),
        };
        self.notify(&view);
        self.approvals.enter(&call.job, view, call.stdin.describe(), asking)
    }

    async fn run(&self, mut call: Call, ticket: Option<Ticket>) {
        let mut began = Instant::now();
        let ran = async {
            if let Some(ticket) = ticket {
                let heard = self.approvals.hear(&call.job, ticket).await;
                call.record.decision = Some(if heard.is_ok() { Decision::Approve } else { Decision::Deny });
                call.record.approved_by = Some(heard?);
                began = Instant::now();
            }
            call.permit = self.judge_afresh(&call)?;
            let deadline = began + call.permit.timeout();
            self.record(Record { event: Event::Start, ..call.record.clone() }).map_err(Ending::not_started)?;
            Ok(self.transfer(&mut call, deadline).await)
        };
        let ending = ran.await.unwrap_or_else(|ending| ending);
        call.record.duration_ms = began.elapsed().as_millis() as u64;
        if call.job.is_held {
            return call.job.finish(self.conclude(call.record, ending));
        }
        // A read's start is on record, so its caller is answered first.
        call.job.finish(self.masked(&call.record, ending.clone()));
        self.jobs.remove(call.job.id);
        tokio::task::yield_now().await;
        self.conclude(call.record, ending);
    }

    /// The policy may have changed while the call waited, or while its input arrived.
    fn judge_afresh(&self, call: &Call) -> Result<Permit, Refusal> {
        let (profile, host) = self.still_allowed(&call.job.profile, &call.job.host)?;
        let permit = judge_for(&profile, &host, &call.line)?;
        let is_cleared = call.record.decision == Some(Decision::Approve)
            || self.approvals.asking(&profile, &host, &permit).0.is_empty();
        if !is_cleared || permit.class() > call.permit.class() || permit.templates() != call.permit.templates() {
            return Err(
                Refusal::new(&call.line, "the policy changed before this call could start").hint("send it again")
            );
        }
        Ok(permit)
    }

    fn masked(&self, record: &Record, mut ending: Ending) -> Ending {
        if ending.outcome == Outcome::Refused && record.line.contains(REDACTED) {
            // A refusal quotes a part of the line, and a part of a secret is not recognised.
            ending.message = ending.message.map(|message| without_quotations(&message));
        }
        for text in ending.notices.iter_mut().chain(&mut ending.message) {
            *text = self.mask(text);
        }
        ending
    }

    /// Records how a call ended, and returns the ending as its caller may see it.
    pub(super) fn conclude(&self, mut record: Record, ending: Ending) -> Ending {
        let mut ending = self.masked(&record, ending);
        (record.event, record.outcome, record.exit) = (Event::End, Some(ending.outcome), Some(ending.exit_code()));
        record.decision = record.decision.filter(|_| ending.outcome != Outcome::Refused).or(Some(Decision::Refuse));
        let clipped = |text: &String| text.chars().take(2000).collect();
        (record.reason, record.confinement) =
            (ending.message.as_ref().map(clipped), ending.confinement.as_ref().map(clipped));
        if let Err(error) = self.record(record) {
            ending.notices.push(format!("this call's end could not be recorded: {error}"));
        }
        ending
    }
}

/// A refusal without its word, and without the `(in WORD)` that ends a reason.
fn without_quotations(refusal: &str) -> String {
    let rest = refusal.lines().skip(1).map(|line| line.split(" (in ").next().unwrap_or(line));
    [format!("refused: {REDACTED}").as_str()].into_iter().chain(rest).collect::<Vec<_>>().join("\n")
}

/// Starts a call when it is dropped, which lets its caller be told the id before anything is sent.
pub struct Start {
    broker: &'static Broker,
    call: Option<(Call, Option<Ticket>)>,
}

impl Drop for Start {
    fn drop(&mut self) {
        self.call.take().into_iter().for_each(|(call, ticket)| drop(spawn_local(self.broker.run(call, ticket))));
    }
}

impl Stdin {
    pub fn spooled(bytes: Vec<u8>) -> Stdin {
        let sha256 = Sha256::digest(&bytes).into();
        Stdin::Spooled(bytes, sha256)
    }

    pub fn describe(&self) -> Input {
        match self {
            Stdin::None => Input::None,
            Stdin::Streamed(_) => Input::Streamed,
            Stdin::Spooled(bytes, sha256) => Input::Hashed { length: bytes.len() as u64, sha256: *sha256 },
        }
    }

    fn details(&self) -> Vec<String> {
        let Stdin::Spooled(bytes, sha256) = self else { return Vec::new() };
        let (start, hash) =
            (String::from_utf8_lossy(&bytes[..bytes.len().min(2000)]), data_encoding::HEXLOWER.encode(sha256));
        let mut details = vec![format!("input: {} bytes, sha256 {hash}", bytes.len())];
        details.extend(start.lines().take(20).map(|line| format!("| {line}")));
        details.extend((bytes.len() > 2000 || start.lines().count() > 20).then(|| "(the input goes on)".into()));
        details
    }
}
