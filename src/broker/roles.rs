//! The applied roles, shown and changed one at a time.

use std::collections::BTreeMap;

use super::Broker;
use super::config::{Policy, check_name};
use super::edit::normalised;
use crate::core::policy::MAX_FILE;
use crate::core::wire::operator::{Done, Failure, RoleView};
use crate::local::home::read_file;

impl Broker {
    pub(super) fn role_views(&self) -> BTreeMap<String, RoleView> {
        let store = self.store.borrow();
        let view = |(name, text): (&String, &String)| {
            (
                name.clone(),
                RoleView {
                    text: text.clone(),
                    digest: store.policy.roles[name].digest(),
                },
            )
        };
        store.contents.files.roles.iter().map(view).collect()
    }

    /// Without a text, removes the role.
    pub(super) fn set_role(&self, name: &str, text: Option<String>) -> Result<Done, Failure> {
        let (path, before, mut change) = (
            self.home.role_file(&check_name(name)?),
            self.policy(),
            self.begin_change(),
        );
        let (saved, text) = (read_file(&path)?, text.map(|text| normalised(&text)));
        if saved.as_deref().map(normalised).as_ref() != change.contents.files.roles.get(name) {
            return Err(format!(
                "{} has edits that are not applied, and would lose them: see corvid-admin apply",
                path.display()
            )
            .into());
        }
        match (
            &text,
            before.hosts.values().find(|host| host.role.name == name),
        ) {
            (Some(text), _) if text.len() as u64 > MAX_FILE => {
                return Err(format!("a role may have at most {MAX_FILE} bytes").into());
            }
            (Some(text), _) => drop(
                change
                    .contents
                    .files
                    .roles
                    .insert(name.into(), text.clone()),
            ),
            (None, Some(host)) => {
                return Err(format!("{} has that role: give it another first", host.name).into());
            }
            (None, None) => drop(
                change
                    .contents
                    .files
                    .roles
                    .remove(name)
                    .ok_or_else(|| format!("there is no role `{name}`"))?,
            ),
        }
        change.files.push((path, saved, text));
        let mut messages = self.finish_change(change)?;
        messages.extend(
            ["applied".into()]
                .into_iter()
                .chain(enrol_advice(&self.policy().needing_role(&before))),
        );
        Ok(Done {
            messages,
            confirm: None,
        })
    }
}

impl Policy {
    /// The gated hosts whose role is not what it was `before`.
    pub fn needing_role(&self, before: &Policy) -> Vec<String> {
        let digests = |policy: &Policy| {
            policy
                .roles
                .iter()
                .map(|(name, role)| (name.clone(), role.digest()))
                .collect::<BTreeMap<_, _>>()
        };
        let (old, new) = (digests(before), digests(self));
        let is_changed = |key: &String, role: &String| {
            before
                .hosts
                .get(key)
                .is_none_or(|host| old[&host.role.name] != new[role])
        };
        let hosts = self
            .hosts
            .iter()
            .filter(|(key, host)| !host.plain && is_changed(key, &host.role.name));
        hosts.map(|(_, host)| host.name.clone()).collect()
    }
}

pub fn enrol_advice(hosts: &[String]) -> Option<String> {
    (!hosts.is_empty()).then(|| {
        format!(
            "these servers need their new role file: {}\nnext: corvid-admin enrol {} --via ADMIN@%h",
            hosts.join(" "),
            if hosts.len() > 20 { "all".into() } else { hosts.join(",") }
        )
    })
}
