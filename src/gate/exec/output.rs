//! Carrying a line's output to its caller, up to the role's limit.

use std::io::{PipeReader, Read};
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::core::policy::{Class, Permit};
use crate::core::wire::{CHUNK, Ending, Outcome, Stream};
use crate::gate::caller::Caller;
use crate::gate::stop::Reason;
use crate::os;

pub struct Pump<'a> {
    caller: &'a dyn Caller,
    class: Class,
    limit: u64,
    room: u64,
    buffer: Vec<u8>,
    /// Why output is being dropped, if it is.
    lost: Option<Reason>,
}

impl<'a> Pump<'a> {
    pub fn new(caller: &'a dyn Caller, permit: &Permit) -> Self {
        let limit = permit.role().limits.output;
        Pump {
            caller,
            class: permit.class(),
            limit,
            room: limit,
            buffer: Vec::new(),
            lost: None,
        }
    }

    /// Runs until `over` closes, then takes what the pipes hold at that moment: a child that keeps
    /// one open is not waited for. Says why the caller's output is incomplete, if it is.
    pub fn run(
        mut self,
        stdout: PipeReader,
        stderr: PipeReader,
        over: PipeReader,
    ) -> Option<Reason> {
        loop {
            let mut polled =
                [&stdout, &stderr, &over].map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN));
            let _ = poll(&mut polled, PollTimeout::NONE);
            let [has_stdout, has_stderr, is_over] =
                polled.map(|polled| polled.any().unwrap_or(true));

            if has_stdout || is_over {
                self.drain(&stdout, Stream::Stdout);
            }
            if has_stderr || is_over {
                self.drain(&stderr, Stream::Stderr);
            }
            if is_over {
                break;
            }
        }

        // A write whose caller left has still run to its end, and that is what its record must say.
        if self.class > Class::Read && self.lost == Some(Reason::CallerGone) {
            return None;
        }
        self.lost
    }

    fn drain(&mut self, mut pipe: &PipeReader, stream: Stream) {
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.resize(os::bytes_waiting(pipe), 0);

        if let Ok(count) = pipe.read(&mut buffer) {
            for chunk in buffer[..count].chunks(CHUNK) {
                self.pass(stream, chunk);
            }
        }
        self.buffer = buffer;
    }

    fn pass(&mut self, stream: Stream, bytes: &[u8]) {
        if self.lost.is_some() {
            return;
        }

        let fits = &bytes[..self.room.min(bytes.len() as u64) as usize];
        self.room -= fits.len() as u64;
        if !fits.is_empty() && self.caller.output(stream, fits).is_err() {
            self.lost = Some(Reason::CallerGone);
        } else if fits.len() < bytes.len() {
            self.lost = Some(Reason::OutputLimit(self.limit));
        }

        // A read stops when its output can go nowhere. A write is left to finish.
        if self.class == Class::Read
            && let Some(reason) = self.lost
        {
            self.caller.stop().raise(reason);
        }
    }
}

/// A line that ran to its end must not pass for one whose output arrived whole.
pub fn mark_as_cut(ending: &mut Ending, reason: Reason, class: Class) {
    if ending.outcome != Outcome::Done {
        return;
    }

    let cut = Ending::from(reason);
    ending.message = if class == Class::Read {
        cut.message
    } else {
        Some(format!(
            "truncated: it ran to its end with status {}, so do not repeat it; output past the \
             role's max_output was dropped",
            ending.exit_code()
        ))
    };
    ending.outcome = cut.outcome;
}
