//! The end of an answer, and the exit status that follows from it.

use std::io::{self, Write};

use crate::client::receive::{Ended, Receiver};
use crate::core::wire::Ending;

pub trait Present: Receiver + Sized {
    /// Shows how it ended, and returns the exit status.
    fn finish(self, ended: Ended) -> u8;
}

/// An answer that could not be written is a failure, whatever became of the call.
pub fn status_after(written: io::Result<()>, ending: &Ending) -> u8 {
    let Err(error) = written else {
        return ending.exit_code();
    };

    let _ = writeln!(
        io::stderr(),
        "corvid-ssh: cannot write the output here: {error}; the call itself ended ({})",
        ending.outcome
    );
    255
}
