//! Whose rights the gate works with.

use std::io;

use crate::core::policy::Step;
use crate::os::Account;

#[derive(Clone)]
pub struct Accounts {
    /// The account that the caller logged in to.
    pub login: Account,
    /// Set only in the root stage.
    root: Option<Account>,
}

impl Accounts {
    /// `root_for` names the login account, if this process is to be its root stage.
    pub fn find(root_for: Option<&str>) -> io::Result<Accounts> {
        let own = Account::current()?;
        let Some(name) = root_for else {
            return Ok(Accounts {
                login: own,
                root: None,
            });
        };

        if own.uid != 0 {
            return Err(io::Error::other(
                "--root-for is for the sudoers line, and this process is not root",
            ));
        }
        Ok(Accounts {
            login: Account::named(name)?,
            root: Some(own),
        })
    }

    pub fn is_root_stage(&self) -> bool {
        self.root.is_some()
    }

    /// Even in the root stage, only a command that has `sudo` before it runs as root.
    pub fn of_step(&self, step: &Step) -> &Account {
        match &self.root {
            Some(root) if step.prefix.sudo => root,
            _ => &self.login,
        }
    }

    /// The account whose files the gate may trust beside root's. The root stage trusts only
    /// root's, or the login account could write itself a role and become root.
    pub fn trusted_uid(&self) -> u32 {
        self.root.as_ref().unwrap_or(&self.login).uid
    }
}
