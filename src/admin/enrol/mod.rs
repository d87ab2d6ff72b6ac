//! `enrol` and `host rotate`: running `corvid-gate install` on a server, through the operator's own
//! ssh.

mod command;
mod kit;
mod own_ssh;
mod session;

pub use command::{rotate, run};
