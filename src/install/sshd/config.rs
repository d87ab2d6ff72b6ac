//! One `Match` block in sshd's configuration, and asking sshd what it makes of it.

use std::env;
use std::path::{Path, PathBuf};

use super::settings::Settings;
use crate::install::files::{self, last_written};
use crate::install::plan::Plan;
use crate::install::programs;
use crate::install::step::Rights;

const MARK: &str = "# corvid-gate install:";

pub struct Sshd {
    config: PathBuf,
    /// What `Match` is tried against, beside the account, as `sshd -C` takes it.
    connection: String,
}

/// What a plan does to an account's block.
#[derive(PartialEq)]
pub enum Block {
    Changes,
    Stays,
}

impl Sshd {
    pub fn new(config: Option<&Path>) -> Sshd {
        // The broker's connections will most likely be like the one that this install came by.
        let own = env::var("SSH_CONNECTION").unwrap_or_default();
        let fields: Vec<_> = own.split(' ').collect();
        let connection = match fields[..] {
            [from, _, to, port] if port.parse::<u16>().is_ok() && from != "UNKNOWN" => {
                format!("host={from},addr={from},laddr={to},lport={port}")
            }
            _ => "host=127.0.0.1,addr=127.0.0.1,laddr=127.0.0.1,lport=22".into(),
        };

        Sshd {
            config: config.unwrap_or(Path::new("/etc/ssh/sshd_config")).into(),
            connection,
        }
    }

    pub fn check(&self) -> Result<(), String> {
        programs::run(&["sshd", "-t", "-f", &self.config.to_string_lossy()])
    }

    pub fn settings(&self, user: &str) -> Result<Settings, String> {
        let config = self.config.to_string_lossy();
        let connection = format!("user={user},{}", self.connection);
        programs::output(&["sshd", "-T", "-f", &config, "-C", &connection]).map(Settings)
    }

    /// Makes these the account's settings, or removes its block if there are none.
    ///
    /// sshd takes the first value that it finds, so the block goes after every `Match` of the
    /// admin's. It has a file of its own only where there is no such `Match`.
    pub fn set(&self, plan: &mut Plan, user: &str, settings: &[String]) -> Result<Block, String> {
        let Some(mut main) = files::read(&self.config)? else {
            return Err(format!("there is no {}", self.config.display()));
        };
        let block = block_text(user, settings);

        let mut drop_in = String::new();
        if let Some((before, after)) = around_block(&main, user) {
            main = format!("{before}{block}{after}");
        } else if self.suits_a_drop_in(&main) {
            drop_in = block;
        } else if !block.is_empty() {
            if !main.ends_with('\n') {
                main.push('\n');
            }
            main += &block;
        }

        let steps_before = plan.step_count();
        plan.edit(&self.config, main, Rights::Invoker)?;
        plan.write_or_remove(&self.drop_in(user), drop_in, 0o644)?;
        if plan.step_count() == steps_before {
            return Ok(Block::Stays);
        }
        Ok(Block::Changes)
    }

    /// Whether the running sshd is older than the account's block, as after a reload that failed.
    pub fn is_behind(&self, user: &str, settings: &Settings) -> bool {
        let Some(started) = last_written(Path::new(settings.get("pidfile"))) else {
            return false;
        };
        let written = last_written(&self.drop_in(user)).or_else(|| last_written(&self.config));
        written.is_some_and(|written| written > started)
    }

    fn suits_a_drop_in(&self, main: &str) -> bool {
        let folder = self.config.with_file_name("sshd_config.d");
        let include = words(&format!("include {}/*.conf", folder.display()));
        let lines: Vec<_> = main.lines().map(words).collect();

        let has_match = lines
            .iter()
            .any(|line| line.first().is_some_and(|key| key == "match"));
        lines.contains(&include) && !has_match
    }

    fn drop_in(&self, user: &str) -> PathBuf {
        self.config
            .with_file_name(format!("sshd_config.d/zz-corvid-gate-{user}.conf"))
    }
}

fn block_text(user: &str, settings: &[String]) -> String {
    if settings.is_empty() {
        return String::new();
    }

    let mut block = format!("{MARK} begin {user}\nMatch User {user}\n");
    for line in settings {
        block += &format!("  {line}\n");
    }
    // Without `Match all`, whatever the admin adds below would be for this account only.
    block + &format!("Match all\n{MARK} end {user}\n")
}

/// The text before and after the account's block, if it has one here.
fn around_block<'a>(text: &'a str, user: &str) -> Option<(&'a str, &'a str)> {
    let (before, rest) = text.split_once(&format!("{MARK} begin {user}\n"))?;
    let (_, after) = rest.split_once(&format!("{MARK} end {user}\n"))?;
    Some((before, after))
}

fn words(line: &str) -> Vec<String> {
    line.to_lowercase()
        .split([' ', '\t', '='])
        .filter(|word| !word.is_empty())
        .map(String::from)
        .collect()
}
