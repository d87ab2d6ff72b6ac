//! One file for each write, so that it runs at most once and its outcome outlives the link.
//!
//! Whoever first creates `calls/ID` decides: the call itself, which holds a lock while it runs, or
//! a query, which writes that it never started.

use std::cmp::Reverse;
use std::fs::{self, DirEntry, File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use super::entry::{Event, Mode};
use super::folder::StateFolder;
use super::log::{Durability, Log};
use crate::core::line::Refusal;
use crate::core::policy::Class;
use crate::core::wire::link::OUTCOMES_KEPT;
use crate::core::wire::{CallId, Ending, Outcome};
use crate::gate::trust::{Authorised, ToRun};

const FORMAT: u32 = 1;
const CALLS: &str = "calls";
const LOCK: &str = "lock";
const ALWAYS_KEPT: usize = 5000;

pub struct Claims {
    folder: StateFolder,
}

/// The call is a read, or a write whose id nothing else has had or will have.
pub struct Claimed<'a> {
    authorised: Authorised<'a, ToRun>,
    claim: Option<Claim>,
}

/// Locked for as long as its call runs.
struct Claim(File);

impl Claims {
    pub fn new(folder: StateFolder) -> Claims {
        Claims { folder }
    }

    pub fn take<'a>(&self, authorised: Authorised<'a, ToRun>) -> Result<Claimed<'a>, Ending> {
        // The broker will ask after whatever it takes for a write, though the role here may not.
        let call = authorised.call();
        if authorised.permit().class().max(call.class) == Class::Read {
            return Ok(Claimed {
                authorised,
                claim: None,
            });
        }

        match self.create(call.id) {
            Ok(Some(claim)) => Ok(Claimed {
                authorised,
                claim: Some(claim),
            }),
            Ok(None) => {
                let reason = "this id has been used, and a write runs at most once";
                Err(Refusal::new(call.id, reason).hint("make a new call").into())
            }
            Err(error) => Err(Ending::not_started(self.folder.explain(&error))),
        }
    }

    /// How a write ended. If it has not started, it now never will.
    pub fn query(&self, id: CallId, log: &Log) -> Ending {
        let ending = match self.create(id) {
            Ok(Some(claim)) => Ok(give_up(claim, id, log)),
            Ok(None) => self.read_outcome(id),
            Err(error) => Err(error),
        };
        ending.unwrap_or_else(|error| Ending::new(Outcome::Unknown, self.folder.explain(&error)))
    }

    /// None if this id has been used, or given up on.
    fn create(&self, id: CallId) -> io::Result<Option<Claim>> {
        // Creating and locking are two steps. Taking turns keeps a query from looking between them.
        let turn = self.folder.wait_for_turn(&format!("{CALLS}/{LOCK}"))?;
        let name = format!("{CALLS}/{id}");
        let file = match self
            .folder
            .open(OpenOptions::new().write(true).create_new(true), &name)
        {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(None),
            file => file?,
        };
        file.lock()?;
        drop(turn);

        // A claim that a crash could lose would let a write that ran read as "never started".
        File::open(self.calls())?.sync_all()?;
        Ok(Some(Claim(file)))
    }

    fn read_outcome(&self, id: CallId) -> io::Result<Ending> {
        let mut file = File::open(self.calls().join(id.to_string()))?;
        if file.try_lock_shared().is_err() {
            return Ok(Ending::new(
                Outcome::Running,
                "it is still running on the server",
            ));
        }

        let mut kept = Vec::new();
        file.read_to_end(&mut kept)?;
        let Ok((_format, ending)) = serde_json::from_slice::<(u32, Ending)>(&kept) else {
            let message = "the gate started this call and died before it ended";
            return Ok(Ending::new(Outcome::Unknown, message));
        };
        Ok(ending)
    }

    /// The newest are kept whatever their age. After a jump of the clock, a lost one would read as
    /// "never started".
    pub fn remove_old(&self) {
        let Ok(entries) = fs::read_dir(self.calls()) else {
            return;
        };
        let mut claims: Vec<_> = entries
            .flatten()
            .filter(|entry| entry.file_name() != LOCK)
            .collect();
        if claims.len() <= ALWAYS_KEPT {
            return;
        }

        claims.sort_by_cached_key(|claim| Reverse(written_at(claim)));
        for claim in &claims[ALWAYS_KEPT..] {
            if let Some(written) = written_at(claim)
                && written.elapsed().is_ok_and(|age| age > OUTCOMES_KEPT)
            {
                let _ = fs::remove_file(claim.path());
            }
        }
    }

    fn calls(&self) -> PathBuf {
        self.folder.path().join(CALLS)
    }
}

fn give_up(claim: Claim, id: CallId, log: &Log) -> Ending {
    let ending = Ending::not_started(
        "the server never started this call, and now never will: it is safe to send again",
    );
    claim.finish(&ending);

    let mut entry = log.entry(Event::GivenUp, Mode::Link, id);
    let _ = log.write(&mut entry, Durability::JournalOrFile);
    ending
}

fn written_at(claim: &DirEntry) -> Option<SystemTime> {
    claim.metadata().ok()?.modified().ok()
}

impl<'a> Claimed<'a> {
    pub(super) fn authorised(&self) -> &Authorised<'a, ToRun> {
        &self.authorised
    }

    pub(super) fn is_write(&self) -> bool {
        self.claim.is_some()
    }

    pub(super) fn finish(self, ending: &Ending) {
        if let Some(claim) = self.claim {
            claim.finish(ending);
        }
    }
}

impl Claim {
    fn finish(mut self, ending: &Ending) {
        let kept = Ending {
            notices: Vec::new(),
            ..ending.clone()
        };
        let bytes = serde_json::to_vec(&(FORMAT, kept)).unwrap_or_default();

        // If this is lost, a query answers "unknown", which is true.
        if self.0.write_all(&bytes).is_ok() {
            let _ = self.0.sync_data();
        }
    }
}
