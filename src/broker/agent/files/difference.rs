//! An edit, as the operator reads it. Two edits that write different bytes never read the same.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use similar::udiff::UnifiedHunkHeader;
use similar::{Algorithm, ChangeTag, capture_diff_slices_deadline, group_diff_ops};

use crate::broker::mask::{MaskedStream, Masker};
use crate::core::line::is_deceptive;

const CONTEXT: usize = 3;

/// `replacement` is the caller's own text, if the rest of `new` came from the file.
pub fn describe(
    masker: &Arc<Masker>,
    path: &str,
    old: &[u8],
    new: &[u8],
    replacement: Option<&str>,
) -> Vec<String> {
    let (unified, added) = unified(old, new);
    let masked = MaskedStream::new(masker.clone()).flush_with(&unified);

    let mut lines = vec![format!("--- {path}"), format!("+++ {path}")];
    lines.extend(lines_of(&masked).map(exact));

    // The file's secrets stay masked. What the caller wrote is no secret from the operator, who is
    // approving it.
    let shown: HashSet<_> = lines_of(&masked).collect();
    let mut hidden: Vec<_> = added
        .into_iter()
        .filter(|line| !shown.contains(&line[..]))
        .collect();
    if let Some(replacement) = replacement
        && !hidden.is_empty()
    {
        hidden = lines_of(replacement.as_bytes())
            .map(|line| [b"+", line].concat())
            .collect();
    }
    if !hidden.is_empty() {
        lines.push("masking hides a part of that; the agent's own text is:".into());
        lines.extend(hidden.iter().map(|line| exact(line)));
    }
    lines
}

/// The hunks of a unified difference, and its added lines.
fn unified(old: &[u8], new: &[u8]) -> (Vec<u8>, Vec<Vec<u8>>) {
    let old: Vec<_> = lines_of(old).collect();
    let new: Vec<_> = lines_of(new).collect();
    let deadline = Instant::now() + Duration::from_secs(2);
    let operations = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));

    let mut text = Vec::new();
    let mut added = Vec::new();
    for hunk in group_diff_ops(operations, CONTEXT) {
        text.extend(format!("{}\n", UnifiedHunkHeader::new(&hunk)).bytes());

        for change in hunk
            .iter()
            .flat_map(|operation| operation.iter_changes(&old, &new))
        {
            let mut line = [change.tag().to_string().as_bytes(), change.value()].concat();
            let is_unfinished = !line.ends_with(b"\n");
            if is_unfinished {
                line.push(b'\n');
            }

            text.extend(&line);
            if is_unfinished {
                text.extend(b"\\ No newline at end of file\n");
            }
            if change.tag() == ChangeTag::Insert {
                added.push(line);
            }
        }
    }
    (text, added)
}

fn lines_of(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

/// A line of a difference, with whatever cannot be seen named in angle brackets. Its first byte is
/// its sign.
fn exact(line: &[u8]) -> String {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let trailing_spaces = line
        .iter()
        .skip(1)
        .rev()
        .take_while(|&&byte| byte == b' ')
        .count();

    let mut text = String::new();
    for chunk in line[..line.len() - trailing_spaces].utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '\r' => text += "⟨CR⟩",
                '\t' => text += "⟨TAB⟩",
                _ if c == '⟨' || is_deceptive(c) => text += &format!("⟨U+{:04X}⟩", u32::from(c)),
                _ => text.push(c),
            }
        }
        for byte in chunk.invalid() {
            text += &format!("⟨0x{byte:02X}⟩");
        }
    }
    text + &"⟨SP⟩".repeat(trailing_spaces)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::exact;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn lines_that_differ_never_read_the_same(a in prop::collection::vec(0usize..10, 0..4), b in prop::collection::vec(0usize..10, 0..4)) {
            let pieces: [&[u8]; 10] = [b"a", b" ", b"\r", b"\t", b"\xe9", b"\xe8", "\u{fe0f}".as_bytes(), "⟨CR⟩".as_bytes(), b"\\r", "\u{fffd}".as_bytes()];
            let line = |picks: &[usize]| [b"+".to_vec(), picks.iter().flat_map(|&pick| pieces[pick].to_vec()).collect()].concat();
            let shown = |picks| crate::core::line::visible(exact(&line(picks)).trim_end()).into_owned();
            prop_assert_eq!(shown(&a) == shown(&b), a == b);
        }
    }
}
