//! Values that stand under a secret's name, in any language: `password: x`, `--token x`, `<secret>x</secret>`.
//!
//! A name is found by a stem and weighed. `joint` reads what ties a value to it, `extent` finds where that value ends,
//! and this file decides how much the value must look like a secret.

mod extent;
mod fallback;
mod joint;
mod markup;
mod nested;

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, Input};

use self::extent::Value;
use self::joint::{Joint, Lead};
use super::marks::searcher;
use super::names::{self, STEMS, Weight};
use super::text::{self, is_word, run_start};
use super::{Certainty, Place, Syntax, values};

const MAX_NAME: usize = 128;

/// What follows an option in a sentence about it.
const SMALL_WORDS: &[&str] = &[
    "a", "and", "argument", "as", "can", "flag", "for", "if", "in", "instead", "is", "must", "not",
    "on", "option", "options", "or", "requires", "the", "to", "was", "when", "will", "with",
];

static SEARCHER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let capitalised = |stem: &str| stem[..1].to_uppercase() + &stem[1..];
    searcher(
        STEMS
            .iter()
            .flat_map(|stem| [stem.to_string(), stem.to_uppercase(), capitalised(stem)]),
    )
});

/// A name in its text.
#[derive(Clone)]
struct Site<'a> {
    text: &'a [u8],
    syntax: Syntax,
    name: Range<usize>,
    weight: Weight,
}

/// How much a value must look like a secret to be taken for one.
#[derive(PartialEq)]
enum Evidence {
    None,
    Unusual,
    Random,
    /// It is no value at all, however it looks.
    Impossible,
}

pub(super) fn find(text: &[u8], syntax: Syntax, found: &mut Vec<Place>) {
    let is_in_name = |byte: u8| is_word(byte) || byte == b'-' || byte == b'.';
    let mut next = 0;

    while let Some(stem) = SEARCHER.find(Input::new(text).range(next..)) {
        let start = run_start(text, stem.start(), is_in_name);
        next = text::run_end(text, stem.end(), is_in_name);
        if next - start > MAX_NAME || !joint::may_follow(text, next) {
            continue;
        }
        if syntax != Syntax::Settings && is_in_sentence(text, start..next) {
            found.extend(announced(text, start..next));
            continue;
        }
        let Some(weight) = names::weigh(&text[start..next]) else {
            continue;
        };

        let count = found.len();
        Site {
            text,
            syntax,
            name: start..next,
            weight,
        }
        .find(found);
        next = found[count..]
            .iter()
            .fold(next, |next, place| next.max(place.range.end));
    }
}

/// A plain word with two more after it. Logs have a great many.
fn is_in_sentence(text: &[u8], name: Range<usize>) -> bool {
    let is_word_of_sentence =
        |word: &[u8]| !word.is_empty() && word[1..].iter().all(u8::is_ascii_lowercase);
    let next_end = text::run_end(text, (name.end + 1).min(text.len()), |byte| {
        byte.is_ascii_lowercase()
    });

    text[name.start].is_ascii_alphabetic()
        && is_word_of_sentence(&text[name.clone()])
        && text.get(name.end) == Some(&b' ')
        && next_end > name.end + 1
        && text.get(next_end) == Some(&b' ')
}

/// "The temporary password for root is: x"
fn announced(text: &[u8], name: Range<usize>) -> Option<Place> {
    if !text[name.clone()].eq_ignore_ascii_case(b"password") {
        return None;
    }
    let reach = &text[..text.len().min(name.end + 120)];
    let end = text::line_end(reach, name.end);
    let start = run_start(reach, end, |byte| !text::is_space(byte)).max(name.end);

    let word = &reach[start..end];
    let is_announced = reach[..start].ends_with(b": ") || reach[..start].ends_with(b" is ");
    let is_secret =
        is_announced && values::is_unusual(word) && !values::is_code(word) && !word.contains(&b'/');
    is_secret.then(|| Place::by_context(start..end))
}

/// The value under the key at `key`, which is known to be a secret's.
pub(super) fn find_under(text: &[u8], key: Range<usize>, found: &mut Vec<Place>) {
    Site {
        text,
        syntax: Syntax::Settings,
        name: key,
        weight: Weight::Secret,
    }
    .find(found);
}

impl Site<'_> {
    fn find(&self, found: &mut Vec<Place>) {
        if let Some(key) = self.paired_key() {
            return Site {
                name: key,
                ..self.clone()
            }
            .find_own(found);
        }
        self.find_own(found);
    }

    fn find_own(&self, found: &mut Vec<Place>) {
        if let Some(content) = self.element_content() {
            return found.extend(self.judge(&Value::literal(content), Evidence::None));
        }
        let Some((joint, start)) = self.joint() else {
            return;
        };
        if self.find_nested(joint, start, found) {
            return;
        }

        let Some(value) = self.value(joint, start) else {
            return;
        };
        let value = self.without_scheme(value);
        let place = self.judge(&value, self.evidence_needed(joint, &value));

        let is_assignment = matches!(joint, Joint::Equals | Joint::Colon | Joint::Glued);
        let is_expression = place.is_none() && !value.is_literal && is_assignment;
        if is_expression && self.weight == Weight::Secret && self.syntax.is_of_settings() {
            self.find_fallbacks(start, found);
        }
        found.extend(place);
    }

    fn judge(&self, value: &Value, needed: Evidence) -> Option<Place> {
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

    fn evidence_needed(&self, joint: Joint, value: &Value) -> Evidence {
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

    fn name(&self) -> &[u8] {
        &self.text[self.name.clone()]
    }

    fn name_holds(&self, word: &str) -> bool {
        self.name()
            .windows(word.len())
            .any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
    }
}
