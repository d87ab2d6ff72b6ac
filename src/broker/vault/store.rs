//! The open vault, and everything that is derived from it.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use super::file::{Contents, Kind, Login, Secret};
use super::login_keys;
use super::seal::Keys;
use crate::broker::config::{Host, Policy, compile};
use crate::broker::mask::Masker;
use crate::core::wire::operator::Failure;
use crate::local::home::Home;
use crate::os::Locked;

pub struct Store {
    pub keys: Rc<Keys>,
    pub contents: Contents,
    pub policy: Rc<Policy>,
    pub masker: Arc<Masker>,
}

/// How a host is reached: itself first, then each jump host. A link lasts while this is the same.
pub type Route = Vec<Hop>;

#[derive(PartialEq)]
pub struct Hop {
    pub name: String,
    login: Login,
    plain: bool,
}

/// A credential opened for one login.
pub enum Opened {
    Key { private: Locked, public: String },
    Password(Locked),
}

impl Store {
    /// Checks `contents`, and brings the credentials into line with the hosts. Nothing is written.
    pub fn build(home: &Home, keys: Rc<Keys>, mut contents: Contents) -> Result<Store, Failure> {
        let policy = compile(&contents.files, home)?;

        contents
            .logins
            .retain(|name, _| policy.hosts.contains_key(name));
        for (name, host) in &policy.hosts {
            update_login(&keys, &mut contents, name, host)?;
        }

        let masker = Masker::new(secrets_to_mask(&keys, &contents)?)?;
        Ok(Store {
            keys,
            contents,
            policy: policy.into(),
            masker: masker.into(),
        })
    }

    /// The host's credential, if it is attached to the host as the caller knows it.
    pub fn login(&self, host: &Host) -> Result<&Login, String> {
        if let Some(login) = self.contents.logins.get(&host.name.to_lowercase())
            && login.target.as_ref() == Some(&host.target)
        {
            return Ok(login);
        }

        let name = &host.name;
        Err(format!(
            "the credential of {name} is detached, because its address, port, user or pin \
             changed: an operator can attach one with `corvid-admin host set {name}` and \
             --keep-credential, --generate-key, --key-file or --password-env"
        ))
    }

    pub fn route(&self, name: &str) -> Result<Route, String> {
        let mut route = Vec::new();
        let mut next = Some(name.to_lowercase());

        while let Some(name) = next {
            let host = self.policy.host(&name)?;
            if host.disabled {
                return Err(format!("the operator has disabled {}", host.name));
            }
            route.push(Hop {
                name,
                login: self.login(host)?.clone(),
                plain: host.plain,
            });
            next = host.jump.clone();
        }
        Ok(route)
    }

    pub fn open(&self, secret: &Secret) -> io::Result<Opened> {
        let opened = self.keys.open(&secret.sealed)?;
        Ok(match &secret.public {
            Some(public) => Opened::Key {
                private: opened,
                public: public.clone(),
            },
            None => Opened::Password(opened),
        })
    }
}

fn update_login(
    keys: &Keys,
    contents: &mut Contents,
    name: &str,
    host: &Host,
) -> Result<(), Failure> {
    let shared = shared_secret(contents, host)?;

    if let Some(login) = contents.logins.get_mut(name)
        && login.shared == host.credential
    {
        // An edit that points the host elsewhere must not send its password there.
        if login.target.as_ref() != Some(&host.target) {
            login.target = None;
        }
        if let Some(secret) = shared {
            login.secret = secret;
        }
        return Ok(());
    }

    let secret = match shared {
        Some(secret) => secret,
        None => login_keys::generate(keys, &host.name)?,
    };
    let login = Login {
        secret,
        shared: host.credential.clone(),
        target: Some(host.target.clone()),
    };
    contents.logins.insert(name.into(), login);
    Ok(())
}

fn shared_secret(contents: &Contents, host: &Host) -> Result<Option<Secret>, String> {
    let Some(name) = &host.credential else {
        return Ok(None);
    };
    match contents.shared.get(name) {
        Some(secret) => Ok(Some(secret.clone())),
        None => Err(format!(
            "host {} names the credential `{name}`: save it first, with `corvid-admin credential \
             add`",
            host.name
        )),
    }
}

fn secrets_to_mask(keys: &Keys, contents: &Contents) -> io::Result<Vec<Vec<u8>>> {
    let own_logins = contents
        .logins
        .values()
        .filter(|login| login.shared.is_none());
    let credentials = own_logins
        .map(|login| &login.secret)
        .chain(contents.shared.values());

    let mut secrets = Vec::new();
    for Secret { kind, sealed, .. } in credentials {
        match kind {
            // It has never left the vault, so no server can print it.
            Kind::GeneratedKey => {}
            Kind::ImportedKey => secrets.extend(login_keys::private_parts(&keys.open(sealed)?)?),
            Kind::Password => secrets.push(keys.open(sealed)?.to_vec()),
        }
    }
    for sealed in contents.masked.values() {
        secrets.push(keys.open(sealed)?.to_vec());
    }
    Ok(secrets)
}
