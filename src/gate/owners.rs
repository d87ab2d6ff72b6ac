//! Building the owners that every call of this process shares.

use std::io;
use std::path::PathBuf;

use super::accounts::Accounts;
use super::exec::Runner;
use super::landlock::Landlock;
use super::options::Options;
use super::state::{Claims, Log, Origin, StateFolder};
use super::trust::{Controls, RoleFile, Signers, Trust};
use crate::os;

pub struct Gate {
    pub options: Options,
    pub accounts: Accounts,
    pub landlock: Landlock,
    pub trust: Trust,
    pub claims: Claims,
    pub log: Log,
    pub runner: Runner,
}

impl Gate {
    pub fn open(options: Options) -> io::Result<Gate> {
        let accounts = Accounts::find(options.root_for.as_deref())?;
        let newest_abi = options.landlock_abi.unwrap_or(u8::MAX);
        let landlock = Landlock::from_number(os::landlock_abi().min(newest_abi));
        let folder = StateFolder::new(state_path(&options, &accounts));

        let signers = Signers::new(options.signers_file(), options.server.clone(), &accounts);
        let own_paths = vec![
            options.role.clone(),
            options.signers_file().into(),
            signers.identity_file().into(),
            folder.path().into(),
        ];
        let controls = Controls::new(own_paths, &accounts.login.home);
        let role_file = RoleFile::new(&options.role, accounts.trusted_uid(), controls.clone());
        let origin = Origin::find(&accounts, role_file.name());

        Ok(Gate {
            trust: Trust::new(role_file, signers, accounts.clone(), landlock),
            claims: Claims::new(folder.clone()),
            log: Log::new(folder.clone(), origin),
            runner: Runner::new(accounts.clone(), landlock, controls, folder),
            options,
            accounts,
            landlock,
        })
    }
}

fn state_path(options: &Options, accounts: &Accounts) -> PathBuf {
    // The account could put links in a folder of its own, so that is no place for root to write.
    if accounts.is_root_stage() {
        return "/var/lib/corvid-gate".into();
    }
    match &options.record {
        Some(folder) => folder.clone(),
        None => accounts.login.home.join(".local/state/corvid-gate"),
    }
}
