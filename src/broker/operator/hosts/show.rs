//! What the operator is told of a host.

use crate::broker::config::{Host, Policy};
use crate::broker::operator::editor::Editor;
use crate::broker::transport::{Links, Session};
use crate::broker::vault::{Kind, Login};
use crate::core::wire::operator::{Failure, HostView};

pub fn views(editor: &Editor, links: &Links) -> Vec<HostView> {
    let store = editor.store();
    let hosts = store.policy.hosts.iter();
    hosts
        .map(|(key, host)| view(&store.policy, links, host, &store.contents.logins[key]))
        .collect()
}

fn view(policy: &Policy, links: &Links, host: &Host, login: &Login) -> HostView {
    let session = links.open_session(host);
    let link = session.as_ref().and_then(Session::link);
    let agents = policy
        .profiles
        .values()
        .filter(|profile| profile.sees(host));

    HostView {
        info: links.health.info(host),
        host_key: host.target.pin.to_string(),
        agents: agents.map(|profile| profile.name.clone()).collect(),
        disabled: host.disabled,
        credential: credential_name(login).into(),
        jump: host.jump.clone(),
        public_key: login.secret.public.clone(),
        connected: session.is_some(),
        latency_ms: links.health.latency_ms(host),
        landlock_abi: link.map(|link| link.hello.landlock_abi),
        role_drift: link.and_then(|link| link.has_other_role_than(host)),
    }
}

fn credential_name(login: &Login) -> &str {
    if login.target.is_none() {
        return "detached";
    }
    if let Some(shared) = &login.shared {
        return shared;
    }

    match login.secret.kind {
        Kind::Password => "password",
        Kind::GeneratedKey | Kind::ImportedKey => "key",
    }
}

/// What is left to do on the server of a new host.
pub fn server_steps(editor: &Editor, host: &Host) -> Result<Vec<String>, Failure> {
    let public = editor.store().login(host)?.secret.public.clone();
    let user = &host.target.user;

    if host.plain {
        let warning =
            "it has no gate, so only this broker judges its calls, and nothing confines them";
        let mut steps = vec![warning.to_string()];
        if let Some(public) = public {
            steps.push(format!(
                "add to {user}'s authorized_keys:\n  restrict {public}"
            ));
        }
        return Ok(steps);
    }

    let role = &host.role.name;
    let copy_role = format!(
        "next: corvid-admin enrol {} --via ADMIN@{}\n\
         or by hand on the server, copy {} to /etc/corvid-ssh/roles/{role}.toml",
        host.name,
        host.target.address,
        editor.home.role_file(role).display()
    );

    let server = host.target.pin.fingerprint();
    let gate =
        format!("/usr/bin/corvid-gate --role /etc/corvid-ssh/roles/{role}.toml --server {server}");
    let force_gate = match public {
        Some(public) => {
            format!("add to {user}'s authorized_keys:\n  restrict,command=\"{gate}\" {public}")
        }
        None => format!(
            "add to sshd_config:\n  Match User {user}\n    ForceCommand {gate}\n    \
             DisableForwarding yes"
        ),
    };
    Ok(vec![copy_role, force_gate])
}
