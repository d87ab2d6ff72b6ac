//! Keeping secrets on the server.
//!
//! A `Screen` decides, from a file's name and content, whether a read gets it whole, as a view or
//! not at all. Landlock is told only of the whole ones. The `Guard` lists the rest, and the gate
//! opens those for the command. A program that must see real values has its output passed through
//! a `HidingPipe`.

mod archives;
mod content;
pub mod credentials;
mod guard;
mod pipe;
mod screen;
mod verdict;

pub use self::content::MAX_VIEW;
pub use self::guard::{Claim, Guard};
pub use self::pipe::{HidingPipe, Passed};
pub use self::screen::{Screen, keeps_its_view, syntax_of};
pub use self::verdict::{Archives, Closed, Verdict, View};
