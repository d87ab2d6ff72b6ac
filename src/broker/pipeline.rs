//! The one path that every call takes: judge, approve, record, send, mask, record.

use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::rc::Rc;

use futures_util::FutureExt;
use tokio::task::spawn_local;
use tokio::time::Instant;

use super::Broker;
use super::admission::judge_for;
use super::approvals::{Likeness, Ticket};
use super::config::Profile;
use super::grants::Clearance;
use super::input::Stdin;
use super::job::{Job, MAX_LIVE_PER_PROFILE, Reader};
use super::order::{Admitted, Filter, Order, PartOf, Question};
use crate::core::line::Refusal;
use crate::core::policy::resolve::Resolution;
use crate::core::policy::{Class, Permit};
use crate::core::secrets::REDACTED;
use crate::core::wire::agent::Destination;
use crate::core::wire::audit::{Decision, Event, Record};
use crate::core::wire::operator::Pending;
use crate::core::wire::{CallId, Ending, Outcome, timestamp};

/// A call on its way through the pipeline.
pub struct Call {
    pub job: Rc<Job>,
    pub line: String,
    pub permit: Permit,
    pub stdin: Stdin,
    pub filter: Filter,
    pub record: Record,
    /// The digest of the paths that were shown.
    pub paths: Option<[u8; 32]>,
    deferred: Option<Ending>,
}

/// What a call was cleared on, for judging it again when it starts.
struct Cleared {
    resolution: Option<Resolution>,
    is_preview: bool,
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
        (record.class, record.template, record.sudo) = (
            Some(permit.class()),
            permit.templates(),
            permit.needs_root(),
        );
        self.store
            .borrow()
            .login(&host)
            .map_err(Ending::not_started)?;
        record.server = (permit.class() > Class::Read).then(|| host.target.to_string());
        let asks = self.grants.leave_asking(&profile, &host, &permit);
        Ok(Admitted {
            profile,
            host,
            permit,
            asks,
            resolution: None,
        })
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
        if admitted.permit.file().is_some() {
            Err(crate::core::policy::not_a_command().into())
        } else {
            Ok(admitted)
        }
    }

    /// Gives an admitted call a job, or the job of the same call if that is already waiting.
    pub(super) fn enter(
        &'static self,
        admitted: Admitted,
        order: Order,
        record: &mut Record,
    ) -> Result<Entered, Ending> {
        let input = order.stdin.describe();
        let Clearance { wanted, spared_by } = self.grants.clear(&admitted, &order.line, input);
        let asks = !wanted.is_empty() && order.part_of.is_none();
        let paths = admitted.paths();
        // A grant ran out while the input arrived, and nobody has looked at the paths.
        if asks && !admitted.asks {
            return Err(changed_meanwhile(&order.line).into());
        }

        let may_join = asks && order.filter != Filter::Raw && !order.is_blind;
        let likeness = may_join.then(|| Likeness {
            input,
            filter: order.filter,
            paths: vec![paths],
        });
        if let Some(likeness) = &likeness
            && let Some(job) = self.approvals.twin(
                &admitted.profile,
                &admitted.host.name,
                &order.line,
                likeness,
            )
            && job.fleet.is_empty()
        {
            return Ok((job.follow(), None));
        }

        self.check_room(&admitted.profile, &order.line, asks)?;
        self.rates.admit(&admitted.profile, &admitted.host)?;

        record.decision = Some(Decision::Allow);
        record.approved_by = None;
        match &order.part_of {
            Some(PartOf::Approved(by)) if !wanted.is_empty() => {
                record.decision = Some(Decision::Approve);
                record.approved_by = Some(by.clone());
            }
            Some(PartOf::Preview(id)) => record.task = Some(format!("preview of {id}")),
            _ if asks => {}
            _ => record.approved_by = spared_by.first().map(|grant| format!("grant {grant}")),
        }

        let class = admitted.permit.class();
        let id = record.id.unwrap_or_else(CallId::random);
        let is_held = order.is_held(asks, class);
        let job = self.jobs.add(
            id,
            admitted.profile.clone(),
            admitted.host.clone(),
            Vec::new(),
            is_held,
        );
        job.state.borrow_mut().is_plain_read = !asks && class == Class::Read;

        let mut ticket = None;
        if asks {
            let question = Question {
                wanted,
                paths: admitted.paths_in_words(),
                likeness,
            };
            ticket = Some(self.ask(&job, &admitted.permit, &order, question, record)?);
        }

        let is_preview = matches!(order.part_of, Some(PartOf::Preview(_)));
        let Order {
            line,
            stdin,
            filter,
            deferred,
            ..
        } = order;
        let call = Call {
            job: job.clone(),
            line,
            permit: admitted.permit,
            stdin,
            filter,
            record: record.clone(),
            paths,
            deferred,
        };
        let cleared = Cleared {
            resolution: admitted.resolution,
            is_preview,
        };
        Ok((
            job.follow(),
            Some(Start::of(job.clone(), self.run(call, ticket, cleared))),
        ))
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

    pub(super) fn check_room(
        &self,
        profile: &Profile,
        line: &str,
        asks: bool,
    ) -> Result<(), Refusal> {
        let own = |job: &Job| job.profile.name == profile.name;
        let (count, most, kind) = match asks {
            true => (
                self.jobs
                    .count_live(|job| own(job) && job.state.borrow().waiting),
                profile.max_waiting,
                "waiting for approval",
            ),
            false => (self.jobs.count_live(own), MAX_LIVE_PER_PROFILE, "under way"),
        };
        let full = || {
            Refusal::new(
                line,
                format!("profile {} already has {most} calls {kind}", profile.name),
            )
        };
        if count < most {
            Ok(())
        } else {
            Err(full().hint("wait for one to end, or corvid-ssh --cancel ID"))
        }
    }

    /// Records that a job waits, and puts it before the operator.
    pub(super) fn ask(
        &'static self,
        job: &Rc<Job>,
        permit: &Permit,
        order: &Order,
        question: Question,
        record: &mut Record,
    ) -> Result<Ticket, Ending> {
        record.decision = Some(Decision::Ask);
        let recorded = self.record(Record {
            event: Event::Wait,
            outcome: Some(Outcome::Waiting),
            ..record.clone()
        });
        recorded
            .map_err(Ending::not_started)
            .inspect_err(|_| self.jobs.remove(job.id))?;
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
            details: [
                order
                    .details
                    .clone()
                    .unwrap_or_else(|| order.stdin.details()),
                question.paths,
            ]
            .concat(),
        };
        self.notify(&view);
        Ok(self
            .approvals
            .enter(job, view, question.likeness, question.wanted))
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
            record.decision = Some(if heard.is_ok() {
                Decision::Approve
            } else {
                Decision::Deny
            });
            record.approved_by = Some(heard?);
        }
        Ok(())
    }

    async fn run(&'static self, mut call: Call, ticket: Option<Ticket>, cleared: Cleared) {
        let mut began = Instant::now();
        let ran = async {
            self.await_approval(&call.job, ticket, &mut call.record)
                .await?;
            began = Instant::now();
            if let Some(ending) = call.deferred.take() {
                return Err(ending);
            }
            call.permit = self.judge_afresh(&call, cleared)?;
            let deadline = began + call.permit.timeout();
            self.record(Record {
                event: Event::Start,
                ..call.record.clone()
            })
            .map_err(Ending::not_started)?;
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
    fn judge_afresh(&self, call: &Call, cleared: Cleared) -> Result<Permit, Refusal> {
        let (profile, host) = self.still_allowed(&call.job.profile, &call.job.host)?;
        let permit = judge_for(&profile, &host, &call.line)?;
        if permit.class() > call.permit.class() || permit.templates() != call.permit.templates() {
            return Err(changed_meanwhile(&call.line));
        }
        if call.record.decision == Some(Decision::Approve) || cleared.is_preview {
            return Ok(permit);
        }

        let now = Admitted {
            profile,
            host,
            permit,
            asks: false,
            resolution: cleared.resolution,
        };
        if self
            .grants
            .clear(&now, &call.line, call.stdin.describe())
            .wanted
            .is_empty()
        {
            return Ok(now.permit);
        }
        Err(changed_meanwhile(&call.line))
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
        (record.event, record.outcome, record.exit) =
            (Event::End, Some(ending.outcome), Some(ending.exit_code()));
        record.decision = record
            .decision
            .filter(|_| ending.outcome != Outcome::Refused)
            .or(Some(Decision::Refuse));
        let clipped = |text: &String| text.chars().take(2000).collect();
        (record.reason, record.confinement) = (
            ending.message.as_ref().map(clipped),
            ending.confinement.as_ref().map(clipped),
        );
        if record.class.is_none() {
            // It never passed the policy, and a stream of long refusals must not fill the disk.
            record.line = clipped(&record.line);
        }
        if let Err(error) = self.record(record) {
            ending
                .notices
                .push(format!("this call's end could not be recorded: {error}"));
        }
        ending
    }
}

pub fn changed_meanwhile(line: &str) -> Refusal {
    Refusal::new(line, "the policy changed before this call could start").hint("send it again")
}

/// A refusal without its word, and without the `(in WORD)` that ends a reason.
fn without_quotations(refusal: &str) -> String {
    let rest = refusal
        .lines()
        .skip(1)
        .map(|line| line.split(" (in ").next().unwrap_or(line));
    [format!("refused: {REDACTED}").as_str()]
        .into_iter()
        .chain(rest)
        .collect::<Vec<_>>()
        .join("\n")
}

/// Starts a call when it is dropped, which lets its caller be told the id before anything is sent.
pub struct Start(Option<Pin<Box<dyn Future<Output = ()>>>>);

impl Start {
    /// A fault of ours in `work` ends this job, and no other.
    pub fn of(job: Rc<Job>, work: impl Future<Output = ()> + 'static) -> Start {
        Start(Some(Box::pin(async move {
            if AssertUnwindSafe(work).catch_unwind().await.is_err() {
                job.finish(Ending::new(
                    Outcome::Unknown,
                    "the broker met a fault of its own in this call",
                ));
            }
        })))
    }
}

impl Drop for Start {
    fn drop(&mut self) {
        self.0.take().map(spawn_local);
    }
}
