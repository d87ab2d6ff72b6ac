//! One-shot mode: a stock ssh client's command, judged and run as any other call.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::call::{self, Caller};
use super::stop::{Reason, Stop};
use super::{Gate, root};
use crate::core::policy::{Class, judge};
use crate::core::wire::link::{Call, Input};
use crate::core::wire::{CallId, Ending, Stream};
use crate::os::write_all;

pub struct Session(Arc<Stop>);

pub fn serve(gate: &Gate, command: OsString) -> Ending {
    // Bytes that are not UTF-8 become NUL, which no line may hold: the command is logged and refused, never altered.
    let line = command
        .into_string()
        .unwrap_or_else(|command| command.to_string_lossy().replace('\u{fffd}', "\0"));
    let call = Call::new(
        CallId::random(),
        &line,
        Class::Read,
        Input::Streamed,
        Duration::MAX,
    );
    let session = match Stop::new() {
        Ok(stop) => Session(Arc::new(stop)),
        Err(error) => return Ending::not_started(error),
    };
    match gate
        .load_role()
        .ok()
        .and_then(|role| judge(&role, &call.line).ok())
    {
        Some(permit) if permit.needs_root() && permit.role().allow_unsigned_writes => {
            return root::relay(gate, call, &session);
        }
        Some(permit) if permit.class() == Class::Read => stop_when_caller_leaves(session.0.clone()),
        _ => {}
    }
    let mut ending = Ending::done(0);
    call::serve(gate, &call, &session, |result| ending.clone_from(result));
    ending
}

/// sshd sends no signal when its client goes, but our stdout reports an error.
fn stop_when_caller_leaves(stop: Arc<Stop>) {
    // Without this thread the deadline still ends the read.
    let _ = thread::Builder::new().spawn(move || {
        while poll(
            &mut [PollFd::new(io::stdout().as_fd(), PollFlags::empty())],
            PollTimeout::NONE,
        )
        .is_err()
        {}
        stop.raise(Reason::CallerGone);
    });
}

impl Caller for Session {
    fn challenge(&self) -> Option<&[u8; 32]> {
        None
    }

    fn input(&self, _: Input) -> Result<Option<OwnedFd>, Ending> {
        io::stdin()
            .as_fd()
            .try_clone_to_owned()
            .map(Some)
            .map_err(Ending::not_started)
    }

    fn output(&self, stream: Stream, bytes: &[u8]) -> bool {
        match stream {
            Stream::Stdout => write_all(io::stdout(), bytes).is_ok(),
            Stream::Stderr => write_all(io::stderr(), bytes).is_ok(),
        }
    }

    fn stop(&self) -> &Stop {
        &self.0
    }
}
