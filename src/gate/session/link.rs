//! Link mode: one broker, and many calls at once, each on its own thread.
//!
//! Whoever has the login key can open a link, so nothing that arrives here is trusted yet.

use std::collections::HashMap;
use std::io::{self, BufReader};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, Scope};

use super::remote::{Remote, lock, send};
use super::requests;
use crate::core::policy::{Class, Role};
use crate::core::wire::frame::{self, MAX_FRAME};
use crate::core::wire::link::{Call, FromGate, GREETING, Hello, MAX_CALLS, ToGate, VERSION};
use crate::core::wire::statement::Signature;
use crate::core::wire::{CHUNK, CallId, Ending, Outcome};
use crate::gate::call;
use crate::gate::caller::Challenge;
use crate::gate::owners::Gate;
use crate::os;

struct Link<'a> {
    gate: &'a Gate,
    challenge: Challenge,
    calls: Mutex<HashMap<CallId, Remote>>,
    /// The role whose digest the broker last heard.
    announced: Mutex<Weak<Role>>,
}

/// What gets a thread of its own.
enum Work {
    Run(Call),
    Resolve(Call),
    SendRecord(Option<Signature>),
}

pub fn serve(gate: &Gate) -> Ending {
    let link = Link {
        gate,
        challenge: os::random(),
        calls: Mutex::default(),
        announced: Mutex::default(),
    };
    link.greet();

    // The scope ends when the last call has.
    thread::scope(|scope| {
        let _ = thread::Builder::new().spawn_scoped(scope, || gate.claims.remove_old());

        let received = link.receive(scope);
        for remote in lock(&link.calls).values() {
            remote.abandon();
        }

        match received {
            Ok(()) => Ending::done(0),
            Err(error) => Ending::not_started(error),
        }
    })
}

impl Link<'_> {
    fn greet(&self) {
        let version = env!("CARGO_PKG_VERSION");
        let hello = Hello::new(self.challenge, version, self.gate.landlock.number());

        let mut greeting = format!("{GREETING}{VERSION}\n").into_bytes();
        greeting.extend(frame::encode(&FromGate::Hello(hello)));
        // If the broker has gone, the first read says so.
        let _ = os::write_all(io::stdout(), &greeting);
    }

    fn receive<'s>(&'s self, scope: &'s Scope<'s, '_>) -> io::Result<()> {
        let mut from = BufReader::with_capacity(2 * CHUNK, io::stdin().lock());
        while let Some(message) = frame::read(&mut from, MAX_FRAME)? {
            self.dispatch(scope, message)?;
        }
        Ok(())
    }

    /// A message for a call that has ended is dropped, since it may have crossed the ending.
    fn dispatch<'s>(&'s self, scope: &'s Scope<'s, '_>, message: ToGate) -> io::Result<()> {
        match message {
            ToGate::Call(call) => self.start(scope, call.id, call.class, Work::Run(call)),
            ToGate::Resolve(call) => self.start(scope, call.id, Class::Read, Work::Resolve(call)),
            ToGate::Record(id, signature) => {
                self.start(scope, id, Class::Read, Work::SendRecord(signature));
            }
            ToGate::Query(id, signature) => {
                let ending = requests::query(self.gate, &self.challenge, id, signature.as_ref());
                let _ = send(&FromGate::End(id, ending));
            }
            ToGate::Input(id, bytes) => {
                if let Some(remote) = self.find(id) {
                    remote.push_input(bytes.into_vec())?;
                }
            }
            ToGate::InputEnd(id) => {
                if let Some(remote) = self.find(id) {
                    remote.end_input();
                }
            }
            ToGate::Credit(id, bytes) => {
                if let Some(remote) = self.find(id) {
                    remote.add_credit(bytes);
                }
            }
            ToGate::Cancel(id) => {
                if let Some(remote) = self.find(id) {
                    remote.cancel();
                }
            }
        }
        Ok(())
    }

    fn find(&self, id: CallId) -> Option<Remote> {
        lock(&self.calls).get(&id).cloned()
    }

    fn start<'s>(&'s self, scope: &'s Scope<'s, '_>, id: CallId, class: Class, work: Work) {
        if let Err(error) = self.spawn(scope, id, class, work) {
            let ending = Ending::not_started(format!("the gate cannot take this call: {error}"));
            let _ = send(&FromGate::End(id, ending));
        }
    }

    fn spawn<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        id: CallId,
        class: Class,
        work: Work,
    ) -> io::Result<()> {
        let remote = Remote::new(id, self.challenge, class)?;

        // The lock is held until the call is listed, so the thread cannot finish before that.
        let mut calls = lock(&self.calls);
        if calls.len() >= MAX_CALLS || calls.contains_key(&id) {
            return Err(io::Error::other(format!(
                "a link runs at most {MAX_CALLS} calls at once, each with its own id"
            )));
        }

        let own = remote.clone();
        thread::Builder::new().spawn_scoped(scope, move || {
            // A fault of ours in one call must not end the others on this link.
            if catch_unwind(AssertUnwindSafe(|| self.perform(&work, &own))).is_err() {
                let message = "the gate met a fault of its own in this call";
                self.finish(&own, &Ending::new(Outcome::Unknown, message));
            }
        })?;
        calls.insert(id, remote);
        Ok(())
    }

    fn perform(&self, work: &Work, remote: &Remote) {
        let gate = self.gate;
        match work {
            Work::Run(call) => {
                call::serve(gate, call, remote, |ending| self.finish(remote, ending))
            }
            Work::Resolve(call) => self.finish(remote, &requests::resolve(gate, call, remote)),
            Work::SendRecord(signature) => {
                let id = remote.id();
                let detail = requests::detail_for(gate, &self.challenge, id, signature.as_ref());
                self.finish(remote, &requests::send_record(gate, id, detail, remote));
            }
        }
    }

    /// Only a call's first ending is sent.
    fn finish(&self, remote: &Remote, ending: &Ending) {
        remote.close();

        let was_listed = lock(&self.calls).remove(&remote.id()).is_some();
        if was_listed {
            self.announce_role();
            let _ = send(&FromGate::End(remote.id(), ending.clone()));
        }
    }

    fn announce_role(&self) {
        let mut announced = lock(&self.announced);
        let Some(role) = self.gate.trust.role_file.last() else {
            return;
        };

        let current = Arc::downgrade(&role);
        if !announced.ptr_eq(&current) {
            let _ = send(&FromGate::Role(role.digest()));
            *announced = current;
        }
    }
}
