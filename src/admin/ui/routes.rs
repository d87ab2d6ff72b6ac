//! The REST API. Each route is the request to the broker that the command line sends for the same thing.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::api::{Api, Asked, Nothing, Problem};
use super::{activity, hosts};
use crate::core::wire::CallId;
use crate::core::wire::operator::{
    Done, Grant, HostSettings, Pending, ProfileView, ProposalView, Request, RoleView, Status,
};

type Plain = Asked<Nothing>;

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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RoleText {
    text: String,
}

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

pub fn all() -> Api {
    let mut api = Api::new();
    api.add("GET /status", "The broker's state", |asked: Plain| {
        asked.shared.ask::<Status>(Request::Status)
    });
    api.add(
        "POST /halt",
        "Stop every call, and refuse all",
        |asked: Plain| asked.done(Request::Halt { halted: true }),
    );
    api.add("DELETE /halt", "Lift a halt", |asked: Plain| {
        asked.done(Request::Halt { halted: false })
    });
    approvals(&mut api);
    policy(&mut api);
    hosts::add_routes(&mut api);
    activity::add_routes(&mut api);
    api
}

fn approvals(api: &mut Api) {
    api.add(
        "GET /approvals",
        "The calls that wait",
        |asked: Asked<Since>| {
            let (revision, calls) = asked.shared.ask(Request::Pending {
                changed_since: asked.input.revision,
            })?;
            Ok(Waiting { revision, calls })
        },
    );
    api.add(
        "POST /approvals/{id}/approve",
        "Run a waiting call once; gives the grants made",
        |asked: Asked<Approval>| {
            asked.shared.ask::<Vec<Grant>>(Request::Approve {
                id: asked.id()?,
                grant_seconds: asked.input.grant_seconds,
            })
        },
    );
    api.add(
        "POST /approvals/{id}/deny",
        "Refuse a waiting call",
        |asked: Asked<Denial>| {
            asked.shared.ask::<Vec<Grant>>(Request::Deny {
                id: asked.id()?,
                reason: asked.input.reason.clone(),
            })?;
            Ok(Done::saying("denied"))
        },
    );
    api.add("GET /grants", "The grants in force", |asked: Plain| {
        asked.shared.ask::<Vec<Grant>>(Request::GrantList)
    });
    api.add(
        "POST /grants",
        "Let a template run without asking, for a time",
        |asked: Asked<NewGrant>| {
            let NewGrant {
                host,
                template,
                profile,
                seconds,
            } = asked.input;
            asked.shared.ask::<Vec<Grant>>(Request::GrantAdd {
                host,
                template,
                profile,
                seconds,
            })
        },
    );
    api.add("DELETE /grants/{id}", "End a grant", |asked: Plain| {
        asked.done(Request::GrantRevoke { id: asked.id()? })
    });
    api.add("GET /proposals", "The open proposals", |asked: Plain| {
        asked.shared.ask::<Vec<ProposalView>>(Request::ProposalList)
    });
    api.add(
        "POST /proposals/{id}/accept",
        "Apply a proposal's difference",
        |asked: Asked<Acceptance>| {
            let (id, Acceptance { digest, host_key }) = (asked.id()?, asked.input);
            asked.shared.ask::<Done>(Request::ProposalAccept {
                id,
                digest,
                host_key,
            })
        },
    );
    api.add(
        "POST /proposals/{id}/reject",
        "Turn a proposal down",
        |asked: Asked<Denial>| {
            asked.done(Request::ProposalReject {
                id: asked.id()?,
                reason: asked.input.reason.clone(),
            })
        },
    );
}

fn policy(api: &mut Api) {
    api.add("GET /roles", "The applied roles", |asked: Plain| {
        asked
            .shared
            .ask::<BTreeMap<String, RoleView>>(Request::RoleList)
    });
    api.add("GET /roles/{name}", "One applied role", |asked: Plain| {
        let mut roles: BTreeMap<String, RoleView> = asked.shared.ask(Request::RoleList)?;
        Ok(roles
            .remove(&asked.name())
            .ok_or_else(|| format!("there is no role `{}`", asked.name()))?)
    });
    api.add(
        "PUT /roles/{name}",
        "Check, write and apply a role",
        |asked: Asked<RoleText>| {
            asked.done(Request::RoleSet {
                name: asked.name(),
                text: Some(asked.input.text.clone()),
            })
        },
    );
    api.add(
        "DELETE /roles/{name}",
        "Remove a role that no host has",
        |asked: Plain| {
            asked.done(Request::RoleSet {
                name: asked.name(),
                text: None,
            })
        },
    );
    api.add("GET /profiles", "The agents' profiles", |asked: Plain| {
        asked.shared.ask::<Vec<ProfileView>>(Request::AgentList)
    });
    api.add(
        "POST /profiles",
        "Add a profile",
        |asked: Asked<NewProfile>| {
            let NewProfile {
                name,
                user,
                hosts,
                only_reads,
            } = asked.input;
            asked.shared.ask::<Done>(Request::AgentAdd {
                name,
                user,
                hosts,
                token: false,
                only_reads,
            })
        },
    );
    api.add(
        "PATCH /profiles/{name}",
        "Disable or enable a profile",
        |asked: Asked<ProfileChange>| {
            asked.done(Request::AgentEnable {
                name: asked.name(),
                enabled: !asked.input.disabled,
            })
        },
    );
    api.add(
        "DELETE /profiles/{name}",
        "Remove a profile",
        |asked: Plain| asked.done(Request::AgentRemove { name: asked.name() }),
    );
    api.add(
        "PUT /profiles/{name}/hosts/{host}",
        "Grant a host to a profile",
        |asked: Plain| {
            asked.set_host(
                &asked.names[1],
                HostSettings {
                    grant_to: vec![asked.name()],
                    ..HostSettings::default()
                },
            )
        },
    );
    api.add(
        "DELETE /profiles/{name}/hosts/{host}",
        "Withdraw a host from a profile",
        |asked: Plain| {
            asked.set_host(
                &asked.names[1],
                HostSettings {
                    withdraw_from: vec![asked.name()],
                    ..HostSettings::default()
                },
            )
        },
    );
}

impl<I> Asked<I> {
    pub fn name(&self) -> String {
        self.names[0].clone()
    }

    fn id(&self) -> Result<CallId, Problem> {
        Ok(self.names[0].parse::<CallId>()?)
    }

    pub fn done(&self, request: Request) -> Result<Done, Problem> {
        match self.shared.ask::<Done>(request)? {
            Done {
                confirm: Some(_), ..
            } => Err(String::from(
                "that role's file has never been applied: run `corvid-admin apply` first",
            )
            .into()),
            done => Ok(done),
        }
    }

    pub fn set_host(&self, name: &str, settings: HostSettings) -> Result<Done, Problem> {
        self.done(Request::HostSet {
            name: name.into(),
            settings,
            confirmed_role: None,
        })
    }
}
