//! `corvid-admin`: the operator's program, and the only way to change anything.

mod approvals;
mod audit;
mod broker;
mod cli;
mod connect;
mod doctor;
mod enrol;
mod exposure;
mod filter;
mod hosts;
mod import;
mod keys;
mod launch;
mod manuals;
mod policy;
mod proposals;
mod reconcile;
mod system;
mod terminal;
mod ui;
mod verify;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;

use self::broker::{Broker, Spawn};
use self::cli::{AgentCommand, Cli, Command, SecretCommand};
use self::terminal::{say, show};
use crate::core::wire::operator::{Done, Failure, ProfileView, Request, Status};
use crate::core::wire::session::Kdf;
use crate::local::home::Home;
use crate::local::passphrase::PASSPHRASE_FILE;
use crate::os;

/// Names a file that holds the new passphrase, for `passphrase` in a script.
const NEW_PASSPHRASE_FILE: &str = "CORVID_SSH_NEW_PASSPHRASE_FILE";

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let message = match os::forbid_inspection()
        .map_err(Failure::from)
        .and_then(|()| run(cli.command))
    {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::KeyNeedsPassphrase) => {
            "the key has a passphrase: run this at a terminal, or use --key-passphrase-env".into()
        }
        Err(Failure::Message(message)) => message,
    };
    if !message.is_empty() {
        eprintln!("corvid-admin: {}", terminal::text(&message));
    }
    ExitCode::FAILURE
}

fn run(command: Command) -> Result<(), Failure> {
    let home = &Home::find()?;
    let request = |request| show(Broker::reach(home)?.ask(&request)?);
    match command {
        Command::Init => init(home),
        Command::Start => start(home),
        Command::Stop => stop(home),
        Command::Status { json } => status(home, json),
        Command::Apply { yes } => apply(home, yes),
        Command::Host(command) => hosts::run(home, *command),
        Command::Agent(AgentCommand::Add {
            name,
            user,
            host,
            token,
            only_reads,
        }) => request(Request::AgentAdd {
            name,
            user: user.map_or_else(own_user, Ok)?,
            hosts: host,
            token,
            only_reads,
        }),
        Command::Agent(AgentCommand::List { json }) => list_profiles(home, json),
        Command::Agent(AgentCommand::Remove { name }) => request(Request::AgentRemove { name }),
        Command::Agent(AgentCommand::Enable { name }) => request(Request::AgentEnable {
            name,
            enabled: true,
        }),
        Command::Agent(AgentCommand::Disable { name }) => request(Request::AgentEnable {
            name,
            enabled: false,
        }),
        Command::Credential(command) => hosts::credential(home, command),
        Command::Signer => say(Broker::reach(home)?.ask::<String>(&Request::Signer)?),
        Command::Passphrase => {
            let (mut broker, kdf) = (Broker::reach(home)?, Kdf::fresh());
            let passphrase = terminal::new_passphrase(NEW_PASSPHRASE_FILE)?;
            let master = kdf.master(&passphrase)?.to_vec().into();
            show(system::with_passphrase(home, &passphrase, || {
                broker.ask(&Request::Passphrase { kdf, master })
            })?)
        }
        Command::Secret(SecretCommand::Add { name, env }) => request(Request::SecretAdd {
            name,
            value: terminal::secret(env.as_deref(), "Secret: ")?,
        }),
        Command::Secret(SecretCommand::Remove { name }) => request(Request::SecretRemove { name }),
        Command::Secret(SecretCommand::List) => Broker::reach(home)?
            .ask::<Vec<String>>(&Request::SecretList)?
            .into_iter()
            .try_for_each(say),
        Command::Pending { json } => approvals::pending(home, json),
        Command::Approve { id, grant_for } => {
            approvals::approve(&mut Broker::running(home)?, id, grant_for)
        }
        Command::Deny { id, reason, words } => approvals::deny(
            &mut Broker::running(home)?,
            id,
            reason.or((!words.is_empty()).then(|| words.join(" "))),
        ),
        Command::Watch => approvals::watch(home),
        Command::Grant(command) => approvals::grant(home, command),
        Command::Proposal(command) => proposals::run(home, command),
        Command::Ui { listen, host_name } => ui::run(home, listen, host_name),
        Command::Halt => request(Request::Halt { halted: true }),
        Command::Resume => request(Request::Halt { halted: false }),
        Command::Audit(arguments) => audit::run(home, arguments),
        Command::Policy(command) => policy::run(home, command),
        Command::Connect { client, write } => connect::run(client, write),
        Command::Enrol {
            targets,
            route,
            dry_run,
            export,
        } => enrol::run(
            &mut Broker::reach(home)?,
            &targets,
            &route,
            dry_run,
            export.as_deref(),
        ),
        Command::Doctor { targets, json } => doctor::run(home, targets.as_deref(), json),
        Command::Manuals { share } => manuals::write(&share),
        Command::Launch { command } => launch::run(home, &command),
    }
}

fn own_user() -> Result<String, Failure> {
    Ok(system::invoker()?.name)
}

fn list_profiles(home: &Home, json: bool) -> Result<(), Failure> {
    let profiles: Vec<ProfileView> = Broker::reach(home)?.ask(&Request::AgentList)?;
    let row = |profile: &ProfileView| {
        let limits = [
            (profile.has_token, "token"),
            (profile.only_reads, "only reads"),
            (profile.disabled, "disabled"),
        ];
        let limits: Vec<_> = limits
            .into_iter()
            .filter_map(|(holds, name)| holds.then_some(name))
            .collect();
        vec![
            profile.name.clone(),
            profile.user.clone(),
            profile.hosts.join(","),
            limits.join(", "),
        ]
    };
    if json {
        terminal::json(&profiles)
    } else {
        terminal::table(&profiles.iter().map(row).collect::<Vec<_>>())
    }
}

fn init(home: &Home) -> Result<(), Failure> {
    if home.vault().exists()
        || (home.is_system && home.state.exists() && home.vault().try_exists().is_err())
    {
        return Err(format!(
            "{} exists already, and was left as it is: go on with `corvid-admin start`",
            home.vault().display()
        )
        .into());
    }
    let passphrase = terminal::new_passphrase(PASSPHRASE_FILE)?;
    let status: Status = system::with_passphrase(home, &passphrase, || {
        Broker::spawn(home, Spawn::Create, &passphrase)?.ask(&Request::Status)
    })?;
    say(format!(
        "made the vault {}, the profile default, and the role inspect",
        home.vault().display()
    ))?;
    if status.unapplied_edits {
        say(format!(
            "the files that were already in {} are kept, and not applied: see corvid-admin apply",
            home.config.display()
        ))?;
    }
    say("next: corvid-admin host add NAME USER@ADDRESS --agent default, then enrol and start")
}

fn start(home: &Home) -> Result<(), Failure> {
    if system::is_managed(home) {
        system::systemctl(&["enable", "--now"])?;
    } else if broker::is_running(home) {
        return say("the broker is already running");
    } else {
        broker::start(home)?;
    }
    say(format!(
        "the broker is running, on {}",
        home.agent_socket().display()
    ))
}

fn stop(home: &Home) -> Result<(), Failure> {
    if system::is_managed(home) {
        // Otherwise the next call would start it again.
        system::systemctl(&["stop"])?;
        return say("the broker has stopped, until `corvid-admin start` or the next boot");
    }
    if !broker::is_running(home) {
        return say("the broker is not running");
    }
    let done: Done = Broker::running(home)?.ask(&Request::Stop)?;
    let (state, began) = (std::fs::File::open(&home.state)?, Instant::now());
    while state.try_lock().is_err() {
        if began.elapsed() > Duration::from_secs(30) {
            return Err("the broker was told to stop, and is still running after 30 s".into());
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    show(done)
}

fn status(home: &Home, json: bool) -> Result<(), Failure> {
    let broker = &mut Broker::running(home)?;
    let (status, hosts): (Status, _) =
        (broker.ask(&Request::Status)?, hosts::select(broker, None)?);
    if json {
        let mut all = serde_json::json!(status);
        all["hosts"] = serde_json::json!(hosts);
        return terminal::json(&all);
    }
    let Status {
        pid,
        version,
        running,
        waiting,
        ..
    } = &status;
    say(format!(
        "the broker {version} is running as process {pid}: {running} calls under way, {waiting} waiting"
    ))?;
    let notes = [
        (
            status.halted,
            "HALTED: every call is refused until `corvid-admin resume`",
        ),
        (
            status.proposals > 0,
            "agents have made proposals: see corvid-admin proposal list",
        ),
        (
            status.unapplied_edits,
            "the files have edits that are not applied: see corvid-admin apply",
        ),
    ];
    notes
        .iter()
        .filter(|(holds, _)| *holds)
        .try_for_each(|(_, note)| say(note))?;
    hosts::table(&hosts)
}

fn apply(home: &Home, yes: bool) -> Result<(), Failure> {
    let mut broker = Broker::reach(home)?;
    let mut change: Done = broker.ask(&Request::Apply { digest: None })?;
    let digest = change.confirm.take();
    show(change)?;
    if digest.is_none() {
        return Ok(());
    }
    if !yes && !terminal::confirm("Apply this?")? {
        return Err("nothing was applied: answer yes at a terminal, or use --yes".into());
    }
    show(broker.ask(&Request::Apply { digest })?)
}
