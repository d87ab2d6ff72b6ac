//! The open vault, and everything that is derived from it.

use std::io;
use std::rc::Rc;

use super::config::{Host, Policy};
use super::connect::Opened;
use super::keys;
use super::mask::Masker;
use super::vault::{self, Contents, Keys, Kind, Login};
use crate::wire::home::Home;
use crate::wire::operator::Failure;

pub struct Store {
    pub keys: Rc<Keys>,
    pub contents: Contents,
    pub policy: Rc<Policy>,
    pub masker: Rc<Masker>,
}

impl Store {
    /// Checks `contents`, and brings the credentials into line with the hosts. Nothing is written.
    pub fn build(home: &Home, keys: Rc<Keys>, mut contents: Contents) -> Result<Store, Failure> {
        let policy = Policy::compile(&contents.files, home)?;
        contents.logins.retain(|name, _| policy.hosts.contains_key(name));
        for (name, host) in &policy.hosts {
            if let Some(login) = contents.logins.get_mut(name) {
                login.target.take_if(|target| *target != host.target);
            } else {
                let secret = keys::generate(&keys, &format!("corvid-ssh:{}", host.name))?;
                contents.logins.insert(name.clone(), Login { secret, target: Some(host.target.clone()) });
            }
        }
        let masker = Rc::new(masker(&keys, &contents)?);
        Ok(Store { keys, contents, policy: Rc::new(policy), masker })
    }

    pub fn save(&self, home: &Home) -> io::Result<()> {
        vault::save(&home.vault(), &self.keys, &self.contents)
    }

    /// The host's credential, if it is attached to the host as the caller knows it.
    pub fn login(&self, host: &Host) -> Result<&Login, String> {
        let login = self.contents.logins.get(&host.name.to_lowercase());
        login.filter(|login| login.target.as_ref() == Some(&host.target)).ok_or_else(|| {
            format!(
                "the credential of {name} is detached, because its address, port, user or pin changed: an operator can attach \
                 one with `corvid-admin host set {name}` and --keep-credential, --generate-key, --key-file or --password-env",
                name = host.name
            )
        })
    }

    pub fn open_login(&self, host: &Host) -> Result<Opened, String> {
        let secret = &self.login(host)?.secret;
        Ok(Opened {
            secret: self.keys.open(&secret.sealed).map_err(|error| error.to_string())?,
            public: secret.public.clone(),
        })
    }
}

fn masker(keys: &Keys, contents: &Contents) -> io::Result<Masker> {
    let mut secrets = Vec::new();
    for secret in contents.logins.values().map(|login| &login.secret) {
        match secret.kind {
            // It has never left the vault, so no server can print it.
            Kind::GeneratedKey => {}
            Kind::ImportedKey => secrets.extend(keys::private_parts(&keys.open(&secret.sealed)?)?),
            Kind::Password => secrets.push(keys.open(&secret.sealed)?.to_vec()),
        }
    }
    for sealed in contents.masked.values() {
        secrets.push(keys.open(sealed)?.to_vec());
    }
    Masker::new(secrets)
}
