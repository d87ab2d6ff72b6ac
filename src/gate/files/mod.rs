//! File operations. No program runs, so the gate itself holds them to the roots, working on the
//! descriptors that it checked.

mod destination;
mod pieces;
mod put;
mod read;
mod serve;
mod stopped;

pub use self::serve::FileServer;
