//! The audit log's format, which the broker writes and `corvid-admin audit` reads.
//!
//! Each line is a JSON object that ends with `prev`, the SHA-256 of the whole line before it, and
//! `sig`, an Ed25519 signature of the line up to that key. So the newest signature vouches for
//! every line before it.

use data_encoding::{BASE64, HEXLOWER};
use ed25519_dalek::{Signature, VerifyingKey};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{CallId, Outcome};
use crate::core::policy::Class;

pub const FORMAT: u32 = 1;
pub const CURRENT: &str = "audit.jsonl";
/// The call with which `doctor` ends its attempts on a server.
pub const DOCTOR_LINE: &str = "true # doctor";
const SIGNATURE_KEY: &str = ",\"sig\":\"";

/// One line. A call has a line for each of `wait`, `start` and `end` that it reaches, and each
/// repeats the one before.
#[derive(Debug, Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Record {
    pub v: u32,
    pub seq: u64,
    pub time: String,
    pub event: Event,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<CallId>,
    /// The caller's profile, or its Unix user if it has none. For an operator's action, the
    /// operator's Unix user.
    pub profile: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// Where the host was when the call was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// The line as typed, or the operator's action.
    pub line: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub template: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<Class>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sudo: bool,
    /// It stands for a whole `--each`. `host` lists the hosts, and each has records of its own
    /// too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fleet: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confinement: Option<String>,
    pub stdin_bytes: u64,
    pub stdout_bytes: u64,
    pub stderr_bytes: u64,
    pub duration_ms: u64,
    pub prev: String,
}

/// The keys of a record that are read from every line of a long log, with nothing copied.
#[derive(Deserialize)]
pub struct Glance<'a> {
    pub v: u32,
    pub seq: u64,
    pub time: &'a str,
    pub event: Event,
    pub id: Option<CallId>,
    pub decision: Option<Decision>,
    pub prev: &'a str,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    Wait,
    Start,
    #[default]
    End,
    Operator,
    /// The broker found the log's end unaccounted for when it started.
    Alarm,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allow,
    Refuse,
    Ask,
    Approve,
    Deny,
}

/// The newest line's number and hash.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub seq: u64,
    pub hash: String,
}

impl Event {
    /// The call that it is a record of was still under way.
    pub fn is_before_end(self) -> bool {
        matches!(self, Event::Wait | Event::Start)
    }
}

/// A line's number, without parsing the rest. It is the second key of every line.
pub fn seq_of(line: &[u8]) -> Option<u64> {
    let second_key = line.splitn(3, |&byte| byte == b',').nth(1)?;
    let digits = second_key.strip_prefix(b"\"seq\":")?;
    str::from_utf8(digits).ok()?.parse().ok()
}

pub fn hash(line: &[u8]) -> String {
    HEXLOWER.encode(&Sha256::digest(line))
}

/// Adds `sig` to a JSON object.
pub fn signed(json: &str, sign: impl FnOnce(&[u8]) -> Option<[u8; 64]>) -> Option<String> {
    let body = json.strip_suffix('}')?;
    let signature = BASE64.encode(&sign(body.as_bytes())?);
    Some(format!("{body}{SIGNATURE_KEY}{signature}\"}}"))
}

pub fn is_signed(line: &str, key: &VerifyingKey) -> bool {
    let Some((body, signature)) = split_signature(line) else {
        return false;
    };
    key.verify_strict(body.as_bytes(), &signature).is_ok()
}

/// The last `sig` counts, and nothing may follow it, so no part of a line goes unsigned.
fn split_signature(line: &str) -> Option<(&str, Signature)> {
    let (body, encoded) = line.strip_suffix("\"}")?.rsplit_once(SIGNATURE_KEY)?;
    let bytes = BASE64.decode(encoded.as_bytes()).ok()?;
    let signature = Signature::from_slice(&bytes).ok()?;
    Some((body, signature))
}
