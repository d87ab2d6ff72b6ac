//! Secrets that their format gives away: well-known tokens, passwords in URLs, and the body of a private key.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// The longest key block. RSA with 8192 bits takes 6.4 KB.
const MAX_BLOCK: usize = 16 * 1024;
/// A block with no END line is over after this many bytes without key material.
const MAX_GAP: usize = 400;

/// What manuals write in place of a password.
const PLACEHOLDERS: &str = "password pass passwd pwd secret changeme xxx xxxx xxxxx *** **** *****";

static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"gh[pousr]_[A-Za-z0-9]{36,} | github_pat_\w{50,} | glpat-[\w-]{20,} | xox[abeprs]-[\w-]{20,}
        | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{35} | sk-(?:ant-|proj-)[\w-]{32,} | sk-[A-Za-z0-9]{40,}
        | [sr]k_live_[A-Za-z0-9]{20,} | npm_[A-Za-z0-9]{36} | pypi-AgE[\w-]{50,} | hf_[A-Za-z]{34}
        | hvs\.[\w-]{24,} | dop_v1_[0-9a-f]{64} | SG\.[\w-]{22}\.[\w-]{43} | AGE-SECRET-KEY-1[A-Z0-9]{58}
        | eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16,}",
    )
});
static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| compile(r"://[\w.%+-]{0,64}:[\w.%+!*~=,-]{3,128}@"));
static KEY_MARK: LazyLock<Regex> = LazyLock::new(|| compile(r"PRIVATE\x20KEY(?:\x20BLOCK)?-----"));
static BASE64_RUN: LazyLock<Regex> = LazyLock::new(|| compile(r"(?:\\[rn])?[A-Za-z0-9+/=]*"));

fn compile(pattern: &str) -> Regex {
    Regex::new(&format!("(?x-u){pattern}")).expect("the built-in patterns compile")
}

pub fn find(text: &[u8], found: &mut Vec<Range<usize>>) {
    // In the middle of a word or of encoded data, a token's prefix is chance. `%20` and `\n` end a word too.
    let starts_word = |at: usize| match text[..at] {
        [.., b'%', _, _] | [.., b'\\', _] | [] => true,
        [.., before] => !before.is_ascii_alphanumeric(),
    };
    found.extend(TOKENS.find_iter(text).map(|token| token.range()).filter(|token| starts_word(token.start)));
    found.extend(URL_PASSWORD.find_iter(text).filter_map(|url| {
        let password = url.start() + url.as_bytes().iter().rposition(|&byte| byte == b':')? + 1..url.end() - 1;
        (!PLACEHOLDERS.split(' ').any(|word| text[password.clone()].eq_ignore_ascii_case(word.as_bytes())))
            .then_some(password)
    }));
    let marks: Vec<_> = KEY_MARK.find_iter(text).map(|mark| mark.range()).collect();
    for (index, mark) in marks.iter().enumerate().filter(|(_, mark)| is_begin(text, mark.start)) {
        let next = marks.get(index + 1);
        let end = next.map_or(text.len(), |next| next.start).min(mark.end + MAX_BLOCK);
        find_key_material(text, mark.end..end, found);
    }
}

/// Where an unfinished key block starts, so that a stream keeps it in view.
pub fn open_key_block(text: &[u8]) -> Option<usize> {
    let from = text.len().saturating_sub(MAX_BLOCK);
    let last = from + KEY_MARK.find_iter(&text[from..]).last()?.start();
    is_begin(text, last).then(|| last.saturating_sub(32))
}

fn is_begin(text: &[u8], mark: usize) -> bool {
    let before = &text[mark.saturating_sub(32)..mark];
    before.iter().rposition(|&byte| byte == b'-').is_some_and(|dash| before[dash + 1..].starts_with(b"BEGIN "))
}

/// Masks the base64 and nothing else, so that a false BEGIN line cannot hide a command or a log line from its reader.
fn find_key_material(text: &[u8], block: Range<usize>, found: &mut Vec<Range<usize>>) {
    let mut masked: Option<Range<usize>> = None;
    let mut wants_last_line = false;
    for run in BASE64_RUN.find_iter(&text[block.clone()]) {
        let escape = if run.as_bytes().starts_with(b"\\") { 2 } else { 0 };
        let run = block.start + run.start() + escape..block.start + run.end();
        let gap = &text[masked.as_ref().map_or(block.start, |masked| masked.end)..run.start];
        if gap.len() > MAX_GAP {
            break;
        }
        let after = &text[run.end..];
        let ends_line = after.is_empty()
            || [&b"\n"[..], b"\r", b"\\n", b"\\r", b"-----END", b" -----END"].iter().any(|end| after.starts_with(end));
        let is_last_line = wants_last_line && ends_line && !run.is_empty();
        if run.len() >= 40 || is_last_line {
            wants_last_line = run.len() >= 40;
            match &mut masked {
                Some(masked) if gap.iter().all(|byte| b" \t\r\n\\rn".contains(byte)) => masked.end = run.end,
                _ => found.extend(masked.replace(run)),
            }
        }
    }
    found.extend(masked);
}
