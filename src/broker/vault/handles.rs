//! Three views of the one open vault. Only [`share`] makes them, and none leads to another.

use std::cell::{Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use super::file::Secret;
use super::store::{Opened, Route, Store};
use crate::broker::config::{Files, Host, Policy, Profile};
use crate::broker::mask::Masker;
use crate::core::line::Refusal;

/// Reads the applied policy. It reaches no key.
#[derive(Clone)]
pub struct Applied(Rc<RefCell<Store>>);

/// Opens a host's credential. The transport has it.
pub struct Logins(Rc<RefCell<Store>>);

/// Sees all of the vault, and replaces it. The operator's `Editor` has it.
pub struct Custodian(Rc<RefCell<Store>>);

pub fn share(store: Store) -> (Applied, Logins, Custodian) {
    let store = Rc::new(RefCell::new(store));
    (
        Applied(store.clone()),
        Logins(store.clone()),
        Custodian(store),
    )
}

impl Applied {
    pub fn policy(&self) -> Rc<Policy> {
        self.0.borrow().policy.clone()
    }

    pub fn files(&self) -> Files {
        self.0.borrow().contents.files.clone()
    }

    pub fn masker(&self) -> Arc<Masker> {
        self.0.borrow().masker.clone()
    }

    pub fn mask(&self, text: &str) -> String {
        self.0.borrow().masker.text(text)
    }

    pub fn is_halted(&self) -> bool {
        self.0.borrow().contents.halted
    }

    pub fn check_has_login(&self, host: &Host) -> Result<(), String> {
        self.0.borrow().login(host)?;
        Ok(())
    }

    /// The profile and host as they are now, if they are still who they were and may be used.
    pub fn still_allowed(
        &self,
        profile: &Profile,
        host: &Host,
    ) -> Result<(Rc<Profile>, Rc<Host>), Refusal> {
        let refuse = |reason: &str| {
            Refusal::new(&host.name, reason).hint("stop, and tell the person you work for")
        };
        if self.is_halted() {
            return Err(refuse(
                "the operator has halted all calls, until `corvid-admin resume`",
            ));
        }

        // A name can be given to another account or another server, and that is not the same one.
        let policy = self.policy();
        let profile = match policy.profiles.get(&profile.name) {
            Some(now) if now.has_same_caller(profile) => now,
            _ => return Err(refuse("this profile has been removed")),
        };
        let host = match policy.host(&host.name) {
            Ok(now)
                if profile.sees(now) && now.target == host.target && now.plain == host.plain =>
            {
                now
            }
            _ => {
                return Err(refuse(
                    "the operator has removed, changed or withdrawn this host",
                ));
            }
        };

        if profile.disabled {
            return Err(refuse(&format!(
                "the operator has disabled profile {}",
                profile.name
            )));
        }
        if host.disabled {
            return Err(refuse("the operator has disabled this host"));
        }
        Ok((profile.clone(), host.clone()))
    }
}

impl Logins {
    pub fn route(&self, name: &str) -> Result<Route, String> {
        self.0.borrow().route(name)
    }

    /// `other` stands in for the host's own credential.
    pub fn open(&self, host: &Host, other: Option<&Secret>) -> Result<Opened, String> {
        let store = self.0.borrow();
        let secret = match other {
            Some(secret) => secret,
            None => &store.login(host)?.secret,
        };
        store.open(secret).map_err(|error| error.to_string())
    }
}

impl Custodian {
    pub fn store(&self) -> Ref<'_, Store> {
        self.0.borrow()
    }

    pub fn replace(&self, store: Store) {
        self.0.replace(store);
    }
}
