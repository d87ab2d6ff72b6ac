//! Going through an agent's archive without parsing it in the process that holds the keys.
//!
//! A child with no vault and no system calls but reading and writing does the unpacking, and sends
//! back what it finds. A flaw in a decompressor lets an agent make that child lie about the
//! archive, and no more.

pub mod child;
mod message;
mod parent;

pub use self::parent::search;
