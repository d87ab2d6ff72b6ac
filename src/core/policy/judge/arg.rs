//! One argument, and what its template made of it.

use std::path::Path;

use crate::core::line::{Refusal, Word};
use crate::core::policy::paths::deny::denied;
use crate::core::policy::{Deny, PathUse, Spared};

#[derive(Debug, Clone)]
pub struct Arg {
    pub word: Word,
    pub path: Option<PathUse>,
    /// Where the path starts in the word: past `--file=`, for one.
    pub path_at: usize,
    /// It is one of a list of operands, so a glob may stand for any number of them.
    pub in_list: bool,
}

impl Arg {
    pub(super) fn new(word: Word) -> Self {
        Arg {
            word,
            path: None,
            path_at: 0,
            in_list: false,
        }
    }

    pub fn path(word: Word, path_use: PathUse) -> Self {
        Arg {
            path: Some(path_use),
            ..Arg::new(word)
        }
    }

    /// The file of a `<`, where `-` is a name like any other.
    pub fn input(word: &Word) -> Self {
        if word.text == "-" {
            return Arg::path(Word::literal("./-"), PathUse::Read);
        }
        Arg::path(word.clone(), PathUse::Read)
    }

    pub(super) fn literals(texts: &[String]) -> impl Iterator<Item = Arg> {
        texts.iter().map(|text| Arg::new(Word::literal(text)))
    }

    /// The use of its path. To a program that reads, `-` is standard input and no path.
    pub fn path_use(&self) -> Option<PathUse> {
        match self.path? {
            PathUse::Read | PathUse::Tree if self.path_text() == "-" => None,
            path_use => Some(path_use),
        }
    }

    pub(crate) fn path_text(&self) -> &str {
        &self.word.text[self.path_at..]
    }

    /// Its wildcard pattern, if it is a path that is to be expanded.
    pub fn glob(&self) -> Option<&str> {
        if self.path_at > 0 || self.path == Some(PathUse::Fixed) {
            return None;
        }
        self.word.glob()
    }

    /// Fails if a glob has matched more paths than there is a place for. The others would land
    /// where the template judged a different argument.
    pub fn check_count(&self, matches: usize) -> Result<(), Refusal> {
        if matches > 1 && !self.in_list {
            let reason = format!("it matches {matches} paths, and one is wanted here");
            return Err(Refusal::new(&self.word.text, reason).hint("name one of them"));
        }
        Ok(())
    }

    /// What can be said of it from its text alone.
    pub(super) fn check_text(&self, deny: &Deny, spared: &Spared) -> Result<(), Refusal> {
        // The template matched the text as typed, so the program must not be given any other.
        let word = &self.word;
        if word.has_run_time_value() || (word.starts_at_home() && self.path.is_none()) {
            let reason = "$? is expanded only for echo and test, and ~ only in a path";
            let hint = "put the word in single quotes if it is meant as text";
            return Err(Refusal::new(&word.text, reason).hint(hint));
        }

        // This only refuses early. The server judges every path again by where it leads, and only
        // it can tell where a `..` does.
        let is_opened = matches!(
            self.path,
            Some(PathUse::Read | PathUse::Tree | PathUse::Write)
        );
        if is_opened
            && !word.text.contains("..")
            && let Some(pattern) = deny.covering(Path::new(self.path_text()), spared)
        {
            return Err(denied(&word.text, pattern));
        }
        Ok(())
    }
}
