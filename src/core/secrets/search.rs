//! Which rules search a text of each syntax, and how their findings are put together.

use std::ops::Range;

use super::place::{Certainty, Place, REDACTED, joined, replaced};
use super::{Syntax, commands, environment, formats, named, reports, text, unnamed};

/// `text` with its secrets replaced and every line in its place. None if it holds none.
pub fn view(text: &[u8], syntax: Syntax) -> Option<Vec<u8>> {
    let places = find(text, syntax);
    if places.is_empty() {
        return None;
    }
    Some(replaced(text, 0, &places))
}

/// The secrets of `text`, in order and without overlaps.
pub fn find(text: &[u8], syntax: Syntax) -> Vec<Place> {
    let mut found = Vec::new();
    formats::find(text, syntax, &mut found);

    if syntax == Syntax::Environment {
        environment::find(text, find_in_prose, &mut found);
    } else {
        named::find(text, syntax, &mut found);
        commands::find(text, syntax, &mut found);
        reports::find(text, syntax, &mut found);
    }
    if matches!(
        syntax,
        Syntax::Settings | Syntax::Shell | Syntax::Code | Syntax::Report
    ) {
        unnamed::find(text, &mut found);
    }

    for place in &mut found {
        match syntax {
            Syntax::Typed => keep_to_one_word(text, place),
            Syntax::Arguments => take_whole_argument(text, place),
            _ => {}
        }
    }
    found.retain(|place| !place.range.is_empty() && !is_stand_in(text, &place.range));
    joined(found)
}

/// In a comment of an env file.
pub(super) fn find_in_prose(text: &[u8]) -> Vec<Place> {
    find(text, Syntax::Output)
}

/// Wherever `value` stands in `text`.
pub fn find_value<'a>(text: &'a [u8], value: &'a [u8]) -> impl Iterator<Item = Place> + 'a {
    memchr::memmem::find_iter(text, value)
        .map(|at| Place::new(at..at + value.len(), Certainty::ByFormat))
}

/// The agent writes the lines that are logged. It must not be able to hide a command there by
/// dressing it as a secret.
fn keep_to_one_word(text: &[u8], place: &mut Place) {
    let hidden = &text[place.range.clone()];
    if place.certainty != Certainty::ByFormat
        && let Some(end) = hidden
            .iter()
            .position(|byte| text::is_space(*byte) || b";|&<>'\"\\".contains(byte))
    {
        place.range.end = place.range.start + end;
    }
    place.needs_quotes = false;
}

/// An argument ends at its NUL, whatever spaces or quotes it holds.
fn take_whole_argument(text: &[u8], place: &mut Place) {
    if place.certainty != Certainty::ByFormat {
        place.range.end = text::run_end(text, place.range.end, |byte| byte != 0);
    }
}

/// The server has hidden it already.
fn is_stand_in(text: &[u8], range: &Range<usize>) -> bool {
    range.len() <= REDACTED.len() && text[range.start..].starts_with(REDACTED.as_bytes())
}
