//! The one set of rules for what is a secret: in a file's view, in output, in a log and in an upload. It does no I/O.
//!
//! A value is found by its format (`formats`, `urls`, `private_keys`), by the name that it stands under (`named`), by
//! the program that it is given to (`commands`), by being in an environment (`environment`, `reports`), or by its look
//! alone (`unnamed`).

pub mod archive;
mod commands;
pub mod copies;
mod environment;
mod formats;
pub mod git;
mod marks;
pub mod merge;
mod named;
mod names;
pub mod private_keys;
mod reports;
pub mod stream;
mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod unnamed;
mod urls;
mod values;

use std::ops::Range;

pub use self::syntax::Syntax;

pub const REDACTED: &str = "[redacted]";

/// Where a secret stands in a text.
#[derive(Debug, Clone, PartialEq)]
pub struct Place {
    pub range: Range<usize>,
    pub certainty: Certainty,
    /// It is a bare number in JSON or code, which parses only if what stands in for it is a string.
    pub needs_quotes: bool,
}

/// Anything that is found is hidden. A transfer that cannot hide it is refused only for the surer kinds.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Certainty {
    /// It stands where a secret would.
    ByContext,
    /// It stands there, and is long and random.
    ByContextAndLook,
    /// Nothing else has this form.
    ByFormat,
}

impl Place {
    pub fn new(range: Range<usize>, certainty: Certainty) -> Place {
        Place {
            range,
            certainty,
            needs_quotes: false,
        }
    }

    fn by_context(range: Range<usize>) -> Place {
        Place::new(range, Certainty::ByContext)
    }

    pub fn stand_in(&self) -> &'static str {
        if self.needs_quotes {
            "\"[redacted]\""
        } else {
            REDACTED
        }
    }
}

/// The secrets of `text`, in order and without overlaps.
pub fn find(text: &[u8], syntax: Syntax) -> Vec<Place> {
    let mut found = Vec::new();
    formats::find(text, syntax, &mut found);

    if syntax == Syntax::Environment {
        environment::find(text, &mut found);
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

/// Wherever `value` stands in `text`.
pub fn find_value<'a>(text: &'a [u8], value: &'a [u8]) -> impl Iterator<Item = Place> + 'a {
    memchr::memmem::find_iter(text, value)
        .map(|at| Place::new(at..at + value.len(), Certainty::ByFormat))
}

/// `text` with its secrets replaced and every line in its place. None if it holds none.
pub fn view(text: &[u8], syntax: Syntax) -> Option<Vec<u8>> {
    let places = find(text, syntax);
    (!places.is_empty()).then(|| replaced(text, 0, &places))
}

/// `text` from `start` on, with a stand-in for each line of each of `places`.
pub fn replaced(text: &[u8], start: usize, places: &[Place]) -> Vec<u8> {
    let mut shown = Vec::with_capacity(text.len() - start);
    let mut at = start;

    for place in places.iter().filter(|place| place.range.end > start) {
        let hidden = place.range.start.max(at)..place.range.end;
        shown.extend_from_slice(&text[at..hidden.start]);
        at = hidden.end;

        for (number, line) in text[hidden]
            .split_inclusive(|&byte| byte == b'\n')
            .enumerate()
        {
            let content = text::without_line_end(line);
            let indent = if number == 0 {
                0
            } else {
                content.len() - content.trim_ascii_start().len()
            };

            shown.extend_from_slice(&content[..indent]);
            if indent < content.len() {
                shown.extend_from_slice(place.stand_in().as_bytes());
            }
            shown.extend_from_slice(&line[content.len()..]);
        }
    }

    shown.extend_from_slice(&text[at..]);
    shown
}

/// In order, with those that overlap made one.
pub fn joined(mut places: Vec<Place>) -> Vec<Place> {
    places.sort_by_key(|place| place.range.start);

    let mut joined: Vec<Place> = Vec::with_capacity(places.len());
    for place in places {
        match joined.last_mut() {
            Some(last) if place.range.start < last.range.end => {
                last.range.end = last.range.end.max(place.range.end);
                if place.certainty > last.certainty {
                    last.certainty = place.certainty;
                }
            }
            _ => joined.push(place),
        }
    }
    joined
}

/// The server has hidden it already.
fn is_stand_in(text: &[u8], range: &Range<usize>) -> bool {
    range.len() <= REDACTED.len() && text[range.start..].starts_with(REDACTED.as_bytes())
}

/// The agent writes the lines that are logged. It must not be able to hide a command there by dressing it as a secret.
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
