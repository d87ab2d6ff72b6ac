//! This process's own mask and limits.

use std::io;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{self, Mode};

/// The process's umask. Reading it means setting it, so no other thread may be making a file.
pub fn umask() -> u32 {
    let mask = stat::umask(Mode::S_IRWXO);
    stat::umask(mask);
    mask.bits()
}

/// Lifts the soft limit on descriptors to the hard one.
pub fn raise_file_limit() -> io::Result<()> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?)
}
