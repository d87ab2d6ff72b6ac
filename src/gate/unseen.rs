//! Saying what the account's own rights kept from a command, where the command does not say so itself.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::{AccessFlags, faccessat};

use super::prepare::Prepared;
use crate::core::policy::Limited;
use crate::os::{self, Access};

const MAX_NAMED: usize = 3;
const SEARCH_TIME: Duration = Duration::from_secs(2);
const JOURNALS: [&str; 2] = ["/var/log/journal", "/run/log/journal"];

/// `hid_errors` says that the command failed, and that its standard error does not reach the caller as it is.
pub fn notices(command: &Prepared, hid_errors: bool) -> Vec<String> {
    let account = command.account;
    if account.uid == 0 {
        return Vec::new();
    }

    let mut unseen = Vec::new();
    match command.run.template.limited {
        Some(Limited::Processes) => {
            unseen.push("what other accounts' processes have open, which only root can".to_string())
        }
        Some(Limited::Journal) if !account.with_its_rights(may_read_journal) => {
            unseen.push("the system's journal; a member of the group systemd-journal can".into());
        }
        _ => {}
    }
    if hid_errors {
        unseen.extend(
            account
                .with_its_rights(|| closed_places(&command.reach.given))
                .iter()
                .map(|path| path.display().to_string()),
        );
    }

    let notice = |what| {
        format!(
            "{} may be partial: the account {} cannot see {what}",
            command.run.typed, account.name
        )
    };
    unseen.into_iter().map(notice).collect()
}

fn may_read_journal() -> bool {
    let machines = JOURNALS
        .iter()
        .flat_map(|folder| os::read_dir(folder).into_iter().flatten().flatten());
    machines
        .into_iter()
        .any(|machine| File::open(machine.path().join("system.journal")).is_ok())
}

/// The first few places, at or under the given ones, that the account may not list or read.
fn closed_places(given: &[(PathBuf, Access)]) -> Vec<PathBuf> {
    let give_up = Instant::now() + SEARCH_TIME;
    let mut pending: Vec<_> = given
        .iter()
        .map(|(path, access)| (path.clone(), *access, path.is_dir()))
        .collect();
    let mut closed = Vec::new();

    while let Some((path, access, is_folder)) = pending.pop()
        && closed.len() < MAX_NAMED
        && Instant::now() < give_up
    {
        let wanted = if is_folder {
            AccessFlags::R_OK | AccessFlags::X_OK
        } else {
            AccessFlags::R_OK
        };
        if is_closed(&path, wanted) {
            closed.push(path);
            continue;
        }

        for entry in os::read_dir(&path).into_iter().flatten().flatten() {
            let Ok(kind) = entry.file_type() else {
                continue;
            };
            if kind.is_dir() || (kind.is_file() && access == Access::Read) {
                pending.push((entry.path(), access, kind.is_dir()));
            }
        }
    }
    closed.sort();
    closed
}

fn is_closed(path: &Path, wanted: AccessFlags) -> bool {
    faccessat(AT_FDCWD, path, wanted, AtFlags::AT_EACCESS) == Err(nix::Error::EACCES)
}
