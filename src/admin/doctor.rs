//! `doctor`: whether an agent has any way around corvid-ssh, here or on a server, and whether it can work there.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::{AccessFlags, faccessat};

use super::broker::Broker;
use super::terminal::{self, say};
use super::{exposure, hosts, system};
use crate::core::line::visible;
use crate::core::wire::operator::{Failure, Finding, ProfileView, Request};
use crate::local::home::{Home, variable};
use crate::local::passphrase::PASSPHRASE_FILE;
use crate::os::Account;

pub fn run(home: &Home, targets: Option<&str>, json: bool) -> Result<(), Failure> {
    let broker = &mut Broker::reach(home)?;
    let mut sections = Vec::new();
    let mut add = |subject: String, findings: Vec<Finding>| {
        let shown = if json {
            Ok(())
        } else {
            show(&subject, &findings)
        };
        sections.push((subject, findings));
        shown
    };
    if targets.is_none() {
        let profiles: Vec<ProfileView> = broker.ask(&Request::AgentList)?;
        let in_use = profiles
            .into_iter()
            .filter(|profile| !profile.disabled && !profile.hosts.is_empty());
        for user in in_use.map(|profile| profile.user).collect::<BTreeSet<_>>() {
            add(
                format!("the agent's account {user}"),
                examine_account(home, &user)?,
            )?;
        }
    }
    for host in hosts::select(broker, targets)?
        .iter()
        .filter(|host| !host.disabled)
    {
        add(
            format!("host {}", host.info.name),
            broker.ask(&Request::HostExamine {
                name: host.info.name.clone(),
            })?,
        )?;
    }
    if json {
        terminal::json(
            &sections
                .iter()
                .cloned()
                .collect::<std::collections::BTreeMap<_, _>>(),
        )?;
    } else if sections.is_empty() {
        say(
            "there is nothing to check yet: corvid-admin host add NAME USER@ADDRESS --agent default",
        )?;
    }
    verdict(sections.iter().flat_map(|(_, findings)| findings))
}

fn show(subject: &str, findings: &[Finding]) -> Result<(), Failure> {
    say(visible(subject))?;
    for finding in findings {
        show_one(finding, "FAIL")?;
    }
    Ok(())
}

/// `label` marks it if it failed.
pub fn show_one(Finding { what, fix, .. }: &Finding, label: &str) -> Result<(), Failure> {
    match fix {
        None => say(format!("  ok    {}", visible(what))),
        Some(fix) => say(format!(
            "  {label}  {}\n        fix: {fix}",
            what.replace('\n', "\n        ")
        )),
    }
}

pub fn verdict<'a>(findings: impl Iterator<Item = &'a Finding>) -> Result<(), Failure> {
    match findings.filter(|finding| finding.fix.is_some()).count() {
        0 => Ok(()),
        count => Err(format!("checks that failed: {count}").into()),
    }
}

fn examine_account(home: &Home, user: &str) -> Result<Vec<Finding>, Failure> {
    let Ok(agent) = Account::named(user) else {
        return Ok(vec![Finding::failed(
            "it does not exist",
            "corvid-admin agent remove",
        )]);
    };
    let (own, operator) = (Account::current()?, system::invoker()?);
    let can_try = own.uid == 0 || own.uid == agent.uid;
    let may = |path: &Path, access: AccessFlags| match () {
        () if own.uid == agent.uid => {
            faccessat(AT_FDCWD, path, access, AtFlags::AT_EACCESS).is_ok()
        }
        () if own.uid == 0 => {
            agent.with_its_rights(|| faccessat(AT_FDCWD, path, access, AtFlags::AT_EACCESS).is_ok())
        }
        () => modes_allow(&agent, path, access.bits() as u32),
    };
    let apart = "give the agent an account of its own (docs/installing.md), or start it with `corvid-admin launch --`";
    let check = |things: &str, paths: Vec<PathBuf>, access, fix: &str| {
        let open: Vec<_> = exposure::unique(paths.into_iter())
            .into_iter()
            .filter(|path| may(path, access))
            .collect();
        let names = open
            .iter()
            .map(|path| path.to_string_lossy())
            .collect::<Vec<_>>()
            .join(", ");
        let fix = if agent.uid == operator.uid {
            apart
        } else {
            fix
        };
        Finding::of(
            open.is_empty(),
            format!("it cannot reach {things}"),
            format!("it can reach {things}: {names}"),
            fix,
        )
    };
    let homes = fs::read_dir("/home")
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let homes =
        exposure::unique(homes.chain([agent.home.clone(), operator.home.clone(), "/root".into()]));
    let sockets = [&agent, &operator]
        .into_iter()
        .flat_map(exposure::sockets)
        .collect();
    let secrets = variable(PASSPHRASE_FILE)
        .into_iter()
        .chain([
            home.vault(),
            exposure::runtime_folder(operator.uid)
                .join("credentials/corvid-broker.service/passphrase"),
        ])
        .collect();
    let mut found = vec![
        check(
            "other SSH keys",
            homes.iter().flat_map(|home| exposure::keys(home)).collect(),
            AccessFlags::R_OK,
            "remove them from that account, or chmod 600 them",
        ),
        check(
            "an ssh-agent or an open ssh connection",
            sockets,
            AccessFlags::W_OK,
            "end it, or chmod 600 its socket",
        ),
        check(
            "the passphrase file or the vault",
            secrets,
            AccessFlags::R_OK,
            "chmod go= that file",
        ),
        check(
            "Docker's socket, which is worth root",
            vec!["/run/docker.sock".into()],
            AccessFlags::W_OK,
            "take it out of the group docker",
        ),
    ];
    let no_sudo = format!(
        "remove its sudoers rules, and take it out of the groups sudo and wheel; or {apart}"
    );
    found.push(Finding::of(
        !has_sudo(&agent, &own),
        "it cannot use sudo",
        "it can use sudo",
        &no_sudo,
    ));
    if !can_try {
        if found[1].fix.is_none() && !says(&["pgrep", "-u", user, "-x", "ssh-agent"]).is_empty() {
            found[1] = Finding::failed("it runs an ssh-agent", "end that process");
        }
        found.push(Finding::passed(
            "(judged by the modes and groups that you can see: as root, doctor tries each as that account)",
        ));
    }
    Ok(found)
}

/// Whether the permission bits let an account reach a path, and then do what `bits` stand for.
fn modes_allow(account: &Account, path: &Path, bits: u32) -> bool {
    let allows = |path: &Path, bits: u32| {
        let Ok(found) = fs::metadata(path) else {
            return false;
        };
        let shift = if found.uid() == account.uid {
            6
        } else {
            3 * u32::from(account.is_in(found.gid()))
        };
        account.uid == 0 || (found.mode() >> shift) & bits == bits
    };
    allows(path, bits) && path.ancestors().skip(1).all(|folder| allows(folder, 1))
}

fn says(words: &[&str]) -> String {
    let output = Command::new(words[0])
        .args(&words[1..])
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .output();
    output
        .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
        .unwrap_or_default()
}

fn has_sudo(agent: &Account, own: &Account) -> bool {
    if own.uid == 0 && File::open("/etc/sudoers").is_ok() {
        return agent.uid == 0
            || says(&["sudo", "-n", "-l", "-U", &agent.name]).contains("may run");
    }
    says(&["id", "-Gn", &agent.name])
        .split_whitespace()
        .any(|group| ["root", "sudo", "wheel", "admin"].contains(&group))
        || (own.uid == agent.uid && says(&["sudo", "-n", "-l"]).contains("may run"))
}
