//! A new vault, and the first files of its policy.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use super::config::Files;
use super::config::edits::DEFAULT_ROLE;
use super::vault::{self, Contents, Keys};
use crate::core::wire::operator::Failure;
use crate::core::wire::session::Kdf;
use crate::local::home::Home;
use crate::os::atomic;

const FIRST_ROLE: &str = include_str!("../../policy/roles/inspect.toml");

/// The account `user` gets the profile "default", with no hosts.
pub fn create(home: &Home, passphrase: &str, user: &str) -> Result<(), Failure> {
    let path = home.vault();
    if path.exists() {
        return Err(format!("{} exists already, and was left as it is", path.display()).into());
    }

    make_folder(&home.sockets, 0o755)?;
    make_folder(&home.config.join("roles"), 0o755)?;
    make_folder(&home.state, 0o700)?;

    let user = toml_edit::value(user);
    let config = format!(
        "# Hosts and agent profiles. An edit takes effect with `corvid-admin apply`.\n\
         \n\
         [agents.default]\n\
         user = {user}\n\
         hosts = []\n"
    );
    write_if_absent(&home.config_file(), &config)?;
    write_if_absent(&home.role_file(DEFAULT_ROLE), FIRST_ROLE)?;

    let kdf = Kdf::fresh();
    let keys = Keys::new(kdf.clone(), kdf.master(passphrase)?)?;
    let roles = [(DEFAULT_ROLE.into(), FIRST_ROLE.into())].into();
    let contents = Contents::new(&keys, Files { config, roles })?;
    Ok(vault::save(&path, &keys, &contents)?)
}

fn make_folder(folder: &Path, mode: u32) -> Result<(), String> {
    let made = DirBuilder::new().recursive(true).mode(mode).create(folder);
    made.map_err(|error| format!("cannot make {}: {error}", folder.display()))
}

fn write_if_absent(path: &Path, text: &str) -> Result<(), Failure> {
    if !path.exists() {
        atomic::write(path, text.as_bytes(), 0o644)?;
    }
    Ok(())
}
