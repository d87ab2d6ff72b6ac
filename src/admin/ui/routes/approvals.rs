//! The routes for what agents ask of the operator: approvals, grants and proposals.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::admin::ui::api::Api;
use crate::admin::ui::asked::Asked;
use crate::admin::ui::problem::Problem;
use crate::core::wire::operator::{Done, Grant, Pending, ProposalView, Request};

#[derive(Deserialize, JsonSchema)]
struct Since {
    /// Wait, for up to 25 seconds, until the revision is another.
    revision: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
struct Waiting {
    /// It also changes with the proposals and the kill switch.
    revision: u64,
    calls: Vec<Pending>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Approval {
    /// Also let this profile repeat the same words and paths on this host for so long.
    grant_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Denial {
    /// What the agent is told.
    reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewGrant {
    host: String,
    template: String,
    profile: Option<String>,
    seconds: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Acceptance {
    /// The digest of the difference that was read.
    digest: String,
    /// The pin, for a new host.
    host_key: Option<String>,
}

pub fn add_routes(api: &mut Api) {
    api.add("GET /approvals", "The calls that wait", waiting);
    api.add(
        "POST /approvals/{id}/approve",
        "Run a waiting call once; gives the grants made",
        approve,
    );
    api.add("POST /approvals/{id}/deny", "Refuse a waiting call", deny);
    api.add("GET /grants", "The grants in force", grants);
    api.add(
        "POST /grants",
        "Let a template run without asking, for a time",
        add_grant,
    );
    api.add("DELETE /grants/{id}", "End a grant", revoke_grant);
    api.add("GET /proposals", "The open proposals", proposals);
    api.add(
        "POST /proposals/{id}/accept",
        "Apply a proposal's difference",
        accept,
    );
    api.add(
        "POST /proposals/{id}/reject",
        "Turn a proposal down",
        reject,
    );
}

fn waiting(asked: Asked<Since>) -> Result<Waiting, Problem> {
    let changed_since = asked.input.revision;
    let (revision, calls) = asked.shared.ask(Request::Pending { changed_since })?;
    Ok(Waiting { revision, calls })
}

fn approve(asked: Asked<Approval>) -> Result<Vec<Grant>, Problem> {
    asked.shared.ask(Request::Approve {
        id: asked.id()?,
        grant_seconds: asked.input.grant_seconds,
    })
}

fn deny(asked: Asked<Denial>) -> Result<Done, Problem> {
    asked.shared.ask::<Vec<Grant>>(Request::Deny {
        id: asked.id()?,
        reason: asked.input.reason,
    })?;
    Ok(Done::saying("denied"))
}

fn grants(asked: Asked) -> Result<Vec<Grant>, Problem> {
    asked.shared.ask(Request::GrantList)
}

fn add_grant(asked: Asked<NewGrant>) -> Result<Vec<Grant>, Problem> {
    let grant = asked.input;
    asked.shared.ask(Request::GrantAdd {
        host: grant.host,
        template: grant.template,
        profile: grant.profile,
        seconds: grant.seconds,
    })
}

fn revoke_grant(asked: Asked) -> Result<Done, Problem> {
    asked.change(Request::GrantRevoke { id: asked.id()? })
}

fn proposals(asked: Asked) -> Result<Vec<ProposalView>, Problem> {
    asked.shared.ask(Request::ProposalList)
}

fn accept(asked: Asked<Acceptance>) -> Result<Done, Problem> {
    asked.shared.ask(Request::ProposalAccept {
        id: asked.id()?,
        digest: asked.input.digest,
        host_key: asked.input.host_key,
    })
}

fn reject(asked: Asked<Denial>) -> Result<Done, Problem> {
    asked.change(Request::ProposalReject {
        id: asked.id()?,
        reason: asked.input.reason.clone(),
    })
}
