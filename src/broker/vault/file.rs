//! The vault's format: [`MAGIC`], a version, the key derivation settings, and [`Contents`] as JSON
//! under XChaCha20-Poly1305, which authenticates those three as well.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::seal::{Keys, Sealed};
use crate::broker::config::{Files, Target};
use crate::core::wire::audit::Head;
use crate::core::wire::session::{Kdf, scrubbed};
use crate::os::{self, atomic};

const MAGIC: [u8; 12] = *b"corvid-vault";
const FORMAT: u32 = 1;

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

impl Contents {
    pub fn new(keys: &Keys, files: Files) -> io::Result<Contents> {
        let fresh_key = || scrubbed(|| keys.seal(&os::random::<32>()));
        Ok(Contents {
            files,
            logins: BTreeMap::new(),
            shared: BTreeMap::new(),
            masked: BTreeMap::new(),
            signer: fresh_key()?,
            auditor: fresh_key()?,
            halted: false,
            audit: Head::default(),
        })
    }

    /// Seals every secret under other keys.
    pub fn reseal(&mut self, old: &Keys, new: &Keys) -> io::Result<()> {
        let mut all = vec![&mut self.signer, &mut self.auditor];
        all.extend(
            self.logins
                .values_mut()
                .map(|login| &mut login.secret.sealed),
        );
        all.extend(self.shared.values_mut().map(|secret| &mut secret.sealed));
        all.extend(self.masked.values_mut());

        for sealed in all {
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
    let bytes = fs::read(path).map_err(|error| format!("cannot read the vault {name}: {error}"))?;
    let damaged = || format!("{name} is not a vault, or is damaged: restore it from a backup");

    let Ok(((MAGIC, format), rest)) = postcard::take_from_bytes::<([u8; 12], u32)>(&bytes) else {
        return Err(damaged());
    };
    if format != FORMAT {
        return Err(format!(
            "{name} has format {format}, and this release reads format {FORMAT}: install a newer \
             corvid-ssh"
        ));
    }

    let (kdf, body) = postcard::take_from_bytes::<Kdf>(rest).map_err(|_| damaged())?;
    let header = &bytes[..bytes.len() - body.len()];
    let master = kdf.master(passphrase)?;
    let keys = Keys::new(kdf, master).map_err(|error| error.to_string())?;

    let Ok(json) = keys.decrypt(body, header) else {
        return Err(format!("wrong passphrase, or {name} is damaged"));
    };
    let contents = serde_json::from_slice(&json).map_err(|_| damaged())?;
    Ok((keys, contents))
}
