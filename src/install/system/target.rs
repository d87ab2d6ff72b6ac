//! The account that an install as root sets up, as it is before any change.

use std::path::{Path, PathBuf};

use crate::install::files;
use crate::install::places::Places;
use crate::install::sshd::{Settings, Sshd};
use crate::os::Account;

pub const GATE: &str = "/usr/bin/corvid-gate";
const FOLDER: &str = "/etc/corvid-ssh";
/// The comment that marks an account that was made here, and so is nobody's own.
pub const MADE_HERE: &str = "corvid-ssh gate";

pub struct Target<'a> {
    pub user: &'a str,
    /// None if it has yet to be made.
    pub account: Option<Account>,
    pub places: Places,
    /// sshd's, for the account.
    pub settings: Settings,
    /// sshd's for an account that no block names, and so without our own block.
    general: Settings,
}

impl<'a> Target<'a> {
    pub fn find(user: &'a str, sshd: &Sshd) -> Result<Target<'a>, String> {
        Ok(Target {
            user,
            account: Account::named(user).ok(),
            places: Places {
                gate: GATE.into(),
                folder: FOLDER.into(),
            },
            settings: sshd.settings(user)?,
            general: sshd.settings("corvid-gate:nobody")?,
        })
    }

    pub fn forced_command(&self, role: &str) -> String {
        format!("{GATE} --role {}", self.places.role(role).display())
    }

    /// The account, if it was there before us and so may be someone's.
    pub fn inherited(&self) -> Option<&Account> {
        self.account
            .as_ref()
            .filter(|account| account.comment != MADE_HERE)
    }

    /// It is root's, so the account cannot lift its own forced command.
    pub fn keys_file(&self) -> PathBuf {
        self.keys_folder().join(self.user)
    }

    /// The text of every other account's keys file.
    pub fn keys_of_others(&self) -> Result<String, String> {
        let mut text = String::new();
        for path in files::paths_in(&self.keys_folder()) {
            if path != self.keys_file() {
                text += &files::read(&path)?.unwrap_or_default();
            }
        }
        Ok(text)
    }

    /// The keys files that the account itself can edit, as sshd's configuration names them. An
    /// account that was made here has none.
    pub fn own_keys_files(&self) -> Vec<&str> {
        if self.inherited().is_none() {
            return Vec::new();
        }
        let named = self.general.get("authorizedkeysfile").split(' ');
        named
            .filter(|name| *name != "none" && Path::new(name) != self.keys_file())
            .collect()
    }

    fn keys_folder(&self) -> PathBuf {
        self.places.folder.join("keys")
    }
}
