//! The log's file: hash-chained, signed, rotated, and copied to the journal.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::broker::vault::OwnKey;
use crate::core::policy::Class;
use crate::core::wire::audit::{self, CURRENT, Event, FORMAT, Head, Record};
use crate::core::wire::timestamp;
use crate::local::audit_log;
use crate::os;

const MAX_SIZE: u64 = 32 << 20;
/// An authenticated copy of the newest record's number and hash. It is what shows a cut tail.
const HEAD: &str = "audit.head";
/// No record is longer.
const MAX_RECORD: u64 = 1 << 20;

pub struct Log {
    pub(super) folder: PathBuf,
    pub(super) key: OwnKey,
    pub(super) head: Head,
}

impl Log {
    /// Goes on from the furthest point that the log is known to have reached, so that a gap stays
    /// a gap.
    pub fn open(folder: &Path, key: OwnKey, in_vault: &Head) -> io::Result<Log> {
        let noted = noted_head(folder, &key);
        let has_lost_its_note = noted.is_none();

        let known = [
            head_of_last_line(folder, &key)?,
            noted,
            Some(in_vault.clone()),
        ];
        let head = known
            .into_iter()
            .flatten()
            .max_by_key(|head| head.seq)
            .unwrap_or_default();
        let mut log = Log {
            folder: folder.into(),
            key,
            head,
        };

        let last = log.head.seq;
        if has_lost_its_note && last > 0 {
            let line = format!(
                "{HEAD} was missing or forged, so records after number {last} may have been cut"
            );
            log.append(Record {
                event: Event::Alarm,
                profile: "broker".into(),
                line,
                ..Record::default()
            })?;
        }
        Ok(log)
    }

    pub(super) fn append(&mut self, mut record: Record) -> io::Result<()> {
        record.v = FORMAT;
        record.seq = self.head.seq + 1;
        record.time = timestamp();
        record.prev = self.head.hash.clone();

        let line = audit::signed(&os::log_line(&record), |body| self.key.sign(body));
        let line = line.ok_or(io::ErrorKind::InvalidData)?;
        let head = Head {
            seq: record.seq,
            hash: audit::hash(line.as_bytes()),
        };
        let tag = self.key.tag(&os::log_line(&head))?;
        let note = format!("{:256}", os::log_line(&(&head, tag)));

        // Both are opened afresh each time, so that nothing goes to a file that has been replaced.
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(false).mode(0o600);
        let head_file = options.open(self.folder.join(HEAD))?;
        let size_before = self.write_line(&line, must_be_on_disk(&record))?;

        self.head = head;
        head_file.write_all_at(note.as_bytes(), 0)?;

        if record.event != Event::Start || record.class != Some(Class::Read) {
            // The file is the record. A machine may have no journal.
            let _ = os::system_log("corvid-broker", &record, &line);
        }
        if size_before > MAX_SIZE {
            self.rotate();
        }
        Ok(())
    }

    /// Gives the size that the file had before.
    fn write_line(&self, line: &str, durability: Durability) -> io::Result<u64> {
        let path = self.folder.join(CURRENT);
        let mut file = OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(&path)?;
        let size = file.metadata()?.len();

        let mut written = file.write_all(format!("{line}\n").as_bytes());
        if written.is_ok() && durability == Durability::Synced {
            written = file.sync_data();
        }
        if written.is_ok() && size == 0 {
            written = File::open(&self.folder).and_then(|folder| folder.sync_all());
        }

        if let Err(error) = written {
            // A full disk can take half a line.
            let _ = drop_partial_line(&path, size);
            return Err(error);
        }
        Ok(size)
    }

    /// A log that may only be appended to cannot be renamed, and goes on growing.
    fn rotate(&self) {
        let name = format!("audit.{:012}.jsonl", self.head.seq);
        let _ = fs::rename(self.folder.join(CURRENT), self.folder.join(name));
    }
}

#[derive(PartialEq)]
enum Durability {
    Synced,
    Cached,
}

/// A change must not outlive its record in a power cut.
fn must_be_on_disk(record: &Record) -> Durability {
    match record.event {
        Event::Start if record.class != Some(Class::Read) => Durability::Synced,
        Event::Operator => Durability::Synced,
        _ => Durability::Cached,
    }
}

fn noted_head(folder: &Path, key: &OwnKey) -> Option<Head> {
    let text = fs::read(folder.join(HEAD)).ok()?;
    let (head, tag): (Head, String) = serde_json::from_slice(&text).ok()?;

    let is_ours = key.tag(&os::log_line(&head)).ok()? == tag;
    is_ours.then_some(head)
}

fn head_of_last_line(folder: &Path, key: &OwnKey) -> io::Result<Option<Head>> {
    if let Some(line) = last_line(folder)?
        && audit::is_signed(&line, &key.public)
        && let Ok(record) = serde_json::from_str::<Record>(&line)
    {
        return Ok(Some(Head {
            seq: record.seq,
            hash: audit::hash(line.as_bytes()),
        }));
    }
    Ok(None)
}

/// The last whole line. Half a line after it, which only a power cut leaves, is removed.
fn last_line(folder: &Path) -> io::Result<Option<String>> {
    for path in audit_log::files(folder)?.iter().rev() {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        let start = size.saturating_sub(2 * MAX_RECORD);
        let mut tail = vec![0; (size - start) as usize];
        file.read_exact_at(&mut tail, start)?;

        let whole = memchr::memrchr(b'\n', &tail).map_or(0, |at| at + 1);
        if whole < tail.len() {
            drop_partial_line(path, start + whole as u64)?;
        }

        if let Some(line) = String::from_utf8_lossy(&tail[..whole]).lines().last() {
            return Ok(Some(line.into()));
        }
    }
    Ok(None)
}

/// A log that may only be appended to (`chattr +a`) keeps the half line, and the next record starts
/// a new one.
fn drop_partial_line(path: &Path, whole: u64) -> io::Result<()> {
    let mut file = OpenOptions::new().append(true).open(path)?;
    if file.metadata()?.len() > whole && file.set_len(whole).is_err() {
        file.write_all(b"\n")?;
    }
    Ok(())
}
