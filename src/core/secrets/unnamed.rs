//! In settings, a value that gives itself away under any name: a key in base64, or a password of
//! every kind of character.

use super::text::{is_blank, is_quote, is_space, is_word, run_end, run_start};
use super::{Place, names, values};

pub(super) fn find(text: &[u8], found: &mut Vec<Place>) {
    let mut next = 0;

    while let Some(joint) = memchr::memchr2(b'=', b':', &text[next..]).map(|at| next + at) {
        let after = joint
            + if text[joint..].starts_with(b"=>") {
                2
            } else {
                1
            };
        let start = run_end(text, after, |byte| is_blank(byte) || is_quote(byte));
        let end = run_end(text, start, |byte| {
            !is_space(byte) && !b"\"',;=:".contains(&byte)
        });
        let padded = run_end(text, end, |byte| byte == b'=');
        next = end.max(joint + 1);

        let is_whole = text
            .get(padded)
            .is_none_or(|&byte| is_space(byte) || b"\"',;".contains(&byte));
        let value = &text[start..padded];
        let is_in_name = text[joint] == b':' && start == after;
        if is_in_name
            || !is_whole
            || !(values::is_encoded_key(value) || values::is_strong_password(value))
        {
            continue;
        }

        let name_end = run_start(text, joint, |byte| is_blank(byte) || is_quote(byte));
        let name = &text[run_start(text, name_end, |byte| {
            is_word(byte) || b"-.".contains(&byte)
        })..name_end];
        if !name.is_empty() && !names::is_of_something_public(name) {
            found.push(Place::by_context(start..padded));
        }
    }
}
