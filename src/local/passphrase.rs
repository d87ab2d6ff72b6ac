//! Reading the operator's passphrase.

use std::io::{self, BufRead, IsTerminal};
use std::{env, fs};

use zeroize::Zeroizing;

pub const PASSPHRASE_FILE: &str = "CORVID_SSH_PASSPHRASE_FILE";

/// The passphrase, from the file that `variable` names or else from the terminal.
pub fn read_passphrase(variable: &str, prompt: &str) -> Result<Zeroizing<String>, String> {
    let passphrase = match env::var_os(variable).filter(|path| !path.is_empty()) {
        Some(path) => {
            let first = fs::File::open(&path).and_then(|file| first_line(&mut io::BufReader::new(file)));
            first.map_err(|error| format!("cannot read {} ({variable}): {error}", path.display()))?
        }
        None if io::stdin().is_terminal() || io::stderr().is_terminal() => rpassword::prompt_password(prompt)
            .map_err(|error| {
                format!("cannot ask for the passphrase ({error}): name a file that holds it in {variable}")
            })?
            .into(),
        None => {
            return Err(format!(
                "a passphrase is needed: run this at a terminal, or name a file that holds it in {variable}"
            ));
        }
    };
    if passphrase.is_empty() {
        Err("the passphrase is empty".into())
    } else {
        Ok(passphrase)
    }
}

/// One line without its ending or a byte-order mark, so that a secret is the same however its file was saved.
pub fn first_line(from: &mut impl BufRead) -> io::Result<Zeroizing<String>> {
    let mut line = Zeroizing::new(String::new());
    if io::Read::take(from, 4097).read_line(&mut line)? > 4096 {
        return Err(io::Error::other("the first line is over 4096 bytes"));
    }
    Ok(line
        .trim_start_matches('\u{feff}')
        .trim_end_matches(['\r', '\n'])
        .to_string()
        .into())
}
