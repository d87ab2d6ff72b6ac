//! Waiting, with the changes in place, while `enrol` tries the new login from outside.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};

use crate::core::wire::enrol::{AWAITS_PROOF, KEEP};

/// A connection that is cut off silently must not leave the install waiting for ever.
const PATIENCE: Duration = Duration::from_secs(600);

/// Succeeds only on the word to keep the changes. The end of input, as when the connection is
/// lost, is a failure.
pub fn await_verdict() -> Result<(), String> {
    let unheard = |error: io::Error| format!("the proof could not be awaited: {error}");
    writeln!(io::stdout(), "{AWAITS_PROOF}").map_err(unheard)?;

    let stdin = io::stdin();
    let mut polled = [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)];
    let mut verdict = String::new();
    if ppoll(&mut polled, Some(PATIENCE.into()), None) == Ok(1) {
        stdin.read_line(&mut verdict).map_err(unheard)?;
    }

    if verdict.trim_end() != KEEP {
        return Err("the new login was not proved".into());
    }
    Ok(())
}
