//! Login credentials: making them, importing them, and signing with them where they are locked.

use std::io;

use russh::keys::agent::AgentIdentity;
use russh::keys::signature::Signer;
use russh::keys::ssh_encoding::Encode;
use russh::keys::ssh_key::private::{Ed25519Keypair, KeypairData};
use russh::keys::{HashAlg, PrivateKey};

use super::mask::MIN_SECRET;
use super::vault::{Keys, Kind, Secret};
use crate::core::wire::operator::Failure;
use crate::core::wire::session::scrubbed;
use crate::os::{self, Locked};

pub fn generate(keys: &Keys, comment: &str) -> Result<Secret, Failure> {
    scrubbed(|| {
        seal_key(
            keys,
            Ed25519Keypair::from_seed(&os::random()).into(),
            Kind::GeneratedKey,
            comment,
        )
    })
}

/// `text` is an unencrypted key in OpenSSH's format.
pub fn import(keys: &Keys, text: &str, comment: &str) -> Result<Secret, Failure> {
    let key = scrubbed(|| PrivateKey::from_openssh(text).map(Box::new))
        .map_err(|error| format!("cannot read the key ({error})"))?;
    match key.key_data() {
        KeypairData::Rsa(pair) if pair.key_size() < 2048 => {
            Err("an RSA key needs 2048 bits or more: use a generated key".into())
        }
        KeypairData::Ed25519(_) | KeypairData::Ecdsa(_) | KeypairData::Rsa(_) => {
            scrubbed(|| seal_key(keys, *key, Kind::ImportedKey, comment))
        }
        _ => Err(format!(
            "a key of type {} cannot sign from the vault: use a generated key",
            key.algorithm()
        )
        .into()),
    }
}

pub fn password(keys: &Keys, password: &str) -> Result<Secret, Failure> {
    if !(MIN_SECRET..=1024).contains(&password.len()) {
        return Err(format!(
            "a password must have {MIN_SECRET} to 1024 bytes, so that it can be masked in output"
        )
        .into());
    }
    Ok(Secret {
        kind: Kind::Password,
        sealed: keys.seal(password.as_bytes())?,
        public: None,
    })
}

fn seal_key(
    keys: &Keys,
    mut key: PrivateKey,
    kind: Kind,
    comment: &str,
) -> Result<Secret, Failure> {
    key.set_comment(comment);
    Ok(Secret {
        kind,
        sealed: keys.seal(&key.to_bytes()?)?,
        public: Some(key.public_key().to_openssh()?),
    })
}

/// The numbers that make a key secret, so that they can be masked in whatever encoding they appear.
pub fn private_parts(key: &Locked) -> io::Result<Vec<Vec<u8>>> {
    scrubbed(|| {
        Ok(
            match PrivateKey::from_bytes(key)
                .map_err(io::Error::other)?
                .key_data()
            {
                KeypairData::Ed25519(pair) => vec![pair.private.to_bytes().to_vec()],
                KeypairData::Ecdsa(pair) => vec![pair.private_key_bytes().to_vec()],
                KeypairData::Rsa(pair) => {
                    let numbers = [pair.private().d(), pair.private().p(), pair.private().q()];
                    numbers
                        .map(|number| {
                            number
                                .as_bytes()
                                .iter()
                                .copied()
                                .skip_while(|&byte| byte == 0)
                                .collect()
                        })
                        .to_vec()
                }
                _ => Vec::new(),
            },
        )
    })
}

pub type LoginError = Box<dyn std::error::Error + Send + Sync>;

/// Signs one login. russh is never given the key.
pub struct LoginSigner(pub Locked);

impl russh::Signer for LoginSigner {
    type Error = LoginError;

    async fn auth_sign(
        &mut self,
        _: &AgentIdentity,
        hash: Option<HashAlg>,
        mut signed: Vec<u8>,
    ) -> Result<Vec<u8>, LoginError> {
        let signature = scrubbed(|| {
            let key = PrivateKey::from_bytes(&self.0)?;
            Ok::<_, LoginError>(match key.key_data() {
                KeypairData::Rsa(pair) => {
                    (pair, hash.or(Some(HashAlg::Sha512))).try_sign(&signed)?
                }
                pair => pair.try_sign(&signed)?,
            })
        })?;
        // russh wants the signed bytes back, with the signature after them.
        signature.encode_prefixed(&mut signed)?;
        Ok(signed)
    }
}
