//! An install as root: plan, make the changes, verify them, and only then give them to sshd.
//!
//! The account's keys file is the whole state: sshd's block and the sudoers lines follow from it.

mod account;
mod keys_file;
mod own_keys;
mod sudoers;
mod target;

use std::env;

use self::sudoers::Sudoers;
use self::target::Target;
use super::files;
use super::plan::Plan;
use super::sshd::{self, Block, Daemon, Settings, Sshd};
use super::wanted::{Action, Wanted};
use crate::gate::trusted;

/// What must hold once a plan's files are in place.
struct Expected<'a> {
    wanted: &'a Wanted,
    target: Target<'a>,
    sshd: Sshd,
    /// What the account's block is to set.
    block: Vec<String>,
    /// sshd's settings for root and for whoever ran sudo, which must not change.
    admins: Vec<(String, Settings)>,
    sudoers: Sudoers,
    reload: Reload,
}

#[derive(Clone, Copy, PartialEq)]
enum Reload {
    Needed,
    NotNeeded,
}

/// sshd and sudo accept the new files, and they shut no admin out. Only `verify` makes one.
struct Verified<'a>(&'a Target<'a>);

pub fn run(wanted: &Wanted, user: &str) -> Result<(), String> {
    let (plan, expected) =
        work_out(wanted, user).map_err(|error| format!("{error}\nnothing was changed"))?;

    let mut given_to_sshd = None;
    let result = plan.carry_out(wanted.commit, || {
        let verified = expected.verify()?;
        if expected.reload == Reload::Needed {
            given_to_sshd.insert(verified).reload_sshd()?;
        }
        Ok(())
    });

    // The running sshd must forget a block that has been taken back.
    if let Err(error) = &result
        && let Some(verified) = given_to_sshd
        && let Err(again) = verified.reload_sshd()
    {
        return Err(format!("{error}\n{again}"));
    }
    result
}

/// Changes nothing.
fn work_out<'a>(wanted: &'a Wanted, user: &'a str) -> Result<(Plan, Expected<'a>), String> {
    if let Action::Install(_) = wanted.action {
        sshd::check_is_openssh()?;
    }
    let sshd = Sshd::new(wanted.sshd_config.as_deref());
    sshd.check()
        .map_err(|error| format!("{error}\nmend sshd's configuration first"))?;

    let target = Target::find(user, &sshd)?;
    let mut plan = Plan::default();

    let before = files::read(&target.keys_file())?.unwrap_or_default();
    let keys = match &wanted.action {
        Action::Install(setup) => keys_file::add(&mut plan, &target, setup, &before)?,
        Action::Uninstall => {
            keys_file::remove(&mut plan, &target, &before)?;
            String::new()
        }
    };

    let sudoers = sudoers::set(&mut plan, &target, wanted.role_file(), &keys)?;
    let block = keys_file::sshd_block(&target, &keys);
    plan.write_or_remove(&target.keys_file(), keys, 0o644)?;
    let reload = set_block(&mut plan, &sshd, &target, &block)?;

    let admins = settings_of_admins(&sshd, user)?;
    let expected = Expected {
        wanted,
        target,
        sshd,
        block,
        admins,
        sudoers,
        reload,
    };
    Ok((plan, expected))
}

fn set_block(
    plan: &mut Plan,
    sshd: &Sshd,
    target: &Target,
    block: &[String],
) -> Result<Reload, String> {
    if sshd.set(plan, target.user, block)? == Block::Stays
        && (block.is_empty() || !sshd.is_behind(target.user, &target.settings))
    {
        return Ok(Reload::NotNeeded);
    }

    if let Daemon::Absent = Daemon::find(&target.settings)? {
        plan.note("no listening sshd was found: if one is running, reload it");
    }
    Ok(Reload::Needed)
}

fn settings_of_admins(sshd: &Sshd, user: &str) -> Result<Vec<(String, Settings)>, String> {
    let invoker = env::var("SUDO_USER").unwrap_or("root".into());

    let mut admins = Vec::new();
    for admin in ["root".into(), invoker] {
        if admin != user {
            let settings = sshd.settings(&admin)?;
            admins.push((admin, settings));
        }
    }
    Ok(admins)
}

impl Expected<'_> {
    /// Asks sshd and sudo what they make of the new files, before sshd is given them.
    fn verify(&self) -> Result<Verified<'_>, String> {
        self.sshd.check()?;
        self.sudoers.verify()?;

        // The gate refuses a role that others could have written, so it is read as the gate will.
        if let Some(file) = self.wanted.role_file() {
            trusted::read(&self.target.places.role(&file.role.name), 0)?;
        }

        self.check_admins_are_untouched()?;
        self.check_block_is_in_force()?;
        Ok(Verified(&self.target))
    }

    fn check_admins_are_untouched(&self) -> Result<(), String> {
        for (admin, before) in &self.admins {
            if self.sshd.settings(admin)? != *before {
                return Err(format!(
                    "the change would alter how {admin} logs in: see the Match blocks of \
                     sshd_config"
                ));
            }
        }
        Ok(())
    }

    fn check_block_is_in_force(&self) -> Result<(), String> {
        let user = self.target.user;
        let now = self.sshd.settings(user)?;

        for (key, value) in self.block.iter().filter_map(|line| line.split_once(' ')) {
            if now.get(key) != value {
                return Err(format!(
                    "an earlier Match block of sshd_config sets {key} for {user}: exclude the \
                     account there"
                ));
            }
        }
        Ok(())
    }
}

impl Verified<'_> {
    fn reload_sshd(&self) -> Result<(), String> {
        Daemon::find(&self.0.settings)?.reload()
    }
}
