//! One connection from `corvid-ssh`: a short, fixed list of requests, none of which signs, approves or changes anything.

use std::future::pending;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;
use tokio::net::unix::{ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use super::Broker;
use super::config::{Profile, user_name};
use super::input::{Spool, Stdin};
use super::job::Reader;
use super::pipeline::{Entered, Order};
use crate::line::{MAX_LINE, Refusal};
use crate::policy::Class;
use crate::wire::agent::{Ask, Destination, Patience, Request, ToBroker, ToClient, VERSION};
use crate::wire::audit::Record;
use crate::wire::frame::{self, MAX_FRAME};
use crate::wire::link::MAX_SPOOLED;
use crate::wire::{CallId, Ending, Outcome, Stream};

/// How long a caller may take over its request, or stay silent in the middle of input that must be complete.
const PATIENCE: Duration = Duration::from_secs(60);

const PROGRESS_STEP: u64 = 1 << 20;

pub struct Caller<'a> {
    from: BufReader<ReadHalf<'a>>,
    to: Replies<'a>,
}

/// Messages are gathered, so that a short call's output and end leave in one write.
pub struct Replies<'a> {
    to: WriteHalf<'a>,
    queued: Vec<u8>,
}

type Answer = (Option<CallId>, Ending);

impl Broker {
    pub(super) async fn serve_agent(&'static self, mut stream: UnixStream, uid: u32) -> io::Result<()> {
        let (from, to) = stream.split();
        let mut caller = Caller { from: BufReader::new(from), to: Replies { to, queued: Vec::new() } };
        let (id, ending) = match timeout(PATIENCE, read_request(&mut caller.from)).await? {
            Ok(request) => self.answer(&mut caller, uid, request).await?,
            Err(error) => (
                None,
                Refusal::new("(request)", error.to_string()).hint(format!("a line of at most {MAX_LINE} bytes")).into(),
            ),
        };
        caller.to.queue(&ToClient::End(id, ending));
        caller.to.flush().await
    }

    async fn answer(
        &'static self,
        caller: &mut Caller<'_>,
        uid: u32,
        Request { token, task, ask }: Request,
    ) -> io::Result<Answer> {
        let profile = self.policy().identify(uid, token.as_deref());
        let (host, line, patience) = match &ask {
            Ask::Run { to, line, patience } => (&to.host, line, *patience),
            Ask::Each { targets, line, patience, .. } => (targets, line, *patience),
            Ask::File { to, path, patience, .. } => (&to.host, path, *patience),
            _ => return self.look(caller, profile, ask).await,
        };
        let mut record = Record {
            id: Some(CallId::random()),
            profile: profile
                .as_ref()
                .map_or_else(|_| format!("user {}", user_name(uid)), |profile| profile.name.clone()),
            task: task.map(|task| self.for_record(&task, 200)),
            host: Some(self.for_record(host, 200)),
            line: self.for_record(line, MAX_LINE),
            ..Record::default()
        };
        let (may_leave, mut live_input) = (patience.for_running.is_some(), None);
        let order = |line| Order { line, may_leave, ..Order::default() };
        let entered = match (profile, ask) {
            (Err(refusal), _) if !self.rates.notes_stranger(uid) => return Ok((None, refusal.into())),
            (Err(refusal), _) => Err(refusal.into()),
            (Ok(profile), Ask::Run { to, line, .. }) => {
                self.enter_line(caller, &profile, &to, order(line), &mut live_input, &mut record).await
            }
            (Ok(profile), Ask::Each { targets, line, parallel, .. }) => {
                self.enter_fleet(caller, &profile, &targets, order(line), parallel, &mut record).await
            }
            (Ok(profile), Ask::File { to, path, action, .. }) => {
                self.enter_file(caller, &profile, &to, (&path, action), may_leave, &mut record).await
            }
            (profile, ask) => return self.look(caller, profile, ask).await,
        };
        let (reader, start) = match entered {
            Ok(entered) => entered,
            Err(ending) => return Ok((record.id, self.conclude(record, ending))),
        };
        if reader.job.is_held {
            caller.to.queue(&ToClient::Committed(reader.job.id));
            if caller.to.flush().await.is_err() && start.is_some() {
                reader.job.stop(Ending::not_started("its caller left before it had the id"));
            }
        }
        drop(start);
        caller.follow(reader, patience, live_input).await
    }

    /// The requests that start nothing.
    async fn look(
        &'static self,
        caller: &mut Caller<'_>,
        profile: Result<Rc<Profile>, Refusal>,
        ask: Ask,
    ) -> io::Result<Answer> {
        let ending = match (profile, ask) {
            (Err(refusal), _) => Err(refusal.into()),
            (Ok(profile), Ask::Result { id, patience }) => return self.result(caller, &profile, id, patience).await,
            (Ok(profile), Ask::Cancel { id }) => return Ok((Some(id), self.cancel(&profile, id).await)),
            (Ok(profile), Ask::List { host, program, tag }) => self.list(&profile, host, program, tag, &mut caller.to),
            (Ok(profile), Ask::Explain { to, line }) => self.explain(&profile, &to, &line, &mut caller.to),
            (Ok(_), Ask::Run { .. } | Ask::Each { .. } | Ask::File { .. }) => {
                return Err(io::ErrorKind::InvalidInput.into());
            }
        };
        Ok((None, ending.unwrap_or_else(|ending| ending)))
    }

    /// Sets `live_input` if the line reads its input as it runs.
    async fn enter_line(
        &'static self,
        caller: &mut Caller<'_>,
        profile: &Profile,
        to: &Destination,
        mut order: Order,
        live_input: &mut Option<mpsc::Sender<Vec<u8>>>,
        record: &mut Record,
    ) -> Result<Entered, Ending> {
        let admitted = self.admit_typed(profile, to, &order.line, record)?;
        if admitted.permit.takes_input() {
            if admitted.permit.class() == Class::Read && admitted.asking.is_empty() && !order.may_leave {
                let (sender, pieces) = mpsc::channel(4);
                (order.stdin, *live_input) = (Stdin::Streamed(pieces), Some(sender));
                caller.to.queue(&ToClient::SendInput);
            } else {
                order.stdin = Stdin::Spooled(caller.spool(MAX_SPOOLED, 0).await?.into());
            }
        }
        self.enter(admitted, order, record)
    }

    async fn result(
        &'static self,
        caller: &mut Caller<'_>,
        profile: &Profile,
        id: CallId,
        patience: Patience,
    ) -> io::Result<Answer> {
        let is_unknown = |ending: &Ending| ending.outcome == Outcome::Unknown;
        match self.jobs.get(id, profile).filter(|job| job.is_held) {
            Some(job) if !job.state.borrow().ending.as_ref().is_some_and(is_unknown) => {
                caller.to.queue(&ToClient::Committed(id));
                caller.follow(job.follow(), patience, None).await
            }
            _ => {
                let until = patience.for_running.map(|seconds| Instant::now() + Duration::from_secs(seconds.into()));
                tokio::select! {
                    ending = self.recall(profile, id, until) => Ok((Some(id), ending.unwrap_or_else(|ending| ending))),
                    error = hung_up(caller.from.get_ref()) => Err(error),
                }
            }
        }
    }

    async fn cancel(&self, profile: &Profile, id: CallId) -> Ending {
        let Some(job) = self.jobs.get(id, profile) else {
            return Refusal::new(id, format!("profile {} has no waiting or running call with this id", profile.name))
                .into();
        };
        job.stop(Ending::new(Outcome::Cancelled, "cancelled: its caller stopped it before its end"));
        job.until(|state| state.ending.is_some()).await;
        match job.state.borrow().ending.clone() {
            Some(ending) if ending.outcome == Outcome::Unknown => ending,
            Some(Ending { outcome, .. }) if outcome != Outcome::Cancelled => Ending {
                notices: vec![format!("it had already ended ({outcome}): corvid-ssh --result {id}")],
                ..Ending::done(1)
            },
            _ => Ending::done(0),
        }
    }
}

async fn read_request(from: &mut BufReader<ReadHalf<'_>>) -> io::Result<Request> {
    match frame::read_async(from, 8).await? {
        VERSION => frame::read_async(from, MAX_FRAME).await,
        other => Err(io::Error::other(format!(
            "corvid-ssh speaks protocol {other} and the running broker {VERSION}: after an upgrade, an operator must restart the broker"
        ))),
    }
}

impl Caller<'_> {
    /// All of the caller's input. `expected` is only a hint of its size.
    pub async fn spool(&mut self, limit: u64, expected: u64) -> Result<Spool, Ending> {
        self.to.queue(&ToClient::SendInput);
        self.to.flush().await.map_err(Ending::not_started)?;
        let mut spool = Spool::with_room(expected.min(limit))?;
        loop {
            let open = |_| {
                Ending::not_started(
                    "this call reads standard input, which must be complete first and stayed open: use -n for none",
                )
            };
            match timeout(PATIENCE, frame::read_async(&mut self.from, MAX_FRAME))
                .await
                .map_err(open)?
                .map_err(Ending::not_started)?
            {
                ToBroker::Input(piece) if (spool.bytes.len() + piece.len()) as u64 <= limit => spool.push(&piece)?,
                ToBroker::Input(_) => {
                    return Err(Refusal::new("(input)", format!("it is over the limit of {limit} bytes")).into());
                }
                ToBroker::InputEnd => return Ok(spool),
            }
        }
    }

    /// Relays a job's output until it ends, the caller's patience does, or the caller leaves.
    async fn follow(
        &mut self,
        reader: Reader,
        patience: Patience,
        input: Option<mpsc::Sender<Vec<u8>>>,
    ) -> io::Result<Answer> {
        let Caller { from, to } = self;
        let listen = async {
            if let Some(input) = input {
                while let ToBroker::Input(piece) = frame::read_async(from, MAX_FRAME).await? {
                    tokio::select! {
                        _ = input.send(piece.into_vec()) => {}
                        error = hung_up(from.get_ref()) => return Err(error),
                    }
                }
            }
            Err(hung_up(from.get_ref()).await)
        };
        tokio::select! {
            biased;
            answer = listen => answer,
            ending = to.relay(&reader, patience) => Ok((Some(reader.job.id), ending?)),
        }
    }
}

/// Waits for the caller to close its end, even with input of its unread.
async fn hung_up(from: &ReadHalf<'_>) -> io::Error {
    from.ready(Interest::PRIORITY).await.err().unwrap_or_else(|| io::ErrorKind::BrokenPipe.into())
}

impl Replies<'_> {
    async fn relay(&mut self, reader: &Reader, patience: Patience) -> io::Result<Ending> {
        let (id, began) = (reader.job.id, Instant::now());
        let (mut announced, mut sent) = (false, 0);
        if !reader.job.fleet.is_empty() {
            self.queue(&ToClient::Fleet);
        }
        loop {
            let waiting = reader.job.state.borrow().waiting;
            let limit = if waiting { Some(patience.for_approval) } else { patience.for_running };
            let leave_at = limit.map(|seconds| began + Duration::from_secs(seconds.into()));
            // A caller that may leave gets the output in one piece at the end, so that `--result` repeats none of it.
            let streams = patience.for_running.is_none() || reader.job.has_ended();
            if streams && let Some(ending) = reader.take(|stream, bytes| self.output(stream, bytes)) {
                return Ok(ending);
            }
            if !reader.job.has_ended() && leave_at.is_some_and(|at| at <= Instant::now()) {
                let (outcome, state) =
                    if waiting { (Outcome::Waiting, "waiting for approval") } else { (Outcome::Running, "running") };
                return Ok(Ending::new(
                    outcome,
                    format!("{state}: call {id}. Do not send it again; fetch it with: corvid-ssh --result {id}"),
                ));
            }
            if waiting && !std::mem::replace(&mut announced, true) {
                self.queue(&ToClient::Progress(format!("waiting for the operator: corvid-admin approve {id}")));
            }
            if reader.job.state.borrow().sent >= sent + PROGRESS_STEP {
                sent = reader.job.state.borrow().sent;
                self.queue(&ToClient::Sent(sent));
            }
            self.flush().await?;
            tokio::select! {
                biased;
                () = reader.news(waiting), if streams => {}
                () = reader.job.until(|state| state.ending.is_some() || state.waiting != waiting || state.sent >= sent + PROGRESS_STEP) => {}
                () = async { if let Some(at) = leave_at { sleep_until(at).await } else { pending().await } } => {}
            }
        }
    }

    pub fn output(&mut self, stream: Stream, bytes: &[u8]) {
        self.queue(&ToClient::Output(stream, bytes.to_vec().into()));
    }

    pub fn queue(&mut self, message: &ToClient) {
        frame::encode_onto(&mut self.queued, message);
    }

    async fn flush(&mut self) -> io::Result<()> {
        self.to.write_all(&self.queued).await?;
        self.queued.clear();
        Ok(())
    }
}
