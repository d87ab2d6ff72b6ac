//! Finding hosts among those that the broker has.

use crate::admin::broker::Broker;
use crate::admin::error::Error;
use crate::core::wire::operator::{HostView, Request};
use crate::core::wire::targets::{self, Target};

pub fn all(broker: &mut Broker) -> Result<Vec<HostView>, Error> {
    broker.ask(&Request::HostList)
}

/// The hosts that a list of targets names. Each target must name one, so that a slip of the hand
/// does not pass for a check or an install that succeeded.
pub fn select(broker: &mut Broker, list: &str) -> Result<Vec<HostView>, Error> {
    let mut hosts = all(broker)?;

    let targets = targets::parse(list);
    if targets.is_empty() {
        return Err(no_host(""));
    }
    for target in &targets {
        if !hosts.iter().any(|host| covers(target, host)) {
            return Err(no_host(&target.to_string()));
        }
    }

    hosts.retain(|host| targets.iter().any(|target| covers(target, host)));
    Ok(hosts)
}

pub fn find(broker: &mut Broker, name: &str) -> Result<HostView, Error> {
    among(all(broker)?, name)
}

pub fn among(hosts: Vec<HostView>, name: &str) -> Result<HostView, Error> {
    hosts
        .into_iter()
        .find(|host| host.info.name.eq_ignore_ascii_case(name))
        .ok_or_else(|| no_host(name))
}

fn covers(target: &Target, host: &HostView) -> bool {
    target.covers(&host.info.name, &host.info.tags)
}

fn no_host(name: &str) -> Error {
    Error::NotFound(format!(
        "there is no host `{name}`: see corvid-admin host list"
    ))
}
