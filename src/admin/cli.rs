//! The command line.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::core::policy::{Class, parse_duration};
use crate::core::wire::CallId;
use crate::core::wire::operator::Safety;

/// Sets up and controls corvid-ssh.
///
/// Most commands ask for the vault's passphrase. In a script, name a file that holds it in CORVID_SSH_PASSPHRASE_FILE.
/// CORVID_SSH_HOME puts the configuration, the state and the sockets under one folder.
#[derive(Parser)]
#[command(name = "corvid-admin", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Make the configuration, the vault, the profile "default" and the role "inspect"
    Init,
    /// Start the broker in the background; it is ready on return
    Start,
    /// Stop the broker
    Stop,
    /// Show the broker's state and its links
    Status {
        #[arg(long)]
        json: bool,
    },
    /// Show how the files differ from the applied policy, then make them live
    Apply {
        /// Do not ask
        #[arg(long)]
        yes: bool,
    },
    /// Add, change, test and remove hosts
    #[command(subcommand)]
    Host(Box<HostCommand>),
    /// Install the gate, the applied role and the login key on servers, through your own ssh, and prove the result
    #[command(visible_alias = "enroll")]
    Enrol {
        /// Hosts' names, tag:TAG or all, joined by commas
        targets: String,
        #[command(flatten)]
        route: Route,
        /// Only say what would change
        #[arg(long)]
        dry_run: bool,
        /// Connect to nothing, and write what the Ansible role needs into this folder
        #[arg(long, value_name = "FOLDER", conflicts_with = "dry_run")]
        export: Option<PathBuf>,
    },
    /// Look for ways around corvid-ssh, here and on each host, try each host's packs, and say how to mend what fails
    Doctor {
        /// Only these hosts: names, tag:TAG or all, joined by commas
        targets: Option<String>,
        #[arg(long)]
        json: bool,
    },
    /// Write the man pages and shell completions under a `share` folder
    #[command(hide = true)]
    Manuals { share: PathBuf },
    /// Add, disable and remove agent profiles
    #[command(subcommand)]
    Agent(AgentCommand),
    /// Save credentials that several hosts share
    #[command(subcommand)]
    Credential(CredentialCommand),
    /// Print the signer's public key, a line for a server's /etc/corvid-ssh/signers
    Signer,
    /// Change the passphrase (in a script: CORVID_SSH_NEW_PASSPHRASE_FILE)
    Passphrase,
    /// Save further secrets, only to have them masked
    #[command(subcommand)]
    Secret(SecretCommand),
    /// List the calls that wait for approval
    Pending {
        #[arg(long)]
        json: bool,
    },
    /// Run a waiting call, once
    Approve {
        id: CallId,
        /// Also let this profile repeat the same words and paths on this host for a time, such as 15m
        #[arg(long = "for", value_name = "TIME", value_parser = parse_duration)]
        grant_for: Option<Duration>,
    },
    /// Refuse a waiting call
    Deny {
        id: CallId,
        /// What the agent is told
        #[arg(long, conflicts_with = "words")]
        reason: Option<String>,
        /// The same as --reason
        #[arg(value_name = "REASON")]
        words: Vec<String>,
    },
    /// Decide calls as they arrive, with one key each
    Watch,
    /// Let a template run without asking, for a time
    #[command(subcommand)]
    Grant(GrantCommand),
    /// Read, accept and reject what agents propose
    #[command(subcommand, visible_alias = "proposals")]
    Proposal(ProposalCommand),
    /// Serve the dashboard and the REST API, and print the link that opens them
    Ui {
        #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:0")]
        listen: SocketAddr,
        /// A further name that browsers reach it by, such as a tunnel's
        #[arg(long, value_name = "NAME")]
        host_name: Vec<String>,
    },
    /// Stop every call, drop what waits, close the links, and refuse all until resume
    Halt,
    /// Lift a halt
    Resume,
    /// Show, search, export and verify the audit log
    Audit(AuditArguments),
    /// Check roles, draft templates, and print the files' schemas
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Print an agent client's MCP settings, and a note for the agent
    Connect {
        client: Client,
        /// Add both to the project in this folder
        #[arg(long)]
        write: bool,
    },
    /// Start an agent in a sandbox where ssh, scp and sftp lead to corvid-ssh, and your keys are out of reach
    Launch {
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Client {
    Claude,
    Codex,
    Cursor,
    Gemini,
}

#[derive(Subcommand)]
pub enum HostCommand {
    /// Add a host; it takes effect at once
    Add {
        name: String,
        /// USER@ADDRESS or USER@ADDRESS:PORT
        destination: String,
        #[command(flatten)]
        pin: PinArguments,
        #[command(flatten)]
        settings: SettingArguments,
        #[command(flatten)]
        credential: CredentialArguments,
    },
    /// Add the hosts of an ssh configuration, pinned from its known_hosts
    Import {
        /// The hosts to take [default: all that it names]
        names: Vec<String>,
        /// [default: ~/.ssh/config]
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        /// Import each host's IdentityFile, in place of making it a new key
        #[arg(long, conflicts_with = "credential")]
        with_keys: bool,
        #[command(flatten)]
        settings: SettingArguments,
        #[command(flatten)]
        credential: CredentialArguments,
    },
    /// List the hosts
    List {
        #[arg(long)]
        json: bool,
    },
    /// Change a host; a new address, port or user detaches its credential
    Set {
        name: String,
        /// USER@ADDRESS or USER@ADDRESS:PORT
        #[arg(conflicts_with_all = ["address", "port", "user"])]
        destination: Option<String>,
        #[arg(long)]
        address: Option<String>,
        #[arg(long)]
        port: Option<u16>,
        #[arg(long)]
        user: Option<String>,
        /// Withdraw the host from this profile
        #[arg(long, value_name = "PROFILE")]
        no_agent: Vec<String>,
        /// Stop its calls and refuse new ones
        #[arg(long, conflicts_with = "enable")]
        disable: bool,
        #[arg(long)]
        enable: bool,
        #[command(flatten)]
        settings: SettingArguments,
        #[command(flatten)]
        credential: CredentialArguments,
    },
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
    Repin {
        name: String,
        #[command(flatten)]
        pin: PinArguments,
        #[command(flatten)]
        credential: CredentialArguments,
    },
}

#[derive(Args)]
pub struct Route {
    /// Your own login on the server: ADMIN@ADDRESS[:PORT] or an ssh alias, where %h is the host's address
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
    /// The server's key: SHA256:... or its public key line. Without it, known_hosts is tried, and then you are asked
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

#[derive(Subcommand)]
pub enum AgentCommand {
    /// Add a profile
    Add {
        name: String,
        /// The Unix account that the agent runs as [default: yours]
        #[arg(long)]
        user: Option<String>,
        /// A host's name, tag:TAG or *
        #[arg(long)]
        host: Vec<String>,
        /// Make a token, to tell it from other profiles of the same account
        #[arg(long)]
        token: bool,
        /// Refuse it every write and admin command
        #[arg(long)]
        only_reads: bool,
    },
    /// List the profiles
    List {
        #[arg(long)]
        json: bool,
    },
    /// Remove a profile
    Remove { name: String },
    /// Stop a profile's calls and refuse new ones
    Disable { name: String },
    /// Undo a disable
    Enable { name: String },
}

#[derive(Subcommand)]
pub enum ProposalCommand {
    /// Show each open proposal's difference, and what the policy check finds in it
    List {
        #[arg(long)]
        json: bool,
    },
    /// Apply a proposal
    Accept {
        id: CallId,
        /// The server's key, if it adds a host
        #[arg(long, value_name = "KEY")]
        host_key: Option<String>,
        /// Do not ask
        #[arg(long)]
        yes: bool,
    },
    /// Turn a proposal down
    Reject {
        id: CallId,
        /// What the agent is told
        #[arg(long)]
        reason: Option<String>,
    },
}

#[derive(Subcommand)]
pub enum SecretCommand {
    /// Save a secret, from a prompt, standard input or a variable
    Add {
        name: String,
        #[arg(long, value_name = "VARIABLE")]
        env: Option<String>,
    },
    /// Forget a secret
    Remove { name: String },
    /// List the secrets' names
    List,
}

#[derive(Subcommand)]
pub enum GrantCommand {
    /// Let a template run on a host without asking
    Add {
        host: String,
        /// As `pending` and `corvid-ssh --explain` name it
        template: String,
        #[arg(long = "for", value_name = "TIME", default_value = "15m", value_parser = parse_duration)]
        duration: Duration,
        /// Only for this profile
        #[arg(long, value_name = "PROFILE")]
        agent: Option<String>,
    },
    /// List the grants in force
    List {
        #[arg(long)]
        json: bool,
    },
    /// End a grant now
    Revoke { id: CallId },
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct AuditArguments {
    #[command(subcommand)]
    pub command: Option<AuditCommand>,
    #[command(flatten)]
    pub filter: super::filter::Filter,
    /// Show only the newest N
    #[arg(long, short = 'n', value_name = "N")]
    pub last: Option<usize>,
    /// Go on showing records as they are written
    #[arg(long, short)]
    pub follow: bool,
    #[arg(long, default_value = "text")]
    pub format: Format,
    /// The same as --format jsonl
    #[arg(long, conflicts_with = "format")]
    pub json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Text,
    Jsonl,
    Csv,
}

#[derive(Subcommand)]
pub enum AuditCommand {
    /// Check that no record was edited, removed, reordered or cut off
    Verify {
        /// The first record that should be there, if older files have been archived
        #[arg(long, default_value_t = 1, value_name = "N")]
        from: u64,
    },
    /// List what a host's gate logged that this broker did not send
    Reconcile { host: String },
}

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// Run a role's examples and flag its risky templates, or judge one line with it; needs no broker
    Check {
        /// A role's name or file [default: every role]
        role: Option<String>,
        /// Exit 0 if the role accepts this line, and 1 if not
        line: Option<String>,
    },
    /// Draft templates from the refusals in the audit log
    Suggest {
        #[arg(long)]
        host: Option<String>,
    },
    /// Print a JSON Schema, for an editor
    Schema { file: SchemaOf },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SchemaOf {
    Config,
    Role,
}

/// A value by the name that it has in files.
pub fn named<T: serde::de::DeserializeOwned>(name: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(name.into())
}
