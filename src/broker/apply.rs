//! `apply`: showing how the files differ from the applied policy, and making exactly that live.

use std::collections::BTreeSet;
use std::fs;

use super::Broker;
use super::admission::{asks, judge_for};
use super::config::{Files, Policy, check_name};
use super::edit::normalised;
use super::store::Store;
use crate::core::line::visible;
use crate::core::policy::check::check;
use crate::core::wire::audit::{Record, hash};
use crate::core::wire::operator::{Done, Failure};
use crate::local::home::read_file;

const CALLS_REPLAYED: usize = 2000;
const CALLS_SHOWN: usize = 20;

impl Broker {
    pub(super) fn apply(&self, confirmed: Option<String>) -> Result<Done, Failure> {
        let mut contents = self.contents();
        let old = std::mem::replace(&mut contents.files, self.read_files()?);
        if old == contents.files {
            return Ok(Done::saying(
                "nothing to apply: the files are the applied policy",
            ));
        }
        let digest = hash(&serde_json::to_vec(&(&old, &contents.files))?)[..32].to_string();
        let draft = self.draft(contents)?;
        let warnings = self.check_changed_roles(&draft)?;
        let (before, new) = (self.policy(), &draft.contents.files);
        let changed: BTreeSet<_> = old
            .roles
            .keys()
            .chain(new.roles.keys())
            .filter(|name| old.roles.get(*name) != new.roles.get(*name))
            .collect();
        match confirmed {
            Some(confirmed) if confirmed != digest => Err(
                "the files changed after you saw them, so nothing was applied: run apply again"
                    .into(),
            ),
            Some(_) => {
                let copy = super::roles::enrol_advice(&draft.policy.needing_role(&before));
                self.commit(draft)?;
                Ok(Done {
                    messages: ["applied".into()].into_iter().chain(copy).collect(),
                    confirm: None,
                })
            }
            None => {
                let text = |files: &Files, name: &String| {
                    files.roles.get(name).cloned().unwrap_or_default()
                };
                let mut messages = vec![diff("applied", "corvid.toml", &old.config, &new.config)];
                messages.extend(changed.iter().map(|name| {
                    diff(
                        "applied",
                        &format!("roles/{name}.toml"),
                        &text(&old, name),
                        &text(new, name),
                    )
                }));
                messages.retain(|shown| !shown.is_empty());
                messages.extend(
                    warnings
                        .into_iter()
                        .chain(consequences(&before, &draft.policy)),
                );
                messages.extend(self.replay(&before, &draft.policy)?);
                Ok(Done {
                    messages,
                    confirm: Some(digest),
                })
            }
        }
    }

    pub(super) fn has_unapplied_edits(&self) -> bool {
        self.read_files()
            .ok()
            .is_none_or(|files| files != self.store.borrow().contents.files)
    }

    fn read_files(&self) -> Result<Files, Failure> {
        let path = self.home.config_file();
        let config = read_file(&path)?.ok_or_else(|| {
            format!(
                "{} is missing: restore it; the applied policy is still live",
                path.display()
            )
        })?;
        let mut files = Files {
            config: normalised(&config),
            ..Files::default()
        };
        let folder = self.home.config.join("roles");
        for entry in fs::read_dir(&folder)
            .map_err(|error| format!("cannot read {}: {error}", folder.display()))?
        {
            let file_name = entry?.file_name().to_string_lossy().into_owned();
            if let Some(name) = file_name
                .strip_suffix(".toml")
                .filter(|name| !name.starts_with('.'))
            {
                let name = check_name(name)
                    .map_err(|error| format!("{}: {error}", folder.join(&file_name).display()))?;
                files.roles.extend(
                    read_file(&self.home.role_file(&name))?.map(|text| (name, normalised(&text))),
                );
            }
        }
        Ok(files)
    }

    /// Runs `policy check` on each role that a draft changes. Its warnings are returned, and its errors stop the change.
    pub(super) fn check_changed_roles(&self, draft: &Store) -> Result<Vec<String>, Failure> {
        let applied = &self.store.borrow().contents.files.roles;
        let mut warnings = Vec::new();
        for (name, role) in draft
            .policy
            .roles
            .iter()
            .filter(|(name, _)| applied.get(*name) != draft.contents.files.roles.get(*name))
        {
            let report = check(role);
            if !report.errors.is_empty() {
                return Err(format!(
                    "role {name} fails its own examples, so nothing was changed:\n{}",
                    report.errors.join("\n")
                )
                .into());
            }
            warnings.extend(
                report
                    .warnings
                    .iter()
                    .map(|warning| format!("warning: role {name}: {warning}")),
            );
        }
        Ok(warnings)
    }

    /// The recent calls that the change would decide differently.
    fn replay(&self, before: &Policy, after: &Policy) -> Result<Vec<String>, Failure> {
        let decide = |policy: &Policy, call: &Record| {
            let (profile, host) = (
                policy.profiles.get(&call.profile)?,
                policy.host(call.host.as_ref()?).ok()?,
            );
            let permit = judge_for(profile, host, &call.line)
                .ok()
                .filter(|_| profile.sees(host) && !profile.disabled && !host.disabled)?;
            Some(if permit.script().commands().any(|step| asks(host, step)) {
                "asks"
            } else {
                "runs"
            })
        };
        let calls = crate::local::audit_log::recent(
            &self.home.state,
            "\"event\":\"end\"",
            CALLS_REPLAYED,
            2,
        )?;
        let changes = calls.iter().filter_map(|call| {
            let [was, will] =
                [before, after].map(|policy| decide(policy, call).unwrap_or("refused"));
            let (host, line) = (
                call.host.as_deref().unwrap_or_default(),
                call.line.chars().take(200).collect::<String>(),
            );
            (was != will).then(|| {
                format!(
                    "  {was} -> {will}: {} on {}: {}",
                    call.profile,
                    visible(host),
                    visible(&line)
                )
            })
        });
        let changes: BTreeSet<_> = changes.collect();
        let heading = (!changes.is_empty()).then(|| {
            format!(
                "of the last {} calls, {} different ones would be decided differently:",
                calls.len(),
                changes.len()
            )
        });
        Ok(heading
            .into_iter()
            .chain(changes.into_iter().take(CALLS_SHOWN))
            .collect())
    }
}

pub fn diff(old_name: &str, name: &str, old: &str, new: &str) -> String {
    let lines = similar::TextDiff::configure()
        .timeout(std::time::Duration::from_secs(2))
        .diff_lines(old, new);
    lines
        .unified_diff()
        .context_radius(3)
        .header(old_name, name)
        .to_string()
        .trim_end()
        .into()
}

/// What happens to credentials and grants, which the text does not show.
pub fn consequences(before: &Policy, after: &Policy) -> Vec<String> {
    let names: BTreeSet<_> = before.hosts.keys().chain(after.hosts.keys()).collect();
    let consequence = |name: &String| match (before.hosts.get(name), after.hosts.get(name)) {
        (None, Some(new)) if new.credential.is_some() => None,
        (Some(old), Some(new)) if old.credential != new.credential => Some(format!(
            "{name} gets another credential, and any of its own is deleted"
        )),
        (None, _) => Some(format!(
            "{name} is new, and gets a generated key: corvid-admin host key {name}"
        )),
        (_, None) => Some(format!("{name} is removed, and its secrets are deleted")),
        (Some(old), Some(new)) => (old.target != new.target).then(|| {
            format!("{name} has a new address, port, user or pin, so its credential is detached")
        }),
    };
    let orphans = after
        .profiles
        .values()
        .filter(|profile| profile.uid.is_none());
    let orphans = orphans.map(|profile| {
        format!(
            "warning: the account of profile {} does not exist, so nobody can use it",
            profile.name
        )
    });
    let gains = after.profiles.values().filter_map(|profile| {
        let saw = |key| {
            before
                .profiles
                .get(&profile.name)
                .zip(before.hosts.get(key))
                .is_some_and(|(old, host)| old.sees(host))
        };
        let gained: Vec<_> = after
            .hosts
            .iter()
            .filter(|(key, host)| profile.sees(host) && !saw(*key))
            .map(|(_, host)| &*host.name)
            .collect();
        (!gained.is_empty())
            .then(|| format!("profile {} gains: {}", profile.name, gained.join(" ")))
    });
    names
        .into_iter()
        .filter_map(consequence)
        .chain(gains)
        .chain(orphans)
        .collect()
}
