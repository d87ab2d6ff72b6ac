//! The broker's end of a link. The gate is not trusted to keep to the protocol: a breach closes the link.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::io;
use std::rc::{Rc, Weak};
use std::time::Duration;

use russh::{ChannelMsg, ChannelReadHalf};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::connect::{self, Connection};
use crate::core::line::visible;
use crate::core::wire::frame::{self, MAX_FRAME};
use crate::core::wire::link::{FromGate, GREETING, Hello, OPEN, ToGate, VERSION, WINDOW};
use crate::core::wire::{CHUNK, CallId, Ending, Stream};

/// The most that a login script may print before the gate starts.
const MAX_NOISE: usize = 1 << 20;
/// A call's window grows to this while its reader keeps up, so that distance does not limit a large output.
const MAX_WINDOW: u64 = 32 << 20;

/// The longest that a channel in use carries nothing. sshd counts in whole seconds.
pub const MAX_QUIET: Duration = Duration::from_millis(800);

/// It closes when the last holder drops it.
pub struct Link {
    pub hello: Hello,
    pub role_digest: RefCell<Option<String>>,
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    calls: RefCell<HashMap<CallId, Rc<Inbox>>>,
    /// False once what carries it is known to be gone, even if that has not reached us yet.
    is_carried: Box<dyn Fn() -> bool>,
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

pub enum Event {
    Output(Stream, Vec<u8>),
    End(Ending),
    /// The link closed first, for this reason.
    Lost(String),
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
        root: bool,
        measured: impl FnOnce(Duration) + 'static,
    ) -> Result<Rc<Link>, String> {
        let refused = |error| format!("the server refused a session: {error}");
        let channel = connect::open_session(&connection).await.map_err(refused)?;
        channel
            .exec(
                false,
                format!("{OPEN} {VERSION}{}", if root { " root" } else { "" }),
            )
            .await
            .map_err(refused)?;
        let (mut from, to) = channel.split();
        let rest = await_greeting(&mut from, root).await?;
        let (opened, link) = oneshot::channel();
        spawn_local(async move {
            let measure = async {
                let _ = connect::ping(&connection).await.map(measured);
                std::future::pending().await
            };
            tokio::select! {
                () = carry(io::Cursor::new(rest).chain(from.make_reader()), to.make_writer(), Box::new(|| true), opened) => {}
                () = measure => {}
            }
            let _ = connection
                .disconnect(russh::Disconnect::ByApplication, "", "")
                .await;
        });
        link.await
            .map_err(|_| "the gate closed the link as it opened".into())
    }

    /// A link to a stand-in for the gate, inside this process.
    pub async fn over(
        stream: DuplexStream,
        is_carried: Box<dyn Fn() -> bool>,
    ) -> Result<Rc<Link>, String> {
        let ((from, to), (opened, link)) = (tokio::io::split(stream), oneshot::channel());
        spawn_local(carry(from, to, is_carried, opened));
        link.await
            .map_err(|_| "the connection closed as it opened".into())
    }

    pub fn is_open(&self) -> bool {
        self.closed.borrow().is_none() && (self.is_carried)()
    }

    /// Sends the message that starts the exchange for `id`.
    pub fn begin(self: &Rc<Link>, id: CallId, message: &ToGate) -> Exchange {
        let inbox = Rc::new(Inbox {
            output_credit: WINDOW.into(),
            input_credit: WINDOW.into(),
            ..Inbox::default()
        });
        inbox
            .events
            .borrow_mut()
            .extend(self.closed.borrow().clone().map(Event::Lost));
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

    fn deliver(&self, message: FromGate) -> io::Result<()> {
        let inbox = |id| self.calls.borrow().get(&id).cloned();
        match message {
            FromGate::Hello(_) => return Err(io::Error::other("the gate greeted twice")),
            FromGate::Role(digest) => drop(self.role_digest.replace(Some(digest))),
            FromGate::Credit(id, bytes) => inbox(id).iter().for_each(|inbox| {
                inbox
                    .input_credit
                    .set(inbox.input_credit.get().saturating_add(bytes).min(WINDOW));
                inbox.credited.notify_one();
            }),
            FromGate::End(id, ending) => self
                .calls
                .borrow_mut()
                .remove(&id)
                .into_iter()
                .for_each(|inbox| inbox.push(Event::End(ending.clone()))),
            FromGate::Output(id, stream, bytes) => {
                let Some(inbox) = inbox(id) else {
                    return Ok(());
                };
                let left = inbox
                    .output_credit
                    .get()
                    .checked_sub(bytes.len() as u64)
                    .filter(|_| (1..=CHUNK).contains(&bytes.len()));
                inbox.output_credit.set(left.ok_or_else(|| {
                    io::Error::other("the gate sent output that it had no credit for")
                })?);
                inbox.push(Event::Output(stream, bytes.into_vec()));
            }
        }
        Ok(())
    }

    fn close(&self, error: Option<&io::Error>) {
        let reason = error
            .filter(|error| error.kind() != io::ErrorKind::UnexpectedEof)
            .map_or("the connection closed".into(), io::Error::to_string);
        self.calls
            .take()
            .values()
            .for_each(|inbox| inbox.push(Event::Lost(reason.clone())));
        self.closed.replace(Some(reason));
    }
}

/// Makes the link from the gate's first message, and carries its frames until either end is gone.
async fn carry(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    is_carried: Box<dyn Fn() -> bool>,
    opened: oneshot::Sender<Rc<Link>>,
) {
    let Ok(FromGate::Hello(hello)) = frame::read_async(&mut from, MAX_FRAME).await else {
        return;
    };
    let (outgoing, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
    let link = Rc::new(Link {
        hello,
        outgoing,
        is_carried,
        role_digest: None.into(),
        calls: RefCell::default(),
        closed: None.into(),
    });
    let weak = Rc::downgrade(&link);
    let _ = opened.send(link);
    let write = async {
        while let Some(frame) = next_frame(&weak, &mut queue).await {
            to.write_all(&frame).await?;
        }
        Ok(())
    };
    let result =
        tokio::select! { result = write => result, result = receive(&weak, &mut from) => result };
    weak.upgrade()
        .iter()
        .for_each(|link| link.close(result.as_ref().err()));
}

/// What to send next. sshd's `ChannelTimeout` closes a channel that carries no data, so while a call is under way a
/// quiet link is given a credit of nothing.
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

    timeout(MAX_QUIET, queue.recv())
        .await
        .unwrap_or_else(|_| Some(frame::encode(&ToGate::Credit(id, 0))))
}

async fn receive(link: &Weak<Link>, from: &mut (impl AsyncRead + Unpin)) -> io::Result<()> {
    loop {
        let message = frame::read_async(from, MAX_FRAME).await?;
        let Some(link) = link.upgrade() else {
            return Ok(());
        };
        link.deliver(message)?;
    }
}

/// Reads past whatever a login script prints. Returns the bytes that follow the greeting.
async fn await_greeting(from: &mut ChannelReadHalf, root: bool) -> Result<Vec<u8>, String> {
    let (mut stdout, mut stderr, mut searched) = (Vec::new(), Vec::new(), 0usize);
    while stdout.len() + stderr.len() < MAX_NOISE {
        match from.wait().await {
            Some(ChannelMsg::Data { data }) => stdout.extend_from_slice(&data),
            Some(ChannelMsg::ExtendedData { data, .. }) => stderr.extend_from_slice(&data),
            None | Some(ChannelMsg::Close) => break,
            Some(_) => {}
        }
        let start =
            std::mem::replace(&mut searched, stdout.len()).saturating_sub(GREETING.len() + 16);
        let Some(at) = stdout[start..]
            .windows(GREETING.len())
            .position(|window| window == GREETING.as_bytes())
        else {
            continue;
        };
        let mut parts = stdout[start + at + GREETING.len()..].splitn(2, |&byte| byte == b'\n');
        if let (Some(version), Some(rest)) =
            (parts.next().map(String::from_utf8_lossy), parts.next())
        {
            return match version.parse::<u32>() {
                Ok(VERSION) => Ok(rest.to_vec()),
                theirs => Err(format!(
                    "the gate speaks link protocol {} and this broker speaks {VERSION}: upgrade {} to the other's release",
                    visible(&version),
                    if theirs.is_ok_and(|theirs| theirs > VERSION) {
                        "corvid-ssh on this machine"
                    } else {
                        "corvid-gate on the server, with `corvid-admin enrol`,"
                    }
                )),
            };
        }
    }
    let said = String::from_utf8_lossy(&stderr[stderr.len().saturating_sub(600)..]);
    let advice = match root {
        true => "the gate's root stage did not start, so nothing was run",
        false => {
            "no gate answered, so nothing was run: the login key must be forced to corvid-gate --role FILE"
        }
    };
    Err(said
        .lines()
        .skip(said.lines().count().saturating_sub(6))
        .fold(advice.into(), |message, line| {
            format!("{message}\n  server: {}", visible(line))
        }))
}

impl Inbox {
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
            let event = self.inbox.events.borrow_mut().pop_front();
            match event {
                Some(Event::Output(stream, bytes)) => {
                    self.give_credit(bytes.len() as u64);
                    return Event::Output(stream, bytes);
                }
                Some(event) => return event,
                None => self.inbox.arrived.notified().await,
            }
        }
    }

    fn give_credit(&self, bytes: u64) {
        self.consumed.set(self.consumed.get() + bytes);
        if self.consumed.get() >= WINDOW / 4 {
            let keeps_up = self.inbox.events.borrow().len() < 8;
            let growth = if keeps_up {
                (7 * self.consumed.get()).min(MAX_WINDOW - self.window.get())
            } else {
                0
            };
            self.window.set(self.window.get() + growth);
            let credit = self.consumed.take() + growth;
            self.inbox
                .output_credit
                .set(self.inbox.output_credit.get() + credit);
            self.link.send(&ToGate::Credit(self.id, credit));
        }
    }

    pub async fn send_input(&self, bytes: &[u8]) {
        for chunk in bytes.chunks(CHUNK) {
            while self.inbox.input_credit.get() < chunk.len() as u64 {
                self.inbox.credited.notified().await;
            }
            self.inbox
                .input_credit
                .set(self.inbox.input_credit.get() - chunk.len() as u64);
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
        self.link
            .calls
            .borrow_mut()
            .retain(|_, inbox| !Rc::ptr_eq(inbox, &self.inbox));
    }
}
