//! A "no" written for the agent that reads it.

use std::fmt;

use super::visible;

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
        write!(
            f,
            "refused: {}\n  why: {}",
            clipped(&self.word, 120),
            clipped(&self.reason, 400)
        )?;
        self.hint
            .iter()
            .try_for_each(|hint| write!(f, "\n  try: {}", clipped(hint, 700)))
    }
}

fn clipped(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", visible(&text[..end])),
        None => visible(text).into_owned(),
    }
}
