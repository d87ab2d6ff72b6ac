//! The order of the checks on one host. Each logs in anew, to see the account's groups and the gate
//! as they are now.

use tokio::time::timeout;

use super::call::Doctor;
use super::gate::try_gate;
use super::packs::{Stages, try_packs};
use super::ways_in::{self, Way};
use crate::broker::audit::Recorder;
use crate::broker::config::Host;
use crate::broker::transport::{Cause, Link, Links, REFUSED_LOGIN, Stage};
use crate::broker::vault::{Applied, Signer};
use crate::core::wire::operator::{Failure, Finding};

pub async fn examine(
    links: &'static Links,
    signer: &'static Signer,
    applied: &Applied,
    recorder: &Recorder,
    name: &str,
) -> Result<Vec<Finding>, Failure> {
    let host = applied.policy().host(name)?.clone();
    let doctor = Doctor {
        host: &host,
        signer,
        applied,
        recorder,
    };
    let limit = 2 * applied.policy().connect_timeout;

    let mut found = Vec::new();
    match timeout(limit, try_guard(links, &doctor, &mut found)).await {
        Ok(Ok(Some(stages))) if !found.iter().any(Finding::is_fatal) => {
            found.extend(try_packs(&doctor, &stages).await);
        }
        Ok(Ok(_)) => {}
        Ok(Err(error)) => found.push(Finding::failed(
            applied.mask(&error),
            &doctor.enrol_command(),
        )),
        Err(_) => found.push(Finding::failed(
            "the server stopped answering",
            "run this again",
        )),
    }

    // Agents get a new login too, so that they meet what was just found, and not an older gate or
    // older groups.
    links.forget(&host);
    Ok(found)
}

/// None if there is no gate to go on with, and `found` then says why.
async fn try_guard(
    links: &Links,
    doctor: &Doctor<'_>,
    found: &mut Vec<Finding>,
) -> Result<Option<Stages>, String> {
    let host = doctor.host;
    let enrol = doctor.enrol_command();

    let connection = match links.log_in(host, None).await {
        Ok(connection) => connection,
        Err(failed) if failed.cause == Cause::LoginRefused => {
            found.push(login_refused(host, &enrol));
            return Ok(None);
        }
        Err(failed) => return Err(failed.message),
    };
    found.push(Finding::passed("the pin matches, and the login works"));

    if host.plain {
        let what = "it is a plain host: nothing is confined, and its login key is worth a shell";
        let fix = format!("corvid-admin host set {} --gated, then enrol it", host.name);
        found.push(Finding::failed(what, &fix));
        return Ok(None);
    }

    let tried = ways_in::try_all(&connection, host.target.port).await;
    for (what, way) in tried.map_err(|error| format!("the connection broke off: {error}"))? {
        found.push(match way {
            Way::Closed => Finding::passed(format!("{what} is refused")),
            Way::Open => Finding::failed(format!("{what} is allowed"), &enrol),
        });
    }

    let account = Link::open(connection, Stage::Account, |_| {}).await?;
    found.push(Finding::passed("the gate is forced"));
    try_gate(doctor, &account, found).await?;

    let mut root = None;
    if host.role.uses_sudo() {
        let connection = links
            .log_in(host, None)
            .await
            .map_err(|failed| failed.message)?;
        root = Some(Link::open(connection, Stage::Root, |_| {}).await?);
        found.push(Finding::passed("the root stage starts"));
    }
    Ok(Some(Stages { account, root }))
}

fn login_refused(host: &Host, enrol: &str) -> Finding {
    let what = format!("sshd {REFUSED_LOGIN} as {}", host.target.user);
    let fix = format!(
        "if it is not enrolled, {enrol}. Otherwise sshd's log says why (journalctl -u ssh -u \
         sshd): look at AllowUsers, AuthenticationMethods and PAM"
    );
    Finding::failed(what, &fix)
}
