//! The open vault, and everything that is derived from it.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use super::config::{Host, Policy};
use super::connect::Opened;
use super::keys;
use super::mask::Masker;
use super::vault::{self, Contents, Keys, Kind, Login, Secret};
use crate::core::wire::operator::Failure;
use crate::local::home::Home;

/// Each hop's name and credential, and whether it is plain.
pub type Route = Vec<(String, Login, bool)>;

pub struct Store {
    pub keys: Rc<Keys>,
    pub contents: Contents,
    pub policy: Rc<Policy>,
    pub masker: Arc<Masker>,
}

impl Store {
    /// Checks `contents`, and brings the credentials into line with the hosts. Nothing is written.
    pub fn build(home: &Home, keys: Rc<Keys>, mut contents: Contents) -> Result<Store, Failure> {
        let policy = Policy::compile(&contents.files, home)?;
        contents
            .logins
            .retain(|name, _| policy.hosts.contains_key(name));
        for (name, host) in &policy.hosts {
            let missing = |shared| {
                format!(
                    "host {} names the credential `{shared}`: save it first, with `corvid-admin credential add`",
                    host.name
                )
            };
            let shared = host
                .credential
                .as_ref()
                .map(|shared| {
                    contents
                        .shared
                        .get(shared)
                        .cloned()
                        .ok_or_else(|| missing(shared))
                })
                .transpose()?;
            match contents
                .logins
                .get_mut(name)
                .filter(|login| login.shared == host.credential)
            {
                Some(login) => {
                    login.target.take_if(|target| *target != host.target);
                    shared.into_iter().for_each(|secret| login.secret = secret);
                }
                None => {
                    let secret = shared.map_or_else(
                        || keys::generate(&keys, &format!("corvid-ssh:{}", host.name)),
                        Ok,
                    )?;
                    contents.logins.insert(
                        name.clone(),
                        Login {
                            secret,
                            shared: host.credential.clone(),
                            target: Some(host.target.clone()),
                        },
                    );
                }
            }
        }
        let masker = Arc::new(masker(&keys, &contents)?);
        Ok(Store {
            keys,
            contents,
            policy: Rc::new(policy),
            masker,
        })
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

    /// How a host is reached now: itself first, then each jump host. A link lasts only while this stays the same.
    pub fn route(&self, name: &str) -> Result<Route, String> {
        let names = std::iter::successors(Some(name.to_lowercase()), |name| {
            self.policy.hosts.get(name)?.jump.clone()
        });
        let hop = |name: String| match self.policy.host(&name)? {
            host if host.disabled => Err(format!("the operator has disabled {}", host.name)),
            host => Ok((name, self.login(host)?.clone(), host.plain)),
        };
        names.map(hop).collect()
    }

    pub fn open_login(&self, host: &Host, other: Option<&Secret>) -> Result<Opened, String> {
        let secret = other.map_or_else(|| self.login(host).map(|login| &login.secret), Ok)?;
        Ok(Opened {
            secret: self
                .keys
                .open(&secret.sealed)
                .map_err(|error| error.to_string())?,
            public: secret.public.clone(),
        })
    }
}

fn masker(keys: &Keys, contents: &Contents) -> io::Result<Masker> {
    let mut secrets = Vec::new();
    let own = contents
        .logins
        .values()
        .filter(|login| login.shared.is_none())
        .map(|login| &login.secret);
    for secret in own.chain(contents.shared.values()) {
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
