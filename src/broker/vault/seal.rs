//! The keys that the passphrase gives, and what they seal.
//!
//! Each secret is sealed by itself, and stays so in memory. It is opened into locked pages for one
//! use, and the stack that the work touched is wiped.

use std::io;

use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use data_encoding::BASE64;
use ed25519_dalek::hazmat::{ExpandedSecretKey, raw_sign};
use ed25519_dalek::{SigningKey, VerifyingKey};
use hkdf::Hkdf;
use serde::{Deserialize, Serialize};
use sha2::{Sha256, Sha512};

use crate::core::wire::session::{Kdf, derive, scrubbed};
use crate::os::{self, Locked};

/// Authenticated with each secret, so that none can pass for a whole vault.
const SECRET_CONTEXT: &[u8] = b"secret";

pub struct Keys {
    pub kdf: Kdf,
    pub master: Locked,
    seal: Locked,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Sealed(String);

/// One of the broker's own two keys, held open in locked memory.
pub struct OwnKey {
    seed: Locked,
    pub public: VerifyingKey,
}

impl Keys {
    pub fn new(kdf: Kdf, master: Locked) -> io::Result<Keys> {
        let seal = derive(&master, &[b"vault"])?;
        Ok(Keys { kdf, master, seal })
    }

    pub fn seal(&self, secret: &[u8]) -> io::Result<Sealed> {
        let encrypted = self.encrypt(secret, SECRET_CONTEXT)?;
        Ok(Sealed(BASE64.encode(&encrypted)))
    }

    pub fn open(&self, sealed: &Sealed) -> io::Result<Locked> {
        let encrypted = BASE64
            .decode(sealed.0.as_bytes())
            .map_err(io::Error::other)?;
        Locked::copy_of(&self.decrypt(&encrypted, SECRET_CONTEXT)?)
    }

    pub(super) fn encrypt(&self, cleartext: &[u8], context: &[u8]) -> io::Result<Vec<u8>> {
        let nonce: [u8; 24] = os::random();
        let payload = Payload {
            msg: cleartext,
            aad: context,
        };

        let encrypted = scrubbed(|| {
            self.cipher()?
                .encrypt(&nonce.into(), payload)
                .map_err(io::Error::other)
        })?;
        Ok([&nonce[..], &encrypted].concat())
    }

    pub(super) fn decrypt(&self, encrypted: &[u8], context: &[u8]) -> io::Result<Vec<u8>> {
        let Some((&nonce, msg)) = encrypted.split_first_chunk::<24>() else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let payload = Payload { msg, aad: context };

        scrubbed(|| {
            self.cipher()?
                .decrypt(&nonce.into(), payload)
                .map_err(io::Error::other)
        })
    }

    fn cipher(&self) -> io::Result<XChaCha20Poly1305> {
        XChaCha20Poly1305::new_from_slice(&self.seal).map_err(io::Error::other)
    }
}

impl OwnKey {
    pub fn open(keys: &Keys, sealed: &Sealed) -> io::Result<OwnKey> {
        let seed = keys.open(sealed)?;
        let public = scrubbed(|| SigningKey::try_from(&seed[..]).map(|key| key.verifying_key()));
        Ok(OwnKey {
            seed,
            public: public.map_err(io::Error::other)?,
        })
    }

    pub fn sign(&self, message: &[u8]) -> Option<[u8; 64]> {
        let seed: &[u8; 32] = self.seed[..].try_into().ok()?;

        // A `SigningKey` would work out the public key again each time. Signing with a wrong one
        // gives the private key away, and `open` made ours from this very seed.
        let signature =
            scrubbed(|| raw_sign::<Sha512>(&ExpandedSecretKey::from(seed), message, &self.public));
        Some(signature.to_bytes())
    }

    /// A code for `message` that only this broker can make or check. It costs far less than a
    /// signature.
    pub fn tag(&self, message: &str) -> io::Result<String> {
        let mut tag = [0; 32];
        scrubbed(|| Hkdf::<Sha256>::new(None, &self.seed).expand(message.as_bytes(), &mut tag))
            .map_err(io::Error::other)?;
        Ok(BASE64.encode(&tag))
    }
}
