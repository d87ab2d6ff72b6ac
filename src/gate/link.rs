//! Link mode: one broker, many calls at once, each on its own thread with its own flow control.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufReader, Write};
use std::os::fd::OwnedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::{self, Scope};
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::call::{self, Caller};
use super::stop::{Reason, Stop};
use super::{Gate, claim, resolve, signers};
use crate::core::line::Refusal;
use crate::core::policy::{Class, Role};
use crate::core::wire::frame::{self, MAX_FRAME};
use crate::core::wire::link::{
    FromGate, GREETING, Hello, Input, MAX_CALLS, MAX_SPOOLED, ToGate, VERSION, WINDOW,
};
use crate::core::wire::statement::{Purpose, Signature};
use crate::core::wire::{CHUNK, CallId, Ending, Outcome, Stream};
use crate::os;

struct Link<'a> {
    gate: &'a Gate,
    challenge: [u8; 32],
    calls: Mutex<HashMap<CallId, Remote>>,
    /// The role whose digest the broker last heard.
    announced: Mutex<Weak<Role>>,
}

/// The broker's end of one call.
#[derive(Clone)]
struct Remote(Arc<Shared>);

struct Shared {
    id: CallId,
    challenge: [u8; 32],
    is_read: bool,
    stop: Stop,
    flow: Mutex<Flow>,
    changed: Condvar,
}

#[derive(Default)]
struct Flow {
    credit: u64,
    input: VecDeque<Vec<u8>>,
    input_bytes: u64,
    input_ended: bool,
    /// Nobody is listening any more.
    closed: bool,
}

pub fn serve(gate: &Gate) -> Ending {
    let link = Link {
        gate,
        challenge: os::random(),
        calls: Mutex::default(),
        announced: Mutex::default(),
    };
    let hello = Hello::new(link.challenge, env!("CARGO_PKG_VERSION"), gate.landlock_abi);
    let _ = os::write_all(
        io::stdout(),
        &[
            format!("{GREETING}{VERSION}\n").into_bytes(),
            frame::encode(&FromGate::Hello(hello)),
        ]
        .concat(),
    );
    // The scope ends when the last call has: reads are stopped below, and writes are left to finish.
    thread::scope(|scope| {
        let _ = thread::Builder::new().spawn_scoped(scope, || claim::remove_old(&gate.record));
        let result = link.receive(scope);
        lock(&link.calls)
            .values()
            .for_each(|remote| remote.close(remote.0.is_read.then_some(Reason::CallerGone)));
        result.map_or_else(Ending::not_started, |()| Ending::done(0))
    })
}

impl<'a> Link<'a> {
    fn receive<'s>(&'s self, scope: &'s Scope<'s, '_>) -> io::Result<()> {
        let mut from = BufReader::with_capacity(2 * CHUNK, io::stdin().lock());
        while let Some(message) = frame::read(&mut from, MAX_FRAME)? {
            let find = |id| lock(&self.calls).get(&id).cloned();
            match message {
                ToGate::Call(call) => {
                    self.start(scope, call.id, call.class, move |remote, finish| {
                        call::serve(self.gate, &call, remote, finish);
                    })
                }
                ToGate::Record(id, signature) => {
                    self.start(scope, id, Class::Read, move |remote, finish| {
                        let is_signed = self.verify(Purpose::Record, id, &signature).is_ok();
                        finish(&self.gate.record.send(self.gate, id, is_signed, remote));
                    })
                }
                ToGate::Resolve(call) => {
                    self.start(scope, call.id, Class::Read, move |remote, finish| {
                        finish(&resolve::serve(self.gate, &call, remote));
                    })
                }
                ToGate::Input(id, bytes) => {
                    find(id).map_or(Ok(()), |remote| remote.push_input(bytes.into_vec()))?
                }
                ToGate::InputEnd(id) => find(id)
                    .iter()
                    .for_each(|remote| remote.update(|flow| flow.input_ended = true)),
                ToGate::Credit(id, bytes) => {
                    find(id).iter().for_each(|remote| {
                        remote.update(|flow| flow.credit = flow.credit.saturating_add(bytes))
                    });
                }
                ToGate::Cancel(id) => find(id)
                    .iter()
                    .for_each(|remote| remote.close(Some(Reason::Cancelled))),
                ToGate::Query(id, signature) => {
                    let unsigned = |reason| Ending::new(Outcome::Unknown, reason);
                    send(&FromGate::End(
                        id,
                        self.verify(Purpose::Query, id, &signature)
                            .map_or_else(unsigned, |()| claim::query(self.gate, id)),
                    ));
                }
            }
        }
        Ok(())
    }

    /// Gives `work` a thread, the broker's end of the call, and the function that ends it.
    fn start<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        id: CallId,
        class: Class,
        work: impl FnOnce(&Remote, &dyn Fn(&Ending)) + Send + 's,
    ) {
        let attempt = || {
            let remote = Remote(Arc::new(Shared {
                id,
                challenge: self.challenge,
                is_read: class == Class::Read,
                stop: Stop::new()?,
                flow: Mutex::new(Flow {
                    credit: WINDOW,
                    ..Flow::default()
                }),
                changed: Condvar::new(),
            }));
            let mut calls = lock(&self.calls);
            if calls.len() >= MAX_CALLS || calls.contains_key(&id) {
                return Err(io::Error::other(format!(
                    "a link runs at most {MAX_CALLS} calls at once, each with its own id"
                )));
            }
            let own = remote.clone();
            thread::Builder::new().spawn_scoped(scope, move || {
                let finish = |ending: &Ending| {
                    own.close(None);
                    if lock(&self.calls).remove(&id).is_some() {
                        self.announce_role();
                        send(&FromGate::End(id, ending.clone()));
                    }
                };
                // A fault of ours in one call must not end the others on this link.
                if catch_unwind(AssertUnwindSafe(|| work(&own, &finish))).is_err() {
                    finish(&Ending::new(
                        Outcome::Unknown,
                        "the gate met a fault of its own in this call",
                    ));
                }
            })?;
            calls.insert(id, remote);
            Ok(())
        };
        if let Err(error) = attempt() {
            send(&FromGate::End(
                id,
                Ending::not_started(format!("the gate cannot take this call: {error}")),
            ));
        }
    }

    fn verify(
        &self,
        purpose: Purpose,
        id: CallId,
        signature: &Option<Signature>,
    ) -> Result<(), String> {
        signers::verify(self.gate, purpose, &self.challenge, id, signature)
    }

    fn announce_role(&self) {
        let mut announced = lock(&self.announced);
        if let Some(role) = self
            .gate
            .role
            .last()
            .filter(|role| !announced.ptr_eq(&Arc::downgrade(role)))
        {
            send(&FromGate::Role(role.digest()));
            *announced = Arc::downgrade(&role);
        }
    }
}

impl Remote {
    fn update(&self, change: impl FnOnce(&mut Flow)) {
        change(&mut lock(&self.0.flow));
        self.0.changed.notify_all();
    }

    fn close(&self, stop: Option<Reason>) {
        stop.into_iter()
            .for_each(|reason| self.0.stop.raise(reason));
        self.update(|flow| flow.closed = true);
    }

    fn push_input(&self, bytes: Vec<u8>) -> io::Result<()> {
        let mut flow = lock(&self.0.flow);
        flow.input_bytes += bytes.len() as u64;
        if flow.input_bytes > WINDOW || bytes.is_empty() {
            return Err(io::Error::other(
                "the broker sent input that it had no credit for",
            ));
        }
        flow.input.push_back(bytes);
        self.0.changed.notify_all();
        Ok(())
    }

    /// The next piece of input, or none at its end, or once the broker has gone or been silent for `patience`.
    fn next_input(&self, patience: Duration) -> Option<Vec<u8>> {
        let waits = |flow: &mut Flow| flow.input.is_empty() && !flow.input_ended && !flow.closed;
        let mut flow = self
            .0
            .changed
            .wait_timeout_while(lock(&self.0.flow), patience, waits)
            .ok()?
            .0;
        let bytes = flow.input.pop_front()?;
        flow.input_bytes -= bytes.len() as u64;
        drop(flow);
        send(&FromGate::Credit(self.0.id, bytes.len() as u64));
        Some(bytes)
    }

    /// All of the input, if it is what was signed. Nothing runs on a part of it.
    fn spool(&self, length: u64, sha256: [u8; 32]) -> Result<Vec<u8>, Ending> {
        let mut spooled = Vec::new();
        while (spooled.len() as u64) < length.min(MAX_SPOOLED) {
            let cut_off = || Ending::not_started("its input did not arrive whole");
            spooled.extend(
                self.next_input(Duration::from_secs(60))
                    .ok_or_else(cut_off)?,
            );
        }
        if Sha256::digest(&spooled)[..] != sha256 {
            return Err(
                Refusal::new("(standard input)", "it is not the content that was signed").into(),
            );
        }
        Ok(spooled)
    }
}

impl Caller for Remote {
    fn challenge(&self) -> Option<&[u8; 32]> {
        Some(&self.0.challenge)
    }

    fn input(&self, input: Input) -> Result<Option<OwnedFd>, Ending> {
        let remote = self.clone();
        let mut pieces: Box<dyn Iterator<Item = Vec<u8>> + Send> = match input {
            Input::None => return Ok(None),
            Input::Streamed => Box::new(std::iter::from_fn(move || {
                remote.next_input(Duration::from_secs(86_400))
            })),
            Input::Hashed { length, sha256 } => {
                Box::new(std::iter::once(self.spool(length, sha256)?))
            }
        };
        let (reader, mut writer) = io::pipe().map_err(Ending::not_started)?;
        let feed = move || pieces.try_for_each(|piece| writer.write_all(&piece));
        thread::Builder::new()
            .spawn(feed)
            .map_err(Ending::not_started)?;
        Ok(Some(reader.into()))
    }

    fn output(&self, stream: Stream, mut bytes: &[u8]) -> bool {
        while !bytes.is_empty() {
            let flow = self
                .0
                .changed
                .wait_while(lock(&self.0.flow), |flow| flow.credit == 0 && !flow.closed);
            let Some(mut flow) = flow.ok().filter(|flow| !flow.closed) else {
                return false;
            };
            let (now, later) = bytes.split_at(flow.credit.min(bytes.len() as u64) as usize);
            flow.credit -= now.len() as u64;
            drop(flow);
            if !send(&FromGate::Output(self.0.id, stream, now.to_vec().into())) {
                return false;
            }
            bytes = later;
        }
        true
    }

    fn stop(&self) -> &Stop {
        &self.0.stop
    }
}

fn send(message: &FromGate) -> bool {
    let frame = frame::encode(message);
    os::write_all(io::stdout().lock(), &frame).is_ok()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
