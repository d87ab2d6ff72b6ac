//! Each thing that a command can be denied, and the error that it then meets.

use std::path::PathBuf;

#[derive(Debug)]
pub enum Denial {
    Reading(PathBuf),
    /// The same, by a call that looks like one which programs make in passing.
    TryingToRead(PathBuf),
    ReadingStream(PathBuf),
    ReadingDenied {
        path: PathBuf,
        pattern: String,
    },
    ReadingClosed {
        path: PathBuf,
        why: String,
    },
    TooManyViews,

    Writing(PathBuf),
    Metadata(PathBuf),
    Attributes,
    PlantingInRepository(PathBuf),
    TouchingDenied {
        path: PathBuf,
        pattern: String,
    },
    Exposing(Exposure, PathBuf),

    Network,
    NetworkState,
    SocketFamily(i32),
    DatagramPair,
    TooManySocketPairs,
    Listening,
    /// Listening, by the client of a daemon.
    OfferingSocket,
    Connecting(PathBuf),
    AbstractSocket,
    UnreadableAddress,

    Starting(PathBuf),
    TooManyProcesses,
    Signalling,
    LeavingGroup,
    UnknownCall(i64),
}

/// How a writer would open up a file that the role keeps from the agent.
#[derive(Debug, Clone, Copy)]
pub enum Exposure {
    Renaming,
    Widening,
    Reading,
}

impl Denial {
    /// Where a program can do without, this is the error that tells it to.
    pub fn errno(&self) -> i32 {
        match self {
            Denial::Metadata(_)
            | Denial::DatagramPair
            | Denial::Signalling
            | Denial::LeavingGroup => libc::EPERM,
            Denial::Attributes => libc::EOPNOTSUPP,
            Denial::SocketFamily(_) => libc::EAFNOSUPPORT,
            Denial::UnknownCall(_) => libc::ENOSYS,
            Denial::TooManyViews => libc::ENOMEM,
            Denial::TooManySocketPairs => libc::EMFILE,
            Denial::TooManyProcesses => libc::EAGAIN,
            _ => libc::EACCES,
        }
    }
}
