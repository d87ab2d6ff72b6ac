//! The table of hosts.

use crate::admin::error::Error;
use crate::admin::terminal::{self, say};
use crate::core::wire::operator::HostView;

const HEADING: [&str; 8] = [
    "HOST",
    "ADDRESS",
    "ROLE",
    "SAFETY",
    "CREDENTIAL",
    "AGENTS",
    "TAGS",
    "STATE",
];

pub fn table(hosts: &[HostView]) -> Result<(), Error> {
    if hosts.is_empty() {
        return say("no hosts yet: corvid-admin host add NAME USER@ADDRESS --agent default");
    }

    let mut rows = vec![HEADING.map(String::from).to_vec()];
    rows.extend(hosts.iter().map(row));
    terminal::table(&rows)
}

fn row(host: &HostView) -> Vec<String> {
    let info = &host.info;
    vec![
        info.name.clone(),
        format!("{}@{}:{}", info.user, info.address, info.port),
        info.role.clone(),
        info.safety.clone(),
        host.credential.clone(),
        host.agents.join(","),
        info.tags.join(","),
        state(host),
    ]
}

fn state(host: &HostView) -> String {
    if host.disabled {
        "disabled".into()
    } else if host.info.plain && host.connected {
        "no gate, connected".into()
    } else if host.info.plain {
        "no gate, not connected".into()
    } else if !host.connected {
        "no link".into()
    } else if host.role_drift == Some(true) {
        "linked, but the server's role differs".into()
    } else {
        format!("linked, Landlock ABI {}", host.landlock_abi.unwrap_or(0))
    }
}
