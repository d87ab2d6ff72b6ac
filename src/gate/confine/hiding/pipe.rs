//! A thread between a program that sees real values and whatever reads its output.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::thread::{self, JoinHandle};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::core::secrets::stream::Hider;
use crate::gate::stdio::output_pipe;
use crate::os;

/// The longest record, such as one file's difference, that is kept in view.
const MAX_RECORD: usize = 64 << 20;
/// How long a pause releases the lines that are held, and an unfinished one.
const LINES_AFTER_MS: u16 = 5;
const REST_AFTER_MS: u16 = 500;

pub struct HidingPipe {
    thread: JoinHandle<io::Result<Passed>>,
    /// Closing it tells the thread not to wait for a child that keeps the pipe open.
    running: Option<PipeWriter>,
}

/// How the output went through.
pub enum Passed {
    Unchanged,
    WithSecretsHidden,
}

/// What the next pause in the output releases.
#[derive(Clone, Copy, PartialEq)]
enum Waiting {
    Nothing,
    Lines,
    Rest,
}

impl HidingPipe {
    /// Gives the descriptor that the program is to write to.
    pub fn start(hider: Hider, to: &OwnedFd) -> io::Result<(HidingPipe, OwnedFd)> {
        let (from, writer) = output_pipe()?;
        let (over, running) = io::pipe()?;
        let to = to.try_clone()?;

        let thread = thread::Builder::new().spawn(move || carry(hider, from, over, to))?;
        Ok((
            HidingPipe {
                thread,
                running: Some(running),
            },
            writer,
        ))
    }

    pub fn program_has_ended(&mut self) {
        self.running = None;
    }

    /// It must not be awaited while a later command may still wait for the gate.
    pub fn finish(mut self) -> io::Result<Passed> {
        self.program_has_ended();
        match self.thread.join() {
            Ok(carried) => carried,
            Err(_) => Err(io::Error::other("the gate met a fault of its own")),
        }
    }
}

fn carry(
    mut hider: Hider,
    mut from: PipeReader,
    over: PipeReader,
    to: OwnedFd,
) -> io::Result<Passed> {
    let mut buffer = Vec::new();
    let mut waiting = Waiting::Nothing;

    loop {
        let mut polled = [&from, &over].map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN));
        let _ = poll(&mut polled, waiting.patience());
        let [has_output, is_over] = polled.map(|polled| polled.any().unwrap_or(true));

        buffer.resize(os::bytes_waiting(&from).max(1), 0);
        let read = from.read(&mut buffer);
        let has_ended = is_over || matches!(read, Ok(0));
        hider.push(&buffer[..read.unwrap_or(0)]);
        if hider.size() > MAX_RECORD {
            return Err(io::Error::other("one record of it is over 64 MiB"));
        }

        let shown = if has_ended || (!has_output && waiting == Waiting::Rest) {
            hider.release_all()
        } else if !has_output || hider.is_due() {
            hider.release_lines()
        } else {
            Vec::new()
        };
        waiting = if hider.held() == 0 {
            Waiting::Nothing
        } else if has_output {
            Waiting::Lines
        } else {
            Waiting::Rest
        };

        // If the reader has gone, so does this end of the pipe, and the program learns of it as it
        // would in a shell.
        if os::write_all(&to, &shown).is_err() || has_ended {
            break;
        }
    }

    if hider.has_hidden() {
        Ok(Passed::WithSecretsHidden)
    } else {
        Ok(Passed::Unchanged)
    }
}

impl Waiting {
    fn patience(self) -> PollTimeout {
        match self {
            Waiting::Nothing => PollTimeout::NONE,
            Waiting::Lines => LINES_AFTER_MS.into(),
            Waiting::Rest => REST_AFTER_MS.into(),
        }
    }
}
