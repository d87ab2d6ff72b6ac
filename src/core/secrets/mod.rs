//! The one set of rules for what is a secret: in a file's view, in output, in a log and in an
//! upload. It does no I/O.
//!
//! A value is found by its format (`formats`, `urls`, `private_keys`), by the name that it stands
//! under (`named`), by the program that it is given to (`commands`), by being in an environment
//! (`environment`, `reports`), or by its look alone (`unnamed`).

pub mod archive;
mod commands;
pub mod copies;
mod environment;
mod formats;
pub mod git;
mod marks;
pub mod merge;
mod named;
mod names;
mod place;
pub mod private_keys;
mod reports;
mod search;
pub mod stream;
mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod unnamed;
mod urls;
mod values;

pub use self::place::{Certainty, Place, REDACTED, joined, replaced};
pub use self::search::{find, find_value, view};
pub use self::syntax::Syntax;
