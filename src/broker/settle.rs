//! Learning how a write ended after its link, or the broker itself, was lost. It is never sent again.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::Broker;
use super::config::{Host, Profile};
use super::job::Job;
use super::link::Event;
use crate::core::line::Refusal;
use crate::core::policy::Class;
use crate::core::wire::agent::Destination;
use crate::core::wire::audit::{self as log, Record};
use crate::core::wire::link::{OUTCOMES_KEPT, ToGate};
use crate::core::wire::statement::Purpose;
use crate::core::wire::{CallId, Ending, Outcome};

const ASK_EVERY: Duration = Duration::from_millis(250);

impl Broker {
    /// Follows a write whose link has just been lost, until it ends or cannot be followed.
    pub(super) async fn settle_lost(
        &'static self,
        job: &Job,
        root: bool,
        deadline: Instant,
    ) -> Ending {
        tokio::select! {
            biased;
            _ = job.stopped() => unknown(job.id, "it was told to stop, and the gate did not confirm that"),
            ending = self.await_end(&job.host, root, job.id, Some(deadline + Duration::from_secs(5))) => match ending.outcome {
                Outcome::Running => unknown(job.id, "it is still running on the server"),
                _ => ending,
            },
        }
    }

    /// What is known of a call that is no longer in memory, or whose outcome is unknown.
    pub(super) async fn recall(
        &'static self,
        profile: &Profile,
        id: CallId,
        until: Option<Instant>,
    ) -> Result<Ending, Ending> {
        // A search reads the whole log if it must, so they take turns.
        static SEARCHING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let (state, turn) = (self.home.state.clone(), SEARCHING.lock().await);
        let found = tokio::task::spawn_blocking(move || {
            (crate::local::audit_log::find(&state, id), drop(turn)).0
        })
        .await
        .map_err(Ending::not_started)?;
        let record = found
            .map_err(|error| unknown(id, &format!("the audit log cannot be read: {error}")))?;
        let missing = || {
            Refusal::new(
                id,
                format!(
                    "the audit log has no call of profile {} with this id",
                    profile.name
                ),
            )
            .hint("check the id; an old call may be in an archived file, and may have run")
        };
        let record = record
            .filter(|record| record.profile == profile.name)
            .ok_or_else(missing)?;
        let to = Destination {
            host: record.host.clone().unwrap_or_default(),
            ..Destination::default()
        };
        let ending = match (record.event, record.outcome) {
            (log::Event::End, Some(outcome)) if outcome != Outcome::Unknown => {
                return Ok(from_record(record, outcome));
            }
            (log::Event::Wait, _) => {
                Ending::not_started("it was dropped while it waited for approval, and did not run")
            }
            _ if record.fleet => {
                return Ok(unknown(
                    id,
                    "it went to several hosts, and the audit log has each one's outcome",
                ));
            }
            _ if record.class == Some(Class::Read) => {
                return Ok(Ending::new(
                    Outcome::Unknown,
                    "its result was lost; a read is safe to repeat",
                ));
            }
            _ => {
                let reach = || {
                    Ok::<_, Ending>(
                        self.still_allowed(profile, &*self.policy().find(profile, &to)?)?
                            .1,
                    )
                };
                let host =
                    reach().map_err(|ending| unknown(id, &ending.message.unwrap_or_default()))?;
                // A gate says "never started" of any id that it does not know, so it must be the one that would know.
                let age = humantime::parse_rfc3339(&record.time)
                    .ok()
                    .and_then(|time| time.elapsed().ok());
                if record.server != Some(host.target.to_string())
                    || age.is_none_or(|age| age > OUTCOMES_KEPT - Duration::from_secs(31 * 86_400))
                {
                    return Ok(unknown(
                        id,
                        "the host has changed since, or the call is too old for its gate to remember",
                    ));
                }
                self.await_end(&host, record.sudo, id, until).await
            }
        };
        Ok(
            if matches!(ending.outcome, Outcome::Unknown | Outcome::Running) {
                ending
            } else {
                self.conclude(record, ending)
            },
        )
    }

    async fn await_end(
        &'static self,
        host: &Host,
        root: bool,
        id: CallId,
        until: Option<Instant>,
    ) -> Ending {
        loop {
            let mut ending = match self.query(host, root, id).await {
                Ok(ending) => ending,
                Err(reason) => return unknown(id, &reason),
            };
            match ending.outcome {
                Outcome::Running if until.is_none_or(|until| Instant::now() < until) => {
                    sleep(ASK_EVERY).await
                }
                Outcome::Running | Outcome::NotStarted => return ending,
                Outcome::Unknown => return unknown(id, &ending.message.unwrap_or_default()),
                _ => {
                    ending
                        .notices
                        .push("this outcome is from the gate's record; output after the link was lost is gone".into());
                    return ending;
                }
            }
        }
    }

    async fn query(&'static self, host: &Host, root: bool, id: CallId) -> Result<Ending, String> {
        let link = self.link(host, root).await?;
        match timeout(
            self.policy().connect_timeout,
            link.begin(
                id,
                &ToGate::Query(id, self.sign(Purpose::Query, host, &link, id)),
            )
            .next(),
        )
        .await
        {
            Ok(Event::End(ending)) => Ok(ending),
            _ => Err(format!("{} did not answer", host.name)),
        }
    }
}

fn from_record(record: Record, outcome: Outcome) -> Ending {
    if outcome == Outcome::Done
        && record.class == Some(Class::Read)
        && record.stdout_bytes + record.stderr_bytes > 0
    {
        return Ending::new(
            Outcome::Truncated,
            "truncated: it ran, but its output is no longer held; a read is safe to repeat",
        );
    }
    let notices =
        vec!["this outcome is from the audit log; the call's output is no longer held".into()];
    Ending {
        outcome,
        status: record.exit,
        message: record.reason,
        notices,
        confinement: record.confinement,
        failure: None,
    }
}

fn unknown(id: CallId, reason: &str) -> Ending {
    Ending::new(
        Outcome::Unknown,
        format!("{}\n  why: {reason}", Ending::do_not_repeat(id)),
    )
}
