//! An install without root: everything in the account's own home folder.

use std::path::PathBuf;

use super::places::{Places, SecretReaders};
use super::plan::{Commit, Plan};
use super::step::Rights;
use super::wanted::{Action, Setup, Wanted};
use super::{files, shell};
use crate::core::line::quote;
use crate::gate::trusted;
use crate::os::Account;

struct Home<'a> {
    account: &'a Account,
    places: Places,
    keys_file: PathBuf,
}

pub fn run(wanted: &Wanted, account: &Account) -> Result<(), String> {
    let folder = account.home.join(".local/share/corvid-gate");
    let home = Home {
        account,
        places: Places {
            gate: folder.join("corvid-gate"),
            folder,
        },
        keys_file: account.home.join(".ssh/authorized_keys"),
    };

    match &wanted.action {
        Action::Install(setup) => install(&home, setup, wanted.commit),
        Action::Uninstall => uninstall(&home, wanted.commit),
    }
}

fn install(home: &Home, setup: &Setup, commit: Commit) -> Result<(), String> {
    if setup.forces_every_login {
        return Err(
            "only root can force a password login: run this with sudo, or use a key".into(),
        );
    }

    let before = files::read(&home.keys_file)?.unwrap_or_default();
    let role = &setup.role_file.role;
    let command = forced_command(&home.places, &role.name)?;
    setup.keys.check_unshared(&home.keys_file, &before)?;
    setup.keys.check_retired_are_in(&before)?;

    let mut plan = Plan::default();
    home.places
        .add_files(&mut plan, setup, SecretReaders::Owner)?;
    let after = setup.keys.applied(&before, &command);
    plan.edit(&home.keys_file, after, Rights::Invoker)?;

    if let Some(note) = setup.keys.note_on_retired(&home.keys_file, &before) {
        plan.note(note);
    }
    plan.note(
        "without root this is weaker: the account owns the gate, the role, the signers and the \
         forced command, so any unconfined program of its own can change them",
    );
    if role.uses_sudo() {
        plan.note("the role's sudo commands will not run without an install as root");
    }
    if let Some(note) = shell::start_up_note(home.account) {
        plan.note(note);
    }

    plan.carry_out(commit, || {
        // The gate refuses a role that others could have written, so it is read as the gate will.
        trusted::read(&home.places.role(&role.name), home.account.uid)?;
        Ok(())
    })
}

/// sshd hands the command to a shell, and the home folder's name is a part of it.
fn forced_command(places: &Places, role: &str) -> Result<String, String> {
    let gate = places.gate.to_string_lossy();
    if quote(&gate) != gate {
        return Err(format!(
            "{gate} would need quoting in authorized_keys: install as root"
        ));
    }
    Ok(format!(
        "{gate} --role {} --signers {}",
        places.role(role).display(),
        places.signers().display()
    ))
}

fn uninstall(home: &Home, commit: Commit) -> Result<(), String> {
    let Home {
        places, keys_file, ..
    } = home;
    let mut plan = Plan::default();

    let before = files::read(keys_file)?.unwrap_or_default();
    let ours = format!("command=\"{} ", places.gate.display());
    let others = before
        .split_inclusive('\n')
        .filter(|line| !line.contains(&ours));
    plan.edit(keys_file, others.collect(), Rights::Invoker)?;

    for role in files::paths_in(&places.roles()) {
        plan.remove(&role)?;
    }
    plan.remove(&places.signers())?;
    plan.remove(&places.identity())?;
    plan.remove(&places.gate)?;

    plan.carry_out(commit, || Ok(()))
}
