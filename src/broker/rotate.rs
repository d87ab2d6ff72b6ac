//! The broker's part of `host rotate`: a login key to change to.

use super::link::Link;
use super::vault::Login;
use super::{Broker, document, keys};
use crate::core::wire::operator::{Done, Failure};

impl Broker {
    /// Makes a key that stays in memory until it is used, and returns its public half.
    pub(super) fn next_key(&self, name: &str) -> Result<String, Failure> {
        let name = self.policy().host(name)?.name.clone();
        let secret = keys::generate(&self.store.borrow().keys, &format!("corvid-ssh:{name}"))?;
        let public = secret.public.clone().unwrap_or_default();
        self.next_keys.borrow_mut().insert(name, secret);
        Ok(public)
    }

    /// Changes to that key, once it has been seen to reach the gate.
    pub(super) async fn use_next_key(&self, name: &str) -> Result<Done, Failure> {
        let host = self.policy().host(name)?.clone();
        let secret = self
            .next_keys
            .borrow_mut()
            .remove(&host.name)
            .ok_or("no new key was made for it: rotate again")?;
        let keys = self.store.borrow().keys.clone();
        let reach = async {
            Link::open(self.log_in_with(&host, Some(&secret)).await?, false, drop)
                .await
                .map_err(Into::into)
        };
        self.within_connect_timeout(reach)
            .await
            .map_err(|failed| format!("the old key stays in use: {}", failed.message))?;
        if self.policy().host(name)?.target != host.target
            || !std::rc::Rc::ptr_eq(&keys, &self.store.borrow().keys)
        {
            return Err(
                "the host or the passphrase changed meanwhile, so the old key stays in use".into(),
            );
        }
        let mut change = self.begin_change();
        self.edit_config(&mut change, |document| {
            if let Some(host) = document::member(document, "hosts", &host.name) {
                document::unset(host, "credential");
            }
            Ok(())
        })?;
        change.contents.logins.insert(
            host.name.to_lowercase(),
            Login {
                secret,
                shared: None,
                target: Some(host.target.clone()),
            },
        );
        self.finish_change(change)?;
        Ok(Done::saying(format!(
            "{} now logs in with its new key",
            host.name
        )))
    }
}
