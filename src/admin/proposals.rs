//! `corvid-admin proposal`.

use super::broker::Broker;
use super::cli::ProposalCommand;
use super::error::Error;
use super::terminal::{self, Consent, say};
use crate::core::line::visible;
use crate::core::wire::CallId;
use crate::core::wire::operator::{ProposalView, Request};
use crate::local::home::Home;

pub fn run(home: &Home, command: ProposalCommand) -> Result<(), Error> {
    let broker = &mut Broker::reach(home)?;
    let open: Vec<ProposalView> = broker.ask(&Request::ProposalList)?;

    match command {
        ProposalCommand::List { json: true } => terminal::json(&open),
        ProposalCommand::List { json: false } => list(&open),
        ProposalCommand::Reject { id, reason } => {
            broker.tell(&Request::ProposalReject { id, reason })
        }
        ProposalCommand::Accept { id, host_key, yes } => {
            let consent = Consent::from_yes_option(yes);
            accept(broker, find(open, id)?, host_key, consent)
        }
    }
}

fn list(open: &[ProposalView]) -> Result<(), Error> {
    if open.is_empty() {
        return say("no proposal is open");
    }
    for proposal in open {
        describe(proposal)?;
    }
    Ok(())
}

fn find(open: Vec<ProposalView>, id: CallId) -> Result<ProposalView, Error> {
    match open.into_iter().find(|proposal| proposal.id == id) {
        Some(proposal) => Ok(proposal),
        None => Err(Error::NotFound(format!(
            "there is no open proposal {id}: see corvid-admin proposal list"
        ))),
    }
}

fn accept(
    broker: &mut Broker,
    proposal: ProposalView,
    host_key: Option<String>,
    consent: Consent,
) -> Result<(), Error> {
    describe(&proposal)?;
    if proposal.needs_pin && host_key.is_none() {
        return Err("it adds a host, so give the server's key with --host-key".into());
    }

    // One with errors is not asked about: the broker refuses it, and says why.
    if proposal.errors.is_empty() && !consent.is_given_to("Accept this?")? {
        return Err("nothing was changed: answer yes at a terminal, or use --yes".into());
    }

    // The digest holds the broker to the difference that was shown.
    broker.tell(&Request::ProposalAccept {
        id: proposal.id,
        digest: proposal.digest,
        host_key,
    })
}

fn describe(proposal: &ProposalView) -> Result<(), Error> {
    say(visible(&format!(
        "{}: {} proposes for {}, saying: {}",
        proposal.id, proposal.profile, proposal.host, proposal.reason
    )))?;

    say_indented(&proposal.diff)?;
    for error in &proposal.errors {
        say_indented(&format!("error: {error}"))?;
    }
    for warning in &proposal.warnings {
        say_indented(&format!("warning: {warning}"))?;
    }
    if !proposal.servers.is_empty() {
        let servers = proposal.servers.join(" ");
        say_indented(&format!("it changes the role of: {servers}"))?;
    }
    Ok(())
}

/// No line of an agent's text can then pass for the start of another proposal.
fn say_indented(text: &str) -> Result<(), Error> {
    for line in text.lines() {
        say(format!("  {line}"))?;
    }
    Ok(())
}
