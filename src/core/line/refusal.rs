//! A "no" written for the agent that reads it.

use std::fmt;

use super::text::visible;

/// How many characters of each line are shown.
const MAX_WORD: usize = 120;
const MAX_REASON: usize = 400;
const MAX_HINT: usize = 700;

/// The offending word, the reason and the nearest allowed form: three lines at most.
#[derive(Debug, Clone, PartialEq)]
pub struct Refusal {
    pub word: String,
    pub reason: String,
    pub hint: Option<String>,
}

impl Refusal {
    pub fn new(word: impl Into<String>, reason: impl Into<String>) -> Self {
        Refusal {
            word: word.into(),
            reason: reason.into(),
            hint: None,
        }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "refused: {}", clipped(&self.word, MAX_WORD))?;
        write!(f, "\n  why: {}", clipped(&self.reason, MAX_REASON))?;
        if let Some(hint) = &self.hint {
            write!(f, "\n  try: {}", clipped(hint, MAX_HINT))?;
        }
        Ok(())
    }
}

/// Any of the three lines may quote the caller, who must not be able to add a line of their own.
fn clipped(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", visible(&text[..end])),
        None => visible(text).into_owned(),
    }
}
