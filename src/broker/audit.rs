//! Writing the audit log: hash-chained, signed, rotated, and copied to the journal.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::vault::OwnKey;
use crate::core::policy::Class;
use crate::core::wire::audit::{self, CURRENT, Event, FORMAT, Head, Record};
use crate::core::wire::timestamp;
use crate::os;

const MAX_SIZE: u64 = 32 << 20;
/// An authenticated copy of the newest record's number and hash. It is what shows a cut tail.
const HEAD: &str = "audit.head";
/// No record is longer.
const MAX_RECORD: u64 = 1 << 20;

pub struct Audit {
    state: PathBuf,
    pub key: OwnKey,
    pub head: Head,
}

impl Audit {
    /// Goes on from the furthest point that the log is known to have reached, so that a gap stays a gap.
    pub fn open(state: &Path, key: OwnKey, in_vault: &Head) -> io::Result<Audit> {
        let is_ours = |(head, tag): &(Head, String)| {
            key.tag(&os::log_line(head)).is_ok_and(|ours| ours == *tag)
        };
        let noted = fs::read(state.join(HEAD))
            .ok()
            .and_then(|text| serde_json::from_slice(&text).ok());
        let noted = noted.filter(is_ours).map(|(head, _)| head);
        let last = last_line(state)?.filter(|line| audit::is_signed(line, &key.public));
        let last = last.and_then(|line| {
            Some(Head {
                seq: serde_json::from_str::<Record>(&line).ok()?.seq,
                hash: audit::hash(line.as_bytes()),
            })
        });
        let known = [last, noted.clone(), Some(in_vault.clone())];
        let head = known
            .into_iter()
            .flatten()
            .max_by_key(|head| head.seq)
            .unwrap_or_default();
        let mut log = Audit {
            state: state.into(),
            key,
            head,
        };
        if noted.is_none() && log.head.seq > 0 {
            let line = format!(
                "{HEAD} was missing or forged, so records after number {} may have been cut",
                log.head.seq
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

    pub fn append(&mut self, mut record: Record) -> io::Result<()> {
        (record.v, record.seq, record.time, record.prev) = (
            FORMAT,
            self.head.seq + 1,
            timestamp(),
            self.head.hash.clone(),
        );
        let line = audit::signed(&os::log_line(&record), |body| self.key.sign(body))
            .ok_or(io::ErrorKind::InvalidData)?;
        let head = Head {
            seq: record.seq,
            hash: audit::hash(line.as_bytes()),
        };
        let head_line = format!(
            "{:256}",
            os::log_line(&(&head, self.key.tag(&os::log_line(&head))?))
        );
        let is_read = record.class == Some(Class::Read);
        // Opened afresh each time, so that no record goes to a file that has been replaced.
        let path = self.state.join(CURRENT);
        let head_file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(self.state.join(HEAD))?;
        let mut file = OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(&path)?;
        let size = file.metadata()?.len();
        let written = file
            .write_all(format!("{line}\n").as_bytes())
            .and_then(|()| match record.event {
                Event::Start if !is_read => file.sync_data(),
                Event::Operator => file.sync_data(),
                _ => Ok(()),
            });
        if let Err(error) = written.and_then(|()| {
            if size == 0 {
                File::open(&self.state)?.sync_all()
            } else {
                Ok(())
            }
        }) {
            // A full disk can take half a line.
            let _ = drop_partial_line(&path, size);
            return Err(error);
        }
        self.head = head;
        head_file.write_all_at(head_line.as_bytes(), 0)?;
        if !(is_read && record.event == Event::Start) {
            // The file is the record. A machine may have no journal.
            let _ = os::system_log("corvid-broker", &record, &line);
        }
        if size > MAX_SIZE {
            // The record is written. A log that may only be appended to cannot be renamed, and goes on growing.
            let _ = fs::rename(
                path,
                self.state
                    .join(format!("audit.{:012}.jsonl", self.head.seq)),
            );
        }
        Ok(())
    }
}

/// A log that may only be appended to (`chattr +a`) keeps the half line, and the next record starts a new one.
fn drop_partial_line(path: &Path, whole: u64) -> io::Result<()> {
    let mut file = OpenOptions::new().append(true).open(path)?;
    if file.metadata()?.len() > whole && file.set_len(whole).is_err() {
        file.write_all(b"\n")?;
    }
    Ok(())
}

/// The last whole line. Half a line after it, which only a power cut leaves, is removed.
fn last_line(state: &Path) -> io::Result<Option<String>> {
    for path in crate::local::audit_log::files(state)?.iter().rev() {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        let start = size.saturating_sub(2 * MAX_RECORD);
        let mut tail = vec![0; (size - start) as usize];
        file.read_exact_at(&mut tail, start)?;
        let whole = tail
            .iter()
            .rposition(|&byte| byte == b'\n')
            .map_or(0, |at| at + 1);
        if whole < tail.len() {
            drop_partial_line(path, start + whole as u64)?;
        }
        if let Some(line) = String::from_utf8_lossy(&tail[..whole]).lines().last() {
            return Ok(Some(line.into()));
        }
    }
    Ok(None)
}
