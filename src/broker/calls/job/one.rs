//! One job, and those who follow it.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::backlog::Backlog;
use crate::broker::calls::clearance::Breadth;
use crate::broker::config::{Host, Profile};
use crate::core::wire::{CHUNK, CallId, Ending, Outcome, Stream};

/// Output kept for one call that can be fetched later, and for all of them together.
pub(super) const HELD_EACH: usize = 16 << 20;
pub(super) const HELD_TOTAL: usize = 256 << 20;
/// Output on its way to a reader who is there.
const IN_FLIGHT: usize = 4 * CHUNK;

const AFTER_READ: Duration = Duration::from_secs(10 * 60);
const AFTER_END: Duration = Duration::from_secs(60 * 60);

pub struct Job {
    pub id: CallId,
    pub profile: Rc<Profile>,
    /// A fleet has several, whose shares are jobs of their own.
    pub hosts: Vec<Rc<Host>>,
    pub breadth: Breadth,
    pub keeping: Keeping,
    phase: RefCell<Phase>,
    /// How it should end, once it has been told to stop. The first reason holds.
    stop: RefCell<Option<Ending>>,
    /// How much of its spooled input has gone to the server.
    sent: Cell<u64>,
    backlog: RefCell<Backlog>,
    /// Output was dropped at the back, because nobody was there to take it.
    has_overflowed: Cell<bool>,
    changed: Notify,
}

/// A job goes only forward through these, and may start at either of the first two.
pub enum Phase {
    /// For the operator.
    Waiting,
    Running,
    Ended {
        ending: Ending,
        at: Instant,
        read_at: Option<Instant>,
    },
}

/// What becomes of a job when its caller leaves.
#[derive(Clone, Copy, PartialEq)]
pub enum Keeping {
    /// An unasked read. It is stopped, and forgotten.
    WhileFollowed,
    /// An unasked read whose caller said that it may come back for the result.
    UntilFetched,
    /// It changes something, or was put to the operator. It goes on, and its result is held.
    Kept,
}

#[derive(PartialEq)]
pub enum Taken {
    Yes,
    No,
}

/// Someone following a job.
pub struct Reader {
    pub job: Rc<Job>,
    number: u64,
    missed_start: bool,
}

/// All that a job gave.
pub struct Collected {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub ending: Ending,
}

impl Job {
    pub(super) fn new(
        id: CallId,
        profile: Rc<Profile>,
        hosts: Vec<Rc<Host>>,
        breadth: Breadth,
        keeping: Keeping,
        phase: Phase,
        backlog: Backlog,
    ) -> Job {
        Job {
            id,
            profile,
            hosts,
            breadth,
            keeping,
            phase: phase.into(),
            stop: RefCell::default(),
            sent: Cell::default(),
            backlog: backlog.into(),
            has_overflowed: Cell::default(),
            changed: Notify::new(),
        }
    }

    pub fn phase(&self) -> Ref<'_, Phase> {
        self.phase.borrow()
    }

    pub fn is_waiting(&self) -> bool {
        matches!(*self.phase(), Phase::Waiting)
    }

    pub fn has_ended(&self) -> bool {
        matches!(*self.phase(), Phase::Ended { .. })
    }

    pub fn ending(&self) -> Option<Ending> {
        match &*self.phase() {
            Phase::Ended { ending, .. } => Some(ending.clone()),
            _ => None,
        }
    }

    /// Its result can be fetched with `--result`.
    pub fn is_held(&self) -> bool {
        self.keeping != Keeping::WhileFollowed
    }

    pub(super) fn has_expired(&self) -> bool {
        let Phase::Ended { at, read_at, .. } = *self.phase() else {
            return false;
        };
        is_stale(at.elapsed(), read_at.map(|read_at| read_at.elapsed()))
    }

    pub(in crate::broker::calls) fn begin_running(&self) {
        self.phase.replace(Phase::Running);
        self.changed.notify_waiters();
    }

    pub(in crate::broker::calls) fn finish(&self, ending: Ending) {
        self.phase.replace(Phase::Ended {
            ending,
            at: Instant::now(),
            read_at: None,
        });
        self.changed.notify_waiters();
    }

    pub async fn until(&self, holds: impl Fn(&Job) -> bool) {
        while !holds(self) {
            self.changed.notified().await;
        }
    }

    pub fn stop(&self, ending: Ending) {
        self.stop.borrow_mut().get_or_insert(ending);
        self.changed.notify_waiters();
    }

    pub fn abandon(&self) {
        self.stop(Ending::new(
            Outcome::Cancelled,
            "cancelled: its caller has gone",
        ));
    }

    pub fn stop_reason(&self) -> Option<Ending> {
        self.stop.borrow().clone()
    }

    /// Waits until it is told to stop.
    pub async fn stopped(&self) -> Ending {
        loop {
            if let Some(ending) = self.stop_reason() {
                return ending;
            }
            self.changed.notified().await;
        }
    }

    pub fn sent(&self) -> u64 {
        self.sent.get()
    }

    pub fn note_sent(&self, bytes: u64) {
        self.sent.set(bytes);
        self.changed.notify_waiters();
    }

    /// Adds output. Once some has been dropped, all that follows is, so that there is no gap in it.
    pub async fn push(&self, stream: Stream, bytes: Vec<u8>) {
        if bytes.is_empty() || self.has_overflowed.get() {
            return;
        }
        if self.offer(stream, bytes).await == Taken::No {
            self.has_overflowed.set(true);
        }
    }

    /// When the backlog is full it drops what has been read, else waits for a reader, else takes
    /// nothing.
    pub async fn offer(&self, stream: Stream, bytes: Vec<u8>) -> Taken {
        while !self.make_room() {
            if !self.backlog.borrow().has_readers() || self.stop.borrow().is_some() {
                return Taken::No;
            }
            self.changed.notified().await;
        }

        self.force(stream, bytes);
        Taken::Yes
    }

    /// Adds output whether or not there is room. The caller bounds how much.
    pub fn force(&self, stream: Stream, bytes: Vec<u8>) {
        self.backlog.borrow_mut().push(stream, bytes);
        self.changed.notify_waiters();
    }

    fn make_room(&self) -> bool {
        let mut backlog = self.backlog.borrow_mut();
        let may_hold = self.is_held() && backlog.all_bytes() < HELD_TOTAL;
        backlog.shrink_below(if may_hold { HELD_EACH } else { IN_FLIGHT })
    }

    /// Shows the output that is held, and leaves it held.
    pub fn peek(&self, each: impl FnMut(Stream, &[u8])) {
        self.backlog.borrow().peek(each);
    }

    pub fn follow(self: &Rc<Job>) -> Reader {
        let mut backlog = self.backlog.borrow_mut();
        Reader {
            job: self.clone(),
            number: backlog.add_reader(),
            missed_start: backlog.has_lost_its_start(),
        }
    }
}

fn is_stale(since_end: Duration, since_read: Option<Duration>) -> bool {
    since_end > AFTER_END || since_read.is_some_and(|since_read| since_read > AFTER_READ)
}

impl Reader {
    /// Reads to the end. Past `limit` bytes the rest is dropped, and a call that was done counts as
    /// truncated.
    pub async fn collect(&self, limit: usize) -> Collected {
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let mut size = 0;

        let mut ending = loop {
            let taken = self.take(|stream, bytes| {
                let fits = &bytes[..limit.saturating_sub(size).min(bytes.len())];
                match stream {
                    Stream::Stdout => stdout.extend(fits),
                    Stream::Stderr => stderr.extend(fits),
                }
                size += bytes.len();
            });
            match taken {
                Some(ending) => break ending,
                None => {
                    self.job
                        .until(|job| job.has_ended() || self.has_news())
                        .await
                }
            }
        };

        if size > limit && ending.outcome == Outcome::Done {
            let status = ending.exit_code();
            ending.outcome = Outcome::Truncated;
            ending.message = Some(format!(
                "truncated: it ended with status {status}, and its output passed {limit} bytes"
            ));
        }
        Collected {
            stdout,
            stderr,
            ending,
        }
    }

    /// Hands over some output that this reader has not seen. Gives the ending once there is no
    /// more.
    pub fn take(&self, each: impl FnMut(Stream, &[u8])) -> Option<Ending> {
        if self.has_news() {
            self.job.backlog.borrow_mut().take(self.number, each);
            self.job.changed.notify_waiters();
        }
        if self.has_news() {
            return None;
        }

        let Phase::Ended {
            ending, read_at, ..
        } = &mut *self.job.phase.borrow_mut()
        else {
            return None;
        };
        *read_at = Some(Instant::now());
        Some(self.with_what_was_missed(ending.clone()))
    }

    pub fn has_news(&self) -> bool {
        self.job.backlog.borrow().has_news_for(self.number)
    }

    fn with_what_was_missed(&self, mut ending: Ending) -> Ending {
        let is_whole = !self.missed_start && !self.job.has_overflowed.get();
        if is_whole || ending.outcome != Outcome::Done {
            return ending;
        }

        let part = if self.missed_start { "start" } else { "end" };
        let status = ending.exit_code();
        ending.outcome = Outcome::Truncated;
        ending.message = Some(format!(
            "truncated: it ran to its end with status {status}, but the {part} of its output was \
             more than the broker holds ({HELD_EACH} bytes)"
        ));
        ending
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.job.backlog.borrow_mut().remove_reader(self.number);
        self.job.changed.notify_waiters();

        if !self.job.is_held() {
            self.job.abandon();
        }
    }
}

impl Collected {
    pub fn nothing(ending: Ending) -> Collected {
        Collected {
            stdout: Vec::new(),
            stderr: Vec::new(),
            ending,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_is_held_for_ten_minutes_after_a_read_and_an_hour_after_its_end() {
        let minutes = |count: u64| Duration::from_secs(60 * count);
        let cases = [
            (59, None, false),
            (61, None, true),
            (30, Some(9), false),
            (30, Some(11), true),
            (61, Some(1), true),
        ];

        for (ended, read, expected) in cases {
            assert_eq!(
                is_stale(minutes(ended), read.map(minutes)),
                expected,
                "{ended} {read:?}"
            );
        }
    }
}
