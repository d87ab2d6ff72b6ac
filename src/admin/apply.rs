//! `apply`: making the edited files the live policy.

use super::broker::Broker;
use super::error::Error;
use super::terminal::{Consent, show};
use crate::core::wire::operator::{Done, Request};
use crate::local::home::Home;

pub fn run(home: &Home, consent: Consent) -> Result<(), Error> {
    let mut broker = Broker::reach(home)?;
    let change: Done = broker.ask(&Request::Apply { digest: None })?;
    show(&change)?;

    let Some(digest) = change.confirm else {
        return Ok(());
    };
    if !consent.is_given_to("Apply this?")? {
        return Err("nothing was applied: answer yes at a terminal, or use --yes".into());
    }

    // The digest holds the broker to what was shown, whoever has edited the files since.
    broker.tell(&Request::Apply {
        digest: Some(digest),
    })
}
