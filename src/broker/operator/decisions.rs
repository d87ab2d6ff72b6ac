//! Saying yes to an agent: approving a call, granting a template, accepting a proposal.

use std::time::Duration;

use super::powers::Operator;
use crate::broker::config::{Absent, user_name};
use crate::core::policy::{Role, parse_duration};
use crate::core::wire::CallId;
use crate::core::wire::operator::{Done, Failure, Grant};

/// What can be granted although no role lists it.
#[rustfmt::skip]
const BUILT_IN_TEMPLATES: &[&str] = &[
    "file.put",
    "file.get",
    "file.list",
    "file.stat",
    "builtin",
];

pub fn approve(
    operator: &Operator,
    id: CallId,
    uid: u32,
    grant_seconds: Option<u64>,
) -> Result<Vec<Grant>, Failure> {
    // A bad time must fail before the call is let go.
    let time = grant_seconds.map(grant_time).transpose()?;
    let (profile, wanted) = operator.decider.approve(id, user_name(uid))?;

    let Some(time) = time else {
        return Ok(Vec::new());
    };
    Ok(operator.editor.granter.add_for_call(wanted, &profile, time))
}

pub fn grant(
    operator: &Operator,
    host: &str,
    template: &str,
    profile: Option<String>,
    seconds: u64,
) -> Result<Grant, Failure> {
    let policy = operator.applied.policy();
    let host = policy.host(host)?;
    let template = name_in_grant(&host.role, template)?;

    if let Some(name) = &profile
        && !policy.profiles.contains_key(name)
    {
        return Err(Absent(format!("there is no profile `{name}`")).into());
    }

    let time = grant_time(seconds)?;
    Ok(operator
        .editor
        .granter
        .add_for_template(host, &template, profile, time))
}

/// A template that always runs as root has `sudo ` before it, whether or not that was typed.
fn name_in_grant(role: &Role, typed: &str) -> Result<String, String> {
    let bare = typed.strip_prefix("sudo ").unwrap_or(typed);

    match role.templates().find(|known| known.name == bare) {
        Some(known) if known.approval => Err(format!(
            "`{bare}` has approval = true, so it asks every time: change that in the role"
        )),
        Some(known) if known.sudo => Ok(format!("sudo {bare}")),
        Some(_) => Ok(typed.into()),
        None if BUILT_IN_TEMPLATES.contains(&bare) => Ok(typed.into()),
        None => Err(format!(
            "role {} has no template `{bare}`: corvid-ssh --explain shows a line's",
            role.name
        )),
    }
}

fn grant_time(seconds: u64) -> Result<Duration, String> {
    parse_duration(&format!("{seconds}s"))
}

pub fn accept(
    operator: &Operator,
    id: CallId,
    digest: &str,
    host_key: Option<String>,
) -> Result<Done, Failure> {
    let acceptance = operator.desk.prepare(id, digest, host_key)?;
    operator.editor.commit_draft(acceptance.draft)?;
    operator.desk.accepted(id, &acceptance.servers)
}
