//! A call in the broker's memory: its phase, its output on the way to its readers, and its result
//! while that is held.

mod backlog;
mod one;
mod table;

pub use self::one::{Collected, Job, Keeping, Phase, Reader, Taken};
pub use self::table::Jobs;
