//! XML's elements, and the pairs in which a name is itself a value: `name: DB_PASSWORD` and then
//! `value: x`.

use std::ops::Range;

use memchr::memmem;

use super::site::Site;
use crate::core::secrets::text::{self, is_quote, is_space, is_word, run_end};

const MAX_CONTENT: usize = 16 * 1024;

impl Site<'_> {
    /// The key `value` that follows this name in JSON, YAML or XML.
    pub(super) fn paired_key(&self) -> Option<Range<usize>> {
        let text = self.text;
        let mut at = self.name.end;
        for closer in ["</name>", "</key>", "</param-name>"] {
            if text[at..].starts_with(closer.as_bytes()) {
                at += closer.len();
            }
        }

        let start = run_end(text, at, |byte| {
            is_space(byte) || is_quote(byte) || b",\\<".contains(&byte)
        });
        let end = run_end(text, start, |byte| is_word(byte) || byte == b'-');
        let is_key = matches!(text.get(end), Some(b':' | b'=' | b'"' | b'\\' | b'>'));
        let names_value = [&b"value"[..], b"string", b"param-value"]
            .iter()
            .any(|key| text[start..end].eq_ignore_ascii_case(key));

        // In `password value=x` the first word is no value of a pair.
        (is_key && names_value && &text[self.name.end..start] != b" ").then_some(start..end)
    }

    /// `<password>x</password>`, or `<entry key="password">x</entry>`.
    pub(super) fn element_content(&self) -> Option<Range<usize>> {
        let text = self.text;
        let before = &text[..self.name.start];
        let is_attribute = before.ends_with(b"key=\"") || before.ends_with(b"name=\"");
        if !is_attribute && !before.ends_with(b"<") {
            return None;
        }

        let opener = self.name.end + usize::from(is_attribute);
        if text.get(opener) != Some(&b'>') {
            return None;
        }
        let start = opener + 1;
        let reach = &text[start..text.len().min(start + MAX_CONTENT)];

        let first_tag = start + memchr::memchr(b'<', reach)?;
        if text[first_tag..].starts_with(b"<![CDATA[") {
            return Some(first_tag + 9..start + memmem::find(reach, b"]]>")?);
        }

        // A usage line has `<password>` too, and never closes it.
        let closes = text[first_tag..].strip_prefix(b"</")?;
        (is_attribute || closes.starts_with(self.name()))
            .then(|| text::trimmed(text, start..first_tag))
    }
}
