//! `status`: the broker's state, and its links.

use serde_json::json;

use super::broker::Broker;
use super::error::Error;
use super::hosts;
use super::terminal::{self, say};
use crate::core::wire::operator::{Request, Status};
use crate::local::home::Home;

pub fn run(home: &Home, json: bool) -> Result<(), Error> {
    let mut broker = Broker::running(home)?;
    let status: Status = broker.ask(&Request::Status)?;
    let hosts = hosts::all(&mut broker)?;

    if json {
        let mut all = json!(status);
        all["hosts"] = json!(hosts);
        return terminal::json(&all);
    }

    say(format!(
        "the broker {} is running as process {}: {} calls under way, {} waiting",
        status.version, status.pid, status.running, status.waiting
    ))?;
    if status.halted {
        say("HALTED: every call is refused until `corvid-admin resume`")?;
    }
    if status.proposals > 0 {
        say("agents have made proposals: see corvid-admin proposal list")?;
    }
    if status.unapplied_edits {
        say("the files have edits that are not applied: see corvid-admin apply")?;
    }
    hosts::table(&hosts)
}
