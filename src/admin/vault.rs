//! `init`, `passphrase`, `signer` and `secret`: the commands about the vault itself.

use super::broker::Broker;
use super::cli::SecretCommand;
use super::error::Error;
use super::system;
use super::terminal::{self, say, show};
use crate::core::wire::operator::{Done, Request, Status};
use crate::core::wire::session::Kdf;
use crate::local::home::Home;
use crate::local::passphrase::{NEW_PASSPHRASE_FILE, PASSPHRASE_FILE};

pub fn init(home: &Home) -> Result<(), Error> {
    let vault = home.vault();
    if may_have_vault(home) {
        return Err(Error::Message(format!(
            "{} exists already, and was left as it is: go on with `corvid-admin start`",
            vault.display()
        )));
    }

    let passphrase = terminal::new_passphrase(PASSPHRASE_FILE)?;
    let status: Status = system::with_passphrase(home, &passphrase, || {
        Broker::create_vault(home, &passphrase)?.ask(&Request::Status)
    })?;

    say(format!(
        "made the vault {}, the profile default, and the role inspect",
        vault.display()
    ))?;
    if status.unapplied_edits {
        say(format!(
            "the files that were already in {} are kept, and not applied: see corvid-admin apply",
            home.config.display()
        ))?;
    }
    say("next: corvid-admin host add NAME USER@ADDRESS --agent default, then enrol and start")
}

/// A packaged broker's state is closed to other accounts, which must take it to hold a vault.
fn may_have_vault(home: &Home) -> bool {
    match home.vault().try_exists() {
        Ok(exists) => exists,
        Err(_) => home.is_system && home.state.exists(),
    }
}

/// The broker is sent the new master key, and never the passphrase.
pub fn change_passphrase(home: &Home) -> Result<(), Error> {
    let mut broker = Broker::reach(home)?;
    let passphrase = terminal::new_passphrase(NEW_PASSPHRASE_FILE)?;
    let kdf = Kdf::fresh();
    let master = kdf.master(&passphrase)?.to_vec().into();

    let request = Request::Passphrase { kdf, master };
    let done: Done = system::with_passphrase(home, &passphrase, || broker.ask(&request))?;
    show(&done)
}

pub fn show_signer(home: &Home) -> Result<(), Error> {
    let public_key: String = Broker::reach(home)?.ask(&Request::Signer)?;
    say(public_key)
}

pub fn secret(home: &Home, command: SecretCommand) -> Result<(), Error> {
    match command {
        SecretCommand::Add { name, env } => {
            let value = terminal::secret(env.as_deref(), "Secret: ")?;
            Broker::reach(home)?.tell(&Request::SecretAdd { name, value })
        }
        SecretCommand::Remove { name } => {
            Broker::reach(home)?.tell(&Request::SecretRemove { name })
        }
        SecretCommand::List => {
            let names: Vec<String> = Broker::reach(home)?.ask(&Request::SecretList)?;
            for name in names {
                say(name)?;
            }
            Ok(())
        }
    }
}
