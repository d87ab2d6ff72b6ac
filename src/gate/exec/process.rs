//! One running command: its timers, its limits, and how it ended.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use super::launch::launch;
use super::prepare::Prepared;
use super::temp::TempDir;
use crate::core::eval::Notices;
use crate::core::line::Sink;
use crate::core::policy::{Class, Limits, Run, Step};
use crate::gate::confine::hiding::HidingPipe;
use crate::gate::confine::{Conclusion, Watch};
use crate::os::{self, Child, Exit};

/// How long a command has between SIGTERM and SIGKILL, where it gets both.
const GRACE: Duration = Duration::from_secs(2);
/// As `timeout` gives it. The statuses from here up are not a program's own failures.
const TIMED_OUT: u8 = 124;
const KILLED_FOR_FILE_SIZE: u8 = 128 + libc::SIGXFSZ as u8;

pub struct Process<'a> {
    child: Child,
    /// None without seccomp.
    watch: Option<Watch<'a>>,
    hiding: Vec<HidingPipe>,
    temp: Option<TempDir>,
    run: &'a Run,
    limits: Limits,
    notices: &'a Notices,
    stderr: Sink,
    timeout: Timeout,
    /// Set once it has been told to end.
    kill_at: Option<Instant>,
}

/// A command's own `timeout N`.
#[derive(Clone, Copy, PartialEq)]
enum Timeout {
    None,
    At(Instant),
    Expired,
}

pub struct Ended<'a> {
    pub name: &'a str,
    pub status: u8,
    /// These may still hold some of its output.
    pub hiding: Vec<HidingPipe>,
    pub temp: Option<TempDir>,
}

impl<'a> Process<'a> {
    pub fn start(
        step: &Step,
        mut prepared: Prepared<'a>,
        stdio: [&OwnedFd; 3],
        hiding: Vec<HidingPipe>,
    ) -> io::Result<Self> {
        let (child, listener) = launch(&mut prepared, stdio)?;
        let timeout = match step.prefix.timeout {
            Some(timeout) => Timeout::At(Instant::now() + timeout),
            None => Timeout::None,
        };

        let Prepared { confined, temp, .. } = prepared;
        Ok(Process {
            run: confined.run,
            limits: confined.scope.role().limits,
            notices: &confined.scope.state.notices,
            watch: listener.map(|listener| Watch::new(listener, confined, child.pid)),
            child,
            hiding,
            temp,
            stderr: step.streams.stderr,
            timeout,
            kill_at: None,
        })
    }

    /// Readable once it has exited.
    pub fn exit_fd(&self) -> BorrowedFd<'_> {
        self.child.as_fd()
    }

    /// Readable while one of its system calls waits for an answer.
    pub fn listener_fd(&self) -> Option<BorrowedFd<'_>> {
        self.watch.as_ref().map(AsFd::as_fd)
    }

    pub fn answer(&mut self) {
        if let Some(watch) = &mut self.watch {
            watch.answer();
        }
    }

    pub fn expires_at(&self) -> Option<Instant> {
        match self.timeout {
            Timeout::At(at) => Some(at),
            Timeout::None | Timeout::Expired => None,
        }
    }

    pub fn keep_time(&mut self, now: Instant) {
        if self.expires_at().is_some_and(|at| at <= now) {
            self.timeout = Timeout::Expired;
            self.signal(libc::SIGTERM);
        }
        if self.kill_at.is_some_and(|at| at <= now) {
            self.kill();
        }
    }

    /// A write gets the chance to clean up. A read has nothing to clean.
    pub fn interrupt(&mut self) {
        if self.is_read() {
            self.kill();
        } else {
            self.signal(libc::SIGTERM);
        }
    }

    pub fn kill(&mut self) {
        self.signal(libc::SIGKILL);
    }

    fn signal(&mut self, signal: i32) {
        self.child.signal_group(signal);
        self.kill_at.get_or_insert(Instant::now() + GRACE);
    }

    /// The kernel's limits hold for one process or file. This holds the whole of a read to them.
    pub fn hold_to_limits(&mut self) {
        if !self.is_read() {
            return;
        }

        let temp_path = self.temp.as_ref().map(|temp| temp.path.as_path());
        let usage = os::group_usage(self.child.pid, temp_path);
        let temp_size = match &self.temp {
            Some(temp) => temp.size(usage.temp_files),
            None => 0,
        };
        // The measures are then false, and the call is about to be stopped for that.
        if os::shortage::was_met() {
            return;
        }

        let measures = [
            ("max_memory", usage.memory, self.limits.memory),
            ("max_processes", usage.threads, self.limits.processes.into()),
            ("max_temp", temp_size, self.limits.temp),
        ];
        for (key, used, limit) in measures {
            if used > limit {
                self.notices.add(killed_for(&self.run.typed, key, limit));
                self.kill();
                return;
            }
        }
    }

    /// For a process that has exited.
    pub fn finish(mut self) -> Ended<'a> {
        // A confined command cannot leave its group, so this ends all that it started. An
        // unconfined one may have been asked to start a daemon.
        if self.watch.is_some() || self.kill_at.is_some() {
            self.child.signal_group(libc::SIGKILL);
        }
        let exit = self.child.wait();

        if self.run.template.class == Class::Read
            && let Some(notice) = notice_of_limit(&self.run.typed, &exit, self.limits, self.kill_at)
        {
            self.notices.add(notice);
        }
        if let Some(watch) = self.watch {
            watch.report(conclusion_of(&exit, self.stderr));
        }
        for pipe in &mut self.hiding {
            pipe.program_has_ended();
        }

        let status = if self.timeout == Timeout::Expired {
            TIMED_OUT
        } else {
            exit.status
        };
        Ended {
            name: &self.run.typed,
            status,
            hiding: self.hiding,
            temp: self.temp,
        }
    }

    fn is_read(&self) -> bool {
        self.run.template.class == Class::Read
    }
}

fn conclusion_of(exit: &Exit, stderr: Sink) -> Conclusion {
    match exit.status {
        0 => Conclusion::Succeeded,
        1..TIMED_OUT if stderr != Sink::Stderr => Conclusion::FailedUnheard,
        _ => Conclusion::Failed,
    }
}

/// For a read that one of the kernel's limits may have ended. `kill_at` is set if the gate did.
fn notice_of_limit(
    name: &str,
    exit: &Exit,
    limits: Limits,
    kill_at: Option<Instant>,
) -> Option<String> {
    if exit.status == KILLED_FOR_FILE_SIZE {
        return Some(killed_for(name, "max_temp", limits.temp));
    }

    // An allocation that is refused leaves no sign but the program's own failure.
    let memory = limits.memory;
    let failed_by_itself = exit.status != 0 && kill_at.is_none();
    if failed_by_itself && exit.peak_memory > memory / 3 {
        return Some(format!(
            "{name} may have failed on the role's max_memory of {memory}"
        ));
    }
    None
}

fn killed_for(name: &str, key: &str, limit: u64) -> String {
    format!("{name} was killed for passing the role's {key} of {limit}")
}
