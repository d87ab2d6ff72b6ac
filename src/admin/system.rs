//! A packaged install: the broker has an account of its own, systemd runs it, and root holds its
//! passphrase.

use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use nix::unistd::geteuid;
use zeroize::Zeroizing;

use super::error::Error;
use crate::local::home::{Home, SYSTEM_STATE, variable};
use crate::local::passphrase::{PASSPHRASE_FILE, read_passphrase};
use crate::os::Account;

/// The unit names it too.
const CREDENTIAL: &str = "/etc/credstore.encrypted/corvid-broker.passphrase";
const UNITS: [&str; 3] = [
    "corvid-broker.socket",
    "corvid-broker-operator.socket",
    "corvid-broker.service",
];

pub fn is_managed(home: &Home) -> bool {
    home.is_system && Path::new("/run/systemd/system").exists()
}

pub fn passphrase(home: &Home) -> Result<Zeroizing<String>, Error> {
    if is_root_of_package(home)
        && variable(PASSPHRASE_FILE).is_none()
        && Path::new(CREDENTIAL).exists()
    {
        let arguments = ["--name=passphrase", CREDENTIAL, "-"];
        return run("systemd-creds", "decrypt", &arguments, "");
    }
    Ok(read_passphrase(PASSPHRASE_FILE, "Passphrase: ")?)
}

/// Seals a passphrase for systemd. It takes the old one's place only if `change` succeeds.
pub fn with_passphrase<T>(
    home: &Home,
    passphrase: &str,
    change: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    if !home.is_system {
        return change();
    }
    if !is_root_of_package(home) {
        return Err("systemd holds this broker's passphrase, so run this with sudo".into());
    }

    let draft = format!("{CREDENTIAL}.new");
    seal_passphrase(passphrase, &draft)?;

    let changed = change();
    if changed.is_ok() {
        fs::rename(&draft, CREDENTIAL)?;
    } else {
        let _ = fs::remove_file(&draft);
    }
    changed
}

fn seal_passphrase(passphrase: &str, file: &str) -> Result<(), Error> {
    let folder = Path::new(file).with_file_name("");
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;

    // Not with the TPM, which the unit's PrivateDevices= hides in some releases of systemd.
    let arguments = ["--with-key=host", "--name=passphrase", "-", file];
    run("systemd-creds", "encrypt", &arguments, passphrase)?;
    Ok(())
}

/// Starts the service and its sockets, now and at each boot.
pub fn enable_units() -> Result<(), Error> {
    let arguments = [&["--now"], &UNITS[..]].concat();
    run("systemctl", "enable", &arguments, "")?;
    Ok(())
}

/// The sockets stop too, or the next call would start the service again.
pub fn stop_units() -> Result<(), Error> {
    run("systemctl", "stop", &UNITS, "")?;
    Ok(())
}

/// A broker that root starts runs as the broker's account, so that what it writes stays that
/// account's.
pub fn switch_to_broker_account(home: &Home, command: &mut Command) -> Result<(), Error> {
    if is_root_of_package(home) {
        let owner = fs::metadata(SYSTEM_STATE)?;
        command.uid(owner.uid());
        command.gid(owner.gid());
        command.env("HOME", SYSTEM_STATE);
    }
    Ok(())
}

pub fn switch_to_invoker(command: &mut Command) -> Result<(), Error> {
    let invoker = invoker()?;
    if !runs_as(&invoker) {
        command.uid(invoker.uid);
        command.gid(invoker.gid);
        command.env("HOME", invoker.home);
    }
    Ok(())
}

/// Whoever typed the command, with or without sudo before it.
pub fn invoker() -> Result<Account, Error> {
    let own = Account::current()?;

    // Any account can set the variable, so only root's is believed.
    if own.uid == 0
        && let Ok(name) = env::var("SUDO_USER")
    {
        return Ok(Account::named(&name)?);
    }
    Ok(own)
}

pub fn runs_as(account: &Account) -> bool {
    account.uid == geteuid().as_raw()
}

fn is_root_of_package(home: &Home) -> bool {
    home.is_system && geteuid().is_root()
}

/// What one of systemd's programs prints. A passphrase goes through `input`, since any account can
/// read arguments.
fn run(
    program: &str,
    verb: &str,
    arguments: &[&str],
    input: &str,
) -> Result<Zeroizing<String>, Error> {
    let mut child = Command::new(program)
        .arg(verb)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| {
            format!("cannot run {program} ({error}): a packaged broker needs systemd 250 or later")
        })?;

    if let Some(mut stdin) = child.stdin.take() {
        stdin.write_all(input.as_bytes())?;
    }

    let output = child.wait_with_output()?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{program} {verb} failed: {}", said.trim()).into());
    }
    Ok(String::from_utf8(output.stdout)?.into())
}
