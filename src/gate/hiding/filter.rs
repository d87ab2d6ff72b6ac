//! A thread between a program that sees real values and whatever reads its output.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::thread::{self, JoinHandle};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::core::secrets::stream::Hider;
use crate::os;

/// The longest record, such as one file's difference, that is kept in view.
const MAX_RECORD: usize = 64 << 20;
/// How long a pause releases the lines that are held, and an unfinished one.
const LINES_AFTER_MS: u16 = 5;
const REST_AFTER_MS: u16 = 500;

pub struct Filter {
    thread: JoinHandle<io::Result<bool>>,
    /// Closing it tells the thread not to wait for a child that keeps the pipe open.
    running: Option<PipeWriter>,
}

impl Filter {
    /// Gives the descriptor that the program is to write to.
    pub fn start(hider: Hider, to: &OwnedFd) -> io::Result<(Filter, OwnedFd)> {
        let (from, writer) = io::pipe()?;
        let (over, running) = io::pipe()?;
        let to = to.try_clone()?;

        // A program can open its own pipe again and read from it, so what was there a moment ago may be gone.
        nix::fcntl::fcntl(
            &from,
            nix::fcntl::FcntlArg::F_SETFL(nix::fcntl::OFlag::O_NONBLOCK),
        )?;
        let thread = thread::Builder::new().spawn(move || carry(hider, from, over, to))?;
        Ok((
            Filter {
                thread,
                running: Some(running),
            },
            writer.into(),
        ))
    }

    pub fn program_has_ended(&mut self) {
        self.running = None;
    }

    /// Whether it hid anything. It must not be awaited while a later command may still wait for the gate.
    pub fn finish(mut self) -> io::Result<bool> {
        self.program_has_ended();
        self.thread
            .join()
            .unwrap_or_else(|_| Err(io::Error::other("the gate met a fault of its own")))
    }
}

fn carry(
    mut hider: Hider,
    mut from: PipeReader,
    over: PipeReader,
    to: OwnedFd,
) -> io::Result<bool> {
    let mut buffer = Vec::new();
    let mut patience = None;

    loop {
        let mut polled = [&from, &over].map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN));
        let _ = poll(
            &mut polled,
            patience.map_or(PollTimeout::NONE, PollTimeout::from),
        );
        let [has_output, is_over] = polled.map(|polled| polled.any().unwrap_or(true));

        buffer.resize(os::bytes_waiting(&from).max(1), 0);
        let read = from.read(&mut buffer);
        let has_ended = is_over || matches!(read, Ok(0));
        hider.push(&buffer[..read.unwrap_or(0)]);
        if hider.size() > MAX_RECORD {
            return Err(io::Error::other("one record of it is over 64 MiB"));
        }

        let shown = match patience {
            _ if has_ended => hider.release_all(),
            _ if has_output && !hider.is_due() => Vec::new(),
            Some(REST_AFTER_MS) if !has_output => hider.release_all(),
            _ => hider.release_lines(),
        };
        patience = match hider.held() {
            0 => None,
            _ if has_output => Some(LINES_AFTER_MS),
            _ => Some(REST_AFTER_MS),
        };

        // If the reader has gone, so does this end of the pipe, and the program learns of it as it would in a shell.
        if os::write_all(&to, &shown).is_err() || has_ended {
            return Ok(hider.has_hidden());
        }
    }
}
