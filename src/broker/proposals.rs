//! What agents ask to have allowed. A proposal is only text until the operator accepts the very difference that they saw.

use std::cell::RefCell;
use std::path::PathBuf;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, Item};

use super::Broker;
use super::apply::{consequences, diff};
use super::config::{Policy, Profile, check_name};
use super::document;
use super::edit::Change;
use super::hosts::{DEFAULT_ROLE, add_command, extend_role, write_host};
use super::pin::Pin;
use crate::core::line::Refusal;
use crate::core::policy::check::check;
use crate::core::policy::{Role, Source};
use crate::core::wire::agent::{Destination, Proposed};
use crate::core::wire::audit::{Decision, Record, hash};
use crate::core::wire::operator::{Done, Failure, HostSettings, ProposalView, Safety};
use crate::core::wire::{CallId, Ending, Outcome, timestamp};
use crate::os::atomic;

const FORMAT: u32 = 1;
const MAX_SIZE: usize = 8 * 1024;
const MAX_OPEN: usize = 10;
const DECIDED_KEPT: usize = 200;
const KEYS: &str = "packs, read, write, address, port, user, role, label, tags, safety or jump";
/// Stands in a new host's difference until the operator gives the real pin.
const NO_PIN: &str = "SHA256:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

pub struct Proposals {
    path: PathBuf,
    /// Oldest first.
    all: RefCell<Vec<Proposal>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Proposal {
    id: CallId,
    time: String,
    profile: String,
    host: String,
    /// Its profile could see no such host.
    is_new: bool,
    proposed: Proposed,
    /// What the agent is told, once it is decided.
    verdict: Option<Ending>,
}

impl Proposals {
    pub fn open(path: PathBuf) -> Result<Proposals, String> {
        let all = match fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)) {
            Ok((FORMAT, all)) => all,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            _ => {
                return Err(format!(
                    "{} is damaged, or a newer release's: move it away to start without it",
                    path.display()
                ));
            }
        };
        Ok(Proposals {
            path,
            all: RefCell::new(all),
        })
    }

    pub fn count_open(&self) -> usize {
        self.all
            .borrow()
            .iter()
            .filter(|proposal| proposal.verdict.is_none())
            .count()
    }

    /// How a proposal stands, for the profile that made it.
    pub fn status(&self, profile: &Profile, id: CallId) -> Option<Ending> {
        let all = self.all.borrow();
        let found = all
            .iter()
            .find(|proposal| proposal.id == id && proposal.profile == profile.name)?;
        let waiting = format!(
            "proposal {id} waits for the operator, and nothing changes until they accept it; ask again with: corvid-ssh --result {id}"
        );
        Some(
            found
                .verdict
                .clone()
                .unwrap_or(Ending::new(Outcome::Waiting, waiting)),
        )
    }

    fn update(&self, change: impl FnOnce(&mut Vec<Proposal>)) -> io::Result<()> {
        let mut all = self.all.borrow().clone();
        change(&mut all);
        let mut surplus = all
            .iter()
            .filter(|proposal| proposal.verdict.is_some())
            .count()
            .saturating_sub(DECIDED_KEPT);
        all.retain(|proposal| {
            proposal.verdict.is_none()
                || surplus.checked_sub(1).map(|rest| surplus = rest).is_none()
        });
        atomic::write(&self.path, &serde_json::to_vec(&(FORMAT, &all))?, 0o600)?;
        self.all.replace(all);
        Ok(())
    }

    fn find_open(&self, id: CallId) -> Result<Proposal, String> {
        let found = self
            .all
            .borrow()
            .iter()
            .find(|proposal| proposal.id == id && proposal.verdict.is_none())
            .cloned();
        found.ok_or_else(|| {
            format!("there is no open proposal {id}: see corvid-admin proposal list")
        })
    }

    fn decide(&self, id: CallId, verdict: Ending) -> io::Result<()> {
        self.update(|all| {
            all.iter_mut()
                .filter(|proposal| proposal.id == id)
                .for_each(|proposal| proposal.verdict = Some(verdict.clone()))
        })
    }
}

impl Broker {
    pub(super) fn propose(
        &self,
        profile: &Profile,
        to: &Destination,
        proposed: Proposed,
    ) -> (CallId, Ending) {
        let (id, text) = (
            CallId::random(),
            serde_json::to_string(&proposed).unwrap_or_default(),
        );
        let record = Record {
            id: Some(id),
            profile: profile.name.clone(),
            host: Some(self.for_record(&to.host, 200)),
            line: format!("propose {}", self.for_record(&text, MAX_SIZE)),
            ..Record::default()
        };
        self.take_in(profile, to, (proposed, &text), &record)
            .unwrap_or_else(|ending| (id, self.conclude(record, ending)))
    }

    fn take_in(
        &self,
        profile: &Profile,
        to: &Destination,
        (proposed, text): (Proposed, &str),
        record: &Record,
    ) -> Result<(CallId, Ending), Ending> {
        let refuse = |reason: String| Ending::from(Refusal::new("(proposal)", reason));
        if self.store.borrow().contents.halted || profile.disabled {
            return Err(refuse(
                "the operator has halted or disabled this profile's calls".into(),
            ));
        }
        if text.len() > MAX_SIZE || self.mask(text) != text {
            return Err(refuse(format!(
                "it must be under {MAX_SIZE} bytes, and hold no secret"
            )));
        }
        if proposed.reason.trim().is_empty()
            || (proposed.template.is_none() && proposed.settings.is_empty())
        {
            return Err(refuse(
                "it needs a reason, and a template or a setting".into(),
            ));
        }
        let settings = settings_of(&proposed).map_err(refuse)?;
        let mut alone = DocumentMut::new();
        extend(&mut alone, &proposed, &settings).map_err(refuse)?;
        Role::parse("proposal", Source::new("proposal", &alone.to_string()))
            .map_err(|error| Ending::new(Outcome::Refused, format!("refused: {error}")))?;
        if let Some(role) = settings
            .role
            .as_ref()
            .filter(|role| !self.policy().roles.contains_key(*role))
        {
            return Err(refuse(format!("there is no role `{role}`")));
        }
        let (host, is_new) = match self.policy().find(profile, to) {
            Ok(host) => (host.name.clone(), false),
            Err(_) if settings.address.is_some() && settings.user.is_some() => {
                (check_name(&to.host).map_err(refuse)?, true)
            }
            Err(ending) => return Err(ending),
        };
        let all = self.proposals.all.borrow().clone();
        let open: Vec<_> = all
            .iter()
            .filter(|other| other.profile == profile.name && other.verdict.is_none())
            .collect();
        let twin = open.iter().find(|other| {
            other.host == host
                && (&other.proposed.template, &other.proposed.settings)
                    == (&proposed.template, &proposed.settings)
        });
        let id = twin
            .map(|twin| twin.id)
            .or(record.id)
            .unwrap_or_else(CallId::random);
        if twin.is_none() {
            if open.len() >= MAX_OPEN {
                return Err(refuse(format!(
                    "profile {} already has {MAX_OPEN} proposals open",
                    profile.name
                )));
            }
            let proposal = Proposal {
                id,
                time: timestamp(),
                profile: profile.name.clone(),
                host,
                is_new,
                proposed,
                verdict: None,
            };
            // What is wrong with a new host may be that it exists, and the caller must not learn of one that it cannot see.
            if !is_new && let Some(error) = self.view(&proposal).errors.first() {
                return Err(refuse(format!("it could never be accepted: {error}")));
            }

            let record = Record {
                decision: Some(Decision::Ask),
                outcome: Some(Outcome::Waiting),
                ..record.clone()
            };
            self.record(record).map_err(Ending::not_started)?;
            self.proposals
                .update(|all| all.push(proposal))
                .map_err(Ending::not_started)?;
            self.approvals.announce();
        }
        Ok((
            id,
            self.proposals
                .status(profile, id)
                .unwrap_or(Ending::done(0)),
        ))
    }

    pub(super) fn proposal_views(&self) -> Vec<ProposalView> {
        let all = self.proposals.all.borrow();
        all.iter()
            .filter(|proposal| proposal.verdict.is_none())
            .map(|proposal| self.view(proposal))
            .collect()
    }

    fn view(&self, proposal: &Proposal) -> ProposalView {
        let Proposal {
            id,
            time,
            profile,
            host,
            is_new,
            proposed,
            ..
        } = proposal.clone();
        let mut view = ProposalView {
            id,
            time,
            profile,
            host,
            needs_pin: is_new,
            reason: proposed.reason,
            diff: String::new(),
            digest: String::new(),
            warnings: Vec::new(),
            errors: Vec::new(),
            servers: Vec::new(),
        };
        let mut examine = || {
            let (files, before) = (
                self.change_for(proposal, NO_PIN)?.contents.files,
                self.policy(),
            );
            let applied = &self.store.borrow().contents.files;
            let role = files
                .roles
                .iter()
                .find(|(name, text)| applied.roles.get(*name) != Some(text));
            let of_role = role.map(|(name, text)| {
                diff(
                    "applied",
                    &format!("roles/{name}.toml"),
                    &applied.roles[name],
                    text,
                )
            });
            let parts = [diff(
                "applied",
                "corvid.toml",
                &applied.config,
                &files.config,
            )]
            .into_iter()
            .chain(of_role);
            view.diff = parts
                .filter(|part| !part.is_empty())
                .collect::<Vec<_>>()
                .join("\n");
            view.digest = hash(view.diff.as_bytes())[..32].into();
            let after = Policy::compile(&files, &self.home)?;
            view.warnings = consequences(&before, &after);
            if let Some((name, _)) = role {
                let (known, report) = (
                    check(&before.roles[name]).warnings,
                    check(&after.roles[name]),
                );
                view.warnings.extend(
                    report
                        .warnings
                        .into_iter()
                        .filter(|warning| !known.contains(warning)),
                );
                view.errors = report.errors;
            }
            view.warnings
                .extend(meaning(&before, &after, &proposal.host));
            view.errors.extend(
                view.diff
                    .is_empty()
                    .then(|| "it would change nothing".into()),
            );
            view.servers = after.needing_role(&before);
            Ok(())
        };
        examine().unwrap_or_else(|error: String| view.errors.push(error));
        view
    }

    fn change_for(&self, proposal: &Proposal, pin: &str) -> Result<Change, String> {
        let (policy, mut change, mut settings) = (
            self.policy(),
            self.begin_change(),
            settings_of(&proposal.proposed)?,
        );
        let host = match (policy.host(&proposal.host), proposal.is_new) {
            (Ok(_), true) => {
                return Err(format!(
                    "host {0} exists, and {1} cannot see it: corvid-admin host set {0} --agent {1}",
                    proposal.host, proposal.profile
                ));
            }
            (host, false) => Some(host?),
            (Err(_), true) => None,
        };
        let role = settings
            .role
            .clone()
            .or(host.map(|host| host.role.name.clone()))
            .unwrap_or(DEFAULT_ROLE.into());
        if !policy.roles.contains_key(&role) {
            return Err(format!("there is no role `{role}`"));
        }
        if proposal.is_new {
            (settings.host_key, settings.role) =
                (Some(pin.parse::<Pin>()?.to_string()), Some(role.clone()));
            settings.grant_to.push(proposal.profile.clone());
        }
        self.edit_role(&mut change, &role, |document| {
            extend(document, &proposal.proposed, &settings)
        })?;
        self.edit_config(&mut change, |document| {
            write_host(document, &proposal.host, &settings, proposal.is_new)
        })?;
        Ok(change)
    }

    pub(super) fn accept(
        &self,
        id: CallId,
        digest: &str,
        host_key: Option<String>,
    ) -> Result<Done, Failure> {
        let proposal = self.proposals.find_open(id)?;
        let view = self.view(&proposal);
        if let Some(error) = view.errors.first() {
            return Err(format!("nothing was changed: {error}").into());
        }
        if view.digest != digest {
            return Err("the difference has changed since you saw it, so nothing was changed: look at it again".into());
        }
        let pin = host_key
            .or((!proposal.is_new).then(String::new))
            .ok_or("a new host needs its pin from you: give the server's key")?;
        self.finish_change(self.change_for(&proposal, &pin)?)?;
        let servers = view.servers.join(",");
        let notices = Vec::from_iter(
            (!servers.is_empty())
                .then(|| format!("it works once the operator has enrolled {servers}")),
        );
        self.proposals.decide(
            id,
            Ending {
                notices,
                message: Some(format!("proposal {id} was accepted")),
                ..Ending::done(0)
            },
        )?;
        let enrol = super::roles::enrol_advice(&view.servers);
        Ok(Done {
            messages: [format!("accepted {id}")]
                .into_iter()
                .chain(enrol)
                .collect(),
            confirm: None,
        })
    }

    pub(super) fn reject(&self, id: CallId, reason: Option<String>) -> Result<Done, Failure> {
        self.proposals.find_open(id)?;
        self.proposals.decide(id, Ending::denied(reason))?;
        self.approvals.announce();
        Ok(Done::saying(format!("rejected {id}")))
    }
}

/// What a proposal for the host `name` does that its difference does not say.
fn meaning(before: &Policy, after: &Policy, name: &str) -> Vec<String> {
    let Ok(host) = after.host(name) else {
        return Vec::new();
    };
    let old = before.host(name).ok();
    let mut said = Vec::new();

    if old.map_or(Safety::ApproveWrites, |old| old.safety) != host.safety {
        said.push(match host.safety {
            Safety::Free => {
                format!("{name} becomes free: agents may then change and remove things there, and nobody is asked")
            }
            Safety::ApproveWrites => format!("{name} becomes approve-writes: reads run unasked, and each change asks"),
            Safety::Strict => format!("{name} becomes strict: every call asks"),
        });
    }
    if let Some(old) = old.filter(|old| old.role.name != host.role.name) {
        said.push(format!(
            "{name} may then do all that role {} allows, in place of {}",
            host.role.name, old.role.name
        ));
    }

    if before
        .roles
        .get(&host.role.name)
        .is_some_and(|role| role.digest() != host.role.digest())
    {
        for sharing in after
            .hosts
            .values()
            .filter(|other| other.role.name == host.role.name)
        {
            if sharing.plain {
                said.push(format!(
                    "it takes effect at once on {}, which has no gate to confine it",
                    sharing.name
                ));
            } else if sharing.name != host.name {
                said.push(format!(
                    "it also changes what may run on {}, which shares the role",
                    sharing.name
                ));
            }
        }
    }

    for profile in after.profiles.values().filter(|profile| profile.sees(host)) {
        if old.is_some_and(|old| !profile.sees(old)) {
            said.push(format!("profile {} comes to see {name}", profile.name));
        }
    }
    said
}

/// No key here is a secret or a pin. `packs` is for `extend` alone.
fn settings_of(proposed: &Proposed) -> Result<HostSettings, String> {
    let mut settings = HostSettings::default();
    for (key, value) in &proposed.settings {
        let (text, wrong) = (Some(value.clone()), || {
            format!("`{value}` is not a value of {key}")
        });
        match key.as_str() {
            "packs" => {}
            "read" => settings.read.extend(text),
            "write" => settings.write.extend(text),
            "address" => settings.address = text,
            "user" => settings.user = text,
            "role" => settings.role = text,
            "label" => settings.label = text,
            "jump" => settings.jump = text,
            "tags" => {
                settings.tags = Some(
                    value
                        .split(',')
                        .filter(|tag| !tag.is_empty())
                        .map(String::from)
                        .collect(),
                )
            }
            "port" => settings.port = Some(value.parse().map_err(|_| wrong())?),
            "safety" => {
                settings.safety =
                    Some(serde_json::from_value(value.as_str().into()).map_err(|_| wrong())?)
            }
            _ => return Err(format!("`{key}` cannot be proposed: use {KEYS}")),
        }
    }
    Ok(settings)
}

/// The template is parsed and written anew, so that none of the agent's comments or layout reaches the file.
fn extend(
    role: &mut DocumentMut,
    proposed: &Proposed,
    settings: &HostSettings,
) -> Result<(), String> {
    extend_role(role, settings)?;
    let packs = proposed
        .settings
        .iter()
        .filter(|(key, _)| key == "packs")
        .flat_map(|(_, names)| names.split(','));
    packs.for_each(|pack| document::add_to_list(role.as_table_mut(), "packs", pack));
    let Some(text) = &proposed.template else {
        return Ok(());
    };
    let table: toml::Table = Source::new("template", text)
        .parse()
        .map_err(|error| error.to_string())?;
    let values = table
        .iter()
        .map(|(key, value)| Ok((key, value.to_string().parse::<toml_edit::Value>()?)));
    let mut values = values
        .collect::<Result<Vec<_>, toml_edit::TomlError>>()
        .map_err(|error| error.to_string())?;
    values.sort_by_key(|(key, _)| (*key != "run", *key != "class"));
    // Beside a template of the same form it would never be the one that matches, so it takes that one's place.
    let run = table.get("run").and_then(toml::Value::as_str);
    let twin = document::section(role, "commands")?
        .iter_mut()
        .find(|(_, known)| known.get("run").and_then(Item::as_str) == run);
    match twin.and_then(|(_, known)| known.as_table_like_mut()) {
        Some(known) => {
            known.clear();
            for (key, value) in values {
                document::set(known, key, value);
            }
            Ok(())
        }
        None => add_command(role, toml_edit::Table::from_iter(values)),
    }
}
