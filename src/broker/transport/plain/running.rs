//! Starting the evaluator for a call on a plain host, and the handle by which the call follows it.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{Mutex, mpsc, watch};
use tokio::task::spawn_local;
use tokio::time::Instant;

use super::backend::Plain;
use super::conduit::Conduit;
use super::names;
use super::remote::Remote;
use crate::broker::transport::event::Event;
use crate::core::eval;
use crate::core::line::Refusal;
use crate::core::policy::resolve::Resolution;
use crate::core::policy::{Class, Permit};
use crate::core::wire::link::{Call, Input};
use crate::core::wire::{CHUNK, CallId, Ending, Outcome};

/// How many pieces of input or output may wait to be taken.
const QUEUED: usize = 32;
const CLOSED: &str = "the connection closed";

pub struct Running {
    events: Mutex<mpsc::Receiver<Event>>,
    /// None once the input has ended.
    input: RefCell<Option<mpsc::Sender<Vec<u8>>>>,
    cancel: watch::Sender<bool>,
}

/// `permit` is for the line of `call`. The line runs on to its end if the handle is dropped.
pub fn start(remote: Rc<Remote>, permit: Rc<Permit>, call: Call) -> Running {
    let (running, conduit) = connected(call.id, Duration::from_millis(call.timeout_ms));

    spawn_local(async move {
        let event = tokio::select! {
            biased;
            ending = run(&remote, &permit, &call, &conduit) => Event::End(ending),
            () = remote.closed() => Event::Lost(CLOSED.into()),
        };
        let _ = conduit.events.send(event).await;
    });
    running
}

/// Where the paths of `line` lead. None if the connection closed first.
pub async fn resolve(
    remote: &Remote,
    permit: &Permit,
    line: &str,
) -> Option<Result<Resolution, Ending>> {
    if let Err(refusal) = check_can_be_sent(line) {
        return Some(Err(refusal.into()));
    }

    let (_running, conduit) = connected(CallId::random(), permit.timeout());
    let backend = Plain::new(remote, permit, &conduit, Input::None);
    tokio::select! {
        biased;
        result = eval::resolve(permit, &backend) => Some(result),
        () = remote.closed() => None,
    }
}

async fn run(remote: &Remote, permit: &Permit, call: &Call, conduit: &Conduit) -> Ending {
    let backend = Plain::new(remote, permit, conduit, call.input);
    let mut ending = match check_can_be_sent(&call.line) {
        Ok(()) => eval::run(permit, &backend, call.paths).await.into_ending(),
        Err(refusal) => refusal.into(),
    };

    if ending.outcome == Outcome::Unknown
        && call.class > Class::Read
        && let Some(reason) = &mut ending.message
    {
        *reason = format!("{}\n  why: {reason}", Ending::do_not_repeat(call.id));
    }
    ending.confinement = Some("none".into());
    ending
}

fn check_can_be_sent(line: &str) -> Result<(), Refusal> {
    if line.contains(names::stands_for_a_byte) {
        let reason = "it holds a private-use character, which a plain host cannot be sent";
        return Err(Refusal::new(line, reason));
    }
    Ok(())
}

fn connected(id: CallId, timeout: Duration) -> (Running, Conduit) {
    let (events, taken_events) = mpsc::channel(QUEUED);
    let (input, taken_input) = mpsc::channel(QUEUED);
    let (cancel, is_cancelled) = watch::channel(false);

    let running = Running {
        events: taken_events.into(),
        input: Some(input).into(),
        cancel,
    };
    let conduit = Conduit {
        id,
        deadline: Instant::now() + timeout,
        events,
        input: taken_input.into(),
        is_cancelled,
    };
    (running, conduit)
}

impl Running {
    pub async fn next(&self) -> Event {
        let event = self.events.lock().await.recv().await;
        event.unwrap_or_else(|| Event::Lost(CLOSED.into()))
    }

    pub async fn send_input(&self, bytes: &[u8]) {
        let Some(input) = self.input.borrow().clone() else {
            return;
        };
        for chunk in bytes.chunks(CHUNK) {
            // The line may have ended without reading it all.
            let _ = input.send(chunk.into()).await;
        }
    }

    pub fn end_input(&self) {
        self.input.take();
    }

    pub fn cancel(&self) {
        self.cancel.send_replace(true);
    }
}
