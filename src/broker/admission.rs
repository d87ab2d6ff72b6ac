//! Who is calling, which host they mean, and whether the policy lets them send this line there.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::time::Instant;

use super::Broker;
use super::config::{Host, Policy, Profile, Rate, user_name};
use crate::core::line::{Refusal, visible};
use crate::core::policy::{Action, Class, Permit, Step, judge};
use crate::core::wire::agent::Destination;
use crate::core::wire::operator::Safety;
use crate::core::wire::{Ending, audit};

const STRANGER_RECORDS_AN_HOUR: usize = 20;

/// When each profile and host last had calls admitted.
#[derive(Default)]
pub struct Rates(RefCell<HashMap<String, VecDeque<Instant>>>);

impl Policy {
    pub fn identify(&self, uid: u32, token: Option<&str>) -> Result<Rc<Profile>, Refusal> {
        let hash = token.map(|token| audit::hash(token.as_bytes()));
        let found = self
            .profiles
            .values()
            .find(|profile| profile.uid == Some(uid) && profile.token_sha256 == hash);
        found.cloned().ok_or_else(|| {
            let (user, token) = (
                user_name(uid),
                if token.is_some() {
                    "with this CORVID_SSH_TOKEN"
                } else {
                    "without a token"
                },
            );
            Refusal::new(
                &user,
                format!("no agent profile is for this account {token}"),
            )
            .hint(format!(
                "an operator can make one: corvid-admin agent add NAME --user {user}"
            ))
        })
    }

    /// By name, else by label or address. A host that is not granted does not exist for the caller.
    pub fn find(&self, profile: &Profile, to: &Destination) -> Result<Rc<Host>, Ending> {
        let (wanted, typed) = (to.host.to_lowercase(), visible(&to.host));
        let named = self.hosts.get(&wanted).filter(|host| profile.sees(host));
        let aliased = self
            .aliases
            .get(&wanted)
            .filter(|_| named.is_none())
            .into_iter()
            .flatten();
        let seen: Vec<_> = aliased
            .filter(|host| profile.sees(host))
            .chain(named)
            .collect();
        let agrees = |host: &Host| {
            to.user
                .as_ref()
                .is_none_or(|user| *user == host.target.user)
                && to.port.is_none_or(|port| port == host.target.port)
        };
        match (
            &seen.iter().filter(|host| agrees(host)).collect::<Vec<_>>()[..],
            seen.first(),
        ) {
            ([host], _) => Ok((**host).clone()),
            (_, None) => Err(Ending::not_started(format!(
                "there is no host `{typed}` for profile {}: see corvid-ssh --list",
                profile.name
            ))),
            ([], Some(host)) => {
                let (user, port) = (&host.target.user, host.target.port);
                let word = to
                    .user
                    .clone()
                    .filter(|typed| typed != user)
                    .or(to.port.map(|port| format!("port {port}")));
                let reason = format!(
                    "{} is reached as user {user} on port {port}, and a call cannot choose another user or port",
                    host.name
                );
                Err(Refusal::new(word.unwrap_or_default(), reason)
                    .hint(format!("corvid-ssh {} COMMAND", host.name))
                    .into())
            }
            (several, _) => {
                let names: Vec<_> = several
                    .iter()
                    .take(8)
                    .map(|host| host.name.as_str())
                    .collect();
                Err(Ending::not_started(format!(
                    "`{typed}` could be any of {}: use the host's name",
                    names.join(", ")
                )))
            }
        }
    }
}

/// Judges a line by the host's role, and then by what the profile is held to.
pub fn judge_for(profile: &Profile, host: &Host, line: &str) -> Result<Permit, Refusal> {
    let permit = judge(&host.role, line)?;
    if host.plain {
        super::plain::check_safe_unconfined(&permit)?;
    }

    for step in permit.script().commands() {
        if profile.only_reads && step.class() > Class::Read {
            return Err(Refusal::new(
                &step.argv[0],
                format!(
                    "its class is {}, and profile {} is held to reads",
                    step.class(),
                    profile.name
                ),
            ));
        }
        let Some(listed) = profile
            .templates
            .as_ref()
            .filter(|_| !matches!(step.action, Action::Builtin(_)))
        else {
            continue;
        };
        let mut names = step
            .run()
            .into_iter()
            .flat_map(|run| &run.inner)
            .map(String::as_str)
            .chain([step.template()]);
        if let Some(name) = names.find(|name| !profile.may_use(name)) {
            let reason = format!(
                "it needs the template {name}, and profile {} is held to others",
                profile.name
            );
            return Err(Refusal::new(&step.argv[0], reason)
                .hint(format!("a command of: {}", listed.join(", "))));
        }
    }
    Ok(permit)
}

/// Whether a command needs the operator, grants aside.
pub fn asks(host: &Host, step: &Step) -> bool {
    let by_level = match (host.safety, step.class()) {
        (Safety::Strict, _) => true,
        (_, Class::Read) | (Safety::Free, Class::Write) => false,
        (Safety::Free, Class::Admin) => !host.waive_admin,
        (Safety::ApproveWrites, _) => true,
    };
    by_level || step.run().is_some_and(|run| run.template.approval)
}

impl Broker {
    /// The profile and host as they are now, if they are still who they were and may still be used.
    pub(super) fn still_allowed(
        &self,
        profile: &Profile,
        host: &Host,
    ) -> Result<(Rc<Profile>, Rc<Host>), Refusal> {
        let store = self.store.borrow();
        let refuse = |reason: &str| {
            Refusal::new(&host.name, reason).hint("stop, and tell the person you work for")
        };
        if store.contents.halted {
            return Err(refuse(
                "the operator has halted all calls, until `corvid-admin resume`",
            ));
        }
        let same_caller = |now: &&Rc<Profile>| {
            (now.uid, &now.token_sha256) == (profile.uid, &profile.token_sha256)
        };
        let profile = store
            .policy
            .profiles
            .get(&profile.name)
            .filter(same_caller)
            .ok_or_else(|| refuse("this profile has been removed"))?;
        let now = store.policy.host(&host.name).ok().filter(|now| {
            profile.sees(now) && (&now.target, now.plain) == (&host.target, host.plain)
        });
        let host =
            now.ok_or_else(|| refuse("the operator has removed, changed or withdrawn this host"))?;
        match (profile.disabled, host.disabled) {
            (true, _) => Err(refuse(&format!(
                "the operator has disabled profile {}",
                profile.name
            ))),
            (_, true) => Err(refuse("the operator has disabled this host")),
            _ => Ok((profile.clone(), host.clone())),
        }
    }
}

impl Rates {
    /// Whether a refusal of an account with no profile is recorded. Any local account can ask, so only a few are.
    pub fn notes_stranger(&self, uid: u32) -> bool {
        let mut all = self.0.borrow_mut();
        let times = all.entry(format!("user {uid}")).or_default();
        times.retain(|time| time.elapsed().as_secs() < 3600);
        let is_noted = times.len() < STRANGER_RECORDS_AN_HOUR;
        times.extend(is_noted.then(Instant::now));
        is_noted
    }

    /// Fails if one more call would pass the profile's or the host's limit.
    pub fn check(&self, profile: &Profile, host: &Host) -> Result<(), Refusal> {
        let mut all = self.0.borrow_mut();
        let now = Instant::now();

        for (Rate { count, window }, name) in limits(profile, host) {
            let times = all.entry(name.clone()).or_default();
            times.drain(..times.partition_point(|&time| now - time >= window));
            if let Some(&blocking) = times
                .len()
                .checked_sub(count)
                .and_then(|index| times.get(index))
            {
                let reason = format!(
                    "the rate limit of {name} is {count} calls in {}",
                    humantime::format_duration(window)
                );
                let wait = (blocking + window - now).as_secs() + 1;
                return Err(Refusal::new(&host.name, reason).hint(format!("retry in {wait} s")));
            }
        }
        Ok(())
    }

    /// Counts a call, unless it would pass a limit.
    pub fn admit(&self, profile: &Profile, host: &Host) -> Result<(), Refusal> {
        self.check(profile, host)?;
        for (_, name) in limits(profile, host) {
            self.0
                .borrow_mut()
                .entry(name)
                .or_default()
                .push_back(Instant::now());
        }
        Ok(())
    }
}

fn limits(profile: &Profile, host: &Host) -> impl Iterator<Item = (Rate, String)> {
    let of_profile = profile
        .rate
        .map(|rate| (rate, format!("profile {}", profile.name)));
    let of_host = host.rate.map(|rate| (rate, format!("host {}", host.name)));
    of_profile.into_iter().chain(of_host)
}
