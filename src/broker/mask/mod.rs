//! Masking secrets in what comes back from a server.

mod forms;
mod masker;
mod saved;
#[cfg(test)]
mod tests;

pub use self::forms::MIN_SECRET;
pub use self::masker::{MaskedStream, Masker, Masking};
