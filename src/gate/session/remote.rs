//! The broker's end of one call on a link, with that call's own flow control.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::iter;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::core::line::Refusal;
use crate::core::policy::Class;
use crate::core::wire::link::{FromGate, Input, MAX_SPOOLED, WINDOW};
use crate::core::wire::{CallId, Ending, Stream, frame};
use crate::gate::caller::{Caller, Challenge, Gone};
use crate::gate::stop::{Reason, Stop};
use crate::os;

/// How long the broker may be silent between two pieces of input.
const PATIENCE_FOR_HASHED: Duration = Duration::from_secs(60);
const PATIENCE_FOR_STREAMED: Duration = Duration::from_secs(86_400);

#[derive(Clone)]
pub struct Remote(Arc<Shared>);

struct Shared {
    id: CallId,
    challenge: Challenge,
    /// As the broker sent it.
    class: Class,
    stop: Stop,
    flow: Mutex<Flow>,
    changed: Condvar,
}

#[derive(Default)]
struct Flow {
    /// How much more output the broker has room for.
    credit: u64,
    input: VecDeque<Vec<u8>>,
    input_bytes: u64,
    has_input_ended: bool,
    /// Nobody is listening any more.
    is_closed: bool,
}

impl Remote {
    pub fn new(id: CallId, challenge: Challenge, class: Class) -> io::Result<Remote> {
        let flow = Flow {
            credit: WINDOW,
            ..Flow::default()
        };
        Ok(Remote(Arc::new(Shared {
            id,
            challenge,
            class,
            stop: Stop::new()?,
            flow: Mutex::new(flow),
            changed: Condvar::new(),
        })))
    }

    pub fn id(&self) -> CallId {
        self.0.id
    }

    /// Fails if the broker sends more than its window, which would be held in memory.
    pub fn push_input(&self, bytes: Vec<u8>) -> io::Result<()> {
        let mut flow = lock(&self.0.flow);
        flow.input_bytes += bytes.len() as u64;

        // Empty pieces use no credit, so there could be any number of them.
        if flow.input_bytes > WINDOW || bytes.is_empty() {
            return Err(io::Error::other(
                "the broker sent input that it had no credit for",
            ));
        }

        flow.input.push_back(bytes);
        self.0.changed.notify_all();
        Ok(())
    }

    pub fn end_input(&self) {
        self.update(|flow| flow.has_input_ended = true);
    }

    pub fn add_credit(&self, bytes: u64) {
        self.update(|flow| flow.credit = flow.credit.saturating_add(bytes));
    }

    pub fn cancel(&self) {
        self.0.stop.raise(Reason::Cancelled);
        self.close();
    }

    /// The link has ended. A read is stopped, and a write is left to finish.
    pub fn abandon(&self) {
        if self.0.class == Class::Read {
            self.0.stop.raise(Reason::CallerGone);
        }
        self.close();
    }

    pub fn close(&self) {
        self.update(|flow| flow.is_closed = true);
    }

    fn update(&self, change: impl FnOnce(&mut Flow)) {
        change(&mut lock(&self.0.flow));
        self.0.changed.notify_all();
    }

    /// All of the input, if it is what was signed. Nothing runs on a part of it.
    fn spool(&self, length: u64, sha256: [u8; 32]) -> Result<Vec<u8>, Ending> {
        let mut spooled = Vec::new();
        while (spooled.len() as u64) < length.min(MAX_SPOOLED) {
            let Some(piece) = self.next_input(PATIENCE_FOR_HASHED) else {
                return Err(Ending::not_started("its input did not arrive whole"));
            };
            spooled.extend(piece);
        }

        if Sha256::digest(&spooled)[..] != sha256 {
            let reason = "it is not the content that was signed";
            return Err(Refusal::new("(standard input)", reason).into());
        }
        Ok(spooled)
    }

    /// None at the input's end, or once the broker has gone or been silent for `patience`.
    fn next_input(&self, patience: Duration) -> Option<Vec<u8>> {
        let must_wait =
            |flow: &mut Flow| flow.input.is_empty() && !flow.has_input_ended && !flow.is_closed;
        let flow = lock(&self.0.flow);
        let (mut flow, _) = self
            .0
            .changed
            .wait_timeout_while(flow, patience, must_wait)
            .ok()?;

        let bytes = flow.input.pop_front()?;
        flow.input_bytes -= bytes.len() as u64;
        drop(flow);

        let _ = send(&FromGate::Credit(self.0.id, bytes.len() as u64));
        Some(bytes)
    }

    /// Waits for some credit, and takes as much of it as is `wanted`.
    fn take_credit(&self, wanted: usize) -> Result<usize, Gone> {
        let must_wait = |flow: &mut Flow| flow.credit == 0 && !flow.is_closed;
        let flow = lock(&self.0.flow);
        let mut flow = self
            .0
            .changed
            .wait_while(flow, must_wait)
            .map_err(|_| Gone)?;
        if flow.is_closed {
            return Err(Gone);
        }

        let taken = flow.credit.min(wanted as u64);
        flow.credit -= taken;
        Ok(taken as usize)
    }
}

impl Caller for Remote {
    fn challenge(&self) -> Option<&Challenge> {
        Some(&self.0.challenge)
    }

    fn input(&self, input: Input) -> Result<Option<OwnedFd>, Ending> {
        let piped = match input {
            Input::None => return Ok(None),
            Input::Streamed => {
                let remote = self.clone();
                pipe_of(iter::from_fn(move || {
                    remote.next_input(PATIENCE_FOR_STREAMED)
                }))
            }
            Input::Hashed { length, sha256 } => pipe_of(iter::once(self.spool(length, sha256)?)),
        };
        piped.map(Some).map_err(Ending::not_started)
    }

    fn output(&self, stream: Stream, mut bytes: &[u8]) -> Result<(), Gone> {
        while !bytes.is_empty() {
            let (now, later) = bytes.split_at(self.take_credit(bytes.len())?);
            send(&FromGate::Output(self.0.id, stream, now.to_vec().into()))?;
            bytes = later;
        }
        Ok(())
    }

    fn stop(&self) -> &Stop {
        &self.0.stop
    }
}

/// A pipe that a thread fills with `pieces`, until they end or its reader goes.
fn pipe_of(pieces: impl Iterator<Item = Vec<u8>> + Send + 'static) -> io::Result<OwnedFd> {
    let (reader, mut writer) = io::pipe()?;
    thread::Builder::new().spawn(move || {
        for piece in pieces {
            if writer.write_all(&piece).is_err() {
                return;
            }
        }
    })?;
    Ok(reader.into())
}

/// The lock on standard output keeps the frames of different calls apart.
pub fn send(message: &FromGate) -> Result<(), Gone> {
    let frame = frame::encode(message);
    os::write_all(io::stdout().lock(), &frame).map_err(|_| Gone)
}

/// A panic in one call must not take the link's other calls with it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
