//! Calls that wait for the operator, and grants for a time. Only an operator's session reaches `decide` and `grant`.

use std::cell::RefCell;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::config::{Host, Profile};
use super::job::Job;
use super::pipeline::{Filter, Order};
use super::{Broker, admission};
use crate::policy::Permit;
use crate::wire::link::Input;
use crate::wire::operator::{Grant, Pending};
use crate::wire::{CallId, Ending, Outcome};

const NOTIFY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Approvals {
    /// Oldest first.
    waiting: RefCell<Vec<Waiting>>,
    revision: watch::Sender<u64>,
    grants: RefCell<Vec<(Grant, Rc<Host>, Instant)>>,
}

struct Waiting {
    view: Pending,
    job: Rc<Job>,
    handling: (Input, Filter),
    /// The names under which its commands could be granted.
    asking: Vec<String>,
    expires: Instant,
    decide: oneshot::Sender<Verdict>,
}

pub enum Verdict {
    Approved { by: String },
    Denied { reason: Option<String> },
}

/// A place in the list, from which the call will hear.
pub struct Ticket(oneshot::Receiver<Verdict>, Instant);

impl Approvals {
    /// The commands of a line that need the operator, by grant name, and the grants that spare the others.
    pub fn asking(&self, profile: &Profile, host: &Host, permit: &Permit) -> (Vec<String>, Vec<CallId>) {
        let (grants, now) = (self.grants.borrow(), Instant::now());
        let (mut asking, mut used) = (Vec::new(), Vec::new());
        for step in permit.script().commands().filter(|step| admission::asks(host, step)) {
            let name = format!("{}{}", if step.prefix.sudo { "sudo " } else { "" }, step.template());
            let covers = |(grant, _, expires): &&(Grant, Rc<Host>, Instant)| {
                (grant.template == name && grant.host == host.name && *expires > now)
                    && grant.profile.as_ref().is_none_or(|only| *only == profile.name)
            };
            match grants.iter().find(covers) {
                Some((grant, ..)) => used.push(grant.id),
                None if asking.contains(&name) => {}
                None => asking.push(name),
            }
        }
        (asking, used)
    }

    /// The waiting call that is the same as this one.
    pub fn twin(&self, profile: &Profile, hosts: &String, order: &Order) -> Option<Rc<Job>> {
        let wanted = (&profile.name, hosts, &*order.line, (order.stdin.describe(), order.filter));
        let waiting = self.waiting.borrow();
        waiting
            .iter()
            .find(|call| (&call.view.profile, &call.view.host, &*call.view.line, call.handling) == wanted)
            .map(|call| call.job.clone())
    }

    pub fn enter(&self, job: &Rc<Job>, view: Pending, handling: (Input, Filter), asking: Vec<String>) -> Ticket {
        let (decide, verdict) = oneshot::channel();
        let expires = Instant::now() + Duration::from_secs(view.expires_in);
        self.waiting.borrow_mut().push(Waiting { view, job: job.clone(), handling, asking, expires, decide });
        self.announce();
        job.update(|state| state.waiting = true);
        Ticket(verdict, expires)
    }

    /// Who approved, or how the call ends.
    pub async fn hear(&self, job: &Job, Ticket(verdict, expires): Ticket) -> Result<String, Ending> {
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

    /// Decides a call. An approval with `grant_for` also grants its templates to its profile.
    pub fn decide(&self, id: CallId, verdict: Verdict, grant_for: Option<Duration>) -> Result<Vec<Grant>, String> {
        let call = self.withdraw(id).ok_or_else(|| format!("no call {id} is waiting: see corvid-admin pending"))?;
        let wanted = call.job.hosts().iter().flat_map(|host| call.asking.iter().map(move |template| (host, template)));
        let grant = |(host, template): (_, &String)| {
            Some(self.grant(host, template, Some(call.view.profile.clone()), grant_for?))
        };
        let grants = wanted.filter_map(grant).collect();
        let _ = call.decide.send(verdict);
        Ok(grants)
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
        let _ = timeout(Duration::from_secs(25), revision.wait_for(|&now| Some(now) != changed_since)).await;
        let view = |call: &Waiting| Pending { expires_in: seconds_until(call.expires), ..call.view.clone() };
        (*self.revision.borrow(), self.waiting.borrow().iter().map(view).collect())
    }

    pub fn grant(&self, host: &Rc<Host>, template: &str, profile: Option<String>, duration: Duration) -> Grant {
        let grant = Grant {
            id: CallId::random(),
            host: host.name.clone(),
            template: template.into(),
            profile,
            expires_in: duration.as_secs(),
        };
        self.grants.borrow_mut().push((grant.clone(), host.clone(), Instant::now() + duration));
        grant
    }

    pub fn grants(&self) -> Vec<Grant> {
        self.retain_grants(|_| true);
        self.grants
            .borrow()
            .iter()
            .map(|(grant, _, expires)| Grant { expires_in: seconds_until(*expires), ..grant.clone() })
            .collect()
    }

    pub fn revoke(&self, id: CallId) -> bool {
        self.grants.borrow_mut().extract_if(.., |(grant, ..)| grant.id == id).count() > 0
    }

    pub fn retain_grants(&self, is_current: impl Fn(&Host) -> bool) {
        self.grants.borrow_mut().retain(|(_, host, expires)| *expires > Instant::now() && is_current(host));
    }
}

fn seconds_until(instant: Instant) -> u64 {
    instant.saturating_duration_since(Instant::now()).as_secs()
}

impl Broker {
    /// Runs the notify command with the request on its standard input. Nothing that it prints or returns is heeded.
    pub(super) fn notify(&'static self, view: &Pending) {
        let policy = self.policy();
        let Some((program, arguments)) = policy.notify.split_first() else { return };
        let mut masked = view.clone();
        let texts = masked.argv.iter_mut().flatten().chain(&mut masked.details).chain(&mut masked.task);
        texts.chain([&mut masked.line]).for_each(|text| *text = self.mask(text));
        let (json, id) = (crate::sys::log_line(&masked) + "\n", view.id);
        let mut command = tokio::process::Command::new(program);
        command
            .args(arguments)
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "HOME"));
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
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
            let _ = self.record_action(nix::unistd::geteuid().as_raw(), &format!("notify {id}"), Some(failure));
        });
    }
}
