//! Holding a writer to `deny`, which Landlock cannot do inside a write root.
//!
//! These checks read a path from the command's memory and then let the call go on. That is sound
//! for a program such as tar or rsync, whose input is the caller's and whose code is not. A writer
//! that runs the caller's own code can read whatever is under the write roots in any case.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use libc::{O_ACCMODE, O_CREAT, O_WRONLY};

use super::denial::{Denial, Exposure};
use super::ruling::links_of_change;
use super::writes::links_for;
use crate::core::policy::Deny;
use crate::core::policy::server::REPOSITORY_SIGNS;
use crate::gate::confine::command::Confined;
use crate::gate::confine::hiding::{Screen, Verdict, keeps_its_view};
use crate::gate::paths::{place_of, readable_entries};
use crate::os::{At, Change, Links, Notification, Syscall};

/// For `chown`, the highest id stands for no change.
const SAME_ID: u32 = u32::MAX;

/// One call of a writer's.
struct WritersCall<'a> {
    command: &'a Confined<'a>,
    deny: &'a Deny,
    asked: &'a Notification,
}

/// Why the call must fail, if it must.
pub fn find(command: &Confined, asked: &Notification) -> io::Result<Option<Denial>> {
    let call = WritersCall {
        command,
        deny: &command.scope.bounds.deny,
        asked,
    };

    if let Some(place) = call.place_written()?
        && call.tells_git_what_to_run(&place)
    {
        return Ok(Some(Denial::PlantingInRepository(place)));
    }

    // A raw writer's stream names files that no argument does, and nobody was shown them. It may
    // not touch a denied one.
    if command.run.template.raw
        && let Some(denial) = call.any_use()?
    {
        return Ok(Some(denial));
    }

    // Any other writer may change or remove a denied file, since the operator was told. It may not
    // open one up.
    match asked.call {
        Syscall::Move { from, to, .. } => call.exposure_by_move(from, to),
        Syscall::Metadata {
            at,
            follow_link,
            change,
        } => call.exposure_by_change(at, links_of_change(at, follow_link), change),
        Syscall::Open { at, flags } if flags & O_ACCMODE != O_WRONLY => call.exposure_by_copy(at),
        _ => Ok(None),
    }
}

impl WritersCall<'_> {
    /// The file that the call would make or change, if any.
    fn place_written(&self) -> io::Result<Option<PathBuf>> {
        let asked = self.asked;
        match asked.call {
            Syscall::Open { at, flags } if flags & (O_ACCMODE | O_CREAT) != 0 => {
                self.place(at, Links::Follow)
            }
            // git itself changes its settings this way.
            Syscall::Move { from, .. } if asked.path(from)?.ends_with("config.lock") => Ok(None),
            Syscall::Move { to, .. } => self.place(to, Links::Keep),
            // Where a name exists, the call removes it or fails.
            Syscall::Entry(at) if asked.path(at)?.symlink_metadata().is_err() => {
                self.place(at, Links::Keep)
            }
            _ => Ok(None),
        }
    }

    /// Whether it is a hook, or the settings, of a repository that was there before.
    fn tells_git_what_to_run(&self, path: &Path) -> bool {
        if path.extension().is_some_and(|ending| ending == "sample") {
            return false;
        }
        let Some(folder) = path.parent() else {
            return false;
        };

        if (path.ends_with("hooks") || path.ends_with("config")) && self.is_old_repository(folder) {
            return true;
        }
        folder.ends_with("hooks")
            && folder
                .parent()
                .is_some_and(|top| self.is_old_repository(top))
    }

    fn is_old_repository(&self, top: &Path) -> bool {
        REPOSITORY_SIGNS.iter().all(|sign| top.join(sign).exists()) && !self.has_made(top)
    }

    fn any_use(&self) -> io::Result<Option<Denial>> {
        let (named, links) = match self.asked.call {
            Syscall::Open { at, .. } | Syscall::Truncate(at) => (vec![at], Links::Follow),
            Syscall::Metadata {
                at,
                follow_link: true,
                ..
            } => (vec![at], Links::Follow),
            Syscall::Metadata { at, .. } | Syscall::Entry(at) => (vec![at], Links::Keep),
            Syscall::Move { from, to, .. } => (vec![from, to], Links::Keep),
            _ => return Ok(None),
        };

        for at in named {
            if let Some(path) = self.place(at, links)?
                && let Some(pattern) = self.denying(&path)
            {
                let pattern = pattern.into();
                return Ok(Some(Denial::TouchingDenied { path, pattern }));
            }
        }
        Ok(None)
    }

    fn exposure_by_move(&self, from: At, to: At) -> io::Result<Option<Denial>> {
        let from = self.place(from, Links::Keep)?;
        let to = self.place(to, Links::Keep)?;
        let Some(from) = from else {
            return Ok(None);
        };

        let uncovered = self.uncovered_by_move(from, to);
        Ok(uncovered.map(|path| Denial::Exposing(Exposure::Renaming, path)))
    }

    /// A denied file, at or under `from`, that would not be denied at its new place. A place that
    /// cannot be told is taken to hide nothing.
    fn uncovered_by_move(&self, from: PathBuf, to: Option<PathBuf>) -> Option<PathBuf> {
        let spared = self.command.spared();
        let mut pending = vec![(from, to)];

        while let Some((from, to)) = pending.pop() {
            let to = to.as_deref();
            if to.is_some_and(|to| self.deny.covering(to, spared).is_some()) {
                continue;
            }
            if self.denying(&from).is_some() || self.loses_its_view(&from, to) {
                return Some(from);
            }
            if !fs::symlink_metadata(&from).is_ok_and(|found| found.is_dir()) {
                continue;
            }

            for entry in readable_entries(&from) {
                let old = entry.path();
                let new = to.map(|to| to.join(entry.file_name()));
                let new_syntax = new.as_ref().and_then(|new| self.deny.syntax_of(new));

                let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
                if is_folder
                    || self.deny.naming(&old, spared).is_some()
                    || self.deny.syntax_of(&old) != new_syntax
                {
                    pending.push((old, new));
                }
            }
        }
        None
    }

    /// Whether the file has secret values that would not be hidden under its new name.
    fn loses_its_view(&self, from: &Path, to: Option<&Path>) -> bool {
        let Some(syntax) = self.deny.syntax_of(from) else {
            return false;
        };
        if to.is_some_and(|to| keeps_its_view(self.deny, to, syntax)) {
            return false;
        }

        // A writer that has been told to stop may still be cleaning up.
        let screen = Screen {
            deadline: None,
            ..self.command.screen.for_writer()
        };
        match screen.examine_at(from, Links::Keep, syntax) {
            Ok(Verdict::Whole) => false,
            Ok(Verdict::View(_) | Verdict::Closed(_)) => true,
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        }
    }

    fn exposure_by_change(
        &self,
        at: At,
        links: Links,
        change: Change,
    ) -> io::Result<Option<Denial>> {
        if let Some(path) = self.place(at, links)?
            && self.denying(&path).is_some()
            && self.widens(change, &path)
        {
            return Ok(Some(Denial::Exposing(Exposure::Widening, path)));
        }
        Ok(None)
    }

    /// Whether a change lets someone at the file who could not get at it.
    fn widens(&self, change: Change, path: &Path) -> bool {
        let Ok(found) = fs::symlink_metadata(path) else {
            return false;
        };
        // A file that this command made, as tar does, has had no content but what the command gave
        // it.
        if self.has_made(path) {
            return false;
        }

        match change {
            Change::Mode(mode) => mode & !found.mode() & 0o077 != 0,
            Change::Owner(uid, gid) => {
                let changes_user = uid != SAME_ID && uid != found.uid();
                let changes_group = gid != SAME_ID && gid != found.gid();
                changes_user || changes_group
            }
            Change::Times(_) => false,
        }
    }

    /// The write roots are readable whole, which would undo the grant of a tree around its denied
    /// names.
    fn exposure_by_copy(&self, at: At) -> io::Result<Option<Denial>> {
        if self.command.run.copies_a_tree()
            && let Some(path) = self.place(at, Links::Follow)?
            && path.is_file()
            && self.denying(&path).is_some()
        {
            return Ok(Some(Denial::Exposing(Exposure::Reading, path)));
        }
        Ok(None)
    }

    /// None if it cannot be told, and so is under no write root.
    fn place(&self, at: At, links: Links) -> io::Result<Option<PathBuf>> {
        let path = self.asked.path(at)?;
        Ok(place_of(&path, links_for(self.asked, &path, links)))
    }

    /// Outside the folders that the command may write, Landlock has the say.
    fn denying(&self, path: &Path) -> Option<&str> {
        if !self.command.may_write(path) {
            return None;
        }
        self.deny.covering(path, self.command.spared())
    }

    fn has_made(&self, path: &Path) -> bool {
        let created = fs::symlink_metadata(path).and_then(|found| found.created());
        created.is_ok_and(|created| created >= self.command.confined_at)
    }
}
