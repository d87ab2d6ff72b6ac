//! A role and a line to a permit or a refusal, by the line's text alone. Start at `permit`.
//!
//! `hints`, `near_miss` and `remedy` only word a refusal that has been decided.

pub mod arg;
pub mod builtin;
pub mod file;
pub mod hints;
mod matcher;
mod near_miss;
mod operands;
mod output;
pub mod permit;
pub mod prefix;
mod remedy;
mod run;
mod select;
pub mod step;
