//! How a call ended, and the exit status that says so.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::call_id::CallId;
use crate::core::line::{Refusal, visible};

/// The most characters of an operator's reason that an agent is told.
const MAX_REASON: usize = 2000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "client", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Done,
    Refused,
    Waiting,
    Denied,
    Running,
    TimedOut,
    Truncated,
    NotStarted,
    Unknown,
    Cancelled,
}

/// Why a file operation failed, for a front that must act on it. The words are on its standard
/// error.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Failure {
    NotFound,
    PermissionDenied,
    Other,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    /// The line's own exit status, if it ran to its end.
    pub status: Option<u8>,
    /// Why the outcome is not `done`.
    pub message: Option<String>,
    /// What was withheld, cut or masked. These reach the caller whatever the line does with stderr.
    pub notices: Vec<String>,
    /// The confinement that was really applied.
    pub confinement: Option<String>,
    #[serde(default)]
    pub failure: Option<Failure>,
}

impl Ending {
    pub fn done(status: u8) -> Self {
        Ending {
            outcome: Outcome::Done,
            status: Some(status),
            message: None,
            notices: Vec::new(),
            confinement: None,
            failure: None,
        }
    }

    pub fn failed(failure: Failure) -> Self {
        Ending {
            failure: Some(failure),
            ..Ending::done(1)
        }
    }

    pub fn new(outcome: Outcome, message: impl fmt::Display) -> Self {
        Ending {
            outcome,
            status: None,
            message: Some(message.to_string()),
            ..Ending::done(0)
        }
    }

    pub fn not_started(reason: impl fmt::Display) -> Self {
        Ending::new(Outcome::NotStarted, reason)
    }

    pub fn denied(reason: Option<String>) -> Self {
        let mut message = "denied by the operator".to_string();
        if let Some(reason) = reason {
            message += ": ";
            message.extend(reason.chars().take(MAX_REASON));
        }
        Ending::new(Outcome::Denied, message)
    }

    /// What an agent is told of a write that may or may not have run.
    pub fn do_not_repeat(id: CallId) -> String {
        format!(
            "outcome unknown: this call may have run. Do not repeat it; ask again with: \
             corvid-ssh --result {id}"
        )
    }

    /// This ending, for a line that stopped after some of its commands had run. It must not pass
    /// for one that ran nothing.
    pub fn after_commands(self, any_wrote: bool) -> Self {
        match self.outcome {
            Outcome::Refused | Outcome::NotStarted if any_wrote => {
                let message = format!(
                    "stopped part way: the commands before this one have run, so do not repeat \
                     them\n{}",
                    self.message.unwrap_or_default()
                );
                Ending {
                    outcome: Outcome::Cancelled,
                    message: Some(message),
                    ..self
                }
            }
            Outcome::NotStarted => Ending {
                outcome: Outcome::Cancelled,
                ..self
            },
            _ => self,
        }
    }

    /// This ending, for a call whose output there was no room to hold.
    pub fn without_output(self) -> Self {
        if self.outcome != Outcome::Done {
            return self;
        }

        let status = self.exit_code();
        let message = format!(
            "truncated: it ran to its end with status {status}, but the broker could not hold \
             its output"
        );
        Ending {
            outcome: Outcome::Truncated,
            message: Some(message),
            ..self
        }
    }

    pub fn exit_code(&self) -> u8 {
        match self.outcome {
            Outcome::Done => self.status.unwrap_or(255),
            Outcome::Waiting | Outcome::Running => 75,
            Outcome::TimedOut => 124,
            Outcome::Truncated => 125,
            Outcome::Refused | Outcome::Denied => 126,
            Outcome::NotStarted | Outcome::Unknown | Outcome::Cancelled => 255,
        }
    }

    /// The notices and the message, as `program` prints them on stderr. A server's words stay text.
    pub fn report(&self, program: &str) -> String {
        let mut text = String::new();
        for notice in &self.notices {
            text += &format!("{program}: note: {}\n", visible(notice));
        }
        if let Some(message) = &self.message {
            let lines: Vec<_> = message.lines().map(visible).collect();
            text += &format!("{program}: {}\n", lines.join("\n"));
        }
        text
    }
}

impl From<Refusal> for Ending {
    fn from(refusal: Refusal) -> Self {
        Ending::new(Outcome::Refused, refusal)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
