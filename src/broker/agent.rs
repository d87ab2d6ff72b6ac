//! One connection from `corvid-ssh`: a short, fixed list of requests, none of which signs, approves or changes anything.

use std::future::pending;
use std::io;
use std::time::Duration;

use tokio::io::{AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;
use tokio::net::unix::{ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use super::Broker;
use super::config::{Profile, user_name};
use super::job::Reader;
use super::pipeline::Stdin;
use crate::line::{MAX_LINE, Refusal};
use crate::policy::Class;
use crate::wire::agent::{Ask, Destination, Patience, Request, ToBroker, ToClient, VERSION};
use crate::wire::audit::Record;
use crate::wire::frame::{self, MAX_FRAME};
use crate::wire::link::MAX_SPOOLED;
use crate::wire::{CallId, Ending, Outcome, Stream};

/// How long a caller may take over its request, or stay silent in the middle of input that must be complete.
const PATIENCE: Duration = Duration::from_secs(60);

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
        let clip = |text: &str, most| self.mask(text).chars().take(most).collect::<String>();
        let (ask, profile) = match (ask, profile) {
            (Ask::Run { to, line, patience }, profile) => {
                let id = CallId::random();
                let mut record = Record {
                    id: Some(id),
                    profile: profile
                        .as_ref()
                        .map_or_else(|_| format!("user {}", user_name(uid)), |profile| profile.name.clone()),
                    task: task.map(|task| clip(&task, 200)),
                    host: Some(clip(&to.host, 200)),
                    line: clip(&line, MAX_LINE),
                    ..Record::default()
                };
                let ran = match profile {
                    Ok(profile) => self.run_for(caller, &profile, (id, &to, &line), patience, &mut record).await,
                    Err(refusal) => Err(refusal.into()),
                };
                return ran.unwrap_or_else(|ending| Ok((Some(id), self.conclude(record, ending))));
            }
            (_, Err(refusal)) => return Ok((None, refusal.into())),
            (ask, Ok(profile)) => (ask, profile),
        };
        let ending = match ask {
            Ask::Result { id, patience } => return self.result(caller, &profile, id, patience).await,
            Ask::Cancel { id } => return Ok((Some(id), self.cancel(&profile, id).await)),
            Ask::List { host, program, tag } => self.list(&profile, host, program, tag, &mut caller.to),
            Ask::Explain { to, line } | Ask::Run { to, line, .. } => self.explain(&profile, &to, &line, &mut caller.to),
        };
        Ok((None, ending.unwrap_or_else(|ending| ending)))
    }

    /// The outer error is an ending that has yet to be recorded.
    async fn run_for(
        &'static self,
        caller: &mut Caller<'_>,
        profile: &Profile,
        (id, to, line): (CallId, &Destination, &str),
        patience: Patience,
        record: &mut Record,
    ) -> Result<io::Result<Answer>, Ending> {
        let admitted = self.admit(profile, to, line, record)?;
        let may_leave = patience.for_running.is_some();
        let is_live = admitted.permit.class() == Class::Read && admitted.asking.is_empty() && !may_leave;
        let (sender, pieces) = mpsc::channel(4);
        let stdin = match admitted.permit.takes_input() {
            false => Stdin::None,
            true if is_live => Stdin::Streamed(pieces),
            true => Stdin::spooled(caller.spool().await?),
        };
        let sender = matches!(stdin, Stdin::Streamed(_)).then_some(sender);
        sender.iter().for_each(|_| caller.to.queue(&ToClient::SendInput));
        let (reader, start) = self.enter(admitted, id, line, stdin, may_leave, record)?;
        if reader.job.is_held {
            caller.to.queue(&ToClient::Committed(reader.job.id));
            if caller.to.flush().await.is_err() && start.is_some() {
                reader.job.stop(Ending::not_started("its caller left before it had the id"));
            }
        }
        drop(start);
        Ok(caller.follow(reader, patience, sender).await)
    }

    async fn result(
        &self,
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
    async fn spool(&mut self) -> Result<Vec<u8>, Ending> {
        self.to.queue(&ToClient::SendInput);
        self.to.flush().await.map_err(Ending::not_started)?;
        let mut bytes = Vec::new();
        loop {
            let open = |_| {
                Ending::not_started(
                    "this command reads standard input, which must be complete first and stayed open: use -n for none",
                )
            };
            match timeout(PATIENCE, frame::read_async(&mut self.from, MAX_FRAME))
                .await
                .map_err(open)?
                .map_err(Ending::not_started)?
            {
                ToBroker::Input(piece) if (bytes.len() + piece.len()) as u64 <= MAX_SPOOLED => {
                    bytes.extend_from_slice(&piece)
                }
                ToBroker::Input(_) => {
                    return Err(Refusal::new(
                        "(standard input)",
                        format!("it is over the limit of {MAX_SPOOLED} bytes"),
                    )
                    .into());
                }
                ToBroker::InputEnd => return Ok(bytes),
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
        let mut announced = false;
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
            self.flush().await?;
            tokio::select! {
                biased;
                () = reader.news(waiting), if streams => {}
                () = reader.job.until(|state| state.ending.is_some() || state.waiting != waiting) => {}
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
