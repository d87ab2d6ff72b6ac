//! The command line of `audit`.

use clap::{Args, Subcommand};

use crate::admin::audit::{Format, Selection};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct AuditArguments {
    #[command(subcommand)]
    pub command: Option<AuditCommand>,
    #[command(flatten)]
    pub selection: Selection,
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
