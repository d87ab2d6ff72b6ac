//! `host import`: hosts from an ssh configuration, as `ssh -G` reads it.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::change::{self, Change};
use super::pin::known_key;
use super::{credentials, lookup};
use crate::admin::broker::Broker;
use crate::admin::cli::ImportArguments;
use crate::admin::error::Error;
use crate::admin::ssh_config;
use crate::admin::terminal::{read_limited, say};
use crate::core::policy::in_home;
use crate::core::wire::operator::{Credential, HostSettings};
use crate::os::{Account, wildcard_matches};

/// As deep as ssh follows `Include`, and more hops than a host may have.
const MAX_DEPTH: usize = 16;
const DEFAULT_CONFIG: &str = ".ssh/config";

struct Import<'a> {
    broker: &'a mut Broker,
    home: PathBuf,
    config: PathBuf,
    with_keys: bool,
    settings: HostSettings,
    /// Names in lower case.
    present: HashSet<String>,
}

/// What `ssh -G` prints for one host: the values of each keyword.
struct Resolved(HashMap<String, Vec<String>>);

pub fn run(broker: &mut Broker, arguments: ImportArguments) -> Result<(), Error> {
    let settings = HostSettings {
        credential: credentials::read(arguments.credential)?,
        ..change::settings(arguments.settings)
    };
    let home = Account::current()?.home;
    let config = arguments.config.unwrap_or(home.join(DEFAULT_CONFIG));

    let mut names = arguments.names;
    if names.is_empty() {
        names = named_in(&config, &home, 0)?;
    }
    if names.is_empty() {
        return Err(format!("{} names no host", config.display()).into());
    }

    let present = lookup::all(broker)?
        .iter()
        .map(|host| host.info.name.to_lowercase())
        .collect();
    let mut import = Import {
        broker,
        home,
        config,
        with_keys: arguments.with_keys,
        settings,
        present,
    };
    import.hosts(&names)
}

/// The names on `Host` lines that are not patterns. `ssh -G` cannot list them.
fn named_in(config: &Path, home: &Path, depth: usize) -> Result<Vec<String>, Error> {
    let text = fs::read_to_string(config)
        .map_err(|error| format!("cannot read {}: {error}", config.display()))?;

    let mut names = Vec::new();
    for setting in ssh_config::settings(&text) {
        if setting.is("Host") {
            let words = setting.words.into_iter();
            names.extend(words.filter(|name| !name.contains(['*', '?', '!'])));
        } else if setting.is("Include") && depth < MAX_DEPTH {
            for file in setting.words.iter().flat_map(|word| included(home, word)) {
                names.extend(named_in(&file, home, depth + 1)?);
            }
        }
    }
    Ok(names)
}

/// The files that one word of an `Include` line stands for.
fn included(home: &Path, word: &str) -> Vec<PathBuf> {
    let pattern = home.join(".ssh").join(in_home(home, word));
    let wanted = pattern.file_name().unwrap_or_default().to_string_lossy();
    let Ok(entries) = fs::read_dir(pattern.parent().unwrap_or(home)) else {
        return Vec::new();
    };

    entries
        .flatten()
        .filter(|entry| wildcard_matches(&wanted, &entry.file_name()))
        .map(|entry| entry.path())
        .filter(|path| path.is_file())
        .collect()
}

impl Import<'_> {
    fn hosts(&mut self, names: &[String]) -> Result<(), Error> {
        let mut skipped = 0;
        for name in names {
            let reason = match self.named_host(name) {
                Ok(()) => continue,
                Err(Error::KeyNeedsPassphrase) => {
                    "its key has a passphrase, so run this at a terminal".into()
                }
                Err(error) => error.to_string(),
            };
            say(format!("skipped {name}: {reason}"))?;
            skipped += 1;
        }

        if skipped > 0 {
            return Err(Error::Message(format!(
                "{skipped} of {} hosts were skipped; the others are there",
                names.len()
            )));
        }
        Ok(())
    }

    fn named_host(&mut self, name: &str) -> Result<(), Error> {
        if self.is_present(name) {
            return say(format!("{name} is there already, and was left as it is"));
        }
        self.add(name, self.settings.clone(), 0)
    }

    /// It comes in with none of the options that would show it to an agent.
    fn jump_host(&mut self, name: &str, depth: usize) -> Result<(), Error> {
        if self.is_present(name) {
            return Ok(());
        }
        let settings = HostSettings {
            credential: self.settings.credential.clone(),
            ..HostSettings::default()
        };
        self.add(name, settings, depth)
    }

    /// `depth` is the number of hosts that wait to be reached through this one.
    fn add(&mut self, name: &str, mut settings: HostSettings, depth: usize) -> Result<(), Error> {
        const INDIRECT: &str = "it is reached by a ProxyCommand, or a ProxyJump that is not one \
                                Host's name: add it by hand with --jump";

        let resolved = self.resolve(name)?;
        if resolved.value("proxycommand").is_some() || depth > MAX_DEPTH {
            return Err(INDIRECT.into());
        }
        if let Some(jump) = resolved.value("proxyjump") {
            if jump.contains([',', '@', ':']) {
                return Err(INDIRECT.into());
            }
            self.jump_host(jump, depth + 1)?;
            settings.jump = Some(jump.into());
        }

        let address = resolved.value("hostname").unwrap_or(name);
        let port = resolved.value("port").unwrap_or_default().parse()?;
        settings.address = Some(address.into());
        settings.port = Some(port);
        settings.user = resolved.value("user").map(String::from);
        settings.host_key = Some(self.host_key(&resolved, address, port)?);
        if self.with_keys {
            settings.credential = Some(self.identity(&resolved)?);
        }

        change::send(self.broker, Change::Add, name, &settings)?;
        self.present.insert(name.to_lowercase());
        Ok(())
    }

    fn is_present(&self, name: &str) -> bool {
        self.present.contains(&name.to_lowercase())
    }

    fn resolve(&self, name: &str) -> Result<Resolved, Error> {
        let mut ssh = Command::new("ssh");
        ssh.arg("-G");
        // With -F, ssh leaves out the system's configuration, which its own default includes.
        if self.config != self.home.join(DEFAULT_CONFIG) {
            ssh.arg("-F").arg(&self.config);
        }
        ssh.args(["--", name]);

        let output = ssh
            .output()
            .map_err(|error| format!("cannot run ssh: {error}"))?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(format!("ssh -G says: {}", said.trim()).into());
        }
        Ok(Resolved::parse(&String::from_utf8_lossy(&output.stdout)))
    }

    /// The key that the operator's own ssh already trusts.
    fn host_key(&self, resolved: &Resolved, address: &str, port: u16) -> Result<String, Error> {
        const UNKNOWN: &str =
            "known_hosts has no key for it: connect once with ssh, or use `host add --host-key`";

        let (name, port) = match resolved.value("hostkeyalias") {
            Some(alias) => (alias, 22),
            None => (address, port),
        };
        for keyword in ["userknownhostsfile", "globalknownhostsfile"] {
            for file in resolved.value(keyword).unwrap_or_default().split(' ') {
                let file = in_home(&self.home, file);
                if file.is_file()
                    && let Some(key) = known_key(&file, name, port)?
                {
                    return Ok(key);
                }
            }
        }
        Err(UNKNOWN.into())
    }

    fn identity(&self, resolved: &Resolved) -> Result<Credential, Error> {
        for path in resolved.values("identityfile") {
            if let Ok(file) = File::open(in_home(&self.home, path)) {
                return credentials::decode_or_ask(&read_limited(file)?);
            }
        }
        Err("none of its IdentityFiles can be read".into())
    }
}

impl Resolved {
    fn parse(text: &str) -> Resolved {
        let mut values: HashMap<_, Vec<_>> = HashMap::new();
        for (keyword, value) in text.lines().filter_map(|line| line.split_once(' ')) {
            let so_far = values.entry(keyword.to_lowercase()).or_default();
            so_far.push(value.into());
        }
        Resolved(values)
    }

    fn value(&self, keyword: &str) -> Option<&str> {
        let first = self.values(keyword).first().map(String::as_str);
        first.filter(|&value| value != "none")
    }

    fn values(&self, keyword: &str) -> &[String] {
        self.0.get(keyword).map_or(&[], Vec::as_slice)
    }
}
