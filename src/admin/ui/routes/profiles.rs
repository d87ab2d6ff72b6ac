//! The routes for agents' profiles.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::admin::ui::api::Api;
use crate::admin::ui::asked::Asked;
use crate::admin::ui::problem::Problem;
use crate::core::wire::operator::{Done, HostSettings, ProfileView, Request};

/// A profile with a token is made on the command line, since no route returns a secret.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewProfile {
    name: String,
    user: String,
    #[serde(default)]
    hosts: Vec<String>,
    #[serde(default)]
    only_reads: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ProfileChange {
    disabled: bool,
}

pub fn add_routes(api: &mut Api) {
    api.add("GET /profiles", "The agents' profiles", list);
    api.add("POST /profiles", "Add a profile", add);
    api.add("PATCH /profiles/{name}", "Disable or enable a profile", set);
    api.add("DELETE /profiles/{name}", "Remove a profile", remove);
    api.add(
        "PUT /profiles/{name}/hosts/{host}",
        "Grant a host to a profile",
        grant_host,
    );
    api.add(
        "DELETE /profiles/{name}/hosts/{host}",
        "Withdraw a host from a profile",
        withdraw_host,
    );
}

fn list(asked: Asked) -> Result<Vec<ProfileView>, Problem> {
    asked.shared.ask(Request::AgentList)
}

fn add(asked: Asked<NewProfile>) -> Result<Done, Problem> {
    let profile = asked.input;
    asked.shared.ask(Request::AgentAdd {
        name: profile.name,
        user: profile.user,
        hosts: profile.hosts,
        token: false,
        only_reads: profile.only_reads,
    })
}

fn set(asked: Asked<ProfileChange>) -> Result<Done, Problem> {
    asked.change(Request::AgentEnable {
        name: asked.name(),
        enabled: !asked.input.disabled,
    })
}

fn remove(asked: Asked) -> Result<Done, Problem> {
    asked.change(Request::AgentRemove { name: asked.name() })
}

fn grant_host(asked: Asked) -> Result<Done, Problem> {
    let host = &asked.names[1];
    let settings = HostSettings {
        grant_to: vec![asked.name()],
        ..HostSettings::default()
    };
    asked.set_host(host, settings)
}

fn withdraw_host(asked: Asked) -> Result<Done, Problem> {
    let host = &asked.names[1];
    let settings = HostSettings {
        withdraw_from: vec![asked.name()],
        ..HostSettings::default()
    };
    asked.set_host(host, settings)
}
