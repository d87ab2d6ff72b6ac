//! A permit's paths, judged by where they lead on the server. Start at `bounds`.

pub mod bounds;
pub mod deny;
mod deny_defaults;
mod expand;
pub mod glob;
pub mod lexical;
pub mod path_use;
mod reach;
mod resolution;
pub mod resolve;
pub mod roots;
mod search;
pub mod server;
