//! Holding a writer to `deny`, which Landlock cannot do inside a write root.
//!
//! These checks read a path from the command's memory and then let the call go on. That is sound for a program such as
//! tar or rsync, whose input is the caller's and whose code is not. A writer that runs the caller's own code can read
//! whatever is under the write roots in any case.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use libc::EACCES;

use super::Watch;
use super::withheld::Remedy;
use crate::core::policy::server::REPOSITORY_SIGNS;
use crate::core::policy::{Deny, Sight};
use crate::core::secrets::Syntax;
use crate::gate::hiding::{Archives, Screen, Verdict};
use crate::gate::paths::{locate, locate_link, open_plain_file};
use crate::os::{self, At, Change, Notification, Reply, Syscall};

impl Watch<'_> {
    /// A reply if the call must fail.
    pub(super) fn check_names(
        &mut self,
        deny: &Deny,
        asked: &Notification,
    ) -> io::Result<Option<Reply>> {
        let is_raw = self.command.run.template.raw;
        if let Some(path) = self.planted_in_repository(asked)? {
            let what = format!("writing {}, which tells git what to run", path.display());
            return Ok(Some(self.deny(&what, Remedy::Nothing, EACCES)));
        }
        let what = if is_raw {
            self.any_use(deny, asked)?
        } else {
            self.exposure(deny, asked)?
        };
        Ok(what.map(|what| self.deny(&what, Remedy::Setting("deny_except in the role"), EACCES)))
    }

    /// A hook or the settings of a repository that was there before, if the call would make or change it.
    fn planted_in_repository(&self, asked: &Notification) -> io::Result<Option<PathBuf>> {
        let path = match asked.call {
            Syscall::Open { at, flags } if flags & (libc::O_ACCMODE | libc::O_CREAT) != 0 => {
                place_of(asked, at, true)?
            }
            // git itself changes its settings this way.
            Syscall::Move { from, .. } if asked.path(from)?.ends_with("config.lock") => {
                return Ok(None);
            }
            Syscall::Move { to, .. } => place_of(asked, to, false)?,
            // Where a name exists, the call removes it or fails.
            Syscall::Entry(at) if asked.path(at)?.symlink_metadata().is_err() => {
                place_of(asked, at, false)?
            }
            _ => return Ok(None),
        };
        if path
            .extension()
            .is_some_and(|extension| extension == "sample")
        {
            return Ok(None);
        }

        for place in path.ancestors().take(2) {
            let is_obeyed =
                place.ends_with("hooks") || (place == path && place.ends_with("config"));
            if is_obeyed
                && let Some(top) = place.parent()
                && REPOSITORY_SIGNS.iter().all(|sign| top.join(sign).exists())
                && !self.has_made(top)
            {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    fn has_made(&self, path: &Path) -> bool {
        let created = fs::symlink_metadata(path).and_then(|found| found.created());
        created.is_ok_and(|created| created >= self.command.prepared_at)
    }

    /// A raw writer's stream names files that no argument does, and nobody was shown them. It may not touch one.
    fn any_use(&self, deny: &Deny, asked: &Notification) -> io::Result<Option<String>> {
        let (named, follows) = match asked.call {
            Syscall::Open { at, .. } | Syscall::Truncate(at) => (vec![at], true),
            Syscall::Metadata {
                at, follow_link, ..
            } => (vec![at], follow_link),
            Syscall::Entry(at) => (vec![at], false),
            Syscall::Move { from, to, .. } => (vec![from, to], false),
            _ => return Ok(None),
        };

        for at in named {
            let path = place_of(asked, at, follows)?;
            if let Some(pattern) = self.denying(deny, &path) {
                return Ok(Some(format!(
                    "{}, which the deny pattern `{pattern}` covers",
                    path.display()
                )));
            }
        }
        self.exposure(deny, asked)
    }

    /// Any other writer may change or remove a denied file, since the operator was told. It may not open one up.
    fn exposure(&self, deny: &Deny, asked: &Notification) -> io::Result<Option<String>> {
        let found = match asked.call {
            Syscall::Move { from, to, .. } => {
                let from = place_of(asked, from, false)?;
                let uncovered = self.uncovered_by_move(deny, &from, &place_of(asked, to, false)?);
                uncovered.map(|path| ("giving another name to", path))
            }
            Syscall::Metadata {
                at,
                follow_link,
                change,
            } => {
                let path = place_of(asked, at, follow_link || at.path == 0)?;
                let is_opened_up =
                    self.denying(deny, &path).is_some() && self.widens(change, &path);
                is_opened_up.then_some(("widening access to", path))
            }
            // The write roots are readable whole, which would undo the grant of a tree around its denied names.
            Syscall::Open { at, flags }
                if self.command.run.copies_a_tree()
                    && flags & libc::O_ACCMODE != libc::O_WRONLY =>
            {
                let path = place_of(asked, at, true)?;
                (path.is_file() && self.denying(deny, &path).is_some()).then_some(("reading", path))
            }
            _ => None,
        };
        Ok(found.map(|(doing, path)| {
            format!(
                "{doing} {}, which the role keeps from the agent in whole or part",
                path.display()
            )
        }))
    }

    /// A denied file, at or under `from`, that would not be denied at its new place.
    fn uncovered_by_move(&self, deny: &Deny, from: &Path, to: &Path) -> Option<PathBuf> {
        let spared = &self.command.run.template.spared;
        let mut pending = vec![(from.to_path_buf(), to.to_path_buf())];

        while let Some((from, to)) = pending.pop() {
            if deny.covering(&to, spared).is_some() {
                continue;
            }
            if self.denying(deny, &from).is_some() || loses_its_view(deny, &from, &to) {
                return Some(from);
            }
            // A pattern of one name follows that name wherever its folder goes.
            if fs::symlink_metadata(&from).is_ok_and(|found| found.is_dir()) {
                for entry in os::read_dir(&from).into_iter().flatten().flatten() {
                    let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
                    let old = entry.path();
                    let new = to.join(entry.file_name());
                    if is_folder
                        || deny.naming(&old, spared).is_some()
                        || deny.syntax_of(&old) != deny.syntax_of(&new)
                    {
                        pending.push((old, new));
                    }
                }
            }
        }
        None
    }

    /// Whether a change lets someone at the file who could not get at it.
    fn widens(&self, change: Change, path: &Path) -> bool {
        let Ok(found) = fs::symlink_metadata(path) else {
            return false;
        };
        // A file that this command made, as tar does, has had no content but what the command gave it.
        if self.has_made(path) {
            return false;
        }

        match change {
            Change::Mode(mode) => mode & !found.mode() & 0o077 != 0,
            // The highest id stands for no change.
            Change::Owner(uid, gid) => {
                ![found.uid(), u32::MAX].contains(&uid) || ![found.gid(), u32::MAX].contains(&gid)
            }
            Change::Times(_) => false,
        }
    }

    fn denying<'d>(&self, deny: &'d Deny, path: &Path) -> Option<&'d str> {
        if self.may_write(path) {
            deny.covering(path, &self.command.run.template.spared)
        } else {
            None
        }
    }
}

/// Whether the file has secret values that would not be hidden under its new name.
fn loses_its_view(deny: &Deny, from: &Path, to: &Path) -> bool {
    let Some(syntax) = deny.syntax_of(from) else {
        return false;
    };
    if deny
        .syntax_of(to)
        .is_some_and(|new| new == syntax || new == Syntax::Environment)
    {
        return false;
    }

    let screen = Screen {
        deny,
        sight: Sight::Views,
        archives: Archives::Passed,
        is_late: &|| false,
    };
    let examine = || match open_plain_file(&os::open_path(None, from, os::Links::Keep)?)? {
        Some(file) => screen.examine(&file, from, Some(syntax)),
        None => Ok(Verdict::Whole),
    };
    match examine() {
        Ok(verdict) => !matches!(verdict, Verdict::Whole),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

fn place_of(asked: &Notification, at: At, follows: bool) -> io::Result<PathBuf> {
    let path = asked.path(at)?;
    // The C library changes a mode without following links by way of a descriptor's own entry.
    let names_descriptor = path.parent() == Some(Path::new(&format!("/proc/{}/fd", asked.thread)));
    Ok(if follows || names_descriptor {
        locate(None, &path).1
    } else {
        locate_link(None, &path)
    })
}
