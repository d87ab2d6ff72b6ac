//! `--each`: one line on many hosts, asked about once. Each host's call takes the ordinary pipeline.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep_until};

use super::approvals::{Likeness, Ticket};
use super::caller::Caller;
use super::config::Profile;
use super::input::Stdin;
use super::job::{Job, Taken};
use super::order::{Admitted, Order, PartOf, Question};
use super::pipeline::{Entered, Start, changed_meanwhile};
use super::{Broker, stand_ins};
use crate::core::policy::Class;
use crate::core::wire::agent::{Destination, HostResult};
use crate::core::wire::audit::{Decision, Event, Record};
use crate::core::wire::link::{Input, MAX_SPOOLED};
use crate::core::wire::{CallId, Ending, Outcome, Stream, frame};

const MAX_PARALLEL: usize = 256;
const MAX_TARGETS: usize = 10_000;
const MAX_OUTPUT_EACH: usize = 4 << 20;
const HEAD_START: Duration = Duration::from_secs(3);

/// One host's share.
struct Part {
    record: Record,
    admitted: Result<Admitted, Ending>,
}

impl Broker {
    pub(super) async fn enter_fleet(
        &'static self,
        caller: &mut Caller<'_>,
        profile: &Profile,
        targets: &str,
        mut order: Order,
        parallel: u16,
        record: &mut Record,
    ) -> Result<Entered, Ending> {
        let part = |host: String| {
            let mut record = Record {
                id: Some(CallId::random()),
                host: Some(self.for_record(&host, 200)),
                ..record.clone()
            };
            Part {
                admitted: self.admit_typed(
                    profile,
                    &Destination {
                        host,
                        ..Destination::default()
                    },
                    &order.line,
                    &mut record,
                ),
                record,
            }
        };
        let mut parts: Vec<_> = self
            .targets(profile, targets)?
            .into_iter()
            .map(part)
            .collect();
        let parallel = usize::from(parallel).clamp(1, MAX_PARALLEL);

        if parts
            .iter()
            .flat_map(|part| &part.admitted)
            .any(|admitted| admitted.permit.takes_input())
        {
            order.stdin = Stdin::Spooled(caller.spool(MAX_SPOOLED, 0).await?.into());
        }
        let line = &order.line;
        stream::iter(&mut parts)
            .for_each_concurrent(parallel, |part| self.resolve_part(part, line))
            .await;

        let admitted: Vec<_> = parts.iter().flat_map(|part| &part.admitted).collect();
        let Some(highest) = admitted
            .iter()
            .max_by_key(|admitted| admitted.permit.class())
        else {
            let first = parts.into_iter().find_map(|part| part.admitted.err());
            return Err(first.unwrap_or(Ending::not_started("there is no host")));
        };
        let class = highest.permit.class();
        stand_ins::check_order(&order, class)?;

        let hosts: Vec<_> = admitted
            .iter()
            .map(|admitted| admitted.host.clone())
            .collect();
        let names = hosts
            .iter()
            .map(|host| host.name.as_str())
            .collect::<Vec<_>>()
            .join(",");
        let question = self.question_about(&admitted, &order)?;
        let asks = !question.wanted.is_empty();
        if asks
            && let Some(likeness) = &question.likeness
            && let Some(job) = self.approvals.twin(profile, &names, &order.line, likeness)
            && !job.fleet.is_empty()
        {
            return Ok((job.follow(), None));
        }
        self.check_room(profile, &order.line, asks)?;

        record.host = Some(names);
        record.class = Some(class);
        record.template = highest.permit.templates();
        record.fleet = true;
        record.decision = Some(Decision::Allow);

        let id = record.id.unwrap_or_else(CallId::random);
        let job = self.jobs.add(
            id,
            highest.profile.clone(),
            hosts[0].clone(),
            hosts,
            order.is_held(asks, class),
        );
        job.state.borrow_mut().is_plain_read = !asks && class == Class::Read;
        let ticket = asks
            .then(|| self.ask(&job, &highest.permit, &order, question, record))
            .transpose()?;

        let fleet = Fleet {
            broker: self,
            job: job.clone(),
            order,
            record: record.clone(),
        };
        Ok((
            job.follow(),
            Some(Start::of(job.clone(), fleet.run(parts, parallel, ticket))),
        ))
    }

    async fn resolve_part(&'static self, part: &mut Part, line: &str) {
        if let Ok(admitted) = &mut part.admitted
            && let Err(ending) = self.resolve(admitted, line).await
        {
            part.admitted = Err(ending);
        }
    }

    /// Hosts whose paths read the same are shown together.
    fn question_about(&self, all: &[&Admitted], order: &Order) -> Result<Question, Ending> {
        let input = order.stdin.describe();
        let mut wanted = Vec::new();
        let mut hosts_by_paths = BTreeMap::<_, Vec<&str>>::new();

        for admitted in all {
            let own_input = if admitted.permit.takes_input() {
                input
            } else {
                Input::None
            };
            let own = self.grants.clear(admitted, &order.line, own_input).wanted;
            if !own.is_empty() && !admitted.asks {
                return Err(changed_meanwhile(&order.line).into());
            }
            wanted.extend(own);
            hosts_by_paths
                .entry(admitted.paths_in_words())
                .or_default()
                .push(&admitted.host.name);
        }

        let mut paths = Vec::new();
        for (lines, hosts) in hosts_by_paths {
            if !lines.is_empty() {
                paths.push(format!("on {}:", hosts.join(", ")));
                paths.extend(lines.iter().map(|line| format!("  {line}")));
            }
        }

        let digests = all.iter().map(|admitted| admitted.paths()).collect();
        Ok(Question {
            wanted,
            paths,
            likeness: Some(Likeness {
                input,
                filter: order.filter,
                paths: digests,
            }),
        })
    }

    /// Each host once, in the order given. A name that is not found is kept, so that it gets a result too.
    fn targets(&self, profile: &Profile, targets: &str) -> Result<Vec<String>, Ending> {
        let (policy, mut names, mut seen) = (self.policy(), Vec::new(), BTreeSet::new());
        for target in targets
            .split(',')
            .map(|target| target.trim().to_lowercase())
            .filter(|target| !target.is_empty())
        {
            let tag = target.strip_prefix("tag:");
            let found: Vec<_> = if tag.is_some() || target == "all" {
                let seen = policy.hosts.values().filter(|host| profile.sees(host));
                seen.filter(|host| {
                    tag.is_none_or(|tag| host.tags.iter().any(|own| own.to_lowercase() == tag))
                })
                .map(|host| host.name.clone())
                .collect()
            } else {
                vec![
                    policy
                        .find(
                            profile,
                            &Destination {
                                host: target.clone(),
                                ..Destination::default()
                            },
                        )
                        .map_or(target.clone(), |host| host.name.clone()),
                ]
            };
            if found.is_empty() {
                return Err(Ending::not_started(format!(
                    "no host of profile {} is in `{target}`: see corvid-ssh --list",
                    profile.name
                )));
            }
            names.extend(found.into_iter().filter(|name| seen.insert(name.clone())));
            if names.len() > MAX_TARGETS {
                return Err(Ending::not_started(format!(
                    "a call may go to at most {MAX_TARGETS} hosts"
                )));
            }
        }
        Ok(names)
    }
}

struct Fleet {
    broker: &'static Broker,
    job: Rc<Job>,
    order: Order,
    record: Record,
}

impl Fleet {
    async fn run(mut self, parts: Vec<Part>, parallel: usize, ticket: Option<Ticket>) {
        let began = Instant::now();
        let ran = async {
            self.broker
                .await_approval(&self.job, ticket, &mut self.record)
                .await?;
            self.broker
                .record(Record {
                    event: Event::Start,
                    ..self.record.clone()
                })
                .map_err(Ending::not_started)?;
            Ok(Ending::done(self.run_parts(parts, parallel).await))
        };
        let ending = ran.await.unwrap_or_else(|ending| ending);
        self.record.duration_ms = began.elapsed().as_millis() as u64;
        self.job.finish(self.broker.conclude(self.record, ending));
        if !self.job.is_held {
            self.broker.jobs.remove(self.job.id);
        }
    }

    /// The highest exit status. A write goes to one host at a time until it has run on one, and on only if it succeeded.
    async fn run_parts(&self, mut parts: Vec<Part>, parallel: usize) -> u8 {
        let (mut worst, mut held_back) = (0, None);
        if self.record.class > Some(Class::Read) {
            held_back = Some("not sent, because no host could be reached to go first".to_string());
            let mut reached = self.reach(&parts, parallel);
            while let Some(id) = reached.recv().await {
                let Some(part) = parts.extract_if(.., |part| part.record.id == id).next() else {
                    continue;
                };
                let (host, ending) = (
                    part.record.host.clone().unwrap_or_default(),
                    self.run_part(part, None).await,
                );
                worst = worst.max(ending.exit_code());
                if ending.outcome != Outcome::NotStarted {
                    held_back = (ending.exit_code() != 0).then(|| {
                        format!("not sent, because it did not succeed on {host}, which went first")
                    });
                    break;
                }
            }
        }
        let endings = stream::iter(parts)
            .map(|part| self.run_part(part, held_back.as_ref()))
            .buffer_unordered(parallel);
        endings
            .fold(worst, |worst, ending| {
                std::future::ready(worst.max(ending.exit_code()))
            })
            .await
    }

    /// Opens the links side by side, and names each part as its host answers. The first one has a head start.
    fn reach(&self, parts: &[Part], parallel: usize) -> mpsc::UnboundedReceiver<Option<CallId>> {
        let (broker, (sender, reached)) = (self.broker, mpsc::unbounded_channel());
        let admitted = parts
            .iter()
            .filter_map(|part| Some((part.record.id, part.admitted.as_ref().ok()?)));
        let wanted: Vec<_> = admitted
            .map(|(id, admitted)| (id, admitted.host.clone(), admitted.permit.needs_root()))
            .collect();
        let others_from = Instant::now() + HEAD_START;
        spawn_local(
            stream::iter(wanted.into_iter().enumerate()).for_each_concurrent(
                parallel,
                move |(position, (id, host, root))| {
                    let sender = sender.clone();
                    async move {
                        if !sender.is_closed() && broker.link(&host, root).await.is_ok() {
                            sleep_until(if position == 0 {
                                Instant::now()
                            } else {
                                others_from
                            })
                            .await;
                            let _ = sender.send(id);
                        }
                    }
                },
            ),
        );
        reached
    }

    async fn run_part(
        &self,
        Part { record, admitted }: Part,
        held_back: Option<&String>,
    ) -> Ending {
        let (host, id) = (
            record.host.clone().unwrap_or_default(),
            record.id.unwrap_or(self.job.id),
        );
        let objection = held_back
            .map(Ending::not_started)
            .or_else(|| self.job.state.borrow().stop.clone());
        let (streams, ending) =
            match admitted.and_then(|admitted| objection.map_or(Ok(admitted), Err)) {
                Err(ending) => (Default::default(), self.broker.conclude(record, ending)),
                Ok(admitted) => {
                    let stdin = match &self.order.stdin {
                        Stdin::Spooled(spool) if admitted.permit.takes_input() => {
                            Stdin::Spooled(spool.clone())
                        }
                        _ => Stdin::None,
                    };
                    let approved_by = self.record.approved_by.as_ref();
                    let part_of = approved_by
                        .map(|by| PartOf::Approved(format!("{by}, as part of {}", self.job.id)));
                    let order = Order {
                        line: self.order.line.clone(),
                        stdin,
                        part_of,
                        ..Order::default()
                    };
                    self.broker
                        .run_part(admitted, order, record, MAX_OUTPUT_EACH, Some(&self.job))
                        .await
                }
            };

        let mut result = HostResult {
            host,
            id,
            ending: ending.clone(),
            streams: streams.map(Into::into),
        };
        if self.job.offer(Stream::Stdout, frame::encode(&result)).await == Taken::Yes {
            return ending;
        }

        // Nobody is reading, and there is no room for the output. How it ended on this host must not be lost with that.
        if result.streams.iter().any(|stream| !stream.is_empty()) {
            result.streams = Default::default();
            result.ending = result.ending.without_output();
        }
        self.job.force(Stream::Stdout, frame::encode(&result));
        result.ending
    }
}
