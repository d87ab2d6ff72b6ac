//! Environments inside other text, as units, systemd, Docker and Kubernetes write them, and what
//! else a daemon repeats.

use std::ops::Range;
use std::sync::LazyLock;

use super::marks::Marks;
use super::names::{self, Weight};
use super::text::{self, Quote, is_blank, is_quote, is_space, is_word, run_end, run_start};
use super::{Place, Syntax, environment, named};

/// The kernel takes no longer variable.
const MAX_VALUE: usize = 128 * 1024;

#[derive(Clone, Copy, PartialEq)]
enum Rule {
    /// `Environment=A=1 B=2`
    UnitEnvironment,
    /// `docker run -e A=1`
    VariableOption,
    /// A field of the journal or a property of a unit, hidden whole.
    Field,
    /// The gate's own entries hold the lines of every profile.
    GateEntry,
    /// `"Env": ["A=1"]`
    List,
    /// `Environment:` and its indented lines, in `kubectl describe`.
    Described,
    /// `value:` after `name:`, in a pod's `env`.
    Pair,
    /// A config map's key over its value, in `kubectl describe`.
    Underlined,
    /// Compose takes what follows a `$` in a password for a variable's name.
    UnsetVariable,
    /// Compose quotes the line of an env file that it cannot parse.
    Complaint,
}

const MARKS: &[(&str, Rule)] = &[
    ("Environment=", Rule::UnitEnvironment),
    (" -e ", Rule::VariableOption),
    (" --env", Rule::VariableOption),
    ("COREDUMP_ENVIRON", Rule::Field),
    ("CORVID_LINE", Rule::Field),
    ("CORVID_ARGV", Rule::Field),
    ("CORVID_REASON", Rule::Field),
    ("StandardInputData", Rule::Field),
    ("StandardInputText", Rule::Field),
    (",\"line\":", Rule::GateEntry),
    (",\\\"line\\\":", Rule::GateEntry),
    ("\"Env\":", Rule::List),
    ("\"CreateCommand\":", Rule::List),
    ("Environment:", Rule::Described),
    (" value:", Rule::Pair),
    ("\"value\":", Rule::Pair),
    ("\"value\\\":", Rule::Pair),
    (":\n----\n", Rule::Underlined),
    (" variable is not set", Rule::UnsetVariable),
    ("unexpected character", Rule::Complaint),
    ("unterminated quoted value", Rule::Complaint),
    ("nvalid template", Rule::Complaint),
    ("nvalid interpolation format", Rule::Complaint),
];

static SEARCH: LazyLock<Marks<Rule>> = LazyLock::new(|| Marks::new(MARKS));

pub(super) fn find(text: &[u8], syntax: Syntax, found: &mut Vec<Place>) {
    SEARCH.visit(text, |rule, mark| {
        let count = found.len();
        if rule.holds_in(syntax) {
            rule.apply(text, mark, found);
        }
        found[count..]
            .iter()
            .map(|place| place.range.end)
            .max()
            .unwrap_or(0)
    });
}

impl Rule {
    fn holds_in(self, syntax: Syntax) -> bool {
        match self {
            _ if syntax == Syntax::Typed => false,
            Rule::UnitEnvironment
            | Rule::VariableOption
            | Rule::Field
            | Rule::GateEntry
            | Rule::List => true,
            Rule::Described
            | Rule::Pair
            | Rule::Underlined
            | Rule::UnsetVariable
            | Rule::Complaint => syntax == Syntax::Report,
        }
    }

    fn apply(self, text: &[u8], mark: Range<usize>, found: &mut Vec<Place>) {
        match self {
            Rule::UnitEnvironment => unit_environment(text, mark, found),
            Rule::VariableOption => variable_option(text, mark.end, found),
            Rule::Field => {
                if let Some(place) = field(text, mark) {
                    found.push(place);
                }
            }
            Rule::GateEntry => {
                if let Some(entry) = gate_entry(text, mark) {
                    found.push(Place::by_context(entry));
                }
            }
            Rule::List => {
                let bracket = run_end(text, mark.end, is_space);
                if text.get(bracket) == Some(&b'[') {
                    environment::find_in_list(text, bracket, found);
                }
            }
            Rule::Described => described(text, mark, found),
            Rule::Pair => pair(text, mark, found),
            Rule::Underlined => {
                let name = &text[run_start(text, mark.start, |byte| !is_space(byte))..mark.start];
                if names::weigh(name) == Some(Weight::Secret) {
                    found.push(Place::by_context(mark.end..text::line_end(text, mark.end)));
                }
            }
            Rule::UnsetVariable => {
                let end = run_start(text, mark.start, |byte| byte == b'"' || byte == b'\\');
                let name = run_start(text, end, is_word)..end;
                let is_usual = text[name.clone()].contains(&b'_')
                    && !text[name.clone()].iter().any(u8::is_ascii_lowercase);
                if !is_usual {
                    found.push(Place::by_context(name));
                }
            }
            Rule::Complaint => {
                found.push(Place::by_context(text::trimmed(
                    text,
                    mark.end..text::line_end(text, mark.end),
                )));
            }
        }
    }
}

fn unit_environment(text: &[u8], mark: Range<usize>, found: &mut Vec<Place>) {
    let key = &text[run_start(text, mark.start, is_word)..mark.start];
    let first = mark.end + usize::from(text.get(mark.end).is_some_and(|&byte| is_quote(byte)));
    let starts_with_variable = text.get(run_end(text, first, is_word)) == Some(&b'=');
    if !matches!(key, b"" | b"Default" | b"Manager") || !starts_with_variable {
        return;
    }

    let mut end = text::line_end(text, mark.end);
    while text[end - 1] == b'\\' && end < text.len() {
        end = text::line_end(text, text::next_line(text, end));
    }
    environment::find_in_words(text, mark.end..end, found);
}

/// `sed -e`, `ps -e` and the like take no `NAME=` in capitals.
fn variable_option(text: &[u8], after: usize, found: &mut Vec<Place>) {
    let mut start = run_end(text, after, |byte| is_blank(byte) || byte == b'=');
    let quote = Quote::at(text, start);
    start += quote.map_or(0, Quote::length);

    let name_end = run_end(text, start, |byte| {
        byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_'
    });
    if name_end == start || text.get(name_end) != Some(&b'=') {
        return;
    }

    let line = &text[..text::line_end(&text[..text.len().min(start + MAX_VALUE)], start)];
    let (start_of_value, quote) = match Quote::at(line, name_end + 1) {
        Some(inner) if quote.is_none() => (name_end + 1 + inner.length(), Some(inner)),
        _ => (name_end + 1, quote),
    };
    let closed = quote.and_then(|quote| quote.closed_at(line, start_of_value, line.len()));
    let end = closed
        .unwrap_or_else(|| run_end(line, start_of_value, |byte| !is_space(byte) && byte != b'"'));
    environment::find_in_value(text, start..name_end, start_of_value..end, found);
}

/// `FIELD=text` with its indented lines, or in JSON a string or a list of bytes.
fn field(text: &[u8], name: Range<usize>) -> Option<Place> {
    if text.get(name.end) == Some(&b'=') {
        let column = name.start - text::line_start(text, name.start)?;
        let block = text::indented_block(text, name.end, column);
        let end = if block.is_empty() {
            text::line_end(text, name.end)
        } else {
            block.end
        };
        return Some(Place::by_context(name.end + 1..end));
    }

    if text.get(name.end) != Some(&b'"') {
        return None;
    }
    let start = run_end(text, name.end + 1, |byte| is_blank(byte) || byte == b':');
    if let Some(quote) = Quote::at(text, start) {
        let end = quote
            .closed_at(text, start + 1, text.len())
            .unwrap_or(text.len());
        return Some(Place::by_context(start + 1..end));
    }

    if text.get(start) != Some(&b'[') {
        return None;
    }
    let end = run_end(text, start + 1, |byte| {
        byte.is_ascii_digit() || is_space(byte) || byte == b','
    });
    Some(Place {
        needs_quotes: true,
        ..Place::by_context(text::trimmed(text, start + 1..end))
    })
}

/// From the line to the entry's end. Who called, and when, comes before it.
fn gate_entry(text: &[u8], mark: Range<usize>) -> Option<Range<usize>> {
    let before = &text[mark.start.saturating_sub(256)..mark.start];
    let has = |key: &str| memchr::memmem::find(before, key.as_bytes()).is_some();
    if !has("\"peer") || !has("\"mode") || !has("\"role") {
        return None;
    }

    let line_end = text::line_end(text, mark.end);
    let is_inside_string = text[mark.start + 1] == b'\\';
    if is_inside_string && let Some(end) = Quote::at(b"\"", 0)?.closed_at(text, mark.end, line_end)
    {
        return Some(mark.end..end);
    }
    Some(mark.end..line_end)
}

fn described(text: &[u8], heading: Range<usize>, found: &mut Vec<Place>) {
    let Some(line_start) = text::line_start(text, heading.start) else {
        return;
    };
    let block = text::indented_block(text, heading.end, heading.start - line_start);
    let column = run_end(text, block.start, is_blank) - block.start;

    for line in text::lines(text, block) {
        let content = text::trimmed(text, line.clone());
        let colon = text[content.clone()].iter().position(|&byte| byte == b':');

        // A value's further lines are indented further.
        let is_first_line = content.start - line.start == column;
        if is_first_line && let Some(colon) = colon {
            let name = content.start..content.start + colon;
            let value = text::trimmed(text, name.end + 1..content.end);
            let is_source = text[value.clone()].starts_with(b"<set to ")
                || text[value.clone()].starts_with(b"(v1:");
            if !is_source {
                environment::find_in_value(text, name, value, found);
            }
        } else {
            found.push(Place::by_context(content));
        }
    }
}

fn pair(text: &[u8], mark: Range<usize>, found: &mut Vec<Place>) {
    let is_gap = |byte: u8| is_space(byte) || is_quote(byte) || b",\\".contains(&byte);
    let name_end = run_start(text, mark.start, is_gap);
    let name = run_start(text, name_end, |byte| {
        is_word(byte) || b".-".contains(&byte)
    })..name_end;
    let key_end = run_start(text, name.start, |byte| is_gap(byte) || byte == b':');
    if &text[run_start(text, key_end, is_word)..key_end] != b"name" {
        return;
    }

    let start = run_end(text, mark.end, is_blank);
    let line_end = text::line_end(&text[..text.len().min(start + MAX_VALUE)], start);
    let value = match Quote::at(text, start) {
        Some(quote) => {
            let inside = start + quote.length();
            inside
                ..quote
                    .closed_at(text, inside, text.len())
                    .unwrap_or(text.len())
        }
        None if matches!(text.get(start), Some(b'|' | b'>')) => {
            return named::find_under(text, mark.start + 1..mark.start + 6, found);
        }
        // YAML folds a long value onto further lines.
        None => {
            let column = mark.start + 1 - text::line_start(text, mark.start).unwrap_or(mark.start);
            let folded = text::indented_block(text, start, column + 1);
            start..if folded.is_empty() {
                line_end
            } else {
                folded.end
            }
        }
    };
    environment::find_in_value(text, name, value, found);
}
