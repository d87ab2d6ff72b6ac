//! corvid-ssh: an AI agent's only SSH entry point.
//!
//! The four programs are `client`, `broker`, `admin` and `gate`. They use `core`, `os` and `local`,
//! and never each other. `install` is a part of the gate's program that no forced command reaches.

#[cfg(feature = "client")]
pub mod admin;
#[cfg(feature = "client")]
pub mod broker;
#[cfg(feature = "client")]
pub mod client;
pub mod core;
pub mod gate;
pub mod install;
#[cfg(feature = "client")]
pub mod local;
pub mod os;
