//! Checking the broker's signature on a statement.

use std::path::{Path, PathBuf};

use data_encoding::BASE64;
use ed25519_dalek::VerifyingKey;

use super::identity::{self, Identity};
use super::trusted;
use crate::core::wire::CallId;
use crate::core::wire::statement::{Purpose, Signature, Statement};
use crate::gate::accounts::Accounts;
use crate::gate::caller::Challenge;

/// How an Ed25519 public key starts in OpenSSH's encoding: two length-prefixed strings.
const KEY_PREFIX: &[u8] = b"\0\0\0\x0bssh-ed25519\0\0\0\x20";

pub struct Signers {
    file: PathBuf,
    trusted_uid: u32,
    identity: Identity,
}

impl Signers {
    /// `server` is the fingerprint that the forced command was given, if any.
    pub fn new(file: &Path, server: Option<String>, accounts: &Accounts) -> Signers {
        let identity_file = file.with_file_name(identity::FILE_NAME);
        Signers {
            file: file.into(),
            trusted_uid: accounts.trusted_uid(),
            identity: Identity::new(identity_file, server, accounts),
        }
    }

    pub fn identity_file(&self) -> &Path {
        self.identity.file()
    }

    /// Passes if a known signer signed this purpose and id, for this link, server and account.
    pub fn verify(
        &self,
        purpose: Purpose,
        challenge: &Challenge,
        id: CallId,
        signature: Option<&Signature>,
    ) -> Result<(), String> {
        let Some(signature) = signature else {
            return Err(
                "the login key alone allows only reads, and this call is not signed".into(),
            );
        };
        let keys = self.read_keys()?;

        let statement = Statement {
            purpose,
            to: &signature.to,
            challenge,
            id,
        };
        if !is_signed_by_any(&keys, &statement.bytes(), &signature.bytes) {
            return Err(format!(
                "the signature is not a known signer's for this call on this link; if the broker \
                 is new, {}",
                self.advice()
            ));
        }

        // Only now is the addressee known to be the signer's words, and fit to be looked up.
        self.identity.check(&signature.to)
    }

    /// They are read for every statement, so a key that is removed is refused at once.
    fn read_keys(&self) -> Result<Vec<VerifyingKey>, String> {
        let text = trusted::read(&self.file, self.trusted_uid)
            .map_err(|error| format!("{error}; {}", self.advice()))?;
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);

        let mut keys = Vec::new();
        for (number, line) in (1..).zip(lines) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let Some(key) = parse_key(line) else {
                let file = self.file.display();
                return Err(format!(
                    "{file}:{number} is not an ssh-ed25519 key; {}",
                    self.advice()
                ));
            };
            keys.push(key);
        }
        Ok(keys)
    }

    fn advice(&self) -> String {
        let file = self.file.display();
        format!("put the line that `corvid-admin signer` prints into {file}")
    }
}

fn is_signed_by_any(keys: &[VerifyingKey], statement: &[u8], signature: &[u8]) -> bool {
    let Ok(signature) = ed25519_dalek::Signature::from_slice(signature) else {
        return false;
    };
    keys.iter()
        .any(|key| key.verify_strict(statement, &signature).is_ok())
}

pub fn parse_key(line: &str) -> Option<VerifyingKey> {
    let encoded = line
        .strip_prefix("ssh-ed25519")?
        .split_whitespace()
        .next()?;
    let blob = BASE64.decode(encoded.as_bytes()).ok()?;
    VerifyingKey::try_from(blob.strip_prefix(KEY_PREFIX)?).ok()
}
