//! One-shot mode: a stock ssh client's command, judged and run as any other call.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::root;
use crate::core::policy::{Class, Permit, judge};
use crate::core::wire::link::{Call, Input};
use crate::core::wire::{CallId, Ending, Stream};
use crate::gate::call;
use crate::gate::caller::{Caller, Challenge, Gone};
use crate::gate::owners::Gate;
use crate::gate::stop::{Reason, Stop};
use crate::os::write_all;

/// The client at the other end of this process's own standard streams.
struct Client(Arc<Stop>);

pub fn serve(gate: &Gate, command: OsString) -> Ending {
    let line = line_of(command);
    let call = Call::new(
        CallId::random(),
        &line,
        Class::Read,
        Input::Streamed,
        Duration::MAX,
    );
    let client = match Stop::new() {
        Ok(stop) => Client(Arc::new(stop)),
        Err(error) => return Ending::not_started(error),
    };

    if let Some(permit) = preview(gate, &line) {
        if permit.needs_root() && permit.role().allow_unsigned_writes {
            return root::relay(gate, call, &client);
        }
        if permit.class() == Class::Read {
            stop_when_client_leaves(client.0.clone());
        }
    }

    let mut ending = Ending::done(0);
    call::serve(gate, &call, &client, |result| ending.clone_from(result));
    ending
}

/// Bytes that are not UTF-8 become NUL, which no line may hold: the command is logged and refused,
/// and never runs in an altered form.
fn line_of(command: OsString) -> String {
    match command.into_string() {
        Ok(line) => line,
        Err(command) => command.to_string_lossy().replace('\u{fffd}', "\0"),
    }
}

/// Only for choosing how to serve the line. It is judged again where it runs.
fn preview(gate: &Gate, line: &str) -> Option<Permit> {
    let role = gate.trust.role_file.load().ok()?;
    judge(&role, line).ok()
}

/// sshd sends no signal when its client goes, but our stdout reports an error.
fn stop_when_client_leaves(stop: Arc<Stop>) {
    // Without this thread the deadline still ends the read.
    let _ = thread::Builder::new().spawn(move || {
        let stdout = io::stdout();
        let mut polled = [PollFd::new(stdout.as_fd(), PollFlags::empty())];
        while poll(&mut polled, PollTimeout::NONE).is_err() {}

        stop.raise(Reason::CallerGone);
    });
}

impl Caller for Client {
    fn challenge(&self) -> Option<&Challenge> {
        None
    }

    fn input(&self, _: Input) -> Result<Option<OwnedFd>, Ending> {
        let stdin = io::stdin().as_fd().try_clone_to_owned();
        stdin.map(Some).map_err(Ending::not_started)
    }

    fn output(&self, stream: Stream, bytes: &[u8]) -> Result<(), Gone> {
        let written = match stream {
            Stream::Stdout => write_all(io::stdout(), bytes),
            Stream::Stderr => write_all(io::stderr(), bytes),
        };
        written.map_err(|_| Gone)
    }

    fn stop(&self) -> &Stop {
        &self.0
    }
}
