//! What needs a Unix, but nothing that only Linux has.

pub mod account;
pub mod allocator;
pub mod atomic;
pub mod attributes;
pub mod elf;
pub mod limits;
pub mod log_line;
pub mod random;
pub mod result;
pub mod shortage;
pub mod streams;
pub mod wildcard;
