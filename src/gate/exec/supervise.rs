//! Seeing a pipeline's processes to their end, and answering their system calls meanwhile.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};

use super::process::Process;
use super::temp::TempDir;
use crate::core::eval::Notices;
use crate::core::secrets::REDACTED;
use crate::core::wire::{Ending, Outcome};
use crate::gate::confine::hiding::{HidingPipe, Passed};
use crate::gate::stop::Deadline;

/// How often a read's memory, processes and temporary files are added up.
const SAMPLE_EVERY: Duration = Duration::from_millis(100);
const SAMPLE_AT_LEAST_EVERY: Duration = Duration::from_secs(2);

pub struct Supervisor<'a> {
    deadline: Deadline<'a>,
    notices: &'a Notices,
    /// Each with its position among those that were started.
    running: Vec<(usize, Process<'a>)>,
    /// Why the processes were told to end, if they were.
    interruption: Option<Ending>,
    next_sample: Instant,
}

enum Event {
    Exited,
    Asks,
    Nothing,
}

impl<'a> Supervisor<'a> {
    pub fn new(deadline: Deadline<'a>, notices: &'a Notices) -> Self {
        Supervisor {
            deadline,
            notices,
            running: Vec::new(),
            interruption: None,
            next_sample: Instant::now() + SAMPLE_EVERY,
        }
    }

    pub fn add(&mut self, process: Process<'a>) {
        self.running.push((self.running.len(), process));
    }

    pub fn kill_all(&mut self) {
        for (_, process) in &mut self.running {
            process.kill();
        }
    }

    /// Gives the last process's status, or why they were stopped. `discard` is handed each
    /// temporary folder as its process ends.
    pub fn wait(mut self, mut discard: impl FnMut(TempDir)) -> Result<u8, Ending> {
        let last = self.running.len().saturating_sub(1);
        let mut status = 0;
        let mut hiding = Vec::new();

        while !self.running.is_empty() {
            self.enforce_limits();

            // Backwards, so that removing one moves none that is yet to be looked at.
            for (index, event) in self.poll().into_iter().enumerate().rev() {
                match event {
                    Event::Nothing => {}
                    Event::Asks => self.running[index].1.answer(),
                    Event::Exited => {
                        let (position, process) = self.running.remove(index);
                        let ended = process.finish();
                        if position == last {
                            status = ended.status;
                        }
                        if let Some(temp) = ended.temp {
                            discard(temp);
                        }
                        hiding.extend(ended.hiding.into_iter().map(|pipe| (ended.name, pipe)));
                    }
                }
            }
        }

        // Only now, since a pipe may be waiting for a command that is waiting for the gate.
        for (name, pipe) in hiding {
            self.finish_hiding(name, pipe);
        }

        match self.interruption {
            Some(ending) => Err(ending),
            None => Ok(status),
        }
    }

    fn enforce_limits(&mut self) {
        let now = Instant::now();

        if self.interruption.is_none()
            && let Err(ending) = self.deadline.check()
        {
            self.interruption = Some(ending);
            for (_, process) in &mut self.running {
                process.interrupt();
            }
        }

        for (_, process) in &mut self.running {
            process.keep_time(now);
        }

        if self.next_sample <= now {
            for (_, process) in &mut self.running {
                process.hold_to_limits();
            }
            // On a server with a great many processes, or in many calls at once, sampling must not
            // become the load.
            let pause = (now.elapsed() * 50).clamp(SAMPLE_EVERY, SAMPLE_AT_LEAST_EVERY);
            self.next_sample = Instant::now() + pause;
        }
    }

    /// Waits for something to happen, and says what it is for each process.
    fn poll(&self) -> Vec<Event> {
        let mut polled = Vec::with_capacity(2 * self.running.len() + 1);
        for (_, process) in &self.running {
            let listener = process.listener_fd().unwrap_or(process.exit_fd());
            polled.push(PollFd::new(process.exit_fd(), PollFlags::POLLIN));
            polled.push(PollFd::new(listener, PollFlags::POLLIN));
        }

        // A stop stays readable once it is raised, so it is heeded only once.
        if self.interruption.is_none() {
            polled.push(PollFd::new(self.deadline.stop.as_fd(), PollFlags::POLLIN));
        }

        let patience = self.next_timer().saturating_duration_since(Instant::now());
        let _ = ppoll(&mut polled, Some(patience.into()), None);

        polled
            .chunks_exact(2)
            .map(|pair| event_of(&pair[0], &pair[1]))
            .collect()
    }

    fn next_timer(&self) -> Instant {
        let mut next = self.next_sample;
        if self.interruption.is_none() {
            next = next.min(self.deadline.at);
        }

        let expiries = self
            .running
            .iter()
            .filter_map(|(_, process)| process.expires_at());
        expiries.fold(next, Instant::min)
    }

    fn finish_hiding(&mut self, name: &str, pipe: HidingPipe) {
        match pipe.finish() {
            Ok(Passed::Unchanged) => {}
            Ok(Passed::WithSecretsHidden) => self.notices.add(format!(
                "hidden: secret values in the output of {name} are shown as {REDACTED}"
            )),
            Err(error) => {
                let message = format!(
                    "truncated: the output of {name} could not be hidden, and was cut: {error}"
                );
                self.interruption
                    .get_or_insert(Ending::new(Outcome::Truncated, message));
            }
        }
    }
}

fn event_of(exit: &PollFd, listener: &PollFd) -> Event {
    let has = |polled: &PollFd, event| {
        polled
            .revents()
            .is_some_and(|events| events.contains(event))
    };

    // A listener hangs up when the last process has exited, a moment before that shows on its
    // pidfd.
    if has(exit, PollFlags::POLLIN) || has(listener, PollFlags::POLLHUP) {
        Event::Exited
    } else if has(listener, PollFlags::POLLIN) {
        Event::Asks
    } else {
        Event::Nothing
    }
}
