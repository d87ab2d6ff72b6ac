//! One file for each write, so that it runs at most once and its outcome outlives the link.
//!
//! Whoever first creates `calls/ID` decides: the call itself, which holds a lock while it runs, or a query, which
//! writes that it never started.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};

use super::Gate;
use super::record::{Entry, Record, open_private};
use crate::core::wire::link::OUTCOMES_KEPT;
use crate::core::wire::{CallId, Ending, Outcome};

const ALWAYS_KEPT: usize = 5000;

pub struct Claim(File);

impl Claim {
    /// None if this id has been used, or given up on.
    pub fn take(record: &Record, id: CallId) -> io::Result<Option<Claim>> {
        let folder = record.folder().join("calls");
        // Creating and locking are two steps. The folder's lock keeps a query from looking between them.
        let turn = open_private(
            OpenOptions::new().append(true).create(true),
            &folder.join("lock"),
        )?;
        turn.lock()?;
        let file = match open_private(
            OpenOptions::new().write(true).create_new(true),
            &folder.join(id.to_string()),
        ) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(None),
            file => file?,
        };
        file.lock()?;
        drop(turn);
        File::open(&folder)?.sync_all()?;
        Ok(Some(Claim(file)))
    }

    pub fn finish(mut self, ending: &Ending) {
        let kept = Ending {
            notices: Vec::new(),
            ..ending.clone()
        };
        // If this is lost, a query answers "unknown", which is true.
        let _ = self
            .0
            .write_all(&serde_json::to_vec(&(1, kept)).unwrap_or_default())
            .and_then(|()| self.0.sync_data());
    }
}

pub fn query(gate: &Gate, id: CallId) -> Ending {
    let record = &gate.record;
    let look = || {
        if let Some(claim) = Claim::take(record, id)? {
            let ending = Ending::not_started(
                "the server never started this call, and now never will: it is safe to send again",
            );
            claim.finish(&ending);
            let _ = record.write(&mut Entry::new(gate, "given-up", "link", id), false);
            return Ok(ending);
        }
        let mut file = File::open(record.folder().join("calls").join(id.to_string()))?;
        if file.try_lock_shared().is_err() {
            return Ok(Ending::new(
                Outcome::Running,
                "it is still running on the server",
            ));
        }
        let mut kept = Vec::new();
        file.read_to_end(&mut kept)?;
        let died = || {
            Ending::new(
                Outcome::Unknown,
                "the gate started this call and died before it ended",
            )
        };
        io::Result::Ok(
            serde_json::from_slice::<(u32, Ending)>(&kept)
                .map_or_else(|_| died(), |(_, ending)| ending),
        )
    };
    look().unwrap_or_else(|error| Ending::new(Outcome::Unknown, record.failure(&error)))
}

/// The newest are kept whatever their age. After a jump of the clock, a lost one would read as "never started".
pub fn remove_old(record: &Record) {
    let entries = fs::read_dir(record.folder().join("calls"))
        .into_iter()
        .flatten()
        .flatten();
    let mut entries: Vec<_> = entries
        .filter(|entry| entry.file_name() != "lock")
        .collect();
    if entries.len() > ALWAYS_KEPT {
        let written =
            |entry: &fs::DirEntry| entry.metadata().and_then(|found| found.modified()).ok();
        entries.sort_by_cached_key(|entry| std::cmp::Reverse(written(entry)));
        let is_old = |entry: &&fs::DirEntry| {
            written(entry).and_then(|time| time.elapsed().ok()) > Some(OUTCOMES_KEPT)
        };
        entries[ALWAYS_KEPT..]
            .iter()
            .filter(is_old)
            .for_each(|entry| drop(fs::remove_file(entry.path())));
    }
}
