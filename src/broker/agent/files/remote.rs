//! The file on the server that a request is about, and looks at it whose results stay in the
//! broker.

use crate::broker::agent::services::Services;
use crate::broker::calls::Admitted;
use crate::broker::calls::job::Collected;
use crate::broker::config::Profile;
use crate::core::line::{MAX_LINE, Refusal};
use crate::core::policy::file::{FileOp, Part, Verb};
use crate::core::wire::agent::Destination;
use crate::core::wire::audit::Record;
use crate::core::wire::{CallId, Ending, Failure, Outcome};

/// The largest file that is written or edited as text.
pub const MAX_TEXT: usize = 4 << 20;

pub struct RemoteFile<'a> {
    pub services: &'static Services,
    pub profile: &'a Profile,
    pub to: &'a Destination,
    pub path: &'a str,
    pub record: &'a mut Record,
}

/// A failure has the server's reason.
pub enum Fetched {
    Content(Vec<u8>),
    Absent(String),
    Failed(String),
}

impl RemoteFile<'_> {
    /// Judges an operation on the file, and makes it the line on record.
    pub fn admit(&mut self, verb: Verb) -> Result<Admitted, Ending> {
        let line = FileOp::new(verb, self.path).to_string();
        self.record.line = self.services.recorder.excerpt(&line, MAX_LINE);
        self.services
            .calls
            .admission
            .admit(self.profile, self.to, &line, self.record)
    }

    pub fn refusal(&self, reason: impl Into<String>) -> Refusal {
        Refusal::new(self.path, reason.into())
    }

    /// None if there is no such file.
    pub async fn text_if_any(&self) -> Result<Option<Vec<u8>>, Ending> {
        match self.fetch(whole_text()).await? {
            Fetched::Content(text) => Ok(Some(text)),
            Fetched::Absent(_) => Ok(None),
            Fetched::Failed(reason) => Err(self.unreadable(&reason)),
        }
    }

    pub async fn text(&self) -> Result<Vec<u8>, Ending> {
        match self.fetch(whole_text()).await? {
            Fetched::Content(text) => Ok(text),
            Fetched::Absent(reason) => Err(self.refusal(reason).into()),
            Fetched::Failed(reason) => Err(self.unreadable(&reason)),
        }
    }

    fn unreadable(&self, reason: &str) -> Ending {
        let reason = format!("its present text cannot be read: {reason}");
        self.refusal(reason).hint("--put").into()
    }

    /// A call of its own, judged and recorded as any other. Its output is not masked, so none of it
    /// may go to the caller.
    pub async fn fetch(&self, verb: Verb) -> Result<Fetched, Ending> {
        let line = FileOp::new(verb, self.path).to_string();
        let mut record = Record {
            id: Some(CallId::random()),
            line: self.services.recorder.excerpt(&line, MAX_LINE),
            ..self.record.clone()
        };
        let whole = self.record.id.unwrap_or_else(CallId::random);

        let calls = self.services.calls;
        let admitted = calls
            .admission
            .admit(self.profile, self.to, &line, &mut record)?;
        let Collected {
            stdout,
            stderr,
            ending,
        } = calls.preview(admitted, whole, record, MAX_TEXT).await;

        match ending.outcome {
            Outcome::Done if ending.status == Some(0) => Ok(Fetched::Content(stdout)),
            Outcome::Done if ending.failure == Some(Failure::NotFound) => {
                Ok(Fetched::Absent(reason_in(&stderr)))
            }
            Outcome::Done => Ok(Fetched::Failed(reason_in(&stderr))),
            Outcome::Truncated => {
                let reason =
                    format!("it is over max_output, or the limit of {MAX_TEXT} bytes for text");
                Err(self.refusal(reason).hint("--put").into())
            }
            Outcome::Refused => Err(ending),
            _ => Err(Ending::not_started(ending.message.unwrap_or_default())),
        }
    }
}

fn whole_text() -> Verb {
    Verb::Get(Part::Bytes(0, MAX_TEXT as u64))
}

/// What follows the path in the server's complaint.
fn reason_in(stderr: &[u8]) -> String {
    let said = String::from_utf8_lossy(stderr);
    said.trim().rsplit(": ").next().unwrap_or_default().into()
}
