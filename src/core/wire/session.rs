//! The operator's session: each end proves the passphrase against the other's challenge, and it
//! never crosses.
//!
//! 1. The broker sends a [`Greeting`].
//! 2. The operator sends its own challenge, and an empty message sealed with the key made from
//!    both.
//! 3. The broker answers with an empty sealed message, or with nothing sealed if the first did not
//!    open.
//!
//! All later messages are sealed too, so a process that sits between the two can neither read nor
//! add one.

use std::io;
use std::ops::RangeInclusive;

use argon2::{Algorithm, Argon2, Params, Version};
use chacha20poly1305::aead::Aead;
use chacha20poly1305::{ChaCha20Poly1305, KeyInit};
use hkdf::Hkdf;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use sha2::Sha256;

use crate::os::{self, Locked};

pub const VERSION: u32 = 2;
/// From this version on, the steps above, the request to stop and its answer are the same. So an
/// upgraded `corvid-admin` can stop the broker that it finds running.
pub const OLDEST_STOPPABLE: u32 = 1;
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
    sending: Nonces,
    receiving: Nonces,
}

/// The nonces of one direction. Each names its sender and its turn, so a message that is sent back,
/// repeated or moved does not open.
struct Nonces {
    sender: End,
    used: u64,
}

#[derive(Clone, Copy)]
enum End {
    Operator = 0,
    Broker = 1,
}

impl Kdf {
    const MEMORY_KIB: RangeInclusive<u32> = 64 * 1024..=4 << 20;
    const PASSES: RangeInclusive<u32> = 3..=64;

    pub fn fresh() -> Kdf {
        Kdf {
            memory_kib: *Kdf::MEMORY_KIB.start(),
            passes: *Kdf::PASSES.start(),
            salt: os::random(),
        }
    }

    pub fn master(&self, passphrase: &str) -> Result<Locked, String> {
        // A false broker could ask for cheap costs, to make the operator's proof quick to guess
        // from.
        if !Kdf::MEMORY_KIB.contains(&self.memory_kib) || !Kdf::PASSES.contains(&self.passes) {
            return Err(
                "the vault's key derivation settings are out of range: it is damaged, or \
                        not ours"
                    .into(),
            );
        }

        let params = Params::new(self.memory_kib, self.passes, 1, Some(32))
            .map_err(|error| error.to_string())?;
        let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, params);

        let mut master = Locked::zeroed(32).map_err(|error| error.to_string())?;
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
    /// `broker` and `operator` are the two ends' challenges.
    pub fn for_broker(master: &[u8], broker: &[u8; 32], operator: &[u8; 32]) -> io::Result<Self> {
        Ok(Session {
            key: session_key(master, broker, operator)?,
            sending: Nonces::of(End::Broker),
            receiving: Nonces::of(End::Operator),
        })
    }

    pub fn for_operator(master: &[u8], broker: &[u8; 32], operator: &[u8; 32]) -> io::Result<Self> {
        Ok(Session {
            key: session_key(master, broker, operator)?,
            sending: Nonces::of(End::Operator),
            receiving: Nonces::of(End::Broker),
        })
    }

    pub fn seal(&mut self, message: &impl Serialize) -> io::Result<ByteBuf> {
        let cleartext = serde_json::to_vec(message)?;
        let nonce = self.sending.take();

        let sealed = scrubbed(|| {
            self.cipher()?
                .encrypt(&nonce.into(), &cleartext[..])
                .map_err(io::Error::other)
        })?;
        Ok(sealed.into())
    }

    pub fn open<T: DeserializeOwned>(&mut self, sealed: &[u8]) -> io::Result<T> {
        let nonce = self.receiving.take();

        let cleartext = scrubbed(|| {
            self.cipher()?
                .decrypt(&nonce.into(), sealed)
                .map_err(|_| forged())
        })?;
        Ok(serde_json::from_slice(&cleartext)?)
    }

    fn cipher(&self) -> io::Result<ChaCha20Poly1305> {
        ChaCha20Poly1305::new_from_slice(&self.key).map_err(io::Error::other)
    }
}

/// It has a challenge of each end in it, so neither can be played an earlier session.
fn session_key(master: &[u8], broker: &[u8; 32], operator: &[u8; 32]) -> io::Result<Locked> {
    derive(master, &[b"operator session", broker, operator])
}

fn forged() -> io::Error {
    io::Error::new(
        io::ErrorKind::PermissionDenied,
        "the other end does not know the passphrase",
    )
}

impl Nonces {
    fn of(sender: End) -> Nonces {
        Nonces { sender, used: 0 }
    }

    fn take(&mut self) -> [u8; 12] {
        let mut nonce = [self.sender as u8; 12];
        nonce[4..].copy_from_slice(&self.used.to_be_bytes());
        self.used += 1;
        nonce
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn operator() -> Session {
        Session::for_operator(&[1; 32], &[2; 32], &[3; 32]).unwrap()
    }

    #[test]
    fn a_message_opens_once_and_only_at_the_other_end() {
        let mut broker = Session::for_broker(&[1; 32], &[2; 32], &[3; 32]).unwrap();
        let sealed = operator().seal(&7).unwrap();

        assert!(operator().open::<u8>(&sealed).is_err());
        assert_eq!(broker.open::<u8>(&sealed).unwrap(), 7);
        assert!(broker.open::<u8>(&sealed).is_err());
    }

    #[test]
    fn cheaper_costs_than_our_own_are_refused() {
        let mut kdf = Kdf::fresh();
        kdf.passes -= 1;
        assert!(kdf.master("passphrase").is_err());
    }
}
