//! The two entries that every call leaves in the log, and the proof that the first is there.

use std::time::Instant;

use super::claims::Claimed;
use super::entry::{Decision, End, Entry, Event, Mode};
use super::log::{Durability, Log};
use crate::core::policy::Permit;
use crate::core::wire::link::Call;
use crate::core::wire::{Ending, Outcome};
use crate::gate::caller::Caller;

pub struct CallRecord<'a> {
    log: &'a Log,
    entry: Entry,
    began: Instant,
}

/// The call's start is in the log. No record, no run.
pub struct Recorded<'a> {
    claimed: Claimed<'a>,
    began: Instant,
}

/// An end entry that is yet to be written.
#[must_use]
pub struct EndEntry<'a>(CallRecord<'a>);

impl<'a> CallRecord<'a> {
    pub fn new(log: &'a Log, call: &Call, caller: &dyn Caller) -> Self {
        let began = Instant::now();
        let mode = match caller.challenge() {
            Some(_) => Mode::Link,
            None => Mode::OneShot,
        };

        let mut entry = log.entry(Event::Start, mode, call.id);
        entry.line.clone_from(&call.line);
        CallRecord { log, entry, began }
    }

    pub fn describe(&mut self, permit: &Permit) {
        self.entry.class = Some(permit.class());
        self.entry.template = permit.templates();
        self.entry.argv = permit.argv();
    }

    pub fn start<'c>(&mut self, claimed: Claimed<'c>) -> Result<Recorded<'c>, Ending> {
        let durability = if claimed.is_write() {
            Durability::OnDisk
        } else {
            Durability::JournalOrFile
        };

        self.entry.decision = Some(Decision::Allow);
        if let Err(reason) = self.log.write(&mut self.entry, durability) {
            let ending = Ending::not_started(reason);
            claimed.finish(&ending);
            return Err(ending);
        }
        Ok(Recorded {
            claimed,
            began: self.began,
        })
    }

    /// `argv` has each program that was started, with the arguments that it really got.
    pub fn end_after_running(mut self, ending: &Ending, argv: Vec<Vec<String>>) -> EndEntry<'a> {
        self.entry.argv = argv;
        self.end(ending)
    }

    /// A call that did not get as far as its start entry is given one first.
    pub fn end_without_running(mut self, ending: &Ending) -> EndEntry<'a> {
        if self.entry.decision.is_none() {
            self.entry.decision = Some(Decision::Refuse);
            self.entry.shorten();
            // The refusal stands whether or not it can be recorded.
            let _ = self.log.write(&mut self.entry, Durability::JournalOrFile);
        }
        self.end(ending)
    }

    fn end(mut self, ending: &Ending) -> EndEntry<'a> {
        self.entry.event = Event::End;
        self.entry.shorten();

        // A path is judged only when its command's turn comes, which is after the start entry.
        if ending.outcome == Outcome::Refused {
            self.entry.decision = Some(Decision::Refuse);
        }

        self.entry.end = Some(End {
            outcome: ending.outcome,
            exit: ending.exit_code(),
            duration_ms: self.began.elapsed().as_millis(),
            reason: ending.message.clone(),
            confinement: ending.confinement.clone(),
            notices: ending.notices.len(),
        });
        EndEntry(self)
    }
}

impl EndEntry<'_> {
    pub fn write(self) {
        let CallRecord { log, mut entry, .. } = self.0;
        // The caller has its answer, so there is nobody left to tell of a failure.
        let _ = log.write(&mut entry, Durability::JournalOrFile);
    }
}

impl Recorded<'_> {
    pub fn permit(&self) -> &Permit {
        self.claimed.authorised().permit()
    }

    pub fn call(&self) -> &Call {
        self.claimed.authorised().call()
    }

    /// When the call arrived, which is when its time starts to run.
    pub fn began(&self) -> Instant {
        self.began
    }

    /// Keeps a write's outcome for a later query.
    pub fn finish(self, ending: &Ending) {
        self.claimed.finish(ending);
    }
}
