//! What carrying out a ruling comes to.

use std::io;
use std::os::fd::OwnedFd;

use super::denial::Denial;
use crate::os::Reply;

pub enum Answer {
    Reply(Reply),
    /// The call fails, and the caller may be told why.
    Refuse(Denial),
    /// The call gets this reply. It has been denied something, or Landlock is about to deny it.
    Noted(Reply, Denial),
    /// A thread will reply.
    Later,
}

impl Answer {
    pub const CONTINUE: Answer = Answer::Reply(Reply::Continue);
    pub const DONE: Answer = Answer::Reply(Reply::Done);

    /// A failure that needs no notice.
    pub fn fail(errno: i32) -> Answer {
        Answer::Reply(Reply::Fail(errno))
    }

    /// `flags` are those of the `open` or `socket` call, which mark close-on-exec by the same bit.
    pub fn give(file: impl Into<OwnedFd>, flags: i32) -> Answer {
        Answer::Reply(Reply::Give {
            file: file.into(),
            close_on_exec: flags & libc::O_CLOEXEC != 0,
        })
    }
}

const _: () = assert!(libc::O_CLOEXEC == libc::SOCK_CLOEXEC);

/// The command meets the error that the gate met in its place.
pub fn failure(error: &io::Error) -> Reply {
    Reply::Fail(error.raw_os_error().unwrap_or(libc::EACCES))
}
