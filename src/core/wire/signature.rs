//! A signature as it travels on the link.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub to: Addressee,
    /// Ed25519, over `Statement::bytes`.
    pub bytes: ByteBuf,
}

/// Whom the broker believes that it is talking to. A server that passes a statement on cannot
/// change this.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Addressee {
    /// The pinned host key's fingerprint, as `SHA256:...`.
    pub server: String,
    pub account: String,
}
