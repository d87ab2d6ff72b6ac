//! The `host` commands.

mod change;
mod reach;
mod role;
mod show;

pub use self::change::{add, remove, set};
pub use self::reach::{probe, test};
pub use self::show::views;
