//! The password, or the token in place of a user, in a URL.

use std::ops::Range;

use super::text::{is_quote, is_space, run_start};
use super::{Syntax, values};

const MAX_AUTHORITY: usize = 300;

/// `start` is just past the `://`.
pub(super) fn password(text: &[u8], start: usize, syntax: Syntax) -> Option<Range<usize>> {
    let length = text[start..]
        .iter()
        .take(MAX_AUTHORITY)
        .take_while(|&&byte| is_in_url(byte))
        .count();
    let url = &text[start..start + length];
    let first_at = url.iter().position(|&byte| byte == b'@')?;

    // People leave `@`, `/` and `#` unescaped in a password, and an e-mail address as the user.
    let mut at = first_at;
    while let Some(next) = url[at + 1..].iter().position(|&byte| byte == b'@') {
        let between = &url[at + 1..at + 1 + next];
        let host = between
            .split(|byte| b"/?,".contains(byte))
            .next()
            .unwrap_or_default();
        if host.len() < between.len() && host.iter().any(|byte| b".:".contains(byte)) {
            break;
        }
        at += 1 + next;
    }
    let user_and_password = &url[..at];
    let host = &url[at + 1..];

    let Some(colon) = colon_after_user(user_and_password) else {
        let is_token =
            at >= 20 && !user_and_password.contains(&b'/') && values::is_random(user_and_password);
        return is_token.then_some(start..start + at);
    };
    let user = &url[..colon];
    let password = &url[colon + 1..at];

    // In `host:8080/a@b` and `image:tag@sha256:...` the `@` is a part of the path.
    let digits = password
        .iter()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    let is_port = (1..=5).contains(&digits) && matches!(password.get(digits), Some(b'/' | b'?'));
    if is_port || user.iter().any(|byte| b"/?[".contains(byte)) || host.starts_with(b"sha256:") {
        return None;
    }

    if password == b"x-oauth-basic" || (password.is_empty() && values::is_random(user)) {
        return Some(start..start + colon);
    }
    is_real(password, syntax).then_some(start + colon + 1..start + at)
}

/// Go's MySQL driver takes `user:password@tcp(host)`. `at` is its `@`.
pub(super) fn password_before(text: &[u8], at: usize, syntax: Syntax) -> Option<Range<usize>> {
    let start = run_start(text, at, is_in_url);
    let colon = start + text[start..at].iter().position(|&byte| byte == b':')?;
    let password = &text[colon + 1..at];
    (!password.starts_with(b"//") && is_real(password, syntax)).then_some(colon + 1..at)
}

/// The colon inside `${USER:-app}` is not it.
fn colon_after_user(text: &[u8]) -> Option<usize> {
    let from = if text.starts_with(b"${") {
        text.iter().position(|&byte| byte == b'}')?
    } else {
        0
    };
    Some(from + text[from..].iter().position(|&byte| byte == b':')?)
}

fn is_in_url(byte: u8) -> bool {
    !is_space(byte) && !is_quote(byte) && !byte.is_ascii_control()
}

fn is_real(password: &[u8], syntax: Syntax) -> bool {
    let is_example = !syntax.is_of_settings() && values::is_placeholder(password);
    !is_example && !values::is_harmless(password)
}
