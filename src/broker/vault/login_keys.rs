//! Making and importing the credentials that log in to a server.

use std::io;

use russh::keys::PrivateKey;
use russh::keys::ssh_key::private::{Ed25519Keypair, KeypairData};

use super::file::{Kind, Secret};
use super::seal::Keys;
use crate::broker::mask::MIN_SECRET;
use crate::core::wire::operator::Failure;
use crate::core::wire::session::scrubbed;
use crate::os::{self, Locked};

/// `name` is that of its host or shared credential.
pub fn generate(keys: &Keys, name: &str) -> Result<Secret, Failure> {
    scrubbed(|| {
        let key = Ed25519Keypair::from_seed(&os::random()).into();
        seal_key(keys, key, Kind::GeneratedKey, name)
    })
}

/// `text` is an unencrypted key in OpenSSH's format. `corvid-admin` decodes every other.
pub fn import(keys: &Keys, text: &str, name: &str) -> Result<Secret, Failure> {
    let key = scrubbed(|| PrivateKey::from_openssh(text).map(Box::new))?;

    match key.key_data() {
        KeypairData::Rsa(pair) if pair.key_size() < 2048 => {
            return Err("an RSA key needs 2048 bits or more: use a generated key".into());
        }
        KeypairData::Ed25519(_) | KeypairData::Ecdsa(_) | KeypairData::Rsa(_) => {}
        _ => {
            let kind = key.algorithm();
            let message =
                format!("a key of type {kind} cannot sign from the vault: use a generated key");
            return Err(message.into());
        }
    }
    scrubbed(|| seal_key(keys, *key, Kind::ImportedKey, name))
}

pub fn password(keys: &Keys, password: &str) -> Result<Secret, Failure> {
    if !(MIN_SECRET..=1024).contains(&password.len()) {
        let message = format!(
            "a password must have {MIN_SECRET} to 1024 bytes, so that it can be masked in output"
        );
        return Err(message.into());
    }

    let sealed = keys.seal(password.as_bytes())?;
    Ok(Secret {
        kind: Kind::Password,
        sealed,
        public: None,
    })
}

fn seal_key(keys: &Keys, mut key: PrivateKey, kind: Kind, name: &str) -> Result<Secret, Failure> {
    key.set_comment(format!("corvid-ssh:{name}"));

    let sealed = keys.seal(&key.to_bytes()?)?;
    let public = key.public_key().to_openssh()?;
    Ok(Secret {
        kind,
        sealed,
        public: Some(public),
    })
}

/// The numbers that make a key secret, so that they can be masked in whatever encoding they appear.
pub(super) fn private_parts(key: &Locked) -> io::Result<Vec<Vec<u8>>> {
    scrubbed(|| {
        let key = PrivateKey::from_bytes(key).map_err(io::Error::other)?;
        Ok(match key.key_data() {
            KeypairData::Ed25519(pair) => vec![pair.private.to_bytes().to_vec()],
            KeypairData::Ecdsa(pair) => vec![pair.private_key_bytes().to_vec()],
            KeypairData::Rsa(pair) => {
                let private = pair.private();
                let numbers = [private.d(), private.p(), private.q()];
                numbers
                    .map(|number| without_leading_zeros(number.as_bytes()))
                    .to_vec()
            }
            _ => Vec::new(),
        })
    })
}

fn without_leading_zeros(number: &[u8]) -> Vec<u8> {
    number
        .iter()
        .copied()
        .skip_while(|&byte| byte == 0)
        .collect()
}
