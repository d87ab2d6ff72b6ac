//! Carrying a line's output to its caller, on a thread of its own so that a slow reader cannot delay the deadline.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::thread;
use std::time::Instant;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::Gate;
use super::call::Caller;
use super::script::{self, Ran, Stdio};
use super::stop::Reason;
use crate::core::policy::{Class, Permit};
use crate::core::wire::link::Call;
use crate::core::wire::{CHUNK, Ending, Outcome, Stream};
use crate::os;

pub fn run(
    gate: &Gate,
    permit: &Permit,
    caller: &dyn Caller,
    call: &Call,
    input: Option<OwnedFd>,
    deadline: Instant,
) -> Ran {
    let attempt = || {
        let ((stdout, stdout_end), (stderr, stderr_end), (over, running)) =
            (io::pipe()?, io::pipe()?, io::pipe()?);
        // A command can open its own pipe again and read from it, so what was there a moment ago may be gone.
        [&stdout, &stderr]
            .into_iter()
            .try_for_each(|pipe| fcntl(pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).map(drop))?;
        let (limit, is_read) = (permit.role().limits.output, permit.class() == Class::Read);
        let pump = Pump {
            caller,
            limit,
            room: limit,
            is_read,
            lost: None,
        };
        thread::scope(|scope| {
            let pumping =
                thread::Builder::new().spawn_scoped(scope, || pump.run([stdout, stderr], over))?;
            let stdio = Stdio {
                input,
                promised: call.input,
                stdout: stdout_end.into(),
                stderr: stderr_end.into(),
            };
            let mut ran = script::run(gate, permit, call.paths, &stdio, caller.stop(), deadline);
            drop(running);
            if let (Ok(Some(reason)), Outcome::Done) = (pumping.join(), ran.ending.outcome) {
                let Ending {
                    outcome, message, ..
                } = reason.into();
                let finished = format!(
                    "truncated: it ran to its end with status {}, so do not repeat it; output past the role's max_output was dropped",
                    ran.ending.exit_code()
                );
                (ran.ending.outcome, ran.ending.message) =
                    (outcome, if is_read { message } else { Some(finished) });
            }
            io::Result::Ok(ran)
        })
    };
    attempt().unwrap_or_else(|error| {
        Ran::from(Ending::not_started(format!(
            "the gate is out of resources: {error}"
        )))
    })
}

struct Pump<'a> {
    caller: &'a dyn Caller,
    limit: u64,
    room: u64,
    is_read: bool,
    /// Why output is being dropped, if it is.
    lost: Option<Reason>,
}

impl Pump<'_> {
    /// Runs until `over` closes, then takes what the pipes hold at that moment: a child that keeps one open is not
    /// waited for. Returns why the caller's output is incomplete, if it is.
    fn run(mut self, pipes: [PipeReader; 2], over: PipeReader) -> Option<Reason> {
        let mut buffer = Vec::new();
        loop {
            let mut polled = [&pipes[0], &pipes[1], &over]
                .map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN));
            let _ = poll(&mut polled, PollTimeout::NONE);
            let [stdout, stderr, is_over] = polled.map(|polled| polled.any().unwrap_or(true));
            for ((mut pipe, stream), ready) in pipes
                .iter()
                .zip([Stream::Stdout, Stream::Stderr])
                .zip([stdout, stderr])
            {
                buffer.resize(
                    if ready || is_over {
                        os::bytes_waiting(pipe)
                    } else {
                        0
                    },
                    0,
                );
                if let Ok(count) = pipe.read(&mut buffer) {
                    buffer[..count]
                        .chunks(CHUNK)
                        .for_each(|chunk| self.pass(stream, chunk));
                }
            }
            if is_over {
                // A write whose caller left has still run to its end, and that is what its record must say.
                return self
                    .lost
                    .filter(|&reason| self.is_read || reason != Reason::CallerGone);
            }
        }
    }

    /// A read stops when its output can go nowhere. A write is left to finish.
    fn pass(&mut self, stream: Stream, bytes: &[u8]) {
        if self.lost.is_some() {
            return;
        }
        let fits = &bytes[..self.room.min(bytes.len() as u64) as usize];
        self.room -= fits.len() as u64;
        if !fits.is_empty() && !self.caller.output(stream, fits) {
            self.lost = Some(Reason::CallerGone);
        } else if fits.len() < bytes.len() {
            self.lost = Some(Reason::OutputLimit(self.limit));
        }
        self.lost
            .filter(|_| self.is_read)
            .into_iter()
            .for_each(|reason| self.caller.stop().raise(reason));
    }
}
