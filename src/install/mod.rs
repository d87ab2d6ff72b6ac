//! `corvid-gate install` and `uninstall`. None of this runs when the gate is a forced command.
//!
//! `wanted` reads the arguments, `system` (as root) or `own` (without) turns them into a `plan`,
//! and only the plan changes anything.

mod files;
mod kernel;
mod keys;
mod own;
mod places;
mod plan;
mod programs;
mod proof;
mod role_file;
mod shell;
mod sshd;
mod step;
mod system;
mod wanted;

use std::ffi::OsString;
use std::process::ExitCode;

use nix::sys::signal::{SIGHUP, SIGINT, SIGTERM, SigSet};
use nix::sys::stat::{Mode, umask};

use self::wanted::{Action, Wanted};
use crate::os::Account;

pub const USAGE: &str = "\
       corvid-gate install --role FILE [--user NAME] [--key LINE] [--password] [--signer LINE] [OPTIONS]
       corvid-gate uninstall [--user NAME] [--dry-run]

install sets an account up for the gate, and can be run again. Without root, it sets up your own.

  --user NAME         the account; it is made if it is missing
  --key LINE          a login key to force to the gate, from `corvid-admin host key`
  --password          force every login of the account, for one that uses a password
  --signer LINE       the key that may sign writes, from `corvid-admin signer`
  --server SHA256:... the fingerprint of the host key that the broker pins for this server
  --retire LINE       a login key to remove
  --sshd-config FILE  sshd's configuration (default /etc/ssh/sshd_config)
  --await-proof       keep the changes only if the line `keep` then comes on standard input
  --dry-run           only say what would change
";

/// `arguments` start with `install` or `uninstall`.
pub fn main(arguments: &[OsString]) -> ExitCode {
    if let Err(error) = run(arguments) {
        eprintln!("corvid-gate: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(arguments: &[OsString]) -> Result<(), String> {
    let wanted = Wanted::parse(arguments)?;
    let invoker = Account::current().map_err(|error| error.to_string())?;

    if let Action::Install(setup) = &wanted.action {
        kernel::check(&setup.role_file.role, &invoker)
            .map_err(|error| format!("{error}\nnothing was changed"))?;
    }

    // sshd and the gate both distrust files that a group can write.
    umask(Mode::from_bits_truncate(0o022));
    // A terminal that closes must not leave the changes half made.
    SigSet::from_iter([SIGHUP, SIGINT, SIGTERM])
        .thread_block()
        .map_err(|error| error.to_string())?;

    if invoker.uid == 0 {
        let Some(user) = &wanted.user else {
            return Err("name the account with --user".into());
        };
        return system::run(&wanted, user);
    }

    if let Some(user) = &wanted.user
        && *user != invoker.name
    {
        return Err(format!(
            "only root can set up the account {user}: run this with sudo"
        ));
    }
    own::run(&wanted, &invoker)
}
