//! Showing an answer: as ssh would, or as one JSON object.

mod json;
mod status;
mod terminal;

pub use json::Json;
pub use status::Present;
pub use terminal::{Terminal, host_line};
