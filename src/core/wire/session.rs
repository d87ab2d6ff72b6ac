//! The operator's session: each end proves the passphrase against the other's challenge, and it never crosses.
//!
//! 1. The broker sends a [`Greeting`].
//! 2. The operator sends its own challenge, and an empty message sealed with the key made from both.
//! 3. The broker answers with an empty sealed message, or with nothing sealed if the first did not open.
//!
//! All later messages are sealed too, so a process that sits between the two can neither read nor add one.

use std::io;

use argon2::{Algorithm, Argon2, Params, Version};
use chacha20poly1305::aead::Aead;
use chacha20poly1305::{ChaCha20Poly1305, KeyInit};
use hkdf::Hkdf;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use sha2::Sha256;

use crate::os::{self, Locked};

pub const VERSION: u32 = 1;
/// The longest message of an established session.
pub const MAX_MESSAGE: usize = 128 << 20;

/// How the master key is made from the passphrase: Argon2id with these costs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Kdf {
    memory_kib: u32,
    passes: u32,
    salt: [u8; 16],
}

#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub version: u32,
    pub kdf: Kdf,
    pub challenge: [u8; 32],
}

pub struct Session {
    key: Locked,
    is_broker: bool,
    sent: u64,
    received: u64,
}

impl Kdf {
    const MEMORY_KIB: u32 = 64 * 1024;
    const PASSES: u32 = 3;

    pub fn fresh() -> Kdf {
        Kdf {
            memory_kib: Kdf::MEMORY_KIB,
            passes: Kdf::PASSES,
            salt: os::random(),
        }
    }

    pub fn master(&self, passphrase: &str) -> Result<Locked, String> {
        // A false broker could ask for cheap costs, to make the operator's proof quick to guess from.
        if !(Kdf::MEMORY_KIB..=4 << 20).contains(&self.memory_kib)
            || !(Kdf::PASSES..=64).contains(&self.passes)
        {
            return Err(
                "the vault's key derivation settings are out of range: it is damaged, or not ours"
                    .into(),
            );
        }
        let params = Params::new(self.memory_kib, self.passes, 1, Some(32))
            .map_err(|error| error.to_string())?;
        let mut master = Locked::zeroed(32).map_err(|error| error.to_string())?;
        let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, params);
        scrubbed(|| argon2.hash_password_into(passphrase.as_bytes(), &self.salt, &mut master))
            .map_err(|error| error.to_string())?;
        Ok(master)
    }
}

/// Runs `work`, then wipes the stack that it used.
pub fn scrubbed<T>(work: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn below<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let result = below(work);
    zeroize::zeroize_stack::<{ 64 * 1024 }>();
    result
}

/// A key for one purpose.
pub fn derive(master: &[u8], purpose: &[&[u8]]) -> io::Result<Locked> {
    let mut key = Locked::zeroed(32)?;
    scrubbed(|| Hkdf::<Sha256>::new(None, master).expand_multi_info(purpose, &mut key))
        .map_err(io::Error::other)?;
    Ok(key)
}

impl Session {
    pub fn new(
        master: &[u8],
        broker: &[u8; 32],
        operator: &[u8; 32],
        is_broker: bool,
    ) -> io::Result<Session> {
        Ok(Session {
            key: derive(master, &[b"operator session", broker, operator])?,
            is_broker,
            sent: 0,
            received: 0,
        })
    }

    pub fn seal(&mut self, message: &impl Serialize) -> io::Result<ByteBuf> {
        let (plain, nonce) = (
            serde_json::to_vec(message)?,
            next_nonce(self.is_broker, &mut self.sent),
        );
        scrubbed(|| {
            self.cipher()?
                .encrypt(&nonce.into(), &plain[..])
                .map(ByteBuf::from)
                .map_err(io::Error::other)
        })
    }

    pub fn open<T: DeserializeOwned>(&mut self, sealed: &[u8]) -> io::Result<T> {
        let nonce = next_nonce(!self.is_broker, &mut self.received);
        let forged = |_| {
            io::Error::new(
                io::ErrorKind::PermissionDenied,
                "the other end does not know the passphrase",
            )
        };
        Ok(serde_json::from_slice(&scrubbed(|| {
            self.cipher()?
                .decrypt(&nonce.into(), sealed)
                .map_err(forged)
        })?)?)
    }

    fn cipher(&self) -> io::Result<ChaCha20Poly1305> {
        ChaCha20Poly1305::new_from_slice(&self.key).map_err(io::Error::other)
    }
}

fn next_nonce(from_broker: bool, count: &mut u64) -> [u8; 12] {
    let mut nonce = [u8::from(from_broker); 12];
    nonce[4..].copy_from_slice(&count.to_be_bytes());
    *count += 1;
    nonce
}
