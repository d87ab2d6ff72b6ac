//! `credential add`, `remove` and `list`: credentials that several hosts share.

use std::collections::BTreeMap;

use super::editor::Editor;
use crate::broker::config::{Absent, check_name};
use crate::broker::vault::{Keys, Secret, login_keys};
use crate::core::wire::operator::{Credential, Done, Failure};

/// Each one's public key, or none for a password.
pub fn list(editor: &Editor) -> BTreeMap<String, Option<String>> {
    let store = editor.store();
    let shared = store.contents.shared.iter();
    shared
        .map(|(name, secret)| (name.clone(), secret.public.clone()))
        .collect()
}

pub fn add(editor: &Editor, name: &str, credential: Credential) -> Result<Done, Failure> {
    let secret = seal(&editor.keys(), credential, &check_name(name)?)?;
    let public = secret.public.clone();

    let mut contents = editor.contents();
    if contents.shared.insert(name.into(), secret).is_some() {
        let message = format!(
            "the credential {name} exists, and was left as it is: save the new one under another \
             name"
        );
        return Err(message.into());
    }
    editor.commit_contents(contents)?;

    let mut done = Done::saying(format!(
        "saved {name}: give it to a host with --credential {name}"
    ));
    if let Some(public) = public {
        done.messages.push(public);
    }
    Ok(done)
}

pub fn remove(editor: &Editor, name: &str) -> Result<Done, Failure> {
    for host in editor.policy().hosts.values() {
        if host.credential.as_deref() == Some(name) {
            let user = &host.name;
            return Err(
                format!("{user} still uses it: give that host another credential first").into(),
            );
        }
    }

    let mut contents = editor.contents();
    if contents.shared.remove(name).is_none() {
        return Err(absent(name).into());
    }
    editor.commit_contents(contents)?;
    Ok(Done::saying(format!("removed {name}")))
}

/// `name` is that of its host or shared credential.
pub fn seal(keys: &Keys, credential: Credential, name: &str) -> Result<Secret, Failure> {
    match credential {
        Credential::Generate => login_keys::generate(keys, name),
        Credential::Key(text) => login_keys::import(keys, &text, name),
        Credential::Password(password) => login_keys::password(keys, &password),
        Credential::Keep | Credential::Named(_) => {
            Err("give a key or a password, or neither for a generated key".into())
        }
    }
}

pub fn absent(name: &str) -> Absent {
    Absent(format!(
        "there is no credential `{name}`: see corvid-admin credential list"
    ))
}
