//! The key that tells a gate that this broker cleared a call.

use russh::keys::PublicKey;
use russh::keys::ssh_key::public::{Ed25519PublicKey, KeyData};

use super::seal::OwnKey;
use crate::broker::config::Host;
use crate::core::wire::CallId;
use crate::core::wire::statement::{Addressee, Purpose, Signature, Statement};

/// It signs a [`Statement`] and nothing else, and no statement is about a role.
pub struct Signer(OwnKey);

impl Signer {
    pub fn new(key: OwnKey) -> Signer {
        Signer(key)
    }

    /// The addressee comes from the applied policy, never from what the server says of itself. A
    /// hostile server could otherwise have a call signed for another.
    pub fn sign(
        &self,
        purpose: Purpose,
        host: &Host,
        challenge: &[u8; 32],
        id: CallId,
    ) -> Option<Signature> {
        let to = Addressee {
            server: host.target.pin.fingerprint().into(),
            account: host.target.user.clone(),
        };
        let statement = Statement {
            purpose,
            to: &to,
            challenge,
            id,
        };

        let bytes = self.0.sign(&statement.bytes())?;
        Some(Signature {
            to,
            bytes: bytes.to_vec().into(),
        })
    }

    pub fn public_key(&self) -> PublicKey {
        let key = KeyData::Ed25519(Ed25519PublicKey(self.0.public.to_bytes()));
        PublicKey::new(key, "corvid-ssh:signer")
    }
}
