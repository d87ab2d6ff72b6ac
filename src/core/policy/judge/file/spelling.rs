//! A file operation as the words of a line, such as `corvid-file put mode=644 /srv/x`, and back.

use std::fmt;

use super::op::{FileOp, Replaces, Verb};
use super::part::Part;
use crate::core::line::{Refusal, quote};

pub const PROGRAM: &str = "corvid-file";

/// The words between the verb and the path.
struct Settings<'a>(&'a [&'a str]);

impl FileOp {
    /// `words` are those after [`PROGRAM`].
    pub(crate) fn parse(words: &[&str]) -> Option<FileOp> {
        let [verb, settings @ .., path] = words else {
            return None;
        };
        let verb = parse_verb(verb, &Settings(settings))?;
        let op = FileOp::new(verb, path);

        // Each operation has one spelling, so a setting that was not understood is refused here,
        // and what is approved and signed is what is done.
        if op.words() != words {
            return None;
        }
        Some(op)
    }

    fn words(&self) -> Vec<String> {
        let mut words = vec![self.template().trim_start_matches("file.").to_string()];

        if let Some(manner) = manner_of(&self.verb) {
            words.push(manner);
        }
        if let Some(mode) = self.mode() {
            words.push(format!("mode={mode:03o}"));
        }
        if let Verb::Put { modified, .. } = self.verb
            && let Some(seconds) = modified
        {
            words.push(format!("modified={seconds}"));
        }

        words.push(self.path.clone());
        words
    }
}

impl fmt::Display for FileOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(PROGRAM)?;
        for word in self.words() {
            match word.split_once('=') {
                Some((key, value)) if word != self.path => write!(f, " {key}={}", quote(value))?,
                _ => write!(f, " {}", quote(&word))?,
            }
        }
        Ok(())
    }
}

fn parse_verb(verb: &str, settings: &Settings) -> Option<Verb> {
    Some(match verb {
        "stat" => Verb::Stat {
            follow: settings.has("follow"),
        },
        "list" => Verb::List,
        "get" if settings.has("exact") => Verb::Copy,
        "get" => Verb::Get(settings.part()?),
        "probe" => Verb::Probe {
            overwrite: settings.has("overwrite"),
            mode: settings.mode(),
        },
        "put" => Verb::Put {
            mode: settings.mode(),
            modified: settings.modified(),
            replaces: settings.replaces(),
        },
        _ => return None,
    })
}

/// The setting that comes first, if the verb has one.
fn manner_of(verb: &Verb) -> Option<String> {
    match verb {
        Verb::Stat { follow: true } => Some("follow".into()),
        Verb::Copy => Some("exact".into()),
        Verb::Get(Part::Lines(first, last)) => Some(format!("lines={}", range(*first, *last))),
        Verb::Get(Part::Bytes(first, last)) => Some(format!("bytes={}", range(*first, *last))),
        Verb::Probe { overwrite, .. } if *overwrite => Some("overwrite".into()),
        Verb::Put { replaces, .. } => match replaces {
            Replaces::Nothing => None,
            Replaces::Anything => Some("overwrite".into()),
            Replaces::Only(hash) => Some(format!("if-sha256={hash}")),
        },
        _ => None,
    }
}

fn range(first: u64, last: u64) -> String {
    if last == u64::MAX {
        format!("{first}-")
    } else {
        format!("{first}-{last}")
    }
}

impl Settings<'_> {
    fn part(&self) -> Option<Part> {
        if let Some(range) = self.value("lines") {
            return Part::lines(range);
        }
        if let Some(range) = self.value("bytes") {
            return Part::bytes(range);
        }
        Some(Part::Whole)
    }

    fn replaces(&self) -> Replaces {
        match self.value("if-sha256") {
            Some(hash) => Replaces::Only(hash.into()),
            None if self.has("overwrite") => Replaces::Anything,
            None => Replaces::Nothing,
        }
    }

    fn mode(&self) -> Option<u32> {
        parse_mode(self.value("mode")?).ok()
    }

    fn modified(&self) -> Option<u32> {
        self.value("modified")?.parse().ok()
    }

    fn has(&self, word: &str) -> bool {
        self.0.contains(&word)
    }

    fn value(&self, key: &str) -> Option<&str> {
        let mut settings = self.0.iter();
        settings.find_map(|setting| setting.strip_prefix(key)?.strip_prefix('='))
    }
}

pub fn parse_mode(text: &str) -> Result<u32, Refusal> {
    if !text.starts_with('+')
        && let Ok(mode @ ..=0o777) = u32::from_str_radix(text, 8)
    {
        return Ok(mode);
    }
    let reason = "a mode is plain permission bits, with no set-id or sticky bit";
    Err(Refusal::new(text, reason).hint("--mode 644"))
}
