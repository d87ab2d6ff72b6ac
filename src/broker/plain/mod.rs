//! Hosts without a gate. A stand-in inside the broker speaks the link protocol, so the pipeline is the same for them.
//!
//! It checks paths over SFTP, and sends each pipeline to the account's shell, canonically quoted.

mod files;
mod names;
mod put;
mod remote;
mod shell;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::sync::{Notify, mpsc};
use tokio::task::spawn_local;
use tokio::time::Instant;

use self::remote::Remote;
use super::Broker;
use super::config::Host;
use super::connect::Connection;
use super::link::Link;
use super::pipeline::changed_meanwhile;
use super::transfer::wait_awake;
use crate::core::line::{Refusal, Streams};
use crate::core::policy::resolve::{Resolution, resolve};
use crate::core::policy::{Class, PathUse, Permit, Step, judge};
use crate::core::wire::frame::{self, MAX_FRAME};
use crate::core::wire::link::{Call, FromGate, Hello, ToGate, WINDOW};
use crate::core::wire::{CHUNK, CallId, Ending, Outcome, Stream};

/// The broker's end of one call, as the stand-in sees it.
pub struct Caller {
    id: CallId,
    to: mpsc::UnboundedSender<FromGate>,
    credit: Cell<u64>,
    is_cancelled: Cell<bool>,
    changed: Notify,
    input: tokio::sync::Mutex<mpsc::UnboundedReceiver<Vec<u8>>>,
    deadline: Instant,
}

/// Each call, and where its input goes until that ends.
type Calls = RefCell<HashMap<CallId, (Rc<Caller>, Option<mpsc::UnboundedSender<Vec<u8>>>)>>;

/// Refuses a line that only a sandbox, or hiding on the server, makes safe.
pub fn check_safe_unconfined(permit: &Permit) -> Result<(), Refusal> {
    for pipeline in permit.script().pipelines() {
        for run in pipeline.commands.iter().filter_map(Step::run) {
            let template = &run.template;
            let reads_trees =
                !run.inner.is_empty() || run.follow_links || run.cwd == Some(PathUse::Tree);
            if template.takes_script() || template.raw || reads_trees || run.reads_repository() {
                return Err(only_confined(&run.typed));
            }

            if !template.credentials.is_empty() {
                return Err(Refusal::new(
                    &run.typed,
                    "only a gate can give it its credential, and this host has none",
                )
                .hint("an operator can install corvid-gate"));
            }
            let is_piped =
                pipeline.commands.len() > 1 || pipeline.commands[0].streams != Streams::default();
            if template.prints.is_some() && is_piped {
                return Err(Refusal::new(
                    &run.typed,
                    "it prints secrets, which only a gate can hide before a pipe",
                )
                .hint(
                    "the same with no pipe or redirection; an operator can install corvid-gate",
                ));
            }
        }
    }
    Ok(())
}

fn only_confined(word: &str) -> Refusal {
    Refusal::new(word, "this is safe only in a sandbox, and this host has no gate")
        .hint("grep, cut, sort, head or tail on named files or a glob; an operator can install corvid-gate")
}

pub async fn open(
    broker: &'static Broker,
    host: &Host,
    connection: Connection,
) -> Result<Rc<Link>, String> {
    let remote = Rc::new(Remote::open(connection, broker.pool.put_turn(host)).await?);
    let (ours, theirs) = tokio::io::duplex(4 * CHUNK);
    spawn_local(serve(broker, host.name.clone(), remote.clone(), theirs));
    Link::over(ours, Box::new(move || !remote.is_closed())).await
}

async fn serve(broker: &'static Broker, host: String, remote: Rc<Remote>, stream: DuplexStream) {
    let ((mut from, mut writer), (to, mut queue)) =
        (tokio::io::split(stream), mpsc::unbounded_channel());
    let _ = to.send(FromGate::Hello(Hello::new([0; 32], "", 0)));
    let calls = Rc::new(Calls::default());
    let write = async {
        while let Some(message) = queue.recv().await {
            writer.write_all(&frame::encode(&message)).await?;
        }
        io::Result::Ok(())
    };
    let read = async {
        while let Ok(message) = frame::read_async(&mut from, MAX_FRAME).await {
            let mut all = calls.borrow_mut();
            let only_resolves = matches!(message, ToGate::Resolve(_));
            match message {
                ToGate::Call(call) | ToGate::Resolve(call) => {
                    let ((sender, input), deadline) = (
                        mpsc::unbounded_channel(),
                        Instant::now() + Duration::from_millis(call.timeout_ms),
                    );
                    let (credit, is_cancelled, changed) =
                        (WINDOW.into(), false.into(), Notify::new());
                    let caller = Rc::new(Caller {
                        id: call.id,
                        to: to.clone(),
                        credit,
                        is_cancelled,
                        changed,
                        input: input.into(),
                        deadline,
                    });
                    all.insert(call.id, (caller.clone(), Some(sender)));
                    let permit = broker
                        .policy()
                        .host(&host)
                        .map_err(Ending::not_started)
                        .and_then(|host| Ok(judge(&host.role, &call.line)?));
                    spawn_local(run(
                        remote.clone(),
                        permit,
                        call,
                        only_resolves,
                        caller,
                        calls.clone(),
                    ));
                }
                ToGate::Input(id, bytes) => {
                    _ = all
                        .get(&id)
                        .and_then(|(_, input)| input.as_ref()?.send(bytes.into_vec()).ok())
                }
                ToGate::InputEnd(id) => all
                    .get_mut(&id)
                    .into_iter()
                    .for_each(|(_, input)| *input = None),
                ToGate::Credit(id, bytes) => all
                    .get(&id)
                    .iter()
                    .for_each(|(caller, _)| caller.update(bytes, false)),
                ToGate::Cancel(id) => all
                    .get(&id)
                    .iter()
                    .for_each(|(caller, _)| caller.update(0, true)),
                ToGate::Query(id, _) | ToGate::Record(id, _) => {
                    let _ = to.send(FromGate::End(
                        id,
                        Ending::new(
                            Outcome::Unknown,
                            "this host has no gate to keep a record: look at the server",
                        ),
                    ));
                }
            }
        }
    };
    tokio::select! { _ = write => {} () = read => {} () = remote.closed() => {} }
    calls
        .take()
        .values()
        .for_each(|(caller, _)| caller.update(0, true));
}

async fn run(
    remote: Rc<Remote>,
    permit: Result<Permit, Ending>,
    call: Call,
    only_resolves: bool,
    caller: Rc<Caller>,
    calls: Rc<Calls>,
) {
    let ran = async {
        let permit = permit?;
        if permit.class() > call.class {
            return Err(changed_meanwhile(&call.line).into());
        }

        if call.line.contains(names::stands_for_a_byte) {
            return Err(Refusal::new(
                &call.line,
                "it holds a private-use character, which a plain host cannot be sent",
            )
            .into());
        }

        let mut shown = None;
        if only_resolves || call.paths.is_some() {
            let resolution = caller.in_time(resolution_of(&remote, &permit)).await?;
            let Some(digest) = &call.paths else {
                caller
                    .output(
                        Stream::Stdout,
                        &serde_json::to_vec(&resolution).map_err(Ending::not_started)?,
                    )
                    .await;
                return Ok(Ending::done(0));
            };
            resolution.check_unchanged(digest)?;
            shown = Some(resolution);
        }

        match permit.file() {
            Some(op) => files::run(&remote, &permit, op, call.input, &caller).await,
            None => shell::run(&remote, &permit, shown, &caller).await,
        }
    };
    let mut ending = ran.await.unwrap_or_else(|ending| ending);
    if ending.outcome == Outcome::Unknown && call.class > Class::Read {
        ending.message = ending
            .message
            .map(|reason| format!("{}\n  why: {reason}", Ending::do_not_repeat(call.id)));
    }
    calls.borrow_mut().remove(&call.id);
    let _ = caller.to.send(FromGate::End(
        call.id,
        Ending {
            confinement: Some("none".into()),
            ..ending
        },
    ));
}

async fn resolution_of(remote: &Remote, permit: &Permit) -> Result<Resolution, Ending> {
    let bounds = remote.bounds(permit.role()).await?;
    Ok(resolve(permit, &bounds, &remote.home, |_| remote).await?)
}

impl Caller {
    fn update(&self, credit: u64, cancel: bool) {
        self.credit.set(self.credit.get() + credit);
        self.is_cancelled.set(self.is_cancelled.get() || cancel);
        self.changed.notify_waiters();
    }

    async fn output(&self, stream: Stream, bytes: &[u8]) {
        for chunk in bytes.chunks(CHUNK) {
            while self.credit.get() < chunk.len() as u64 {
                self.changed.notified().await;
            }
            self.credit.set(self.credit.get() - chunk.len() as u64);
            let _ = self
                .to
                .send(FromGate::Output(self.id, stream, chunk.to_vec().into()));
        }
    }

    async fn input(&self) -> Option<Vec<u8>> {
        let piece = self.input.lock().await.recv().await?;
        let _ = self.to.send(FromGate::Credit(self.id, piece.len() as u64));
        Some(piece)
    }

    /// Does `work`, unless the call is cancelled or its deadline comes first.
    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Ending>>) -> Result<T, Ending> {
        let cancelled = async {
            while !self.is_cancelled.get() {
                self.changed.notified().await;
            }
        };
        tokio::select! {
            biased;
            () = cancelled => Err(Ending::new(Outcome::Cancelled, "cancelled: it was stopped before its end")),
            () = wait_awake(self.deadline) => Err(Ending::new(Outcome::TimedOut, "timed out: stopped at the role's timeout")),
            result = work => result,
        }
    }
}
