//! Reading one deliberate key. Typing that was meant for another window, or for the call before, decides nothing.

use std::io::{self, Stdin};
use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{LocalFlags, SetArg, tcgetattr, tcsetattr};

use super::terminal::say;
use crate::core::wire::operator::Failure;

/// The keyboard must be still for this long after a question appears, and after a key that approves.
const QUIET: Duration = Duration::from_millis(300);
const QUIT: u8 = b'q';

/// One of `keys`, with no Enter. Those in `approving` count only if they stand alone.
pub fn read(keys: &[u8], approving: &[u8]) -> Result<u8, Failure> {
    let stdin = io::stdin();
    let cooked = tcgetattr(&stdin)?;
    let mut raw = cooked.clone();
    raw.local_flags
        .remove(LocalFlags::ICANON | LocalFlags::ECHO | LocalFlags::ISIG);

    tcsetattr(&stdin, SetArg::TCSANOW, &raw)?;
    let key = deliberate_key(&stdin, keys, approving);
    tcsetattr(&stdin, SetArg::TCSANOW, &cooked)?;
    Ok(key?.unwrap_or(QUIT))
}

/// None if the operator has left.
fn deliberate_key(stdin: &Stdin, keys: &[u8], approving: &[u8]) -> Result<Option<u8>, Failure> {
    while is_typing(stdin) {
        if next(stdin).is_none() {
            return Ok(None);
        }
    }

    while let Some(key) = next(stdin) {
        if is_enter(key) {
            continue;
        }
        if keys.contains(&key) && !(approving.contains(&key) && goes_on_typing(stdin)) {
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
    poll(
        &mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)],
        patience,
    ) != Ok(0)
}

/// None at Ctrl-C, Ctrl-D or the end of input.
fn next(stdin: &Stdin) -> Option<u8> {
    let mut key = [0];
    let is_read = nix::unistd::read(stdin, &mut key) == Ok(1);
    (is_read && ![3, 4].contains(&key[0])).then_some(key[0])
}

fn is_enter(key: u8) -> bool {
    key == b'\n' || key == b'\r'
}
