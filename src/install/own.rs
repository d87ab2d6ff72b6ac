//! An install without root: everything in the account's own home folder.

use std::fs;

use super::plan::{self, Plan};
use super::{Places, Wanted, keys};
use crate::gate::trusted;
use crate::os::Account;

pub fn run(wanted: &Wanted, account: &Account) -> Result<(), String> {
    if wanted.password {
        return Err(
            "only root can force a password login: run this with sudo, or use a key".into(),
        );
    }
    let (folder, keys_file) = (
        account.home.join(".local/share/corvid-gate"),
        account.home.join(".ssh/authorized_keys"),
    );
    let (places, mut plan) = (
        Places {
            gate: folder.join("corvid-gate"),
            folder,
        },
        Plan::default(),
    );
    let (gate, before) = (
        places.gate.to_string_lossy(),
        plan::read(&keys_file)?.unwrap_or_default(),
    );
    let Some((role, _)) = &wanted.role else {
        let others = before
            .split_inclusive('\n')
            .filter(|line| !line.contains(&format!("command=\"{gate} ")));
        plan.edit(&keys_file, others.collect(), None)?;
        let roles = fs::read_dir(places.folder.join("roles"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        for path in roles.chain([places.signers(), places.identity(), places.gate.clone()]) {
            plan.keep(&path, String::new(), 0)?;
        }
        return plan.carry_out(wanted, || Ok(()));
    };
    if crate::core::line::quote(&gate) != gate {
        return Err(format!(
            "{gate} would need quoting in authorized_keys: install as root"
        ));
    }
    let role_file = places.role(&role.name);
    let command = format!(
        "{gate} --role {} --signers {}",
        role_file.display(),
        places.signers().display()
    );
    plan.notes
        .extend(keys::check_unshared(&keys_file, &before, wanted)?);
    keys::check_retired(&before, wanted)?;
    places.add_files(&mut plan, wanted, None)?;
    plan.edit(
        &keys_file,
        keys::updated(&before, wanted, Some(&command)),
        None,
    )?;
    plan.notes.push(
        "without root this is weaker: the account owns the gate, the role, the signers and the forced command, so any \
         unconfined program of its own can change them"
            .into(),
    );
    plan.notes.extend(
        role.uses_sudo()
            .then(|| "the role's sudo commands will not run without an install as root".into()),
    );
    plan.notes.extend(super::system::shell_note(account));
    plan.carry_out(wanted, || trusted::read(&role_file, account.uid).map(drop))
}
