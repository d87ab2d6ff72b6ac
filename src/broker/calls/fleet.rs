//! The order in which the hosts of an `--each` get their shares, and how their results go back.

use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep_until};

use super::admission::Admitted;
use super::job::{Collected, Job, Taken};
use super::resolve::Resolved;
use crate::broker::config::Host;
use crate::broker::transport::{Links, Stage};
use crate::core::policy::Class;
use crate::core::wire::agent::HostResult;
use crate::core::wire::audit::Record;
use crate::core::wire::{CallId, Ending, Outcome, Stream, frame};

pub(super) const MAX_OUTPUT_EACH: usize = 4 << 20;
/// How long the first host that was named may take to answer before another goes first.
const HEAD_START: Duration = Duration::from_secs(3);

pub struct Fleet {
    pub parts: Vec<Part>,
    pub parallel: usize,
}

/// One host's share.
pub struct Part {
    pub id: CallId,
    pub record: Record,
    pub call: Result<Resolved, Ending>,
}

/// Runs a share to its end, or records why it does not run.
pub(super) trait RunShare: AsyncFn(Result<Resolved, Ending>, Record) -> Collected {}

impl<F: AsyncFn(Result<Resolved, Ending>, Record) -> Collected> RunShare for F {}

/// A host that a write may go to first.
struct Candidate {
    id: CallId,
    host: Rc<Host>,
    stage: Stage,
    not_before: Instant,
}

impl Fleet {
    pub(super) fn admitted(&self) -> impl Iterator<Item = &Admitted> {
        self.parts
            .iter()
            .filter_map(|part| part.call.as_ref().ok())
            .map(|Resolved(call)| call)
    }

    pub fn class(&self) -> Option<Class> {
        self.admitted().map(|call| call.permit().class()).max()
    }

    /// Gives the highest exit status.
    pub(super) async fn run(
        mut self,
        job: &Job,
        links: &'static Links,
        run_share: &impl RunShare,
    ) -> u8 {
        let mut worst = 0;
        if self.class() > Some(Class::Read) {
            worst = self.try_one_first(job, links, run_share).await;
        }

        let runs = stream::iter(self.parts).map(|part| run_part(job, part, run_share));
        let mut endings = runs.buffer_unordered(self.parallel);
        while let Some(ending) = endings.next().await {
            worst = worst.max(ending.exit_code());
        }
        worst
    }

    /// A write goes to one host at a time until it has run on one. The rest are held back unless it
    /// succeeded there.
    async fn try_one_first(
        &mut self,
        job: &Job,
        links: &'static Links,
        run_share: &impl RunShare,
    ) -> u8 {
        let mut worst = 0;
        let mut reached = self.reach(links);

        while let Some(id) = reached.recv().await {
            let Some(index) = self.parts.iter().position(|part| part.id == id) else {
                continue;
            };
            let part = self.parts.remove(index);
            let host = part.record.host.clone().unwrap_or_default();

            let ending = run_part(job, part, run_share).await;
            worst = worst.max(ending.exit_code());
            if ending.outcome == Outcome::NotStarted {
                continue;
            }

            if ending.exit_code() != 0 {
                self.hold_back(&format!("it did not succeed on {host}, which went first"));
            }
            return worst;
        }

        self.hold_back("no host could be reached to go first");
        worst
    }

    fn hold_back(&mut self, reason: &str) {
        for part in &mut self.parts {
            if part.call.is_ok() {
                part.call = Err(Ending::not_started(format!("not sent, because {reason}")));
            }
        }
    }

    /// Opens the sessions side by side, and names each part as its host answers.
    fn reach(&self, links: &'static Links) -> mpsc::UnboundedReceiver<CallId> {
        let now = Instant::now();
        let mut candidates = Vec::new();
        for part in &self.parts {
            let Ok(Resolved(call)) = &part.call else {
                continue;
            };
            let not_before = if candidates.is_empty() {
                now
            } else {
                now + HEAD_START
            };
            let stage = Stage::of(call.permit());
            candidates.push(Candidate {
                id: part.id,
                host: call.host().clone(),
                stage,
                not_before,
            });
        }

        let (sender, reached) = mpsc::unbounded_channel();
        let attempts =
            stream::iter(candidates).map(move |candidate| candidate.reach(links, sender.clone()));
        spawn_local(attempts.buffer_unordered(self.parallel).count());
        reached
    }
}

impl Candidate {
    async fn reach(self, links: &Links, reached: mpsc::UnboundedSender<CallId>) {
        if !reached.is_closed() && links.session(&self.host, self.stage).await.is_ok() {
            sleep_until(self.not_before).await;
            let _ = reached.send(self.id);
        }
    }
}

async fn run_part(job: &Job, part: Part, run_share: &impl RunShare) -> Ending {
    let Part {
        id,
        record,
        mut call,
    } = part;
    let host = record.host.clone().unwrap_or_default();
    if call.is_ok()
        && let Some(ending) = job.stop_reason()
    {
        call = Err(ending);
    }

    let Collected {
        stdout,
        stderr,
        ending,
    } = run_share(call, record).await;
    let mut result = HostResult {
        host,
        id,
        ending,
        streams: [stdout.into(), stderr.into()],
    };
    if job.offer(Stream::Stdout, frame::encode(&result)).await == Taken::Yes {
        return result.ending;
    }

    // Nobody is reading, and there is no room for the output. How it ended on this host must not be
    // lost with that.
    if result.streams.iter().any(|stream| !stream.is_empty()) {
        result.streams = Default::default();
        result.ending = result.ending.without_output();
    }
    job.force(Stream::Stdout, frame::encode(&result));
    result.ending
}
