//! What git prints of files. Each part of a difference is hidden as its file would be.

use std::ops::Range;
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::search::find_in_prose;
use super::text::{self, is_word, run_end, run_start};
use super::{Place, Syntax, environment, values};

/// How far into a line of `git grep` its file's name is looked for.
const MAX_NAME: usize = 4096;

/// `is_closed` says whether the role keeps a file of this name from the agent. `named` is the
/// syntax of the file that git was asked for, which it prints with no header.
pub fn find(text: &[u8], named: Option<Syntax>, is_closed: impl Fn(&Path) -> bool) -> Vec<Place> {
    let mut found = Vec::new();
    let mut start = 0;

    while start < text.len() {
        let first_line = text::next_line(text, start);
        let end = text::lines(text, first_line..text.len())
            .find(|line| starts_part(&text[line.clone()]))
            .map_or(text.len(), |line| line.start);
        let part = &text[start..end];

        let mut places = find_in_part(part, named, &is_closed);
        for place in &mut places {
            place.range = start + place.range.start..start + place.range.end;
        }
        found.append(&mut places);
        start = end;
    }
    super::joined(found)
}

/// In lines of `git grep`, which are `[REVISION:]FILE:[NUMBER:]TEXT`. A line of context has `-` or
/// `=` for those colons.
pub fn find_in_matches(text: &[u8], is_closed: impl Fn(&Path) -> bool) -> Vec<Place> {
    let mut found = super::find(text, Syntax::Output);

    for line in text::lines(text, 0..text.len()) {
        for (name, rest) in names_before_match(&text[line.clone()]) {
            let content = past_numbers(text, line.start + rest..line.end);
            if is_closed(&name) {
                found.push(Place::by_context(content));
            } else if let Some(syntax) = Syntax::of(&name) {
                find_in_excerpt(text, &[content], syntax, &mut found);
            }
        }
    }

    found.retain(|place| !place.range.is_empty());
    super::joined(found)
}

/// Each file that the line may start with, from a root, and where the rest would start. A name may
/// hold any of the signs that end one, so all are tried.
fn names_before_match(line: &[u8]) -> Vec<(PathBuf, usize)> {
    let mut names = Vec::new();
    let mut start = 0;

    for (at, &byte) in line.iter().enumerate().take(MAX_NAME) {
        let is_after_revision = start > 0;
        if is_after_revision && text::is_space(byte) {
            break;
        }
        if !b":-=".contains(&byte) {
            continue;
        }

        let name = String::from_utf8_lossy(&line[start..at]);
        names.push((Path::new("/").join(name.trim_matches('"')), at + 1));

        // A branch may have a dot or a slash too, so only a name that is known as a file's ends the
        // search.
        if byte == b':' {
            let is_known = names
                .last()
                .is_some_and(|(name, _)| Syntax::of(name).is_some());
            if is_after_revision || is_known {
                break;
            }
            start = at + 1;
        }
    }
    names
}

/// Past a line's number and its column.
fn past_numbers(text: &[u8], mut rest: Range<usize>) -> Range<usize> {
    for _ in 0..2 {
        let end = run_end(&text[..rest.end], rest.start, |byte| byte.is_ascii_digit());
        if end > rest.start && end < rest.end && b":-=".contains(&text[end]) {
            rest.start = end + 1;
        }
    }
    rest
}

/// Whether a file's difference or a commit starts with this line. A graph's lines and colours may
/// come first.
pub fn starts_part(line: &[u8]) -> bool {
    let mut rest = line;
    loop {
        rest = match rest {
            [0x1b, after @ ..] => after
                .iter()
                .position(|&byte| byte == b'm')
                .map_or(&[], |end| &after[end + 1..]),
            [b'|' | b'*', b' ', after @ ..] => after,
            _ => return rest.starts_with(b"diff --") || rest.starts_with(b"commit "),
        };
    }
}

fn find_in_part(
    part: &[u8],
    named: Option<Syntax>,
    is_closed: &impl Fn(&Path) -> bool,
) -> Vec<Place> {
    let names = files_of(&part[..text::line_end(part, 0)]);
    let syntaxes: Vec<_> = names
        .iter()
        .map(|name| Syntax::of(Path::new(name)))
        .collect();

    if syntaxes.contains(&Some(Syntax::Environment)) {
        return find_in_hunks(part, Hidden::Values);
    }
    if names.iter().any(|name| is_closed(Path::new(name))) {
        return find_in_hunks(part, Hidden::Lines);
    }

    let mut found = super::find(part, Syntax::Output);
    if names.is_empty() {
        find_variables(part, &mut found);
    }

    if let Some(syntax) = syntaxes.into_iter().flatten().next() {
        for sign in [b'-', b'+'] {
            find_in_excerpt(part, &side_of(part, sign), syntax, &mut found);
        }
    } else if let Some(syntax) = named
        && names.is_empty()
    {
        found.extend(super::find(part, syntax));
    }
    found
}

/// In lines of `git blame`, each of which has its text after a bracket, or in the porcelain form
/// after a tab.
pub fn find_in_blame(text: &[u8], named: Option<Syntax>) -> Vec<Place> {
    let mut contents = Vec::new();
    for line in text::lines(text, 0..text.len()) {
        let bytes = &text[line.clone()];
        let ends_label = |three: &[u8]| three[0].is_ascii_digit() && three[1..] == *b") ";
        if bytes.starts_with(b"\t") {
            contents.push(line.start + 1..line.end);
        } else if let Some(at) = bytes.windows(3).position(ends_label) {
            contents.push(line.start + at + 3..line.end);
        }
    }

    let mut found = super::find(text, Syntax::Output);
    find_variables(text, &mut found);
    if let Some(syntax) = named {
        find_in_excerpt(text, &contents, syntax, &mut found);
    }
    super::joined(found)
}

/// The lines of the old file or of the new one, without their signs.
fn side_of(part: &[u8], sign: u8) -> Vec<Range<usize>> {
    let first_hunk = memmem::find(part, b"@@").unwrap_or(part.len());
    let mut contents = Vec::new();

    for line in text::lines(part, first_hunk..part.len()) {
        match part[line.clone()] {
            [first, ..] if first == b' ' || first == sign => {
                contents.push(line.start + 1..line.end)
            }
            [b'+' | b'-', ..] => {}
            // A hunk's header, or a form of difference that has no signs.
            _ => contents.push(line),
        }
    }
    contents
}

/// In some `lines` of a file, as if they stood together.
fn find_in_excerpt(text: &[u8], lines: &[Range<usize>], syntax: Syntax, found: &mut Vec<Place>) {
    let mut excerpt = Vec::new();
    let mut starts = Vec::new();
    for line in lines {
        starts.push(excerpt.len());
        excerpt.extend_from_slice(&text[line.clone()]);
        excerpt.push(b'\n');
        if let Some(place) = lone_value(text, line.clone()) {
            found.push(place);
        }
    }

    for place in super::find(&excerpt, syntax) {
        let first = starts.partition_point(|&start| start <= place.range.start) - 1;
        for (line, &start) in lines.iter().zip(&starts).skip(first) {
            if start >= place.range.end {
                break;
            }
            let from = line.start + place.range.start.saturating_sub(start);
            let to = line.end.min(line.start + place.range.end - start);
            if from < to {
                found.push(Place::by_context(text::trimmed(text, from..to)));
            }
        }
    }
    found.retain(|place| !place.range.is_empty());
}

/// A line that is only a value, and could be a password. Its name is on a line that git may have
/// left out.
fn lone_value(text: &[u8], line: Range<usize>) -> Option<Place> {
    let is_lead = |byte: u8| text::is_space(byte) || text::is_quote(byte) || byte == b'-';
    let is_tail = |byte: u8| text::is_space(byte) || text::is_quote(byte) || byte == b',';
    let start = run_end(&text[..line.end], line.start, is_lead);
    let end = run_start(text, line.end, is_tail).max(start);

    let value = &text[start..end];
    let has_structure = value.iter().any(|byte| b":=/.<([{ ".contains(byte));
    let is_secret = values::is_encoded_key(value) || (values::is_unusual(value) && !has_structure);
    is_secret.then(|| Place::by_context(start..end))
}

/// The names in `diff --git a/OLD b/NEW`, each from a root. A name with spaces gives several
/// guesses.
fn files_of(header: &[u8]) -> Vec<String> {
    let Some(at) = memmem::find(header, b"diff --") else {
        return Vec::new();
    };
    if !starts_part(header) {
        return Vec::new();
    }

    let header = String::from_utf8_lossy(&header[at..]);

    let words = header
        .split([' ', '\x1b'])
        .skip(2)
        .map(|word| word.trim_matches('"'));
    words.map(|word| format!("/{word}")).collect()
}

/// How much of a file's hunks is hidden.
#[derive(PartialEq)]
enum Hidden {
    /// It is an env file.
    Values,
    /// It is closed to reads.
    Lines,
}

/// Hides every line after the first `@@`, but for its sign, and the name of an env file's variable.
fn find_in_hunks(part: &[u8], hidden: Hidden) -> Vec<Place> {
    let mut found = Vec::new();
    let first_hunk = memmem::find(part, b"@@").unwrap_or(part.len());

    for line in text::lines(part, first_hunk..part.len()) {
        let bytes = &part[line.clone()];
        if bytes.starts_with(b"\\ ") {
            continue;
        }

        // After the numbers of a hunk, git quotes an earlier line.
        if let Some(numbers) = bytes.strip_prefix(b"@@ -")
            && let Some(end) = memmem::find(numbers, b" @@")
        {
            found.push(Place::by_context(text::trimmed(
                part,
                line.start + 4 + end + 3..line.end,
            )));
            continue;
        }

        let sign = usize::from(matches!(bytes, [b' ' | b'+' | b'-', ..]));
        let content = text::trimmed(part, line.start + sign..line.end);
        if hidden == Hidden::Values {
            for place in super::find(&part[content.clone()], Syntax::Environment) {
                found.push(Place::by_context(
                    content.start + place.range.start..content.start + place.range.end,
                ));
            }
        } else {
            found.push(Place::by_context(content));
        }
    }

    found.retain(|place| !place.range.is_empty());
    found
}

/// `git show` and `blame` print a file with no header. There a line of `NAME=value` is taken for an
/// env file's.
fn find_variables(part: &[u8], found: &mut Vec<Place>) {
    let mut at = 0;
    while at < part.len() {
        let line = at..text::line_end(part, at);
        let end = match variable_in(part, line.clone()) {
            Some(start) => environment::find_in_line(part, start..line.end, find_in_prose, found),
            None => line.end,
        };
        at = text::next_line(part, end);
    }
}

fn variable_in(text: &[u8], line: Range<usize>) -> Option<usize> {
    let equals = line.start + text[line.clone()].iter().position(|&byte| byte == b'=')?;
    let start = run_start(text, equals, is_word);

    let is_capitals = run_end(text, start, |byte| {
        is_word(byte) && !byte.is_ascii_lowercase()
    }) == equals;
    let lead = &text[line.start..start];
    let lead = lead.strip_suffix(b"export ").unwrap_or(lead);
    let starts_line = matches!(
        lead,
        [] | [.., b':' | b'-' | b'\t' | b')'] | [.., b')', b' ']
    );

    (start < equals && is_capitals && starts_line && !text[start].is_ascii_digit()).then_some(start)
}
