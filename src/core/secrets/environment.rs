//! Environments, where any value may be a secret whatever its name.

use std::ops::Range;

use super::text::{self, Quote, is_blank, is_space, is_word, run_end};
use super::{Place, names, values};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const MAX_NAME: usize = 100;

/// The search that any other text gets, which a comment gets too.
type FindInProse = fn(&[u8]) -> Vec<Place>;

/// In an env file, or a list of variables in JSON.
pub(super) fn find(text: &[u8], find_in_prose: FindInProse, found: &mut Vec<Place>) {
    if text.starts_with(b"[\"") {
        return find_in_list(text, 0, found);
    }

    let mut at = if text.starts_with(BYTE_ORDER_MARK) {
        BYTE_ORDER_MARK.len()
    } else {
        0
    };
    while at < text.len() {
        let line = text::trimmed(text, at..text::line_end(text, at));
        let end = match text[line.clone()] {
            [] => line.end,
            [b'#', ..] => find_in_comment(text, line, find_in_prose, found),
            _ => find_in_line(text, line, find_in_prose, found),
        };
        at = text::next_line(text, end);
    }
}

/// Gives where the variable ends, which is on a later line if its value is quoted that far.
pub(super) fn find_in_line(
    text: &[u8],
    line: Range<usize>,
    find_in_prose: FindInProse,
    found: &mut Vec<Place>,
) -> usize {
    let Some((name, start)) = assignment(text, line.clone()) else {
        found.push(Place::by_context(line.clone()));
        return line.end;
    };

    let Some(quote) = Quote::at(text, start) else {
        let value = start..line.end;
        let comment = text[value.clone()]
            .windows(2)
            .position(|pair| pair == b" #");
        let before_comment = text::trimmed(
            text,
            start..comment.map_or(line.end, |comment| start + comment),
        );

        if comment.is_some() && !before_comment.is_empty() && is_shown(text, &name, &before_comment)
        {
            return find_in_comment(
                text,
                text::trimmed(text, before_comment.end..line.end),
                find_in_prose,
                found,
            );
        }
        find_in_value(text, name, value, found);
        return line.end;
    };

    let inside = start + quote.length();
    let ends_with_quote =
        quote.length() == 1 && line.end > inside && text[line.end - 1] == text[start];
    let closed = quote
        .closed_at(text, inside, line.end)
        .or(ends_with_quote.then_some(line.end - 1));
    let Some(end) = closed.or_else(|| quote.closed_at(text, inside, text.len())) else {
        found.push(Place::by_context(start..line.end));
        return line.end;
    };

    // To a shell, what follows the closing quote is more of the value.
    let rest = text::trimmed(
        text,
        end + quote.length()..text::line_end(text, end).max(end + quote.length()),
    );
    match text[rest.clone()] {
        [] => find_in_value(text, name, inside..end, found),
        [b'#', ..] if is_blank(text[rest.start - 1]) => {
            find_in_value(text, name, inside..end, found);
            find_in_comment(text, rest.clone(), find_in_prose, found);
        }
        _ => found.push(Place::by_context(start..rest.end)),
    }
    rest.end
}

/// The name of `NAME=`, `export NAME=` or `NAME: `, and where its value starts.
fn assignment(text: &[u8], line: Range<usize>) -> Option<(Range<usize>, usize)> {
    let text = &text[..line.end];
    let start = line.start
        + if text[line.clone()].starts_with(b"export ") {
            7
        } else {
            0
        };
    let name = start..run_end(text, start, |byte| {
        is_word(byte) || byte == b'.' || byte == b'-'
    });
    if name.is_empty() || name.len() > MAX_NAME || text[start].is_ascii_digit() {
        return None;
    }

    let joint = run_end(text, name.end, is_blank);
    let value = match text[joint..] {
        [b'=', ..] | [b':', b' ', ..] => run_end(text, joint + 1, is_blank),
        _ => return None,
    };

    // The last line of some base64 ends in `=` too.
    let is_padding = matches!(text[value..], [] | [b'=']);
    let has_lower_case = text[name.clone()].iter().any(u8::is_ascii_lowercase);
    let is_encoded = is_padding && has_lower_case && !text[name.clone()].contains(&b'_');
    (!is_encoded).then_some((name, value))
}

/// A variable that is commented out is hidden as any other. In prose, so is a word that could be a
/// password.
fn find_in_comment(
    text: &[u8],
    comment: Range<usize>,
    find_in_prose: FindInProse,
    found: &mut Vec<Place>,
) -> usize {
    let body = text::trimmed(
        text,
        run_end(&text[..comment.end], comment.start, |byte| byte == b'#')..comment.end,
    );

    if let Some((name, start)) = assignment(text, body.clone())
        && text[name.end] == b'='
    {
        find_in_value(text, name, start..body.end, found);
        return comment.end;
    }

    for place in find_in_prose(&text[body.clone()]) {
        found.push(Place::by_context(
            body.start + place.range.start..body.start + place.range.end,
        ));
    }

    let mut at = body.start;
    for word in text[body].split(|&byte| is_space(byte)) {
        if values::is_unusual(word) && !word.starts_with(b"http") {
            found.push(Place::by_context(at..at + word.len()));
        }
        at += word.len() + 1;
    }
    comment.end
}

/// `["A=1", "B=2"]`, from its bracket. An option before the name, as in `--env=A=1`, is passed
/// over.
pub(super) fn find_in_list(text: &[u8], bracket: usize, found: &mut Vec<Place>) {
    let mut at = bracket + 1;
    loop {
        at = run_end(text, at, |byte| is_space(byte) || byte == b',');
        let Some(quote) = Quote::at(text, at) else {
            return;
        };

        let start = at + quote.length();
        let end = quote
            .closed_at(text, start, text.len())
            .unwrap_or(text.len());
        let skipped = if text[start..end].starts_with(b"--env=") {
            6
        } else {
            0
        };
        find_in_word(text, start + skipped..end, found);
        at = text.len().min(end + quote.length());
    }
}

/// `A=1 "B=two words" C="three more words"`, as systemd takes and prints it. A word that is no
/// variable is hidden.
pub(super) fn find_in_words(text: &[u8], words: Range<usize>, found: &mut Vec<Place>) {
    let text = &text[..words.end];
    let is_gap = |byte: u8| is_space(byte) || byte == b'\\';
    let mut at = run_end(text, words.start, is_gap);

    while at < text.len() {
        let name_end = run_end(text, at, is_word);
        let opener = if text.get(name_end) == Some(&b'=') {
            name_end + 1
        } else {
            at
        };

        let end = match Quote::at(text, opener) {
            Some(quote) => {
                let start = opener + quote.length();
                let end = quote
                    .closed_at(text, start, text.len())
                    .unwrap_or(text.len());
                if opener == at {
                    find_in_word(text, start..end, found);
                } else {
                    find_in_value(text, at..name_end, start..end, found);
                }
                text.len().min(end + quote.length())
            }
            None => {
                let end = run_end(text, at, |byte| !is_space(byte));
                if opener == at {
                    found.push(Place::by_context(at..end));
                } else {
                    find_in_word(text, at..end, found);
                }
                end
            }
        };
        at = run_end(text, end, is_gap);
    }
}

/// `NAME=value`. Any other word is left as it is.
pub(super) fn find_in_word(text: &[u8], word: Range<usize>, found: &mut Vec<Place>) {
    let text = &text[..word.end];
    let name = word.start..run_end(text, word.start, |byte| {
        is_word(byte) || b".-:".contains(&byte)
    });

    if text.get(name.end) == Some(&b'=') && !text[word.clone()].starts_with(b"-") {
        find_in_value(text, name.clone(), name.end + 1..word.end, found);
    }
}

pub(super) fn find_in_value(
    text: &[u8],
    name: Range<usize>,
    value: Range<usize>,
    found: &mut Vec<Place>,
) {
    if !is_shown(text, &name, &value) {
        found.push(Place::by_context(value));
    }
}

pub(super) fn is_shown(text: &[u8], name: &Range<usize>, value: &Range<usize>) -> bool {
    let value = &text[value.clone()];
    let is_simple = value
        .iter()
        .all(|&byte| is_word(byte) || b"-./:,+%".contains(&byte));
    let is_expansion = matches!(value, [b'$', ..] | [b'%', _])
        && !value.contains(&b' ')
        && values::is_reference(value);

    value.is_empty()
        || values::is_switch(value)
        || is_expansion
        || (is_simple && is_origin(value))
        || (is_simple && names::is_harmless_variable(&text[name.clone()]))
}

/// A web address with no path, where a token could stand.
fn is_origin(value: &[u8]) -> bool {
    let Some(rest) = value
        .strip_prefix(b"https://")
        .or(value.strip_prefix(b"http://"))
    else {
        return false;
    };
    let host = rest.strip_suffix(b"/").unwrap_or(rest);
    !host.contains(&b'/') && !host.split(|&byte| byte == b'.').any(values::is_random)
}
