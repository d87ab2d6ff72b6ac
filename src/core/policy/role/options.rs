//! A program's options, written as its manual lists them.

use std::collections::HashMap;
use std::sync::Arc;

use super::params::Param;
use super::placeholders::{Placeholders, placeholder_name};

/// The name under which `-20` is listed.
pub const NUMBER: &str = "-{int}";

const MALFORMED: &str = "write option names, then the values they take: \"-n --lines {int}\" or \
                         \"--color [{word}]\"";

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
    pub(super) fn add(
        &mut self,
        entry: &str,
        placeholders: &mut Placeholders,
    ) -> Result<(), String> {
        let words: Vec<_> = entry.split_whitespace().collect();
        let first_value = words.iter().position(|word| word.starts_with(['{', '[']));
        let (names, values) = words.split_at(first_value.unwrap_or(words.len()));

        if names.is_empty() || !names.iter().all(|name| is_option_name(name)) {
            return Err(MALFORMED.into());
        }
        let takes = Takes::parse(values, placeholders).ok_or(MALFORMED)?;

        for name in names {
            self.by_name.insert(name.to_string(), takes.clone());
        }
        self.entries.push(words.join(" "));
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<(&str, &Takes)> {
        let (name, takes) = self.by_name.get_key_value(name)?;
        Some((name, takes))
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// Names in the order written.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let words = self.entries.iter().flat_map(|entry| entry.split(' '));
        words.filter(|word| self.has(word))
    }
}

fn is_option_name(name: &str) -> bool {
    name == NUMBER || !name.contains(['=', '{', ','])
}

impl Takes {
    fn parse(values: &[&str], placeholders: &mut Placeholders) -> Option<Takes> {
        if let [only] = values
            && only.starts_with('[')
        {
            let name = placeholder_name(only.trim_matches(['[', ']']))?;
            return Some(Takes::Optional(placeholders.use_one(name)));
        }

        let mut params = Vec::new();
        for value in values {
            params.push(placeholders.use_one(placeholder_name(value)?));
        }
        Some(Takes::Values(params.into()))
    }

    pub fn is_nothing(&self) -> bool {
        matches!(self, Takes::Values(values) if values.is_empty())
    }
}
