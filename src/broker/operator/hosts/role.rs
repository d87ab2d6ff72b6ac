//! The role that `host add` or `host set` gives a host.

use crate::broker::config::changes::diff;
use crate::broker::config::edits::{DEFAULT_ROLE, free_name};
use crate::broker::config::{Draft, Policy, normalised};
use crate::core::wire::audit::hash;
use crate::core::wire::operator::{Done, Failure};
use crate::local::home::{Home, read_file};

/// A role that has never been applied comes in with the first host to name it, once the operator
/// has seen it. Until then the answer has `confirm` set, and the draft must not be committed.
pub fn bring_in(
    home: &Home,
    draft: &mut Draft,
    role: &str,
    confirmed: Option<String>,
) -> Result<Done, Failure> {
    let path = home.role_file(role);
    let on_disk = read_file(&path);

    if let Some(applied) = draft.files.roles.get(role) {
        if let Ok(Some(text)) = &on_disk
            && normalised(text) == *applied
        {
            return Ok(Done::default());
        }
        return Ok(Done::saying(format!(
            "{} has edits that are not applied, and they still are not: see corvid-admin apply",
            path.display()
        )));
    }

    let Some(text) = on_disk? else {
        return Ok(Done::default());
    };
    let text = normalised(&text);
    draft.files.roles.insert(role.into(), text.clone());
    draft.compile()?;

    // Whoever can write the file could change it while the operator reads it.
    let digest = hash(text.as_bytes());
    if confirmed.as_ref() == Some(&digest) {
        return Ok(Done::default());
    }
    let shown = diff(&format!("roles/{role}.toml"), "", &text);
    Ok(Done {
        messages: vec![shown],
        confirm: Some(digest),
    })
}

/// The role that may be widened for this host alone. If `role` is or may become another host's
/// too, that is a copy.
pub fn to_widen(
    home: &Home,
    policy: &Policy,
    draft: &mut Draft,
    host: &str,
    role: String,
    messages: &mut Vec<String>,
) -> String {
    let roles = &mut draft.files.roles;

    if !roles.contains_key(&role) {
        // A new name for a host that is in use starts from what the host has, so that nothing
        // stops working.
        if let Ok(present) = policy.host(host) {
            let source = &present.role.name;
            roles.insert(role.clone(), roles[source].clone());
            messages.push(format!("role {role} starts as a copy of {source}"));
        }
        return role;
    }

    let is_shared = policy
        .hosts
        .values()
        .any(|other| other.role.name == role && other.name != host);
    if !is_shared && role != DEFAULT_ROLE {
        return role;
    }

    let own = free_name(host, |name| {
        roles.contains_key(name) || home.role_file(name).exists()
    });
    roles.insert(own.clone(), roles[&role].clone());
    messages.push(format!(
        "{host} now has its own role {own}, a copy of {role}, which stays as it was"
    ));
    own
}
