//! A call in the broker's memory: its output on the way to its readers, and its result while it is held.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::config::{Host, Profile};
use crate::core::line::Refusal;
use crate::core::wire::{CHUNK, CallId, Ending, Outcome, Stream};

/// Output kept for one call that can be fetched later, and for all of them together.
const HELD_EACH: usize = 16 << 20;
const HELD_TOTAL: usize = 256 << 20;
const HELD_COUNT: usize = 2000;
/// Output on its way to a reader who is there.
const IN_FLIGHT: usize = 4 * CHUNK;
const AFTER_READ: Duration = Duration::from_secs(10 * 60);
const AFTER_END: Duration = Duration::from_secs(60 * 60);
pub const MAX_LIVE_PER_PROFILE: usize = 512;

#[derive(Default)]
pub struct Jobs {
    by_id: RefCell<HashMap<CallId, Rc<Job>>>,
    bytes: Rc<Cell<usize>>,
}

pub struct Job {
    pub id: CallId,
    pub profile: Rc<Profile>,
    /// For a fleet, its first host.
    pub host: Rc<Host>,
    /// The hosts of an `--each`, whose calls are jobs of their own.
    pub fleet: Vec<Rc<Host>>,
    /// Its result is held for `--result`, and it goes on when its caller leaves.
    pub is_held: bool,
    pub state: RefCell<State>,
    changed: Notify,
    all_bytes: Rc<Cell<usize>>,
}

#[derive(Default)]
pub struct State {
    pub waiting: bool,
    /// A read that nobody was asked about, which is worth nothing once its caller has the result or has gone.
    pub is_plain_read: bool,
    /// How much of its spooled input has gone to the server.
    pub sent: u64,
    /// How it should end, if it has been told to stop.
    pub stop: Option<Ending>,
    pub ending: Option<Ending>,
    chunks: VecDeque<(Stream, Vec<u8>)>,
    /// How many chunks have been dropped from the front.
    first: usize,
    bytes: usize,
    /// Output was dropped at the back, because nobody was there to take it.
    overflowed: bool,
    /// The next chunk of each reader.
    readers: BTreeMap<u64, usize>,
    ended_at: Option<Instant>,
    read_at: Option<Instant>,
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

impl Jobs {
    pub fn add(
        &self,
        id: CallId,
        profile: Rc<Profile>,
        host: Rc<Host>,
        fleet: Vec<Rc<Host>>,
        is_held: bool,
    ) -> Rc<Job> {
        if is_held {
            self.expire();
        }
        let job = Rc::new(Job {
            id,
            profile,
            host,
            fleet,
            is_held,
            state: RefCell::default(),
            changed: Notify::new(),
            all_bytes: self.bytes.clone(),
        });
        self.by_id.borrow_mut().insert(id, job.clone());
        job
    }

    pub fn get(&self, id: CallId, profile: &Profile) -> Option<Rc<Job>> {
        self.by_id
            .borrow()
            .get(&id)
            .filter(|job| job.profile.name == profile.name && !job.has_expired())
            .cloned()
    }

    pub fn remove(&self, id: CallId) {
        self.by_id.borrow_mut().remove(&id);
    }

    pub fn count_live(&self, wanted: impl Fn(&Job) -> bool) -> usize {
        self.by_id
            .borrow()
            .values()
            .filter(|job| !job.has_ended() && wanted(job))
            .count()
    }

    /// Stops, and forgets, each job that `objection` refuses.
    pub fn revoke(&self, objection: impl Fn(&Job) -> Option<Refusal>) {
        self.by_id.borrow_mut().retain(|_, job| {
            let refusal = objection(job);
            refusal.iter().for_each(|refusal| {
                job.stop(Ending::new(
                    Outcome::Cancelled,
                    format!("cancelled: {}", refusal.reason),
                ))
            });
            refusal.is_none()
        });
    }

    /// Drops results that have been held long enough, and then the oldest while there are too many.
    pub fn expire(&self) {
        let mut jobs = self.by_id.borrow_mut();
        jobs.retain(|_, job| !job.has_expired());
        while jobs.len() > HELD_COUNT || self.bytes.get() > HELD_TOTAL - 4 * HELD_EACH {
            let ended = jobs.values().filter_map(|job| {
                job.state
                    .borrow()
                    .ended_at
                    .map(|at| (job.state.borrow().read_at.is_none(), at, job.id))
            });
            let Some((_, _, oldest)) = ended.min() else {
                break;
            };
            jobs.remove(&oldest);
        }
    }

    /// Ends what the broker cannot leave behind. A write that has been sent finishes on the server without us.
    pub async fn wind_down(&self) {
        let jobs: Vec<_> = self
            .by_id
            .borrow()
            .values()
            .filter(|job| !job.is_held || job.state.borrow().waiting)
            .cloned()
            .collect();
        jobs.iter().for_each(|job| {
            job.stop(Ending::new(
                Outcome::Cancelled,
                "cancelled: the broker is stopping",
            ))
        });
        let all_ended = async {
            for job in &jobs {
                job.until(|state| state.ending.is_some()).await;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        };
        let _ = timeout(Duration::from_secs(1), all_ended).await;
    }
}

impl Job {
    pub fn hosts(&self) -> &[Rc<Host>] {
        if self.fleet.is_empty() {
            std::slice::from_ref(&self.host)
        } else {
            &self.fleet
        }
    }

    pub fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.borrow_mut());
        self.changed.notify_waiters();
    }

    pub async fn until(&self, holds: impl Fn(&State) -> bool) {
        while !holds(&self.state.borrow()) {
            self.changed.notified().await;
        }
    }

    pub fn stop(&self, ending: Ending) {
        self.update(|state| _ = state.stop.get_or_insert(ending));
    }

    pub fn abandon(&self) {
        self.stop(Ending::new(
            Outcome::Cancelled,
            "cancelled: its caller has gone",
        ));
    }

    /// Waits until it is told to stop.
    pub async fn stopped(&self) -> Ending {
        loop {
            if let Some(ending) = self.state.borrow().stop.clone() {
                return ending;
            }
            self.changed.notified().await;
        }
    }

    pub fn finish(&self, ending: Ending) {
        self.update(|state| {
            (state.waiting, state.ending, state.ended_at) =
                (false, Some(ending), Some(Instant::now()))
        });
    }

    pub fn has_ended(&self) -> bool {
        self.state.borrow().ending.is_some()
    }

    fn has_expired(&self) -> bool {
        let state = self.state.borrow();
        state.ended_at.is_some_and(|ended| {
            is_stale(ended.elapsed(), state.read_at.map(|read| read.elapsed()))
        })
    }

    /// Adds output. Once some has been dropped, all that follows is, so that there is no gap in it.
    pub async fn push(&self, stream: Stream, bytes: Vec<u8>) {
        let has_overflowed = self.state.borrow().overflowed;
        if !bytes.is_empty() && !has_overflowed && self.offer(stream, bytes).await == Taken::No {
            self.state.borrow_mut().overflowed = true;
        }
    }

    /// When the buffer is full it drops what has been read, else waits for a reader, else takes nothing.
    pub async fn offer(&self, stream: Stream, bytes: Vec<u8>) -> Taken {
        while !self.make_room() {
            let is_hopeless = |state: &State| state.readers.is_empty() || state.stop.is_some();
            if is_hopeless(&self.state.borrow()) {
                return Taken::No;
            }
            self.changed.notified().await;
        }
        self.force(stream, bytes);
        Taken::Yes
    }

    /// Adds output whether or not there is room. The caller bounds how much.
    pub fn force(&self, stream: Stream, bytes: Vec<u8>) {
        self.all_bytes.set(self.all_bytes.get() + weight(&bytes));
        self.update(|state| {
            state.bytes += weight(&bytes);
            state.chunks.push_back((stream, bytes));
        });
    }

    fn make_room(&self) -> bool {
        let state = &mut *self.state.borrow_mut();
        let room = if self.is_held && self.all_bytes.get() < HELD_TOTAL {
            HELD_EACH
        } else {
            IN_FLIGHT
        };
        let slowest = state.readers.values().min().copied();

        while state.bytes >= room && slowest.is_some_and(|next| next > state.first) {
            let dropped = state
                .chunks
                .pop_front()
                .map_or(0, |(_, chunk)| weight(&chunk));
            state.first += 1;
            state.bytes -= dropped;
            self.all_bytes.set(self.all_bytes.get() - dropped);
        }
        state.bytes < room
    }

    /// Shows the output that is held, and leaves it held.
    pub fn peek(&self, mut each: impl FnMut(Stream, &[u8])) {
        for (stream, chunk) in &self.state.borrow().chunks {
            chunk
                .chunks(2 * CHUNK)
                .for_each(|piece| each(*stream, piece));
        }
    }

    pub fn follow(self: &Rc<Job>) -> Reader {
        let mut state = self.state.borrow_mut();
        let (number, first) = (
            state
                .readers
                .last_key_value()
                .map_or(0, |(number, _)| number + 1),
            state.first,
        );
        state.readers.insert(number, first);
        Reader {
            job: self.clone(),
            number,
            missed_start: first > 0,
        }
    }
}

fn is_stale(since_end: Duration, since_read: Option<Duration>) -> bool {
    since_end > AFTER_END || since_read.is_some_and(|since_read| since_read > AFTER_READ)
}

/// What a chunk costs in memory, so that many tiny ones are bounded too.
fn weight(chunk: &Vec<u8>) -> usize {
    chunk.capacity() + 64
}

impl Drop for Job {
    fn drop(&mut self) {
        self.all_bytes
            .set(self.all_bytes.get() - self.state.get_mut().bytes);
    }
}

impl Reader {
    /// Reads to the end. Past `limit` bytes the rest is dropped, and a call that was done counts as truncated.
    pub async fn collect(&self, limit: usize) -> ([Vec<u8>; 2], Ending) {
        let (mut streams, mut size) = ([Vec::new(), Vec::new()], 0);
        loop {
            let taken = self.take(|stream, bytes| {
                streams[stream as usize]
                    .extend(&bytes[..limit.saturating_sub(size).min(bytes.len())]);
                size += bytes.len();
            });
            match taken {
                Some(ending) if size > limit && ending.outcome == Outcome::Done => {
                    let message = format!(
                        "truncated: it ended with status {}, and its output passed {limit} bytes",
                        ending.exit_code()
                    );
                    return (
                        streams,
                        Ending {
                            outcome: Outcome::Truncated,
                            message: Some(message),
                            ..ending
                        },
                    );
                }
                Some(ending) => return (streams, ending),
                None => self.news(false).await,
            }
        }
    }

    /// Hands over some output that this reader has not seen. Returns the ending once there is no more.
    pub fn take(&self, mut each: impl FnMut(Stream, &[u8])) -> Option<Ending> {
        let state = &mut *self.job.state.borrow_mut();
        let next = state.readers.get_mut(&self.number)?;
        for (stream, chunk) in state.chunks.range(*next - state.first..).take(8) {
            chunk
                .chunks(2 * CHUNK)
                .for_each(|piece| each(*stream, piece));
            *next += 1;
            self.job.changed.notify_waiters();
        }
        let mut ending = state
            .ending
            .clone()
            .filter(|_| *next == state.first + state.chunks.len())?;
        state.read_at = Some(Instant::now());
        if ending.outcome == Outcome::Done && (state.overflowed || self.missed_start) {
            let (part, status) = (
                if self.missed_start { "start" } else { "end" },
                ending.exit_code(),
            );
            let message = format!(
                "truncated: it ran to its end with status {status}, but the {part} of its output was more than the broker holds ({HELD_EACH} bytes)"
            );
            (ending.outcome, ending.message) = (Outcome::Truncated, Some(message));
        }
        Some(ending)
    }

    /// Waits for more output, for the end, or for the call to start or stop waiting.
    pub async fn news(&self, was_waiting: bool) {
        let has_output =
            |state: &State| state.readers[&self.number] < state.first + state.chunks.len();
        self.job
            .until(|state| {
                has_output(state) || state.ending.is_some() || state.waiting != was_waiting
            })
            .await;
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.job
            .update(|state| state.readers.retain(|&number, _| number != self.number));
        if !self.job.is_held {
            self.job.abandon();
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
