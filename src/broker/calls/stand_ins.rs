//! What an agent is shown in place of a secret, or of a byte that is not UTF-8, must never be
//! written back.

use std::cell::RefCell;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use memchr::{memchr, memmem, memrchr};

use super::input::Stdin;
use crate::core::line::Refusal;
use crate::core::policy::Class;
use crate::core::secrets::REDACTED;

const MAX_REMEMBERED: usize = 200_000;

#[derive(Clone, Copy)]
pub enum StandIn {
    Secret,
    Byte,
}

/// The lines that agents have been shown with a stand-in, so that a copy is known under any name.
#[derive(Default)]
pub struct Shown {
    hashes: RefCell<HashSet<u64>>,
    hasher: RandomState,
}

impl StandIn {
    pub const ALL: [StandIn; 2] = [StandIn::Secret, StandIn::Byte];

    fn text(self) -> &'static str {
        match self {
            StandIn::Secret => REDACTED,
            StandIn::Byte => "\u{fffd}",
        }
    }

    /// A program or an archive may hold these bytes by chance, so only text counts.
    pub fn count_in(self, content: &[u8]) -> usize {
        if is_binary(content) {
            0
        } else {
            memmem::find_iter(content, self.text()).count()
        }
    }

    /// Refuses new content that has more of them than the old really had.
    pub fn check_not_added(self, subject: &str, old: &[u8], new: &[u8]) -> Result<(), Refusal> {
        if self.count_in(new) > self.count_in(old) {
            Err(self.refusal(subject))
        } else {
            Ok(())
        }
    }

    fn refusal(self, subject: &str) -> Refusal {
        let (meaning, hint) = match self {
            StandIn::Secret => (
                "a value that you were not shown",
                "--edit with only the text to change",
            ),
            StandIn::Byte => (
                "a byte that is not UTF-8",
                "--get, which is exact, and then --put",
            ),
        };
        Refusal::new(
            subject,
            format!(
                "the new text holds {}, which stands for {meaning}",
                self.text()
            ),
        )
        .hint(format!(
            "{hint}; if you mean those very characters, --put the file under a new name"
        ))
    }
}

impl Shown {
    /// Takes output that may have been masked, here or on the server.
    pub fn remember_secrets(&self, output: &[u8]) {
        let mut at = 0;
        while let Some(found) =
            memmem::find(&output[at..], REDACTED.as_bytes()).map(|found| at + found)
        {
            let start = memrchr(b'\n', &output[..found]).map_or(0, |newline| newline + 1);
            at = memchr(b'\n', &output[found..]).map_or(output.len(), |newline| found + newline);
            self.remember(&output[start..at]);
        }
    }

    /// Takes a file's content that a front will show with U+FFFD.
    pub fn remember_bytes(&self, output: &[u8]) {
        if is_binary(output) {
            return;
        }
        for line in output
            .split(|&byte| byte == b'\n')
            .filter(|line| str::from_utf8(line).is_err())
        {
            self.remember(line);
        }
    }

    fn remember(&self, line: &[u8]) {
        let mut hashes = self.hashes.borrow_mut();
        if hashes.len() > MAX_REMEMBERED {
            hashes.clear();
        }
        hashes.insert(self.hash(line));
    }

    /// Refuses content that brings such a line to a file. `old` may really hold some.
    pub fn check(&self, subject: &str, old: &[u8], content: &[u8]) -> Result<(), Refusal> {
        for stand_in in StandIn::ALL {
            if stand_in.count_in(content) <= stand_in.count_in(old) {
                continue;
            }
            for line in content.split(|&byte| byte == b'\n') {
                if stand_in.count_in(line) > 0 && self.hashes.borrow().contains(&self.hash(line)) {
                    return Err(stand_in.refusal(subject));
                }
            }
        }
        Ok(())
    }

    fn hash(&self, line: &[u8]) -> u64 {
        self.hasher.hash_one(String::from_utf8_lossy(line).trim())
    }
}

fn is_binary(content: &[u8]) -> bool {
    content[..content.len().min(8000)].contains(&0)
}

/// A line that changes things may have none in its words or its input, since nothing tells where
/// they will go.
pub fn check_line(line: &str, stdin: &Stdin, class: Class) -> Result<(), Refusal> {
    if class == Class::Read {
        return Ok(());
    }

    for stand_in in StandIn::ALL {
        stand_in.check_not_added("(the line)", &[], line.as_bytes())?;
        if let Stdin::Spooled(spool) = stdin {
            stand_in.check_not_added("(standard input)", &[], spool.bytes())?;
        }
    }
    Ok(())
}
