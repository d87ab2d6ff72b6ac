//! Choosing the key to pin for a server. A key is never trusted just because the server showed it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use crate::admin::broker::Broker;
use crate::admin::cli::PinArguments;
use crate::admin::error::Error;
use crate::admin::system;
use crate::admin::terminal::{self, say};
use crate::core::wire::operator::Request;

/// How the names of the kinds of key that can be pinned start, the best first.
#[rustfmt::skip]
const KEY_KINDS: [&str; 3] = [
    "ssh-ed25519",
    "ecdsa-sha2-",
    "ssh-rsa",
];

pub struct Server<'a> {
    pub address: &'a str,
    pub port: u16,
    pub jump: Option<&'a str>,
}

/// What to do about the operator's `~/.ssh/known_hosts`, if no option gives the key.
#[derive(PartialEq)]
pub enum OwnKnownHosts {
    Consult,
    /// It may still hold the key that is being replaced.
    Ignore,
}

pub fn choose(
    broker: &mut Broker,
    arguments: PinArguments,
    server: &Server,
    own: OwnKnownHosts,
) -> Result<String, Error> {
    if let Some(key) = arguments.host_key {
        return Ok(key);
    }

    if let Some(file) = arguments.known_hosts {
        let Some(key) = take_from(&file, server)? else {
            return Err(Error::Message(format!(
                "{} has no usable key for {} port {}",
                file.display(),
                server.address,
                server.port
            )));
        };
        return Ok(key);
    }

    let own_file = operators_home()?.join(".ssh/known_hosts");
    if own == OwnKnownHosts::Consult
        && own_file.exists()
        && let Some(key) = take_from(&own_file, server)?
    {
        return Ok(key);
    }
    confirm_presented_key(broker, server)
}

fn take_from(file: &Path, server: &Server) -> Result<Option<String>, Error> {
    let key = known_key(file, server.address, server.port)?;
    if key.is_some() {
        say(format!("the host key is taken from {}", file.display()))?;
    }
    Ok(key)
}

/// Under sudo, `HOME` may be root's.
fn operators_home() -> Result<PathBuf, Error> {
    let invoker = system::invoker()?;
    if system::runs_as(&invoker)
        && let Some(home) = env::home_dir()
    {
        return Ok(home);
    }
    Ok(invoker.home)
}

fn confirm_presented_key(broker: &mut Broker, server: &Server) -> Result<String, Error> {
    const COMPARE: &str = "compare it with what `ssh-keygen -lf \
                           /etc/ssh/ssh_host_ed25519_key.pub` prints on the server";

    let address = server.address;
    let jump = server.jump.filter(|jump| !jump.is_empty());
    let presented: String = broker.ask(&Request::Probe {
        address: address.into(),
        port: server.port,
        jump: jump.map(String::from),
    })?;

    if !terminal::is_interactive() {
        return Err(Error::Message(format!(
            "{address} presents {presented}: {COMPARE}, then give it with --host-key"
        )));
    }
    say(format!("{address} presents {presented}\n{COMPARE}"))?;
    if !terminal::confirms("Pin this key?")? {
        return Err("nothing was changed".into());
    }
    Ok(presented)
}

/// The best key that a `known_hosts` file has for a server.
pub fn known_key(file: &Path, address: &str, port: u16) -> Result<Option<String>, Error> {
    let name = if port == 22 {
        address.into()
    } else {
        format!("[{address}]:{port}")
    };
    Ok(best_key(&lines_for(file, &name)?))
}

/// ssh-keygen does the look-up, so that hashed names, patterns and markers mean what they mean to
/// ssh.
fn lines_for(file: &Path, name: &str) -> Result<String, Error> {
    let shown = file.display();
    let text = fs::read_to_string(file).map_err(|error| format!("cannot read {shown}: {error}"))?;

    let (input, mut feed) = io::pipe()?;
    thread::spawn(move || feed.write_all(text.trim_start_matches('\u{feff}').as_bytes()));

    let output = Command::new("ssh-keygen")
        .args(["-F", name, "-f", "/dev/stdin"])
        .stdin(input)
        .output()
        .map_err(|error| {
            format!("cannot run ssh-keygen to read {shown} ({error}): use --host-key")
        })?;
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn best_key(lines: &str) -> Option<String> {
    let mut revoked = Vec::new();
    let mut candidates = Vec::new();
    for line in lines.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        match words[..] {
            ["@revoked", ..] => revoked.extend(words),
            // A comment, or a certificate authority's key, is no server's own.
            [first, ..] if first.starts_with(['#', '@']) => {}
            [_, kind, key, ..] => candidates.push((kind, key)),
            _ => {}
        }
    }

    for wanted in KEY_KINDS {
        for (kind, key) in &candidates {
            if kind.starts_with(wanted) && !revoked.contains(key) {
                return Some(format!("{kind} {key}"));
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_kind_wins_unless_it_is_revoked() {
        let lines = "# Host a found\na ssh-rsa R\na ssh-ed25519 E\n";
        assert_eq!(best_key(lines).unwrap(), "ssh-ed25519 E");

        let with_revoked = format!("{lines}@revoked a ssh-ed25519 E\n");
        assert_eq!(best_key(&with_revoked).unwrap(), "ssh-rsa R");
    }

    #[test]
    fn an_authority_or_an_unknown_kind_is_no_pin() {
        let lines = "@cert-authority a ssh-ed25519 C\na ssh-dss D\n";
        assert_eq!(best_key(lines), None);
    }
}
