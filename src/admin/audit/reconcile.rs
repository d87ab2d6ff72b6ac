//! `audit reconcile`: what a gate logged and this broker did not send.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use super::records::{parse_or_warn, unreadable};
use crate::admin::broker::Broker;
use crate::admin::error::Error;
use crate::admin::terminal::say;
use crate::core::line::visible;
use crate::core::wire::CallId;
use crate::core::wire::audit::{DOCTOR_LINE, Event};
use crate::core::wire::operator::Request;
use crate::local::audit_log::Forwards;
use crate::local::home::Home;

/// The gate cuts a long line that it refuses, so only this many characters are compared.
const COMPARED: usize = 1000;

#[derive(Default)]
struct GateRecord {
    calls: Vec<GateEntry>,
    damaged_lines: usize,
}

/// All of it is the server's word, and is escaped before it is shown.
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

/// The line that our own log has for each call.
type Sent = HashMap<CallId, String>;

pub fn run(home: &Home, host: &str) -> Result<(), Error> {
    let text: String = Broker::reach(home)?.ask(&Request::GateRecord { host: host.into() })?;
    let record = GateRecord::parse(&text);
    let sent = sent_among(home, &record.calls)?;

    if let Some(first) = record.calls.first() {
        let time = visible(&first.time);
        say(format!("the gate's record goes back to {time}"))?;
    }
    let strangers = strangers(&record.calls, &sent);
    for stranger in &strangers {
        say(visible(&stranger.describe()))?;
    }

    let total = record.calls.len();
    if !strangers.is_empty() {
        return Err(Error::Message(format!(
            "{} of {total} calls were not sent by this broker: if nobody else should use that \
             account's gate, replace the login key with `corvid-admin host rotate`",
            strangers.len()
        )));
    }
    if record.damaged_lines > 0 {
        return Err(Error::Message(format!(
            "{} lines of the gate's record are damaged: look at it on the server",
            record.damaged_lines
        )));
    }
    say(format!(
        "all {total} calls in the record of {host}'s gate were sent by this broker"
    ))
}

fn sent_among(home: &Home, calls: &[GateEntry]) -> Result<Sent, Error> {
    let ids: HashSet<_> = calls.iter().map(|call| call.id).collect();
    let mut log = Forwards::from_start(&home.state);
    let mut sent = Sent::new();

    while let Some(line) = log.next_line().map_err(unreadable(home))? {
        if let Some(record) = parse_or_warn(line)
            && record.event == Event::Start
            && let Some(id) = record.id
            && ids.contains(&id)
        {
            sent.insert(id, record.line);
        }
    }
    Ok(sent)
}

fn strangers<'a>(calls: &'a [GateEntry], sent: &Sent) -> Vec<&'a GateEntry> {
    // What `doctor` tried was refused, and came over the connection of a call that we recorded.
    let connections_of_doctor: HashSet<_> = calls
        .iter()
        .filter(|call| sent.get(&call.id).is_some_and(|line| line == DOCTOR_LINE))
        .map(|call| &call.peer)
        .collect();

    let mut strangers = Vec::new();
    for call in calls {
        let was_refused = call.decision.as_deref() == Some("refuse");
        let is_doctors = was_refused && connections_of_doctor.contains(&call.peer);
        if !call.is_among(sent) && !is_doctors {
            strangers.push(call);
        }
    }
    strangers
}

impl GateRecord {
    fn parse(text: &str) -> GateRecord {
        let mut record = GateRecord::default();
        for line in text.lines() {
            match serde_json::from_str::<GateEntry>(line) {
                Ok(entry) if entry.event == "start" => record.calls.push(entry),
                Ok(_) => {}
                Err(_) => record.damaged_lines += 1,
            }
        }
        record
    }
}

impl GateEntry {
    /// An id can be copied, so the line must be the one that we recorded too.
    fn is_among(&self, sent: &Sent) -> bool {
        let Some(ours) = sent.get(&self.id) else {
            return false;
        };
        match &self.line {
            Some(theirs) => theirs
                .chars()
                .take(COMPARED)
                .eq(ours.chars().take(COMPARED)),
            None => true,
        }
    }

    fn describe(&self) -> String {
        const WITHHELD: &str = "(the line is shown once the server has this broker's signer)";

        let line = self.line.as_deref().unwrap_or(WITHHELD);
        let decision = self.decision.as_deref().unwrap_or("-");
        format!(
            "{} {} from {} [{}, {decision}] {line}",
            self.time, self.id, self.peer, self.mode
        )
    }
}
