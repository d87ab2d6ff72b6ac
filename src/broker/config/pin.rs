//! A pinned host key: its SHA-256 fingerprint, and its algorithm where that is known.

use std::fmt;
use std::str::FromStr;

use russh::keys::ssh_key::Fingerprint;
use russh::keys::{Algorithm, EcdsaCurve, HashAlg, PublicKey};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pin {
    algorithm: Option<String>,
    fingerprint: String,
}

/// Each kind of host key, with the signature algorithms that it may use. None of them is SHA-1.
const KINDS: &[&[Algorithm]] = &[
    &[Algorithm::Ed25519],
    &[
        Algorithm::Ecdsa {
            curve: EcdsaCurve::NistP256,
        },
        Algorithm::Ecdsa {
            curve: EcdsaCurve::NistP384,
        },
        Algorithm::Ecdsa {
            curve: EcdsaCurve::NistP521,
        },
    ],
    &[
        Algorithm::Rsa {
            hash: Some(HashAlg::Sha512),
        },
        Algorithm::Rsa {
            hash: Some(HashAlg::Sha256),
        },
    ],
];

impl Pin {
    pub fn of(key: &PublicKey) -> Pin {
        Pin {
            algorithm: Some(key.algorithm().to_string()),
            fingerprint: key.fingerprint(HashAlg::Sha256).to_string(),
        }
    }

    /// What to offer the server, a connection each. A server shows one key a connection, so a bare
    /// fingerprint may need one for each kind.
    pub fn offers(&self) -> Vec<Vec<Algorithm>> {
        let mut offers = Vec::new();
        for kind in KINDS {
            let mut offer = kind.to_vec();
            offer.retain(|algorithm| self.may_sign_with(algorithm));
            if !offer.is_empty() {
                offers.push(offer);
            }
        }
        offers
    }

    fn may_sign_with(&self, algorithm: &Algorithm) -> bool {
        match self.algorithm.as_deref() {
            None => true,
            Some("ssh-rsa") => matches!(algorithm, Algorithm::Rsa { .. }),
            Some(name) => algorithm.as_str() == name,
        }
    }

    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    pub fn any_algorithm() -> Vec<Algorithm> {
        KINDS.concat()
    }
}

impl PartialEq for Pin {
    fn eq(&self, other: &Pin) -> bool {
        self.fingerprint == other.fingerprint
    }
}

/// Takes `SHA256:...`, `ALGORITHM SHA256:...`, or a public key line as `ssh-keyscan` and
/// `known_hosts` have it.
impl FromStr for Pin {
    type Err = String;

    fn from_str(text: &str) -> Result<Pin, String> {
        if let Some(pin) = parse(text)
            && !pin.offers().is_empty()
        {
            return Ok(pin);
        }

        let advice = "this is not an Ed25519, ECDSA or RSA host key: give the SHA256:... that \
                      `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub` prints on the server, or \
                      that file's line";
        Err(advice.into())
    }
}

fn parse(text: &str) -> Option<Pin> {
    let words: Vec<_> = text.split_whitespace().collect();
    let (algorithm, word) = match words[..] {
        [only] => (None, only),
        [algorithm, word] if word.starts_with("SHA256:") => (Some(algorithm.into()), word),
        _ => {
            let key_in = |pair: &[&str]| PublicKey::from_openssh(&pair.join(" ")).ok();
            return Some(Pin::of(&words.windows(2).find_map(key_in)?));
        }
    };

    let fingerprint: Fingerprint = word.parse().ok()?;
    if !fingerprint.is_sha256() {
        return None;
    }
    Some(Pin {
        algorithm,
        fingerprint: fingerprint.to_string(),
    })
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(algorithm) = &self.algorithm {
            write!(f, "{algorithm} ")?;
        }
        f.write_str(&self.fingerprint)
    }
}
