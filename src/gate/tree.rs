//! Granting a tree around its denied names.
//!
//! Landlock can only add rights. So a folder with nothing denied below it gets one rule, and any other folder gets a
//! rule for each of its harmless entries.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::dir::{Dir, Type};
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

use super::paths::locate;
use super::sandbox::Sandbox;
use crate::policy::server::Kind;
use crate::policy::{Bounds, is_public};
use crate::sys::{self, Access};

const MAX_DEPTH: usize = 200;

pub struct Walk<'a> {
    pub roots: &'a Bounds<'a>,
    pub sandbox: &'a mut Sandbox,
    /// `List` or `Read`.
    pub access: Access,
    pub sees: &'a [String],
    pub follow_links: bool,
    /// True once the call should stop.
    pub is_late: &'a dyn Fn() -> bool,
    /// What the program will find closed, and why.
    pub withheld: Vec<String>,
}

impl Walk<'_> {
    pub fn grant(&mut self, top: File, real: PathBuf) -> io::Result<()> {
        let mut pending = vec![(top, real)];
        let mut links = Vec::new();
        while let Some((file, mut real)) = pending.pop() {
            let is_folder = file.metadata()?.is_dir();
            if is_folder {
                self.sandbox.allow_file(&file, true, Access::List)?;
            }
            let is_plain = self.access == Access::List && !self.follow_links;
            if !is_folder || is_plain || self.folder(&file, Path::new("."), &mut real, &mut links, 0)? {
                self.sandbox.allow_file(&file, is_folder, self.access)?;
            }
            self.sandbox.note(real, self.access);
            while pending.is_empty()
                && let Some(link) = links.pop()
            {
                pending.extend(self.target_of(&link));
            }
        }
        Ok(())
    }

    /// True if nothing below is denied, which leaves the rule to a folder further up.
    fn folder(
        &mut self,
        parent: &impl AsFd,
        name: &Path,
        path: &mut PathBuf,
        links: &mut Vec<PathBuf>,
        depth: usize,
    ) -> io::Result<bool> {
        if (self.is_late)() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        if depth > MAX_DEPTH {
            self.withheld.push(format!("{} (over {MAX_DEPTH} folders deep)", path.display()));
            return Ok(false);
        }
        let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        // What cannot be listed might hold a denied name, and the program cannot list it either.
        let Ok(mut folder) = sys::shortage::noting(Dir::openat(parent, name, flags, Mode::empty())) else {
            return Ok(false);
        };
        let entries =
            folder.iter().map(|entry| entry.map(|entry| (CString::from(entry.file_name()), entry.file_type())));
        let Ok(entries) = entries.collect::<Result<Vec<_>, _>>() else { return Ok(false) };
        let (mut harmless, mut is_clean) = (Vec::new(), true);
        for (name, kind) in &entries {
            let name = Path::new(OsStr::from_bytes(name.to_bytes()));
            if name.as_os_str() == "." || name.as_os_str() == ".." {
                continue;
            }
            path.push(name);
            let denied = (self.access == Access::Read).then(|| self.roots.deny.naming(path, self.sees)).flatten();
            let kind = kind.or_else(|| kind_of(path));
            match (denied, kind) {
                (Some(pattern), _) => {
                    self.withheld.push(format!("{} (deny pattern `{pattern}`)", path.display()));
                    is_clean = false;
                }
                // Reading one would take data from its own reader.
                (_, Some(Type::Fifo | Type::CharacterDevice)) if self.access == Access::Read => {
                    self.withheld.push(format!("{} (a named pipe or a device)", path.display()));
                    is_clean = false;
                }
                (_, Some(Type::Symlink)) => links.extend(self.follow_links.then(|| path.clone())),
                (_, Some(Type::Directory)) if !self.folder(&folder, name, path, links, depth + 1)? => is_clean = false,
                (_, kind) => harmless.push((name, kind == Some(Type::Directory))),
            }
            path.pop();
        }
        if !is_clean && self.access == Access::Read {
            for (name, is_folder) in harmless {
                let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
                let Ok(file) = sys::shortage::noting(openat(&folder, name, flags, Mode::empty())).map(File::from)
                else {
                    continue;
                };
                // A file that has since become a folder has not been walked.
                if is_folder || !file.metadata()?.is_dir() {
                    self.sandbox.allow_file(&file, is_folder, self.access)?;
                }
            }
        }
        Ok(is_clean)
    }

    /// A link's target, if the role allows it and it is not granted yet.
    fn target_of(&mut self, link: &Path) -> Option<(File, PathBuf)> {
        let (file, real) = locate(None, link);
        let file =
            file.filter(|file| self.access == Access::Read || file.metadata().is_ok_and(|found| found.is_dir()))?;
        let is_stream =
            file.metadata().is_ok_and(|found| Kind::of_mode(found.mode()) == Kind::Stream) && !is_public(&real);
        let why = match self.roots.deny.covering(&real, self.sees).filter(|_| self.access == Access::Read) {
            _ if !self.roots.holds(&real) => "a link that leaves the roots".into(),
            _ if is_stream => "a link to a named pipe or a device".into(),
            Some(pattern) => format!("a link to what the deny pattern `{pattern}` covers"),
            None => return (!self.sandbox.grants(&real, self.access)).then_some((file, real)),
        };
        self.withheld.push(format!("{} ({why})", link.display()));
        None
    }
}

/// For file systems whose listings give no types.
fn kind_of(path: &Path) -> Option<Type> {
    let found = sys::open_path(None, path, false).and_then(|file| file.metadata()).ok()?;
    Some(match found.file_type() {
        kind if kind.is_dir() => Type::Directory,
        kind if kind.is_symlink() => Type::Symlink,
        _ => Type::File,
    })
}
