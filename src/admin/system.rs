//! A packaged install: the broker has an account of its own, systemd runs it, and root holds its passphrase.

use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use zeroize::Zeroizing;

use crate::core::wire::operator::Failure;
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

fn is_roots(home: &Home) -> bool {
    home.is_system && nix::unistd::geteuid().is_root()
}

pub fn is_managed(home: &Home) -> bool {
    home.is_system && Path::new("/run/systemd/system").exists()
}

pub fn passphrase(home: &Home) -> Result<Zeroizing<String>, Failure> {
    if is_roots(home) && variable(PASSPHRASE_FILE).is_none() && Path::new(CREDENTIAL).exists() {
        return run(
            &[
                "systemd-creds",
                "decrypt",
                "--name=passphrase",
                CREDENTIAL,
                "-",
            ],
            "",
        );
    }
    Ok(read_passphrase(PASSPHRASE_FILE, "Passphrase: ")?)
}

/// Seals a passphrase for systemd. It takes the old one's place only if `change` succeeds.
pub fn with_passphrase<T>(
    home: &Home,
    passphrase: &str,
    change: impl FnOnce() -> Result<T, Failure>,
) -> Result<T, Failure> {
    if !home.is_system {
        return change();
    }
    if !is_roots(home) {
        return Err("systemd holds this broker's passphrase, so run this with sudo".into());
    }
    // Not with the TPM, which the unit's PrivateDevices= hides in some releases of systemd.
    let draft = format!("{CREDENTIAL}.new");
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(Path::new(CREDENTIAL).with_file_name(""))?;
    run(
        &[
            "systemd-creds",
            "encrypt",
            "--with-key=host",
            "--name=passphrase",
            "-",
            &draft,
        ],
        passphrase,
    )?;
    let changed = change().inspect_err(|_| drop(fs::remove_file(&draft)))?;
    fs::rename(&draft, CREDENTIAL)?;
    Ok(changed)
}

/// `enable --now` or `stop`, for the service and its sockets.
pub fn systemctl(verb: &[&str]) -> Result<(), Failure> {
    run(&[&["systemctl"], verb, &UNITS].concat(), "").map(drop)
}

/// A broker that root starts runs as the broker's account, so that what it writes stays that account's.
pub fn as_broker(home: &Home, command: &mut Command) -> Result<(), Failure> {
    if is_roots(home) {
        let owner = fs::metadata(SYSTEM_STATE)?;
        command
            .uid(owner.uid())
            .gid(owner.gid())
            .env("HOME", SYSTEM_STATE);
    }
    Ok(())
}

/// Whoever typed the command, with or without sudo before it.
pub fn invoker() -> Result<Account, Failure> {
    let own = Account::current()?;
    Ok(env::var("SUDO_USER")
        .ok()
        .filter(|_| own.uid == 0)
        .map_or(Ok(own), |name| Account::named(&name))?)
}

pub fn as_invoker(command: &mut Command) -> Result<(), Failure> {
    let invoker = invoker()?;
    if invoker.uid != nix::unistd::geteuid().as_raw() {
        command
            .uid(invoker.uid)
            .gid(invoker.gid)
            .env("HOME", invoker.home);
    }
    Ok(())
}

fn run(words: &[&str], input: &str) -> Result<Zeroizing<String>, Failure> {
    let mut command = Command::new(words[0]);
    let child = command
        .args(&words[1..])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut child = child.map_err(|error| {
        format!(
            "cannot run {} ({error}): a packaged broker needs systemd 250 or later",
            words[0]
        )
    })?;
    child
        .stdin
        .take()
        .map(|mut stdin| stdin.write_all(input.as_bytes()))
        .transpose()?;
    let output = child.wait_with_output()?;
    if !output.status.success() {
        return Err(format!(
            "{} failed: {}",
            words[..2].join(" "),
            String::from_utf8_lossy(&output.stderr).trim()
        )
        .into());
    }
    Ok(String::from_utf8(output.stdout)?.into())
}
