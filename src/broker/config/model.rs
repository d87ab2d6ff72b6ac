//! The compiled policy, and finding a caller or a host in it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::names::user_name;
use super::pin::Pin;
use crate::core::line::{Refusal, visible};
use crate::core::policy::Role;
use crate::core::wire::agent::Destination;
use crate::core::wire::operator::{Failure, Safety};
use crate::core::wire::{Ending, audit};

/// The most input that the broker holds, for all calls together.
pub const MAX_HELD_INPUT: u64 = 2 << 30;

/// The text of the policy's files.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Files {
    pub config: String,
    pub roles: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Policy {
    pub connect_timeout: Duration,
    pub approval_timeout: Duration,
    pub notify: Vec<String>,
    /// By name in lower case.
    pub hosts: BTreeMap<String, Rc<Host>>,
    /// By label and by address, in lower case.
    pub aliases: HashMap<String, Vec<Rc<Host>>>,
    pub profiles: BTreeMap<String, Rc<Profile>>,
    pub roles: BTreeMap<String, Arc<Role>>,
}

pub struct Host {
    pub name: String,
    pub target: Target,
    pub role: Arc<Role>,
    pub label: Option<String>,
    pub tags: Vec<String>,
    pub safety: Safety,
    pub waive_admin: bool,
    pub disabled: bool,
    pub rate: Option<Rate>,
    /// It has no gate.
    pub plain: bool,
    /// The host that it is reached through.
    pub jump: Option<String>,
    /// The name of a shared credential.
    pub credential: Option<String>,
}

/// Whom a credential is shown to. If any of this changes, the credential is detached.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub address: String,
    pub port: u16,
    pub user: String,
    pub pin: Pin,
}

#[cfg_attr(test, derive(Default))]
pub struct Profile {
    pub name: String,
    /// None if the account no longer exists, which leaves the profile to nobody.
    pub uid: Option<u32>,
    pub token_sha256: Option<String>,
    /// Names in lower case, `tag:NAME` and `*`.
    pub hosts: BTreeSet<String>,
    pub only_reads: bool,
    pub templates: Option<Vec<String>>,
    pub disabled: bool,
    pub rate: Option<Rate>,
    pub max_waiting: usize,
    /// Full paths, `~/...`, or `.` for the caller's working folder.
    pub local_folders: Vec<String>,
    pub max_upload: u64,
}

#[derive(Clone, Copy)]
pub struct Rate {
    pub count: usize,
    pub window: Duration,
}

/// Something that the operator named is not there. The text says what.
pub struct Absent(pub String);

impl Policy {
    /// `uid` comes from the kernel, and the token from the caller.
    pub fn identify(&self, uid: u32, token: Option<&str>) -> Result<Rc<Profile>, Refusal> {
        let hash = token.map(|token| audit::hash(token.as_bytes()));
        for profile in self.profiles.values() {
            if profile.uid == Some(uid) && profile.token_sha256 == hash {
                return Ok(profile.clone());
            }
        }

        let user = user_name(uid);
        let token = match token {
            Some(_) => "with this CORVID_SSH_TOKEN",
            None => "without a token",
        };
        let reason = format!("no agent profile is for this account {token}");
        let hint = format!("an operator can make one: corvid-admin agent add NAME --user {user}");
        Err(Refusal::new(&user, reason).hint(hint))
    }

    /// By name, else by label or address. A host that is not granted does not exist for the caller.
    pub fn find(&self, profile: &Profile, to: &Destination) -> Result<Rc<Host>, Ending> {
        let seen = self.called(profile, &to.host.to_lowercase());
        let typed = visible(&to.host);
        let Some(first) = seen.first() else {
            return Err(Ending::not_started(format!(
                "there is no host `{typed}` for profile {}: see corvid-ssh --list",
                profile.name
            )));
        };

        let agreeing: Vec<_> = seen.iter().filter(|host| host.agrees_with(to)).collect();
        match agreeing[..] {
            [host] => Ok(Rc::clone(host)),
            [] => Err(first.other_user_or_port(to).into()),
            _ => {
                let names: Vec<_> = agreeing.iter().take(8).map(|host| &*host.name).collect();
                let names = names.join(", ");
                let message = format!("`{typed}` could be any of {names}: use the host's name");
                Err(Ending::not_started(message))
            }
        }
    }

    fn called(&self, profile: &Profile, wanted: &str) -> Vec<&Rc<Host>> {
        if let Some(host) = self.hosts.get(wanted)
            && profile.sees(host)
        {
            return vec![host];
        }

        let Some(aliased) = self.aliases.get(wanted) else {
            return Vec::new();
        };
        aliased.iter().filter(|host| profile.sees(host)).collect()
    }

    /// For the operator, who sees every host.
    pub fn host(&self, name: &str) -> Result<&Rc<Host>, Absent> {
        let absent = || {
            Absent(format!(
                "there is no host `{name}`: see corvid-admin host list"
            ))
        };
        self.hosts.get(&name.to_lowercase()).ok_or_else(absent)
    }
}

impl Host {
    fn agrees_with(&self, to: &Destination) -> bool {
        to.user
            .as_ref()
            .is_none_or(|user| *user == self.target.user)
            && to.port.is_none_or(|port| port == self.target.port)
    }

    fn other_user_or_port(&self, to: &Destination) -> Refusal {
        let Target { user, port, .. } = &self.target;
        let word = match (&to.user, to.port) {
            (Some(typed), _) if typed != user => typed.clone(),
            (_, Some(typed)) => format!("port {typed}"),
            _ => String::new(),
        };

        let name = &self.name;
        let reason = format!(
            "{name} is reached as user {user} on port {port}, and a call cannot choose another \
             user or port"
        );
        Refusal::new(word, reason).hint(format!("corvid-ssh {name} COMMAND"))
    }
}

impl Profile {
    pub fn may_use(&self, template: &str) -> bool {
        let Some(listed) = &self.templates else {
            return true;
        };
        listed.iter().any(|entry| match entry.strip_suffix('*') {
            Some(start) => template.starts_with(start),
            None => entry == template,
        })
    }

    pub fn sees(&self, host: &Host) -> bool {
        let has_tag = |tag: &String| self.hosts.contains(&format!("tag:{}", tag.to_lowercase()));
        self.hosts.contains(&host.name.to_lowercase())
            || self.hosts.contains("*")
            || host.tags.iter().any(has_tag)
    }

    /// Whether the same account and token lead to both.
    pub fn has_same_caller(&self, other: &Profile) -> bool {
        self.uid == other.uid && self.token_sha256 == other.token_sha256
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}@{}:{} {}",
            self.user, self.address, self.port, self.pin
        )
    }
}

impl From<Absent> for Failure {
    fn from(Absent(message): Absent) -> Failure {
        Failure::NotFound(message)
    }
}

impl From<Absent> for String {
    fn from(Absent(message): Absent) -> String {
        message
    }
}
