//! The child's side: `corvid-broker --unpack`, with a socket to its parent as standard input.

use std::fs::{self, File};
use std::io::{self, BufWriter, Cursor, Read, Write};
use std::os::fd::{AsFd, RawFd};
use std::process::ExitCode;

use nix::sys::resource::{Resource, setrlimit};
use nix::unistd::close;

use super::message::Message;
use crate::core::secrets::archive::{self, Inspector, Stopped};
use crate::core::wire::{CHUNK, frame};
use crate::os;

const MAX_CPU_SECONDS: u64 = 300;

struct Sender<'a> {
    to: BufWriter<&'a File>,
    piece: Vec<u8>,
}

pub fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}

fn run() -> io::Result<()> {
    close_inherited()?;
    let parent = File::from(io::stdin().as_fd().try_clone_to_owned()?);

    // Confined before the first byte of the agent's is read.
    os::forbid_inspection()?;
    setrlimit(Resource::RLIMIT_CPU, MAX_CPU_SECONDS, MAX_CPU_SECONDS)?;
    os::only_compute()?;

    let mut bytes = Vec::new();
    (&parent).take(u64::MAX).read_to_end(&mut bytes)?;

    let mut sender = Sender {
        to: BufWriter::with_capacity(CHUNK, &parent),
        piece: vec![0; CHUNK],
    };
    let last = match archive::search(&mut sender, Cursor::new(bytes)) {
        Ok(()) => Message::Finished,
        Err(Stopped { members, error }) => Message::Failed(members, error.to_string()),
    };
    frame::write(&mut sender.to, &last)?;
    sender.to.flush()
}

/// The broker's own descriptors close by themselves, but not those that it was started with.
fn close_inherited() -> io::Result<()> {
    let entries = fs::read_dir("/proc/self/fd")?.collect::<io::Result<Vec<_>>>()?;
    let names: Vec<_> = entries.into_iter().map(|entry| entry.file_name()).collect();

    for name in names {
        if let Ok(number @ 3..) = name.to_string_lossy().parse::<RawFd>() {
            // The listing's own is closed already.
            let _ = close(number);
        }
    }
    Ok(())
}

impl Inspector for Sender<'_> {
    fn name(&mut self, members: &[String]) -> io::Result<()> {
        frame::write(&mut self.to, &Message::Name(members.to_vec()))
    }

    fn content(&mut self, members: &[String], content: &mut dyn Read) -> io::Result<()> {
        frame::write(&mut self.to, &Message::Content(members.to_vec()))?;
        loop {
            let count = content.read(&mut self.piece)?;
            if count == 0 {
                return frame::write(&mut self.to, &Message::ContentEnd);
            }
            frame::write(
                &mut self.to,
                &Message::Data(self.piece[..count].to_vec().into()),
            )?;
        }
    }
}
