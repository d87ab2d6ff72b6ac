//! Expanding a wildcard path as bash does. The caller lists each folder, so that it can be a remote
//! one.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::iter::Enumerate;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::str::Split;

use crate::core::line::Refusal;
use crate::os::wildcard_matches;

const MAX_MATCHES: usize = 10_000;
const MAX_EXAMINED: usize = 1_000_000;
const MAX_BYTES: usize = 8 << 20;
/// Listing a folder counts as examining this many names.
const COST_OF_A_FOLDER: usize = 10;

/// What all the globs of one line have used. They are expanded outside any sandbox's limits.
#[derive(Default)]
pub struct GlobBudget {
    examined: Cell<usize>,
    bytes: Cell<usize>,
}

pub struct Glob<'a> {
    pattern: &'a str,
    parts: Enumerate<Split<'a, char>>,
    /// The part that names are being matched against. Empty before the first wildcard.
    wild: &'a str,
    paths: Vec<OsString>,
    budget: &'a GlobBudget,
}

impl<'a> Glob<'a> {
    /// With `home`, the pattern starts with a `~` that stands for it.
    pub fn new(pattern: &'a str, home: Option<&Path>, budget: &'a GlobBudget) -> Self {
        let (start, rest) = match home {
            Some(home) => (home.into(), &pattern[1..]),
            None => (OsString::new(), pattern),
        };
        Glob {
            pattern,
            parts: rest.split('/').enumerate(),
            wild: "",
            paths: vec![start],
            budget,
        }
    }

    /// The folders to list next, each with its final slash. An empty one is the current folder.
    pub fn next_folders(&mut self) -> Result<Option<Vec<OsString>>, Refusal> {
        while let Some((position, part)) = self.parts.next() {
            if position > 0 {
                self.append("/");
            }

            let Some(name) = literal(part) else {
                self.wild = part;
                self.spend(COST_OF_A_FOLDER * self.paths.len(), 0)?;
                return Ok(Some(std::mem::take(&mut self.paths)));
            };

            // It would carry the names that were matched outside the roots back into them.
            if name == ".." && !self.wild.is_empty() {
                let refusal = Refusal::new(self.pattern, "`..` cannot follow a wildcard");
                return Err(refusal.hint("the path without it"));
            }
            self.spend(0, (name.len() + 1) * self.paths.len())?;
            self.append(&name);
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
        let is_hidden = name.as_bytes().starts_with(b".") && !shows_hidden;
        if is_hidden || !wildcard_matches(self.wild, name) {
            return self.spend(1, 0);
        }

        self.paths.push([folder, name].into_iter().collect());
        self.spend(1, folder.len() + name.len())
    }

    /// In byte order. A fixed last part has not been looked up, so some may not exist.
    pub fn into_paths(mut self) -> Vec<OsString> {
        self.paths.sort();

        // Whoever can name a file must not thereby give the program an option.
        for path in &mut self.paths {
            if path.as_bytes().starts_with(b"-") {
                *path = Path::new(".").join(&path).into();
            }
        }
        self.paths
    }

    fn append(&mut self, text: &str) {
        for path in &mut self.paths {
            path.push(text);
        }
    }

    fn spend(&self, names: usize, bytes: usize) -> Result<(), Refusal> {
        let examined = self.budget.examined.get() + names;
        let bytes = self.budget.bytes.get() + bytes;
        self.budget.examined.set(examined);
        self.budget.bytes.set(bytes);

        if self.paths.len() > MAX_MATCHES || examined > MAX_EXAMINED || bytes > MAX_BYTES {
            let reason = format!(
                "a glob may match {MAX_MATCHES} paths, and a line's globs may examine \
                 {MAX_EXAMINED} names and give {MAX_BYTES} bytes"
            );
            let hint = "a narrower pattern, find, or grep -r";
            return Err(Refusal::new(self.pattern, reason).hint(hint));
        }
        Ok(())
    }
}

/// The name that a part of a pattern spells, if it has no wildcard.
fn literal(part: &str) -> Option<String> {
    let mut name = String::new();
    let mut is_escaped = false;

    for c in part.chars() {
        match c {
            _ if is_escaped => {
                name.push(c);
                is_escaped = false;
            }
            '\\' => is_escaped = true,
            '*' | '?' | '[' => return None,
            _ => name.push(c),
        }
    }
    Some(name)
}
