//! Expanding a wildcard path as bash does. The caller lists each folder, so that it can be a remote one.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::line::Refusal;
use crate::sys;

const MAX_MATCHES: usize = 10_000;
const MAX_EXAMINED: usize = 1_000_000;

pub struct Glob<'a> {
    pattern: &'a str,
    parts: std::iter::Enumerate<std::str::Split<'a, char>>,
    /// The part that names are being matched against.
    wild: &'a str,
    paths: Vec<OsString>,
    examined: usize,
}

impl<'a> Glob<'a> {
    /// With `home`, the pattern starts with a `~` that stands for it.
    pub fn new(pattern: &'a str, home: Option<&Path>) -> Self {
        let rest = &pattern[usize::from(home.is_some())..];
        Glob {
            pattern,
            parts: rest.split('/').enumerate(),
            wild: "",
            paths: vec![home.map(OsString::from).unwrap_or_default()],
            examined: 0,
        }
    }

    /// The folders to list next, each with its final slash. An empty one is the current folder.
    pub fn next_folders(&mut self) -> Option<Vec<OsString>> {
        for (position, part) in self.parts.by_ref() {
            self.paths.iter_mut().filter(|_| position > 0).for_each(|path| path.push("/"));
            let Some(name) = literal(part) else {
                self.wild = part;
                return Some(std::mem::take(&mut self.paths));
            };
            self.paths.iter_mut().for_each(|path| path.push(&name));
        }
        None
    }

    /// Takes one name that is in one of those folders.
    pub fn offer(&mut self, folder: &OsStr, name: &OsStr) -> Result<(), Refusal> {
        let shows_hidden = self.wild.starts_with('.') || self.wild.starts_with("\\.");
        if (shows_hidden || !name.as_bytes().starts_with(b".")) && sys::wildcard_matches(self.wild, name) {
            self.paths.push([folder, name].into_iter().collect());
        }
        self.examined += 1;
        if self.paths.len() > MAX_MATCHES || self.examined > MAX_EXAMINED {
            let reason = format!("a glob may match {MAX_MATCHES} paths, out of {MAX_EXAMINED} names");
            return Err(Refusal::new(self.pattern, reason).hint("a narrower pattern, find, or grep -r"));
        }
        Ok(())
    }

    /// In byte order, and none starting with a dash. A fixed last part has not been looked up, so some may not exist.
    pub fn into_paths(mut self) -> Vec<OsString> {
        self.paths.sort();
        for path in self.paths.iter_mut().filter(|path| path.as_bytes().starts_with(b"-")) {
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
