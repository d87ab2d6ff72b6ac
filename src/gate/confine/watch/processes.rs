//! A command's calls on processes: starting programs, forking and signalling.

use std::path::PathBuf;

use nix::unistd::{Pid, getpgid};

use super::answer::Answer;
use super::denial::Denial;
use crate::gate::confine::command::Confined;
use crate::gate::paths::locate;
use crate::os::{self, Access};

/// A command's process group, which none of its processes can leave.
pub struct Group {
    id: i32,
    max_processes: u64,
    /// An upper bound on its live processes and threads.
    processes: u64,
}

impl Group {
    pub fn new(id: i32, max_processes: u64) -> Group {
        Group {
            id,
            max_processes,
            processes: 1,
        }
    }

    pub fn count_fork(&mut self) -> Answer {
        // The gate hears of no exit, so it counts again before it refuses.
        if self.processes >= self.max_processes {
            self.processes = os::group_usage(self.id, None).threads;
        }
        if self.processes >= self.max_processes {
            return Answer::Refuse(Denial::TooManyProcesses);
        }

        self.processes += 1;
        Answer::CONTINUE
    }

    pub fn signal_if_own(&self, pid: i32) -> Answer {
        let is_own = match pid {
            // These name the caller's own group, and a group by its id.
            0 => true,
            ..0 => pid == -self.id,
            _ => getpgid(Some(Pid::from_raw(pid))) == Ok(Pid::from_raw(self.id)),
        };

        if is_own {
            Answer::CONTINUE
        } else {
            Answer::Refuse(Denial::Signalling)
        }
    }
}

pub fn start_if_granted(command: &Confined, path: PathBuf) -> Answer {
    let program = locate(None, &path);
    if program.file.is_none() {
        return Answer::fail(libc::ENOENT);
    }

    // A race past this check still meets Landlock, and whatever starts stays in this sandbox.
    if let Some(real) = program.real
        && command.sandbox.grants(&real, Access::Execute)
    {
        return Answer::CONTINUE;
    }
    Answer::Refuse(Denial::Starting(path))
}

/// A search of `PATH` tries many names that are not there, and those need no notice.
pub fn refuse_start(path: PathBuf) -> Answer {
    match locate(None, &path).file {
        Some(_) => Answer::Refuse(Denial::Starting(path)),
        None => Answer::fail(libc::ENOENT),
    }
}
