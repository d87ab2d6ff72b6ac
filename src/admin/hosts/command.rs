//! `corvid-admin host`: from its arguments to a change.

use super::change::{self, Change};
use super::pin::{self, OwnKnownHosts, Server};
use super::{credentials, import, lookup, table};
use crate::admin::broker::Broker;
use crate::admin::cli::{AddArguments, HostCommand, RepinArguments, SetArguments};
use crate::admin::enrol::rotate;
use crate::admin::error::Error;
use crate::admin::terminal::{self, say};
use crate::core::wire::address::Address;
use crate::core::wire::operator::{Credential, HostSettings, Request};
use crate::local::home::Home;

pub fn run(home: &Home, command: HostCommand) -> Result<(), Error> {
    let broker = &mut Broker::reach(home)?;
    match command {
        HostCommand::Add(arguments) => add(broker, arguments),
        HostCommand::Set(arguments) => set(broker, arguments),
        HostCommand::Repin(arguments) => repin(broker, arguments),
        HostCommand::Import(arguments) => import::run(broker, arguments),
        HostCommand::List { json: true } => terminal::json(&lookup::all(broker)?),
        HostCommand::List { json: false } => table::table(&lookup::all(broker)?),
        HostCommand::Remove { name } => broker.tell(&Request::HostRemove { name }),
        HostCommand::Test { name } => broker.tell(&Request::HostTest { name }),
        HostCommand::Rotate { name, route } => rotate(broker, &name, &route),
        HostCommand::Key { name } => show_login_key(broker, &name),
    }
}

fn add(broker: &mut Broker, arguments: AddArguments) -> Result<(), Error> {
    let Address { user, host, port } = Address::parse(&arguments.destination)?;
    if user.is_none() {
        return Err("name the account on the server: USER@ADDRESS".into());
    }

    let server = Server {
        address: &host,
        port: port.unwrap_or(22),
        jump: arguments.settings.jump.as_deref(),
    };
    let host_key = pin::choose(broker, arguments.pin, &server, OwnKnownHosts::Consult)?;

    let settings = HostSettings {
        user,
        address: Some(host),
        port,
        host_key: Some(host_key),
        credential: credentials::read(arguments.credential)?,
        ..change::settings(arguments.settings)
    };
    change::send(broker, Change::Add, &arguments.name, &settings)
}

fn set(broker: &mut Broker, arguments: SetArguments) -> Result<(), Error> {
    let mut settings = HostSettings {
        user: arguments.user,
        address: arguments.address,
        port: arguments.port,
        withdraw_from: arguments.no_agent,
        ..change::settings(arguments.settings)
    };

    if let Some(destination) = arguments.destination {
        let destination = Address::parse(&destination)?;
        settings.user = destination.user;
        settings.address = Some(destination.host);
        settings.port = destination.port;
    }
    if arguments.disable || arguments.enable {
        settings.disabled = Some(arguments.disable);
    }
    settings.credential = credentials::read(arguments.credential)?;

    change::send(broker, Change::Set, &arguments.name, &settings)
}

fn repin(broker: &mut Broker, arguments: RepinArguments) -> Result<(), Error> {
    let host = lookup::find(broker, &arguments.name)?;
    say(format!("pinned until now: {}", host.host_key))?;

    let server = Server {
        address: &host.info.address,
        port: host.info.port,
        jump: host.jump.as_deref(),
    };
    let host_key = pin::choose(broker, arguments.pin, &server, OwnKnownHosts::Ignore)?;

    // A new key may be another machine's, so the credential follows only if the operator says so.
    let mut credential = credentials::read(arguments.credential)?;
    if credential.is_none() && terminal::confirms("Use the same credential with the new key?")? {
        credential = Some(Credential::Keep);
    }

    let settings = HostSettings {
        host_key: Some(host_key),
        credential,
        ..HostSettings::default()
    };
    change::send(broker, Change::Set, &arguments.name, &settings)
}

fn show_login_key(broker: &mut Broker, name: &str) -> Result<(), Error> {
    match lookup::find(broker, name)?.public_key {
        Some(key) => say(key),
        None => Err(format!("{name} logs in with a password").into()),
    }
}
