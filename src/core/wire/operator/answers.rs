//! What the broker answers `corvid-admin`.

use std::error::Error;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::core::policy::Class;
use crate::core::wire::CallId;
use crate::core::wire::agent::HostInfo;

/// The answer to a request that changes something.
#[derive(Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Done {
    pub messages: Vec<String>,
    /// Set if nothing was changed yet: send the request again with this, once the operator has read
    /// `messages`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confirm: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Failure {
    Message(String),
    /// The request names something that does not exist.
    NotFound(String),
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
pub struct Status {
    pub pid: u32,
    pub version: String,
    pub halted: bool,
    pub running: usize,
    pub waiting: usize,
    /// The files differ from the applied policy.
    pub unapplied_edits: bool,
    #[serde(default)]
    pub proposals: usize,
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
pub struct HostView {
    #[serde(flatten)]
    pub info: HostInfo,
    pub host_key: String,
    pub jump: Option<String>,
    pub agents: Vec<String>,
    pub disabled: bool,
    /// `key`, `password`, `detached`, or a shared credential's name.
    pub credential: String,
    pub public_key: Option<String>,
    pub connected: bool,
    /// The round trip, as last measured.
    pub latency_ms: Option<f64>,
    pub landlock_abi: Option<u8>,
    /// The gate judges by another role than the applied one. None until it has said which.
    pub role_drift: Option<bool>,
}

/// A role as it was applied.
#[derive(Serialize, Deserialize, schemars::JsonSchema)]
pub struct RoleView {
    pub text: String,
    pub digest: String,
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
pub struct ProfileView {
    pub name: String,
    pub user: String,
    /// Names, `tag:NAME` and `*`.
    pub hosts: Vec<String>,
    pub has_token: bool,
    pub only_reads: bool,
    pub disabled: bool,
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
pub struct ProposalView {
    pub id: CallId,
    pub time: String,
    pub profile: String,
    pub host: String,
    /// The agent's own words.
    pub reason: String,
    /// It adds a host, whose key only the operator can give.
    pub needs_pin: bool,
    pub diff: String,
    pub digest: String,
    /// What `policy check` finds that it did not find before, and what happens to credentials.
    pub warnings: Vec<String>,
    /// With any, it cannot be accepted.
    pub errors: Vec<String>,
    /// The hosts that would need enrolling.
    pub servers: Vec<String>,
}

/// One of `doctor`'s checks. It failed if it has a fix.
#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    pub what: String,
    pub fix: Option<String>,
    /// The host is guarded and answers, but something on it cannot be used in full.
    #[serde(default)]
    pub only_limits_use: bool,
}

#[derive(Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Pending {
    pub id: CallId,
    pub time: String,
    pub expires_in: u64,
    pub profile: String,
    pub task: Option<String>,
    pub host: String,
    pub class: Class,
    pub line: String,
    pub argv: Vec<Vec<String>>,
    pub template: Vec<String>,
    /// What else the approval covers: where its paths lead, and the size, hash and start of its
    /// input.
    pub details: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Grant {
    pub id: CallId,
    pub host: String,
    /// With `sudo ` before it, if it is granted as root.
    pub template: String,
    /// The words, or the path, that a grant made from a call is held to.
    pub only: Option<String>,
    pub profile: Option<String>,
    pub expires_in: u64,
}

impl HostView {
    /// The pinned key's `SHA256:...`, without its algorithm.
    pub fn fingerprint(&self) -> &str {
        self.host_key.rsplit(' ').next().unwrap_or_default()
    }
}

impl Finding {
    pub fn passed(what: impl Into<String>) -> Finding {
        Finding {
            what: what.into(),
            fix: None,
            only_limits_use: false,
        }
    }

    pub fn failed(what: impl Into<String>, fix: &str) -> Finding {
        Finding {
            what: what.into(),
            fix: Some(fix.into()),
            only_limits_use: false,
        }
    }

    pub fn limiting(what: impl Into<String>, fix: &str) -> Finding {
        Finding {
            only_limits_use: true,
            ..Finding::failed(what, fix)
        }
    }

    pub fn is_fatal(&self) -> bool {
        self.fix.is_some() && !self.only_limits_use
    }

    pub fn of(
        holds: bool,
        then: impl Into<String>,
        otherwise: impl Into<String>,
        fix: &str,
    ) -> Finding {
        if holds {
            Finding::passed(then)
        } else {
            Finding::failed(otherwise, fix)
        }
    }
}

impl Done {
    pub fn saying(message: impl Into<String>) -> Self {
        Done {
            messages: vec![message.into()],
            confirm: None,
        }
    }
}

/// From any error, and from text. `Failure` is not an [`Error`] itself, or this would overlap the
/// conversion that every type has to itself.
impl<T: Into<Box<dyn Error>>> From<T> for Failure {
    fn from(error: T) -> Self {
        Failure::Message(error.into().to_string())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failure::Message(message) | Failure::NotFound(message) => f.write_str(message),
        }
    }
}
