//! Talking to the operator. Whatever is printed is text: no agent's or server's words can steer the terminal.

use std::io::{self, IsTerminal, Read, Write};

use serde::Serialize;
use zeroize::Zeroizing;

use crate::core::line::visible;
use crate::core::wire::operator::{Done, Failure};
use crate::local::passphrase::read_passphrase;

const MIN_PASSPHRASE: usize = 8;

/// Keeps line breaks, so a value that must stay on its line goes through [`visible`] first.
pub fn text(message: &str) -> String {
    message
        .split('\n')
        .map(|line| visible(&line.replace('\t', "    ")).into_owned())
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn say(message: impl AsRef<str>) -> Result<(), Failure> {
    writeln!(io::stdout(), "{}", text(message.as_ref())).map_err(output_failed)
}

pub fn output_failed(error: io::Error) -> Failure {
    if error.kind() == io::ErrorKind::BrokenPipe {
        "".into()
    } else {
        format!("cannot write the output: {error}").into()
    }
}

pub fn show(done: Done) -> Result<(), Failure> {
    done.messages.into_iter().try_for_each(say)
}

pub fn json(value: &impl Serialize) -> Result<(), Failure> {
    say(crate::os::log_line(value))
}

pub fn table(rows: &[Vec<String>]) -> Result<(), Failure> {
    let rows: Vec<Vec<_>> = rows
        .iter()
        .map(|row| row.iter().map(|cell| visible(cell)).collect())
        .collect();
    let columns = 0..rows.first().map_or(0, Vec::len);
    let widths: Vec<_> = columns
        .map(|column| {
            rows.iter()
                .map(|row| row[column].chars().count())
                .max()
                .unwrap_or(0)
        })
        .collect();
    rows.iter().try_for_each(|row| {
        say(row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect::<String>()
            .trim_end())
    })
}

pub fn is_interactive() -> bool {
    io::stdin().is_terminal()
}

/// False without a terminal.
pub fn confirm(question: &str) -> Result<bool, Failure> {
    Ok(is_interactive()
        && ["y", "yes"].contains(
            &prompt(&format!("{question} [y/N]"))?
                .to_lowercase()
                .as_str(),
        ))
}

pub fn prompt(question: &str) -> Result<String, Failure> {
    eprint!("{question} ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().into())
}

pub fn new_passphrase(variable: &str) -> Result<Zeroizing<String>, Failure> {
    let passphrase = read_passphrase(variable, "New passphrase: ")?;
    if passphrase.chars().count() < MIN_PASSPHRASE {
        return Err(format!(
            "the passphrase guards every key: choose one of at least {MIN_PASSPHRASE} characters"
        )
        .into());
    }
    if std::env::var_os(variable).is_none()
        && passphrase != read_passphrase(variable, "The same again: ")?
    {
        return Err("the two passphrases differ, so nothing was changed".into());
    }
    Ok(passphrase)
}

/// A secret from a variable, or else from a prompt or standard input. It is never an argument.
pub fn secret(variable: Option<&str>, question: &str) -> Result<Zeroizing<String>, Failure> {
    let secret = match variable {
        // The name is not repeated, in case it is the secret itself, typed by mistake.
        Some(name) => std::env::var(name).map_err(
            |_| "that variable is not set: give the name of an exported variable, not the secret",
        )?,
        None if is_interactive() => rpassword::prompt_password(question)?,
        None => read_limited(io::stdin())?,
    };
    Ok(secret
        .trim_start_matches('\u{feff}')
        .trim_end_matches(['\r', '\n'])
        .to_string()
        .into())
}

/// A key or a secret, which is never large.
pub fn read_limited(from: impl Read) -> io::Result<String> {
    let text = io::read_to_string(from.take(65_537))?;
    if text.len() > 65_536 {
        Err(io::Error::other("it is over the limit of 64 KiB"))
    } else {
        Ok(text)
    }
}
