//! `corvid-broker`: holds the keys, the pins, the applied policy and the live links.
//!
//! `owners.rs` builds each owner of state, and hands `agent` and `operator` what each may use. The
//! handles that approve, grant or change the policy go to `operator` alone. A handle works only
//! on the state that it was made with, so one that other code made for itself would decide nothing.
//!
//! It runs on one thread, so its state needs no locks. No borrow of that state is held across an
//! `await`.

mod agent;
mod approvals;
mod audit;
mod calls;
mod config;
mod create;
pub mod mask;
mod operator;
mod owners;
mod proposals;
mod sockets;
mod start;
mod transport;
mod unpack;
mod vault;

pub use self::start::main;
