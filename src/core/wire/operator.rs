//! What `corvid-admin` may ask of the broker, inside a [`session`](super::session).

use std::fmt;

use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::CallId;
use super::session::Kdf;
use crate::core::policy::Class;

#[derive(Serialize, Deserialize)]
pub enum Request {
    Status,
    Stop,
    /// Without a digest, only shows the change. With the digest that was shown, makes exactly that change live.
    Apply {
        digest: Option<String>,
    },
    HostList,
    HostAdd {
        name: String,
        settings: HostSettings,
        confirmed_role: Option<String>,
    },
    HostSet {
        name: String,
        settings: HostSettings,
        confirmed_role: Option<String>,
    },
    HostRemove {
        name: String,
    },
    HostTest {
        name: String,
    },
    /// Tries the ways in that the gate should close.
    HostExamine {
        name: String,
    },
    NextKey {
        name: String,
    },
    UseNextKey {
        name: String,
    },
    RoleList,
    /// Without a text, removes the role.
    RoleSet {
        name: String,
        text: Option<String>,
    },
    ProposalList,
    ProposalAccept {
        id: CallId,
        digest: String,
        host_key: Option<String>,
    },
    ProposalReject {
        id: CallId,
        reason: Option<String>,
    },
    AgentList,
    /// The key that a server presents, for the operator to confirm. It logs in to nothing.
    Probe {
        address: String,
        port: u16,
        jump: Option<String>,
    },
    CredentialAdd {
        name: String,
        credential: Credential,
    },
    CredentialRemove {
        name: String,
    },
    CredentialList,
    AgentAdd {
        name: String,
        user: String,
        hosts: Vec<String>,
        token: bool,
        only_reads: bool,
    },
    AgentRemove {
        name: String,
    },
    AgentEnable {
        name: String,
        enabled: bool,
    },
    Signer,
    Passphrase {
        kdf: Kdf,
        master: Zeroizing<Vec<u8>>,
    },
    SecretAdd {
        name: String,
        value: Zeroizing<String>,
    },
    SecretRemove {
        name: String,
    },
    SecretList,
    /// With `changed_since`, waits until the list differs from that revision.
    Pending {
        changed_since: Option<u64>,
    },
    Approve {
        id: CallId,
        grant_seconds: Option<u64>,
    },
    Deny {
        id: CallId,
        reason: Option<String>,
    },
    GrantAdd {
        host: String,
        template: String,
        profile: Option<String>,
        seconds: u64,
    },
    GrantList,
    GrantRevoke {
        id: CallId,
    },
    Halt {
        halted: bool,
    },
    AuditHead,
    GateRecord {
        host: String,
    },
}

/// What is not set stays as it is.
#[derive(Default, Clone, Serialize, Deserialize)]
pub struct HostSettings {
    pub address: Option<String>,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub host_key: Option<String>,
    pub role: Option<String>,
    pub label: Option<String>,
    pub tags: Option<Vec<String>>,
    pub safety: Option<Safety>,
    pub disabled: Option<bool>,
    pub plain: Option<bool>,
    /// Empty for none.
    pub jump: Option<String>,
    pub grant_to: Vec<String>,
    pub withdraw_from: Vec<String>,
    /// Templates and roots to add to the host's role.
    pub allow: Vec<(String, Class)>,
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub credential: Option<Credential>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Credential {
    Generate,
    /// Attaches the host's present credential to its new address, port, user or pin.
    Keep,
    Key {
        text: Zeroizing<String>,
        passphrase: Option<Zeroizing<String>>,
    },
    Password(Zeroizing<String>),
    /// One that was saved under a name.
    Named(String),
}

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Safety {
    Strict,
    #[default]
    ApproveWrites,
    Free,
}

/// The answer to a request that changes something.
#[derive(Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Done {
    pub messages: Vec<String>,
    /// Set if nothing was changed yet: send the request again with this, once the operator has read `messages`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confirm: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Failure {
    KeyNeedsPassphrase,
    Message(String),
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
    pub info: super::agent::HostInfo,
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
    /// What else the approval covers: where its paths lead, and the size, hash and start of its input.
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

impl HostSettings {
    /// What is set, as JSON, with a credential reduced to its kind.
    pub fn summary(&self) -> String {
        let mut summary = serde_json::json!(HostSettings {
            credential: None,
            ..self.clone()
        });
        summary["credential"] =
            serde_json::json!(self.credential.as_ref().map(|credential| match credential {
                Credential::Generate => "generated key",
                Credential::Keep => "kept",
                Credential::Key { .. } => "imported key",
                Credential::Password(_) => "password",
                Credential::Named(name) => name,
            }));
        summary.as_object_mut().into_iter().for_each(|set| {
            set.retain(|_, value| !value.is_null() && *value != serde_json::json!([]))
        });
        summary.to_string()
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

impl<T: fmt::Display> From<T> for Failure {
    fn from(message: T) -> Self {
        Failure::Message(message.to_string())
    }
}

impl fmt::Display for Safety {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
