//! Whether a statement is addressed to this server and this account.
//!
//! A hostile server can open a link to another that takes the same login key, show that link's
//! challenge as its own, and pass on what the broker signs. Only the addressee tells the two apart.

use std::fs;
use std::path::{Path, PathBuf};

use data_encoding::{BASE64, BASE64_NOPAD};
use sha2::{Digest, Sha256};

use super::trusted;
use crate::core::line::visible;
use crate::core::wire::statement::Addressee;
use crate::gate::accounts::Accounts;
use crate::os::{self, Account};

/// Beside the signers. It holds a fingerprint a line.
pub const FILE_NAME: &str = "identity";

pub(super) struct Identity {
    file: PathBuf,
    /// The fingerprint that the forced command was given.
    server: Option<String>,
    account: Account,
    trusted_uid: u32,
}

impl Identity {
    pub fn new(file: PathBuf, server: Option<String>, accounts: &Accounts) -> Identity {
        Identity {
            file,
            server,
            account: accounts.login.clone(),
            trusted_uid: accounts.trusted_uid(),
        }
    }

    pub fn file(&self) -> &Path {
        &self.file
    }

    pub fn check(&self, to: &Addressee) -> Result<(), String> {
        if !self.is_own_account(&to.account) {
            return Err(format!(
                "it was signed for the account {}, and this is {}",
                visible(&to.account),
                self.account.name
            ));
        }

        if !self.is_own_server(&to.server) {
            return Err(format!(
                "it was signed for the server with the host key {}, and this gate does not know \
                 that as its own; if it is, run corvid-admin enrol, or put that fingerprint into \
                 {}",
                visible(&to.server),
                self.file.display()
            ));
        }
        Ok(())
    }

    /// A directory service may know one account by several spellings.
    fn is_own_account(&self, name: &str) -> bool {
        name == self.account.name
            || Account::named(name).is_ok_and(|named| named.uid == self.account.uid)
    }

    fn is_own_server(&self, fingerprint: &str) -> bool {
        // The file is searched as text, where a part of a fingerprint would be found too.
        if !is_fingerprint(fingerprint) {
            return false;
        }
        if self.server.as_deref() == Some(fingerprint) {
            return true;
        }

        if let Ok(listed) = trusted::read(&self.file, self.trusted_uid)
            && listed.contains(fingerprint)
        {
            return true;
        }
        host_keys()
            .iter()
            .any(|key| self.fingerprint_of(key).as_deref() == Some(fingerprint))
    }

    fn fingerprint_of(&self, public_key: &Path) -> Option<String> {
        let line = trusted::read(public_key, self.trusted_uid).ok()?;
        let encoded = line.split_whitespace().nth(1)?;
        let blob = BASE64.decode(encoded.as_bytes()).ok()?;
        Some(format!(
            "SHA256:{}",
            BASE64_NOPAD.encode(&Sha256::digest(blob))
        ))
    }
}

pub fn is_fingerprint(text: &str) -> bool {
    let Some(encoded) = text.strip_prefix("SHA256:") else {
        return false;
    };
    BASE64_NOPAD
        .decode(encoded.as_bytes())
        .is_ok_and(|hash| hash.len() == 32)
}

/// The public halves of the keys in sshd's usual place, and of those that its usual configuration
/// names.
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
    let Ok(entries) = fs::read_dir(folder) else {
        return Vec::new();
    };
    entries
        .flatten()
        .filter(|entry| os::wildcard_matches(pattern, &entry.file_name()))
        .map(|entry| entry.path())
        .collect()
}
