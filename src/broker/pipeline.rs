//! The one path that every call takes: judge, approve, record, send, mask, record.

use std::pin::Pin;
use std::rc::Rc;

use tokio::task::spawn_local;
use tokio::time::Instant;

use super::Broker;
use super::admission::judge_for;
use super::approvals::Ticket;
use super::config::{Host, Profile};
use super::input::Stdin;
use super::job::{Job, MAX_LIVE_PER_PROFILE, Reader};
use super::mask::REDACTED;
use crate::line::Refusal;
use crate::policy::file::Part;
use crate::policy::{Class, Permit};
use crate::wire::agent::Destination;
use crate::wire::audit::{Decision, Event, Record};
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

/// What is to be done with an admitted line.
#[derive(Default)]
pub struct Order {
    pub line: String,
    pub stdin: Stdin,
    pub filter: Filter,
    /// What the operator is shown beside the line, in place of the start of its input.
    pub details: Option<Vec<String>>,
    /// Its caller may leave, and fetch the result later.
    pub may_leave: bool,
    /// Set for a part of a larger call, which is not asked about again.
    pub approved_by: Option<String>,
}

impl Order {
    /// Whether its result is kept for its caller to fetch later.
    pub fn is_held(&self, asks: bool, class: Class) -> bool {
        self.may_leave || asks || class > Class::Read
    }
}

/// What becomes of a secret in the output.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Filter {
    #[default]
    Masked,
    /// Masked, and this first part is only there for the masker to see.
    MaskedAfter(Part),
    /// A saved secret ends the call.
    Exact,
    /// Standard output is a protocol, and passes as it is.
    Raw,
    /// Only for output that stays inside the broker.
    None,
}

/// A call on its way through the pipeline.
pub struct Call {
    pub job: Rc<Job>,
    pub line: String,
    pub permit: Permit,
    pub stdin: Stdin,
    pub filter: Filter,
    pub record: Record,
}

/// A job, and what starts it. That is absent if the same call was already waiting.
pub type Entered = (Reader, Option<Start>);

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
        record.server = (permit.class() > Class::Read).then(|| host.target.to_string());
        let (asking, grants) = self.approvals.asking(&profile, &host, &permit);
        Ok(Admitted { profile, host, permit, asking, grants })
    }

    /// As `admit`, for a line that an agent wrote. A file operation has checks of its own, and cannot be typed.
    pub(super) fn admit_typed(
        &self,
        profile: &Profile,
        to: &Destination,
        line: &str,
        record: &mut Record,
    ) -> Result<Admitted, Ending> {
        let admitted = self.admit(profile, to, line, record)?;
        if admitted.permit.file().is_some() { Err(crate::policy::not_a_command().into()) } else { Ok(admitted) }
    }

    /// Gives an admitted call a job, or the job of the same call if that is already waiting.
    pub(super) fn enter(
        &'static self,
        admitted: Admitted,
        order: Order,
        record: &mut Record,
    ) -> Result<Entered, Ending> {
        let Admitted { profile, host, permit, asking, grants } = admitted;
        let approved_by = order.approved_by.clone().filter(|_| !asking.is_empty());
        let asks = !asking.is_empty() && approved_by.is_none();
        let twin = (asks && order.filter != Filter::Raw).then(|| self.approvals.twin(&profile, &host.name, &order));
        if let Some(job) = twin.flatten().filter(|job| job.fleet.is_empty()) {
            return Ok((job.follow(), None));
        }
        self.check_room(&profile, &order.line, asks)?;
        self.rates.admit(&profile, &host)?;
        record.decision = Some(if approved_by.is_some() { Decision::Approve } else { Decision::Allow });
        record.approved_by = approved_by.or(grants.first().filter(|_| !asks).map(|grant| format!("grant {grant}")));
        let is_held = order.is_held(asks, permit.class());
        let job = self.jobs.add(record.id.unwrap_or_else(CallId::random), profile, host, Vec::new(), is_held);
        job.state.borrow_mut().is_plain_read = !asks && permit.class() == Class::Read;
        let ticket = asks.then(|| self.ask(&job, &permit, &order, asking, record)).transpose()?;
        let call = Call {
            job: job.clone(),
            line: order.line,
            permit,
            stdin: order.stdin,
            filter: order.filter,
            record: record.clone(),
        };
        Ok((job.follow(), Some(Start(Some(Box::pin(self.run(call, ticket)))))))
    }

    /// Runs a part of a larger call to its end, with records of its own.
    pub(super) async fn run_part(
        &'static self,
        admitted: Admitted,
        order: Order,
        mut record: Record,
        limit: usize,
        whole: Option<&Job>,
    ) -> ([Vec<u8>; 2], Ending) {
        let reader = match self.enter(admitted, order, &mut record) {
            Ok((reader, _start)) => reader,
            Err(ending) => return (Default::default(), self.conclude(record, ending)),
        };
        let pass_on_stop = async {
            if let Some(whole) = whole {
                reader.job.stop(whole.stopped().await);
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            never = pass_on_stop => never,
            collected = reader.collect(limit) => collected,
        }
    }

    pub(super) fn check_room(&self, profile: &Profile, line: &str, asks: bool) -> Result<(), Refusal> {
        let own = |job: &Job| job.profile.name == profile.name;
        let (count, most, kind) = match asks {
            true => (
                self.jobs.count_live(|job| own(job) && job.state.borrow().waiting),
                profile.max_waiting,
                "waiting for approval",
            ),
            false => (self.jobs.count_live(own), MAX_LIVE_PER_PROFILE, "under way"),
        };
        let full = || Refusal::new(line, format!("profile {} already has {most} calls {kind}", profile.name));
        if count < most { Ok(()) } else { Err(full().hint("wait for one to end, or corvid-ssh --cancel ID")) }
    }

    /// Records that a job waits, and puts it before the operator.
    pub(super) fn ask(
        &'static self,
        job: &Rc<Job>,
        permit: &Permit,
        order: &Order,
        asking: Vec<String>,
        record: &mut Record,
    ) -> Result<Ticket, Ending> {
        record.decision = Some(Decision::Ask);
        let recorded = self.record(Record { event: Event::Wait, outcome: Some(Outcome::Waiting), ..record.clone() });
        recorded.map_err(Ending::not_started).inspect_err(|_| self.jobs.remove(job.id))?;
        let view = Pending {
            id: job.id,
            time: timestamp(),
            expires_in: self.policy().approval_timeout.as_secs(),
            profile: job.profile.name.clone(),
            task: record.task.clone(),
            host: record.host.clone().unwrap_or_default(),
            class: permit.class(),
            line: order.line.clone(),
            argv: permit.argv(),
            template: permit.templates(),
            details: order.details.clone().unwrap_or_else(|| order.stdin.details()),
        };
        self.notify(&view);
        Ok(self.approvals.enter(job, view, (order.stdin.describe(), order.filter), asking))
    }

    /// Waits for the operator, if there is a ticket, and notes the decision.
    pub(super) async fn await_approval(
        &self,
        job: &Job,
        ticket: Option<Ticket>,
        record: &mut Record,
    ) -> Result<(), Ending> {
        if let Some(ticket) = ticket {
            let heard = self.approvals.hear(job, ticket).await;
            record.decision = Some(if heard.is_ok() { Decision::Approve } else { Decision::Deny });
            record.approved_by = Some(heard?);
        }
        Ok(())
    }

    async fn run(&'static self, mut call: Call, ticket: Option<Ticket>) {
        let mut began = Instant::now();
        let ran = async {
            self.await_approval(&call.job, ticket, &mut call.record).await?;
            began = Instant::now();
            call.permit = self.judge_afresh(&call)?;
            let deadline = began + call.permit.timeout();
            self.record(Record { event: Event::Start, ..call.record.clone() }).map_err(Ending::not_started)?;
            Ok(self.transfer(&mut call, deadline).await)
        };
        let ending = ran.await.unwrap_or_else(|ending| ending);
        call.record.duration_ms = began.elapsed().as_millis() as u64;
        if !call.job.state.borrow().is_plain_read {
            return call.job.finish(self.conclude(call.record, ending));
        }
        // A read's start is on record, so its caller is answered first.
        call.job.finish(self.masked(&call.record, ending.clone()));
        if !call.job.is_held {
            self.jobs.remove(call.job.id);
        }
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
        if record.class.is_none() {
            // It never passed the policy, and a stream of long refusals must not fill the disk.
            record.line = clipped(&record.line);
        }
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
pub struct Start(pub Option<Pin<Box<dyn Future<Output = ()>>>>);

impl Drop for Start {
    fn drop(&mut self) {
        self.0.take().map(spawn_local);
    }
}
