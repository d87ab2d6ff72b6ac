//! Expanding a wildcard path as bash does. The caller lists each folder, so that it can be a remote one.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::core::line::Refusal;
use crate::os;

const MAX_MATCHES: usize = 10_000;
const MAX_EXAMINED: usize = 1_000_000;
const MAX_BYTES: usize = 8 << 20;

/// What all the globs of one line have used.
#[derive(Default)]
pub struct GlobBudget {
    examined: Cell<usize>,
    bytes: Cell<usize>,
}

pub struct Glob<'a> {
    pattern: &'a str,
    parts: std::iter::Enumerate<std::str::Split<'a, char>>,
    /// The part that names are being matched against.
    wild: &'a str,
    paths: Vec<OsString>,
    budget: &'a GlobBudget,
}

impl<'a> Glob<'a> {
    /// With `home`, the pattern starts with a `~` that stands for it.
    pub fn new(pattern: &'a str, home: Option<&Path>, budget: &'a GlobBudget) -> Self {
        let rest = &pattern[usize::from(home.is_some())..];
        Glob {
            pattern,
            parts: rest.split('/').enumerate(),
            wild: "",
            paths: vec![home.map(OsString::from).unwrap_or_default()],
            budget,
        }
    }

    /// The folders to list next, each with its final slash. An empty one is the current folder.
    pub fn next_folders(&mut self) -> Result<Option<Vec<OsString>>, Refusal> {
        while let Some((position, part)) = self.parts.next() {
            self.paths
                .iter_mut()
                .filter(|_| position > 0)
                .for_each(|path| path.push("/"));
            let Some(name) = literal(part) else {
                self.wild = part;
                return self
                    .spend(10 * self.paths.len(), 0)
                    .map(|()| Some(std::mem::take(&mut self.paths)));
            };
            // It would carry the names that were matched outside the roots back into them.
            if name == ".." && !self.wild.is_empty() {
                return Err(Refusal::new(self.pattern, "`..` cannot follow a wildcard")
                    .hint("the path without it"));
            }
            self.spend(0, (name.len() + 1) * self.paths.len())?;
            self.paths.iter_mut().for_each(|path| path.push(&name));
        }
        Ok(None)
    }

    /// Whether the names being matched end the path, and any will do.
    pub fn takes_every_name_last(&self) -> bool {
        self.wild == "*" && self.parts.clone().all(|(_, part)| part.is_empty())
    }

    /// Takes one name that is in one of those folders.
    pub fn offer(&mut self, folder: &OsStr, name: &OsStr) -> Result<(), Refusal> {
        let shows_hidden = self.wild.starts_with('.') || self.wild.starts_with("\\.");
        if (shows_hidden || !name.as_bytes().starts_with(b"."))
            && os::wildcard_matches(self.wild, name)
        {
            self.paths.push([folder, name].into_iter().collect());
            return self.spend(1, folder.len() + name.len());
        }
        self.spend(1, 0)
    }

    fn spend(&self, names: usize, bytes: usize) -> Result<(), Refusal> {
        let GlobBudget {
            examined,
            bytes: used,
        } = self.budget;
        examined.set(examined.get() + names);
        used.set(used.get() + bytes);
        if self.paths.len() > MAX_MATCHES || examined.get() > MAX_EXAMINED || used.get() > MAX_BYTES
        {
            let reason = format!(
                "a glob may match {MAX_MATCHES} paths, and a line's globs may examine {MAX_EXAMINED} names and give {MAX_BYTES} bytes"
            );
            return Err(
                Refusal::new(self.pattern, reason).hint("a narrower pattern, find, or grep -r")
            );
        }
        Ok(())
    }

    /// In byte order, and none starting with a dash. A fixed last part has not been looked up, so some may not exist.
    pub fn into_paths(mut self) -> Vec<OsString> {
        self.paths.sort();
        for path in self
            .paths
            .iter_mut()
            .filter(|path| path.as_bytes().starts_with(b"-"))
        {
            *path = Path::new(".").join(&path).into();
        }
        self.paths
    }
}

/// The name that a part of a pattern spells, if it has no wildcard.
fn literal(part: &str) -> Option<String> {
    let mut name = String::new();
    let mut chars = part.chars();
    while let Some(c) = chars.next() {
        match c {
            '*' | '?' | '[' => return None,
            '\\' => name.extend(chars.next()),
            c => name.push(c),
        }
    }
    Some(name)
}
