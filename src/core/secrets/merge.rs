//! Editing a file by its view. A line that hides something either stays as it is, and keeps its
//! secret, or goes.
//!
//! Whether an edit is taken depends on the view and the new text, so it cannot be used to test a
//! guess.

use std::collections::{HashMap, HashSet};

use memchr::memmem;
use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};

use super::text::without_line_end;
use super::{REDACTED, Syntax};
use crate::core::line::Refusal;

#[derive(Debug, PartialEq)]
pub enum Unmergeable {
    /// This line of the new text, counted from 1, has a stand-in, and is not an unchanged line of
    /// the view.
    NewStandIn(usize),
    /// Several lines of the view read as this one, and the edit does not show which it is.
    Ambiguous(usize),
    /// In its new surroundings, this line's secret would no longer be hidden.
    Exposed(usize),
}

impl Unmergeable {
    pub fn refusal(self, path: &str) -> Refusal {
        let (reason, hint) = match self {
            Unmergeable::NewStandIn(line) => (
                format!(
                    "line {line} of the new text holds {REDACTED}, which stands for a value that \
                     you were not shown"
                ),
                "leave such a line exactly as it is, remove it, or give it a new secret; \
                 only an operator can change a part of it and keep the old one",
            ),
            Unmergeable::Ambiguous(line) => (
                format!("line {line} of the new text could be any of several hidden values"),
                "smaller edits, which move no lines",
            ),
            Unmergeable::Exposed(line) => (
                format!("the value on line {line} of the new text would no longer be hidden"),
                "leave the name above it as it is",
            ),
        };
        Refusal::new(path, reason).hint(hint)
    }
}

/// `new` with the secrets that `view` hid in `real` put back.
pub fn merge(real: &[u8], view: &[u8], new: &[u8], syntax: Syntax) -> Result<Vec<u8>, Unmergeable> {
    let kept = kept_lines(view, new)?;
    let real_lines = contents(real);

    let mut merged = Vec::with_capacity(new.len());
    for (number, line) in new.split_inclusive(|&byte| byte == b'\n').enumerate() {
        let content = without_line_end(line);
        merged.extend_from_slice(kept.get(&number).map_or(content, |&old| real_lines[old]));
        merged.extend_from_slice(&line[content.len()..]);
    }

    // A secret can be hidden by another line, as under `name: DB_PASSWORD`, and that line may have
    // changed.
    let merged_view = super::view(&merged, syntax).unwrap_or_else(|| merged.clone());
    let shown = contents(&merged_view);
    let wanted = contents(new);
    match kept
        .keys()
        .copied()
        .filter(|&number| shown[number] != wanted[number])
        .min()
    {
        Some(number) => Err(Unmergeable::Exposed(number + 1)),
        None => Ok(merged),
    }
}

/// For each line of `new` that has a stand-in, the line of `view` that it is. Both count from 0.
pub fn kept_lines(view: &[u8], new: &[u8]) -> Result<HashMap<usize, usize>, Unmergeable> {
    let old = contents(view);
    let new = contents(new);
    let mut kept = HashMap::new();
    if !new.iter().any(|line| has_stand_in(line)) {
        return Ok(kept);
    }

    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(2);
    let operations = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
    let changes = || {
        operations
            .iter()
            .filter(|operation| !matches!(operation, DiffOp::Equal { .. }))
    };

    let removed: HashSet<_> = changes()
        .flat_map(|change| &old[change.old_range()])
        .collect();
    let mut moves_lines = false;
    for number in changes().flat_map(DiffOp::new_range) {
        if has_stand_in(new[number]) {
            return Err(Unmergeable::NewStandIn(number + 1));
        }
        moves_lines |=
            removed.contains(&new[number]) && new[number].iter().any(u8::is_ascii_alphanumeric);
    }

    let mut counts: HashMap<_, usize> = HashMap::new();
    for line in old.iter().filter(|line| has_stand_in(line)) {
        *counts.entry(line).or_default() += 1;
    }

    for operation in operations
        .iter()
        .filter(|operation| matches!(operation, DiffOp::Equal { .. }))
    {
        for (from, to) in operation.old_range().zip(operation.new_range()) {
            let Some(&count) = counts.get(&old[from]) else {
                continue;
            };

            // Two sections that trade places, or one that goes, could leave a password under the
            // wrong heading.
            let lost_its_heading =
                to == operation.new_range().start && removed.contains(&old[from]);
            if count > 1 && (moves_lines || lost_its_heading) {
                return Err(Unmergeable::Ambiguous(to + 1));
            }
            kept.insert(to, from);
        }
    }
    Ok(kept)
}

fn contents(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
        .map(without_line_end)
        .collect()
}

fn has_stand_in(line: &[u8]) -> bool {
    memmem::find(line, REDACTED.as_bytes()).is_some()
}
