//! The gate's log: the journal or syslog, and a bounded file, because the journal drops entries past its rate limit.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Gate;
use super::call::Caller;
use crate::core::policy::Class;
use crate::core::secrets::{self, Syntax};
use crate::core::wire::{CHUNK, CallId, Ending, Outcome, Stream, timestamp};
use crate::os;

const FORMAT: u32 = 1;
/// At this size `record.jsonl` becomes `record.1.jsonl`, replacing the one before.
const MAX_SIZE: u64 = 16 << 20;

const SHORT: usize = 2000;

pub struct Record {
    folder: PathBuf,
}

/// One log entry. It never holds output.
#[derive(Clone, Serialize)]
pub struct Entry {
    v: u32,
    time: String,
    pub event: &'static str,
    pub id: CallId,
    peer: String,
    user: String,
    mode: &'static str,
    role: String,
    pub line: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<Class>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub template: Vec<String>,
    /// At the start, each command's words as typed. At the end, what was really started, with globs expanded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub argv: Vec<Vec<String>>,
    #[serde(flatten)]
    pub end: Option<End>,
}

#[derive(Clone, Serialize)]
pub struct End {
    pub outcome: Outcome,
    pub exit: u8,
    pub duration_ms: u128,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confinement: Option<String>,
    /// How many notices the caller got. Their text could hold what a script read, so it is not logged.
    pub notices: usize,
}

impl Entry {
    pub fn new(gate: &Gate, event: &'static str, mode: &'static str, id: CallId) -> Entry {
        Entry {
            v: FORMAT,
            time: String::new(),
            event,
            id,
            peer: gate.peer.clone(),
            user: gate.account.name.clone(),
            mode: if gate.root.is_some() { "root" } else { mode },
            role: gate
                .options
                .role
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            line: String::new(),
            decision: None,
            class: None,
            template: Vec::new(),
            argv: Vec::new(),
            end: None,
        }
    }

    /// Hides what looks like a secret in what the caller typed. This comes before any cut, which could split one.
    fn hide_secrets(&mut self) {
        for text in [&mut self.line]
            .into_iter()
            .chain(self.end.iter_mut().flat_map(|end| &mut end.reason))
        {
            hide_in(text);
        }
        for argv in &mut self.argv {
            let mut joined = argv.join("\0");
            if hide_in(&mut joined) {
                *argv = joined.split('\0').map(String::from).collect();
            }
        }
    }

    /// Cuts what is long, and says so, for entries that do not admit a call. Otherwise a few could flush the record.
    pub fn shorten(&mut self) {
        self.hide_secrets();
        if let Some((end, _)) = self.line.char_indices().nth(SHORT) {
            self.line = format!("{}... ({} bytes)", &self.line[..end], self.line.len());
        }
        for argv in &mut self.argv {
            let mut size = 0;
            let kept = argv.iter().take_while(|word| {
                size += word.len() + 3;
                size <= SHORT
            });
            let rest = argv.split_off(kept.count());
            argv.extend((!rest.is_empty()).then(|| format!("... ({} more words)", rest.len())));
        }
    }
}

impl Record {
    pub fn new(folder: PathBuf) -> Self {
        Record { folder }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Fails if the entry is recorded nowhere. A read may go by the journal alone, so that a full disk can be examined.
    pub fn write(&self, entry: &mut Entry, needs_file: bool) -> Result<(), String> {
        entry.time = timestamp();
        entry.hide_secrets();
        let line = os::log_line(entry);
        let in_journal = os::system_log("corvid-gate", entry, &line).is_ok();
        match self.append(line + "\n", needs_file) {
            Err(error) if needs_file || !in_journal => Err(self.failure(&error)),
            _ => Ok(()),
        }
    }

    /// Sends the whole record, oldest first, for `audit reconcile`. That it was asked for is recorded too.
    pub(super) fn send(
        &self,
        gate: &Gate,
        id: CallId,
        with_lines: bool,
        caller: &dyn Caller,
    ) -> Ending {
        let send = || {
            gate.load_role()?;
            if gate.root.is_some() {
                return Err("the root stage does not send its record".into());
            }
            self.write(&mut Entry::new(gate, "record", "link", id), true)?;
            for name in ["record.1.jsonl", "record.jsonl"] {
                let bytes = match fs::read(self.folder.join(name)) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                    bytes => {
                        bytes.map_err(|error| format!("cannot read the gate's {name}: {error}"))?
                    }
                };
                let bytes = if with_lines {
                    bytes
                } else {
                    without_lines(&bytes)
                };
                bytes
                    .chunks(CHUNK)
                    .all(|chunk| caller.output(Stream::Stdout, chunk));
            }
            Ok(Ending::done(0))
        };
        send().unwrap_or_else(|error: String| Ending::not_started(error))
    }

    pub fn failure(&self, error: &io::Error) -> String {
        format!(
            "no record, no run: the gate cannot write under {}: {error}; free some space, or give it --record FOLDER",
            self.folder.display()
        )
    }

    fn append(&self, line: String, sync: bool) -> io::Result<()> {
        let path = self.folder.join("record.jsonl");
        let mut file = open_private(OpenOptions::new().append(true).create(true), &path)?;
        file.write_all(line.as_bytes())?;
        if sync {
            file.sync_data()?;
        }
        let opened = file.metadata()?;
        // Of the gates that find it full, only one renames it.
        if opened.len() > MAX_SIZE
            && file.try_lock().is_ok()
            && fs::metadata(&path)?.ino() == opened.ino()
        {
            fs::rename(path, self.folder.join("record.1.jsonl"))?;
        }
        Ok(())
    }
}

/// True if it hid anything.
fn hide_in(text: &mut String) -> bool {
    let Some(shown) = secrets::view(text.as_bytes(), Syntax::Typed) else {
        return false;
    };
    *text = String::from_utf8_lossy(&shown).into();
    true
}

/// What a login key alone may learn of the record: who called and when, but not what they typed.
fn without_lines(record: &[u8]) -> Vec<u8> {
    let entries = record
        .split(|&byte| byte == b'\n')
        .filter_map(|line| serde_json::from_slice::<serde_json::Map<_, _>>(line).ok());
    let strip = |mut entry: serde_json::Map<_, _>| {
        entry.retain(|key: &String, _| {
            ["time", "event", "id", "peer", "mode", "decision"].contains(&key.as_str())
        });
        os::log_line(&entry) + "\n"
    };
    entries.map(strip).collect::<String>().into()
}

/// Opens a file that only this account can read, making its folders if they are missing.
pub fn open_private(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    options.mode(0o600).custom_flags(libc::O_NOFOLLOW);
    options
        .open(path)
        .or_else(|error| match (error.kind(), path.parent()) {
            (io::ErrorKind::NotFound, Some(folder)) => DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)
                .and_then(|()| options.open(path)),
            _ => Err(error),
        })
}
