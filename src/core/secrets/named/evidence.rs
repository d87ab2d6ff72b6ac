//! How much a value under a name must look like a secret, and whether it does.

use super::extent::Value;
use super::joint::{Joint, Lead};
use super::site::Site;
use crate::core::secrets::names::Weight;
use crate::core::secrets::{Certainty, Place, Syntax, text, values};

/// What follows an option in a sentence about it.
#[rustfmt::skip]
const SMALL_WORDS: &[&str] = &[
    "a",
    "and",
    "argument",
    "as",
    "can",
    "flag",
    "for",
    "if",
    "in",
    "instead",
    "is",
    "must",
    "not",
    "on",
    "option",
    "options",
    "or",
    "requires",
    "the",
    "to",
    "was",
    "when",
    "will",
    "with",
];

/// How much a value must look like a secret to be taken for one.
#[derive(PartialEq)]
pub(super) enum Evidence {
    None,
    Unusual,
    Random,
    /// It is no value at all, however it looks.
    Impossible,
}

impl Site<'_> {
    pub(super) fn judge(&self, value: &Value, needed: Evidence) -> Option<Place> {
        let bytes = &self.text[value.range.clone()];
        let is_example = !self.syntax.is_of_settings() && values::is_placeholder(bytes);
        if is_example || values::is_harmless(bytes) || self.is_shell_variable(bytes) {
            return None;
        }

        let is_secret = match needed {
            Evidence::Impossible => false,
            _ if self.weight == Weight::Doubtful => {
                values::is_random(bytes) || self.is_login(bytes) || self.is_webhook(bytes)
            }
            Evidence::None => true,
            Evidence::Unusual => values::is_unusual(bytes),
            Evidence::Random => values::is_random(bytes),
        };
        if !is_secret {
            return None;
        }

        let is_sure =
            self.weight == Weight::Secret && bytes.len() >= 20 && values::is_random(bytes);
        Some(Place {
            range: value.range.clone(),
            certainty: if is_sure {
                Certainty::ByContextAndLook
            } else {
                Certainty::ByContext
            },
            needs_quotes: !value.is_literal
                && self.takes_only_literals()
                && bytes.iter().all(u8::is_ascii_digit),
        })
    }

    pub(super) fn evidence_needed(&self, joint: Joint, value: &Value) -> Evidence {
        let bytes = &self.text[value.range.clone()];
        let in_settings = self.syntax.is_of_settings();

        match joint {
            Joint::Space | Joint::Comma if self.is_option() => {
                let is_usage = bytes
                    .iter()
                    .all(|&byte| byte.is_ascii_uppercase() || byte == b'_');
                let is_next_option = bytes.starts_with(b"--")
                    || (bytes.starts_with(b"-") && !values::is_random(bytes));
                if is_usage || is_next_option || values::is_among(bytes, SMALL_WORDS) {
                    return Evidence::Impossible;
                }
                Evidence::None
            }
            Joint::Comma if in_settings => Evidence::None,
            Joint::Comma => Evidence::Unusual,
            Joint::Space => self.evidence_after_space(value),
            Joint::Equals | Joint::Glued | Joint::Colon if value.is_literal => Evidence::None,
            Joint::Equals | Joint::Glued | Joint::Colon => self.evidence_for_bare(joint, value),
        }
    }

    /// `requirepass x` and `PASSWORD 'x'`, as against "Failed password for root".
    fn evidence_after_space(&self, value: &Value) -> Evidence {
        let lead = self.lead();
        // A package's name before a tab starts a row of a table.
        let is_row = !self.syntax.is_of_settings() && self.text[self.name.end] == b'\t';
        let is_alone = lead != Lead::Within && value.ends_line && !is_row;
        if value.is_literal && self.is_header() {
            return Evidence::None;
        }

        // PAM's controls, and a block of nginx or CSS.
        if !value.is_literal
            && matches!(
                self.text[value.range.start..],
                [b'[', b'a'..=b'z', ..] | [b'{', b' ' | b'\n', ..]
            )
        {
            return Evidence::Impossible;
        }
        if self.is_directive(lead) || (is_alone && (self.is_setting(lead) || self.is_compound())) {
            return Evidence::None;
        }
        if self.is_upper_case()
            && (value.is_literal || self.word_before().eq_ignore_ascii_case(b"ENV"))
        {
            return Evidence::None;
        }
        if self.weight == Weight::Doubtful
            || (!value.is_literal && values::is_code(&self.text[value.range.clone()]))
        {
            return if is_alone {
                Evidence::Random
            } else {
                Evidence::Impossible
            };
        }

        let is_password = self.name().to_ascii_lowercase().ends_with(b"password");
        if is_password || self.is_compound() {
            Evidence::Unusual
        } else {
            Evidence::Random
        }
    }

    fn evidence_for_bare(&self, joint: Joint, value: &Value) -> Evidence {
        let bytes = &self.text[value.range.clone()];
        let lead = self.lead();
        let is_number = bytes.iter().all(u8::is_ascii_digit);

        if self.is_setting(lead) || self.is_header() || (joint == Joint::Glued && self.is_in_data())
        {
            return Evidence::None;
        }
        if self.takes_only_literals() && is_number {
            return Evidence::None;
        }
        let is_variable = self.byte_before() == b'$'
            || self.name().starts_with(b"self.")
            || self.name().starts_with(b"this.");
        if values::is_code(bytes) || value.is_in_code || (is_variable && joint == Joint::Equals) {
            return Evidence::Impossible;
        }

        let is_in_string = text::open_quote(self.text, self.name.start).is_some();
        if self.syntax == Syntax::Code && !is_in_string && lead != Lead::Aside {
            return Evidence::Impossible;
        }
        // "PASS: test_name" is a verdict.
        let is_verdict = self.name() == b"PASS" && joint == Joint::Colon;
        if joint == Joint::Glued || (lead != Lead::Within && value.ends_line && !is_verdict) {
            return Evidence::None;
        }
        Evidence::Unusual
    }

    /// In a script, `$anything` is a variable.
    fn is_shell_variable(&self, value: &[u8]) -> bool {
        let is_in_single_quotes = self.text[self.name.end..].starts_with(b"='");
        self.syntax == Syntax::Shell && !is_in_single_quotes && matches!(value, [b'$' | b'`', ..])
    }

    /// `auth = user:password`
    fn is_login(&self, value: &[u8]) -> bool {
        let is_pair = value.iter().filter(|&&byte| byte == b':').count() == 1
            && !value.contains(&b' ')
            && !value.contains(&b'/');
        let is_named_so = self.name_holds("auth") || self.name_holds("cred");
        is_named_so && self.syntax.is_of_settings() && (is_pair || values::is_unusual(value))
    }

    /// Whoever has such a URL can post to it.
    fn is_webhook(&self, value: &[u8]) -> bool {
        let mut parts = value.split(|byte| b"/?=".contains(byte));
        self.name_holds("webhook") && parts.any(values::is_random)
    }
}
