//! Reading and writing descriptors that another program set up.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// Writes past the standard library's line buffer, and waits even if the descriptor was left
/// non-blocking.
pub fn write_all(to: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match nix::unistd::write(&to, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::EINTR) => {}
            Err(Errno::EAGAIN) => wait_for(to.as_fd(), PollFlags::POLLOUT),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Standard input, which waits even if the descriptor was left non-blocking.
pub struct PatientStdin;

impl io::Read for PatientStdin {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let stdin = io::stdin();
        loop {
            match nix::unistd::read(&stdin, buffer) {
                Err(Errno::EINTR) => {}
                Err(Errno::EAGAIN) => wait_for(stdin.as_fd(), PollFlags::POLLIN),
                // A closed descriptor reads as empty, as it does for the standard library.
                Err(Errno::EBADF) => return Ok(0),
                result => return Ok(result?),
            }
        }
    }
}

/// Whatever ends the wait, the caller's next attempt tells what happened.
fn wait_for(fd: BorrowedFd, event: PollFlags) {
    let _ = poll(&mut [PollFd::new(fd, event)], PollTimeout::NONE);
}

/// How many bytes a pipe holds now.
pub fn bytes_waiting(pipe: &impl AsRawFd) -> usize {
    let mut count: libc::c_int = 0;
    // SAFETY: FIONREAD writes one int, and leaves it zero on failure.
    unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &mut count) };
    count as usize
}
