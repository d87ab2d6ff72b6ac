//! Text to [`Script`]: a closed subset of shell. Whatever is not modelled here is refused.

mod braces;
mod cursor;
mod limits;
mod parse;
mod quoting;
mod refusal;
#[cfg(test)]
mod tests;
mod text;
mod tree;
mod word;

pub use limits::{MAX_COMMANDS, MAX_LINE, MAX_WORDS};
pub use parse::parse;
pub use refusal::Refusal;
pub use text::{is_deceptive, quote, quote_all, visible};
pub use tree::{Command, Node, Pipeline, Script, Sink, Streams, When};
pub use word::{Segment, Word};
