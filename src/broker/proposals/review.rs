//! What a proposal would change in the applied policy: as a draft, and as the operator is shown it.

use std::sync::Arc;

use super::meaning::meaning;
use super::proposed::{add_to_role, settings_of};
use super::role_keys::RoleKey;
use super::store::Proposal;
use crate::broker::config::changes::{consequences, diff, needing_role};
use crate::broker::config::edits::{DEFAULT_ROLE, add_host, set_host};
use crate::broker::config::{Draft, Files, Pin, Policy};
use crate::broker::vault::Applied;
use crate::core::policy::Role;
use crate::core::policy::check::check;
use crate::core::wire::audit::hash;
use crate::core::wire::operator::ProposalView;
use crate::local::home::Home;

/// Stands in a new host's difference until the operator gives the real pin.
const NO_PIN: &str = "SHA256:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
const DIGEST_DIGITS: usize = 32;

#[derive(Clone)]
pub struct Reviewer {
    home: &'static Home,
    applied: Applied,
}

impl Reviewer {
    pub fn new(home: &'static Home, applied: Applied) -> Reviewer {
        Reviewer { home, applied }
    }

    pub fn view(&self, proposal: &Proposal) -> ProposalView {
        let mut view = ProposalView {
            id: proposal.id,
            time: proposal.time.clone(),
            profile: proposal.profile.clone(),
            host: proposal.host.clone(),
            needs_pin: proposal.is_new,
            reason: proposal.proposed.reason.clone(),
            diff: String::new(),
            digest: String::new(),
            warnings: Vec::new(),
            errors: Vec::new(),
            servers: Vec::new(),
        };

        if let Err(error) = self.describe(proposal, &mut view) {
            view.errors.push(error);
        }
        view
    }

    fn describe(&self, proposal: &Proposal, view: &mut ProposalView) -> Result<(), String> {
        let draft = self.draft(proposal, Some(NO_PIN))?;
        let applied = self.applied.files();
        let role = changed_role(&applied, &draft.files);
        view.diff = difference(&applied, &draft.files, role);
        view.digest = hash(view.diff.as_bytes())[..DIGEST_DIGITS].into();

        let before = self.applied.policy();
        let after = draft.compile()?;
        view.warnings = consequences(&before, &after);
        if let Some(name) = role {
            add_new_findings(view, &before.roles[name], &after.roles[name]);
        }
        view.warnings
            .extend(meaning(&before, &after, &proposal.host));
        for (key, value) in &proposal.proposed.settings {
            if let Some(key) = RoleKey::named(key)
                && let Some(meaning) = key.meaning(value)
            {
                view.warnings.push(meaning);
            }
        }

        if view.diff.is_empty() {
            view.errors.push("it would change nothing".into());
        }
        view.servers = needing_role(&before, &after);
        Ok(())
    }

    /// `pin` is for a new host alone, and never comes from the agent.
    pub fn draft(&self, proposal: &Proposal, pin: Option<&str>) -> Result<Draft<'static>, String> {
        let mut settings = settings_of(&proposal.proposed)?;

        let policy = self.applied.policy();
        let present_role = present_role(&policy, proposal)?;
        let role = settings.role.clone().unwrap_or(present_role);
        if !policy.roles.contains_key(&role) {
            return Err(format!("there is no role `{role}`"));
        }

        if proposal.is_new {
            let pin = pin.ok_or("a new host needs its pin from you: give the server's key")?;
            settings.host_key = Some(pin.parse::<Pin>()?.to_string());
            settings.role = Some(role.clone());
            settings.grant_to.push(proposal.profile.clone());
        }

        let mut draft = Draft::new(self.home, self.applied.files());
        draft.edit_role(&role, |role| {
            add_to_role(role, &proposal.proposed, &settings)
        })?;
        draft.edit_config(|config| {
            if proposal.is_new {
                return add_host(config, &proposal.host, &settings);
            }
            set_host(config, &proposal.host, &settings);
            Ok(())
        })?;
        Ok(draft)
    }
}

/// The role that the host has unless the proposal names another.
fn present_role(policy: &Policy, proposal: &Proposal) -> Result<String, String> {
    let Proposal { host, profile, .. } = proposal;
    if !proposal.is_new {
        return Ok(policy.host(host)?.role.name.clone());
    }

    // It would otherwise change a host that its profile was never given.
    if policy.host(host).is_ok() {
        return Err(format!(
            "host {host} exists, and {profile} cannot see it: corvid-admin host set {host} \
             --agent {profile}"
        ));
    }
    Ok(DEFAULT_ROLE.into())
}

/// A proposal changes one role at most.
fn changed_role<'a>(applied: &Files, drafted: &'a Files) -> Option<&'a str> {
    let mut roles = drafted.roles.iter();
    let (name, _) = roles.find(|(name, text)| applied.roles.get(*name) != Some(*text))?;
    Some(name)
}

fn difference(applied: &Files, drafted: &Files, role: Option<&str>) -> String {
    let mut parts = vec![diff("corvid.toml", &applied.config, &drafted.config)];
    if let Some(name) = role {
        let file = format!("roles/{name}.toml");
        parts.push(diff(&file, &applied.roles[name], &drafted.roles[name]));
    }

    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn add_new_findings(view: &mut ProposalView, before: &Arc<Role>, after: &Arc<Role>) {
    let known = check(before).warnings;
    let report = check(after);

    for warning in report.warnings {
        if !known.contains(&warning) {
            view.warnings.push(warning);
        }
    }
    view.errors = report.errors;
}
