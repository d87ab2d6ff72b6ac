//! Receiving calls: many over a broker's link, or one from a stock ssh client.

mod link;
mod oneshot;
mod remote;
mod requests;
mod root;
mod start;

pub use self::start::main;
