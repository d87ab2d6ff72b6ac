//! A command's opens for reading. The gate opens a file that Landlock has no rule for: as a view,
//! or whole once it has been screened. Of any other, it says if Landlock is about to deny it.
//!
//! The path comes from the command's memory, so it decides nothing. What is judged is the file
//! that the gate itself opened, and a call that is let go on meets Landlock.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use libc::{EACCES, O_CLOEXEC, O_DIRECTORY, O_NOFOLLOW, O_RDONLY};
use nix::unistd::AccessFlags;

use super::answer::Answer;
use super::denial::Denial;
use super::marked;
use crate::core::policy::PathUse;
use crate::core::policy::server::Kind;
use crate::core::secrets::Syntax;
use crate::gate::confine::command::Confined;
use crate::gate::confine::hiding::{Claim, Verdict, syntax_of};
use crate::gate::confine::reach::FileId;
use crate::gate::paths::{Located, account_may, locate, locate_link, open_if_regular};
use crate::os::{self, Access, At, Links, Notification, Reply};

/// The views that a command has been given.
#[derive(Default)]
pub struct Reads {
    view_bytes: u64,
    /// `tail -F` must find the same file each time it looks.
    last_view: Option<(Stamp, File)>,
}

/// A file, and the time of its last change.
#[derive(PartialEq)]
struct Stamp(FileId, i64, i64);

/// One call of a command's.
struct Open<'a> {
    command: &'a Confined<'a>,
    path: &'a Path,
    flags: i32,
    thread: i32,
}

/// What the guard makes of a file.
enum Guarded {
    /// It is not the guard's, and Landlock judges it.
    No,
    Allowed(Allowed),
    Refused(Denial),
    /// Its caller has been told why.
    Closed,
}

/// A file that the role lets the command read.
struct Allowed {
    file: File,
    real: PathBuf,
    syntax: Option<Syntax>,
}

impl Reads {
    pub fn open(
        &mut self,
        command: &Confined,
        asked: &Notification,
        at: At,
        flags: i32,
    ) -> io::Result<Answer> {
        let Ok(path) = asked.path(at) else {
            return Ok(Answer::CONTINUE);
        };
        let open = Open {
            command,
            path: &path,
            flags,
            thread: asked.thread,
        };

        if let Some(reply) = open.marked_folder()? {
            return Ok(Answer::Reply(reply));
        }

        match open.guarded()? {
            Guarded::Refused(denial) => return Ok(Answer::Refuse(denial)),
            Guarded::Closed => return Ok(Answer::fail(EACCES)),
            Guarded::Allowed(Allowed { file, real, syntax }) => {
                if let Some(opened) = open_if_regular(&file)? {
                    return self.give(&open, opened, real, syntax);
                }
            }
            Guarded::No => {}
        }

        match open.denial_by_landlock()? {
            Some(denial) => Ok(Answer::Noted(Reply::Continue, denial)),
            None => Ok(Answer::CONTINUE),
        }
    }

    fn give(
        &mut self,
        open: &Open,
        opened: File,
        real: PathBuf,
        syntax: Option<Syntax>,
    ) -> io::Result<Answer> {
        let command = open.command;
        let stamp = Stamp::of(&opened.metadata()?);
        if let Some((last, view)) = &self.last_view
            && *last == stamp
        {
            return Ok(Answer::give(File::open(os::fd_path(view))?, open.flags));
        }

        let view = match command.screen.examine(&opened, &real, syntax)? {
            Verdict::Whole => return Ok(Answer::give(opened, open.flags)),
            Verdict::View(view) => view,
            Verdict::Closed(closed) => {
                let why = closed.to_string();
                return Ok(Answer::Refuse(Denial::ReadingClosed { path: real, why }));
            }
        };

        // Views are held in memory for as long as the command keeps them open.
        self.view_bytes += view.shown.len() as u64;
        if self.view_bytes > command.scope.role().limits.memory {
            return Ok(Answer::Refuse(Denial::TooManyViews));
        }

        command.scope.viewed.add(real);
        let view = view.to_file()?;
        let given = File::open(os::fd_path(&view))?;
        self.last_view = Some((stamp, view));
        Ok(Answer::give(given, open.flags))
    }
}

impl Open<'_> {
    fn marked_folder(&self) -> io::Result<Option<Reply>> {
        let guard = &self.command.reach.guard;
        if self.flags & O_DIRECTORY == 0 || !guard.has_views_in_trees() {
            return Ok(None);
        }

        let links = if self.flags & O_NOFOLLOW == 0 {
            Links::Follow
        } else {
            Links::Keep
        };
        let close_on_exec = self.flags & O_CLOEXEC != 0;
        marked::open_folder(guard, self.thread, self.path, links, close_on_exec)
    }

    fn guarded(&self) -> io::Result<Guarded> {
        if let Some(successor) = self.successor() {
            return Ok(Guarded::Allowed(successor));
        }

        let guard = &self.command.reach.guard;
        let is_name_known = self
            .path
            .file_name()
            .is_some_and(|name| guard.knows_name(name));
        if !guard.has_areas() && !is_name_known {
            return Ok(Guarded::No);
        }
        let Located {
            file: Some(file),
            real: Some(real),
        } = locate(None, self.path)
        else {
            return Ok(Guarded::No);
        };

        let found = file.metadata()?;
        if Kind::of_mode(found.mode()) == Kind::Stream && guard.claim(&real).is_some() {
            return Ok(Guarded::Refused(Denial::ReadingStream(real)));
        }
        if !self.can_be_given(&found, &real) {
            return Ok(Guarded::No);
        }
        Ok(self.judge(file, real))
    }

    /// The file that has taken the name of one of the command's arguments, as a log's does when it
    /// is rotated. Landlock's rule is on the old file, so the gate judges the new one as it did
    /// the old.
    fn successor(&self) -> Option<Allowed> {
        let command = self.command;
        let typed = self
            .path
            .strip_prefix(self.own_entry().join("cwd"))
            .unwrap_or(self.path);
        let granted = command.reach.named.get(typed)?;
        if *granted == Some(FileId::of(&fs::metadata(self.path).ok()?)) {
            return None;
        }

        // The gate would open a process's entries with its own standing, and not the command's.
        let checked = command
            .scope
            .check(typed, PathUse::Read, command.spared())
            .ok()?;
        if checked.real.starts_with("/proc") {
            return None;
        }

        let syntax = syntax_of(&command.scope.bounds.deny, &checked.real, &checked.link);
        Some(Allowed {
            file: checked.file?,
            real: checked.real,
            syntax,
        })
    }

    fn can_be_given(&self, found: &Metadata, real: &Path) -> bool {
        if !found.is_file() || self.command.sandbox.programs.iter().any(|own| own == real) {
            return false;
        }
        if self.flags & O_NOFOLLOW != 0 && self.path.is_symlink() {
            return false;
        }
        FileId::of(found).is_at(real)
    }

    fn judge(&self, file: File, real: PathBuf) -> Guarded {
        let guard = &self.command.reach.guard;
        let bounds = self.command.scope.bounds;
        let spared = self.command.spared();

        let denying = match guard.claim(&real) {
            Some(Claim::Closed) => return Guarded::Closed,
            Some(Claim::Viewed(syntax)) => {
                return Guarded::Allowed(Allowed {
                    file,
                    real,
                    syntax: Some(syntax),
                });
            }
            Some(Claim::Within(area)) => bounds.deny.covering_below(area, &real, spared),
            None if guard.follows_links && bounds.holds(&real) && !real.starts_with("/proc") => {
                bounds.deny.covering(&real, spared)
            }
            None => return Guarded::No,
        };
        if let Some(pattern) = denying {
            let pattern = pattern.into();
            return Guarded::Refused(Denial::ReadingDenied {
                path: real,
                pattern,
            });
        }

        let link = if self.path.is_symlink() {
            locate_link(None, self.path)
        } else {
            None
        };
        let syntax = syntax_of(&bounds.deny, &real, link.as_ref().unwrap_or(&real));
        Guarded::Allowed(Allowed { file, real, syntax })
    }

    /// Only for a notice. None if Landlock will allow it, or the caller need not hear of it.
    fn denial_by_landlock(&self) -> io::Result<Option<Denial>> {
        let sandbox = &self.command.sandbox;
        if !sandbox.landlock().is_present() || self.is_granted_as_spelt() {
            return Ok(None);
        }
        let Ok(file) = os::open_path(None, self.path, Links::Follow) else {
            return Ok(None);
        };

        let real = os::real_path(&file)?;
        let is_folder = file.metadata()?.is_dir();
        let wanted = if is_folder {
            Access::List
        } else {
            Access::Read
        };
        if !self.is_withheld(&real, wanted) {
            return Ok(None);
        }

        // gzip, for one, tries to open its file's folder. Libraries look for settings with these
        // flags.
        if (is_folder && sandbox.grants_file_in(&real)) || self.flags == O_RDONLY | O_CLOEXEC {
            return Ok(Some(Denial::TryingToRead(real)));
        }
        Ok(Some(Denial::Reading(real)))
    }

    /// This spares most opens a look at where they lead.
    fn is_granted_as_spelt(&self) -> bool {
        let bytes = self.path.as_os_str().as_bytes();
        let is_own_entry = bytes.starts_with(b"/proc/") && self.path.starts_with(self.own_entry());
        let climbs = bytes.windows(2).any(|pair| pair == b"..");

        !is_own_entry && !climbs && self.command.sandbox.grants(self.path, Access::Read)
    }

    fn is_withheld(&self, real: &Path, wanted: Access) -> bool {
        // What is no path, such as a pipe, is not Landlock's to deny.
        if real.is_relative() || self.command.sandbox.grants(real, wanted) {
            return false;
        }

        // The gate's own entry stands for /proc/self, which each command is granted for itself.
        let gates_entry = format!("/proc/{}", std::process::id());
        if real.starts_with(self.own_entry()) || real.starts_with(gates_entry) {
            return false;
        }

        // find opens the folder that it starts in, only to come back to it.
        if self.command.reach.walks && self.path == self.own_entry().join("cwd") {
            return false;
        }

        // What the account could not do anyway is not withheld.
        account_may(real, AccessFlags::R_OK)
    }

    fn own_entry(&self) -> PathBuf {
        format!("/proc/{}", self.thread).into()
    }
}

impl Stamp {
    fn of(found: &Metadata) -> Stamp {
        Stamp(FileId::of(found), found.ctime(), found.ctime_nsec())
    }
}
