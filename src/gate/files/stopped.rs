//! Why a file operation did not reach its end.

use std::io;

use crate::core::line::Refusal;
use crate::core::wire::Ending;
use crate::os::shortage;

pub enum Stopped {
    /// Reported as a program would: a message, and status 1.
    Failed(io::Error),
    Ended(Ending),
}

impl From<io::Error> for Stopped {
    fn from(error: io::Error) -> Self {
        Stopped::Failed(shortage::noting::<(), _>(Err(error)).unwrap_err())
    }
}

impl From<Refusal> for Stopped {
    fn from(refusal: Refusal) -> Self {
        Stopped::Ended(refusal.into())
    }
}

impl From<Ending> for Stopped {
    fn from(ending: Ending) -> Self {
        Stopped::Ended(ending)
    }
}
