//! One `Match` block in sshd's configuration, and asking sshd what it makes of it.

use std::env;
use std::path::{Path, PathBuf};

use super::daemon::written;
use super::plan::{self, Plan};
use super::programs::output;
use crate::os::wildcard_matches;

const MARK: &str = "# corvid-gate install:";

pub struct Sshd {
    config: PathBuf,
    /// What `Match` is tried against, beside the account, as `sshd -C` takes it.
    connection: String,
}

/// What `sshd -T` prints for one account.
#[derive(PartialEq)]
pub struct Settings(String);

impl Sshd {
    pub fn new(config: Option<&Path>) -> Sshd {
        // The broker's connections will most likely be like the one that this install came by.
        let own = env::var("SSH_CONNECTION").unwrap_or_default();
        let (from, to, port) = match own.split(' ').collect::<Vec<_>>()[..] {
            [from, _, to, port] if port.parse::<u16>().is_ok() && from != "UNKNOWN" => {
                (from, to, port)
            }
            _ => ("127.0.0.1", "127.0.0.1", "22"),
        };
        Sshd {
            config: config.unwrap_or(Path::new("/etc/ssh/sshd_config")).into(),
            connection: format!("host={from},addr={from},laddr={to},lport={port}"),
        }
    }

    pub fn check(&self) -> Result<(), String> {
        output(&["sshd", "-t", "-f", &self.config.to_string_lossy()]).map(drop)
    }

    pub fn settings(&self, user: &str) -> Result<Settings, String> {
        let connection = format!("user={user},{}", self.connection);
        output(&[
            "sshd",
            "-T",
            "-f",
            &self.config.to_string_lossy(),
            "-C",
            &connection,
        ])
        .map(Settings)
    }

    /// Makes these the account's settings, or removes its block if there are none. True if that changes anything.
    ///
    /// sshd takes the first value that it finds, so the block goes after every `Match` of the admin's.
    pub fn set(&self, plan: &mut Plan, user: &str, settings: &[String]) -> Result<bool, String> {
        let (begin, end) = (
            format!("{MARK} begin {user}\n"),
            format!("{MARK} end {user}\n"),
        );
        let block = settings
            .iter()
            .fold(format!("{begin}Match User {user}\n"), |block, line| {
                format!("{block}  {line}\n")
            });
        let block = if settings.is_empty() {
            String::new()
        } else {
            format!("{block}Match all\n{end}")
        };
        let text = plan::read(&self.config)?
            .ok_or_else(|| format!("there is no {}", self.config.display()))?;
        let parts = text
            .split_once(&begin)
            .and_then(|(before, rest)| Some((before, rest.split_once(&end)?.1)));
        let folder = self.config.with_file_name("sshd_config.d");
        let words = |line: &str| {
            line.to_lowercase()
                .split([' ', '\t', '='])
                .filter(|word| !word.is_empty())
                .map(String::from)
                .collect::<Vec<_>>()
        };
        let lines: Vec<_> = text.lines().map(words).collect();
        let includes = lines.contains(&words(&format!("include {}/*.conf", folder.display())));
        let is_apart = includes
            && parts.is_none()
            && lines
                .iter()
                .all(|line| line.first().is_none_or(|key| key != "match"));
        let main = match parts {
            Some((before, after)) => format!("{before}{block}{after}"),
            None if is_apart || block.is_empty() => text.clone(),
            None => format!(
                "{text}{}{block}",
                if text.ends_with('\n') { "" } else { "\n" }
            ),
        };
        let apart = self.apart(user);
        Ok(plan.edit(&self.config, main, None)?
            | plan.keep(&apart, if is_apart { block } else { String::new() }, 0o644)?)
    }

    fn apart(&self, user: &str) -> PathBuf {
        self.config
            .with_file_name(format!("sshd_config.d/zz-corvid-gate-{user}.conf"))
    }

    /// Whether the running sshd is older than the account's block, as it is after a reload that failed.
    pub fn is_behind(&self, user: &str, settings: &Settings) -> bool {
        let started = written(Path::new(settings.get("pidfile")));
        started.is_some() && written(&self.apart(user)).or_else(|| written(&self.config)) > started
    }
}

impl Settings {
    pub fn get(&self, key: &str) -> &str {
        self.all(key).next().unwrap_or_default()
    }

    /// The letter case of the keys differs between versions of OpenSSH.
    fn all(&self, key: &str) -> impl Iterator<Item = &str> {
        let pairs = self.0.lines().filter_map(|line| line.split_once(' '));
        pairs
            .filter(move |(name, _)| name.eq_ignore_ascii_case(key))
            .map(|(_, value)| value)
    }

    /// Fails if sshd would turn the account away wherever it came from. Who may log in is the admin's to say.
    pub fn check_admits(&self, user: &str, groups: &[String]) -> Result<(), String> {
        let users = [user.to_string()];
        for (kind, names) in [("Users", &users[..]), ("Groups", groups)] {
            let covers = |pattern: &str| {
                names
                    .iter()
                    .any(|name| wildcard_matches(pattern, name.as_ref()))
            };
            let allow = format!("Allow{kind}");
            let deny = format!("Deny{kind}");

            let allowed: Vec<_> = self.all(&allow).flat_map(str::split_whitespace).collect();
            let mut without_addresses = allowed
                .iter()
                .filter_map(|pattern| pattern.split('@').next());
            if !allowed.is_empty() && !without_addresses.any(covers) {
                return Err(format!(
                    "sshd's {allow} leaves the account {user} out: add {} to it",
                    names[0]
                ));
            }
            if self.all(&deny).flat_map(str::split_whitespace).any(covers) {
                return Err(format!(
                    "sshd's {deny} covers the account {user}: take it out there, or use another"
                ));
            }
        }
        Ok(())
    }
}
