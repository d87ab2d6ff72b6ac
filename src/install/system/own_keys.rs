//! The keys files that an inherited account can edit itself. Root touches them only with that
//! account's rights, since the account may have put a link in their place.

use std::fs;
use std::path::{Path, PathBuf};

use super::target::Target;
use crate::install::files;
use crate::install::keys::{KeyChanges, is_unguarded_key};
use crate::install::plan::Plan;
use crate::install::step::Rights;
use crate::os::Account;

/// sshd's settings that let keys in which no file here lists.
#[rustfmt::skip]
const OTHER_SOURCES: [&str; 2] = [
    "authorizedkeyscommand",
    "trustedusercakeys",
];

pub struct OwnKeys {
    /// Of all those files, before any change.
    pub text: String,
    pub other_logins: OtherLogins,
}

/// Whether someone may log in to the account by a key that no gate guards.
#[derive(Clone, Copy, PartialEq)]
pub enum OtherLogins {
    Possible,
    None,
}

/// Plans taking the retired keys out of those files, and gives what they hold.
pub fn retire(plan: &mut Plan, target: &Target, keys: &KeyChanges) -> Result<OwnKeys, String> {
    let mut own = OwnKeys {
        text: String::new(),
        other_logins: OtherLogins::None,
    };
    let Some(account) = target.inherited() else {
        return Ok(own);
    };

    for name in target.own_keys_files() {
        let path = expand(name, target.user, account);
        own.text += &retire_from(plan, &path, account, keys)?;
        own.text.push('\n');
    }

    let has_other_source = OTHER_SOURCES
        .iter()
        .any(|key| target.settings.get(key) != "none");
    if has_other_source || own.text.lines().any(is_unguarded_key) {
        own.other_logins = OtherLogins::Possible;
    }
    Ok(own)
}

/// As sshd expands the tokens of `AuthorizedKeysFile`.
fn expand(name: &str, user: &str, account: &Account) -> PathBuf {
    let name = name
        .replace("%h", &account.home.to_string_lossy())
        .replace("%U", &account.uid.to_string())
        .replace("%u", user);
    account.home.join(name)
}

/// Gives the file's text as it is now.
fn retire_from(
    plan: &mut Plan,
    path: &Path,
    account: &Account,
    keys: &KeyChanges,
) -> Result<String, String> {
    let read = account.with_its_rights(|| fs::read(path));
    let bytes = files::unless_missing(path, read)?.unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes).into_owned();

    keys.check_unshared(path, &text)?;
    if let Some(note) = keys.note_on_retired(path, &text) {
        plan.note(note);
    }

    let updated = keys.without_retired(&text);
    if updated == text {
        return Ok(text);
    }
    if text.as_bytes() != bytes {
        return Err(format!(
            "{} is not UTF-8, so remove the old key from it yourself",
            path.display()
        ));
    }
    plan.edit(path, updated, Rights::Of(account.clone()))?;
    Ok(text)
}
