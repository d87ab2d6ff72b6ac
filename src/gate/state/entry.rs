//! One entry of the gate's log. It never holds output.

use serde::Serialize;

use super::origin::Origin;
use crate::core::policy::Class;
use crate::core::secrets::{self, Syntax};
use crate::core::wire::{CallId, Outcome};

const FORMAT: u32 = 1;
/// About how much of a line, or of a command's words, a shortened entry keeps.
const SHORT: usize = 2000;

#[derive(Serialize)]
pub struct Entry {
    v: u32,
    pub(super) time: String,
    pub(super) event: Event,
    id: CallId,
    peer: String,
    user: String,
    mode: Mode,
    role: String,
    pub line: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<Class>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub template: Vec<String>,
    /// At the start, each command's words as typed. At the end, what was really started, with
    /// globs expanded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub argv: Vec<Vec<String>>,
    #[serde(flatten)]
    pub end: Option<End>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    Start,
    End,
    Resolve,
    /// The record itself was asked for.
    Record,
    /// A query came before its call, which now never runs.
    GivenUp,
    /// The root stage is about to be started.
    Sudo,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    Link,
    OneShot,
    Root,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
    Allow,
    Refuse,
}

#[derive(Serialize)]
pub struct End {
    pub outcome: Outcome,
    pub exit: u8,
    pub duration_ms: u128,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confinement: Option<String>,
    /// How many notices the caller got. Their text could hold what a script read, so it is not
    /// logged.
    pub notices: usize,
}

impl Entry {
    pub(super) fn new(origin: &Origin, event: Event, mode: Mode, id: CallId) -> Entry {
        Entry {
            v: FORMAT,
            time: String::new(),
            event,
            id,
            peer: origin.peer.clone(),
            user: origin.user.clone(),
            mode: if origin.is_root_stage {
                Mode::Root
            } else {
                mode
            },
            role: origin.role.clone(),
            line: String::new(),
            decision: None,
            class: None,
            template: Vec::new(),
            argv: Vec::new(),
            end: None,
        }
    }

    /// Cuts what is long, and says so, for entries that do not admit a call. Otherwise a few could
    /// flush the record.
    pub fn shorten(&mut self) {
        // A cut could split a secret, whose start would then not be recognised.
        self.hide_secrets();

        if let Some((end, _)) = self.line.char_indices().nth(SHORT) {
            self.line = format!("{}... ({} bytes)", &self.line[..end], self.line.len());
        }
        for words in &mut self.argv {
            shorten_words(words);
        }
    }

    /// Hides what looks like a secret in what the caller typed.
    pub(super) fn hide_secrets(&mut self) {
        if let Some(shown) = with_secrets_hidden(&self.line) {
            self.line = shown;
        }

        if let Some(End {
            reason: Some(reason),
            ..
        }) = &mut self.end
            && let Some(shown) = with_secrets_hidden(reason)
        {
            *reason = shown;
        }

        // A word may be known for a secret only by the one before it.
        for words in &mut self.argv {
            if let Some(shown) = with_secrets_hidden(&words.join("\0")) {
                *words = shown.split('\0').map(String::from).collect();
            }
        }
    }
}

fn shorten_words(words: &mut Vec<String>) {
    let mut size = 0;
    for position in 0..words.len() {
        // Two quotes and a comma go with each.
        size += words[position].len() + 3;
        if size > SHORT {
            let cut = words.len() - position;
            words.truncate(position);
            words.push(format!("... ({cut} more words)"));
            return;
        }
    }
}

/// None if it has nothing to hide.
fn with_secrets_hidden(text: &str) -> Option<String> {
    let shown = secrets::view(text.as_bytes(), Syntax::Typed)?;
    Some(String::from_utf8_lossy(&shown).into())
}
