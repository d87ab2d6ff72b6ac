//! `audit reconcile`: what a gate logged and this broker did not send.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use super::audit::Lines;
use super::broker::Broker;
use super::terminal::say;
use crate::core::line::visible;
use crate::core::wire::CallId;
use crate::core::wire::audit::{DOCTOR_LINE, Event};
use crate::core::wire::operator::{Failure, Request};
use crate::local::home::Home;

#[derive(Deserialize)]
struct GateEntry {
    time: String,
    event: String,
    id: CallId,
    peer: String,
    mode: String,
    /// Absent if the gate does not know our signer.
    line: Option<String>,
    decision: Option<String>,
}

/// An id can be copied, so an entry counts as ours only if its line is the one that we recorded too.
pub fn run(home: &Home, host: &str) -> Result<(), Failure> {
    let text: String = Broker::reach(home)?.ask(&Request::GateRecord { host: host.into() })?;
    let entries = text.lines().map(serde_json::from_str::<GateEntry>);
    let (entries, damaged): (Vec<_>, Vec<_>) = entries.partition(Result::is_ok);
    let entries: Vec<_> = entries
        .into_iter()
        .flatten()
        .filter(|entry| entry.event == "start")
        .collect();
    let ids: HashSet<_> = entries.iter().map(|entry| entry.id).collect();
    let mut sent = HashMap::new();
    Lines::default().records(
        home,
        |_| true,
        |record| {
            sent.extend(
                record
                    .id
                    .filter(|id| record.event == Event::Start && ids.contains(id))
                    .map(|id| (id, record.line)),
            );
            Ok(())
        },
    )?;
    // The gate cuts a long line that it refuses.
    let start = |line: &String| line.chars().take(1000).collect::<String>();
    let is_ours = |entry: &GateEntry| {
        sent.get(&entry.id).is_some_and(|ours| {
            entry
                .line
                .as_ref()
                .is_none_or(|line| start(line) == start(ours))
        })
    };
    entries.first().iter().try_for_each(|first| {
        say(visible(&format!(
            "the gate's record goes back to {}",
            first.time
        )))
    })?;
    // What `doctor` tried was refused, and came over the connection of a call that we recorded.
    let of_doctor = entries
        .iter()
        .filter(|entry| sent.get(&entry.id).is_some_and(|line| line == DOCTOR_LINE));
    let of_doctor: HashSet<_> = of_doctor.map(|entry| &entry.peer).collect();
    let is_attempt = |entry: &GateEntry| {
        entry.decision.as_deref() == Some("refuse") && of_doctor.contains(&entry.peer)
    };
    let strangers: Vec<_> = entries
        .iter()
        .filter(|entry| !is_ours(entry) && !is_attempt(entry))
        .collect();
    for GateEntry {
        time,
        id,
        peer,
        mode,
        line,
        decision,
        ..
    } in &strangers
    {
        let line = line
            .as_deref()
            .unwrap_or("(the line is shown once the server has this broker's signer)");
        say(visible(&format!(
            "{time} {id} from {peer} [{mode}, {}] {line}",
            decision.as_deref().unwrap_or("-")
        )))?;
    }
    match (strangers.len(), damaged.len()) {
        (0, 0) => say(format!("all {} calls in the record of {host}'s gate were sent by this broker", entries.len())),
        (0, damaged) => Err(format!("{damaged} lines of the gate's record are damaged: look at it on the server").into()),
        (count, _) => Err(format!(
            "{count} of {} calls were not sent by this broker: if nobody else should use that account's gate, replace the login key with `corvid-admin host rotate`",
            entries.len()
        )
        .into()),
    }
}
