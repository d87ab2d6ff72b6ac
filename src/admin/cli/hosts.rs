//! The command line of `host`, `credential` and `enrol`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::named::named;
use crate::core::policy::Class;
use crate::core::wire::operator::Safety;

#[derive(Subcommand)]
pub enum HostCommand {
    /// Add a host; it takes effect at once
    Add(AddArguments),
    /// Add the hosts of an ssh configuration, pinned from its known_hosts
    Import(ImportArguments),
    /// List the hosts
    List {
        #[arg(long)]
        json: bool,
    },
    /// Change a host; a new address, port or user detaches its credential
    Set(SetArguments),
    /// Remove a host and delete its secrets
    Remove { name: String },
    /// Print a host's login key, as one OpenSSH line
    Key { name: String },
    /// Connect, check the pin and log in; it runs no command
    Test { name: String },
    /// Replace a host's login key with a new one, with no moment at which calls fail
    Rotate {
        name: String,
        #[command(flatten)]
        route: Route,
    },
    /// Pin a host's new key; this detaches its credential
    Repin(RepinArguments),
}

#[derive(Args)]
pub struct AddArguments {
    pub name: String,
    /// USER@ADDRESS or USER@ADDRESS:PORT
    pub destination: String,
    #[command(flatten)]
    pub pin: PinArguments,
    #[command(flatten)]
    pub settings: SettingArguments,
    #[command(flatten)]
    pub credential: CredentialArguments,
}

#[derive(Args)]
pub struct ImportArguments {
    /// The hosts to take [default: all that it names]
    pub names: Vec<String>,
    /// [default: ~/.ssh/config]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Import each host's IdentityFile, in place of making it a new key
    #[arg(long, conflicts_with = "credential")]
    pub with_keys: bool,
    #[command(flatten)]
    pub settings: SettingArguments,
    #[command(flatten)]
    pub credential: CredentialArguments,
}

#[derive(Args)]
pub struct SetArguments {
    pub name: String,
    /// USER@ADDRESS or USER@ADDRESS:PORT
    #[arg(conflicts_with_all = ["address", "port", "user"])]
    pub destination: Option<String>,
    #[arg(long)]
    pub address: Option<String>,
    #[arg(long)]
    pub port: Option<u16>,
    #[arg(long)]
    pub user: Option<String>,
    /// Withdraw the host from this profile
    #[arg(long, value_name = "PROFILE")]
    pub no_agent: Vec<String>,
    /// Stop its calls and refuse new ones
    #[arg(long, conflicts_with = "enable")]
    pub disable: bool,
    #[arg(long)]
    pub enable: bool,
    #[command(flatten)]
    pub settings: SettingArguments,
    #[command(flatten)]
    pub credential: CredentialArguments,
}

#[derive(Args)]
pub struct RepinArguments {
    pub name: String,
    #[command(flatten)]
    pub pin: PinArguments,
    #[command(flatten)]
    pub credential: CredentialArguments,
}

#[derive(Args)]
pub struct EnrolArguments {
    /// Hosts' names, tag:TAG or all, joined by commas
    pub targets: String,
    #[command(flatten)]
    pub route: Route,
    /// Only say what would change
    #[arg(long)]
    pub dry_run: bool,
    /// Connect to nothing, and write what the Ansible role needs into this folder
    #[arg(long, value_name = "FOLDER", conflicts_with = "dry_run")]
    pub export: Option<PathBuf>,
}

#[derive(Args)]
pub struct Route {
    /// Your own login on the server: ADMIN@ADDRESS[:PORT] or an ssh alias, where %h is the host's
    /// address
    #[arg(long, value_name = "LOGIN", default_value = "%h")]
    pub via: String,
    /// Passed to ssh as -o
    #[arg(long, short = 'o', value_name = "KEY=VALUE")]
    pub ssh_option: Vec<String>,
    /// That login is the host's own account, and is set up with no sudo
    #[arg(long)]
    pub without_root: bool,
    /// The gate to send, for a server of another architecture [default: this release's]
    #[arg(long, value_name = "FILE")]
    pub gate: Option<PathBuf>,
}

#[derive(Args)]
pub struct PinArguments {
    /// The server's key: SHA256:... or its public key line. Without it, known_hosts is tried, and
    /// then you are asked
    #[arg(long, value_name = "KEY")]
    pub host_key: Option<String>,
    /// Take the key from this file, not from ~/.ssh/known_hosts
    #[arg(long, value_name = "FILE", conflicts_with = "host_key")]
    pub known_hosts: Option<PathBuf>,
}

#[derive(Args)]
pub struct SettingArguments {
    /// What may run there [default: inspect, or with --allow a new role named after the host]
    #[arg(long)]
    pub role: Option<String>,
    /// Grant the host to this agent profile
    #[arg(long, value_name = "PROFILE")]
    pub agent: Vec<String>,
    /// Another name that agents may use
    #[arg(long)]
    pub label: Option<String>,
    /// The host's tags, in place of any it has
    #[arg(long, value_delimiter = ',')]
    pub tag: Option<Vec<String>>,
    /// Which classes ask for approval [default: approve-writes]
    #[arg(long)]
    pub safety: Option<Safety>,
    /// It has no gate: only the broker judges, and nothing confines
    #[arg(long, conflicts_with = "gated")]
    pub plain: bool,
    /// Undo --plain
    #[arg(long)]
    pub gated: bool,
    /// Reach it through this other host; '' for directly
    #[arg(long, value_name = "HOST")]
    pub jump: Option<String>,
    /// Add a command to the host's role, such as 'tail -n {int} {read_path}'
    #[arg(long, value_name = "TEMPLATE")]
    pub allow: Vec<String>,
    /// The class of the --allow commands: read, write or admin
    #[arg(long, default_value = "read", value_parser = named::<Class>)]
    pub class: Class,
    /// Add a read root to the host's role
    #[arg(long, value_name = "FOLDER")]
    pub read: Vec<String>,
    /// Add a write root to the host's role
    #[arg(long, value_name = "FOLDER")]
    pub write: Vec<String>,
}

#[derive(Args)]
pub struct CredentialArguments {
    /// Import this private key; - reads it from standard input. The file is left alone
    #[arg(long, value_name = "FILE", group = "credential")]
    pub key_file: Option<PathBuf>,
    /// The variable that holds that key's passphrase
    #[arg(long, value_name = "VARIABLE", requires = "key_file")]
    pub key_passphrase_env: Option<String>,
    /// Log in with the password in this variable
    #[arg(long, value_name = "VARIABLE", group = "credential")]
    pub password_env: Option<String>,
    /// Log in with a password, typed at a prompt
    #[arg(long, group = "credential")]
    pub ask_password: bool,
    /// Make a new Ed25519 key in the vault, as `add` does by default
    #[arg(long, group = "credential")]
    pub generate_key: bool,
    /// Use a credential that was saved with `credential add`
    #[arg(long = "credential", value_name = "NAME", group = "credential")]
    pub shared: Option<String>,
    /// Attach the present credential to the new address, port, user or pin
    #[arg(long, group = "credential")]
    pub keep_credential: bool,
}

#[derive(Subcommand)]
pub enum CredentialCommand {
    /// Save a key or a password under a name; by default a new key
    Add {
        name: String,
        #[command(flatten)]
        credential: CredentialArguments,
    },
    /// List them, with each key's public line
    List,
    /// Delete one that no host uses
    Remove { name: String },
}
