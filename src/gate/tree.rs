//! Granting a tree around what must not be read whole.
//!
//! Landlock can only add rights. So a folder with nothing to keep back below it gets one rule, and any other folder
//! gets a rule for each of its harmless entries.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicIsize, Ordering};
use std::thread;

use nix::dir::{Dir, Type};
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

use super::hiding::{Screen, Verdict};
use super::sandbox::Sandbox;
use crate::core::policy::Spared;
use crate::core::secrets::Syntax;
use crate::os::{self, Access};

const MAX_DEPTH: usize = 200;
const MAX_THREADS: usize = 4;
/// Fewer entries than this are not worth a thread, with a folder counted as half of it.
const WORTH_A_THREAD: usize = 64;

pub struct Walk<'a> {
    screen: Screen<'a>,
    sandbox: &'a Sandbox,
    /// `List` or `Read`.
    access: Access,
    spared: &'a Spared,
    idle_threads: AtomicIsize,
}

/// What a walk found that its rules do not grant.
#[derive(Default)]
pub struct Kept {
    /// What the program will find closed, and why.
    pub withheld: Vec<(PathBuf, String)>,
    pub viewed: Vec<(PathBuf, Syntax)>,
    pub links: Vec<PathBuf>,
}

struct Entry {
    name: OsString,
    kind: Type,
    /// Nothing at or below it is kept back.
    is_clean: bool,
}

/// A folder that is being walked.
#[derive(Clone, Copy)]
struct Folder<'a> {
    fd: BorrowedFd<'a>,
    path: &'a Path,
    depth: usize,
}

impl<'a> Walk<'a> {
    pub fn new(
        screen: Screen<'a>,
        sandbox: &'a Sandbox,
        access: Access,
        spared: &'a Spared,
    ) -> Self {
        let threads = thread::available_parallelism()
            .map_or(1, usize::from)
            .min(MAX_THREADS);
        Walk {
            screen,
            sandbox,
            access,
            spared,
            idle_threads: AtomicIsize::new(threads as isize - 1),
        }
    }

    pub fn grant(&self, top: &File, real: &Path) -> io::Result<Kept> {
        let mut kept = Kept::default();
        let parent = Folder {
            fd: top.as_fd(),
            path: real,
            depth: 0,
        };

        if os::shortage::noting(self.folder(parent, Path::new("."), real, &mut kept))? {
            self.sandbox.allow_file(top, true, self.access)?;
        }
        Ok(kept)
    }

    /// True if nothing below is kept back, which leaves the rule to a folder further up.
    fn folder(
        &self,
        parent: Folder,
        name: &Path,
        path: &Path,
        kept: &mut Kept,
    ) -> io::Result<bool> {
        if (self.screen.is_late)() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        if parent.depth > MAX_DEPTH {
            kept.withheld
                .push((path.into(), format!("over {MAX_DEPTH} folders deep")));
            return Ok(false);
        }

        // What cannot be listed might hold a denied name, and the program cannot list it either.
        let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let Some(mut opened) = unless_gone(Dir::openat(parent.fd, name, flags, Mode::empty()))?
        else {
            return Ok(false);
        };
        let Ok(mut entries) = entries_of(&mut opened, path) else {
            return Ok(false);
        };

        let folder = Folder {
            fd: opened.as_fd(),
            path,
            depth: parent.depth + 1,
        };
        self.entries(folder, &mut entries, kept)?;

        let is_clean = entries.iter().all(|entry| entry.is_clean);
        if !is_clean && self.access == Access::Read {
            for entry in entries
                .iter()
                .filter(|entry| entry.is_clean && entry.kind != Type::Symlink)
            {
                self.allow(folder, entry)?;
            }
        }
        Ok(is_clean)
    }

    /// Examines each entry, and hands half of those that are left to another thread whenever one is idle.
    fn entries(
        &self,
        folder: Folder,
        mut entries: &mut [Entry],
        kept: &mut Kept,
    ) -> io::Result<()> {
        let weight = |entry: &Entry| {
            if entry.kind == Type::Directory {
                WORTH_A_THREAD / 2
            } else {
                1
            }
        };
        let mut left: usize = entries.iter().map(weight).sum();

        loop {
            if left >= WORTH_A_THREAD && self.take_a_thread() {
                return self.in_two_threads(folder, entries, kept);
            }
            let Some((entry, rest)) = entries.split_first_mut() else {
                return Ok(());
            };

            entry.is_clean = self.entry(folder, entry, kept)?;
            left -= weight(entry);
            entries = rest;
        }
    }

    fn take_a_thread(&self) -> bool {
        let take = |idle: isize| (idle > 0).then_some(idle - 1);
        self.idle_threads
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, take)
            .is_ok()
    }

    /// A new thread starts with this one's rights.
    fn in_two_threads(
        &self,
        folder: Folder,
        entries: &mut [Entry],
        kept: &mut Kept,
    ) -> io::Result<()> {
        let (own, others) = entries.split_at_mut(entries.len() / 2);
        let half = |entries: &mut [Entry], kept: &mut Kept| {
            let result = self.entries(folder, entries, kept);
            self.idle_threads.fetch_add(1, Ordering::Relaxed);
            result
        };

        let mut theirs = Kept::default();
        let result = thread::scope(|scope| {
            let helper =
                thread::Builder::new().spawn_scoped(scope, || half(others, &mut theirs))?;
            let result = half(own, kept);
            result.and(
                helper
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            )
        });
        self.idle_threads.fetch_sub(1, Ordering::Relaxed);

        kept.withheld.append(&mut theirs.withheld);
        kept.viewed.append(&mut theirs.viewed);
        kept.links.append(&mut theirs.links);
        result
    }

    /// True if it is clean.
    fn entry(&self, folder: Folder, entry: &Entry, kept: &mut Kept) -> io::Result<bool> {
        let path = folder.path.join(&entry.name);
        let deny = self.screen.deny;

        let denied = match entry.kind {
            _ if self.access == Access::List => None,
            Type::Directory => deny.naming_folder(&path, self.spared),
            _ => deny.naming(&path, self.spared),
        };
        if let Some(pattern) = denied {
            kept.withheld
                .push((path, format!("deny pattern `{pattern}`")));
            return Ok(false);
        }

        match entry.kind {
            Type::Directory => self.folder(folder, Path::new(&entry.name), &path, kept),
            Type::Symlink => {
                kept.links.push(path);
                Ok(true)
            }
            // Reading one would take data from its own reader.
            Type::Fifo | Type::CharacterDevice if self.access == Access::Read => {
                kept.withheld
                    .push((path, "a named pipe or a device".into()));
                Ok(false)
            }
            Type::File if self.access == Access::Read => self.file(folder, entry, path, kept),
            _ => Ok(true),
        }
    }

    fn file(
        &self,
        folder: Folder,
        entry: &Entry,
        path: PathBuf,
        kept: &mut Kept,
    ) -> io::Result<bool> {
        let syntax = self.screen.deny.syntax_of(&path);
        if !self.screen.examines(&path, syntax) {
            return Ok(true);
        }

        // What the account cannot open, the program cannot either.
        let flags = OFlag::O_RDONLY
            | OFlag::O_NOFOLLOW
            | OFlag::O_NONBLOCK
            | OFlag::O_NOCTTY
            | OFlag::O_CLOEXEC;
        let Some(file) = unless_gone(openat(folder.fd, &*entry.name, flags, Mode::empty()))? else {
            return Ok(syntax.is_none());
        };

        match self.screen.examine(&file.into(), &path, syntax) {
            Ok(Verdict::Whole) => return Ok(true),
            Ok(Verdict::View(view)) => kept.viewed.push((path, view.syntax)),
            Ok(Verdict::Closed(closed)) => kept.withheld.push((path, closed.to_string())),
            Err(error) => kept
                .withheld
                .push((path, format!("it could not be examined: {error}"))),
        }
        Ok(false)
    }

    fn allow(&self, folder: Folder, entry: &Entry) -> io::Result<()> {
        let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let Some(file) =
            unless_gone(openat(folder.fd, &*entry.name, flags, Mode::empty()))?.map(File::from)
        else {
            return Ok(());
        };

        // A file that has since become a folder has not been walked.
        let is_folder = entry.kind == Type::Directory;
        if is_folder || !file.metadata()?.is_dir() {
            self.sandbox.allow_file(&file, is_folder, self.access)?;
        }
        Ok(())
    }
}

fn entries_of(folder: &mut Dir, path: &Path) -> nix::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in folder.iter() {
        let entry = entry?;
        let name = OsString::from_vec(entry.file_name().to_bytes().into());
        if name != "." && name != ".." {
            let kind = entry
                .file_type()
                .unwrap_or_else(|| kind_of(&path.join(&name)));
            entries.push(Entry {
                name,
                kind,
                is_clean: false,
            });
        }
    }
    Ok(entries)
}

/// For file systems whose listings give no types.
fn kind_of(path: &Path) -> Type {
    match path.symlink_metadata().map(|found| found.file_type()) {
        Ok(kind) if kind.is_dir() => Type::Directory,
        Ok(kind) if kind.is_symlink() => Type::Symlink,
        Ok(kind) if !kind.is_file() => Type::Fifo,
        _ => Type::File,
    }
}

/// None if it is gone, or closed to the account. Only a shortage of descriptors ends the walk.
fn unless_gone<T>(opened: nix::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(error @ (nix::Error::EMFILE | nix::Error::ENFILE)) => Err(error.into()),
        opened => Ok(opened.ok()),
    }
}
