//! Seccomp: `program` says which of a command's calls wait for the gate, and `listener` answers.

pub mod bpf;
mod calls;
pub mod decode;
pub mod listener;
#[cfg(feature = "client")]
pub mod no_typing;
pub mod notification;
pub mod program;
mod table;
