//! Checking the broker's signature on a `write` or `admin` call.

use ed25519_dalek::VerifyingKey;

use super::{Gate, identity, trusted};
use crate::core::wire::CallId;
use crate::core::wire::statement::{Purpose, Signature, Statement};

/// How an Ed25519 public key starts in OpenSSH's encoding: two length-prefixed strings.
const KEY_PREFIX: &[u8] = b"\0\0\0\x0bssh-ed25519\0\0\0\x20";

pub fn verify(
    gate: &Gate,
    purpose: Purpose,
    challenge: &[u8; 32],
    id: CallId,
    signature: &Option<Signature>,
) -> Result<(), String> {
    let signature = signature
        .as_ref()
        .ok_or("the login key alone allows only reads, and this call is not signed")?;
    let path = gate.options.signers();
    let advice = format!(
        "put the line that `corvid-admin signer` prints into {}",
        path.display()
    );
    let text =
        trusted::read(&path, gate.trusted_uid()).map_err(|error| format!("{error}; {advice}"))?;
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    let keys = lines
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(|(number, line)| {
            parse_key(line).ok_or_else(|| {
                format!(
                    "{}:{number} is not an ssh-ed25519 key; {advice}",
                    path.display()
                )
            })
        });
    let keys = keys.collect::<Result<Vec<_>, _>>()?;

    let statement = Statement {
        purpose,
        to: &signature.to,
        challenge,
        id,
    }
    .bytes();
    match ed25519_dalek::Signature::from_slice(&signature.bytes) {
        Ok(bytes)
            if keys
                .iter()
                .any(|key| key.verify_strict(&statement, &bytes).is_ok()) =>
        {
            identity::check(gate, &signature.to)
        }
        _ => Err(format!(
            "the signature is not a known signer's for this call on this link; if the broker is new, {advice}"
        )),
    }
}

pub fn parse_key(line: &str) -> Option<VerifyingKey> {
    let encoded = line
        .strip_prefix("ssh-ed25519")?
        .split_whitespace()
        .next()?;
    let blob = data_encoding::BASE64.decode(encoded.as_bytes()).ok()?;
    VerifyingKey::try_from(blob.strip_prefix(KEY_PREFIX)?).ok()
}
