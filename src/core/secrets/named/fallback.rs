//! The string that code falls back on, as in `password: process.env.DB_PASSWORD || 'x'`.

use super::site::Site;
use crate::core::secrets::text::{self, is_word};
use crate::core::secrets::{Place, values};

/// What stands before a fallback in JavaScript, Python, PHP and Ruby.
#[rustfmt::skip]
const BEFORE_FALLBACK: &[&str] = &[
    "||",
    "??",
    "?:",
    " or",
    " else",
    "default=",
    "default:",
    ") {",
    "default(",
];

impl Site<'_> {
    /// In the expression that starts at `start`, which ends with its line, or at a comma of what it
    /// stands in.
    pub(super) fn find_fallbacks(&self, start: usize, found: &mut Vec<Place>) {
        let text = self.text;
        let line = start..text::line_end(text, start);

        for string in text::strings_of_expression(text, line, b",;") {
            let before = text[start..string.whole.start].trim_ascii_end();
            if is_fallback(before, &text[string.inside.clone()]) {
                found.push(Place::by_context(string.inside));
            }
        }
    }
}

fn is_fallback(before: &[u8], string: &[u8]) -> bool {
    let names_a_variable = string
        .iter()
        .all(|&byte| is_word(byte) && !byte.is_ascii_lowercase());
    if names_a_variable || values::is_harmless(string) {
        return false;
    }

    // A later argument may as well be the name of a setting.
    let is_later_argument = before.ends_with(b",");
    BEFORE_FALLBACK
        .iter()
        .any(|sign| before.ends_with(sign.as_bytes()))
        || (is_later_argument && values::is_unusual(string))
}
