//! What both ends decide alike. Nothing here opens a file or a socket, or starts a process.

pub mod eval;
pub mod line;
pub mod policy;
pub mod secrets;
pub mod wire;
