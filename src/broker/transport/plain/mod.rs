//! Hosts without a gate: the evaluator's backend over SFTP and the account's login shell.
//!
//! The broker is the only judge here. It checks paths over SFTP, and sends each pipeline to the
//! shell with every word quoted. Nothing is confined, and a link that is swapped after the check is
//! followed.

mod backend;
mod command;
mod conduit;
mod exec;
mod get;
mod names;
mod operation;
mod put;
mod remote;
mod running;

pub use self::remote::Remote;
pub use self::running::{Running, resolve, start};
