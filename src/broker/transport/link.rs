//! The broker's end of a link. The gate is not trusted to keep to the protocol: a breach closes the
//! link.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::future::pending;
use std::io;
use std::rc::{Rc, Weak};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::connect::{self, Connection};
use super::event::{Event, MAX_QUIET};
use super::greeting::{Stage, await_greeting};
use crate::broker::config::Host;
use crate::core::wire::frame::{self, MAX_FRAME};
use crate::core::wire::link::{FromGate, Hello, ToGate, WINDOW};
use crate::core::wire::{CHUNK, CallId, Stream};

/// A call's window grows to this while its reader keeps up, so that distance does not limit a large
/// output.
const MAX_WINDOW: u64 = 32 << 20;

/// It closes when the last holder drops it.
pub struct Link {
    pub hello: Hello,
    /// Of the role that the gate last said it judges by.
    role_digest: RefCell<Option<String>>,
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    calls: RefCell<HashMap<CallId, Rc<Inbox>>>,
    /// Why it closed.
    closed: RefCell<Option<String>>,
}

#[derive(Default)]
struct Inbox {
    events: RefCell<VecDeque<Event>>,
    arrived: Notify,
    /// Output that the gate may still send.
    output_credit: Cell<u64>,
    /// Input that we may still send.
    input_credit: Cell<u64>,
    credited: Notify,
}

/// One call's share of a link.
pub struct Exchange {
    link: Rc<Link>,
    id: CallId,
    inbox: Rc<Inbox>,
    window: Cell<u64>,
    consumed: Cell<u64>,
}

impl Link {
    /// `measured` is told the round trip, once the link is in use.
    pub async fn open(
        connection: Connection,
        stage: Stage,
        measured: impl FnOnce(Duration) + 'static,
    ) -> Result<Rc<Link>, String> {
        let refused = |error| format!("the server refused a session: {error}");
        let channel = connect::open_session(&connection).await.map_err(refused)?;
        channel
            .exec(false, stage.command())
            .await
            .map_err(refused)?;

        let (mut from, to) = channel.split();
        let rest = await_greeting(&mut from, stage).await?;

        let (opened, link) = oneshot::channel();
        spawn_local(async move {
            let frames = io::Cursor::new(rest).chain(from.make_reader());
            let measure = async {
                if let Ok(time) = connect::ping(&connection).await {
                    measured(time);
                }
                pending().await
            };

            tokio::select! {
                () = carry(frames, to.make_writer(), opened) => {}
                () = measure => {}
            }
            let _ = connection
                .disconnect(russh::Disconnect::ByApplication, "", "")
                .await;
        });
        link.await
            .map_err(|_| "the gate closed the link as it opened".into())
    }

    pub fn is_open(&self) -> bool {
        self.closed.borrow().is_none()
    }

    pub fn role_digest(&self) -> Option<String> {
        self.role_digest.borrow().clone()
    }

    /// None until the gate has said which role it has.
    pub fn has_other_role_than(&self, host: &Host) -> Option<bool> {
        Some(*self.role_digest.borrow().as_ref()? != host.role.digest())
    }

    /// Sends the message that starts the exchange for `id`.
    pub fn begin(self: &Rc<Link>, id: CallId, message: &ToGate) -> Exchange {
        let inbox = Rc::new(Inbox {
            output_credit: WINDOW.into(),
            input_credit: WINDOW.into(),
            ..Inbox::default()
        });
        if let Some(reason) = &*self.closed.borrow() {
            inbox.push(Event::Lost(reason.clone()));
        }

        self.calls.borrow_mut().insert(id, inbox.clone());
        self.send(message);
        Exchange {
            link: self.clone(),
            id,
            inbox,
            window: WINDOW.into(),
            consumed: 0.into(),
        }
    }

    fn send(&self, message: &ToGate) {
        // If the link has closed, each exchange has been told.
        let _ = self.outgoing.send(frame::encode(message));
    }

    /// A message for a call that has gone is dropped.
    fn deliver(&self, message: FromGate) -> io::Result<()> {
        match message {
            FromGate::Hello(_) => return Err(io::Error::other("the gate greeted twice")),
            FromGate::Role(digest) => *self.role_digest.borrow_mut() = Some(digest),
            FromGate::Credit(id, bytes) => {
                if let Some(inbox) = self.calls.borrow().get(&id) {
                    inbox.add_input_credit(bytes);
                }
            }
            FromGate::Output(id, stream, bytes) => {
                if let Some(inbox) = self.calls.borrow().get(&id) {
                    inbox.take_output(stream, bytes.into_vec())?;
                }
            }
            FromGate::End(id, ending) => {
                if let Some(inbox) = self.calls.borrow_mut().remove(&id) {
                    inbox.push(Event::End(ending));
                }
            }
        }
        Ok(())
    }

    fn close(&self, result: io::Result<()>) {
        let reason = match result {
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => error.to_string(),
            _ => "the connection closed".into(),
        };

        for inbox in self.calls.take().values() {
            inbox.push(Event::Lost(reason.clone()));
        }
        self.closed.replace(Some(reason));
    }
}

/// Makes the link from the gate's first message, and carries its frames until either end is gone.
async fn carry(
    mut from: impl AsyncRead + Unpin,
    to: impl AsyncWrite + Unpin,
    opened: oneshot::Sender<Rc<Link>>,
) {
    let Ok(FromGate::Hello(hello)) = frame::read_async(&mut from, MAX_FRAME).await else {
        return;
    };

    let (outgoing, queue) = mpsc::unbounded_channel();
    let link = Rc::new(Link {
        hello,
        outgoing,
        role_digest: RefCell::default(),
        calls: RefCell::default(),
        closed: RefCell::default(),
    });
    let weak = Rc::downgrade(&link);
    let _ = opened.send(link);

    let result = tokio::select! {
        result = write_frames(&weak, queue, to) => result,
        result = read_frames(&weak, from) => result,
    };
    if let Some(link) = weak.upgrade() {
        link.close(result);
    }
}

async fn write_frames(
    link: &Weak<Link>,
    mut queue: mpsc::UnboundedReceiver<Vec<u8>>,
    mut to: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    while let Some(frame) = next_frame(link, &mut queue).await {
        to.write_all(&frame).await?;
    }
    Ok(())
}

/// While a call is under way, a quiet link is given a credit of nothing, to keep its channel open.
async fn next_frame(
    link: &Weak<Link>,
    queue: &mut mpsc::UnboundedReceiver<Vec<u8>>,
) -> Option<Vec<u8>> {
    let under_way = link
        .upgrade()
        .and_then(|link| link.calls.borrow().keys().next().copied());
    let Some(id) = under_way else {
        return queue.recv().await;
    };

    match timeout(MAX_QUIET, queue.recv()).await {
        Ok(frame) => frame,
        Err(_) => Some(frame::encode(&ToGate::Credit(id, 0))),
    }
}

async fn read_frames(link: &Weak<Link>, mut from: impl AsyncRead + Unpin) -> io::Result<()> {
    loop {
        let message = frame::read_async(&mut from, MAX_FRAME).await?;
        let Some(link) = link.upgrade() else {
            return Ok(());
        };
        link.deliver(message)?;
    }
}

impl Inbox {
    fn add_input_credit(&self, bytes: u64) {
        self.input_credit
            .set(self.input_credit.get().saturating_add(bytes).min(WINDOW));
        self.credited.notify_one();
    }

    /// Credit is what bounds the memory that a server can make the broker hold.
    fn take_output(&self, stream: Stream, bytes: Vec<u8>) -> io::Result<()> {
        let credit = self.output_credit.get();
        if !(1..=CHUNK).contains(&bytes.len()) || bytes.len() as u64 > credit {
            return Err(io::Error::other(
                "the gate sent output that it had no credit for",
            ));
        }

        self.output_credit.set(credit - bytes.len() as u64);
        self.push(Event::Output(stream, bytes));
        Ok(())
    }

    /// Small pieces are joined, so that a great many cost no more than their bytes.
    fn push(&self, event: Event) {
        let mut events = self.events.borrow_mut();
        match (events.back_mut(), event) {
            (Some(Event::Output(last, held)), Event::Output(stream, bytes))
                if *last == stream && held.len() + bytes.len() <= CHUNK =>
            {
                held.extend(bytes);
            }
            (_, event) => events.push_back(event),
        }
        self.arrived.notify_one();
    }
}

impl Exchange {
    /// Taking output makes room for more, so a caller that takes none holds up only its own call.
    pub async fn next(&self) -> Event {
        loop {
            let Some(event) = self.inbox.events.borrow_mut().pop_front() else {
                self.inbox.arrived.notified().await;
                continue;
            };

            if let Event::Output(_, bytes) = &event {
                self.give_credit(bytes.len() as u64);
            }
            return event;
        }
    }

    fn give_credit(&self, bytes: u64) {
        let consumed = self.consumed.take() + bytes;
        if consumed < WINDOW / 4 {
            self.consumed.set(consumed);
            return;
        }

        let mut growth = 0;
        let keeps_up = self.inbox.events.borrow().len() < 8;
        if keeps_up {
            growth = (7 * consumed).min(MAX_WINDOW - self.window.get());
            self.window.set(self.window.get() + growth);
        }

        let credit = consumed + growth;
        self.inbox
            .output_credit
            .set(self.inbox.output_credit.get() + credit);
        self.link.send(&ToGate::Credit(self.id, credit));
    }

    pub async fn send_input(&self, bytes: &[u8]) {
        let credit = &self.inbox.input_credit;
        for chunk in bytes.chunks(CHUNK) {
            while credit.get() < chunk.len() as u64 {
                self.inbox.credited.notified().await;
            }
            credit.set(credit.get() - chunk.len() as u64);
            self.link
                .send(&ToGate::Input(self.id, chunk.to_vec().into()));
        }
    }

    pub fn end_input(&self) {
        self.link.send(&ToGate::InputEnd(self.id));
    }

    pub fn cancel(&self) {
        self.link.send(&ToGate::Cancel(self.id));
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        // A later exchange may have this id by now.
        self.link
            .calls
            .borrow_mut()
            .retain(|_, inbox| !Rc::ptr_eq(inbox, &self.inbox));
    }
}
