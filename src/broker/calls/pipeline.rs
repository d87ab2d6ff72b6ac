//! The one path that every call takes, to one host or to many: clear, ask, authorise, record, send,
//! record.

use std::future::pending;
use std::rc::Rc;

use tokio::task::yield_now;
use tokio::time::Instant;

use super::admission::{Admission, Admitted};
use super::authorised::{append_start, authorise, record_start};
use super::clearance::{Authority, Breadth, Cleared, Question, clear};
use super::fleet::{Fleet, MAX_OUTPUT_EACH};
use super::job::{Collected, Job, Jobs, Keeping, Phase, Reader};
use super::order::{Order, PartOf};
use super::rates::Rates;
use super::resolve::Resolved;
use super::servers::Servers;
use super::start::Start;
use super::work::Work;
use super::{resolve, settle, transfer};
use crate::broker::approvals::{Asker, Ticket, notify};
use crate::broker::audit::Recorder;
use crate::broker::config::Profile;
use crate::broker::mask::Masking;
use crate::core::line::MAX_LINE;
use crate::core::policy::Class;
use crate::core::policy::file::Verb;
use crate::core::policy::resolve::names_paths;
use crate::core::wire::audit::{Decision, Event, Record};
use crate::core::wire::operator::Pending;
use crate::core::wire::{CallId, Ending, Outcome, timestamp};

/// Its `servers` can sign, so they are private: a line reaches one only by way of `enter`.
pub struct Calls {
    pub admission: Admission,
    pub jobs: &'static Jobs,
    recorder: &'static Recorder,
    asker: Asker,
    rates: Rates,
    servers: Servers,
}

/// A job, and what starts it.
pub struct Entered {
    pub reader: Reader,
    /// None if the same call was already waiting.
    pub start: Option<Start>,
}

enum Leave {
    Given(Authority),
    Awaited(Ticket),
}

impl Calls {
    pub fn new(
        admission: Admission,
        jobs: &'static Jobs,
        recorder: &'static Recorder,
        asker: Asker,
        servers: Servers,
    ) -> Calls {
        Calls {
            admission,
            jobs,
            recorder,
            asker,
            rates: Rates::default(),
            servers,
        }
    }

    /// Learns where the paths of a call lead, if it may need the operator. A path that the role
    /// cannot reach ends the call here, before anyone is asked.
    pub async fn resolve(&self, mut admitted: Admitted) -> Result<Resolved, Ending> {
        if admitted.may_ask() && names_paths(admitted.permit()) {
            self.rates.check(&admitted)?;
            let resolution = resolve::ask(&self.servers, &admitted).await?;
            admitted.set_resolution(resolution);
        }
        Ok(Resolved(admitted))
    }

    /// Gives a call a job, or the job of the same call if that is already waiting.
    pub fn enter(
        &'static self,
        work: Work,
        order: Order,
        record: &mut Record,
    ) -> Result<Entered, Ending> {
        let calls = work.calls();
        let Some(&lead) = calls.iter().max_by_key(|call| call.permit().class()) else {
            return Err(Ending::not_started("there is no host"));
        };

        let cleared = clear(&self.admission, &calls, work.breadth(), &order)?;
        if let Some(twin) = self.waiting_twin(&calls, &cleared) {
            return Ok(Entered {
                reader: twin.follow(),
                start: None,
            });
        }

        let phase = match cleared {
            Cleared::By(_) => Phase::Running,
            Cleared::IfApproved(_) => Phase::Waiting,
        };
        self.jobs.check_room(lead.profile(), lead.line(), &phase)?;
        // Each host's share of a fleet is counted when it comes this way itself.
        if let Work::One(Resolved(call)) = &work {
            self.rates.count(call)?;
        }

        self.describe(record, &work, lead);
        let id = *record.id.get_or_insert_with(CallId::random);
        let keeping = keeping(&phase, lead.permit().class(), &order);
        let leave = match cleared {
            Cleared::By(authority) => Leave::Given(authority),
            Cleared::IfApproved(question) => {
                Leave::Awaited(self.ask(id, lead, &order, question, record)?)
            }
        };

        let hosts = calls.iter().map(|call| call.host().clone()).collect();
        let job = self.jobs.add(
            id,
            lead.profile().clone(),
            hosts,
            work.breadth(),
            keeping,
            phase,
        );
        let run = self.run(job.clone(), work, order, leave, record.clone());
        Ok(Entered {
            reader: job.follow(),
            start: Some(Start::of(job, run)),
        })
    }

    async fn run(
        &'static self,
        job: Rc<Job>,
        work: Work,
        order: Order,
        leave: Leave,
        mut record: Record,
    ) {
        let mut began = Instant::now();

        let result = match await_leave(&job, leave).await {
            Ok(authority) => {
                began = Instant::now();
                authority.note_in(&mut record);
                match work {
                    Work::One(Resolved(call)) => {
                        self.run_one(&job, call, order, authority, &mut record)
                            .await
                    }
                    Work::Fleet(fleet) => {
                        self.run_fleet(&job, fleet, order, authority, &record).await
                    }
                }
            }
            Err(ending) => {
                record.decision = Some(Decision::Deny);
                Err(ending)
            }
        };

        record.duration_ms = began.elapsed().as_millis() as u64;
        let (Ok(ending) | Err(ending)) = result;
        self.finish(&job, record, ending).await;
    }

    async fn run_one(
        &self,
        job: &Job,
        call: Admitted,
        mut order: Order,
        authority: Authority,
        record: &mut Record,
    ) -> Result<Ending, Ending> {
        if let Some(ending) = order.deferred.take() {
            return Err(ending);
        }

        let authorised = authorise(&self.admission, call, &authority, order.stdin.describe())?;
        let recorded = record_start(self.recorder, authorised, record)?;
        Ok(transfer::send(&self.servers, &self.admission, recorded, job, order, record).await)
    }

    /// A fleet sends nothing itself. Each host's share is entered as a call of its own.
    async fn run_fleet(
        &'static self,
        job: &Job,
        fleet: Fleet,
        order: Order,
        authority: Authority,
        record: &Record,
    ) -> Result<Ending, Ending> {
        append_start(self.recorder, record)?;

        let part_of = match authority {
            Authority::Operator(approval) => Some(PartOf::Fleet(job.id, approval)),
            _ => None,
        };
        let run_share = async |call: Result<Resolved, Ending>, record: Record| {
            let call = match call {
                Ok(call) => call,
                Err(ending) => return Collected::nothing(self.recorder.conclude(record, ending)),
            };
            let stdin = order.stdin.share_for(call.0.permit());
            let order = Order {
                stdin,
                part_of: part_of.clone(),
                ..Order::default()
            };
            self.run_part(call, order, record, MAX_OUTPUT_EACH, Some(job))
                .await
        };

        Ok(Ending::done(
            fleet.run(job, self.servers.links, &run_share).await,
        ))
    }

    /// Looks at a file for the operator's sake, as part of the call `whole`. Nobody is asked, so it
    /// takes only operations that change nothing. Its output is not masked.
    pub async fn preview(
        &'static self,
        call: Admitted,
        whole: CallId,
        record: Record,
        limit: usize,
    ) -> Collected {
        let verb = call.permit().file().map(|operation| &operation.verb);
        if !matches!(verb, Some(Verb::Get(_) | Verb::Probe { .. })) {
            return Collected::nothing(Ending::not_started("a preview can only look at a file"));
        }

        let order = Order {
            masking: Masking::Unmasked,
            part_of: Some(PartOf::Preview(whole)),
            ..Order::default()
        };
        self.run_part(Resolved(call), order, record, limit, None)
            .await
    }

    /// Runs a part of a larger call to its end, with records of its own. It is stopped if `whole`
    /// is.
    async fn run_part(
        &'static self,
        call: Resolved,
        order: Order,
        mut record: Record,
        limit: usize,
        whole: Option<&Job>,
    ) -> Collected {
        let reader = match self.enter(Work::One(call), order, &mut record) {
            Ok(Entered { reader, start }) => {
                drop(start);
                reader
            }
            Err(ending) => return Collected::nothing(self.recorder.conclude(record, ending)),
        };

        let pass_on_stop = async {
            if let Some(whole) = whole {
                reader.job.stop(whole.stopped().await);
            }
            pending().await
        };
        tokio::select! {
            biased;
            never = pass_on_stop => never,
            collected = reader.collect(limit) => collected,
        }
    }

    /// What is known of a call that is no longer in memory, or whose outcome is unknown.
    pub async fn recall(
        &self,
        profile: &Profile,
        id: CallId,
        until: Option<Instant>,
    ) -> Result<Ending, Ending> {
        settle::recall(&self.servers, self.recorder, profile, id, until).await
    }

    /// What is recorded and shown to the operator comes from what was judged, whatever `record`
    /// held. `lead` is the call with the highest class.
    fn describe(&self, record: &mut Record, work: &Work, lead: &Admitted) {
        record.profile = lead.profile().name.clone();
        record.host = Some(host_names(&work.calls()));
        record.line = self.recorder.excerpt(lead.line(), MAX_LINE);
        record.class = Some(lead.permit().class());
        record.template = lead.permit().templates();
        record.fleet = work.breadth() == Breadth::Fleet;
    }

    fn waiting_twin(&self, calls: &[&Admitted], cleared: &Cleared) -> Option<Rc<Job>> {
        let Cleared::IfApproved(Question {
            likeness: Some(likeness),
            ..
        }) = cleared
        else {
            return None;
        };

        let first = calls.first()?;
        let id = self.asker.twin(
            &first.profile().name,
            &host_names(calls),
            first.line(),
            likeness,
        )?;
        self.jobs.get(id, first.profile())
    }

    /// Records that a call waits, and puts it before the operator.
    fn ask(
        &self,
        id: CallId,
        lead: &Admitted,
        order: &Order,
        question: Question,
        record: &mut Record,
    ) -> Result<Ticket, Ending> {
        record.decision = Some(Decision::Ask);
        record.approved_by = None;
        let waits = Record {
            event: Event::Wait,
            outcome: Some(Outcome::Waiting),
            ..record.clone()
        };
        self.recorder.append(waits).map_err(Ending::not_started)?;

        let mut details = order
            .details
            .clone()
            .unwrap_or_else(|| order.stdin.details());
        details.extend(question.paths);

        let applied = &self.servers.applied;
        let permit = lead.permit();
        let view = Pending {
            id,
            time: timestamp(),
            expires_in: applied.policy().approval_timeout.as_secs(),
            profile: lead.profile().name.clone(),
            task: record.task.clone(),
            host: record.host.clone().unwrap_or_default(),
            class: permit.class(),
            line: lead.line().into(),
            argv: permit.argv(),
            template: permit.templates(),
            details,
        };
        notify(applied, self.recorder, &view);
        Ok(self.asker.ask(view, question.likeness, question.wanted))
    }

    async fn finish(&self, job: &Job, record: Record, ending: Ending) {
        if job.keeping == Keeping::Kept {
            job.finish(self.recorder.conclude(record, ending));
            return;
        }

        // An unasked read has its start on record, so its caller is answered first.
        job.finish(self.recorder.masked(&record, ending.clone()));
        if job.keeping == Keeping::WhileFollowed {
            self.jobs.remove(job.id);
        }
        yield_now().await;
        self.recorder.conclude(record, ending);
    }
}

async fn await_leave(job: &Job, leave: Leave) -> Result<Authority, Ending> {
    let ticket = match leave {
        Leave::Given(authority) => return Ok(authority),
        Leave::Awaited(ticket) => ticket,
    };

    let approval = tokio::select! {
        biased;
        ending = job.stopped() => return Err(ending),
        heard = ticket.hear() => heard?,
    };
    job.begin_running();
    Ok(Authority::Operator(approval))
}

fn keeping(phase: &Phase, class: Class, order: &Order) -> Keeping {
    if matches!(phase, Phase::Waiting) || class > Class::Read {
        return Keeping::Kept;
    }
    if order.may_leave {
        Keeping::UntilFetched
    } else {
        Keeping::WhileFollowed
    }
}

fn host_names(calls: &[&Admitted]) -> String {
    let names: Vec<_> = calls.iter().map(|call| &*call.host().name).collect();
    names.join(",")
}
