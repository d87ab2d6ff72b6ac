//! Writing words back out: for a shell, and for a person.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::RangeInclusive;

/// Characters that show as nothing, or that change how their neighbours are shown.
#[rustfmt::skip]
const INVISIBLE: &[RangeInclusive<char>] = &[
    '\u{ad}'..='\u{ad}',       // soft hyphen
    '\u{34f}'..='\u{34f}',     // grapheme joiner
    '\u{61c}'..='\u{61c}',     // Arabic letter mark
    '\u{115f}'..='\u{1160}',   // Hangul fillers
    '\u{17b4}'..='\u{17b5}',   // Khmer inherent vowels
    '\u{180b}'..='\u{180f}',   // Mongolian selectors
    '\u{200b}'..='\u{200f}',   // zero widths and direction marks
    '\u{202a}'..='\u{202e}',   // direction overrides
    '\u{2060}'..='\u{206f}',   // invisible operators and direction isolates
    '\u{2800}'..='\u{2800}',   // blank Braille pattern
    '\u{3164}'..='\u{3164}',   // Hangul filler
    '\u{fe00}'..='\u{fe0f}',   // variation selectors
    '\u{feff}'..='\u{feff}',   // byte order mark
    '\u{ffa0}'..='\u{ffa0}',   // half-width Hangul filler
    '\u{fff9}'..='\u{fffb}',   // annotation marks
    '\u{1bca0}'..='\u{1bca3}', // shorthand format controls
    '\u{1d173}'..='\u{1d17a}', // musical format controls
    '\u{e0000}'..=char::MAX,   // tags, more selectors and private use
];

/// `word` as a shell, and [`parse`](super::parse), will read it back.
pub fn quote(word: &str) -> Cow<'_, str> {
    // `shell_words` leaves braces, `!` and control characters bare. We and bash give them a
    // meaning.
    match shell_words::quote(word) {
        Cow::Borrowed(_) if word.contains(|c: char| "{}!".contains(c) || c.is_control()) => {
            format!("'{word}'").into()
        }
        quoted => quoted,
    }
}

pub fn quote_all<S: AsRef<str>>(words: &[S]) -> String {
    words
        .iter()
        .map(|word| quote(word.as_ref()))
        .collect::<Vec<_>>()
        .join(" ")
}

/// `text` with every character that could move the cursor, reorder a line or hide in it written as
/// an escape.
///
/// All untrusted text passes through here on its way to a log or a terminal.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.contains(is_deceptive) {
        return text.into();
    }

    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            '\n' => shown.push_str("\\n"),
            '\t' => shown.push_str("\\t"),
            '\r' => shown.push_str("\\r"),
            // UTF-16 escapes keep JSON valid, so a serialised record can pass through here too.
            c if is_deceptive(c) => {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    let _ = write!(shown, "\\u{unit:04x}");
                }
            }
            c => shown.push(c),
        }
    }
    shown.into()
}

pub fn is_deceptive(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_control();
    }
    c.is_control() || c.is_whitespace() || INVISIBLE.iter().any(|range| range.contains(&c))
}
