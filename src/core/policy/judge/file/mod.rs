//! File operations. Each is written as a line of its own, so that it is judged, approved, signed
//! and logged as any other.

mod checks;
mod op;
mod part;
mod sent;
mod spelling;
#[cfg(test)]
mod tests;

pub use op::{FileOp, Replaces, Verb};
pub use part::Part;
pub use sent::Sent;
pub use spelling::{PROGRAM, parse_mode};
