//! Where a value ends.

use std::ops::Range;

use super::joint::{Joint, Lead};
use super::site::Site;
use crate::core::secrets::text::{self, Quote, is_blank, is_quote, is_space, is_word, run_end};
use crate::core::secrets::{Syntax, values};

/// The longest string that is followed over the end of its line.
const MAX_STRING: usize = 64 * 1024;
/// A longer bare value is not examined for where it might end sooner.
const MAX_WORD: usize = 256;

const SCHEMES: &[&str] = &[
    "apikey",
    "basic",
    "bearer",
    "bot",
    "digest",
    "negotiate",
    "oauth",
    "token",
];

pub(super) struct Value {
    pub range: Range<usize>,
    /// It is quoted, or the content of an element.
    pub is_literal: bool,
    /// Nothing follows it on its line but a `;`.
    pub ends_line: bool,
    /// It is a word, and what follows makes it an argument or a part of an expression.
    pub is_in_code: bool,
}

impl Value {
    pub fn literal(range: Range<usize>) -> Value {
        Value {
            range,
            is_literal: true,
            ends_line: false,
            is_in_code: false,
        }
    }
}

impl Site<'_> {
    pub(super) fn value(&self, joint: Joint, start: usize) -> Option<Value> {
        let text = self.text;
        let open = self.enclosing_quote();
        // In `"password=" + x` the quote closes a string.
        if open.is_some() && text.get(start) == open.as_ref() {
            return None;
        }

        // Python's b"" and r"", and the shell's $''.
        let has_prefix =
            matches!(text[start..], [b'b' | b'r' | b'u' | b'$', quote, ..] if is_quote(quote));
        if let Some(quote) = Quote::at(text, start + usize::from(has_prefix)) {
            return Some(self.quoted(quote, start + usize::from(has_prefix)));
        }

        let lead = self.lead();
        let runs_to_line_end = match joint {
            Joint::Space => self.is_directive(lead),
            Joint::Comma => false,
            _ => self.is_setting(lead) && !self.is_option() && open.is_none(),
        };
        let end = if runs_to_line_end {
            self.end_of_setting(joint, start)
        } else {
            self.end_of_word(start, open)
        };

        let rest = run_end(text, end, |byte| is_blank(byte) || byte == b';');
        let is_name = text[start..end]
            .iter()
            .all(|&byte| byte.is_ascii_alphabetic() || byte == b'_');
        let is_argument =
            matches!(text[end..], [b')', ..] | [b',', b' ' | b'\n', ..]) && self.is_in_call();
        let is_statement = joint != Joint::Space
            && joint != Joint::Glued
            && matches!(text[end..], [b';' | b',', ..]);

        Some(Value {
            range: start..end,
            is_literal: false,
            ends_line: text::ends_line(text, rest),
            is_in_code: is_name && (is_argument || is_statement),
        })
    }

    /// The string that the name is only a part of.
    fn enclosing_quote(&self) -> Option<u8> {
        if self.past_closers() > self.name.end {
            None
        } else {
            text::open_quote(self.text, self.name.start)
        }
    }

    fn is_in_call(&self) -> bool {
        let before = &self.text[..self.name.start];
        before.ends_with(b"(") || before.ends_with(b", ") || self.lead() == Lead::First
    }

    fn quoted(&self, quote: Quote, at: usize) -> Value {
        let text = self.text;
        let start = at + quote.length();
        let limit = text.len().min(start + MAX_STRING);
        let line_end = text::line_end(&text[..limit], start);

        // Not every language has escapes, so `'ends in\'` may be whole.
        let ends_with_quote =
            quote.length() == 1 && line_end > start && text[line_end - 1] == text[at];
        let on_its_line = quote
            .closed_at(text, start, line_end)
            .or(ends_with_quote.then_some(line_end - 1));
        let later = || {
            if self.syntax.is_of_settings() {
                quote.closed_at(text, start, limit)
            } else {
                None
            }
        };
        let Some(end) = on_its_line.or_else(later) else {
            return Value::literal(start..text::line_end(text, start));
        };

        // To an INI parser, the quotes of `"a"b` are a part of the value.
        let after = end + quote.length();
        if self.is_setting(self.lead()) && text.get(after).is_some_and(|&byte| is_word(byte)) {
            return Value::literal(at..text::line_end(text, after));
        }

        let rest = run_end(text, after, |byte| byte == b';');
        Value {
            ends_line: text::ends_line(text, rest),
            ..Value::literal(start..end)
        }
    }

    /// A comment cannot be told from the rest of a password, so it goes too, unless the value is
    /// plainly no secret.
    fn end_of_setting(&self, joint: Joint, start: usize) -> usize {
        let text = self.text;
        let mut end = text::line_end(text, start);

        let line = &text[start..end];
        let comment = line
            .windows(2)
            .position(|pair| matches!(pair, [b' ' | b'\t', b'#' | b';']));
        if let Some(comment) = comment
            && values::is_harmless(line[..comment].trim_ascii_end())
        {
            return start;
        }

        while end > start && text[end - 1] == b'\\' && end < text.len() {
            end = text::line_end(text, text::next_line(text, end));
        }
        let end = text::trimmed(text, start..end).end;
        if joint == Joint::Space && end > start && text[end - 1] == b';' {
            end - 1
        } else {
            end
        }
    }

    fn end_of_word(&self, start: usize, open: Option<u8>) -> usize {
        let text = self.text;
        if self.syntax == Syntax::Arguments && text[start - 1] == 0 {
            return run_end(text, start, |byte| byte != 0);
        }
        if let Some(end) = self.end_of_reference(start) {
            return end;
        }

        // `"PASSWORD=two words"` and `Server=db;Password=two words;` end only at their own marks.
        let before = self.byte_before();
        let takes_spaces = (open == Some(before) && self.is_upper_case())
            || before == b';'
            || self.is_cookie(start);
        let is_in_word = |byte: u8| {
            !byte.is_ascii_control() && Some(byte) != open && (takes_spaces || byte != b' ')
        };

        let mut end = start;
        while end < text.len() && is_in_word(text[end]) {
            match text[end..] {
                [b'\\', b'n' | b'r' | b'"', ..] if open.is_some() => break,
                [b'\\', b'\\' | b' ', ..] => end += 2,
                _ => end += 1,
            }
        }

        if end - start > MAX_WORD && !b"?&".contains(&before) {
            return end;
        }
        start + self.without_what_follows(&text[start..end], start)
    }

    /// `${...}`, `$(...)` and `{{ ... }}` may hold spaces.
    fn end_of_reference(&self, start: usize) -> Option<usize> {
        let rest = &self.text[start..self.text.len().min(start + MAX_WORD)];
        let closer: &[u8] = match rest {
            [b'{', b'{', ..] => b"}}",
            [b'<', b'%', ..] => b"%>",
            [b'$', b'(', ..] => b")",
            [b'$', b'{', ..] => b"}",
            _ => return None,
        };
        Some(start + memchr::memmem::find(rest, closer)? + closer.len())
    }

    /// The length of `word` without the next pair of a list, or the punctuation of what it stands
    /// in.
    fn without_what_follows(&self, word: &[u8], start: usize) -> usize {
        if self.is_cookie(start) {
            return word.len();
        }
        let before = self.byte_before();
        let starts_pair = |at: usize| {
            let end = run_end(word, at, |byte| {
                byte.is_ascii_alphabetic() || b"_ ".contains(&byte)
            });
            end >= at + 3 && word.get(end) == Some(&b'=')
        };

        for (at, &byte) in word.iter().enumerate() {
            let ends_it = match byte {
                b'&' => b"?&".contains(&before) || starts_pair(at + 1),
                b';' | b',' => before == byte || starts_pair(at + 1),
                b'}' => before == b'{',
                b')' => &word[at..] == b"):",
                b'"' => matches!(word[at + 1..], [] | [b',' | b'}' | b']', ..]),
                _ => false,
            };
            if ends_it {
                return at;
            }
        }

        let closers: &[u8] = if self.syntax == Syntax::Shell {
            b";"
        } else {
            b",;)]}"
        };
        let is_closed_inside = |closer: u8| {
            [(b'(', b')'), (b'[', b']'), (b'{', b'}')]
                .iter()
                .any(|pair| pair.1 == closer && word.contains(&pair.0))
        };
        word.len()
            - word
                .iter()
                .rev()
                .take_while(|&&byte| closers.contains(&byte) && !is_closed_inside(byte))
                .count()
    }

    /// The header `Cookie: a=1; b=2`.
    fn is_cookie(&self, start: usize) -> bool {
        let first = &self.text[start..run_end(self.text, start, |byte| {
            is_word(byte) || b"-.[".contains(&byte)
        })];
        self.name_holds("cookie") && self.text[start + first.len()..].starts_with(b"=")
    }

    pub(super) fn is_header(&self) -> bool {
        let start = run_end(self.text, self.name.end, |byte| b": \"".contains(&byte));
        self.is_cookie(start) || self.scheme_end(start).is_some()
    }

    /// Of `Bearer x`, only `x` is secret.
    pub(super) fn without_scheme(&self, mut value: Value) -> Value {
        let Some(start) = self.scheme_end(value.range.start) else {
            return value;
        };

        if value.range.end <= start {
            let is_in_word =
                |byte: u8| !is_space(byte) && !is_quote(byte) && !b"\\,;]".contains(&byte);
            value.range.end = self
                .end_of_reference(start)
                .unwrap_or_else(|| run_end(self.text, start, is_in_word));
        }
        Value {
            range: start..value.range.end,
            is_literal: true,
            ..value
        }
    }

    fn scheme_end(&self, start: usize) -> Option<usize> {
        // Go prints a header's values as a list.
        let start = start + usize::from(self.text.get(start) == Some(&b'['));
        let end = run_end(self.text, start, |byte| byte.is_ascii_alphabetic());

        let is_scheme =
            self.name_holds("auth") && values::is_among(&self.text[start..end], SCHEMES);
        (is_scheme && self.text.get(end) == Some(&b' ')).then_some(end + 1)
    }
}
