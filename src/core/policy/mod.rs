//! TOML to [`Role`], and [`judge`]: role and line to [`Permit`] or refusal. Both ends share it, and it does no I/O.

mod added_needs;
mod bounds;
mod builtin;
#[cfg(feature = "client")]
pub mod check;
mod deny;
#[cfg(feature = "client")]
pub mod describe;
pub mod file;
#[cfg(feature = "client")]
pub mod form;
mod glob;
mod hints;
mod judge;
mod matcher;
mod needs;
mod options;
mod pack_check;
mod packs;
mod param;
mod prefix;
mod reach;
pub mod resolve;
mod role;
mod roots;
pub mod server;
mod sight;
mod source;
mod spec;
mod template;
#[cfg(test)]
mod tests;

use std::fmt;

pub use bounds::{Bounds, check_clear_of, extend_lexically, in_home};
pub use builtin::{Builtin, Test};
pub use deny::{Deny, Spared};
use glob::Glob;
pub use glob::GlobBudget;
pub use hints::not_a_command;
pub use judge::{Action, Permit, Run, Step, judge};
pub use matcher::Arg;
pub use needs::Needs;
pub use pack_check::{PackCheck, Symptom, Trial};
pub use param::PathUse;
pub use prefix::Prefix;
pub use role::{Limits, Role};
pub use roots::{is_public, system_folders};
use serde::{Deserialize, Serialize};
pub use sight::{Credential, Prints, Sight};
pub use source::{Diagnostic, MAX_FILE, Problem, Source, parse_duration, parse_size};
pub use template::{Confine, Limited, OWN_TEMP, Template};

/// Where programs are looked up, in order. It is also every command's `PATH`.
pub const PROGRAM_FOLDERS: &[&str] = &[
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
    "/snap/bin",
    // NixOS: its set-id programs, such as sudo, and then the rest.
    "/run/wrappers/bin",
    "/run/current-system/sw/bin",
    // Nix on another distribution.
    "/nix/var/nix/profiles/default/bin",
];

/// How much a command may do. A line has the highest class in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "client", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Read,
    Write,
    Admin,
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
