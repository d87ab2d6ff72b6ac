//! A TOML file as text, and errors that point into it.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use serde::de::DeserializeOwned;
use toml::Spanned;

use crate::core::line::visible;

/// Largest role or configuration file, in bytes.
pub const MAX_FILE: u64 = 8 << 20;

/// A file's name, for messages, and its text.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    name: &'a str,
    text: &'a str,
}

/// Something wrong at a place in a [`Source`]. The message ends with the fix.
#[derive(Debug)]
pub struct Problem {
    span: Range<usize>,
    message: String,
}

/// A [`Problem`] rendered with file, line, column and the place underlined.
#[derive(Debug, Clone)]
pub struct Diagnostic(String);

impl<'a> Source<'a> {
    pub fn new(name: &'a str, text: &'a str) -> Self {
        Source {
            name,
            text: text.strip_prefix('\u{feff}').unwrap_or(text),
        }
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Diagnostic> {
        toml::from_str(self.text).map_err(|error| {
            let message = match error.message() {
                message if message.starts_with("missing field `class`") => {
                    format!("{message}: add class = \"read\", \"write\" or \"admin\"")
                }
                message if message.starts_with("missing field") => {
                    format!("{message}: add it to this table")
                }
                message => message.to_string(),
            };
            self.explain(Problem {
                span: error.span().unwrap_or(0..0),
                message,
            })
        })
    }

    pub fn explain(&self, Problem { span, message }: Problem) -> Diagnostic {
        let (before, after) = self
            .text
            .split_at_checked(span.start)
            .unwrap_or(("", self.text));
        let lead = before.rsplit('\n').next().unwrap_or_default();
        let tail = after.lines().next().unwrap_or_default();
        let (line, column) = (before.matches('\n').count() + 1, lead.chars().count() + 1);
        let marked = visible(tail.get(..span.len()).unwrap_or(tail))
            .chars()
            .count()
            .max(1);
        let (lead, tail) = (visible(lead), visible(tail));
        let underline = " ".repeat(lead.chars().count()) + &"^".repeat(marked);
        Diagnostic(format!(
            "{}:{line}:{column}: {}\n  | {lead}{tail}\n  | {underline}",
            self.name,
            visible(&message)
        ))
    }
}

impl Problem {
    pub fn at<T>(place: &Spanned<T>, message: impl Into<String>) -> Self {
        Problem {
            span: place.span(),
            message: message.into(),
        }
    }

    /// Runs `check` on a value, and points at the value if it fails.
    pub fn check<T, U>(
        place: &Spanned<T>,
        check: impl FnOnce(&T) -> Result<U, String>,
    ) -> Result<U, Problem> {
        check(place.get_ref()).map_err(|message| Problem::at(place, message))
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Diagnostic {}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    // humantime panics on a sum that only just overflows.
    let is_modest = text.len() <= 32
        && text
            .split(|c: char| !c.is_ascii_digit() && c != ' ')
            .all(|number| number.len() <= 10);
    is_modest
        .then(|| humantime::parse_duration(text).ok())
        .flatten()
        .filter(|duration| !duration.is_zero() && duration.as_secs() <= 30 * 86_400)
        .ok_or_else(|| format!("`{text}` is not a time above zero and up to 30 days: write it like \"60s\" or \"15m\""))
}

pub fn parse_size(text: &str) -> Result<u64, String> {
    let (digits, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let units = [
        ("B", 1),
        ("KiB", 1 << 10),
        ("MiB", 1 << 20),
        ("GiB", 1 << 30),
    ];
    let mut units =
        units
            .into_iter()
            .chain([("KB", 1_000), ("MB", 1_000_000), ("GB", 1_000_000_000)]);
    let scale = units
        .find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()))
        .map(|(_, scale)| scale);
    (digits.parse::<u64>().ok().zip(scale))
        .and_then(|(count, scale)| count.checked_mul(scale))
        .filter(|&size| size > 0)
        .ok_or_else(|| {
            format!("`{text}` is not a size above zero: write it like \"512KiB\" or \"64MiB\"")
        })
}
