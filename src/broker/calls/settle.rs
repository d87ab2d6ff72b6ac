//! Learning how a write ended after its link, or the broker itself, was lost. It is never sent
//! again.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::admission::Admitted;
use super::job::Job;
use super::servers::Servers;
use crate::broker::audit::Recorder;
use crate::broker::config::{Host, Profile};
use crate::broker::transport::{Event, Session, Stage};
use crate::core::line::Refusal;
use crate::core::policy::Class;
use crate::core::wire::agent::Destination;
use crate::core::wire::audit::{self, Record};
use crate::core::wire::link::{OUTCOMES_KEPT, ToGate};
use crate::core::wire::statement::Purpose;
use crate::core::wire::{CallId, Ending, Outcome};

const ASK_EVERY: Duration = Duration::from_millis(250);
/// How long past its deadline a lost write is waited for.
const OVERTIME: Duration = Duration::from_secs(5);
/// A gate counts a call's age from its end, which the longest timeout can put off by this much.
const LONGEST_RUN: Duration = Duration::from_secs(31 * 86_400);

/// Follows a write whose link has just been lost, until it ends or cannot be followed.
pub(super) async fn lost(
    servers: &Servers,
    job: &Job,
    call: &Admitted,
    deadline: Instant,
) -> Ending {
    let stage = Stage::of(call.permit());
    let following = await_end(
        servers,
        call.host(),
        stage,
        job.id,
        Some(deadline + OVERTIME),
    );

    let ending = tokio::select! {
        biased;
        _ = job.stopped() => {
            return unknown(job.id, "it was told to stop, and the gate did not confirm that");
        }
        ending = following => ending,
    };
    if ending.outcome == Outcome::Running {
        return unknown(job.id, "it is still running on the server");
    }
    ending
}

/// What the audit log knows of a call, and if that is not its end, what its gate does.
pub(super) async fn recall(
    servers: &Servers,
    recorder: &'static Recorder,
    profile: &Profile,
    id: CallId,
    until: Option<Instant>,
) -> Result<Ending, Ending> {
    let record = own_record(recorder, profile, id).await?;

    let ending = match (record.event, record.outcome) {
        (audit::Event::End, Some(outcome)) if outcome != Outcome::Unknown => {
            return Ok(from_record(record, outcome));
        }
        (audit::Event::Wait, _) => {
            Ending::not_started("it was dropped while it waited for approval, and did not run")
        }
        _ if record.fleet => unknown(
            id,
            "it went to several hosts, and the audit log has each one's outcome",
        ),
        _ if record.class == Some(Class::Read) => Ending::new(
            Outcome::Unknown,
            "its result was lost; a read is safe to repeat",
        ),
        _ => ask_its_gate(servers, profile, id, &record, until).await,
    };

    if matches!(ending.outcome, Outcome::Unknown | Outcome::Running) {
        return Ok(ending);
    }
    Ok(recorder.conclude(record, ending))
}

/// Another profile's call does not exist for this one.
async fn own_record(
    recorder: &'static Recorder,
    profile: &Profile,
    id: CallId,
) -> Result<Record, Ending> {
    match recorder.find(id).await {
        Ok(Some(record)) if record.profile == profile.name => Ok(record),
        Ok(_) => {
            let reason = format!(
                "the audit log has no call of profile {} with this id",
                profile.name
            );
            let hint = "check the id; an old call may be in an archived file, and may have run";
            Err(Refusal::new(id, reason).hint(hint).into())
        }
        Err(error) => Err(unknown(
            id,
            &format!("the audit log cannot be read: {error}"),
        )),
    }
}

async fn ask_its_gate(
    servers: &Servers,
    profile: &Profile,
    id: CallId,
    record: &Record,
    until: Option<Instant>,
) -> Ending {
    let host = match host_of(servers, profile, record) {
        Ok(host) => host,
        Err(ending) => return unknown(id, &ending.message.unwrap_or_default()),
    };

    // A gate says "never started" of any id that it does not know, so it must be the one that
    // would know.
    let is_same_server = record.server == Some(host.target.to_string());
    let age = humantime::parse_rfc3339(&record.time)
        .ok()
        .and_then(|time| time.elapsed().ok());
    let is_remembered = age.is_some_and(|age| age <= OUTCOMES_KEPT - LONGEST_RUN);
    if !is_same_server || !is_remembered {
        let reason = "the host has changed since, or the call is too old for its gate to remember";
        return unknown(id, reason);
    }

    let stage = if record.sudo {
        Stage::Root
    } else {
        Stage::Account
    };
    await_end(servers, &host, stage, id, until).await
}

fn host_of(servers: &Servers, profile: &Profile, record: &Record) -> Result<Rc<Host>, Ending> {
    let to = Destination {
        host: record.host.clone().unwrap_or_default(),
        ..Destination::default()
    };
    let host = servers.applied.policy().find(profile, &to)?;

    let (_, host) = servers.applied.still_allowed(profile, &host)?;
    Ok(host)
}

async fn await_end(
    servers: &Servers,
    host: &Host,
    stage: Stage,
    id: CallId,
    until: Option<Instant>,
) -> Ending {
    loop {
        let mut ending = match query(servers, host, stage, id).await {
            Ok(ending) => ending,
            Err(reason) => return unknown(id, &reason),
        };

        let has_time = until.is_none_or(|until| Instant::now() < until);
        match ending.outcome {
            Outcome::Running if has_time => sleep(ASK_EVERY).await,
            Outcome::Running | Outcome::NotStarted => return ending,
            Outcome::Unknown => return unknown(id, &ending.message.unwrap_or_default()),
            _ => {
                let notice = "this outcome is from the gate's record; output after the link was \
                              lost is gone";
                ending.notices.push(notice.into());
                return ending;
            }
        }
    }
}

async fn query(servers: &Servers, host: &Host, stage: Stage, id: CallId) -> Result<Ending, String> {
    let Session::Gate(link) = servers.links.session(host, stage).await? else {
        return Err("this host has no gate to keep a record: look at the server".into());
    };

    let signature = servers
        .signer
        .sign(Purpose::Query, host, &link.hello.challenge, id);
    let exchange = link.begin(id, &ToGate::Query(id, signature));

    match timeout(servers.applied.policy().connect_timeout, exchange.next()).await {
        Ok(Event::End(ending)) => Ok(ending),
        _ => Err(format!("{} did not answer", host.name)),
    }
}

fn from_record(record: Record, outcome: Outcome) -> Ending {
    let had_output = record.stdout_bytes + record.stderr_bytes > 0;
    if outcome == Outcome::Done && record.class == Some(Class::Read) && had_output {
        let message = "truncated: it ran, but its output is no longer held; a read is safe to \
                       repeat";
        return Ending::new(Outcome::Truncated, message);
    }

    let notice = "this outcome is from the audit log; the call's output is no longer held";
    Ending {
        outcome,
        status: record.exit,
        message: record.reason,
        notices: vec![notice.into()],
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
