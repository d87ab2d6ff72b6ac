//! The account's keys file under /etc, and the files and settings that follow from it.

use super::target::{GATE, Target};
use super::{account, own_keys};
use crate::core::policy::Role;
use crate::install::files;
use crate::install::keys::roles_in;
use crate::install::places::SecretReaders;
use crate::install::plan::Plan;
use crate::install::wanted::Setup;

/// A comment in the keys file, followed by the command that every login is forced to.
const EVERY_LOGIN: &str = "# every login: ";

/// What `restrict` does for a key, for a login that has no line of its own.
#[rustfmt::skip]
const RESTRICTIONS: [&str; 4] = [
    "DisableForwarding yes",
    "PermitTTY no",
    "PermitUserRC no",
    "PermitTunnel no",
];

/// Plans the account and the gate's files, and gives the keys file as it is to be.
pub fn add(
    plan: &mut Plan,
    target: &Target,
    setup: &Setup,
    before: &str,
) -> Result<String, String> {
    let role = &setup.role_file.role;

    let own = own_keys::retire(plan, target, &setup.keys)?;
    setup
        .keys
        .check_retired_are_in(&format!("{before}\n{}", own.text))?;
    account::prepare(plan, target, setup, own.other_logins)?;

    check_secret_is_unshared(target, role)?;
    let group = match &target.account {
        Some(account) => account.gid.to_string(),
        None => target.user.into(),
    };
    target
        .places
        .add_files(plan, setup, SecretReaders::OwnerAndGroup(group))?;

    let command = target.forced_command(&role.name);
    let mut after = setup.keys.applied(before, &command);
    if setup.forces_every_login {
        let lines = after.split_inclusive('\n');
        let others: String = lines
            .filter(|line| !line.starts_with(EVERY_LOGIN))
            .collect();
        after = format!("{EVERY_LOGIN}{command}\n{others}");
    }

    // sshd's ForceCommand overrides a key's own command, so a second role would never be used.
    if after.contains(EVERY_LOGIN) && roles_in(&after).len() > 1 {
        let user = target.user;
        return Err(format!(
            "a password login forces one role on all of {user}: use another account, or end that \
             login with `corvid-gate uninstall --user {user}`"
        ));
    }
    if after.is_empty() {
        return Err("give the login key with --key, or use --password".into());
    }
    Ok(after)
}

/// Only one account can read a role that holds a secret, so writing it must not shut another out.
fn check_secret_is_unshared(target: &Target, role: &Role) -> Result<(), String> {
    if role.holds_a_secret() && roles_in(&target.keys_of_others()?).contains(role.name.as_str()) {
        return Err(format!(
            "the role {} has a secret in `env`, and another account here has that role too: move \
             the secret to a file on the server, and name it under `credentials`",
            role.name
        ));
    }
    Ok(())
}

/// Plans the removal of the roles that no other account has. The account and its record stay.
pub fn remove(plan: &mut Plan, target: &Target, before: &str) -> Result<(), String> {
    let Target { user, places, .. } = target;

    if before.contains(EVERY_LOGIN) && target.account.is_some() {
        // It is not unlocked again on a failure, since it may have been locked before.
        plan.run(&["usermod", "-L", user], None);
        plan.note(format!(
            "its password would now give a shell, so it is locked; to undo that: usermod -U {user}"
        ));
    }

    let others = target.keys_of_others()?;
    let unused: Vec<_> = roles_in(before)
        .difference(&roles_in(&others))
        .map(|role| places.role(role))
        .collect();
    for path in &unused {
        plan.remove(path)?;
    }

    let installed = files::paths_in(&places.roles());
    if !unused.is_empty() && installed.iter().all(|path| unused.contains(path)) {
        plan.remove(&places.signers())?;
        plan.remove(&places.identity())?;
    }

    plan.note(format!(
        "the account, the gate's record in its home folder, and {GATE} are left as they are"
    ));
    Ok(())
}

/// The settings of the account's `Match` block, given its keys file.
pub fn sshd_block(target: &Target, keys: &str) -> Vec<String> {
    if keys.is_empty() {
        return Vec::new();
    }

    let mut keys_files = format!("AuthorizedKeysFile {}", target.keys_file().display());
    for name in target.own_keys_files() {
        keys_files += &format!(" {name}");
    }

    let mut block = vec![keys_files];
    if let Some(command) = keys.lines().find_map(|line| line.strip_prefix(EVERY_LOGIN)) {
        block.push(format!("ForceCommand {command}"));
        block.extend(RESTRICTIONS.map(String::from));
    }
    block
}
