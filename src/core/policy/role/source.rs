//! A TOML file as text, and errors that point into it.

use std::fmt;
use std::ops::Range;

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
        toml::from_str(self.text).map_err(|error| self.explain(Problem::of_toml(&error)))
    }

    /// The text may be an agent's proposal, so all that is quoted from it is made visible.
    pub fn explain(&self, problem: Problem) -> Diagnostic {
        let Problem { span, message } = problem;
        let halves = self.text.split_at_checked(span.start);
        let (before, after) = halves.unwrap_or(("", self.text));

        let lead = before.rsplit('\n').next().unwrap_or_default();
        let tail = after.lines().next().unwrap_or_default();
        let marked = tail.get(..span.len()).unwrap_or(tail);

        let line = before.matches('\n').count() + 1;
        let column = lead.chars().count() + 1;
        let indent = " ".repeat(shown_width(lead));
        let underline = "^".repeat(shown_width(marked).max(1));

        Diagnostic(format!(
            "{}:{line}:{column}: {}\n  | {}{}\n  | {indent}{underline}",
            self.name,
            visible(&message),
            visible(lead),
            visible(tail),
        ))
    }
}

fn shown_width(text: &str) -> usize {
    visible(text).chars().count()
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

    fn of_toml(error: &toml::de::Error) -> Self {
        let mut message = error.message().to_string();
        if message.starts_with("missing field `class`") {
            message += ": add class = \"read\", \"write\" or \"admin\"";
        } else if message.starts_with("missing field") {
            message += ": add it to this table";
        }

        Problem {
            span: error.span().unwrap_or(0..0),
            message,
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Diagnostic {}
