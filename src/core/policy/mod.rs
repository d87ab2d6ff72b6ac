//! What a role allows. Both ends share it, and it does no I/O.
//!
//! - `role/` turns TOML into a [`Role`].
//! - `judge/` turns a role and a line into a [`Permit`] or a refusal, by the line's text alone.
//! - `paths/` judges a permit's paths by where they lead on the server.

mod class;
mod judge;
mod paths;
mod programs;
mod role;
#[cfg(test)]
mod tests;

pub use class::Class;
pub use judge::arg::Arg;
pub use judge::builtin::{Builtin, Test};
pub use judge::file;
pub use judge::hints::not_a_command;
pub use judge::permit::{Permit, judge};
pub use judge::prefix::Prefix;
pub use judge::step::{Action, Run, Step};
pub use paths::bounds::{Bounds, Usable, check_clear_of};
pub use paths::deny::{Deny, Spared};
pub use paths::glob::GlobBudget;
pub use paths::lexical::{extend_lexically, in_home};
pub use paths::path_use::PathUse;
pub use paths::roots::{is_public, system_folders};
pub use paths::{resolve, server};
pub use programs::PROGRAM_FOLDERS;
pub use role::definition::{Limits, Role};
pub use role::needs::Needs;
#[cfg(feature = "client")]
pub use role::schema::role_schema;
pub use role::sight::{Credential, Prints, Sight};
pub use role::source::{Diagnostic, MAX_FILE, Problem, Source};
pub use role::spec::{Confine, Limited, PackCheck, Symptom};
pub use role::template::{OWN_TEMP, Template};
pub use role::trials::Trial;
pub use role::units::{parse_duration, parse_size};
#[cfg(feature = "client")]
pub use role::{check, describe, form};
