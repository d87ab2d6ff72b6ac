//! The promises of docs/security.md and the manual, each tested against a real sshd in a lab of its
//! own.

#![allow(clippy::zombie_processes, reason = "every process ends with its lab")]

#[path = "../lab/mod.rs"]
mod lab;

mod approvals;
mod audit;
mod calls;
mod changes;
mod confinement;
mod consent;
mod daemons;
mod dashboard;
mod doctor;
mod enrol;
mod enrol_checks;
mod examples;
mod extras;
mod faults;
mod files;
mod fleets;
mod gate;
mod grammar;
mod launch;
mod limits;
mod load;
mod logging;
mod masking;
mod mcp;
mod operator;
mod outcomes;
mod packaging;
mod packs;
mod parity;
mod partial;
mod pins;
mod plain;
mod project;
mod proposals;
mod proxy;
mod secret_edits;
mod secret_files;
mod secret_programs;
mod servers;
mod sftp;
mod signing;
mod stored;
mod streams;
mod vault;
