//! One `Match` block in sshd's configuration, and asking sshd what it makes of it.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use nix::sys::signal::{SIGHUP, kill};
use nix::unistd::Pid;

use super::plan::{self, Plan, output};

const MARK: &str = "# corvid-gate install:";

pub struct Sshd {
    config: PathBuf,
}

/// What `sshd -T` prints for one account.
#[derive(PartialEq)]
pub struct Settings(String);

impl Sshd {
    pub fn new(config: Option<&Path>) -> Sshd {
        Sshd { config: config.unwrap_or(Path::new("/etc/ssh/sshd_config")).into() }
    }

    pub fn check(&self) -> Result<(), String> {
        output(&["sshd", "-t", "-f", &self.config.to_string_lossy()], "").map(drop)
    }

    pub fn settings(&self, user: &str) -> Result<Settings, String> {
        let connection = format!("user={user},host=localhost,addr=127.0.0.1");
        output(&["sshd", "-T", "-f", &self.config.to_string_lossy(), "-C", &connection], "").map(Settings)
    }

    /// Makes these the account's settings, or removes its block if there are none. True if that changes anything.
    ///
    /// sshd takes the first value that it finds, so the block goes after every `Match` of the admin's.
    pub fn set(&self, plan: &mut Plan, user: &str, settings: &[String]) -> Result<bool, String> {
        let (begin, end) = (format!("{MARK} begin {user}\n"), format!("{MARK} end {user}\n"));
        let block =
            settings.iter().fold(format!("{begin}Match User {user}\n"), |block, line| format!("{block}  {line}\n"));
        let block = if settings.is_empty() { String::new() } else { format!("{block}Match all\n{end}") };
        let text = plan::read(&self.config)?.ok_or_else(|| format!("there is no {}", self.config.display()))?;
        let parts = text.split_once(&begin).and_then(|(before, rest)| Some((before, rest.split_once(&end)?.1)));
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
        let is_apart =
            includes && parts.is_none() && lines.iter().all(|line| line.first().is_none_or(|key| key != "match"));
        let main = match parts {
            Some((before, after)) => format!("{before}{block}{after}"),
            None if is_apart || block.is_empty() => text.clone(),
            None => format!("{text}{}{block}", if text.ends_with('\n') { "" } else { "\n" }),
        };
        let apart = self.apart(user);
        Ok(plan.edit(&self.config, main, None)?
            | plan.keep(&apart, if is_apart { block } else { String::new() }, 0o644)?)
    }

    fn apart(&self, user: &str) -> PathBuf {
        self.config.with_file_name(format!("sshd_config.d/zz-corvid-gate-{user}.conf"))
    }

    /// Whether the running sshd is older than the account's block, as it is after a reload that failed.
    pub fn is_behind(&self, user: &str, settings: &Settings) -> bool {
        let started = written(Path::new(settings.get("pidfile")));
        started.is_some() && written(&self.apart(user)).or_else(|| written(&self.config)) > started
    }

    /// Open sessions are not affected.
    pub fn reload(&self, settings: &Settings) -> Result<(), String> {
        let pid = fs::read_to_string(settings.get("pidfile")).ok().and_then(|text| text.trim().parse::<i32>().ok());
        let pid = pid.filter(|pid| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "sshd\n"));
        let by_systemd = || {
            ["sshd.service", "ssh.service"]
                .iter()
                .any(|unit| output(&["systemctl", "try-reload-or-restart", unit], "").is_ok())
        };
        let written = || written(Path::new(settings.get("pidfile")));
        let before = written();
        match pid {
            Some(pid) if kill(Pid::from_raw(pid), SIGHUP).is_ok() => {
                // sshd writes that file anew once it listens again.
                let is_back = (0..500).any(|_| {
                    thread::sleep(Duration::from_millis(20));
                    written().is_some_and(|now| Some(now) != before)
                });
                if is_back {
                    Ok(())
                } else {
                    Err("sshd has not come back from its reload: see its log before you log out".into())
                }
            }
            _ if Path::new("/run/systemd/system").exists() && by_systemd() => Ok(()),
            _ => Err("the files are in place, but no running sshd was found to reload: reload it yourself".into()),
        }
    }
}

fn written(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

impl Settings {
    /// The letter case of the keys differs between versions of OpenSSH.
    pub fn get(&self, key: &str) -> &str {
        let mut pairs = self.0.lines().filter_map(|line| line.split_once(' '));
        pairs.find(|(name, _)| name.eq_ignore_ascii_case(key)).map_or("", |(_, value)| value)
    }
}
