//! `corvid-gate`: the forced command. It judges each line again from its own role, logs it,
//! confines it and runs it.
//!
//! Start at `call.rs`, which takes a call through the owners in order:
//!
//! - `session` receives calls, over a link or one at a time.
//! - `trust` decides whether a call may run.
//! - `state` sees that a write runs once, and that nothing runs unrecorded.
//! - `exec` runs a line's programs, in the sandboxes that `confine` builds and watches.
//! - `files` serves the file operations, which need no program.

mod accounts;
mod call;
mod caller;
mod confine;
mod exec;
mod files;
mod kernel;
mod landlock;
mod options;
mod owners;
mod paths;
mod session;
mod state;
mod stdio;
mod stop;
mod trust;

pub(crate) use self::exec::{program, temp};
pub use self::options::USAGE;
pub use self::session::main;
pub(crate) use self::trust::{identity, signers, trusted};
