//! The vault: the applied policy and every secret, sealed under the operator's passphrase.
//!
//! On disk it is [`MAGIC`], a version, the key derivation settings, and [`Contents`] as JSON under XChaCha20-Poly1305.
//! Each secret is sealed a second time inside, and stays so in memory. It is opened into locked pages for one use.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use data_encoding::BASE64;
use ed25519_dalek::hazmat::{ExpandedSecretKey, raw_sign};
use ed25519_dalek::{SigningKey, VerifyingKey};
use hkdf::Hkdf;
use serde::{Deserialize, Serialize};
use sha2::{Sha256, Sha512};

use super::config::{Files, Target};
use crate::core::wire::audit::Head;
use crate::core::wire::session::{Kdf, derive, scrubbed};
use crate::os::{self, Locked, atomic};

const MAGIC: [u8; 12] = *b"corvid-vault";
const FORMAT: u32 = 1;

/// The keys that the passphrase gives.
pub struct Keys {
    pub kdf: Kdf,
    pub master: Locked,
    seal: Locked,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Contents {
    pub files: Files,
    /// Each host's credential, by the host's name in lower case.
    pub logins: BTreeMap<String, Login>,
    /// Credentials that several hosts can use, by name.
    pub shared: BTreeMap<String, Secret>,
    /// Secrets that are saved only to be masked.
    pub masked: BTreeMap<String, Sealed>,
    /// Signs `write` and `admin` calls.
    pub signer: Sealed,
    /// Signs the audit log.
    pub auditor: Sealed,
    pub halted: bool,
    /// The audit log reached at least this far.
    pub audit: Head,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Login {
    pub secret: Secret,
    /// The shared credential that `secret` is a copy of.
    pub shared: Option<String>,
    /// None once it is detached.
    pub target: Option<Target>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Secret {
    pub kind: Kind,
    pub sealed: Sealed,
    /// A key's public half, as one OpenSSH line.
    pub public: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    GeneratedKey,
    ImportedKey,
    Password,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Sealed(String);

impl Keys {
    pub fn new(kdf: Kdf, master: Locked) -> io::Result<Keys> {
        Ok(Keys {
            seal: derive(&master, &[b"vault"])?,
            kdf,
            master,
        })
    }

    pub fn seal(&self, secret: &[u8]) -> io::Result<Sealed> {
        Ok(Sealed(BASE64.encode(&self.encrypt(secret, b"secret")?)))
    }

    pub fn open(&self, sealed: &Sealed) -> io::Result<Locked> {
        Locked::copy_of(
            &self.decrypt(
                &BASE64
                    .decode(sealed.0.as_bytes())
                    .map_err(io::Error::other)?,
                b"secret",
            )?,
        )
    }

    fn encrypt(&self, plain: &[u8], context: &[u8]) -> io::Result<Vec<u8>> {
        let nonce: [u8; 24] = os::random();
        let sealed = scrubbed(|| {
            self.cipher()?
                .encrypt(
                    &nonce.into(),
                    Payload {
                        msg: plain,
                        aad: context,
                    },
                )
                .map_err(io::Error::other)
        })?;
        Ok([&nonce[..], &sealed].concat())
    }

    fn decrypt(&self, sealed: &[u8], context: &[u8]) -> io::Result<Vec<u8>> {
        let (nonce, msg) = sealed
            .split_first_chunk::<24>()
            .ok_or(io::ErrorKind::InvalidData)?;
        scrubbed(|| {
            self.cipher()?
                .decrypt(&(*nonce).into(), Payload { msg, aad: context })
                .map_err(io::Error::other)
        })
    }

    fn cipher(&self) -> io::Result<XChaCha20Poly1305> {
        XChaCha20Poly1305::new_from_slice(&self.seal).map_err(io::Error::other)
    }
}

impl Contents {
    pub fn new(keys: &Keys, files: Files) -> io::Result<Contents> {
        let fresh_key = || scrubbed(|| keys.seal(&os::random::<32>()));
        let (logins, shared, masked) = Default::default();
        Ok(Contents {
            files,
            logins,
            shared,
            masked,
            signer: fresh_key()?,
            auditor: fresh_key()?,
            halted: false,
            audit: Head::default(),
        })
    }

    /// Seals every secret under other keys.
    pub fn reseal(&mut self, old: &Keys, new: &Keys) -> io::Result<()> {
        let logins = self
            .logins
            .values_mut()
            .map(|login| &mut login.secret)
            .chain(self.shared.values_mut());
        let logins = logins.map(|secret| &mut secret.sealed);
        for sealed in logins
            .chain(self.masked.values_mut())
            .chain([&mut self.signer, &mut self.auditor])
        {
            *sealed = new.seal(&old.open(sealed)?)?;
        }
        Ok(())
    }
}

pub fn save(path: &Path, keys: &Keys, contents: &Contents) -> io::Result<()> {
    let header = postcard::to_stdvec(&(MAGIC, FORMAT, &keys.kdf)).map_err(io::Error::other)?;
    let body = keys.encrypt(&serde_json::to_vec(contents)?, &header)?;
    atomic::write(path, &[header, body].concat(), 0o600)
}

pub fn load(path: &Path, passphrase: &str) -> Result<(Keys, Contents), String> {
    let name = path.display();
    let bytes =
        std::fs::read(path).map_err(|error| format!("cannot read the vault {name}: {error}"))?;
    let damaged = || format!("{name} is not a vault, or is damaged: restore it from a backup");
    let Ok(((MAGIC, format), rest)) = postcard::take_from_bytes::<([u8; 12], u32)>(&bytes) else {
        return Err(damaged());
    };
    if format != FORMAT {
        return Err(format!(
            "{name} has format {format}, and this release reads format {FORMAT}: install a newer corvid-ssh"
        ));
    }
    let (kdf, body) = postcard::take_from_bytes::<Kdf>(rest).map_err(|_| damaged())?;
    let keys =
        Keys::new(kdf.clone(), kdf.master(passphrase)?).map_err(|error| error.to_string())?;
    let plain = keys.decrypt(body, &bytes[..bytes.len() - body.len()]);
    let plain = plain.map_err(|_| format!("wrong passphrase, or {name} is damaged"))?;
    Ok((keys, serde_json::from_slice(&plain).map_err(|_| damaged())?))
}

/// One of the broker's own two keys, held open in locked memory.
pub struct OwnKey {
    seed: Locked,
    pub public: VerifyingKey,
}

impl OwnKey {
    pub fn open(keys: &Keys, sealed: &Sealed) -> io::Result<OwnKey> {
        let seed = keys.open(sealed)?;
        let public = scrubbed(|| SigningKey::try_from(&seed[..]).map(|key| key.verifying_key()))
            .map_err(io::Error::other)?;
        Ok(OwnKey { seed, public })
    }

    pub fn sign(&self, message: &[u8]) -> Option<[u8; 64]> {
        // A `SigningKey` would work out the public key again each time. `open` made ours from this very seed.
        scrubbed(|| {
            Some(
                raw_sign::<Sha512>(
                    &ExpandedSecretKey::from(<&[u8; 32]>::try_from(&self.seed[..]).ok()?),
                    message,
                    &self.public,
                )
                .to_bytes(),
            )
        })
    }

    /// A code for `message` that only this broker can make or check. It costs far less than a signature.
    pub fn tag(&self, message: &str) -> io::Result<String> {
        let mut tag = [0; 32];
        scrubbed(|| Hkdf::<Sha256>::new(None, &self.seed).expand(message.as_bytes(), &mut tag))
            .map_err(io::Error::other)?;
        Ok(BASE64.encode(&tag))
    }
}
