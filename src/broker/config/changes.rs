//! Putting a change of policy into words for the operator.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use similar::TextDiff;

use super::model::{Host, Policy, Profile};

/// With more hosts than this, the advice is to enrol all.
const MAX_NAMED: usize = 20;

/// From the applied text of the file `name` to a new one. Empty if they are the same.
pub fn diff(name: &str, applied: &str, new: &str) -> String {
    let lines = TextDiff::configure()
        .timeout(Duration::from_secs(2))
        .diff_lines(applied, new);
    let unified = lines
        .unified_diff()
        .context_radius(3)
        .header("applied", name)
        .to_string();
    unified.trim_end().into()
}

/// What happens to credentials and grants, which the text does not show.
pub fn consequences(before: &Policy, after: &Policy) -> Vec<String> {
    let mut said = Vec::new();

    let names: BTreeSet<_> = before.hosts.keys().chain(after.hosts.keys()).collect();
    for name in names {
        let old = before.hosts.get(name).map(|host| &**host);
        let new = after.hosts.get(name).map(|host| &**host);
        if let Some(fate) = fate_of_credential(name, old, new) {
            said.push(fate);
        }
    }

    for profile in after.profiles.values() {
        let gained = hosts_gained(before, after, profile);
        if !gained.is_empty() {
            said.push(format!(
                "profile {} gains: {}",
                profile.name,
                gained.join(" ")
            ));
        }
    }

    for profile in after.profiles.values() {
        if profile.uid.is_none() {
            said.push(format!(
                "warning: the account of profile {} does not exist, so nobody can use it",
                profile.name
            ));
        }
    }
    said
}

fn fate_of_credential(name: &str, old: Option<&Host>, new: Option<&Host>) -> Option<String> {
    let fate = match (old, new) {
        (_, None) => "is removed, and its secrets are deleted",
        (None, Some(new)) if new.credential.is_some() => return None,
        (None, _) => &format!("is new, and gets a generated key: corvid-admin host key {name}"),
        (Some(old), Some(new)) if old.credential != new.credential => {
            "gets another credential, and any of its own is deleted"
        }
        (Some(old), Some(new)) if old.target != new.target => {
            "has a new address, port, user or pin, so its credential is detached"
        }
        (Some(_), Some(_)) => return None,
    };
    Some(format!("{name} {fate}"))
}

fn hosts_gained<'a>(before: &Policy, after: &'a Policy, profile: &Profile) -> Vec<&'a str> {
    let old_profile = before.profiles.get(&profile.name);
    let mut gained = Vec::new();

    for (key, host) in &after.hosts {
        let saw = old_profile
            .zip(before.hosts.get(key))
            .is_some_and(|(old, host)| old.sees(host));
        if profile.sees(host) && !saw {
            gained.push(&*host.name);
        }
    }
    gained
}

/// The gated hosts whose role is not what it was.
pub fn needing_role(before: &Policy, after: &Policy) -> Vec<String> {
    let old = digests(before);
    let new = digests(after);
    let mut names = Vec::new();

    for (key, host) in &after.hosts {
        let had = before.hosts.get(key).map(|host| &old[&host.role.name]);
        if !host.plain && had != Some(&new[&host.role.name]) {
            names.push(host.name.clone());
        }
    }
    names
}

fn digests(policy: &Policy) -> BTreeMap<&String, String> {
    policy
        .roles
        .iter()
        .map(|(name, role)| (name, role.digest()))
        .collect()
}

/// What the operator is told once a change is made: `done`, and which servers to enrol.
pub fn with_enrol_advice(done: String, hosts: &[String]) -> Vec<String> {
    if hosts.is_empty() {
        return vec![done];
    }

    let targets = if hosts.len() > MAX_NAMED {
        "all".into()
    } else {
        hosts.join(",")
    };
    let advice = format!(
        "these servers need their new role file: {}\n\
         next: corvid-admin enrol {targets} --via ADMIN@%h",
        hosts.join(" ")
    );
    vec![done, advice]
}
