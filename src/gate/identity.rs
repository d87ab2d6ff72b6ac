//! Whether a statement is addressed to this server and this account.
//!
//! A hostile server can open a link to another that takes the same login key, show that link's challenge as its own,
//! and pass on what the broker signs. Only the addressee tells the two apart.

use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::{Gate, trusted};
use crate::core::line::visible;
use crate::core::wire::statement::Addressee;
use crate::os::{self, Account};

/// Beside the signers. It holds a fingerprint a line.
pub const FILE_NAME: &str = "identity";

pub fn check(gate: &Gate, Addressee { server, account }: &Addressee) -> Result<(), String> {
    let own = &gate.account;
    // A directory service may know one account by several spellings.
    let is_own_account =
        *account == own.name || Account::named(account).is_ok_and(|named| named.uid == own.uid);
    if !is_own_account {
        return Err(format!(
            "it was signed for the account {}, and this is {}",
            visible(account),
            own.name
        ));
    }

    let file = gate.options.signers().with_file_name(FILE_NAME);
    let is_listed = || {
        trusted::read(&file, gate.trusted_uid()).is_ok_and(|text| text.contains(server.as_str()))
    };
    let is_own_key = || {
        host_keys()
            .iter()
            .any(|key| fingerprint_of(gate, key).as_ref() == Some(server))
    };
    if is_fingerprint(server)
        && (gate.options.server.as_ref() == Some(server) || is_listed() || is_own_key())
    {
        return Ok(());
    }

    Err(format!(
        "it was signed for the server with the host key {}, and this gate does not know that as its own; if it is, \
         run corvid-admin enrol, or put that fingerprint into {}",
        visible(server),
        file.display()
    ))
}

pub fn is_fingerprint(text: &str) -> bool {
    let Some(encoded) = text.strip_prefix("SHA256:") else {
        return false;
    };
    data_encoding::BASE64_NOPAD
        .decode(encoded.as_bytes())
        .is_ok_and(|hash| hash.len() == 32)
}

/// The public halves of the keys in sshd's usual place, and of those that its usual configuration names.
fn host_keys() -> Vec<PathBuf> {
    let mut keys = files_in("/etc/ssh", "ssh_host_*_key.pub");

    let mut configs = files_in("/etc/ssh/sshd_config.d", "*.conf");
    configs.push("/etc/ssh/sshd_config".into());
    for config in configs {
        for line in trusted::read(&config, 0).unwrap_or_default().lines() {
            if let [keyword, path] = line.split_whitespace().collect::<Vec<_>>()[..]
                && keyword.eq_ignore_ascii_case("HostKey")
            {
                keys.push(format!("{}.pub", path.trim_matches('"')).into());
            }
        }
    }
    keys
}

fn files_in(folder: &str, pattern: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| os::wildcard_matches(pattern, &entry.file_name()))
        .map(|entry| entry.path())
        .collect()
}

fn fingerprint_of(gate: &Gate, public_key: &Path) -> Option<String> {
    let line = trusted::read(public_key, gate.trusted_uid()).ok()?;
    let blob = data_encoding::BASE64
        .decode(line.split_whitespace().nth(1)?.as_bytes())
        .ok()?;
    Some(format!(
        "SHA256:{}",
        data_encoding::BASE64_NOPAD.encode(&Sha256::digest(blob))
    ))
}
