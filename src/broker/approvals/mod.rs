//! What needs the operator: the calls that wait, and the grants that spare some.
//!
//! Each has two handles. The code that serves agents gets an [`Asker`] and [`Grants`], and the
//! operator's gets the [`Decider`] and the [`Granter`].

mod grants;
mod notify;
mod queue;
#[cfg(test)]
mod tests;

pub use self::grants::{Clearance, Granter, Grants, Subject, Wanted, grants};
pub use self::notify::notify;
pub use self::queue::{Approval, Asker, Decider, Likeness, Ticket, queue};
