//! A value of several lines or parts: YAML's blocks, and a list or a table under a secret's name.

use std::ops::Range;

use super::joint::{Joint, Lead};
use super::site::Site;
use crate::core::secrets::names::{self, Weight};
use crate::core::secrets::text::{self, is_space, run_end};
use crate::core::secrets::{Place, Syntax, values};

const MAX_BRACKETED: usize = 4096;

impl Site<'_> {
    /// False if what starts at `start` is one simple value.
    pub(super) fn find_nested(&self, joint: Joint, start: usize, found: &mut Vec<Place>) -> bool {
        let is_keyword_argument =
            joint == Joint::Glued && self.syntax == Syntax::Code && self.opens_brackets(start);
        if !matches!(joint, Joint::Colon | Joint::Equals) && !is_keyword_argument {
            return false;
        }
        let is_searched = self.syntax.is_of_settings() || self.syntax == Syntax::Report;

        if self.opens_brackets(start) {
            if is_searched {
                self.find_in_brackets(start, found);
            }
            return true;
        }

        let marker = &self.text[start..run_end(self.text, start, |byte| b"|>+-".contains(&byte))];
        if joint != Joint::Colon || !text::ends_line(self.text, start + marker.len()) {
            return false;
        }
        if is_searched && self.lead() == Lead::First {
            self.find_in_block(start, marker, found);
        }
        true
    }

    fn opens_brackets(&self, start: usize) -> bool {
        let Some(b'[' | b'{' | b'(') = self.text.get(start) else {
            return false;
        };
        let next = run_end(self.text, start + 1, is_space);
        next > start + 1
            || matches!(
                self.text.get(next),
                None | Some(b'"' | b'\'' | b']' | b'}' | b')')
            )
    }

    /// Python's `("one" "two")` is one string. In a list or a table, the strings that look random
    /// are hidden.
    fn find_in_brackets(&self, start: usize, found: &mut Vec<Place>) {
        let text = self.text;
        let is_one_value = self.weight == Weight::Secret && text[start] != b'{';
        let limit = text.len().min(start + MAX_BRACKETED);

        for string in text::strings_of_expression(text, start + 1..limit, b"") {
            let next = run_end(text, string.whole.end, is_space);
            let is_key = matches!(text.get(next), Some(b':' | b'='));
            let value = &text[string.inside.clone()];
            if !is_key
                && !values::is_harmless(value)
                && ((is_one_value && string.depth == 0) || self.is_secret_item(value))
            {
                found.push(Place::by_context(string.inside));
            }
        }
    }

    /// The lines that are indented under the name. A `marker`, `|` or `>`, makes them one string.
    fn find_in_block(&self, start: usize, marker: &[u8], found: &mut Vec<Place>) {
        let text = self.text;
        let column =
            self.name.start - text::line_start(text, self.name.start).unwrap_or(self.name.start);
        let block = text::trimmed(text, text::indented_block(text, start, column));

        let first_line = &text[block.start..text::line_end(text, block.start).min(block.end)];
        let has_parts = marker.is_empty()
            && (first_line.starts_with(b"#")
                || scalar_of(text, block.start..block.start + first_line.len()).start
                    > block.start);
        if !has_parts {
            let value = &text[block.clone()];
            if !values::is_harmless(value)
                && (self.weight == Weight::Secret || values::is_random(value))
            {
                found.push(Place::by_context(block));
            }
            return;
        }

        for line in text::lines(text, block) {
            let has_own_name = text[line.clone()].windows(2).any(|pair| pair == b": ");
            let scalar = scalar_of(text, line);
            let value = &text[scalar.clone()];

            let is_secret = if has_own_name {
                values::is_random(value)
            } else {
                self.is_secret_item(value)
            };
            if is_secret && !values::is_harmless(value) {
                found.push(Place::by_context(scalar));
            }
        }
    }

    /// An item of a list may only name a secret, as under Compose's `secrets`.
    fn is_secret_item(&self, item: &[u8]) -> bool {
        let lists_secrets = ["api", "auth", "pass", "secret", "token"]
            .iter()
            .any(|word| self.name_holds(word));
        let is_a_name =
            names::weigh(item).is_some() || item.iter().any(|byte| b"/.:".contains(byte));
        values::is_random(item) || (lists_secrets && values::is_unusual(item) && !is_a_name)
    }
}

/// What a line of YAML holds after its dash or its key, without quotes.
fn scalar_of(text: &[u8], line: Range<usize>) -> Range<usize> {
    let mut scalar = text::trimmed(text, line);
    if text[scalar.clone()].starts_with(b"- ") {
        scalar.start += 2;
    }

    let bytes = &text[scalar.clone()];
    if bytes.ends_with(b":") {
        return scalar.end..scalar.end;
    }
    if let Some(colon) = bytes.windows(2).position(|pair| pair == b": ") {
        scalar = text::trimmed(text, scalar.start + colon + 2..scalar.end);
    }

    match text[scalar.clone()] {
        [first, .., last] if first == last && text::is_quote(first) => {
            scalar.start + 1..scalar.end - 1
        }
        _ => scalar,
    }
}
