//! `corvid-admin`: the operator's program, and the only way to change anything.

mod agent;
mod apply;
mod approvals;
mod audit;
mod broker;
mod cli;
mod doctor;
mod enrol;
mod error;
mod findings;
mod hosts;
mod manuals;
mod policy;
mod private_key;
mod proposals;
mod ssh_config;
mod status;
mod system;
mod terminal;
mod ui;
mod vault;

use std::process::ExitCode;

use clap::Parser;

use self::broker::Broker;
use self::cli::{Cli, Command};
use self::error::Error;
use self::terminal::Consent;
use crate::core::wire::operator::Request;
use crate::local::home::Home;
use crate::os;

pub fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Error::Silent) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("corvid-admin: {}", terminal::text(&error.to_string()));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<(), Error> {
    // An agent may run as the same account, and this process is about to hold the passphrase.
    os::forbid_inspection()?;
    let home = &Home::find()?;

    match command {
        Command::Init => vault::init(home),
        Command::Passphrase => vault::change_passphrase(home),
        Command::Signer => vault::show_signer(home),
        Command::Secret(command) => vault::secret(home, command),

        Command::Start => broker::start(home),
        Command::Stop => broker::stop(home),
        Command::Status { json } => status::run(home, json),
        Command::Halt => Broker::reach(home)?.tell(&Request::Halt { halted: true }),
        Command::Resume => Broker::reach(home)?.tell(&Request::Halt { halted: false }),

        Command::Apply { yes } => apply::run(home, Consent::from_yes_option(yes)),
        Command::Policy(command) => policy::run(home, command),
        Command::Proposal(command) => proposals::run(home, command),

        Command::Host(command) => hosts::run(home, *command),
        Command::Credential(command) => hosts::credential(home, command),
        Command::Enrol(arguments) => enrol::run(home, &arguments),
        Command::Doctor { targets, json } => doctor::run(home, targets.as_deref(), json),

        Command::Agent(command) => agent::profile(home, command),
        Command::Connect { client, write } => agent::connect(client, write),
        Command::Launch { command } => agent::launch(home, &command),

        Command::Pending { json } => approvals::pending(home, json),
        Command::Approve { id, grant_for } => {
            approvals::approve(&mut Broker::running(home)?, id, grant_for)
        }
        Command::Deny(denial) => {
            approvals::deny(&mut Broker::running(home)?, denial.id, denial.reason())
        }
        Command::Watch => approvals::watch(home),
        Command::Grant(command) => approvals::grant(home, command),

        Command::Audit(arguments) => audit::run(home, &arguments),
        Command::Ui { listen, host_name } => ui::run(home, listen, host_name),
        Command::Manuals { share } => manuals::write(&share),
    }
}
