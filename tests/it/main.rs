//! The promises of docs/security.md and the manual, each tested against a real sshd in a lab of its own.

#[path = "../lab/mod.rs"]
mod lab;

mod calls;
mod packs;
