//! Which installs `enrol` and `host rotate` run, and what must hold before and after each.

use super::kit::Kit;
use super::session::{Session, Verdict};
use crate::admin::broker::Broker;
use crate::admin::cli::{EnrolArguments, Route};
use crate::admin::error::Error;
use crate::admin::terminal::{self, say};
use crate::admin::{findings, hosts};
use crate::core::wire::operator::{Finding, HostView, Request};
use crate::local::home::Home;

pub fn run(home: &Home, arguments: &EnrolArguments) -> Result<(), Error> {
    let broker = &mut Broker::reach(home)?;
    let route = &arguments.route;
    let named = hosts::select(broker, &arguments.targets)?;
    let kit = Kit::new(broker, route)?;

    let gated = without_plain_hosts(named)?;
    if gated.is_empty() {
        return Err("there is no host to enrol".into());
    }
    if let Some(folder) = &arguments.export {
        return kit.export(folder, &gated);
    }
    if gated.len() > 1 && !route.via.contains("%h") {
        return Err("for several hosts, write %h for each one's address: --via ADMIN@%h".into());
    }
    check_one_role_for_each_login(&gated, &hosts::all(broker)?)?;

    let mut failed = Vec::new();
    for host in &gated {
        let session = Session::new(&kit, host, route);
        let enrolled = if arguments.dry_run {
            session.install(&[login_options(host), vec!["--dry-run"]].concat())
        } else {
            enrol(broker, &session, host)
        };

        if let Err(error) = enrolled {
            let name = host.info.name.as_str();
            let reason = terminal::text(&error.to_string());
            eprintln!("corvid-admin: {name}: {reason}");
            failed.push(name);
        }
    }

    if !failed.is_empty() {
        return Err(format!("not enrolled: {}", failed.join(",")).into());
    }
    Ok(())
}

fn without_plain_hosts(hosts: Vec<HostView>) -> Result<Vec<HostView>, Error> {
    let (plain, gated): (Vec<_>, _) = hosts.into_iter().partition(|host| host.info.plain);
    for host in plain {
        let name = host.info.name;
        say(format!(
            "{name} is a plain host, and is left out: corvid-admin host set {name} --gated"
        ))?;
    }
    Ok(gated)
}

/// A server ties a role to a login, so enrolling one such host would change the other's role.
fn check_one_role_for_each_login(enrolled: &[HostView], all: &[HostView]) -> Result<(), Error> {
    for host in enrolled {
        for other in all {
            if shares_login(host, other) && other.info.role != host.info.role {
                let name = &host.info.name;
                return Err(Error::Message(format!(
                    "{name} and {} are one login with two roles: give one its own with `host set \
                     {name} --generate-key`",
                    other.info.name
                )));
            }
        }
    }
    Ok(())
}

/// The server keeps the install only once the broker has logged in with the host's own credential,
/// and found it guarded.
fn enrol(broker: &mut Broker, session: &Session, host: &HostView) -> Result<(), Error> {
    let name = &host.info.name;
    let mut examined = None;

    let installed = session.install_on_trial(&login_options(host), || {
        let findings = examine(broker, name);
        let verdict = match &findings {
            Ok(findings) if !findings.iter().any(Finding::is_fatal) => Verdict::Keep,
            _ => Verdict::Undo,
        };
        examined = Some(findings);
        verdict
    });

    if let Some(findings) = examined {
        report(name, &findings?)?;
    }
    installed
}

fn login_options(host: &HostView) -> Vec<&str> {
    match &host.public_key {
        Some(key) => vec!["--key", key],
        None => vec!["--password"],
    }
}

/// Both keys work from before the broker changes over until after it has.
pub fn rotate(broker: &mut Broker, name: &str, route: &Route) -> Result<(), Error> {
    let host = hosts::find(broker, name)?;
    let all = hosts::all(broker)?;
    let kit = Kit::new(broker, route)?;
    let session = Session::new(&kit, &host, route);

    let old = match &host.public_key {
        Some(key) if !host.info.plain => key,
        _ => {
            return Err(Error::Message(format!(
                "{name} has a password or no gate: save a new key with `credential add`, allow it \
                 on the server, then `host set --credential`"
            )));
        }
    };

    let new: String = broker.ask(&Request::NextKey { name: name.into() })?;
    session.install(&["--key", &new])?;
    broker.tell(&Request::UseNextKey { name: name.into() })?;

    if let Some(other) = all.iter().find(|other| shares_login(&host, other)) {
        return say(format!(
            "the old key stays on the server, since {} uses it there too",
            other.info.name
        ));
    }
    if let Err(error) = session.install(&["--key", &new, "--retire", old]) {
        return Err(Error::Message(format!(
            "{error}\nthe old key may still be allowed on the server: remove the line that has \
             {old}"
        )));
    }
    report(name, &examine(broker, name)?)
}

/// Whether `other` is another gated host with the same key, on the same account of the same server.
fn shares_login(host: &HostView, other: &HostView) -> bool {
    other.info.name != host.info.name
        && !other.info.plain
        && other.public_key == host.public_key
        && other.fingerprint() == host.fingerprint()
        && other.info.user == host.info.user
        && other.info.address == host.info.address
}

fn examine(broker: &mut Broker, name: &str) -> Result<Vec<Finding>, Error> {
    broker.ask(&Request::HostExamine { name: name.into() })
}

/// What only limits the host's use is a warning here, since the host is guarded all the same.
fn report(name: &str, found: &[Finding]) -> Result<(), Error> {
    say(format!("{name}, tried with its own login:"))?;
    for finding in found {
        let label = if finding.is_fatal() { "FAIL" } else { "WARN" };
        findings::show(finding, label)?;
    }

    findings::require_none_failed(found.iter().filter(|finding| finding.is_fatal()))
}
