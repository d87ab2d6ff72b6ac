//! The agent's side: making a proposal, and asking how it stands. Nothing here decides one.

use std::rc::Rc;

use toml_edit::DocumentMut;

use super::proposed::{add_to_role, settings_of};
use super::review::Reviewer;
use super::store::{Proposal, Store};
use crate::broker::approvals::Asker;
use crate::broker::audit::Recorder;
use crate::broker::config::{Profile, check_name};
use crate::broker::vault::Applied;
use crate::core::line::Refusal;
use crate::core::policy::{Role, Source};
use crate::core::wire::agent::{Destination, Proposed};
use crate::core::wire::audit::{Decision, Record};
use crate::core::wire::operator::HostSettings;
use crate::core::wire::{CallId, Ending, Outcome, timestamp};

const MAX_SIZE: usize = 8 * 1024;
/// For each profile.
const MAX_OPEN: usize = 10;
/// The most characters of the host, as it was typed, that are recorded.
const MAX_TYPED_HOST: usize = 200;

pub struct Inbox {
    store: Rc<Store>,
    reviewer: Reviewer,
    applied: Applied,
    recorder: &'static Recorder,
    asker: Asker,
}

impl Inbox {
    pub(super) fn new(
        store: Rc<Store>,
        reviewer: Reviewer,
        applied: Applied,
        recorder: &'static Recorder,
        asker: Asker,
    ) -> Inbox {
        Inbox {
            store,
            reviewer,
            applied,
            recorder,
            asker,
        }
    }

    pub fn propose(
        &self,
        profile: &Profile,
        to: &Destination,
        proposed: Proposed,
    ) -> (CallId, Ending) {
        let id = CallId::random();
        let text = serde_json::to_string(&proposed).unwrap_or_default();
        let record = Record {
            id: Some(id),
            profile: profile.name.clone(),
            host: Some(self.recorder.excerpt(&to.host, MAX_TYPED_HOST)),
            line: format!("propose {}", self.recorder.excerpt(&text, MAX_SIZE)),
            ..Record::default()
        };

        let filed = match self.admit(id, profile, to, proposed, &text) {
            Ok(proposal) => self.file(proposal, &record),
            Err(ending) => Err(ending),
        };
        match filed {
            Ok(open) => (open, waiting(open)),
            Err(ending) => (id, self.recorder.conclude(record, ending)),
        }
    }

    /// How a proposal stands. It exists only for the profile that made it.
    pub fn status(&self, profile: &Profile, id: CallId) -> Option<Ending> {
        let proposal = self.store.find(id)?;
        if proposal.profile != profile.name {
            return None;
        }
        Some(proposal.verdict.unwrap_or_else(|| waiting(id)))
    }

    pub async fn until_decided(&self, id: CallId) {
        self.store.until_decided(id).await;
    }

    /// `text` is all of `proposed`, as it would be stored.
    fn admit(
        &self,
        id: CallId,
        profile: &Profile,
        to: &Destination,
        proposed: Proposed,
        text: &str,
    ) -> Result<Proposal, Ending> {
        if self.applied.is_halted() || profile.disabled {
            return Err(refused(
                "the operator has halted or disabled this profile's calls",
            ));
        }
        // It is stored and shown unmasked.
        if text.len() > MAX_SIZE || self.applied.mask(text) != text {
            return Err(refused(format!(
                "it must be under {MAX_SIZE} bytes, and hold no secret"
            )));
        }

        let settings = check_form(&proposed)?;
        let policy = self.applied.policy();
        if let Some(role) = &settings.role
            && !policy.roles.contains_key(role)
        {
            return Err(refused(format!("there is no role `{role}`")));
        }

        let found = policy.find(profile, to);
        let is_new = found.is_err() && settings.address.is_some() && settings.user.is_some();
        let host = if is_new {
            check_name(&to.host).map_err(refused)?
        } else {
            found?.name.clone()
        };

        Ok(Proposal {
            id,
            time: timestamp(),
            profile: profile.name.clone(),
            host,
            is_new,
            proposed,
            verdict: None,
        })
    }

    /// Gives the id under which it waits: an earlier proposal's, if that asks for the same.
    fn file(&self, proposal: Proposal, record: &Record) -> Result<CallId, Ending> {
        let mut open = self.store.list_open();
        open.retain(|other| other.profile == proposal.profile);
        if let Some(twin) = open.iter().find(|other| ask_the_same(other, &proposal)) {
            return Ok(twin.id);
        }
        if open.len() >= MAX_OPEN {
            let profile = &proposal.profile;
            return Err(refused(format!(
                "profile {profile} already has {MAX_OPEN} proposals open"
            )));
        }

        // What is wrong with a new host may be that it exists, and the caller must not learn of one
        // that it cannot see.
        if !proposal.is_new
            && let Some(error) = self.reviewer.view(&proposal).errors.first()
        {
            return Err(refused(format!("it could never be accepted: {error}")));
        }

        let record = Record {
            decision: Some(Decision::Ask),
            outcome: Some(Outcome::Waiting),
            ..record.clone()
        };
        self.recorder.append(record).map_err(Ending::not_started)?;

        let id = proposal.id;
        self.store.add(proposal).map_err(Ending::not_started)?;
        self.asker.announce();
        Ok(id)
    }
}

/// Checks it as a role of its own, so that no error can tell of the applied policy.
fn check_form(proposed: &Proposed) -> Result<HostSettings, Ending> {
    let asks_nothing = proposed.template.is_none() && proposed.settings.is_empty();
    if proposed.reason.trim().is_empty() || asks_nothing {
        return Err(refused("it needs a reason, and a template or a setting"));
    }

    let settings = settings_of(proposed).map_err(refused)?;
    let mut alone = DocumentMut::new();
    add_to_role(&mut alone, proposed, &settings).map_err(refused)?;
    // These name packs that the host's role may have already, so they are checked with that role.
    alone.remove("needs");

    if let Err(error) = Role::parse("proposal", Source::new("proposal", &alone.to_string())) {
        return Err(Ending::new(Outcome::Refused, format!("refused: {error}")));
    }
    Ok(settings)
}

fn ask_the_same(one: &Proposal, other: &Proposal) -> bool {
    one.host == other.host
        && one.proposed.template == other.proposed.template
        && one.proposed.settings == other.proposed.settings
}

fn waiting(id: CallId) -> Ending {
    let message = format!(
        "proposal {id} waits for the operator, and nothing changes until they accept it; wait \
         for that with: corvid-ssh --result {id} --wait SECONDS"
    );
    Ending::new(Outcome::Waiting, message)
}

fn refused(reason: impl Into<String>) -> Ending {
    let reason: String = reason.into();
    Refusal::new("(proposal)", reason).into()
}
