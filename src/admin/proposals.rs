//! `corvid-admin proposal`.

use super::broker::Broker;
use super::cli::ProposalCommand;
use super::terminal::{self, say, show};
use crate::core::line::visible;
use crate::core::wire::operator::{Failure, ProposalView, Request};
use crate::local::home::Home;

pub fn run(home: &Home, command: ProposalCommand) -> Result<(), Failure> {
    let broker = &mut Broker::reach(home)?;
    let open: Vec<ProposalView> = broker.ask(&Request::ProposalList)?;
    match command {
        ProposalCommand::List { json: true } => terminal::json(&open),
        ProposalCommand::List { .. } if open.is_empty() => say("no proposal is open"),
        ProposalCommand::List { .. } => open.iter().try_for_each(describe),
        ProposalCommand::Reject { id, reason } => {
            show(broker.ask(&Request::ProposalReject { id, reason })?)
        }
        ProposalCommand::Accept { id, host_key, yes } => {
            let found = open.into_iter().find(|proposal| proposal.id == id);
            let found = found.ok_or_else(|| {
                format!("there is no open proposal {id}: see corvid-admin proposal list")
            })?;
            describe(&found)?;
            if found.needs_pin && host_key.is_none() {
                return Err("it adds a host, so give the server's key with --host-key".into());
            }
            if found.errors.is_empty() && !yes && !terminal::confirm("Accept this?")? {
                return Err("nothing was changed: answer yes at a terminal, or use --yes".into());
            }
            show(broker.ask(&Request::ProposalAccept {
                id,
                digest: found.digest,
                host_key,
            })?)
        }
    }
}

fn describe(
    ProposalView {
        id,
        profile,
        host,
        reason,
        diff,
        warnings,
        errors,
        servers,
        ..
    }: &ProposalView,
) -> Result<(), Failure> {
    say(visible(&format!(
        "{id}: {profile} proposes for {host}, saying: {reason}"
    )))?;
    let findings = errors
        .iter()
        .map(|error| format!("error: {error}"))
        .chain(warnings.iter().map(|warning| format!("warning: {warning}")));
    let reach =
        (!servers.is_empty()).then(|| format!("it changes the role of: {}", servers.join(" ")));
    let all: Vec<_> = [diff.clone()]
        .into_iter()
        .chain(findings)
        .chain(reach)
        .collect();
    all.iter()
        .flat_map(|text| text.lines())
        .try_for_each(|line| say(format!("  {line}")))
}
