//! The standard streams of a whole line, and the pipes that commands write to.

use std::io::{self, PipeReader};
use std::os::fd::OwnedFd;

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::core::wire::link::Input;

pub struct Stdio {
    pub input: Option<OwnedFd>,
    /// What the caller says that the input is.
    pub promised: Input,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
}

/// A pipe from a command to the gate. Reading it never blocks: the command can open its own pipe
/// again and read from it, so what was there a moment ago may be gone.
pub fn output_pipe() -> io::Result<(PipeReader, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok((reader, writer.into()))
}
