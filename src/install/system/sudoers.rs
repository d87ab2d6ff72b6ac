//! The sudoers lines that let an account start the gate's root stage, and nothing else.

use std::path::Path;

use super::target::Target;
use crate::gate::temp::TempDir;
use crate::install::keys::roles_in;
use crate::install::plan::Plan;
use crate::install::programs;
use crate::install::role_file::RoleFile;
use crate::os::{Account, atomic};

pub enum Sudoers {
    NoLine,
    /// `visudo -c` passes without the account's lines, and so must pass with them.
    Sound,
    /// It fails already, so it can tell nothing about them.
    Faulty,
}

impl Sudoers {
    pub fn verify(&self) -> Result<(), String> {
        match self {
            Sudoers::Sound => check_all(),
            Sudoers::NoLine | Sudoers::Faulty => Ok(()),
        }
    }
}

/// Plans a line for each role in `keys` that has sudo templates. `new` is the role that is being
/// installed, and so is not in its place yet.
pub fn set(
    plan: &mut Plan,
    target: &Target,
    new: Option<&RoleFile>,
    keys: &str,
) -> Result<Sudoers, String> {
    let user = target.user;
    // sudo skips a file with a dot in its name.
    let path = Path::new("/etc/sudoers.d").join(format!("corvid-gate-{}", user.replace('.', "%")));

    // Every argument is fixed, so the account cannot give the root stage a role of its own.
    let mut text = String::new();
    for role in roles_in(keys) {
        if uses_sudo(target, new, role) {
            let command = target.forced_command(role);
            text += &format!("{user} ALL=(root) NOPASSWD: {command} --root-for {user}\n");
        }
    }

    if text.is_empty() {
        plan.remove(&path)?;
        return Ok(Sudoers::NoLine);
    }

    check_draft(&text)?;
    plan.write(&path, text, 0o440)?;
    match check_all() {
        Ok(()) => Ok(Sudoers::Sound),
        Err(_) => Ok(Sudoers::Faulty),
    }
}

fn uses_sudo(target: &Target, new: Option<&RoleFile>, name: &str) -> bool {
    if let Some(file) = new
        && file.role.name == name
    {
        return file.role.uses_sudo();
    }
    RoleFile::load(&target.places.role(name)).is_ok_and(|file| file.role.uses_sudo())
}

/// One bad file in sudoers.d can break sudo for everyone, so it is tried elsewhere first. sudo-rs
/// takes only a real file.
fn check_draft(text: &str) -> Result<(), String> {
    let root = Account::current().map_err(|error| error.to_string())?;
    let folder =
        TempDir::create(&root).ok_or("there is no room in /tmp to check the sudoers line")?;

    let draft = folder.path.join("sudoers");
    atomic::write(&draft, text.as_bytes(), 0o440).map_err(|error| error.to_string())?;
    programs::run(&["visudo", "-c", "-f", &draft.to_string_lossy()])
}

fn check_all() -> Result<(), String> {
    programs::run(&["visudo", "-c"])
}
