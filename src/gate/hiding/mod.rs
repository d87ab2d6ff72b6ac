//! Keeping secrets on the server.
//!
//! `screen` decides, from a file's name and content, whether a read gets it whole, as a view or not at all. Landlock
//! is told only of the whole ones. The `Guard` lists the rest, and the gate opens those for the command. A program that
//! must see real values has its output passed through a `Filter`.

mod archives;
pub mod credentials;
mod filter;
mod guard;
mod screen;

pub use self::filter::Filter;
pub use self::guard::{Claim, Guard};
pub use self::screen::{Archives, Closed, MAX_VIEW, Screen, Verdict, syntax_of};
