//! The routes for roles.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::admin::ui::api::Api;
use crate::admin::ui::asked::Asked;
use crate::admin::ui::problem::Problem;
use crate::core::wire::operator::{Done, Request, RoleView};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RoleText {
    text: String,
}

pub fn add_routes(api: &mut Api) {
    api.add("GET /roles", "The applied roles", list);
    api.add("GET /roles/{name}", "One applied role", show);
    api.add("PUT /roles/{name}", "Check, write and apply a role", set);
    api.add(
        "DELETE /roles/{name}",
        "Remove a role that no host has",
        remove,
    );
}

fn list(asked: Asked) -> Result<BTreeMap<String, RoleView>, Problem> {
    asked.shared.ask(Request::RoleList)
}

fn show(asked: Asked) -> Result<RoleView, Problem> {
    let name = asked.name();
    match list(asked)?.remove(&name) {
        Some(role) => Ok(role),
        None => Err(Problem::not_found(format!("there is no role `{name}`"))),
    }
}

fn set(asked: Asked<RoleText>) -> Result<Done, Problem> {
    asked.change(Request::RoleSet {
        name: asked.name(),
        text: Some(asked.input.text.clone()),
    })
}

fn remove(asked: Asked) -> Result<Done, Problem> {
    asked.change(Request::RoleSet {
        name: asked.name(),
        text: None,
    })
}
