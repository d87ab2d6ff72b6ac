//! Talking to the operator.

mod input;
mod keypress;
mod output;

pub use input::{Consent, confirms, is_interactive, new_passphrase, prompt, read_limited, secret};
pub use keypress::{Keys, read_key};
pub use output::{json, output_failed, say, show, table, text};
