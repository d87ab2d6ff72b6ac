//! The one reader of the audit log, for the broker and `corvid-admin` alike.
//!
//! It hands over whole lines only: what follows a file's last newline is still being written. It
//! vouches for nothing that it reads, which is the job of `corvid-admin audit verify`.

mod backwards;
mod files;
mod forwards;
mod search;
#[cfg(test)]
mod tests;

pub use backwards::Backwards;
pub use files::{Line, files};
pub use forwards::Forwards;
pub use search::{find, recent};
