//! The installer's arguments, checked before anything is looked at or changed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::keys::{Key, KeyChanges};
use super::plan::Commit;
use super::role_file::{RoleFile, check_name};
use crate::gate::{identity, signers};

pub struct Wanted {
    pub action: Action,
    pub user: Option<String>,
    pub sshd_config: Option<PathBuf>,
    pub commit: Commit,
}

pub enum Action {
    Install(Box<Setup>),
    Uninstall,
}

/// What an install gives the account.
pub struct Setup {
    pub role_file: RoleFile,
    pub keys: KeyChanges,
    pub signers: Vec<Key>,
    /// The fingerprint of the host key that the broker pins.
    pub server: Option<String>,
    /// Every login of the account is to be forced, since it logs in with a password.
    pub forces_every_login: bool,
    pub awaits_proof: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Install,
    Uninstall,
}

/// The options one by one, before they are checked together.
#[derive(Default)]
struct Options {
    user: Option<String>,
    sshd_config: Option<PathBuf>,
    dry_run: bool,
    role_file: Option<RoleFile>,
    keys: KeyChanges,
    signers: Vec<Key>,
    server: Option<String>,
    password: bool,
    awaits_proof: bool,
}

impl Wanted {
    /// `arguments` start with `install` or `uninstall`.
    pub fn parse(arguments: &[OsString]) -> Result<Wanted, String> {
        let verb = if arguments[0] == "install" {
            Verb::Install
        } else {
            Verb::Uninstall
        };
        let mut options = Options::parse(verb, &arguments[1..])?;

        let user = options.user.take();
        let sshd_config = options.sshd_config.take();
        let commit = options.commit();
        let action = match verb {
            Verb::Install => Action::Install(Box::new(options.into_setup()?)),
            Verb::Uninstall => Action::Uninstall,
        };
        Ok(Wanted {
            action,
            user,
            sshd_config,
            commit,
        })
    }

    /// None for an uninstall.
    pub fn role_file(&self) -> Option<&RoleFile> {
        match &self.action {
            Action::Install(setup) => Some(&setup.role_file),
            Action::Uninstall => None,
        }
    }
}

impl Options {
    fn parse(verb: Verb, arguments: &[OsString]) -> Result<Options, String> {
        let mut options = Options::default();
        let mut words = arguments.iter().map(|word| word.to_string_lossy());

        while let Some(option) = words.next() {
            let mut value = || {
                words
                    .next()
                    .ok_or_else(|| format!("{option} needs a value"))
            };
            match (&*option, verb) {
                ("--user", _) => options.user = Some(check_name(&value()?)?),
                ("--sshd-config", _) => options.sshd_config = Some(PathBuf::from(&*value()?)),
                ("--dry-run", _) => options.dry_run = true,
                ("--role", Verb::Install) => {
                    options.role_file = Some(RoleFile::load(Path::new(&*value()?))?);
                }
                ("--key", Verb::Install) => options.keys.forced.push(value()?.parse()?),
                ("--retire", Verb::Install) => options.keys.retired.push(value()?.parse()?),
                ("--signer", Verb::Install) => options.signers.push(value()?.parse()?),
                ("--server", Verb::Install) => options.server = Some(value()?.into()),
                ("--await-proof", Verb::Install) => options.awaits_proof = true,
                ("--password", Verb::Install) => options.password = true,
                _ => return Err(format!("unknown option {option}: see corvid-gate --help")),
            }
        }
        Ok(options)
    }

    fn commit(&self) -> Commit {
        if self.dry_run {
            Commit::Never
        } else if self.awaits_proof {
            Commit::OnProof
        } else {
            Commit::AtOnce
        }
    }

    fn into_setup(self) -> Result<Setup, String> {
        let Some(role_file) = self.role_file else {
            return Err("name the role's file with --role".into());
        };

        for signer in &self.signers {
            if signers::parse_key(&signer.line).is_none() {
                return Err("a signer is an ssh-ed25519 key: give the line that \
                            `corvid-admin signer` prints"
                    .into());
            }
        }

        if let Some(server) = &self.server
            && !identity::is_fingerprint(server)
        {
            return Err(
                "--server takes the SHA256:... that `ssh-keygen -lf` prints for the host key"
                    .into(),
            );
        }

        Ok(Setup {
            role_file,
            keys: self.keys,
            signers: self.signers,
            server: self.server,
            forces_every_login: self.password,
            awaits_proof: self.awaits_proof,
        })
    }
}
