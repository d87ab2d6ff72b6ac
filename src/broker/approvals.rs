//! Calls that wait for the operator. Only an operator's session reaches `decide`.

use std::cell::RefCell;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::Broker;
use super::config::Profile;
use super::grants::Wanted;
use super::job::Job;
use super::order::Filter;
use crate::core::wire::link::Input;
use crate::core::wire::operator::Pending;
use crate::core::wire::{CallId, Ending, Outcome};

const NOTIFY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Approvals {
    /// Oldest first.
    waiting: RefCell<Vec<Waiting>>,
    revision: watch::Sender<u64>,
}

struct Waiting {
    view: Pending,
    job: Rc<Job>,
    likeness: Option<Likeness>,
    wanted: Vec<Wanted>,
    expires: Instant,
    decide: oneshot::Sender<Verdict>,
}

/// What two calls with the same line must share to be one call.
#[derive(PartialEq)]
pub struct Likeness {
    pub input: Input,
    pub filter: Filter,
    /// Each host's digest.
    pub paths: Vec<Option<[u8; 32]>>,
}

pub enum Verdict {
    Approved { by: String },
    Denied { reason: Option<String> },
}

/// A place in the list, from which the call will hear.
pub struct Ticket(oneshot::Receiver<Verdict>, Instant);

impl Approvals {
    /// The waiting call that is the same as this one.
    pub fn twin(
        &self,
        profile: &Profile,
        hosts: &str,
        line: &str,
        likeness: &Likeness,
    ) -> Option<Rc<Job>> {
        let is_twin = |call: &&Waiting| {
            call.view.profile == profile.name
                && call.view.host == hosts
                && call.view.line == line
                && call.likeness.as_ref() == Some(likeness)
        };
        self.waiting
            .borrow()
            .iter()
            .find(is_twin)
            .map(|call| call.job.clone())
    }

    pub fn enter(
        &self,
        job: &Rc<Job>,
        view: Pending,
        likeness: Option<Likeness>,
        wanted: Vec<Wanted>,
    ) -> Ticket {
        let (decide, verdict) = oneshot::channel();
        let expires = Instant::now() + Duration::from_secs(view.expires_in);
        self.waiting.borrow_mut().push(Waiting {
            view,
            job: job.clone(),
            likeness,
            wanted,
            expires,
            decide,
        });
        self.announce();
        job.update(|state| state.waiting = true);
        Ticket(verdict, expires)
    }

    /// Who approved, or how the call ends.
    pub async fn hear(
        &self,
        job: &Job,
        Ticket(verdict, expires): Ticket,
    ) -> Result<String, Ending> {
        let heard = tokio::select! {
            biased;
            ending = job.stopped() => Err(ending),
            Ok(verdict) = verdict => match verdict {
                Verdict::Approved { by } => Ok(by),
                Verdict::Denied { reason } => Err(Ending::denied(reason)),
            },
            () = sleep_until(expires) => Err(Ending::new(Outcome::Denied, "expired: nobody approved it in time, and it did not run")),
        };
        self.withdraw(job.id);
        job.update(|state| state.waiting = false);
        heard
    }

    /// Decides a call. Gives its profile, and what a grant made from it would cover.
    pub fn decide(&self, id: CallId, verdict: Verdict) -> Result<(String, Vec<Wanted>), String> {
        let call = self
            .withdraw(id)
            .ok_or_else(|| format!("no call {id} is waiting: see corvid-admin pending"))?;
        let _ = call.decide.send(verdict);
        Ok((call.view.profile, call.wanted))
    }

    fn withdraw(&self, id: CallId) -> Option<Waiting> {
        let mut waiting = self.waiting.borrow_mut();
        let index = waiting.iter().position(|call| call.job.id == id)?;
        self.announce();
        Some(waiting.remove(index))
    }

    /// Wakes the operators who wait for a change.
    pub fn announce(&self) {
        self.revision.send_modify(|revision| *revision += 1);
    }

    /// The list and its revision. Given a revision, it waits a while for another.
    pub async fn pending(&self, changed_since: Option<u64>) -> (u64, Vec<Pending>) {
        let mut revision = self.revision.subscribe();
        let _ = timeout(
            Duration::from_secs(25),
            revision.wait_for(|&now| Some(now) != changed_since),
        )
        .await;
        let view = |call: &Waiting| Pending {
            expires_in: seconds_until(call.expires),
            ..call.view.clone()
        };
        (
            *self.revision.borrow(),
            self.waiting.borrow().iter().map(view).collect(),
        )
    }
}

fn seconds_until(instant: Instant) -> u64 {
    instant.saturating_duration_since(Instant::now()).as_secs()
}

impl Broker {
    /// Runs the notify command with the request on its standard input. Nothing that it prints or returns is heeded.
    pub(super) fn notify(&'static self, view: &Pending) {
        let policy = self.policy();
        let Some((program, arguments)) = policy.notify.split_first() else {
            return;
        };
        let mut masked = view.clone();
        let texts = masked
            .argv
            .iter_mut()
            .flatten()
            .chain(&mut masked.details)
            .chain(&mut masked.task);
        texts
            .chain([&mut masked.line])
            .for_each(|text| *text = self.mask(text));
        let (json, id) = (crate::os::log_line(&masked) + "\n", view.id);
        let mut command = tokio::process::Command::new(program);
        command
            .args(arguments)
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "HOME"));
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .kill_on_drop(true);
        let run = async move {
            let mut child = command.spawn()?;
            if let Some(mut stdin) = child.stdin.take() {
                // A program may not care to read it.
                let _ = stdin.write_all(json.as_bytes()).await;
            }
            child.wait().await
        };
        tokio::task::spawn_local(async move {
            let failure = match timeout(NOTIFY_TIMEOUT, run).await {
                Ok(Ok(status)) if status.success() => return,
                Ok(Ok(status)) => status.to_string(),
                Ok(Err(error)) => error.to_string(),
                Err(_) => "it did not end in 30 s".into(),
            };
            let _ = self.record_action(
                nix::unistd::geteuid().as_raw(),
                &format!("notify {id}"),
                Some(failure),
            );
        });
    }
}
