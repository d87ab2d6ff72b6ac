//! `--each`: one line for many hosts, asked about once.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, stream};

use super::intake::{Intake, MAX_NAME};
use crate::broker::calls::{Admitted, Calls, Entered, Fleet, Part, Stdin, Work, stand_ins};
use crate::broker::config::{Policy, Profile};
use crate::core::wire::agent::Destination;
use crate::core::wire::audit::Record;
use crate::core::wire::link::MAX_SPOOLED;
use crate::core::wire::targets::{self, Target};
use crate::core::wire::{CallId, Ending};

const MAX_PARALLEL: usize = 256;
const MAX_TARGETS: usize = 10_000;

/// One host's share, before its paths are resolved.
struct Share {
    id: CallId,
    record: Record,
    admitted: Result<Admitted, Ending>,
}

pub async fn enter(
    intake: Intake<'_, '_>,
    targets: &str,
    line: &str,
    parallel: u16,
) -> Result<Entered, Ending> {
    let calls = intake.services.calls;
    let names = host_names(&intake.services.applied.policy(), intake.profile, targets)?;

    let shares: Vec<_> = names
        .into_iter()
        .map(|host| admit(&intake, host, line))
        .collect();

    let mut order = intake.order();
    let mut admitted = shares
        .iter()
        .filter_map(|share| share.admitted.as_ref().ok());
    if admitted.any(|call| call.permit().takes_input()) {
        order.stdin = Stdin::Spooled(intake.caller.spool(MAX_SPOOLED, 0).await?.into());
    }

    let parallel = usize::from(parallel).clamp(1, MAX_PARALLEL);
    let parts = resolve_all(calls, shares, parallel).await;
    let fleet = Fleet { parts, parallel };

    let Some(class) = fleet.class() else {
        let first = fleet.parts.into_iter().find_map(|part| part.call.err());
        return Err(first.unwrap_or(Ending::not_started("there is no host")));
    };
    stand_ins::check_line(line, &order.stdin, class)?;

    calls.enter(Work::Fleet(fleet), order, intake.record)
}

fn admit(intake: &Intake, host: String, line: &str) -> Share {
    let id = CallId::random();
    let mut record = Record {
        id: Some(id),
        host: Some(intake.services.recorder.excerpt(&host, MAX_NAME)),
        ..intake.record.clone()
    };

    let admission = &intake.services.calls.admission;
    let admitted = admission.admit_typed(intake.profile, &named(host), line, &mut record);
    Share {
        id,
        record,
        admitted,
    }
}

/// A slow host holds up no other, and the parts keep the order of the shares.
async fn resolve_all(calls: &Calls, shares: Vec<Share>, parallel: usize) -> Vec<Part> {
    let numbered = stream::iter(shares).enumerate();
    let resolving = numbered.map(async |(index, share)| (index, resolve(calls, share).await));

    let parts: BTreeMap<_, _> = resolving.buffer_unordered(parallel).collect().await;
    parts.into_values().collect()
}

async fn resolve(calls: &Calls, share: Share) -> Part {
    let Share {
        id,
        record,
        admitted,
    } = share;
    let call = match admitted {
        Ok(admitted) => calls.resolve(admitted).await,
        Err(ending) => Err(ending),
    };
    Part { id, record, call }
}

/// Each host once, in the order given.
fn host_names(policy: &Policy, profile: &Profile, list: &str) -> Result<Vec<String>, Ending> {
    let mut names = Vec::new();
    let mut seen = BTreeSet::new();

    for target in targets::parse(list) {
        let found = names_in(policy, profile, &target);
        if found.is_empty() {
            return Err(Ending::not_started(format!(
                "no host of profile {} is in `{target}`: see corvid-ssh --list",
                profile.name
            )));
        }

        for name in found {
            if seen.insert(name.clone()) {
                names.push(name);
            }
        }
        if names.len() > MAX_TARGETS {
            return Err(Ending::not_started(format!(
                "a call may go to at most {MAX_TARGETS} hosts"
            )));
        }
    }
    Ok(names)
}

fn names_in(policy: &Policy, profile: &Profile, target: &Target) -> Vec<String> {
    // A name that is not found is kept, so that it gets a result too.
    if let Target::Name(name) = target {
        return match policy.find(profile, &named(name.clone())) {
            Ok(host) => vec![host.name.clone()],
            Err(_) => vec![name.clone()],
        };
    }

    let mut names = Vec::new();
    for host in policy.hosts.values() {
        if profile.sees(host) && target.covers(&host.name, &host.tags) {
            names.push(host.name.clone());
        }
    }
    names
}

fn named(host: String) -> Destination {
    Destination {
        host,
        ..Destination::default()
    }
}
