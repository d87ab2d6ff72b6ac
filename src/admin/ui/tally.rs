//! Counts of the audit log, kept up as it grows.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use crate::core::wire::CallId;
use crate::core::wire::audit::{Decision, Glance};
use crate::local::audit_log::Forwards;

pub struct Tally {
    log: Forwards,
    newest: u64,
    /// The last record of each call that has no end yet.
    unfinished: BTreeMap<CallId, u64>,
    by_hour: BTreeMap<String, Counts>,
}

#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
pub struct Counts {
    allow: u64,
    approve: u64,
    deny: u64,
    refuse: u64,
}

impl Tally {
    pub fn new(state: &Path) -> Tally {
        Tally {
            log: Forwards::from_start(state),
            newest: 0,
            unfinished: BTreeMap::new(),
            by_hour: BTreeMap::new(),
        }
    }

    pub fn catch_up(&mut self) -> io::Result<()> {
        while let Some(line) = self.log.next_line()? {
            // A damaged line is for `verify` to report.
            let Ok(record) = serde_json::from_slice::<Glance>(line.bytes) else {
                continue;
            };
            self.newest = record.seq;

            let Some(id) = record.id else {
                continue;
            };
            if record.event.is_before_end() {
                self.unfinished.insert(id, record.seq);
                continue;
            }

            self.unfinished.remove(&id);
            let counts = self.by_hour.entry(hour_of(record.time).into()).or_default();
            counts.add(record.decision);
        }
        Ok(())
    }

    pub fn newest_seq(&self) -> u64 {
        self.newest
    }

    /// The `seq` of the last record of each call that has no end yet.
    pub fn unfinished(&self) -> HashSet<u64> {
        self.unfinished.values().copied().collect()
    }

    pub fn calls_in(&self, hour: &str) -> Counts {
        self.by_hour.get(hour).copied().unwrap_or_default()
    }
}

/// The start of a time in the log's form, as in `2027-01-02T09`.
pub fn hour_of(time: &str) -> &str {
    time.get(..13).unwrap_or_default()
}

impl Counts {
    fn add(&mut self, decision: Option<Decision>) {
        match decision {
            Some(Decision::Allow) => self.allow += 1,
            Some(Decision::Approve) => self.approve += 1,
            Some(Decision::Deny) => self.deny += 1,
            Some(Decision::Refuse) => self.refuse += 1,
            Some(Decision::Ask) | None => {}
        }
    }
}
