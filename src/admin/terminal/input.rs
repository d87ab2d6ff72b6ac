//! Asking for answers and secrets.

use std::env;
use std::io::{self, IsTerminal, Read};

use zeroize::Zeroizing;

use crate::admin::error::Error;
use crate::local::passphrase::{read_passphrase, trimmed};

const MIN_PASSPHRASE: usize = 8;
const MAX_SECRET: usize = 64 * 1024;

/// Whether the operator has agreed to a change before seeing it.
#[derive(Clone, Copy)]
pub enum Consent {
    InAdvance,
    ToBeAsked,
}

impl Consent {
    pub fn from_yes_option(yes: bool) -> Consent {
        if yes {
            Consent::InAdvance
        } else {
            Consent::ToBeAsked
        }
    }

    pub fn is_given_to(self, question: &str) -> Result<bool, Error> {
        match self {
            Consent::InAdvance => Ok(true),
            Consent::ToBeAsked => confirms(question),
        }
    }
}

/// Only someone at a terminal can. What a pipe holds is no answer.
pub fn confirms(question: &str) -> Result<bool, Error> {
    if !is_interactive() {
        return Ok(false);
    }

    let answer = prompt(&format!("{question} [y/N]"))?.to_lowercase();
    Ok(answer == "y" || answer == "yes")
}

pub fn prompt(question: &str) -> Result<String, Error> {
    eprint!("{question} ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().into())
}

pub fn new_passphrase(variable: &str) -> Result<Zeroizing<String>, Error> {
    let passphrase = read_passphrase(variable, "New passphrase: ")?;
    if passphrase.chars().count() < MIN_PASSPHRASE {
        return Err(Error::Message(format!(
            "the passphrase guards every key: choose one of at least {MIN_PASSPHRASE} characters"
        )));
    }

    let was_typed = env::var_os(variable).is_none();
    if was_typed && passphrase != read_passphrase(variable, "The same again: ")? {
        return Err("the two passphrases differ, so nothing was changed".into());
    }
    Ok(passphrase)
}

/// A secret from a variable, or else from a prompt or standard input. It is never an argument.
pub fn secret(variable: Option<&str>, question: &str) -> Result<Zeroizing<String>, Error> {
    let secret = match variable {
        Some(name) => from_variable(name)?,
        None if is_interactive() => Zeroizing::new(rpassword::prompt_password(question)?),
        None => read_limited(io::stdin())?,
    };
    Ok(trimmed(&secret))
}

fn from_variable(name: &str) -> Result<Zeroizing<String>, Error> {
    // The name is not repeated, in case it is the secret itself, typed by mistake.
    const NOT_SET: &str =
        "that variable is not set: give the name of an exported variable, not the secret";

    let value = env::var(name).map_err(|_| NOT_SET)?;
    Ok(Zeroizing::new(value))
}

/// A key or a secret, which is never large.
pub fn read_limited(from: impl Read) -> io::Result<Zeroizing<String>> {
    let text = Zeroizing::new(io::read_to_string(from.take(MAX_SECRET as u64 + 1))?);
    if text.len() > MAX_SECRET {
        return Err(io::Error::other("it is over the limit of 64 KiB"));
    }
    Ok(text)
}

pub fn is_interactive() -> bool {
    io::stdin().is_terminal()
}
