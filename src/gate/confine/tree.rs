//! Granting a tree around what must not be read whole.
//!
//! Landlock can only add rights. So a folder with nothing to keep back below it gets one rule, and
//! any other folder gets a rule for each of its harmless entries.
//!
//! Others may change the tree meanwhile. Each name is opened from its folder's descriptor, and no
//! link is followed, so the walk cannot be led out of it.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStringExt;
use std::panic::resume_unwind;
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
use crate::os::{self, Access, Shape};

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

#[derive(Clone, Copy, PartialEq)]
enum Finding {
    /// Nothing at or below it is kept back, so a rule further up may cover it.
    Harmless,
    /// No rule may cover all of it.
    KeptBack,
}

struct Entry {
    name: OsString,
    kind: Type,
    finding: Finding,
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
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let idle_threads = AtomicIsize::new(cores.min(MAX_THREADS) as isize - 1);
        Walk {
            screen,
            sandbox,
            access,
            spared,
            idle_threads,
        }
    }

    pub fn grant(&self, top: &File, real: &Path) -> io::Result<Kept> {
        let mut kept = Kept::default();
        let parent = Folder {
            fd: top.as_fd(),
            path: real,
            depth: 0,
        };

        // A shortage may have been met on another thread, and it is this one that must know.
        let finding = os::shortage::noting(self.folder(parent, Path::new("."), real, &mut kept))?;
        if finding == Finding::Harmless {
            self.sandbox.add_rule(top, Shape::Folder, self.access)?;
        }
        Ok(kept)
    }

    fn folder(
        &self,
        parent: Folder,
        name: &Path,
        path: &Path,
        kept: &mut Kept,
    ) -> io::Result<Finding> {
        self.screen.check_in_time()?;
        if parent.depth > MAX_DEPTH {
            return Ok(kept.withhold(path.into(), format!("over {MAX_DEPTH} folders deep")));
        }

        // What cannot be listed might hold a denied name, and the program cannot list it either.
        let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let Some(mut opened) = unless_gone(Dir::openat(parent.fd, name, flags, Mode::empty()))?
        else {
            return Ok(Finding::KeptBack);
        };
        let Ok(mut entries) = entries_of(&mut opened, path) else {
            return Ok(Finding::KeptBack);
        };

        let folder = Folder {
            fd: opened.as_fd(),
            path,
            depth: parent.depth + 1,
        };
        self.entries(folder, &mut entries, kept)?;
        if entries
            .iter()
            .all(|entry| entry.finding == Finding::Harmless)
        {
            return Ok(Finding::Harmless);
        }

        if self.access == Access::Read {
            for entry in &entries {
                if entry.finding == Finding::Harmless && entry.kind != Type::Symlink {
                    self.allow(folder, entry)?;
                }
            }
        }
        Ok(Finding::KeptBack)
    }

    /// Examines each entry, and hands half of those that are left to another thread whenever one
    /// is idle.
    fn entries(
        &self,
        folder: Folder,
        mut entries: &mut [Entry],
        kept: &mut Kept,
    ) -> io::Result<()> {
        let mut left: usize = entries.iter().map(Entry::weight).sum();

        loop {
            if left >= WORTH_A_THREAD && self.take_a_thread() {
                return self.in_two_threads(folder, entries, kept);
            }
            let Some((entry, rest)) = entries.split_first_mut() else {
                return Ok(());
            };

            entry.finding = self.entry(folder, entry, kept)?;
            left -= entry.weight();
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
            let own_result = half(own, kept);
            let their_result = helper.join().unwrap_or_else(|panic| resume_unwind(panic));
            own_result.and(their_result)
        });
        // Both halves counted themselves idle, and this thread now goes on.
        self.idle_threads.fetch_sub(1, Ordering::Relaxed);

        kept.withheld.append(&mut theirs.withheld);
        kept.viewed.append(&mut theirs.viewed);
        kept.links.append(&mut theirs.links);
        result
    }

    fn entry(&self, folder: Folder, entry: &Entry, kept: &mut Kept) -> io::Result<Finding> {
        let path = folder.path.join(&entry.name);
        let reads = self.access == Access::Read;

        if reads && let Some(pattern) = self.denying(&path, entry.kind) {
            return Ok(kept.withhold(path, format!("deny pattern `{pattern}`")));
        }

        match entry.kind {
            Type::Directory => self.folder(folder, Path::new(&entry.name), &path, kept),
            // Landlock judges what a link leads to, and not where the link is.
            Type::Symlink => {
                kept.links.push(path);
                Ok(Finding::Harmless)
            }
            // Reading one would take data from its own reader.
            Type::Fifo | Type::CharacterDevice if reads => {
                Ok(kept.withhold(path, "a named pipe or a device".into()))
            }
            Type::File if reads => self.file(folder, entry, path, kept),
            _ => Ok(Finding::Harmless),
        }
    }

    fn denying(&self, path: &Path, kind: Type) -> Option<&'a str> {
        if kind == Type::Directory {
            self.screen.deny.naming_folder(path, self.spared)
        } else {
            self.screen.deny.naming(path, self.spared)
        }
    }

    fn file(
        &self,
        folder: Folder,
        entry: &Entry,
        path: PathBuf,
        kept: &mut Kept,
    ) -> io::Result<Finding> {
        let syntax = self.screen.deny.syntax_of(&path);
        if !self.screen.examines(&path, syntax) {
            return Ok(Finding::Harmless);
        }

        let flags = OFlag::O_RDONLY
            | OFlag::O_NOFOLLOW
            | OFlag::O_NONBLOCK
            | OFlag::O_NOCTTY
            | OFlag::O_CLOEXEC;
        let Some(file) = unless_gone(openat(folder.fd, &*entry.name, flags, Mode::empty()))? else {
            // What the account cannot open, the program cannot either. A file of settings still
            // gets no rule, in case that changes.
            return match syntax {
                Some(_) => Ok(Finding::KeptBack),
                None => Ok(Finding::Harmless),
            };
        };

        Ok(match self.screen.examine(&file.into(), &path, syntax) {
            Ok(Verdict::Whole) => Finding::Harmless,
            Ok(Verdict::View(view)) => {
                kept.viewed.push((path, view.syntax));
                Finding::KeptBack
            }
            Ok(Verdict::Closed(closed)) => kept.withhold(path, closed.to_string()),
            Err(error) => kept.withhold(path, format!("it could not be examined: {error}")),
        })
    }

    fn allow(&self, folder: Folder, entry: &Entry) -> io::Result<()> {
        let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let Some(opened) = unless_gone(openat(folder.fd, &*entry.name, flags, Mode::empty()))?
        else {
            return Ok(());
        };
        let file = File::from(opened);

        if entry.kind == Type::Directory {
            return self.sandbox.add_rule(&file, Shape::Folder, self.access);
        }
        // A file that has since become a folder has not been walked.
        if Shape::of(&file)? == Shape::Folder {
            return Ok(());
        }
        self.sandbox.add_rule(&file, Shape::File, self.access)
    }
}

impl Kept {
    fn withhold(&mut self, path: PathBuf, why: String) -> Finding {
        self.withheld.push((path, why));
        Finding::KeptBack
    }
}

impl Entry {
    fn weight(&self) -> usize {
        if self.kind == Type::Directory {
            WORTH_A_THREAD / 2
        } else {
            1
        }
    }
}

/// Each is kept back until it has been examined.
fn entries_of(folder: &mut Dir, path: &Path) -> nix::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in folder.iter() {
        let entry = entry?;
        let name = OsString::from_vec(entry.file_name().to_bytes().into());
        if name == "." || name == ".." {
            continue;
        }

        let kind = entry
            .file_type()
            .unwrap_or_else(|| kind_of(&path.join(&name)));
        entries.push(Entry {
            name,
            kind,
            finding: Finding::KeptBack,
        });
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
