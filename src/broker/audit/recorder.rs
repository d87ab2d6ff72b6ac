//! What goes into the audit log, with its secrets masked and its length bounded.

use std::cell::RefCell;
use std::io;
use std::path::PathBuf;

use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::log::Log;
use crate::broker::config::user_name;
use crate::broker::vault::Applied;
use crate::core::line::MAX_LINE;
use crate::core::secrets::REDACTED;
use crate::core::wire::audit::{Decision, Event, Head, Record};
use crate::core::wire::{CallId, Ending, Outcome};
use crate::local::audit_log;

/// The most characters of a reason, and of a line that was refused.
const MAX_SAID: usize = 2000;

pub struct Recorder {
    log: RefCell<Log>,
    applied: Applied,
    /// A search reads the whole log if it must, so they take turns.
    searching: Mutex<()>,
}

impl Recorder {
    pub fn new(log: Log, applied: Applied) -> Recorder {
        Recorder {
            log: log.into(),
            applied,
            searching: Mutex::new(()),
        }
    }

    /// An agent's text as a record may hold it. It is masked first, since a secret that is cut in
    /// two would not be recognised.
    pub fn excerpt(&self, text: &str, most: usize) -> String {
        clipped(&self.applied.mask(text), most)
    }

    /// Each text in `record` that came from an agent must be an [`excerpt`](Self::excerpt).
    pub fn append(&self, record: Record) -> Result<(), String> {
        let appended = self.log.borrow_mut().append(record);
        appended.map_err(|error| {
            let folder = self.folder();
            let folder = folder.display();
            format!("no record, no run: the audit log in {folder} cannot be written: {error}")
        })
    }

    /// Something that the account `uid` did to the broker, or failed to.
    pub fn action(&self, uid: u32, action: &str, failure: Option<&str>) -> Result<(), String> {
        let mut record = Record {
            event: Event::Operator,
            profile: user_name(uid),
            line: self.excerpt(action, MAX_LINE),
            ..Record::default()
        };
        if let Some(failure) = failure {
            record.line += " failed";
            record.reason = Some(self.excerpt(failure, MAX_LINE));
        }
        self.append(record)
    }

    /// Records how a call ended, and returns the ending as its caller may see it.
    pub fn conclude(&self, mut record: Record, ending: Ending) -> Ending {
        let mut ending = self.masked(&record, ending);

        record.event = Event::End;
        record.outcome = Some(ending.outcome);
        record.exit = Some(ending.exit_code());
        record.reason = ending.message.as_ref().map(|text| clipped(text, MAX_SAID));
        record.confinement = ending
            .confinement
            .as_ref()
            .map(|text| clipped(text, MAX_SAID));
        if record.decision.is_none() || ending.outcome == Outcome::Refused {
            record.decision = Some(Decision::Refuse);
        }
        if record.class.is_none() {
            // It never passed the policy, and a stream of long refusals must not fill the disk.
            record.line = clipped(&record.line, MAX_SAID);
        }

        if let Err(error) = self.append(record) {
            ending
                .notices
                .push(format!("this call's end could not be recorded: {error}"));
        }
        ending
    }

    /// The ending of the call in `record`, as its caller may see it.
    pub fn masked(&self, record: &Record, mut ending: Ending) -> Ending {
        if let Some(message) = &mut ending.message {
            // A refusal quotes a part of the line, and a part of a secret is not recognised.
            if ending.outcome == Outcome::Refused && record.line.contains(REDACTED) {
                *message = without_quotations(message);
            }
            *message = self.applied.mask(message);
        }
        for notice in &mut ending.notices {
            *notice = self.applied.mask(notice);
        }
        ending
    }

    /// The newest record of a call.
    pub async fn find(&'static self, id: CallId) -> io::Result<Option<Record>> {
        let folder = self.folder();
        let turn = self.searching.lock().await;

        // The search keeps its turn to its end, even if its caller leaves.
        let search = spawn_blocking(move || {
            let _turn = turn;
            audit_log::find(&folder, id)
        });
        search.await?
    }

    pub fn head(&self) -> Head {
        self.log.borrow().head.clone()
    }

    pub fn public_key(&self) -> [u8; 32] {
        self.log.borrow().key.public.to_bytes()
    }

    fn folder(&self) -> PathBuf {
        self.log.borrow().folder.clone()
    }
}

fn clipped(text: &str, most: usize) -> String {
    text.chars().take(most).collect()
}

/// A refusal without its word, and without the `(in WORD)` that ends a reason.
fn without_quotations(refusal: &str) -> String {
    let mut text = format!("refused: {REDACTED}");
    for line in refusal.lines().skip(1) {
        text += "\n";
        text += line.split(" (in ").next().unwrap_or(line);
    }
    text
}
