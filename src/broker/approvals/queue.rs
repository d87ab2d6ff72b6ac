//! Calls that wait for the operator.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, timeout, timeout_at};

use super::grants::Wanted;
use crate::broker::config::Absent;
use crate::broker::mask::Masking;
use crate::core::wire::link::Input;
use crate::core::wire::operator::Pending;
use crate::core::wire::{CallId, Ending, Outcome};

/// How long a request for the next change of the list is kept waiting.
const LONG_POLL: Duration = Duration::from_secs(25);

/// Puts calls before the operator. It cannot decide one.
#[derive(Clone)]
pub struct Asker(Rc<Queue>);

/// Decides them.
pub struct Decider(Rc<Queue>);

/// Proof that an operator approved a call. Only [`Decider::approve`] makes one.
#[derive(Clone)]
pub struct Approval {
    by: String,
}

/// A place in the list, which is given up when this is dropped.
pub struct Ticket {
    queue: Rc<Queue>,
    id: CallId,
    verdict: oneshot::Receiver<Verdict>,
    expires: Instant,
}

/// What two calls with the same profile, hosts and line must share to be one call.
#[derive(PartialEq)]
pub struct Likeness {
    pub input: Input,
    pub masking: Masking,
    pub is_fleet: bool,
    /// Each host's digest.
    pub paths: Vec<Option<[u8; 32]>>,
}

#[derive(Default)]
struct Queue {
    /// Oldest first.
    waiting: RefCell<Vec<Waiting>>,
    revision: watch::Sender<u64>,
}

struct Waiting {
    view: Pending,
    /// None if no later call may join it.
    likeness: Option<Likeness>,
    wanted: Vec<Wanted>,
    expires: Instant,
    decide: oneshot::Sender<Verdict>,
}

enum Verdict {
    Approved(Approval),
    Denied { reason: Option<String> },
}

pub fn queue() -> (Asker, Decider) {
    let queue = Rc::new(Queue::default());
    (Asker(queue.clone()), Decider(queue))
}

impl Asker {
    /// The waiting call that is the same as this one.
    pub fn twin(
        &self,
        profile: &str,
        hosts: &str,
        line: &str,
        likeness: &Likeness,
    ) -> Option<CallId> {
        let is_twin = |call: &&Waiting| {
            call.view.profile == profile
                && call.view.host == hosts
                && call.view.line == line
                && call.likeness.as_ref() == Some(likeness)
        };
        self.0
            .waiting
            .borrow()
            .iter()
            .find(is_twin)
            .map(|call| call.view.id)
    }

    pub fn ask(&self, view: Pending, likeness: Option<Likeness>, wanted: Vec<Wanted>) -> Ticket {
        let (decide, verdict) = oneshot::channel();
        let id = view.id;
        let expires = Instant::now() + Duration::from_secs(view.expires_in);

        self.0.waiting.borrow_mut().push(Waiting {
            view,
            likeness,
            wanted,
            expires,
            decide,
        });
        self.0.announce();
        Ticket {
            queue: self.0.clone(),
            id,
            verdict,
            expires,
        }
    }

    /// Wakes the operators who wait for a change.
    pub fn announce(&self) {
        self.0.announce();
    }
}

impl Ticket {
    pub async fn hear(mut self) -> Result<Approval, Ending> {
        match timeout_at(self.expires, &mut self.verdict).await {
            Ok(Ok(Verdict::Approved(approval))) => Ok(approval),
            Ok(Ok(Verdict::Denied { reason })) => Err(Ending::denied(reason)),
            Ok(Err(_)) | Err(_) => {
                let message = "expired: nobody approved it in time, and it did not run";
                Err(Ending::new(Outcome::Denied, message))
            }
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.queue.withdraw(self.id);
    }
}

impl Approval {
    /// The operator's account.
    pub fn by(&self) -> &str {
        &self.by
    }
}

impl Decider {
    /// Gives the call's profile, and what a grant made from it would cover.
    pub fn approve(&self, id: CallId, by: String) -> Result<(String, Vec<Wanted>), Absent> {
        let call = self.take(id)?;
        let _ = call.decide.send(Verdict::Approved(Approval { by }));
        Ok((call.view.profile, call.wanted))
    }

    pub fn deny(&self, id: CallId, reason: Option<String>) -> Result<(), Absent> {
        let _ = self.take(id)?.decide.send(Verdict::Denied { reason });
        Ok(())
    }

    fn take(&self, id: CallId) -> Result<Waiting, Absent> {
        let absent = || Absent(format!("no call {id} is waiting: see corvid-admin pending"));
        self.0.withdraw(id).ok_or_else(absent)
    }

    /// The list's revision, and the list. Given a revision, it waits a while for another.
    pub async fn pending(&self, changed_since: Option<u64>) -> (u64, Vec<Pending>) {
        let mut revision = self.0.revision.subscribe();
        let _ = timeout(
            LONG_POLL,
            revision.wait_for(|&now| Some(now) != changed_since),
        )
        .await;

        let mut views = Vec::new();
        for call in self.0.waiting.borrow().iter() {
            let expires_in = call
                .expires
                .saturating_duration_since(Instant::now())
                .as_secs();
            views.push(Pending {
                expires_in,
                ..call.view.clone()
            });
        }
        (*self.0.revision.borrow(), views)
    }
}

impl Queue {
    fn withdraw(&self, id: CallId) -> Option<Waiting> {
        let mut waiting = self.waiting.borrow_mut();
        let index = waiting.iter().position(|call| call.view.id == id)?;
        self.announce();
        Some(waiting.remove(index))
    }

    fn announce(&self) {
        self.revision.send_modify(|revision| *revision += 1);
    }
}
