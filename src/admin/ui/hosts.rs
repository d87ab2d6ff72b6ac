//! The routes for hosts and credentials. A secret goes in, and never comes out.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::api::{Api, Asked, Nothing};
use crate::core::wire::operator::{Credential, Done, HostSettings, HostView, Request, Safety};

/// What is left out stays as it is. A new host needs `name`, `address`, `user` and `host_key`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct HostChange {
    name: Option<String>,
    address: Option<String>,
    port: Option<u16>,
    user: Option<String>,
    /// The pin: a SHA256: fingerprint, or a public key line.
    host_key: Option<String>,
    role: Option<String>,
    label: Option<String>,
    tags: Option<Vec<String>>,
    safety: Option<Safety>,
    disabled: Option<bool>,
    plain: Option<bool>,
    /// Empty for none.
    jump: Option<String>,
    /// Profiles to grant it to.
    #[serde(default)]
    grant_to: Vec<String>,
    #[serde(default)]
    withdraw_from: Vec<String>,
    /// Without one, a new host gets a generated key, and a new address, port, user or pin detaches the present one.
    credential: Option<Secret>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
enum Secret {
    Generate,
    Keep,
    Key {
        private_key: String,
        passphrase: Option<String>,
    },
    Password {
        password: String,
    },
    Shared {
        name: String,
    },
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewCredential {
    name: String,
    credential: Secret,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Place {
    address: String,
    port: Option<u16>,
    jump: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Presented {
    /// Compare it with the server's own before you pin it.
    host_key: String,
}

pub fn add_routes(api: &mut Api) {
    type Plain = Asked<Nothing>;
    api.add("GET /hosts", "Every host", |asked: Plain| {
        asked.shared.ask::<Vec<HostView>>(Request::HostList)
    });
    api.add("GET /hosts/{name}", "One host", |asked: Plain| {
        Ok(crate::admin::hosts::among(
            asked.shared.ask(Request::HostList)?,
            &asked.name(),
        )?)
    });
    api.add("POST /hosts", "Add a host", |asked: Asked<HostChange>| {
        let HostChange {
            name: Some(name),
            address: Some(_),
            user: Some(_),
            host_key: Some(_),
            ..
        } = &asked.input
        else {
            return Err(String::from("a new host needs name, address, user and host_key").into());
        };
        asked.done(Request::HostAdd {
            name: name.clone(),
            settings: asked.input.settings(),
            confirmed_role: None,
        })
    });
    api.add(
        "PATCH /hosts/{name}",
        "Change a host, repin it, or replace its secret",
        |asked: Asked<HostChange>| {
            if asked
                .input
                .name
                .as_ref()
                .is_some_and(|name| !name.eq_ignore_ascii_case(&asked.name()))
            {
                return Err(String::from("a host cannot be renamed: add it anew").into());
            }
            asked.set_host(&asked.name(), asked.input.settings())
        },
    );
    api.add(
        "DELETE /hosts/{name}",
        "Remove a host and its secrets",
        |asked: Plain| asked.done(Request::HostRemove { name: asked.name() }),
    );
    api.add(
        "POST /hosts/{name}/test",
        "Check the pin and log in",
        |asked: Plain| asked.done(Request::HostTest { name: asked.name() }),
    );
    api.add(
        "POST /probe",
        "The key that a server presents",
        |asked: Asked<Place>| {
            let Place {
                address,
                port,
                jump,
            } = asked.input;
            let jump = jump.filter(|jump| !jump.is_empty());
            Ok(Presented {
                host_key: asked.shared.ask(Request::Probe {
                    address,
                    port: port.unwrap_or(22),
                    jump,
                })?,
            })
        },
    );
    api.add(
        "GET /credentials",
        "The shared credentials: a key's public line, or null for a password",
        |asked: Plain| {
            asked
                .shared
                .ask::<BTreeMap<String, Option<String>>>(Request::CredentialList)
        },
    );
    api.add(
        "POST /credentials",
        "Save a shared credential",
        |asked: Asked<NewCredential>| {
            asked.shared.ask::<Done>(Request::CredentialAdd {
                name: asked.input.name,
                credential: asked.input.credential.into(),
            })
        },
    );
    api.add(
        "DELETE /credentials/{name}",
        "Delete a shared credential",
        |asked: Plain| asked.done(Request::CredentialRemove { name: asked.name() }),
    );
}

impl HostChange {
    fn settings(&self) -> HostSettings {
        HostSettings {
            address: self.address.clone(),
            port: self.port,
            user: self.user.clone(),
            host_key: self.host_key.clone(),
            role: self.role.clone(),
            label: self.label.clone(),
            tags: self.tags.clone(),
            safety: self.safety,
            disabled: self.disabled,
            plain: self.plain,
            jump: self.jump.clone(),
            grant_to: self.grant_to.clone(),
            withdraw_from: self.withdraw_from.clone(),
            credential: self.credential.clone().map(Into::into),
            ..HostSettings::default()
        }
    }
}

impl From<Secret> for Credential {
    fn from(secret: Secret) -> Credential {
        match secret {
            Secret::Generate => Credential::Generate,
            Secret::Keep => Credential::Keep,
            Secret::Key {
                private_key,
                passphrase,
            } => Credential::Key {
                text: private_key.into(),
                passphrase: passphrase.map(Into::into),
            },
            Secret::Password { password } => Credential::Password(password.into()),
            Secret::Shared { name } => Credential::Named(name),
        }
    }
}
