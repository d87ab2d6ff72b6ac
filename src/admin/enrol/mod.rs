//! `enrol` and `host rotate`: running `corvid-gate install` on a server, through the operator's own ssh.

mod kit;
mod session;

use std::path::Path;

use self::kit::Kit;
use self::session::Session;
use super::broker::Broker;
use super::cli::Route;
use super::terminal::{self, say, show};
use super::{doctor, hosts};
use crate::core::wire::operator::{Failure, Finding, HostView, Request};

pub fn run(
    broker: &mut Broker,
    targets: &str,
    route: &Route,
    dry_run: bool,
    export: Option<&Path>,
) -> Result<(), Failure> {
    let (mut hosts, kit) = (
        hosts::select(broker, Some(targets))?,
        Kit::new(broker, route)?,
    );
    for host in hosts.extract_if(.., |host| host.info.plain) {
        say(format!(
            "{0} is a plain host, and is left out: corvid-admin host set {0} --gated",
            host.info.name
        ))?;
    }
    match (export, hosts.len()) {
        (_, 0) => return Err("there is no host to enrol".into()),
        (Some(folder), _) => return kit.export(folder, &hosts),
        (_, 2..) if !route.via.contains("%h") => {
            return Err(
                "for several hosts, write %h for each one's address: --via ADMIN@%h".into(),
            );
        }
        _ => {}
    }
    let all = hosts::select(broker, None)?;
    if let Some((one, other)) = hosts.iter().find_map(|one| {
        Some((
            one,
            sharing(&all, one).find(|other| other.info.role != one.info.role)?,
        ))
    }) {
        let one = &one.info.name;
        let other = &other.info.name;
        return Err(format!(
            "{one} and {other} are one login with two roles: give one its own with `host set {one} --generate-key`"
        )
        .into());
    }
    let mut failed = Vec::new();
    for host in &hosts {
        let name = &host.info.name;
        if let Err(Failure::Message(reason)) = enrol(
            broker,
            &Session {
                kit: &kit,
                host,
                route,
            },
            dry_run,
        ) {
            eprintln!("corvid-admin: {name}: {}", terminal::text(&reason));
            failed.push(name.as_str());
        }
    }
    if failed.is_empty() {
        Ok(())
    } else {
        Err(format!("not enrolled: {}", failed.join(",")).into())
    }
}

/// The server keeps the install only once the broker has logged in with the host's own credential, and found it guarded.
fn enrol(broker: &mut Broker, session: &Session, dry_run: bool) -> Result<(), Failure> {
    let name = &session.host.info.name;
    let mut options = session
        .host
        .public_key
        .as_ref()
        .map_or(vec!["--password"], |key| vec!["--key", key]);
    if dry_run {
        options.push("--dry-run");
        return session.install(&options);
    }

    let mut examined = None;
    let installed = session.install_on_trial(&options, || {
        let findings = examined.insert(examine(broker, name));
        findings
            .as_ref()
            .is_ok_and(|findings| !findings.iter().any(Finding::is_fatal))
    });
    if let Some(findings) = examined {
        report(name, &findings?)?;
    }
    installed
}

/// Both keys work from before the broker changes over until after it has.
pub fn rotate(broker: &mut Broker, name: &str, route: &Route) -> Result<(), Failure> {
    let (all, host, kit) = (
        hosts::select(broker, None)?,
        hosts::find(broker, name)?,
        Kit::new(broker, route)?,
    );
    let by_hand = "save a new key with `credential add`, allow it on the server, then `host set --credential`";
    let old = match &host.public_key {
        Some(key) if !host.info.plain => key,
        _ => return Err(format!("{name} has a password or no gate: {by_hand}").into()),
    };
    let new: String = broker.ask(&Request::NextKey { name: name.into() })?;
    let session = Session {
        kit: &kit,
        host: &host,
        route,
    };
    session.install(&["--key", &new])?;
    show(broker.ask(&Request::UseNextKey { name: name.into() })?)?;
    if let Some(other) = sharing(&all, &host).next() {
        return say(format!(
            "the old key stays on the server, since {} uses it there too",
            other.info.name
        ));
    }
    session.install(&["--key", &new, "--retire", old]).map_err(|failure| {
        let Failure::Message(reason) = failure else { return failure };
        format!("{reason}\nthe old key may still be allowed on the server: remove the line that has {old}").into()
    })?;
    report(name, &examine(broker, name)?)
}

/// The other hosts that are the same key on the same account of the same server.
fn sharing<'a>(all: &'a [HostView], host: &'a HostView) -> impl Iterator<Item = &'a HostView> {
    let login = |host: &'a HostView| {
        (
            &host.public_key,
            host.fingerprint(),
            &host.info.user,
            &host.info.address,
        )
    };
    all.iter().filter(move |other| {
        login(other) == login(host) && other.info.name != host.info.name && !other.info.plain
    })
}

fn examine(broker: &mut Broker, name: &str) -> Result<Vec<Finding>, Failure> {
    broker.ask(&Request::HostExamine { name: name.into() })
}

/// What only limits the host's use is a warning here, since the host is guarded all the same.
fn report(name: &str, findings: &[Finding]) -> Result<(), Failure> {
    say(format!("{name}, tried with its own login:"))?;
    for finding in findings {
        doctor::show_one(finding, if finding.is_fatal() { "FAIL" } else { "WARN" })?;
    }
    doctor::verdict(findings.iter().filter(|finding| finding.is_fatal()))
}
