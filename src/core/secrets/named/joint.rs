//! What stands around a name: what leads up to it on its line, and what ties a value to it.

use super::site::Site;
use crate::core::secrets::text::{
    self, Quote, is_blank, is_quote, is_space, is_word, run_end, run_start,
};
use crate::core::secrets::{Syntax, values};

/// Names that are also words of a sentence.
const SENTENCE_WORDS: &[&str] = &[
    "apikey",
    "auth",
    "authorization",
    "community",
    "cookie",
    "credential",
    "credentials",
    "key",
    "keys",
    "pass",
    "passcode",
    "passphrase",
    "passwd",
    "password",
    "passwords",
    "pepper",
    "psk",
    "pwd",
    "salt",
    "secret",
    "secrets",
    "session",
    "signature",
    "token",
    "tokens",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Joint {
    /// `name=value`, with no space.
    Glued,
    /// `=`, `=>` or `:=`, with one.
    Equals,
    Colon,
    Space,
    /// `define('NAME', 'value')`, the next of a list of arguments, or a literal that it is compared
    /// with.
    Comma,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lead {
    /// Nothing but indentation, a list's dash or `export`.
    First,
    /// Only a comment's mark, or what grep, `cat -n` or a log puts before a line.
    Aside,
    Within,
}

/// A quick way past most stems: no joint starts with any other byte.
pub(super) fn may_follow(text: &[u8], name_end: usize) -> bool {
    text.get(name_end)
        .is_some_and(|&byte| is_space(byte) || b"=:\"'\\]<>".contains(&byte))
}

impl Site<'_> {
    /// The joint, and where the value starts.
    pub(super) fn joint(&self) -> Option<(Joint, usize)> {
        let text = self.text;
        let after = self.past_closers();
        let at = run_end(text, after, is_blank);
        let past = |length: usize| run_end(text, at + length, is_blank);

        Some(match text[at..] {
            [b'=' | b'!', b'=', ..] if at > after && Quote::at(text, past(2)).is_some() => {
                (Joint::Comma, past(2))
            }
            [b'=', b'=' | b'~', ..]
                if at > after || text.get(at + 2).is_none_or(|&byte| is_space(byte)) =>
            {
                return None;
            }
            [b':', b':' | b'/', ..] => return None,
            [b'=', b'>', ..] | [b':', b'=', ..] if !self.is_in_expansion() => {
                (Joint::Equals, past(2))
            }
            [b'=', ..] if at == after && (past(1) == at + 1 || !self.may_be_spaced()) => {
                (Joint::Glued, at + 1)
            }
            [b'=', ..] => (Joint::Equals, past(1)),
            [b':', ..] if self.is_in_expansion() => self.default_at(at + 1)?,
            // `/etc/passwd:root:x:0`
            [b':', ..] if self.byte_before() == b'/' && after == self.name.end => return None,
            [b':', ..] => self.past_annotation(past(1)),
            [b',', ..] if after > self.name.end => self.next_argument(at + 1)?,
            [b'\r' | b'\n', ..] if self.is_option() => self.next_line_argument(at)?,
            _ if at > after => (Joint::Space, at),
            _ => return None,
        })
    }

    /// Past the quote and the bracket of `['password']`.
    pub(super) fn past_closers(&self) -> usize {
        let mut at = self.name.end;
        if let Some(length) = [&b"\\\""[..], b"\"", b"'"]
            .iter()
            .position(|quote| self.text[at..].starts_with(quote))
        {
            at += if length == 0 { 2 } else { 1 };
        }
        at + usize::from(self.text.get(at) == Some(&b']'))
    }

    /// To a shell, `PASSWORD= command` sets nothing.
    fn may_be_spaced(&self) -> bool {
        self.syntax == Syntax::Code || self.is_setting(self.lead())
    }

    fn is_in_expansion(&self) -> bool {
        self.text[..self.name.start].ends_with(b"${")
    }

    /// `${PASSWORD:-default}`
    fn default_at(&self, at: usize) -> Option<(Joint, usize)> {
        match self.text.get(at)? {
            b'?' | b'+' => None,
            b'-' | b'=' => Some((Joint::Glued, at + 1)),
            _ => Some((Joint::Glued, at)),
        }
    }

    /// `SECRET_KEY: str = "value"`
    fn past_annotation(&self, start: usize) -> (Joint, usize) {
        let end = run_end(self.text, start, |byte| {
            is_word(byte) || b"[]&".contains(&byte)
        });
        if self.syntax != Syntax::Settings && end > start && self.text[end..].starts_with(b" = ") {
            return (Joint::Equals, end + 3);
        }
        (Joint::Colon, start)
    }

    fn next_argument(&self, at: usize) -> Option<(Joint, usize)> {
        let start = run_end(self.text, at, is_space);
        let before = run_start(self.text, self.name.start, |byte| {
            is_quote(byte) || is_space(byte)
        });
        let is_call = matches!(self.text[..before], [.., last, b'('] if is_word(last));

        Quote::at(self.text, start)?;
        (is_call || self.is_option()).then_some((Joint::Comma, start))
    }

    /// Arguments one a line, as YAML and `kubectl describe` list them.
    fn next_line_argument(&self, at: usize) -> Option<(Joint, usize)> {
        let mut start = run_end(self.text, text::next_line(self.text, at), is_blank);
        if self.text[start..].starts_with(b"- ") {
            start += 2;
        }

        let end = run_end(self.text, start, |byte| !is_space(byte));
        let is_one_word =
            end > start && text::ends_line(self.text, end) && self.text[end - 1] != b':';
        (is_one_word && self.lead() == Lead::First).then_some((Joint::Comma, start))
    }

    pub(super) fn lead(&self) -> Lead {
        let Some(start) = text::line_start(self.text, self.name.start) else {
            return Lead::Within;
        };
        let lead = &self.text[start..self.name.start];
        let lead = lead.strip_prefix("\u{feff}".as_bytes()).unwrap_or(lead);
        let lead = lead
            .strip_suffix(b"\"")
            .or(lead.strip_suffix(b"'"))
            .unwrap_or(lead);

        let is_nothing =
            |word: &&[u8]| word.iter().all(|byte| b"+-".contains(byte)) || *word == b"export";
        let mut words = lead
            .split(u8::is_ascii_whitespace)
            .filter(|word| !is_nothing(word));
        let Some(first) = words.next() else {
            return Lead::First;
        };

        let is_mark = first
            .iter()
            .all(|byte| byte.is_ascii_digit() || b"#;/*<>!|-".contains(byte));
        let is_label = first.ends_with(b":") || first.ends_with(b"-");
        if (is_mark || is_label) && words.all(|word| word == b"#") {
            Lead::Aside
        } else {
            Lead::Within
        }
    }

    /// It is the key of a line of settings.
    pub(super) fn is_setting(&self, lead: Lead) -> bool {
        lead == Lead::First && self.syntax == Syntax::Settings
    }

    /// The rest of its line is its value, as with `rocommunity x 10.0.0.0/8` and
    /// `sentinel auth-pass main x`.
    pub(super) fn is_directive(&self, lead: Lead) -> bool {
        let is_key = self.is_setting(lead) || self.word_before() == b"sentinel";
        is_key && self.is_compound() && !self.is_option()
    }

    /// No sentence and no code would have this before a `=`: it is in a query, a command or an
    /// environment.
    pub(super) fn is_in_data(&self) -> bool {
        let is_shell_assignment = self.is_upper_case() && self.syntax != Syntax::Code;
        self.is_option() || is_shell_assignment || b"?&;{".contains(&self.byte_before())
    }

    /// `"password": 1234`
    pub(super) fn takes_only_literals(&self) -> bool {
        let is_json = self.text[self.name.end..].starts_with(b"\":");
        is_json
            || (self.syntax == Syntax::Code
                && text::open_quote(self.text, self.name.start).is_none())
    }

    pub(super) fn is_option(&self) -> bool {
        self.name().starts_with(b"-")
    }

    pub(super) fn is_compound(&self) -> bool {
        !values::is_among(self.name(), SENTENCE_WORDS) && !self.name().ends_with(b".")
    }

    pub(super) fn is_upper_case(&self) -> bool {
        !self.name().iter().any(u8::is_ascii_lowercase)
    }

    pub(super) fn byte_before(&self) -> u8 {
        self.text[..self.name.start]
            .last()
            .copied()
            .unwrap_or(b'\n')
    }

    pub(super) fn word_before(&self) -> &[u8] {
        let end = run_start(self.text, self.name.start, is_blank);
        &self.text[run_start(self.text, end, is_word)..end]
    }
}
