//! `host import`: hosts from an ssh configuration, as `ssh -G` reads it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::broker::Broker;
use super::hosts::{change, known_key};
use super::terminal::{read_limited, say};
use crate::core::policy::in_home;
use crate::core::wire::operator::{Credential, Failure, HostSettings, HostView, Request};
use crate::os::{self, Account};

/// As deep as ssh follows `Include`, and more hops than a host may have.
const MAX_DEPTH: usize = 16;

struct Import<'a> {
    broker: &'a mut Broker,
    home: PathBuf,
    config: PathBuf,
    with_keys: bool,
    settings: HostSettings,
    /// Names in lower case.
    present: Vec<String>,
}

pub fn run(
    broker: &mut Broker,
    mut names: Vec<String>,
    config: Option<PathBuf>,
    with_keys: bool,
    settings: HostSettings,
) -> Result<(), Failure> {
    let home = Account::current()?.home;
    let config = config.unwrap_or(home.join(".ssh/config"));
    if names.is_empty() {
        names = named_in(&config, &home, 0)?;
    }
    let present = broker
        .ask::<Vec<HostView>>(&Request::HostList)?
        .iter()
        .map(|host| host.info.name.to_lowercase())
        .collect();
    let mut import = Import {
        broker,
        home,
        config,
        with_keys,
        settings,
        present,
    };
    let mut skipped = 0;
    for name in &names {
        match import.host(name, 0) {
            Ok(()) => continue,
            Err(Failure::Message(reason)) => say(format!("skipped {name}: {reason}"))?,
            Err(Failure::KeyNeedsPassphrase) => say(format!(
                "skipped {name}: its key has a passphrase, so run this at a terminal"
            ))?,
        }
        skipped += 1;
    }
    match (names.len(), skipped) {
        (0, _) => Err(format!("{} names no host", import.config.display()).into()),
        (_, 0) => Ok(()),
        (all, _) => {
            Err(format!("{skipped} of {all} hosts were skipped; the others are there").into())
        }
    }
}

/// The names on `Host` lines that are not patterns. `ssh -G` cannot list them.
fn named_in(config: &Path, home: &Path, depth: usize) -> Result<Vec<String>, Failure> {
    let text = fs::read_to_string(config)
        .map_err(|error| format!("cannot read {}: {error}", config.display()))?;
    let mut names = Vec::new();
    for (key, rest) in text
        .lines()
        .filter_map(|line| line.trim().split_once([' ', '\t', '=']))
    {
        let words =
            shell_words::split(rest.trim_start_matches([' ', '\t', '='])).unwrap_or_default();
        if key
            .trim_start_matches('\u{feff}')
            .eq_ignore_ascii_case("host")
        {
            names.extend(
                words
                    .into_iter()
                    .filter(|name| !name.contains(['*', '?', '!'])),
            );
        } else if key.eq_ignore_ascii_case("include") && depth < MAX_DEPTH {
            for pattern in words
                .iter()
                .map(|word| home.join(".ssh").join(in_home(home, word)))
            {
                let wanted = pattern.file_name().unwrap_or_default().to_string_lossy();
                let files = fs::read_dir(pattern.parent().unwrap_or(home))
                    .into_iter()
                    .flatten()
                    .flatten();
                for file in files.filter(|file| {
                    os::wildcard_matches(&wanted, &file.file_name()) && file.path().is_file()
                }) {
                    names.extend(named_in(&file.path(), home, depth + 1)?);
                }
            }
        }
    }
    Ok(names)
}

impl Import<'_> {
    /// A jump host that is not there yet comes in first, with none of the options that would show it to an agent.
    fn host(&mut self, name: &str, depth: usize) -> Result<(), Failure> {
        if self.present.contains(&name.to_lowercase()) {
            return if depth == 0 {
                say(format!("{name} is there already, and was left as it is"))
            } else {
                Ok(())
            };
        }
        let found = self.resolve(name)?;
        let value = |key: &str| {
            found
                .get(key)
                .and_then(|values| values.first())
                .filter(|value| *value != "none")
                .cloned()
        };
        let jump = value("proxyjump");
        if value("proxycommand").is_some()
            || depth > MAX_DEPTH
            || jump
                .as_ref()
                .is_some_and(|jump| jump.contains([',', '@', ':']))
        {
            return Err("it is reached by a ProxyCommand, or a ProxyJump that is not one Host's name: add it by hand with --jump".into());
        }
        jump.iter()
            .try_for_each(|jump| self.host(jump, depth + 1))?;
        let (address, port) = (
            value("hostname").unwrap_or(name.into()),
            value("port").unwrap_or_default().parse()?,
        );
        let (known_as, known_port) =
            value("hostkeyalias").map_or((address.clone(), port), |alias| (alias, 22));
        let files = [value("userknownhostsfile"), value("globalknownhostsfile")]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" ");
        let files = files
            .split(' ')
            .map(|file| in_home(&self.home, file))
            .filter(|file| file.is_file());
        let host_key = files
            .map(|file| known_key(&file, &known_as, known_port))
            .find_map(Result::transpose)
            .transpose()?;
        let host_key = Some(host_key.ok_or(
            "known_hosts has no key for it: connect once with ssh, or use `host add --host-key`",
        )?);
        let chosen = match depth {
            0 => self.settings.clone(),
            _ => HostSettings {
                credential: self.settings.credential.clone(),
                ..HostSettings::default()
            },
        };
        let jump = jump.or(chosen.jump.clone());
        let mut settings = HostSettings {
            address: Some(address),
            port: Some(port),
            user: value("user"),
            host_key,
            jump,
            ..chosen
        };
        if self.with_keys {
            let mut keys = found
                .get("identityfile")
                .into_iter()
                .flatten()
                .filter_map(|file| fs::File::open(in_home(&self.home, file)).ok());
            settings.credential = Some(Credential::Key {
                text: read_limited(keys.next().ok_or("none of its IdentityFiles can be read")?)?
                    .into(),
                passphrase: None,
            });
        }
        change(self.broker, settings, |settings, confirmed_role| {
            Request::HostAdd {
                name: name.into(),
                settings,
                confirmed_role,
            }
        })?;
        self.present.push(name.to_lowercase());
        Ok(())
    }

    fn resolve(&self, name: &str) -> Result<HashMap<String, Vec<String>>, Failure> {
        let mut ssh = Command::new("ssh");
        // With -F, ssh leaves out the system's configuration, which its own default includes.
        ssh.arg("-G").args(
            (self.config != self.home.join(".ssh/config"))
                .then_some([Path::new("-F"), &self.config])
                .into_iter()
                .flatten(),
        );
        let output = ssh
            .args(["--", name])
            .output()
            .map_err(|error| format!("cannot run ssh: {error}"))?;
        if !output.status.success() {
            return Err(format!(
                "ssh -G says: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            )
            .into());
        }
        let mut found: HashMap<_, Vec<_>> = HashMap::new();
        for (key, value) in String::from_utf8_lossy(&output.stdout)
            .lines()
            .filter_map(|line| line.split_once(' '))
        {
            found
                .entry(key.to_lowercase())
                .or_default()
                .push(value.into());
        }
        Ok(found)
    }
}
