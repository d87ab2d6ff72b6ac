//! Private keys: their material in a text, and whether a file holds one.

use std::ops::Range;
use std::sync::LazyLock;

use data_encoding::BASE64;
use memchr::memmem;

use super::text::{run_end, run_start};

/// The longest key block. RSA with 8192 bits takes 6.4 KB.
const MAX_BLOCK: usize = 16 * 1024;
/// A block with no END line is over after this many bytes without key material.
const MAX_GAP: usize = 400;
/// A shorter run of base64 is key material only as a block's last line.
const FULL_LINE: usize = 40;
const MARK: &str = "PRIVATE KEY";

static SEARCH: LazyLock<memmem::Finder> = LazyLock::new(|| memmem::Finder::new(MARK));

/// Whether a file that starts so holds a private key: in PEM, OpenSSH's, PGP's, PuTTY's or age's form, or in DER.
pub fn is_held_in(content: &[u8]) -> bool {
    let has_material = |at: usize| !material_at(content, at..at + MARK.len()).is_empty();
    let has_age_key = || {
        content.starts_with(b"# created: ") && memmem::find(content, b"AGE-SECRET-KEY-1").is_some()
    };

    SEARCH.find_iter(content).any(has_material)
        || content.starts_with(b"PuTTY-User-Key-File-")
        || content.starts_with(b"AGE-SECRET-KEY-1")
        || has_age_key()
        || is_der(content)
}

/// A sequence that starts with a version, and then a modulus, an algorithm or a curve's scalar. A certificate starts
/// with another sequence.
fn is_der(content: &[u8]) -> bool {
    let inside = match content {
        [0x30, 0x82, _, _, inside @ ..]
        | [0x30, 0x81, _, inside @ ..]
        | [0x30, 0x2e..=0x7f, inside @ ..] => inside,
        _ => return false,
    };
    matches!(
        inside,
        [2, 1, 0, 2 | 0x30, ..] | [2, 1, 1, 4, ..] | [2, 1, 3, 0x30, ..]
    )
}

/// Whether this base64 decodes to the BEGIN line of a private key.
pub(super) fn is_encoded(run: &[u8]) -> bool {
    let start = run
        .get(..48)
        .and_then(|start| BASE64.decode(start).ok())
        .unwrap_or_default();
    memmem::find(&start, MARK.as_bytes()).is_some()
}

/// Where an unfinished key block starts, so that a stream keeps it in view.
pub fn open_block(text: &[u8]) -> Option<usize> {
    let from = text.len().saturating_sub(MAX_BLOCK);
    let last = from + memmem::rfind(&text[from..], MARK.as_bytes())?;
    label_before(text, last)
        .starts_with(b"BEGIN ")
        .then(|| last.saturating_sub(32))
}

/// The material after a BEGIN line, or before an END line, given where `PRIVATE KEY` stands in it.
pub(super) fn material_at(text: &[u8], mark: Range<usize>) -> Vec<Range<usize>> {
    let after = &text[mark.end..];
    let Some(closer) = [&b"-----"[..], b" BLOCK-----"]
        .into_iter()
        .find(|closer| after.starts_with(closer))
    else {
        return Vec::new();
    };

    let label = label_before(text, mark.start);
    if label.starts_with(b"END ") {
        return material_before(
            text,
            run_start(text, mark.start - label.len(), |byte| byte == b'-'),
        );
    }
    if !label.starts_with(b"BEGIN ") {
        return Vec::new();
    }

    let start = mark.end + closer.len();
    let reach = &text[start..text.len().min(start + MAX_BLOCK)];
    material_in(
        text,
        start..start + memmem::find(reach, MARK.as_bytes()).unwrap_or(reach.len()),
    )
}

fn label_before(text: &[u8], mark: usize) -> &[u8] {
    let before = &text[mark.saturating_sub(32)..mark];
    before
        .iter()
        .rposition(|&byte| byte == b'-')
        .map_or(&[], |dash| &before[dash + 1..])
}

/// The base64 and nothing else, so that a false BEGIN line cannot hide a command or a log line from its reader.
fn material_in(text: &[u8], block: Range<usize>) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    let mut wants_last_line = false;
    let mut at = block.start;

    while at < block.end {
        let start = at
            + if matches!(text[at..], [b'\\', b'r' | b'n', ..]) {
                2
            } else {
                0
            };
        let run = start..run_end(text, start, is_base64);
        at = run.end.max(at + 1);

        let gap = &text[found.last().map_or(block.start, |last| last.end)..run.start];
        if gap.len() > MAX_GAP {
            break;
        }

        let is_last_line = wants_last_line && !run.is_empty() && ends_line(&text[run.end..]);
        if run.len() < FULL_LINE && !is_last_line {
            continue;
        }
        wants_last_line = run.len() >= FULL_LINE;
        match found.last_mut() {
            Some(last) if gap.iter().all(|byte| b" \t\r\n\\rn".contains(byte)) => {
                last.end = run.end
            }
            _ => found.push(run),
        }
    }
    found
}

/// What `tail` shows of a key: lines of base64, and then the END line, which starts at `end_line`.
fn material_before(text: &[u8], end_line: usize) -> Vec<Range<usize>> {
    let is_break = |byte: u8| byte.is_ascii_whitespace();
    let end = run_start(text, end_line, is_break);
    let mut start = run_start(text, end, is_base64);
    if end == end_line || start == end || !matches!(text[..start], [] | [.., b'\n' | b' ']) {
        return Vec::new();
    }

    let last_line = start;
    while end - start < MAX_BLOCK {
        let line_end = run_start(text, start, is_break);
        let line_start = run_start(text, line_end, is_base64);
        if line_end - line_start < FULL_LINE {
            break;
        }
        start = line_start;
    }

    // A word or two before an END line is a manual's stand-in for a key.
    let is_material = start < last_line || end - start >= 16;
    Vec::from_iter(is_material.then_some(start..end))
}

fn ends_line(after: &[u8]) -> bool {
    after.is_empty()
        || [&b"\n"[..], b"\r", b"\\n", b"\\r", b"-----END", b" -----END"]
            .iter()
            .any(|end| after.starts_with(end))
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(&byte)
}
