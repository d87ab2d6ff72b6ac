//! File operations. Each is written as a line of its own, so that it is judged, approved, signed and logged as any other.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Class, PathUse, Spared};
use crate::core::line::{Refusal, quote};

pub const PROGRAM: &str = "corvid-file";

#[derive(Debug, Clone, PartialEq)]
pub struct FileOp {
    pub verb: Verb,
    /// A relative path starts in the account's home folder. It has no wildcards.
    pub path: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Verb {
    Stat {
        follow: bool,
    },
    List,
    /// A file that has secret values comes as its view.
    Get(Part),
    /// The whole file, byte for byte, or nothing.
    Copy,
    /// Fails where a `Put` would, and changes nothing.
    Probe {
        overwrite: bool,
        mode: Option<u32>,
    },
    Put {
        mode: Option<u32>,
        /// Seconds since 1970.
        modified: Option<u32>,
        replaces: Replaces,
    },
}

/// Both ends are included. Lines count from 1, and bytes from 0.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Whole,
    Lines(u64, u64),
    Bytes(u64, u64),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Replaces {
    Nothing,
    Anything,
    /// Only a file whose SHA-256 is still this.
    Only(String),
}

/// A checksum of what a get has sent, for telling a file that only grew from one that was rewritten.
#[derive(Default)]
pub struct Sent {
    length: u64,
    crc: crc32fast::Hasher,
}

impl Sent {
    pub const CHANGED: &str =
        "it was cut short or rewritten while it was read, so this is no true copy: get it again";

    pub fn add(&mut self, piece: &[u8]) {
        self.length += piece.len() as u64;
        self.crc.update(piece);
    }

    pub fn length(&self) -> u64 {
        self.length
    }
}

impl PartialEq for Sent {
    fn eq(&self, other: &Sent) -> bool {
        self.length == other.length && self.crc.clone().finalize() == other.crc.clone().finalize()
    }
}

impl FileOp {
    pub fn new(verb: Verb, path: &str) -> FileOp {
        let path = if path == "~" {
            "."
        } else {
            path.strip_prefix("~/")
                .map_or(path, |rest| rest.trim_start_matches('/'))
        };
        FileOp {
            verb,
            path: if path.is_empty() { "." } else { path }.into(),
        }
    }

    pub(super) fn parse(words: &[&str]) -> Option<FileOp> {
        let [verb, settings @ .., path] = words else {
            return None;
        };
        let value = |key: &str| {
            settings
                .iter()
                .find_map(|setting| setting.strip_prefix(key)?.strip_prefix('='))
        };
        let overwrite = settings.contains(&"overwrite");
        let mode = value("mode").and_then(|mode| parse_mode(mode).ok());
        let verb = match *verb {
            "stat" => Verb::Stat {
                follow: settings.contains(&"follow"),
            },
            "list" => Verb::List,
            "get" if settings.contains(&"exact") => Verb::Copy,
            "get" => Verb::Get(match (value("lines"), value("bytes")) {
                (Some(range), _) => Part::lines(range)?,
                (_, Some(range)) => Part::bytes(range)?,
                _ => Part::Whole,
            }),
            "probe" => Verb::Probe { overwrite, mode },
            "put" => {
                let unconditional = if overwrite {
                    Replaces::Anything
                } else {
                    Replaces::Nothing
                };
                let replaces =
                    value("if-sha256").map_or(unconditional, |hash| Replaces::Only(hash.into()));
                let modified = value("modified").and_then(|seconds| seconds.parse().ok());
                Verb::Put {
                    mode,
                    modified,
                    replaces,
                }
            }
            _ => return None,
        };
        // Each operation has one spelling, so whatever was skipped above is refused here.
        Some(FileOp::new(verb, path)).filter(|op| op.words() == words)
    }

    fn words(&self) -> Vec<String> {
        let mut words = vec![self.template().trim_start_matches("file.").to_string()];
        match &self.verb {
            Verb::Stat { follow: true } => words.push("follow".into()),
            Verb::Copy => words.push("exact".into()),
            Verb::Get(Part::Lines(first, last)) => {
                words.push(format!("lines={}", Range(*first, *last)))
            }
            Verb::Get(Part::Bytes(first, last)) => {
                words.push(format!("bytes={}", Range(*first, *last)))
            }
            Verb::Probe {
                overwrite: true, ..
            }
            | Verb::Put {
                replaces: Replaces::Anything,
                ..
            } => words.push("overwrite".into()),
            Verb::Put {
                replaces: Replaces::Only(hash),
                ..
            } => words.push(format!("if-sha256={hash}")),
            _ => {}
        }
        words.extend(self.mode().map(|mode| format!("mode={mode:03o}")));
        if let Verb::Put { modified, .. } = self.verb {
            words.extend(modified.map(|seconds| format!("modified={seconds}")));
        }
        words.push(self.path.clone());
        words
    }

    /// The name by which profiles and grants know it.
    pub fn template(&self) -> &'static str {
        match self.verb {
            Verb::Stat { .. } => "file.stat",
            Verb::List => "file.list",
            Verb::Get(_) | Verb::Copy => "file.get",
            Verb::Probe { .. } => "file.probe",
            Verb::Put { .. } => "file.put",
        }
    }

    /// The mode that the file is to get.
    pub fn mode(&self) -> Option<u32> {
        match self.verb {
            Verb::Probe { mode, .. } | Verb::Put { mode, .. } => mode,
            _ => None,
        }
    }

    pub fn class(&self) -> Class {
        if matches!(self.verb, Verb::Put { .. }) {
            Class::Write
        } else {
            Class::Read
        }
    }

    pub fn path_use(&self) -> PathUse {
        match self.verb {
            Verb::Stat { .. } | Verb::List => PathUse::Look,
            Verb::Get(_) | Verb::Copy => PathUse::Read,
            Verb::Probe { .. } | Verb::Put { .. } => PathUse::Write,
        }
    }

    /// An env file can be read and edited by its view. Nothing replaces one unseen.
    pub fn spared(&self) -> Spared {
        match self.verb {
            Verb::Copy
            | Verb::Put {
                replaces: Replaces::Anything,
                ..
            } => Spared::NOTHING,
            _ => Spared::ENV_FILES,
        }
    }

    /// Whether a put may go ahead, given whether something is there and is a plain file.
    pub fn check_destination(&self, found_plain_file: Option<bool>) -> Result<(), Refusal> {
        let keeps = matches!(
            self.verb,
            Verb::Probe {
                overwrite: false,
                ..
            } | Verb::Put {
                replaces: Replaces::Nothing,
                ..
            }
        );
        let (reason, hint) = match found_plain_file {
            _ if self.path.ends_with('/') => (
                "it names a folder",
                "the destination with the file's name at its end",
            ),
            Some(false) => (
                "it is a folder, or is not a plain file",
                "the destination with the file's name at its end",
            ),
            Some(true) if keeps => ("it exists", "--overwrite, or another name"),
            _ => return Ok(()),
        };
        Err(Refusal::new(&self.path, reason).hint(hint))
    }

    pub fn folder_is_closed(&self, account: &str, real: &std::path::Path) -> Refusal {
        let folder = real.parent().unwrap_or(real).display();
        let reason = format!(
            "a file is replaced whole, so {account} must be able to write the folder {folder}"
        );
        Refusal::new(&self.path, reason).hint("an operator can change that folder's group and mode")
    }

    pub fn folder_is_missing(&self, real: &std::path::Path) -> Refusal {
        let folder = real.parent().unwrap_or(real).to_string_lossy();
        Refusal::new(&self.path, "its folder is not there")
            .hint(format!("mkdir -p {} first", quote(&folder)))
    }

    pub fn mode_is_anothers(&self, account: &str) -> Refusal {
        Refusal::new(
            &self.path,
            format!("{account} does not own it, and only its owner may change its mode"),
        )
        .hint("the same without a mode, which keeps the one that it has")
    }

    pub fn has_other_names(&self) -> Refusal {
        Refusal::new(
            &self.path,
            "it has hard links, which would either change unseen or be left behind",
        )
        .hint("write another name, and then mv that over this one")
    }

    pub fn confers_rights(&self) -> Refusal {
        Refusal::new(
            &self.path,
            "it is set-id or has capabilities, and new content must not inherit those",
        )
        .hint("another name; an operator can replace this one")
    }

    pub fn cannot_be_kept(&self, account: &str) -> Refusal {
        let reason = format!(
            "{account} may not write it, and a new file in its place could not keep its owner and ACL"
        );
        Refusal::new(&self.path, reason)
            .hint(format!("an operator can let {account} write this file"))
    }

    /// Whether the file is still the one that an edit was made from. `found` is its SHA-256, if it is there.
    pub fn check_unchanged(&self, found: Option<&[u8]>) -> Result<(), Refusal> {
        match &self.verb {
            Verb::Put {
                replaces: Replaces::Only(hash),
                ..
            } if found.is_none_or(|found| data_encoding::HEXLOWER.encode(found) != *hash) => {
                Err(Refusal::new(
                    &self.path,
                    "it has changed since the edit was made, and was not touched",
                )
                .hint("read it, and edit again"))
            }
            _ => Ok(()),
        }
    }

    /// Whether a whole file of this size may be sent back.
    pub fn check_size(&self, size: u64, max_output: u64) -> Result<(), Refusal> {
        if matches!(self.verb, Verb::Get(Part::Whole) | Verb::Copy) && size > max_output {
            let reason = format!("it has {size} bytes, and the role's max_output is {max_output}");
            return Err(
                Refusal::new(&self.path, reason).hint("--read with --lines or --bytes, or tail")
            );
        }
        Ok(())
    }
}

impl fmt::Display for FileOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(PROGRAM)?;
        self.words()
            .iter()
            .try_for_each(|word| match word.split_once('=') {
                Some((key, value)) if *word != self.path => write!(f, " {key}={}", quote(value)),
                _ => write!(f, " {}", quote(word)),
            })
    }
}

pub fn parse_mode(text: &str) -> Result<u32, Refusal> {
    let mode = u32::from_str_radix(text, 8)
        .ok()
        .filter(|&mode| mode <= 0o777 && !text.starts_with('+'));
    mode.ok_or_else(|| {
        Refusal::new(
            text,
            "a mode is plain permission bits, with no set-id or sticky bit",
        )
        .hint("--mode 644")
    })
}

struct Range(u64, u64);

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.1 == u64::MAX {
            write!(f, "{}-", self.0)
        } else {
            write!(f, "{}-{}", self.0, self.1)
        }
    }
}

impl Part {
    /// `10-20`, `10-` or `10`.
    pub fn lines(text: &str) -> Option<Part> {
        Part::range(text)
            .filter(|&(first, _)| first > 0)
            .map(|(first, last)| Part::Lines(first, last))
    }

    pub fn bytes(text: &str) -> Option<Part> {
        Part::range(text).map(|(first, last)| Part::Bytes(first, last))
    }

    fn range(text: &str) -> Option<(u64, u64)> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some((
            first.parse().ok()?,
            if last.is_empty() {
                u64::MAX
            } else {
                last.parse().ok()?
            },
        ))
        .filter(|(first, last)| first <= last)
    }

    /// This part with enough before it to see a key block's start, and that lead-in as a part of the longer one.
    pub fn with_lead_in(self) -> (Part, Option<Part>) {
        match self {
            Part::Lines(first @ 2.., last) => {
                let lead = (first - 1).min(200);
                (Part::Lines(first - lead, last), Some(Part::Lines(1, lead)))
            }
            Part::Bytes(first @ 1.., last) => {
                let lead = first.min(16 * 1024);
                (
                    Part::Bytes(first - lead, last),
                    Some(Part::Bytes(0, lead - 1)),
                )
            }
            part => (part, None),
        }
    }

    /// Where in the file to start reading.
    pub fn offset(self) -> u64 {
        if let Part::Bytes(first, _) = self {
            first
        } else {
            0
        }
    }

    /// The wanted part of the file's next piece, and whether more is wanted. It keeps count in `self`.
    pub fn cut<'a>(&mut self, piece: &'a [u8]) -> (&'a [u8], bool) {
        match self {
            Part::Whole => (piece, true),
            Part::Bytes(next, last) => {
                let wanted =
                    &piece[..(*last - *next).saturating_add(1).min(piece.len() as u64) as usize];
                *next = next.saturating_add(wanted.len() as u64);
                (wanted, next <= last)
            }
            Part::Lines(first, last) => {
                let (mut start, mut end) = (0, 0);
                for line in piece.split_inclusive(|&byte| byte == b'\n') {
                    end += line.len();
                    start = if *first > 1 { end } else { start };
                    if line.ends_with(b"\n") {
                        (*first, *last) = (first.saturating_sub(1), *last - 1);
                    }
                    if *last == 0 {
                        break;
                    }
                }
                (&piece[start..end], *last > 0)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn cut_in_pieces(text: &str, mut part: Part, size: usize) -> String {
        let mut got = Vec::new();
        for piece in text
            .as_bytes()
            .get(part.offset() as usize..)
            .unwrap_or_default()
            .chunks(size)
        {
            let (wanted, more) = part.cut(piece);
            got.extend(wanted);
            if !more {
                break;
            }
        }
        String::from_utf8(got).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_part_is_the_same_wherever_the_pieces_break(text in "[ab\n]{0,40}", first in 1usize..12, more in 0usize..8, size in 1usize..9) {
            let (from, to) = (first as u64, (first + more) as u64);
            prop_assert_eq!(cut_in_pieces(&text, Part::Lines(from, to), size), text.split_inclusive('\n').skip(first - 1).take(more + 1).collect::<String>());
            prop_assert_eq!(cut_in_pieces(&text, Part::Bytes(from, to), size), text.chars().skip(first).take(more + 1).collect::<String>());
        }

        #[test]
        fn an_operation_reads_back_from_its_line(path in "[^\\x00]{1,9}", mode in prop::option::of(0u32..0o1000), pick in 0usize..4) {
            let put = |replaces| Verb::Put { mode, modified: mode, replaces };
            let verbs = [Verb::Get(Part::Lines(2, u64::MAX)), Verb::Probe { overwrite: true, mode }, put(Replaces::Nothing), put(Replaces::Only("ab".into()))];
            let op = FileOp::new(verbs[pick].clone(), &path);
            let script = crate::core::line::parse(&op.to_string()).unwrap();
            let words: Vec<_> = script.commands().flat_map(|command| &command.words[1..]).map(|word| word.text.as_str()).collect();
            prop_assert_eq!(FileOp::parse(&words), Some(op));
        }
    }
}
