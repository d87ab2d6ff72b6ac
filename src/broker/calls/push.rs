//! Keeping a `git push` from moving or deleting a tag. git's own settings guard only branches.
//!
//! A push starts with its commands, as length-prefixed lines of `OLD NEW REF`, and git acts on none
//! until all have come.

use std::mem;

use crate::core::policy::Permit;

/// Room for some tens of thousands of references.
const MAX_COMMANDS: usize = 4 << 20;
/// A line starts with its length in this many hex digits, which count towards it.
const HEADER: usize = 4;

/// The start of a push, held back until it has been judged.
#[derive(Default)]
pub struct Commands {
    held: Vec<u8>,
    judged: usize,
}

impl Commands {
    /// Some, if the line is a push whose template lets it only add.
    pub fn of(permit: &Permit) -> Option<Commands> {
        let mut settings = permit.runs().flat_map(|run| run.template.env.values());
        if settings.any(|value| value == "receive.denyDeletes") {
            return Some(Commands::default());
        }
        None
    }

    /// Takes the next piece of input. Gives all that was held once the commands are whole, or why
    /// they must not be sent.
    pub fn take(&mut self, piece: &[u8]) -> Result<Option<Vec<u8>>, String> {
        self.held.extend(piece);

        while let Some(header) = self.held.get(self.judged..self.judged + HEADER) {
            let length = match length_in(header) {
                Some(0) => return Ok(Some(mem::take(&mut self.held))),
                Some(length @ HEADER..) if self.judged < MAX_COMMANDS => length,
                _ => {
                    let reason = "its input is not a push's list of references, or is too long";
                    return Err(reason.into());
                }
            };

            let Some(line) = self.held.get(self.judged + HEADER..self.judged + length) else {
                break;
            };
            check(&String::from_utf8_lossy(line))?;
            self.judged += length;
        }
        Ok(None)
    }
}

fn length_in(header: &[u8]) -> Option<usize> {
    let hex = str::from_utf8(header).ok()?;
    usize::from_str_radix(hex, 16).ok()
}

fn check(command: &str) -> Result<(), String> {
    // A signed push wraps its commands in a form that git reads differently.
    if command.starts_with("push-cert") {
        return Err("a signed push needs the pack `git-force-push`".into());
    }

    let words: Vec<_> = command.split([' ', '\0', '\n']).collect();
    let [old, new, name, ..] = words[..] else {
        return Ok(());
    };

    let deletes = is_null(new);
    let moves_tag = name.starts_with("refs/tags/") && !is_null(old);
    if deletes || moves_tag {
        return Err(format!(
            "it would move or delete {name}; an operator can allow that with the pack \
             `git-force-push`"
        ));
    }
    Ok(())
}

fn is_null(id: &str) -> bool {
    id.bytes().all(|digit| digit == b'0')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_push_is_judged_the_same_wherever_its_pieces_break(old in "[01]", new in "[01]", kind in "heads|tags", size in 1usize..200) {
            let command = format!("{} {} refs/{kind}/x\0 report-status", old.repeat(40), new.repeat(40));
            let start = format!("{:04x}{command}0000", command.len() + 4);

            let mut commands = Commands::default();
            let verdict = start.as_bytes().chunks(size).find_map(|piece| commands.take(piece).transpose());

            let only_adds = new == "1" && (kind == "heads" || old == "0");
            prop_assert_eq!(verdict.unwrap().ok(), only_adds.then(|| start.into_bytes()));
        }
    }
}
