//! Moving about in bytes. A look backwards is bounded, so that one endless line costs no more than
//! many short ones.

use std::ops::Range;

use memchr::{memchr, memrchr};

const MAX_LOOK_BACK: usize = 512;

/// NUL parts the arguments of a process.
pub fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0
}

pub fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | 0)
}

pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

pub fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'')
}

/// The end of the run of wanted bytes that starts at `at`.
pub fn run_end(text: &[u8], at: usize, is_wanted: impl Fn(u8) -> bool) -> usize {
    at + text[at..]
        .iter()
        .take_while(|&&byte| is_wanted(byte))
        .count()
}

/// The start of the run of wanted bytes that ends at `at`.
pub fn run_start(text: &[u8], at: usize, is_wanted: impl Fn(u8) -> bool) -> usize {
    at - text[..at]
        .iter()
        .rev()
        .take(MAX_LOOK_BACK)
        .take_while(|&&byte| is_wanted(byte))
        .count()
}

/// None if it is too far back.
pub fn line_start(text: &[u8], at: usize) -> Option<usize> {
    let from = at.saturating_sub(MAX_LOOK_BACK);
    match memrchr(b'\n', &text[from..at]) {
        Some(newline) => Some(from + newline + 1),
        None => (from == 0).then_some(0),
    }
}

/// Where the line's CRLF or LF starts.
pub fn line_end(text: &[u8], at: usize) -> usize {
    at + without_line_end(&text[at..next_line(text, at)]).len()
}

pub fn next_line(text: &[u8], at: usize) -> usize {
    memchr(b'\n', &text[at..]).map_or(text.len(), |newline| at + newline + 1)
}

pub fn ends_line(text: &[u8], at: usize) -> bool {
    matches!(
        text.get(run_end(text, at, is_blank)),
        None | Some(b'\r' | b'\n')
    )
}

pub fn without_line_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// Each line of a part of `text`, without its end.
pub fn lines(text: &[u8], part: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut at = part.start;
    text[part]
        .split_inclusive(|&byte| byte == b'\n')
        .map(move |line| {
            let start = at;
            at += line.len();
            start..start + without_line_end(line).len()
        })
}

pub fn trimmed(text: &[u8], part: Range<usize>) -> Range<usize> {
    let rest = text[part.clone()].trim_ascii_start();
    let start = part.end - rest.len();
    start..start + rest.trim_ascii_end().len()
}

/// The lines after the one at `at` that are indented past `column`.
pub fn indented_block(text: &[u8], at: usize, column: usize) -> Range<usize> {
    let start = next_line(text, at);
    let mut end = start;

    for line in lines(text, start..text.len()) {
        let content = trimmed(text, line.clone());
        if content.is_empty() {
            continue;
        }
        // In YAML, a list may stand level with its name.
        let is_item = text[content.clone()].starts_with(b"- ");
        if content.start - line.start + usize::from(is_item) <= column {
            break;
        }
        end = content.end;
    }
    start..end
}

/// A string's delimiter: `"`, `'`, three of either, or `\"` inside another string.
#[derive(Clone, Copy)]
pub struct Quote<'a>(&'a [u8]);

impl<'a> Quote<'a> {
    pub fn at(text: &'a [u8], at: usize) -> Option<Quote<'a>> {
        let length = match text[at..] {
            [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..] => 3,
            [b'\\', b'"', ..] => 2,
            [b'"' | b'\'', ..] => 1,
            _ => return None,
        };
        Some(Quote(&text[at..at + length]))
    }

    pub fn length(self) -> usize {
        self.0.len()
    }

    /// Where the string that starts at `start` is closed, if that is before `limit`.
    pub fn closed_at(self, text: &[u8], start: usize, limit: usize) -> Option<usize> {
        let mut at = start;
        while at < limit {
            if text[at..].starts_with(self.0) {
                // YAML and SQL write a quote inside a string twice.
                if self.0 != b"'" || text.get(at + 1) != Some(&b'\'') {
                    return Some(at);
                }
                at += 2;
            } else if self.0.len() == 2 && text[at..].starts_with(br#"\\\""#) {
                at += 4;
            } else {
                at += if text[at] == b'\\' { 2 } else { 1 };
            }
        }
        None
    }
}

/// The quote of the string that is open at `at`, as far as its line tells.
pub fn open_quote(text: &[u8], at: usize) -> Option<u8> {
    let Some(start) = line_start(text, at) else {
        return text[..at].last().copied().filter(|&byte| is_quote(byte));
    };

    let mut open = None;
    let mut before = b' ';
    for &byte in &text[start..at] {
        match open {
            Some(quote) if byte == quote && before != b'\\' => open = None,
            // An apostrophe inside a word opens nothing.
            None if byte == b'"' || (byte == b'\'' && !before.is_ascii_alphanumeric()) => {
                open = Some(byte)
            }
            _ => {}
        }
        before = byte;
    }
    open
}

/// A quoted string in an expression.
pub struct Quoted {
    /// With its quotes.
    pub whole: Range<usize>,
    pub inside: Range<usize>,
    /// How many brackets have been opened around it since the expression's start.
    pub depth: usize,
}

/// The strings of the expression at the start of `within`. It ends at a bracket that it did not
/// open, at one of `separators` outside its own brackets, or at a string that is not closed.
pub fn strings_of_expression(text: &[u8], within: Range<usize>, separators: &[u8]) -> Vec<Quoted> {
    let mut strings = Vec::new();
    let mut depth = 0;
    let mut at = within.start;

    while at < within.end {
        let Some(quote) = Quote::at(text, at) else {
            match text[at] {
                b'(' | b'[' | b'{' => depth += 1,
                b')' | b']' | b'}' if depth == 0 => break,
                b')' | b']' | b'}' => depth -= 1,
                byte if depth == 0 && separators.contains(&byte) => break,
                _ => {}
            }
            at += 1;
            continue;
        };

        let start = at + quote.length();
        let Some(end) = quote.closed_at(text, start, within.end) else {
            break;
        };
        let after = end + quote.length();
        strings.push(Quoted {
            whole: at..after,
            inside: start..end,
            depth,
        });
        at = after;
    }
    strings
}
