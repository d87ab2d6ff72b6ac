//! Making the account, or checking that one that is there can serve. That one is never changed.

use std::env;
use std::path::Path;

use super::own_keys::OtherLogins;
use super::target::{GATE, MADE_HERE, Target};
use crate::install::plan::Plan;
use crate::install::programs::{self, output};
use crate::install::shell;
use crate::install::wanted::Setup;
use crate::os::Account;

#[rustfmt::skip]
const ADMIN_GROUPS: [&str; 3] = [
    "sudo",
    "wheel",
    "admin",
];

/// A new account joins those of these that exist, to read the logs.
#[rustfmt::skip]
const LOG_GROUPS: [&str; 2] = [
    "adm",
    "systemd-journal",
];

pub fn prepare(
    plan: &mut Plan,
    target: &Target,
    setup: &Setup,
    other_logins: OtherLogins,
) -> Result<(), String> {
    let Some(account) = &target.account else {
        return make(plan, target, setup);
    };

    check_existing(target, account, setup, other_logins)?;
    if let Some(note) = shell::start_up_note(account) {
        plan.note(note);
    }
    Ok(())
}

fn check_existing(
    target: &Target,
    account: &Account,
    setup: &Setup,
    other_logins: OtherLogins,
) -> Result<(), String> {
    let user = target.user;
    let listed = output(&["id", "-Gn", user])?;
    let groups: Vec<_> = listed.split_whitespace().map(String::from).collect();

    if account.uid == 0 {
        return Err(format!(
            "the account {user} is root: name an ordinary account, and give the role sudo templates"
        ));
    }
    if setup.forces_every_login
        && (other_logins == OtherLogins::Possible || is_admin(user, &groups))
    {
        return Err(format!(
            "the account {user} is an admin's or may have other keys, and forcing its password \
             login would shut them out: use a key, or another account"
        ));
    }
    if shell::refuses_logins(account) {
        return Err(format!(
            "the account {user} has no shell for sshd to start the gate with: \
             usermod -s /bin/sh {user}"
        ));
    }
    if target.settings.get("usepam") != "yes" && is_locked(user) {
        return Err(format!(
            "the account {user} is locked, so sshd refuses even a key: usermod -p '*' {user}"
        ));
    }
    target.settings.check_admits(user, &groups)
}

fn is_admin(user: &str, groups: &[String]) -> bool {
    env::var("SUDO_USER").is_ok_and(|invoker| invoker == user)
        || has_sudo_rule_beside_ours(user)
        || groups
            .iter()
            .any(|name| ADMIN_GROUPS.contains(&name.as_str()))
}

fn has_sudo_rule_beside_ours(user: &str) -> bool {
    let Ok(rules) = output(&["sudo", "-n", "-l", "-U", user]) else {
        return false;
    };
    rules
        .lines()
        .any(|rule| rule.trim_start().starts_with('(') && !rule.contains(GATE))
}

fn is_locked(user: &str) -> bool {
    let entry = output(&["getent", "shadow", user]);
    entry.is_ok_and(|entry| entry.starts_with(&format!("{user}:!")))
}

fn make(plan: &mut Plan, target: &Target, setup: &Setup) -> Result<(), String> {
    let user = target.user;
    if !programs::is_installed("useradd")? {
        return Err(format!(
            "there is no account {user}, and no useradd to make it: install that (on Alpine, \
             `apk add shadow`), or make the account yourself, and enrol again"
        ));
    }
    if setup.forces_every_login && setup.awaits_proof {
        return Err(format!(
            "there is no account {user}, and a new one would have no password to prove: run \
             `useradd -m -s /bin/sh {user}` and `passwd {user}` there, and enrol again"
        ));
    }

    let mut groups = vec![user.to_string()];
    for group in LOG_GROUPS {
        if programs::run(&["getent", "group", group]).is_ok() {
            groups.push(group.into());
        }
    }
    target.settings.check_admits(user, &groups)?;

    let log_groups = groups[1..].join(",");
    #[rustfmt::skip]
    let useradd = [
        "useradd", "-m", "-U",
        "-s", "/bin/sh",
        // With `!` for a password, sshd without PAM would refuse keys too.
        "-p", "*",
        "-G", &log_groups,
        "-c", MADE_HERE,
        user,
    ];
    plan.run(&useradd, Some(&userdel(user)?));

    if setup.forces_every_login {
        plan.note(format!("give the account its password: passwd {user}"));
    }
    Ok(())
}

/// It is forced, since the proof's login may still be closing.
fn userdel(user: &str) -> Result<[&str; 3], String> {
    let defaults = output(&["useradd", "-D"])?;
    let homes = defaults.lines().find_map(|line| line.strip_prefix("HOME="));

    // A folder that was there before is not ours to remove.
    if Path::new(homes.unwrap_or("/home")).join(user).exists() {
        return Ok(["userdel", "-f", user]);
    }
    Ok(["userdel", "-fr", user])
}
