//! Values that stand under a secret's name, in any language: `password: x`, `--token x`,
//! `<secret>x</secret>`.
//!
//! A name is found by a stem and weighed. `joint` reads what ties a value to it, `extent` finds
//! where that value ends, and `evidence` decides how much the value must look like a secret.

mod evidence;
mod extent;
mod fallback;
mod joint;
mod markup;
mod nested;
mod site;

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, Input};

use self::evidence::Evidence;
use self::extent::Value;
use self::joint::Joint;
use self::site::Site;
use super::marks::searcher;
use super::names::{self, STEMS, Weight};
use super::text::{self, is_word, run_start};
use super::{Place, Syntax, values};

const MAX_NAME: usize = 128;

static SEARCHER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let capitalised = |stem: &str| stem[..1].to_uppercase() + &stem[1..];
    searcher(
        STEMS
            .iter()
            .flat_map(|stem| [stem.to_string(), stem.to_uppercase(), capitalised(stem)]),
    )
});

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
            if let Some(place) = announced(text, start..next) {
                found.push(place);
            }
            continue;
        }
        let Some(weight) = names::weigh(&text[start..next]) else {
            continue;
        };

        let count = found.len();
        let site = Site {
            text,
            syntax,
            name: start..next,
            weight,
        };
        site.find(found);
        next = found[count..]
            .iter()
            .fold(next, |next, place| next.max(place.range.end));
    }
}

/// An ordinary word with two more after it. Logs have a great many.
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
    let site = Site {
        text,
        syntax: Syntax::Settings,
        name: key,
        weight: Weight::Secret,
    };
    site.find(found);
}

impl Site<'_> {
    fn find(&self, found: &mut Vec<Place>) {
        if let Some(key) = self.paired_key() {
            let paired = Site {
                name: key,
                ..self.clone()
            };
            return paired.find_own(found);
        }
        self.find_own(found);
    }

    fn find_own(&self, found: &mut Vec<Place>) {
        if let Some(content) = self.element_content() {
            if let Some(place) = self.judge(&Value::literal(content), Evidence::None) {
                found.push(place);
            }
            return;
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
        if let Some(place) = place {
            found.push(place);
        }
    }
}
