//! A program's options, written as its manual lists them.

use std::collections::HashMap;
use std::sync::Arc;

use super::param::Param;

/// The name under which `-20` is listed.
pub const NUMBER: &str = "-{int}";

#[derive(Debug, Clone)]
pub enum Takes {
    /// This many values. The first may be attached.
    Values(Arc<[Arc<Param>]>),
    /// A value only if it is attached, as in `--color=never`.
    Optional(Arc<Param>),
}

#[derive(Debug, Default)]
pub struct Options {
    by_name: HashMap<String, Takes>,
    /// The entries as written, for `--list`.
    pub entries: Vec<String>,
}

impl Options {
    /// Adds one entry, such as `-a -l --all`, `-n --lines {count}` or `--color [{when}]`.
    pub fn add(
        &mut self,
        entry: &str,
        mut param: impl FnMut(&str) -> Arc<Param>,
    ) -> Result<(), String> {
        let words: Vec<_> = entry.split_whitespace().collect();
        let (names, values) = words.split_at(
            words
                .iter()
                .take_while(|word| !word.starts_with(['{', '[']))
                .count(),
        );
        let malformed = || "write option names, then the values they take: \"-n --lines {int}\" or \"--color [{word}]\"";
        if names.is_empty()
            || names
                .iter()
                .any(|&name| name != NUMBER && name.contains(['=', '{', ',']))
        {
            return Err(malformed().into());
        }
        let mut placeholder = |word| {
            super::template::placeholder(word)
                .map(&mut param)
                .ok_or_else(malformed)
        };
        let takes = match values {
            [only] if only.starts_with('[') => {
                Takes::Optional(placeholder(only.trim_matches(['[', ']']))?)
            }
            _ => Takes::Values(
                values
                    .iter()
                    .map(|word| placeholder(word))
                    .collect::<Result<_, _>>()?,
            ),
        };
        self.by_name
            .extend(names.iter().map(|name| (name.to_string(), takes.clone())));
        self.entries.push(words.join(" "));
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<(&str, &Takes)> {
        self.by_name
            .get_key_value(name)
            .map(|(name, takes)| (name.as_str(), takes))
    }

    /// Names in the order written.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries
            .iter()
            .flat_map(|entry| entry.split(' '))
            .filter(|word| self.by_name.contains_key(*word))
    }
}
