//! Holding a command to what its arguments and its template name.
//!
//! `operands` judges each path and builds a `Confined` command, whose `sandbox` is enforced by
//! Landlock. `watch` answers the system calls that Landlock cannot judge. `hiding` keeps secrets
//! from both.

mod command;
mod following;
mod grants;
pub mod hiding;
mod operands;
mod reach;
mod sandbox;
mod scope;
pub mod settings;
mod standing;
mod tree;
mod unseen;
mod watch;

pub use self::command::Confined;
pub use self::operands::{Downstream, Operands, is_sure_to_close};
pub use self::scope::{Checked, Judged, Scope, Viewed};
pub use self::watch::{Conclusion, Watch};
