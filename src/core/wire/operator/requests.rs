//! What `corvid-admin` may ask of the broker.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use zeroize::Zeroizing;

use crate::core::policy::Class;
use crate::core::wire::CallId;
use crate::core::wire::session::Kdf;

#[derive(Serialize, Deserialize)]
pub enum Request {
    Status,
    Stop,
    /// Without a digest, only shows the change. With the digest that was shown, makes exactly that
    /// change live.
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
    /// The unencrypted key in OpenSSH's format. Every other format is decoded by `corvid-admin`, so
    /// that those parsers never run beside the vault's keys.
    Key(Zeroizing<String>),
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

impl HostSettings {
    /// What is set, as JSON, with a credential reduced to its kind.
    pub fn summary(&self) -> String {
        let without_secret = HostSettings {
            credential: None,
            ..self.clone()
        };
        let mut summary = json!(without_secret);
        summary["credential"] = json!(self.credential.as_ref().map(Credential::kind));

        if let Value::Object(settings) = &mut summary {
            settings.retain(|_, value| !value.is_null() && *value != json!([]));
        }
        summary.to_string()
    }
}

impl Credential {
    fn kind(&self) -> &str {
        match self {
            Credential::Generate => "generated key",
            Credential::Keep => "kept",
            Credential::Key(_) => "imported key",
            Credential::Password(_) => "password",
            Credential::Named(name) => name,
        }
    }
}

impl fmt::Display for Safety {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
