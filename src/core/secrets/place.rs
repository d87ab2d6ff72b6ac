//! Where a secret stands in a text, and what is shown in its stead.

use std::ops::Range;

use super::text;

pub const REDACTED: &str = "[redacted]";

/// Where a secret stands in a text.
#[derive(Debug, Clone, PartialEq)]
pub struct Place {
    pub range: Range<usize>,
    pub certainty: Certainty,
    /// It is a bare number in JSON or code, which parses only if what stands in for it is a string.
    pub needs_quotes: bool,
}

impl Place {
    pub fn new(range: Range<usize>, certainty: Certainty) -> Place {
        Place {
            range,
            certainty,
            needs_quotes: false,
        }
    }

    pub(super) fn by_context(range: Range<usize>) -> Place {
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

/// Anything that is found is hidden. A transfer that cannot hide it is refused only for the surer
/// kinds.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Certainty {
    /// It stands where a secret would.
    ByContext,
    /// It stands there, and is long and random.
    ByContextAndLook,
    /// Nothing else has this form.
    ByFormat,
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
