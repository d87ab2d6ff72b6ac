//! Credentials on the command line: the options that give one, and `corvid-admin credential`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;

use zeroize::Zeroizing;

use crate::admin::broker::Broker;
use crate::admin::cli::{CredentialArguments, CredentialCommand};
use crate::admin::error::Error;
use crate::admin::{private_key, terminal};
use crate::core::wire::operator::{Credential, Request};
use crate::local::home::Home;

pub fn credential(home: &Home, command: CredentialCommand) -> Result<(), Error> {
    let mut broker = Broker::reach(home)?;
    match command {
        CredentialCommand::Add { name, credential } => {
            let credential = read(credential)?.unwrap_or(Credential::Generate);
            broker.tell(&Request::CredentialAdd { name, credential })
        }
        CredentialCommand::Remove { name } => broker.tell(&Request::CredentialRemove { name }),
        CredentialCommand::List => list(&mut broker),
    }
}

fn list(broker: &mut Broker) -> Result<(), Error> {
    let saved: BTreeMap<String, Option<String>> = broker.ask(&Request::CredentialList)?;
    let rows: Vec<_> = saved
        .into_iter()
        .map(|(name, public_key)| vec![name, public_key.unwrap_or("(a password)".into())])
        .collect();
    terminal::table(&rows)
}

/// None if no option names a credential.
pub fn read(arguments: CredentialArguments) -> Result<Option<Credential>, Error> {
    if let Some(file) = &arguments.key_file {
        return read_key(file, arguments.key_passphrase_env.as_deref()).map(Some);
    }
    if arguments.ask_password || arguments.password_env.is_some() {
        let variable = arguments.password_env.as_deref();
        let password = terminal::secret(variable, "The server's password: ")?;
        return Ok(Some(Credential::Password(password)));
    }
    if let Some(name) = arguments.shared {
        return Ok(Some(Credential::Named(name)));
    }
    if arguments.generate_key {
        return Ok(Some(Credential::Generate));
    }
    if arguments.keep_credential {
        return Ok(Some(Credential::Keep));
    }
    Ok(None)
}

fn read_key(file: &Path, passphrase_variable: Option<&str>) -> Result<Credential, Error> {
    let text =
        read_key_text(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;

    if passphrase_variable.is_none() {
        return decode_or_ask(&text);
    }
    let passphrase = terminal::secret(passphrase_variable, "")?;
    private_key::decode(&text, Some(&passphrase))
}

fn read_key_text(file: &Path) -> io::Result<Zeroizing<String>> {
    if file == Path::new("-") {
        return terminal::read_limited(io::stdin());
    }
    terminal::read_limited(File::open(file)?)
}

/// Asks for the key's passphrase if it has one, and there is a terminal to ask at.
pub fn decode_or_ask(key: &str) -> Result<Credential, Error> {
    match private_key::decode(key, None) {
        Err(Error::KeyNeedsPassphrase) if terminal::is_interactive() => {
            let passphrase = terminal::secret(None, "The key's passphrase: ")?;
            private_key::decode(key, Some(&passphrase))
        }
        decoded => decoded,
    }
}
