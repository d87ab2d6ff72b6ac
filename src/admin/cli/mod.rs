//! The command line.

mod audit;
mod hosts;
mod named;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};

pub use self::audit::{AuditArguments, AuditCommand};
pub use self::hosts::{
    AddArguments, CredentialArguments, CredentialCommand, EnrolArguments, HostCommand,
    ImportArguments, PinArguments, RepinArguments, Route, SetArguments, SettingArguments,
};
pub use self::named::named;
use crate::core::policy::parse_duration;
use crate::core::wire::CallId;

/// Sets up and controls corvid-ssh.
///
/// Most commands ask for the vault's passphrase. In a script, name a file that holds it in
/// CORVID_SSH_PASSPHRASE_FILE. CORVID_SSH_HOME puts the configuration, the state and the sockets
/// under one folder.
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
    /// Install the gate, the applied role and the login key on servers, through your own ssh, and
    /// prove the result
    #[command(visible_alias = "enroll")]
    Enrol(EnrolArguments),
    /// Look for ways around corvid-ssh, here and on each host, try each host's packs, and say how
    /// to mend what fails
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
        /// Also let this profile repeat the same words and paths on this host for a time, such as
        /// 15m
        #[arg(long = "for", value_name = "TIME", value_parser = parse_duration)]
        grant_for: Option<Duration>,
    },
    /// Refuse a waiting call
    Deny(DenyArguments),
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
    /// Start an agent in a sandbox where ssh, scp and sftp lead to corvid-ssh, and your keys are
    /// out of reach
    Launch {
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
}

#[derive(Args)]
pub struct DenyArguments {
    pub id: CallId,
    /// What the agent is told
    #[arg(long, conflicts_with = "words")]
    reason: Option<String>,
    /// The same as --reason
    #[arg(value_name = "REASON")]
    words: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Client {
    Claude,
    Codex,
    Cursor,
    Gemini,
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
        #[arg(long = "for", value_name = "TIME", default_value = "15m")]
        #[arg(value_parser = parse_duration)]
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

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// Run a role's examples and flag its risky templates, or judge one line with it; needs no
    /// broker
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

impl DenyArguments {
    pub fn reason(&self) -> Option<String> {
        if self.words.is_empty() {
            return self.reason.clone();
        }
        Some(self.words.join(" "))
    }
}
