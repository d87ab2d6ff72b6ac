//! One connection from `corvid-ssh`: a short, fixed list of requests, none of which signs, approves or changes anything.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::caller::{Answer, Caller, LiveInput};
use super::config::{Profile, user_name};
use super::input::Stdin;
use super::order::{Filter, Order};
use super::pipeline::Entered;
use super::{Broker, stand_ins};
use crate::core::line::{MAX_LINE, Refusal};
use crate::core::policy::Class;
use crate::core::wire::agent::{Ask, Destination, Patience, Request, ToClient};
use crate::core::wire::audit::Record;
use crate::core::wire::link::MAX_SPOOLED;
use crate::core::wire::{CallId, Ending, Outcome};

impl Broker {
    pub(super) async fn serve_agent(
        &'static self,
        mut stream: UnixStream,
        uid: u32,
    ) -> io::Result<()> {
        let mut caller = Caller::new(&mut stream);
        let (id, ending) = match caller.request().await {
            Ok(request) => self.answer(&mut caller, uid, request).await?,
            Err(error) => (
                None,
                Refusal::new("(request)", error.to_string())
                    .hint(format!("a line of at most {MAX_LINE} bytes"))
                    .into(),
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
            Ask::Run {
                to, line, patience, ..
            } => (&to.host, line, *patience),
            Ask::Each {
                targets,
                line,
                patience,
                ..
            } => (targets, line, *patience),
            Ask::File {
                to, path, patience, ..
            } => (&to.host, path, *patience),
            _ => return self.look(caller, profile, ask).await,
        };
        let mut record = Record {
            id: Some(CallId::random()),
            profile: profile.as_ref().map_or_else(
                |_| format!("user {}", user_name(uid)),
                |profile| profile.name.clone(),
            ),
            task: task.map(|task| self.for_record(&task, 200)),
            host: Some(self.for_record(host, 200)),
            line: self.for_record(line, MAX_LINE),
            ..Record::default()
        };
        let (may_leave, mut live_input) = (patience.for_running.is_some(), None);
        let order = |line| Order {
            line,
            may_leave,
            ..Order::default()
        };
        let entered = match (profile, ask) {
            (Err(refusal), _) if !self.rates.notes_stranger(uid) => {
                return Ok((None, refusal.into()));
            }
            (Err(refusal), _) => Err(refusal.into()),
            (
                Ok(profile),
                Ask::Run {
                    to,
                    line,
                    only_reads,
                    ..
                },
            ) => {
                self.enter_line(
                    caller,
                    &profile,
                    &to,
                    (order(line), only_reads),
                    &mut live_input,
                    &mut record,
                )
                .await
            }
            (
                Ok(profile),
                Ask::Each {
                    targets,
                    line,
                    parallel,
                    ..
                },
            ) => {
                self.enter_fleet(
                    caller,
                    &profile,
                    &targets,
                    order(line),
                    parallel,
                    &mut record,
                )
                .await
            }
            (
                Ok(profile),
                Ask::File {
                    to, path, action, ..
                },
            ) => {
                self.enter_file(
                    caller,
                    &profile,
                    &to,
                    (&path, action),
                    may_leave,
                    &mut record,
                )
                .await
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
                reader
                    .job
                    .stop(Ending::not_started("its caller left before it had the id"));
            }
        }
        drop(start);
        let (job, converses) = (reader.job.clone(), live_input.is_some());
        let answer = caller.follow(reader, patience, live_input).await;
        let (is_plain_read, waiting) =
            (job.state.borrow().is_plain_read, job.state.borrow().waiting);
        if (is_plain_read && answer.is_err()) || (converses && waiting) {
            job.abandon();
        }
        if is_plain_read && job.has_ended() {
            self.jobs.remove(job.id);
        }
        answer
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
            (Ok(profile), Ask::Result { id, patience }) => {
                return self.result(caller, &profile, id, patience).await;
            }
            (Ok(profile), Ask::Cancel { id }) => {
                return Ok((Some(id), self.cancel(&profile, id).await));
            }
            (Ok(profile), Ask::List { host, program, tag }) => {
                self.list(&profile, host, program, tag, &mut caller.to)
            }
            (Ok(profile), Ask::Propose { to, proposed }) => {
                let (id, ending) = self.propose(&profile, &to, proposed);
                return Ok((Some(id), ending));
            }
            (Ok(profile), Ask::Templates) => self.own_templates(&profile, &mut caller.to),
            (Ok(profile), Ask::Explain { to, line }) => {
                self.explain(&profile, &to, &line, &mut caller.to)
            }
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
        (mut order, only_reads): (Order, bool),
        live_input: &mut Option<LiveInput>,
        record: &mut Record,
    ) -> Result<Entered, Ending> {
        let mut admitted = self.admit_typed(profile, to, &order.line, record)?;
        let (class, is_raw) = (
            admitted.permit.class(),
            admitted.permit.is_raw() && !order.may_leave,
        );
        if only_reads && class > Class::Read {
            let reason = format!("its class is {class}, and it was sent as a read");
            return Err(Refusal::new(&order.line, reason)
                .hint("the tool `run`")
                .into());
        }
        if is_raw {
            caller.to.queue(&ToClient::Raw);
            order.filter = Filter::Raw;
            order.details = Some(vec![
                "its input is a live stream, which is not shown, hashed or searched".into(),
            ]);
        }
        if is_raw || (admitted.permit.takes_input() && !order.is_held(admitted.asks, class)) {
            let (sender, pieces) = mpsc::channel(4);
            let limit = if class > Class::Read {
                profile.max_upload
            } else {
                u64::MAX
            };
            (order.stdin, *live_input) =
                (Stdin::Streamed(pieces), Some(LiveInput { sender, limit }));
            caller.to.queue(&ToClient::SendInput);
        } else if admitted.permit.takes_input() {
            order.stdin = Stdin::Spooled(caller.spool(MAX_SPOOLED, 0).await?.into());
        }
        stand_ins::check_order(&order, class)?;

        self.resolve(&mut admitted, &order.line).await?;
        self.enter(admitted, order, record)
    }

    async fn result(
        &'static self,
        caller: &mut Caller<'_>,
        profile: &Profile,
        id: CallId,
        patience: Patience,
    ) -> io::Result<Answer> {
        if let Some(ending) = self.proposals.status(profile, id) {
            return Ok((Some(id), ending));
        }
        let is_unknown = |ending: &Ending| ending.outcome == Outcome::Unknown;
        match self.jobs.get(id, profile).filter(|job| job.is_held) {
            Some(job) if !job.state.borrow().ending.as_ref().is_some_and(is_unknown) => {
                caller.to.queue(&ToClient::Committed(id));
                caller.follow(job.follow(), patience, None).await
            }
            _ => {
                let until = patience
                    .for_running
                    .map(|seconds| Instant::now() + Duration::from_secs(seconds.into()));
                tokio::select! {
                    ending = self.recall(profile, id, until) => Ok((Some(id), ending.unwrap_or_else(|ending| ending))),
                    error = caller.hung_up() => Err(error),
                }
            }
        }
    }

    async fn cancel(&self, profile: &Profile, id: CallId) -> Ending {
        let Some(job) = self.jobs.get(id, profile) else {
            return Refusal::new(
                id,
                format!(
                    "profile {} has no waiting or running call with this id",
                    profile.name
                ),
            )
            .into();
        };
        job.stop(Ending::new(
            Outcome::Cancelled,
            "cancelled: its caller stopped it before its end",
        ));
        job.until(|state| state.ending.is_some()).await;
        match job.state.borrow().ending.clone() {
            Some(ending) if ending.outcome == Outcome::Unknown => ending,
            Some(Ending { outcome, .. }) if outcome != Outcome::Cancelled => Ending {
                notices: vec![format!(
                    "it had already ended ({outcome}): corvid-ssh --result {id}"
                )],
                ..Ending::done(1)
            },
            _ => Ending::done(0),
        }
    }
}
