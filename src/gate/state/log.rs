//! The gate's log: the journal or syslog, and a bounded file, because the journal drops entries
//! past its rate limit.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;

use serde_json::{Map, Value};

use super::entry::{Entry, Event, Mode};
use super::folder::StateFolder;
use super::origin::Origin;
use crate::core::wire::{CallId, timestamp};
use crate::os;

const CURRENT: &str = "record.jsonl";
const PREVIOUS: &str = "record.1.jsonl";
/// At this size the current file replaces the previous one.
const MAX_SIZE: u64 = 16 << 20;

/// What a login key alone may learn of an entry: who called and when, but not what they typed.
#[rustfmt::skip]
const KEYS_WITHOUT_LINES: &[&str] = &[
    "time",
    "event",
    "id",
    "peer",
    "mode",
    "decision",
];

pub struct Log {
    folder: StateFolder,
    origin: Origin,
}

/// Where an entry must be before it counts as recorded.
#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    OnDisk,
    /// The journal alone will do, so that a full disk can be examined.
    JournalOrFile,
}

#[derive(Clone, Copy)]
pub enum Detail {
    Whole,
    WithoutLines,
}

impl Log {
    /// Oldest first.
    pub const FILES: [&str; 2] = [PREVIOUS, CURRENT];

    pub fn new(folder: StateFolder, origin: Origin) -> Log {
        Log { folder, origin }
    }

    pub fn entry(&self, event: Event, mode: Mode, id: CallId) -> Entry {
        Entry::new(&self.origin, event, mode, id)
    }

    pub fn write(&self, entry: &mut Entry, durability: Durability) -> Result<(), String> {
        entry.time = timestamp();
        entry.hide_secrets();
        let line = os::log_line(entry);

        let is_in_journal = os::system_log("corvid-gate", entry, &line).is_ok();
        match self.append(line + "\n", durability) {
            Ok(()) => Ok(()),
            Err(_) if is_in_journal && durability == Durability::JournalOrFile => Ok(()),
            Err(error) => Err(self.folder.explain(&error)),
        }
    }

    fn append(&self, line: String, durability: Durability) -> io::Result<()> {
        let mut file = self
            .folder
            .open(OpenOptions::new().append(true).create(true), CURRENT)?;
        file.write_all(line.as_bytes())?;
        if durability == Durability::OnDisk {
            file.sync_data()?;
        }

        let opened = file.metadata()?;
        if opened.len() <= MAX_SIZE {
            return Ok(());
        }

        // Of the gates that find it full, only one renames it.
        let current = self.folder.path().join(CURRENT);
        if file.try_lock().is_ok() && fs::metadata(&current)?.ino() == opened.ino() {
            fs::rename(current, self.folder.path().join(PREVIOUS))?;
        }
        Ok(())
    }

    /// One of [`Log::FILES`]. One that is not there is empty.
    pub fn read(&self, name: &str, detail: Detail) -> Result<Vec<u8>, String> {
        let bytes = match fs::read(self.folder.path().join(name)) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            Err(error) => return Err(format!("cannot read the gate's {name}: {error}")),
        };

        match detail {
            Detail::Whole => Ok(bytes),
            Detail::WithoutLines => Ok(without_lines(&bytes)),
        }
    }
}

fn without_lines(record: &[u8]) -> Vec<u8> {
    let mut kept = String::new();
    for line in record.split(|&byte| byte == b'\n') {
        let Ok(mut entry) = serde_json::from_slice::<Map<String, Value>>(line) else {
            continue;
        };
        entry.retain(|key, _| KEYS_WITHOUT_LINES.contains(&key.as_str()));
        kept += &os::log_line(&entry);
        kept.push('\n');
    }
    kept.into()
}
