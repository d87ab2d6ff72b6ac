//! Every job that is under way, or whose result is held.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::backlog::Backlog;
use super::one::{HELD_EACH, HELD_TOTAL, Job, Keeping, Phase};
use crate::broker::calls::clearance::Breadth;
use crate::broker::config::{Host, Profile};
use crate::core::line::Refusal;
use crate::core::wire::{CallId, Ending, Outcome};

const HELD_COUNT: usize = 2000;
const MAX_LIVE_PER_PROFILE: usize = 512;

#[derive(Default)]
pub struct Jobs {
    by_id: RefCell<HashMap<CallId, Rc<Job>>>,
    bytes: Rc<Cell<usize>>,
}

impl Jobs {
    /// One profile must not fill the broker, or the operator's list.
    pub(in crate::broker::calls) fn check_room(
        &self,
        profile: &Profile,
        line: &str,
        phase: &Phase,
    ) -> Result<(), Refusal> {
        let is_own = |job: &Job| job.profile.name == profile.name;
        let (count, most, kind) = match phase {
            Phase::Waiting => {
                let count = self.count_live(|job| is_own(job) && job.is_waiting());
                (count, profile.max_waiting, "waiting for approval")
            }
            _ => (self.count_live(is_own), MAX_LIVE_PER_PROFILE, "under way"),
        };
        if count < most {
            return Ok(());
        }

        let reason = format!("profile {} already has {most} calls {kind}", profile.name);
        Err(Refusal::new(line, reason).hint("wait for one to end, or corvid-ssh --cancel ID"))
    }

    pub(in crate::broker::calls) fn add(
        &self,
        id: CallId,
        profile: Rc<Profile>,
        hosts: Vec<Rc<Host>>,
        breadth: Breadth,
        keeping: Keeping,
        phase: Phase,
    ) -> Rc<Job> {
        if keeping != Keeping::WhileFollowed {
            self.expire();
        }

        let backlog = Backlog::new(self.bytes.clone());
        let job = Rc::new(Job::new(
            id, profile, hosts, breadth, keeping, phase, backlog,
        ));
        self.by_id.borrow_mut().insert(id, job.clone());
        job
    }

    /// Another profile's job does not exist for this one.
    pub fn get(&self, id: CallId, profile: &Profile) -> Option<Rc<Job>> {
        let job = self.by_id.borrow().get(&id)?.clone();
        (job.profile.name == profile.name && !job.has_expired()).then_some(job)
    }

    pub fn remove(&self, id: CallId) {
        self.by_id.borrow_mut().remove(&id);
    }

    pub fn count_live(&self, is_wanted: impl Fn(&Job) -> bool) -> usize {
        self.by_id
            .borrow()
            .values()
            .filter(|job| !job.has_ended() && is_wanted(job))
            .count()
    }

    /// Stops, and forgets, each job that `check` refuses.
    pub fn revoke(&self, check: impl Fn(&Job) -> Result<(), Refusal>) {
        self.by_id.borrow_mut().retain(|_, job| {
            let Err(refusal) = check(job) else {
                return true;
            };
            job.stop(Ending::new(
                Outcome::Cancelled,
                format!("cancelled: {}", refusal.reason),
            ));
            false
        });
    }

    /// Drops results that have been held long enough, and then more while there are too many.
    pub fn expire(&self) {
        let mut jobs = self.by_id.borrow_mut();
        jobs.retain(|_, job| !job.has_expired());

        while jobs.len() > HELD_COUNT || self.bytes.get() > HELD_TOTAL - 4 * HELD_EACH {
            let Some(id) = least_wanted(&jobs) else { break };
            jobs.remove(&id);
        }
    }

    /// Ends what the broker cannot leave behind. A write that has been sent finishes on the server
    /// without us.
    pub async fn wind_down(&self) {
        let mut jobs: Vec<_> = self.by_id.borrow().values().cloned().collect();
        jobs.retain(|job| !job.is_held() || job.is_waiting());
        for job in &jobs {
            job.stop(Ending::new(
                Outcome::Cancelled,
                "cancelled: the broker is stopping",
            ));
        }

        let all_answered = async {
            for job in &jobs {
                job.until(Job::has_ended).await;
            }
            sleep(Duration::from_millis(20)).await;
        };
        let _ = timeout(Duration::from_secs(1), all_answered).await;
    }
}

/// The oldest result that has been read, or else the oldest.
fn least_wanted(jobs: &HashMap<CallId, Rc<Job>>) -> Option<CallId> {
    let rank = |job: &Rc<Job>| match *job.phase() {
        Phase::Ended { at, read_at, .. } => Some((read_at.is_none(), at, job.id)),
        _ => None,
    };
    let (_, _, id) = jobs.values().filter_map(rank).min()?;
    Some(id)
}
