//! `corvid-admin agent`.

use crate::admin::broker::Broker;
use crate::admin::cli::AgentCommand;
use crate::admin::error::Error;
use crate::admin::{system, terminal};
use crate::core::wire::operator::{ProfileView, Request};
use crate::local::home::Home;

pub fn profile(home: &Home, command: AgentCommand) -> Result<(), Error> {
    let request = match command {
        AgentCommand::List { json } => return list(home, json),
        AgentCommand::Add {
            name,
            user,
            host,
            token,
            only_reads,
        } => Request::AgentAdd {
            name,
            user: match user {
                Some(user) => user,
                None => system::invoker()?.name,
            },
            hosts: host,
            token,
            only_reads,
        },
        AgentCommand::Remove { name } => Request::AgentRemove { name },
        AgentCommand::Enable { name } => Request::AgentEnable {
            name,
            enabled: true,
        },
        AgentCommand::Disable { name } => Request::AgentEnable {
            name,
            enabled: false,
        },
    };
    Broker::reach(home)?.tell(&request)
}

fn list(home: &Home, json: bool) -> Result<(), Error> {
    let profiles: Vec<ProfileView> = Broker::reach(home)?.ask(&Request::AgentList)?;
    if json {
        return terminal::json(&profiles);
    }

    let rows: Vec<_> = profiles.into_iter().map(row).collect();
    terminal::table(&rows)
}

fn row(profile: ProfileView) -> Vec<String> {
    let mut limits = Vec::new();
    if profile.has_token {
        limits.push("token");
    }
    if profile.only_reads {
        limits.push("only reads");
    }
    if profile.disabled {
        limits.push("disabled");
    }

    let hosts = profile.hosts.join(",");
    vec![profile.name, profile.user, hosts, limits.join(", ")]
}
