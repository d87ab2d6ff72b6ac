//! Opening a file for a command, where Landlock has no rule for it: as a view, or whole once it has been screened.
//!
//! The path comes from the command's memory, so it decides nothing. What is judged is the file that the gate itself
//! opened, and a call that is let go on meets Landlock.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use libc::EACCES;

use super::Watch;
use super::withheld::{Remedy, Weight};
use crate::core::policy::PathUse;
use crate::core::policy::server::Kind;
use crate::core::secrets::Syntax;
use crate::gate::hiding::{Claim, Verdict, syntax_of};
use crate::gate::paths::{check, locate, locate_link, open_plain_file};
use crate::gate::script::Shell;
use crate::os::{self, Reply};

/// The views that a command has been given.
#[derive(Default)]
pub(super) struct Views {
    bytes: u64,
    /// The last one, and its file's inode and time of change. `tail -F` must find the same file each time it looks.
    last: Option<((u64, u64, i64, i64), File)>,
}

/// A file that the role lets the command read.
struct Allowed {
    file: File,
    real: PathBuf,
    syntax: Option<Syntax>,
}

impl Watch<'_> {
    /// None if Landlock is to judge it.
    pub(super) fn open_guarded(
        &mut self,
        shell: &Shell,
        path: &Path,
        flags: i32,
        thread: i32,
    ) -> io::Result<Option<Reply>> {
        if let Some(successor) = self.successor(shell, path, thread) {
            return self.give(shell, successor, flags);
        }

        let guard = &self.command.reach.guard;
        if !guard.has_areas() && !path.file_name().is_some_and(|name| guard.knows_name(name)) {
            return Ok(None);
        }
        let (Some(file), real) = locate(None, path) else {
            return Ok(None);
        };
        let found = file.metadata()?;

        // Through /proc, a path can lead into another mount namespace, where the same name is another file.
        let is_here = fs::metadata(&real)
            .is_ok_and(|here| (here.dev(), here.ino()) == (found.dev(), found.ino()));
        let is_unfollowed = flags & libc::O_NOFOLLOW != 0 && path.is_symlink();
        if Kind::of_mode(found.mode()) == Kind::Stream && guard.claim(&real).is_some() {
            let what = format!("reading {}, a named pipe or a device", real.display());
            return Ok(Some(self.note(
                what,
                Remedy::Nothing,
                Weight::Always,
                EACCES,
            )));
        }
        if !found.is_file()
            || !is_here
            || is_unfollowed
            || self.command.sandbox.programs.contains(&real)
        {
            return Ok(None);
        }

        let roots = shell.roots();
        let spared = &self.command.run.template.spared;
        let denied = match guard.claim(&real) {
            Some(Claim::Closed) => return Ok(Some(Reply::Fail(EACCES))),
            Some(Claim::Viewed(syntax)) => {
                return self.give(
                    shell,
                    Allowed {
                        file,
                        real,
                        syntax: Some(syntax),
                    },
                    flags,
                );
            }
            Some(Claim::Within(area)) => roots.deny.covering_below(area, &real, spared),
            None if guard.follows_links && roots.holds(&real) && !real.starts_with("/proc") => {
                roots.deny.covering(&real, spared)
            }
            None => return Ok(None),
        };
        if let Some(pattern) = denied {
            let what = format!(
                "reading {}, which the deny pattern `{pattern}` covers",
                real.display()
            );
            return Ok(Some(self.deny(
                &what,
                Remedy::Setting("deny_except in the role"),
                EACCES,
            )));
        }

        let link = if path.is_symlink() {
            locate_link(None, path)
        } else {
            real.clone()
        };
        let syntax = syntax_of(&roots.deny, &real, &link);
        self.give(shell, Allowed { file, real, syntax }, flags)
    }

    /// The file that has taken the name of one of the command's arguments, as a log's does when it is rotated.
    /// Landlock's rule is on the old file, so the gate judges the new one as it did the old.
    fn successor(&self, shell: &Shell, path: &Path, thread: i32) -> Option<Allowed> {
        let typed = path
            .strip_prefix(format!("/proc/{thread}/cwd"))
            .unwrap_or(path);
        let granted = self.command.reach.named.get(typed)?;
        let now = fs::metadata(path).ok()?;
        if *granted == Some((now.dev(), now.ino())) {
            return None;
        }

        let checked = check(
            shell.roots(),
            &shell.cwd,
            typed,
            PathUse::Read,
            &self.command.run.template.spared,
        )
        .ok()?;
        if checked.real.starts_with("/proc") {
            return None;
        }
        let syntax = syntax_of(&shell.roots().deny, &checked.real, &checked.link);
        Some(Allowed {
            file: checked.file?,
            real: checked.real,
            syntax,
        })
    }

    fn give(&mut self, shell: &Shell, allowed: Allowed, flags: i32) -> io::Result<Option<Reply>> {
        let Allowed { file, real, syntax } = allowed;
        let Some(opened) = open_plain_file(&file)? else {
            return Ok(None);
        };
        let reply = |file: File| {
            Ok(Some(Reply::Give {
                file: file.into(),
                close_on_exec: flags & libc::O_CLOEXEC != 0,
            }))
        };

        let found = opened.metadata()?;
        let stamp = (found.dev(), found.ino(), found.ctime(), found.ctime_nsec());
        if let Some((last, view)) = &self.views.last
            && *last == stamp
        {
            return reply(File::open(os::fd_path(view))?);
        }

        let is_late = shell.lateness();
        let screen = shell.screen(self.command.sight, self.command.archives, &is_late);
        let view = match screen.examine(&opened, &real, syntax)? {
            Verdict::Whole => return reply(opened),
            Verdict::View(view) => view,
            Verdict::Closed(closed) => {
                let what = format!("reading {}, as {closed}", real.display());
                return Ok(Some(self.note(
                    what,
                    Remedy::Nothing,
                    Weight::Always,
                    EACCES,
                )));
            }
        };

        // Views are held in memory for as long as the command keeps them open.
        self.views.bytes += view.shown.len() as u64;
        if self.views.bytes > shell.permit.role().limits.memory {
            return Ok(Some(self.deny(
                "more views of files",
                Remedy::Setting("max_memory in the role"),
                libc::ENOMEM,
            )));
        }

        shell.note_view(real);
        let view = view.to_file()?;
        let given = File::open(os::fd_path(&view))?;
        self.views.last = Some((stamp, view));
        reply(given)
    }
}
