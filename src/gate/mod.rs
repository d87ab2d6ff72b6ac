//! `corvid-gate`: the forced command. It judges each line again from its own role, logs it, confines it and runs it.

mod builtin;
mod call;
mod claim;
mod files;
mod hiding;
pub(crate) mod identity;
mod link;
mod oneshot;
mod operands;
mod output;
mod paths;
mod prepare;
mod process;
pub(crate) mod program;
mod put;
mod record;
mod resolve;
mod role_file;
mod root;
mod sandbox;
mod script;
mod settings;
pub(crate) mod signers;
mod stop;
pub(crate) mod temp;
mod tree;
pub(crate) mod trusted;
mod unseen;
mod watch;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use self::record::Record;
use self::role_file::RoleFile;
use crate::core::policy::{Bounds, Role, Step};
use crate::core::wire::Ending;
use crate::core::wire::link::OPEN;
use crate::os::{self, Account};

pub const USAGE: &str = "\
usage: corvid-gate --role FILE [--server SHA256:...] [--signers FILE] [--record FOLDER] [--landlock-abi N] [--root-for ACCOUNT]

It is a forced command. Put this before the login key in authorized_keys:
  restrict,command=\"/usr/bin/corvid-gate --role /etc/corvid-ssh/roles/NAME.toml\"

  --role FILE         what may run
  --server SHA256:... the fingerprint of this server's pinned host key
  --signers FILE      keys that may sign writes (default /etc/corvid-ssh/signers)
  --record FOLDER     the gate's own log (default ~/.local/state/corvid-gate)
  --landlock-abi N    use no Landlock ABI newer than N
  --root-for ACCOUNT  be the root stage for ACCOUNT; only for the sudoers line
";

/// What every call of this process shares.
pub(crate) struct Gate {
    options: Options,
    role: RoleFile,
    record: Record,
    /// The account that the caller logged in to.
    account: Account,
    /// Set in the root stage.
    root: Option<Account>,
    landlock_abi: u8,
    /// The caller's address and port, as sshd gave them.
    peer: String,
}

#[derive(Default)]
struct Options {
    role: PathBuf,
    server: Option<String>,
    signers: Option<PathBuf>,
    record: Option<PathBuf>,
    landlock_abi: Option<u8>,
    root_for: Option<String>,
}

/// Serves the connection that sshd forced to this program.
pub fn main(arguments: &[OsString]) -> ExitCode {
    let ending = Options::parse(arguments)
        .and_then(Gate::open)
        .map_or_else(Ending::not_started, Gate::serve);
    let _ = std::io::Write::write_all(
        &mut std::io::stderr(),
        ending.report("corvid-gate").as_bytes(),
    );
    ending.exit_code().into()
}

impl Gate {
    fn open(options: Options) -> Result<Gate, String> {
        os::prefer_as_oom_victim();
        let text = |error: std::io::Error| error.to_string();
        os::forbid_inspection()
            .and_then(|()| os::raise_file_limit())
            .map_err(text)?;
        let own = Account::current().map_err(text)?;
        let (account, root, connection) = match &options.root_for {
            None => (own, None, env::var("SSH_CONNECTION").ok()),
            Some(name) if own.uid == 0 => (
                Account::named(name).map_err(text)?,
                Some(own),
                root::claimed_connection(),
            ),
            Some(_) => {
                return Err(
                    "--root-for is for the sudoers line, and this process is not root".into(),
                );
            }
        };
        let record = match root {
            // The account's own record folder is no place for root to write.
            Some(_) => "/var/lib/corvid-gate".into(),
            None => options
                .record
                .clone()
                .unwrap_or_else(|| account.home.join(".local/state/corvid-gate")),
        };
        Ok(Gate {
            role: RoleFile::default(),
            record: Record::new(record),
            landlock_abi: os::landlock_abi().min(options.landlock_abi.unwrap_or(u8::MAX)),
            peer: connection.map_or("unknown".into(), |words| {
                words.split(' ').take(2).collect::<Vec<_>>().join(" ")
            }),
            options,
            account,
            root,
        })
    }

    fn serve(self) -> Ending {
        if self.root.is_some() {
            return link::serve(&self);
        }
        let command = env::var_os("SSH_ORIGINAL_COMMAND").unwrap_or_default();
        match command
            .to_str()
            .and_then(|command| command.strip_prefix(OPEN))
        {
            Some(request) if request.ends_with(" root") => root::hand_over(&self),
            Some(_) => link::serve(&self),
            None => oneshot::serve(&self, command),
        }
    }

    fn bounds<'r>(&self, role: &'r Role) -> Bounds<'r> {
        Bounds::resolve(role, |root| paths::resolve_root(&self.account, root))
    }

    fn account_for(&self, step: &Step) -> &Account {
        match &self.root {
            Some(root) if step.prefix.sudo => root,
            _ => &self.account,
        }
    }

    /// The account whose files the gate may trust beside root's. The root stage trusts only root's.
    fn trusted_uid(&self) -> u32 {
        self.root.as_ref().unwrap_or(&self.account).uid
    }
}

impl Options {
    fn parse(arguments: &[OsString]) -> Result<Options, String> {
        let mut options = Options::default();
        for pair in arguments.chunks(2) {
            let wrong = || {
                format!(
                    "`{}` is not an option with a valid value\n{USAGE}",
                    pair[0].display()
                )
            };
            let value = pair
                .get(1)
                .and_then(|value| value.to_str())
                .ok_or_else(wrong)?;
            match pair[0].to_str() {
                Some("--role") => options.role = value.into(),
                Some("--server") if identity::is_fingerprint(value) => {
                    options.server = Some(value.into())
                }
                Some("--signers") => options.signers = Some(value.into()),
                Some("--record") => options.record = Some(value.into()),
                Some("--landlock-abi") => {
                    options.landlock_abi = Some(value.parse().map_err(|_| wrong())?)
                }
                Some("--root-for") => options.root_for = Some(value.into()),
                _ => return Err(wrong()),
            }
        }
        if !options
            .signers
            .iter()
            .chain(&options.record)
            .chain([&options.role])
            .all(|path| path.is_absolute())
        {
            return Err(format!(
                "--role is required, and every path must be a full path\n{USAGE}"
            ));
        }
        Ok(options)
    }

    fn signers(&self) -> PathBuf {
        self.signers
            .clone()
            .unwrap_or_else(|| "/etc/corvid-ssh/signers".into())
    }
}
