//! The log as rows: one for each operator action, and one for each call. A call's row is its `end`
//! record, or its last record if it has not ended.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::thread;
use std::time::Duration;

use super::export::Export;
use super::records::{parse_or_warn, unreadable};
use super::selection::Selection;
use crate::admin::error::Error;
use crate::core::wire::Outcome;
use crate::core::wire::audit::{Event, Record};
use crate::local::audit_log::{Backwards, Forwards};
use crate::local::home::Home;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

/// Oldest first, and then the calls that have not ended.
pub fn write_all(
    home: &Home,
    selection: &Selection,
    mut export: Export<impl Write>,
) -> Result<(), Error> {
    let sieve = selection.sieve_of_rows();
    let mut log = Forwards::from_start(&home.state);
    let mut unfinished = HashMap::new();

    while let Some(line) = log.next_line().map_err(unreadable(home))? {
        if !sieve.passes(line.bytes) {
            continue;
        }
        let Some(record) = parse_or_warn(line) else {
            continue;
        };

        if record.event.is_before_end() {
            if let Some(id) = record.id {
                unfinished.insert(id, record);
            }
            continue;
        }
        if let Some(id) = record.id {
            unfinished.remove(&id);
        }
        if selection.matches(&record) {
            export.write(&record)?;
        }
    }

    let mut unfinished: Vec<_> = unfinished.into_values().map(as_row).collect();
    unfinished.sort_by_key(|row| row.seq);
    for row in &unfinished {
        if selection.matches(row) {
            export.write(row)?;
        }
    }
    export.flush()
}

pub fn write_newest(
    home: &Home,
    selection: &Selection,
    count: usize,
    mut export: Export<impl Write>,
) -> Result<(), Error> {
    let log = Backwards::from_end(&home.state).map_err(unreadable(home))?;
    for row in newest_rows(home, log, selection, count)? {
        export.write(&row)?;
    }
    export.flush()
}

/// The newest `count` rows, and then each call as it waits or ends.
pub fn follow(
    home: &Home,
    selection: &Selection,
    count: usize,
    mut export: Export<impl Write>,
) -> Result<(), Error> {
    let (earlier, mut later) = Forwards::from_end(&home.state).map_err(unreadable(home))?;
    for row in newest_rows(home, earlier, selection, count)? {
        export.write(&row)?;
    }

    let sieve = selection.sieve_of_rows();
    loop {
        export.flush()?;
        thread::sleep(FOLLOW_INTERVAL);

        while let Some(line) = later.next_line().map_err(unreadable(home))? {
            if sieve.passes(line.bytes)
                && let Some(record) = parse_or_warn(line)
                && record.event != Event::Start
                && selection.matches(&record)
            {
                export.write(&record)?;
            }
        }
    }
}

/// Oldest first, from no more of the log than it takes to find them.
fn newest_rows(
    home: &Home,
    mut log: Backwards,
    selection: &Selection,
    count: usize,
) -> Result<Vec<Record>, Error> {
    let sieve = selection.sieve_of_rows();
    let mut calls_seen = HashSet::new();
    let mut rows = Vec::new();

    while rows.len() < count
        && let Some(line) = log.next_line().map_err(unreadable(home))?
    {
        if !sieve.passes(line.bytes) {
            continue;
        }
        let Some(record) = parse_or_warn(line) else {
            continue;
        };

        let is_last_of_call = match record.id {
            Some(id) => calls_seen.insert(id),
            None => false,
        };
        if record.event.is_before_end() && !is_last_of_call {
            continue;
        }

        let row = as_row(record);
        if selection.matches(&row) {
            rows.push(row);
        }
    }

    rows.reverse();
    Ok(rows)
}

/// A call that has started and has no end on record shows as unknown.
pub fn as_row(mut record: Record) -> Record {
    if record.event == Event::Start && record.outcome.is_none() {
        record.outcome = Some(Outcome::Unknown);
    }
    record
}
