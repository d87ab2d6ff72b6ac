//! Reading the operator's passphrase.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::Path;

use zeroize::Zeroizing;

use super::home;

pub const PASSPHRASE_FILE: &str = "CORVID_SSH_PASSPHRASE_FILE";
/// Names a file that holds the new passphrase, for `corvid-admin passphrase` in a script.
pub const NEW_PASSPHRASE_FILE: &str = "CORVID_SSH_NEW_PASSPHRASE_FILE";

const MAX_LINE: usize = 4096;

/// The passphrase, from the file that `variable` names or else from the terminal.
pub fn read_passphrase(variable: &str, prompt: &str) -> Result<Zeroizing<String>, String> {
    let passphrase = match home::variable(variable) {
        Some(path) => from_file(&path)
            .map_err(|error| format!("cannot read {} ({variable}): {error}", path.display()))?,
        None => from_terminal(variable, prompt)?,
    };

    if passphrase.is_empty() {
        return Err("the passphrase is empty".into());
    }
    Ok(passphrase)
}

fn from_file(path: &Path) -> io::Result<Zeroizing<String>> {
    let file = File::open(path)?;
    first_line(&mut BufReader::new(file))
}

fn from_terminal(variable: &str, prompt: &str) -> Result<Zeroizing<String>, String> {
    if !io::stdin().is_terminal() && !io::stderr().is_terminal() {
        return Err(format!(
            "a passphrase is needed: run this at a terminal, or name a file that holds it in \
             {variable}"
        ));
    }

    match rpassword::prompt_password(prompt) {
        Ok(typed) => Ok(Zeroizing::new(typed)),
        Err(error) => Err(format!(
            "cannot ask for the passphrase ({error}): name a file that holds it in {variable}"
        )),
    }
}

/// One line, [`trimmed`].
pub fn first_line(from: &mut impl BufRead) -> io::Result<Zeroizing<String>> {
    let mut line = Zeroizing::new(String::new());
    let length = from.take(MAX_LINE as u64 + 1).read_line(&mut line)?;
    if length > MAX_LINE {
        let why = format!("the first line is over {MAX_LINE} bytes");
        return Err(io::Error::other(why));
    }
    Ok(trimmed(&line))
}

/// Without a line ending or a byte-order mark, so that a secret is the same however its file was
/// saved.
pub fn trimmed(secret: &str) -> Zeroizing<String> {
    let secret = secret.trim_start_matches('\u{feff}');
    Zeroizing::new(secret.trim_end_matches(['\r', '\n']).into())
}
