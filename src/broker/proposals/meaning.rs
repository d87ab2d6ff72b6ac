//! What a proposal does that its difference does not say. An agent may count on the operator
//! missing it.

use crate::broker::config::{Host, Policy};
use crate::core::wire::operator::Safety;

/// For a proposal about the host `name`.
pub fn meaning(before: &Policy, after: &Policy, name: &str) -> Vec<String> {
    let Ok(host) = after.host(name) else {
        return Vec::new();
    };
    let old = before.host(name).ok();
    let mut said = Vec::new();

    let old_safety = old.map_or(Safety::ApproveWrites, |old| old.safety);
    if old_safety != host.safety {
        said.push(format!("{name} becomes {}", explained(host.safety)));
    }

    if let Some(old) = old
        && old.role.name != host.role.name
    {
        said.push(format!(
            "{name} may then do all that role {} allows, in place of {}",
            host.role.name, old.role.name
        ));
    }

    if let Some(old_role) = before.roles.get(&host.role.name)
        && old_role.digest() != host.role.digest()
    {
        said.extend(reach_of_role(after, host));
    }

    if let Some(old) = old {
        for profile in after.profiles.values() {
            if profile.sees(host) && !profile.sees(old) {
                said.push(format!("profile {} comes to see {name}", profile.name));
            }
        }
    }
    said
}

fn explained(safety: Safety) -> &'static str {
    match safety {
        Safety::Free => "free: agents may then change and remove things there, and nobody is asked",
        Safety::ApproveWrites => "approve-writes: reads run unasked, and each change asks",
        Safety::Strict => "strict: every call asks",
    }
}

/// Where else a change to the role of `host` is felt.
fn reach_of_role(policy: &Policy, host: &Host) -> Vec<String> {
    let mut said = Vec::new();
    for other in policy.hosts.values() {
        if other.role.name != host.role.name {
            continue;
        }

        let name = &other.name;
        if other.plain {
            said.push(format!(
                "it takes effect at once on {name}, which has no gate to confine it"
            ));
        } else if other.name != host.name {
            said.push(format!(
                "it also changes what may run on {name}, which shares the role"
            ));
        }
    }
    said
}
