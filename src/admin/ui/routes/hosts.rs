//! The routes for hosts and credentials. A secret goes in, and never comes out.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::admin::error::Error;
use crate::admin::ui::api::Api;
use crate::admin::ui::asked::Asked;
use crate::admin::ui::problem::Problem;
use crate::admin::{hosts, private_key};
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
    /// Without one, a new host gets a generated key, and a new address, port, user or pin detaches
    /// the present one.
    credential: Option<Secret>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
enum Secret {
    Generate,
    Keep,
    Key {
        #[schemars(with = "String")]
        private_key: Zeroizing<String>,
        #[schemars(with = "Option<String>")]
        passphrase: Option<Zeroizing<String>>,
    },
    Password {
        #[schemars(with = "String")]
        password: Zeroizing<String>,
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
    api.add("GET /hosts", "Every host", list);
    api.add("GET /hosts/{name}", "One host", show);
    api.add("POST /hosts", "Add a host", add);
    api.add(
        "PATCH /hosts/{name}",
        "Change a host, repin it, or replace its secret",
        set,
    );
    api.add(
        "DELETE /hosts/{name}",
        "Remove a host and its secrets",
        remove,
    );
    api.add("POST /hosts/{name}/test", "Check the pin and log in", test);
    api.add("POST /probe", "The key that a server presents", probe);
    api.add(
        "GET /credentials",
        "The shared credentials: a key's public line, or null for a password",
        list_credentials,
    );
    api.add(
        "POST /credentials",
        "Save a shared credential",
        add_credential,
    );
    api.add(
        "DELETE /credentials/{name}",
        "Delete a shared credential",
        remove_credential,
    );
}

fn list(asked: Asked) -> Result<Vec<HostView>, Problem> {
    asked.shared.ask(Request::HostList)
}

fn show(asked: Asked) -> Result<HostView, Problem> {
    let name = asked.name();
    Ok(hosts::among(list(asked)?, &name)?)
}

fn add(asked: Asked<HostChange>) -> Result<Done, Problem> {
    let HostChange {
        name: Some(name),
        address: Some(_),
        user: Some(_),
        host_key: Some(_),
        ..
    } = &asked.input
    else {
        return Err(Problem::bad_request(
            "a new host needs name, address, user and host_key",
        ));
    };

    asked.change(Request::HostAdd {
        name: name.clone(),
        settings: asked.input.settings()?,
        confirmed_role: None,
    })
}

fn set(asked: Asked<HostChange>) -> Result<Done, Problem> {
    let name = asked.name();
    if let Some(given) = &asked.input.name
        && !given.eq_ignore_ascii_case(&name)
    {
        return Err(Problem::bad_request(
            "a host cannot be renamed: add it anew",
        ));
    }
    asked.set_host(&name, asked.input.settings()?)
}

fn remove(asked: Asked) -> Result<Done, Problem> {
    asked.change(Request::HostRemove { name: asked.name() })
}

fn test(asked: Asked) -> Result<Done, Problem> {
    asked.change(Request::HostTest { name: asked.name() })
}

fn probe(asked: Asked<Place>) -> Result<Presented, Problem> {
    let place = asked.input;
    let host_key = asked.shared.ask(Request::Probe {
        address: place.address,
        port: place.port.unwrap_or(22),
        jump: place.jump.filter(|jump| !jump.is_empty()),
    })?;
    Ok(Presented { host_key })
}

fn list_credentials(asked: Asked) -> Result<BTreeMap<String, Option<String>>, Problem> {
    asked.shared.ask(Request::CredentialList)
}

fn add_credential(asked: Asked<NewCredential>) -> Result<Done, Problem> {
    asked.shared.ask(Request::CredentialAdd {
        name: asked.input.name,
        credential: asked.input.credential.decode()?,
    })
}

fn remove_credential(asked: Asked) -> Result<Done, Problem> {
    asked.change(Request::CredentialRemove { name: asked.name() })
}

impl HostChange {
    fn settings(&self) -> Result<HostSettings, Error> {
        let credential = match &self.credential {
            Some(secret) => Some(secret.decode()?),
            None => None,
        };

        Ok(HostSettings {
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
            credential,
            ..HostSettings::default()
        })
    }
}

impl Secret {
    fn decode(&self) -> Result<Credential, Error> {
        match self {
            Secret::Generate => Ok(Credential::Generate),
            Secret::Keep => Ok(Credential::Keep),
            Secret::Key {
                private_key,
                passphrase,
            } => private_key::decode(private_key, passphrase.as_deref().map(String::as_str)),
            Secret::Password { password } => Ok(Credential::Password(password.clone())),
            Secret::Shared { name } => Ok(Credential::Named(name.clone())),
        }
    }
}
