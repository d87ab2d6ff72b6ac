//! A private key as people have it, turned into the one form that the broker takes. The parsers of
//! the other formats run here, so that a fault in one of them is not a fault in the key holder.

mod pem;

use russh::keys::ssh_key::LineEnding;
use russh::keys::{self, decode_secret_key};
use zeroize::Zeroizing;

use super::error::Error;
use crate::core::wire::operator::Credential;
use crate::core::wire::session::scrubbed;

/// The key, unencrypted and in OpenSSH's format. The broker checks its type and size.
pub fn decode(text: &str, passphrase: Option<&str>) -> Result<Credential, Error> {
    let pem = scrubbed(|| pem::clean(text, passphrase))?;
    let openssh = scrubbed(|| to_openssh(&pem, passphrase))?;
    Ok(Credential::Key(openssh))
}

fn to_openssh(pem: &str, passphrase: Option<&str>) -> Result<Zeroizing<String>, Error> {
    // Given a passphrase, russh takes any other PEM for an encrypted one.
    let may_be_encrypted =
        pem.starts_with("-----BEGIN ENCRYPTED") || pem.starts_with("-----BEGIN OPENSSH");
    let needed = if may_be_encrypted { passphrase } else { None };

    match decode_secret_key(pem, needed) {
        Ok(key) => Ok(key.to_openssh(LineEnding::LF)?),
        Err(error) if passphrase.is_some() => Err(Error::Message(format!(
            "cannot open the key ({error}): check its passphrase"
        ))),
        Err(keys::Error::KeyIsEncrypted) => Err(Error::KeyNeedsPassphrase),
        Err(_) if pem.contains("ENCRYPTED") => Err(Error::KeyNeedsPassphrase),
        Err(error) => Err(Error::Message(format!(
            "cannot read the key ({error}): give a whole Ed25519, ECDSA or RSA private key"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use russh::keys::PrivateKey;
    use russh::keys::ssh_key::private::Ed25519Keypair;

    use super::*;

    #[test]
    fn a_key_pasted_on_one_line_comes_out_in_openssh_format() {
        let key = PrivateKey::from(Ed25519Keypair::from_seed(&[7; 32]));
        let pasted = key.to_openssh(LineEnding::LF).unwrap().replace('\n', "\\n");

        let Ok(Credential::Key(text)) = decode(&pasted, None) else {
            panic!("the key was not decoded");
        };
        let decoded = PrivateKey::from_openssh(&*text).unwrap();
        assert_eq!(decoded.key_data(), key.key_data());
    }

    #[test]
    fn an_encrypted_key_asks_for_its_passphrase_by_type() {
        let traditional = "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\nAAAA";
        for (kind, body) in [("RSA", traditional), ("ENCRYPTED", "AAAA")] {
            let label = format!("{kind} PRIVATE KEY");
            let text = format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n");
            assert_eq!(decode(&text, None).err(), Some(Error::KeyNeedsPassphrase));
        }
    }
}
