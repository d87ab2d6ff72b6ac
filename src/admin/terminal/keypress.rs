//! Reading one deliberate key. Typing that was meant for another window, or for the call before,
//! decides nothing.

use std::io::{self, Stdin};
use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{LocalFlags, SetArg, tcgetattr, tcsetattr};

use super::output::say;
use crate::admin::error::Error;

/// The keyboard must be still for this long after a question appears, and after a key that
/// approves.
const QUIET: Duration = Duration::from_millis(300);
const CTRL_C: u8 = 3;
const CTRL_D: u8 = 4;

/// The keys that answer a question.
pub struct Keys {
    /// These count only if they stand alone.
    pub approving: &'static [u8],
    pub others: &'static [u8],
}

/// One of `keys`, with no Enter. None if the operator has left.
pub fn read_key(keys: &Keys) -> Result<Option<u8>, Error> {
    let stdin = io::stdin();
    let cooked = tcgetattr(&stdin)?;
    let mut raw = cooked.clone();
    raw.local_flags
        .remove(LocalFlags::ICANON | LocalFlags::ECHO | LocalFlags::ISIG);

    tcsetattr(&stdin, SetArg::TCSANOW, &raw)?;
    let key = deliberate_key(&stdin, keys);
    tcsetattr(&stdin, SetArg::TCSANOW, &cooked)?;
    key
}

fn deliberate_key(stdin: &Stdin, keys: &Keys) -> Result<Option<u8>, Error> {
    while is_typing(stdin) {
        if next(stdin).is_none() {
            return Ok(None);
        }
    }

    while let Some(key) = next(stdin) {
        if is_enter(key) {
            continue;
        }
        if keys.others.contains(&key) {
            return Ok(Some(key));
        }
        if keys.approving.contains(&key) && !goes_on_typing(stdin) {
            return Ok(Some(key));
        }

        say("that looks like typing, so nothing was decided: press Enter, and then one key")?;
        loop {
            match next(stdin) {
                None => return Ok(None),
                Some(key) if is_enter(key) => break,
                Some(_) => {}
            }
        }
    }
    Ok(None)
}

/// People press Enter after `y` out of habit.
fn goes_on_typing(stdin: &Stdin) -> bool {
    is_typing(stdin) && !next(stdin).is_some_and(is_enter)
}

fn is_typing(stdin: &Stdin) -> bool {
    let patience = PollTimeout::try_from(QUIET).unwrap_or(PollTimeout::MAX);
    let mut watched = [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)];
    poll(&mut watched, patience) != Ok(0)
}

/// None at Ctrl-C, Ctrl-D or the end of input.
fn next(stdin: &Stdin) -> Option<u8> {
    let mut byte = [0];
    if nix::unistd::read(stdin, &mut byte) != Ok(1) {
        return None;
    }
    match byte {
        [CTRL_C | CTRL_D] => None,
        [key] => Some(key),
    }
}

fn is_enter(key: u8) -> bool {
    key == b'\n' || key == b'\r'
}
