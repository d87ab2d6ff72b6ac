//! corvid-ssh: an AI agent's only SSH entry point.
//!
//! The four programs use `line`, `policy`, `secrets`, `wire` and `sys`, and never each other.

#[cfg(feature = "client")]
pub mod admin;
#[cfg(feature = "client")]
pub mod broker;
#[cfg(feature = "client")]
pub mod client;
pub mod gate;
pub mod line;
pub mod policy;
pub mod secrets;
pub mod sys;
pub mod wire;
