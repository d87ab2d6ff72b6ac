//! `corvid-gate install` and `uninstall`. None of this runs when the gate is a forced command.

mod daemon;
mod kernel;
mod keys;
mod own;
mod plan;
mod programs;
mod proof;
mod sshd;
mod system;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::signal::{SIGHUP, SIGINT, SIGTERM, SigSet};

use self::keys::Key;
use self::plan::Plan;
use crate::core::policy::{MAX_FILE, Role, Source};
use crate::gate::{identity, signers};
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

#[derive(Default)]
struct Wanted {
    user: Option<String>,
    /// None for an uninstall.
    role: Option<(Role, String)>,
    keys: Vec<Key>,
    retired: Vec<Key>,
    signers: Vec<Key>,
    server: Option<String>,
    password: bool,
    sshd_config: Option<PathBuf>,
    awaits_proof: bool,
    dry_run: bool,
}

/// Where the gate and its files go.
struct Places {
    gate: PathBuf,
    folder: PathBuf,
}

/// `arguments` start with `install` or `uninstall`.
pub fn main(arguments: &[OsString]) -> std::process::ExitCode {
    if let Err(error) = run(arguments[0] == "install", &arguments[1..]) {
        eprintln!("corvid-gate: {error}");
        return std::process::ExitCode::FAILURE;
    }
    std::process::ExitCode::SUCCESS
}

fn run(installs: bool, arguments: &[OsString]) -> Result<(), String> {
    let wanted = Wanted::parse(installs, arguments)?;
    let own = Account::current().map_err(|error| error.to_string())?;
    if let Some((role, _)) = &wanted.role {
        kernel::check(role, &own).map_err(|error| format!("{error}\nnothing was changed"))?;
    }

    // sshd and the gate both distrust files that a group can write.
    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    // A terminal that closes must not leave the changes half made.
    SigSet::from_iter([SIGHUP, SIGINT, SIGTERM])
        .thread_block()
        .map_err(|error| error.to_string())?;

    match &wanted.user {
        Some(user) if own.uid == 0 => system::run(&wanted, user),
        None if own.uid == 0 => Err("name the account with --user".into()),
        Some(user) if *user != own.name => Err(format!(
            "only root can set up the account {user}: run this with sudo"
        )),
        _ => own::run(&wanted, &own),
    }
}

impl Wanted {
    fn parse(installs: bool, arguments: &[OsString]) -> Result<Wanted, String> {
        let (mut wanted, mut words) = (
            Wanted::default(),
            arguments.iter().map(|word| word.to_string_lossy()),
        );
        while let Some(option) = words.next() {
            let mut value = || {
                words
                    .next()
                    .ok_or_else(|| format!("{option} needs a value"))
            };
            match (&*option, installs) {
                ("--user", _) => wanted.user = Some(check_name(&value()?)?),
                ("--sshd-config", _) => wanted.sshd_config = Some((*value()?).into()),
                ("--dry-run", _) => wanted.dry_run = true,
                ("--role", true) => wanted.role = Some(load_role(Path::new(&*value()?))?),
                ("--key", true) => wanted.keys.push(value()?.parse()?),
                ("--retire", true) => wanted.retired.push(value()?.parse()?),
                ("--signer", true) => wanted.signers.push(value()?.parse()?),
                ("--server", true) => wanted.server = Some(value()?.into()),
                ("--await-proof", true) => wanted.awaits_proof = true,
                ("--password", true) => wanted.password = true,
                _ => return Err(format!("unknown option {option}: see corvid-gate --help")),
            }
        }
        if installs && wanted.role.is_none() {
            return Err("name the role's file with --role".into());
        }
        if wanted
            .signers
            .iter()
            .any(|signer| signers::parse_key(&signer.line).is_none())
        {
            return Err(
                "a signer is an ssh-ed25519 key: give the line that `corvid-admin signer` prints"
                    .into(),
            );
        }
        if wanted
            .server
            .as_ref()
            .is_some_and(|server| !identity::is_fingerprint(server))
        {
            return Err(
                "--server takes the SHA256:... that `ssh-keygen -lf` prints for the host key"
                    .into(),
            );
        }
        Ok(wanted)
    }
}

/// Such a name means only itself in a path, in sshd's configuration and in sudoers.
fn check_name(name: &str) -> Result<String, String> {
    let is_plain = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    match is_plain
        && name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name != "ALL"
    {
        true => Ok(name.into()),
        false => Err(format!(
            "`{name}` cannot be used as a name here: use letters, digits, . _ and -"
        )),
    }
}

fn load_role(path: &Path) -> Result<(Role, String), String> {
    let is_usable =
        fs::metadata(path).is_ok_and(|found| found.is_file() && found.len() <= MAX_FILE);
    let text = if is_usable { plan::read(path)? } else { None };
    let text = text.ok_or_else(|| {
        format!(
            "{} is not a plain file of at most {MAX_FILE} bytes",
            path.display()
        )
    })?;
    let name = check_name(&path.file_stem().unwrap_or_default().to_string_lossy())?;
    Ok((
        Role::parse(&name, Source::new(&path.to_string_lossy(), &text))
            .map_err(|error| error.to_string())?,
        text,
    ))
}

impl Places {
    fn role(&self, name: &str) -> PathBuf {
        self.folder.join(format!("roles/{name}.toml"))
    }

    fn signers(&self) -> PathBuf {
        self.folder.join("signers")
    }

    fn identity(&self) -> PathBuf {
        self.folder.join(identity::FILE_NAME)
    }

    /// This program, the role, the signers and the server's identity. A role that holds a secret is for its owner alone,
    /// and for `group`.
    fn add_files(
        &self,
        plan: &mut Plan,
        wanted: &Wanted,
        group: Option<&str>,
    ) -> Result<(), String> {
        let Some((role, text)) = &wanted.role else {
            return Ok(());
        };
        let program = fs::read("/proc/self/exe")
            .map_err(|error| format!("cannot read this program: {error}"))?;
        plan.write(&self.gate, program, 0o755)?;

        let role_file = self.role(&role.name);
        match group {
            _ if !role.holds_a_secret() => plan.write(&role_file, text.clone(), 0o644)?,
            Some(group) => plan.write_for_group(&role_file, text.clone(), group)?,
            None => plan.write(&role_file, text.clone(), 0o600)?,
        };

        let before = plan::read(&self.signers())?.unwrap_or_default();
        let new = wanted
            .signers
            .iter()
            .filter(|signer| !before.lines().any(|line| signer.is_in(line)));
        let lines: Vec<_> = before
            .lines()
            .chain(new.map(|signer| signer.line.as_str()))
            .collect();
        if lines.len() > before.lines().count() {
            plan.write(&self.signers(), lines.join("\n") + "\n", 0o644)?;
        }

        // Two hosts on one server may pin different keys of it.
        let known = plan::read(&self.identity())?.unwrap_or_default();
        if let Some(server) = &wanted.server
            && !known.contains(server)
        {
            let lines: Vec<_> = known.lines().chain([server.as_str()]).collect();
            plan.write(&self.identity(), lines.join("\n") + "\n", 0o644)?;
        }
        Ok(())
    }
}
