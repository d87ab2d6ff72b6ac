//! `credential add`, `remove` and `list`: credentials that several hosts share.

use std::collections::BTreeMap;

use super::config::check_name;
use super::vault::Secret;
use super::{Broker, keys};
use crate::core::wire::operator::{Credential, Done, Failure};

impl Broker {
    pub(super) fn seal_credential(
        &self,
        credential: Credential,
        name: &str,
    ) -> Result<Secret, Failure> {
        let (vault_keys, comment) = (
            self.store.borrow().keys.clone(),
            format!("corvid-ssh:{name}"),
        );
        match credential {
            Credential::Generate => keys::generate(&vault_keys, &comment),
            Credential::Key(text) => keys::import(&vault_keys, &text, &comment),
            Credential::Password(password) => keys::password(&vault_keys, &password),
            Credential::Keep | Credential::Named(_) => {
                Err("give a key or a password, or neither for a generated key".into())
            }
        }
    }

    pub(super) fn add_credential(
        &self,
        name: &str,
        credential: Credential,
    ) -> Result<Done, Failure> {
        let (mut contents, secret) = (
            self.contents(),
            self.seal_credential(credential, &check_name(name)?)?,
        );
        let messages = [format!(
            "saved {name}: give it to a host with --credential {name}"
        )]
        .into_iter()
        .chain(secret.public.clone())
        .collect();
        if contents.shared.insert(name.into(), secret).is_some() {
            return Err(format!(
                "the credential {name} exists, and was left as it is: save the new one under another name"
            )
            .into());
        }
        self.commit(self.draft(contents)?)?;
        Ok(Done {
            messages,
            confirm: None,
        })
    }

    pub(super) fn remove_credential(&self, name: &str) -> Result<Done, Failure> {
        if let Some(host) = self
            .policy()
            .hosts
            .values()
            .find(|host| host.credential.as_deref() == Some(name))
        {
            return Err(format!(
                "{} still uses it: give that host another credential first",
                host.name
            )
            .into());
        }
        let mut contents = self.contents();
        contents.shared.remove(name).ok_or_else(|| {
            format!("there is no credential `{name}`: see corvid-admin credential list")
        })?;
        self.commit(self.draft(contents)?)?;
        Ok(Done::saying(format!("removed {name}")))
    }

    /// Each one's public key, or none for a password.
    pub(super) fn credential_list(&self) -> BTreeMap<String, Option<String>> {
        self.store
            .borrow()
            .contents
            .shared
            .iter()
            .map(|(name, secret)| (name.clone(), secret.public.clone()))
            .collect()
    }
}
