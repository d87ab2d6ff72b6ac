//! The proposals, in memory and in their file.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::core::wire::agent::Proposed;
use crate::core::wire::{CallId, Ending};
use crate::os::atomic;

const FORMAT: u32 = 1;
const DECIDED_KEPT: usize = 200;

pub struct Store {
    path: PathBuf,
    /// Oldest first.
    all: RefCell<Vec<Proposal>>,
    changed: Notify,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Proposal {
    pub id: CallId,
    pub time: String,
    pub profile: String,
    pub host: String,
    /// Its profile could see no such host.
    pub is_new: bool,
    pub proposed: Proposed,
    /// What the agent is told, once it is decided.
    pub verdict: Option<Ending>,
}

impl Store {
    pub fn open(path: PathBuf) -> Result<Store, String> {
        let all = match read(&path) {
            Ok((FORMAT, all)) => all,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            _ => {
                return Err(format!(
                    "{} is damaged, or a newer release's: move it away to start without it",
                    path.display()
                ));
            }
        };
        Ok(Store {
            path,
            all: RefCell::new(all),
            changed: Notify::new(),
        })
    }

    pub fn find(&self, id: CallId) -> Option<Proposal> {
        self.all
            .borrow()
            .iter()
            .find(|proposal| proposal.id == id)
            .cloned()
    }

    pub async fn until_decided(&self, id: CallId) {
        while self.find(id).is_some_and(|proposal| proposal.is_open()) {
            self.changed.notified().await;
        }
    }

    pub fn count_open(&self) -> usize {
        self.all
            .borrow()
            .iter()
            .filter(|proposal| proposal.is_open())
            .count()
    }

    pub fn list_open(&self) -> Vec<Proposal> {
        self.all
            .borrow()
            .iter()
            .filter(|proposal| proposal.is_open())
            .cloned()
            .collect()
    }

    pub fn add(&self, proposal: Proposal) -> io::Result<()> {
        let mut all = self.all.borrow().clone();
        all.push(proposal);
        self.save(all)
    }

    pub fn decide(&self, id: CallId, verdict: Ending) -> io::Result<()> {
        let mut all = self.all.borrow().clone();
        if let Some(proposal) = all.iter_mut().find(|proposal| proposal.id == id) {
            proposal.verdict = Some(verdict);
        }
        self.save(all)
    }

    /// The file comes first, so that nobody is told what a restart would forget.
    fn save(&self, all: Vec<Proposal>) -> io::Result<()> {
        let kept = without_oldest_decided(all);
        atomic::write(&self.path, &serde_json::to_vec(&(FORMAT, &kept))?, 0o600)?;
        self.all.replace(kept);
        self.changed.notify_waiters();
        Ok(())
    }
}

impl Proposal {
    pub fn is_open(&self) -> bool {
        self.verdict.is_none()
    }
}

fn read(path: &Path) -> io::Result<(u32, Vec<Proposal>)> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}

fn without_oldest_decided(all: Vec<Proposal>) -> Vec<Proposal> {
    let decided = all.iter().filter(|proposal| !proposal.is_open()).count();
    let mut surplus = decided.saturating_sub(DECIDED_KEPT);

    let mut kept = Vec::new();
    for proposal in all {
        if surplus > 0 && !proposal.is_open() {
            surplus -= 1;
        } else {
            kept.push(proposal);
        }
    }
    kept
}
