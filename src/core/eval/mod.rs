//! Running a judged line as a shell would, with no shell.
//!
//! The evaluator follows the line's tree, fills in its words and answers its built-ins. A
//! [`Backend`] under it starts the programs: the gate in sandboxes, and the broker through the
//! login shell of a plain host.

mod backend;
mod builtins;
mod echo;
mod run;
mod state;
#[cfg(test)]
mod tests;

pub use backend::{Backend, Printed, Stage};
pub use run::{Evaluated, resolve, run};
pub use state::{Notices, State, text_of};
