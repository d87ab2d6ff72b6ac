//! `doctor`: whether an agent has any way around corvid-ssh, here or on a server, and whether it
//! can work there.

use std::collections::{BTreeMap, BTreeSet};

use super::broker::Broker;
use super::error::Error;
use super::terminal::{self, say};
use super::{agent, findings, hosts};
use crate::core::line::visible;
use crate::core::wire::operator::{Finding, ProfileView, Request};
use crate::local::home::Home;

/// The findings by subject. As text, each subject is shown as soon as it is done.
struct Report {
    as_json: bool,
    sections: BTreeMap<String, Vec<Finding>>,
}

pub fn run(home: &Home, targets: Option<&str>, json: bool) -> Result<(), Error> {
    let broker = &mut Broker::reach(home)?;
    let mut report = Report {
        as_json: json,
        sections: BTreeMap::new(),
    };

    if targets.is_none() {
        for user in accounts_of_agents(broker)? {
            let found = agent::examine_account(home, &user)?;
            report.add(format!("the agent's account {user}"), found)?;
        }
    }

    let hosts = match targets {
        Some(targets) => hosts::select(broker, targets)?,
        None => hosts::all(broker)?,
    };
    for host in hosts.iter().filter(|host| !host.disabled) {
        let name = &host.info.name;
        let found = broker.ask(&Request::HostExamine { name: name.clone() })?;
        report.add(format!("host {name}"), found)?;
    }

    report.finish()
}

fn accounts_of_agents(broker: &mut Broker) -> Result<BTreeSet<String>, Error> {
    let profiles: Vec<ProfileView> = broker.ask(&Request::AgentList)?;
    let in_use = profiles
        .into_iter()
        .filter(|profile| !profile.disabled && !profile.hosts.is_empty());
    Ok(in_use.map(|profile| profile.user).collect())
}

impl Report {
    fn add(&mut self, subject: String, found: Vec<Finding>) -> Result<(), Error> {
        if !self.as_json {
            say(visible(&subject))?;
            for finding in &found {
                findings::show(finding, "FAIL")?;
            }
        }

        self.sections.insert(subject, found);
        Ok(())
    }

    fn finish(self) -> Result<(), Error> {
        const NOTHING: &str = "there is nothing to check yet: corvid-admin host add NAME \
                               USER@ADDRESS --agent default";

        if self.as_json {
            terminal::json(&self.sections)?;
        } else if self.sections.is_empty() {
            say(NOTHING)?;
        }
        findings::require_none_failed(self.sections.values().flatten())
    }
}
