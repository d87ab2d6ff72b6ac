//! Saying what the account's own rights kept from a command, where the command does not say so
//! itself.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::{AccessFlags, faccessat};

use super::command::Confined;
use crate::core::policy::Limited;
use crate::gate::paths::readable_entries;
use crate::os::Access;

const MAX_NAMED: usize = 3;
const SEARCH_TIME: Duration = Duration::from_secs(2);
const JOURNALS: [&str; 2] = ["/var/log/journal", "/run/log/journal"];

struct Place {
    path: PathBuf,
    access: Access,
    is_folder: bool,
}

/// For a program that shows an ordinary account only a part, and gives no sign of it.
pub fn note_limits(command: &Confined) {
    let account = command.account;
    if account.uid == 0 {
        return;
    }

    match command.run.template.limited {
        Some(Limited::Processes) => {
            note(
                command,
                "what other accounts' processes have open, which only root can",
            );
        }
        Some(Limited::Journal) if !account.with_its_rights(may_read_journal) => {
            note(
                command,
                "the system's journal; a member of the group systemd-journal can",
            );
        }
        _ => {}
    }
}

/// For a command that failed, and whose own complaints did not reach the caller.
pub fn note_closed_places(command: &Confined) {
    let account = command.account;
    if account.uid == 0 {
        return;
    }

    for path in account.with_its_rights(|| closed_places(&command.reach.given)) {
        note(command, &path.to_string_lossy());
    }
}

fn note(command: &Confined, what: &str) {
    let program = &command.run.typed;
    let account = &command.account.name;
    command.scope.notice(format!(
        "{program} may be partial: the account {account} cannot see {what}"
    ));
}

fn may_read_journal() -> bool {
    let mut machines = JOURNALS.iter().flat_map(readable_entries);
    machines.any(|machine| File::open(machine.path().join("system.journal")).is_ok())
}

/// The first few places, at or under the given ones, that the account may not list or read.
fn closed_places(given: &[(PathBuf, Access)]) -> Vec<PathBuf> {
    let give_up = Instant::now() + SEARCH_TIME;
    let mut pending = Vec::new();
    for (path, access) in given {
        pending.push(Place {
            path: path.clone(),
            access: *access,
            is_folder: path.is_dir(),
        });
    }

    let mut closed = Vec::new();
    while let Some(place) = pending.pop()
        && closed.len() < MAX_NAMED
        && Instant::now() < give_up
    {
        if place.is_closed() {
            closed.push(place.path);
        } else {
            add_entries(&place.path, place.access, &mut pending);
        }
    }

    closed.sort();
    closed
}

fn add_entries(folder: &Path, access: Access, pending: &mut Vec<Place>) {
    for entry in readable_entries(folder) {
        let Ok(kind) = entry.file_type() else {
            continue;
        };
        if kind.is_dir() || (kind.is_file() && access == Access::Read) {
            pending.push(Place {
                path: entry.path(),
                access,
                is_folder: kind.is_dir(),
            });
        }
    }
}

impl Place {
    fn is_closed(&self) -> bool {
        let mut wanted = AccessFlags::R_OK;
        if self.is_folder {
            wanted |= AccessFlags::X_OK;
        }
        faccessat(AT_FDCWD, &self.path, wanted, AtFlags::AT_EACCESS) == Err(nix::Error::EACCES)
    }
}
