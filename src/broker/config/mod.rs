//! The policy: `corvid.toml` and the roles, compiled, and drafts of changes to their text.
//!
//! Nothing here makes a change live. That takes the vault's `Custodian`.

pub mod changes;
mod compile;
pub mod document;
mod draft;
pub mod edits;
mod judge;
mod model;
mod names;
mod pin;

pub use self::compile::compile;
pub use self::draft::{Draft, FileChange, normalised};
pub use self::judge::{asks_about, judge_for, only_confined};
pub use self::model::{Absent, Files, Host, MAX_HELD_INPUT, Policy, Profile, Rate, Target};
pub use self::names::{check_name, uid_of, user_name};
pub use self::pin::Pin;
