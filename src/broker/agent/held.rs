//! `--result` and `--cancel`: coming back to an earlier call or proposal.

use std::io;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::caller::{Answer, Caller};
use super::services::Services;
use crate::broker::calls::job::Job;
use crate::broker::config::Profile;
use crate::core::line::Refusal;
use crate::core::wire::agent::{Patience, ToClient};
use crate::core::wire::{CallId, Ending, Outcome};

pub async fn result(
    services: &Services,
    caller: &mut Caller<'_>,
    profile: &Profile,
    id: CallId,
    patience: Patience,
) -> io::Result<Answer> {
    if let Some(ending) = services.inbox.status(profile, id) {
        return verdict(services, caller, profile, id, ending, patience.for_approval).await;
    }

    if let Some(job) = services.calls.jobs.get(id, profile)
        && job.is_held()
        && job
            .ending()
            .is_none_or(|ending| ending.outcome != Outcome::Unknown)
    {
        caller.to.queue(&ToClient::Committed(id));
        return caller.follow(job.follow(), patience).await;
    }

    let until = patience
        .for_running
        .map(|seconds| Instant::now() + Duration::from_secs(seconds.into()));
    tokio::select! {
        recalled = services.calls.recall(profile, id, until) => {
            let (Ok(ending) | Err(ending)) = recalled;
            Ok((Some(id), ending))
        }
        error = caller.hung_up() => Err(error),
    }
}

/// Waits up to `seconds` for the operator to decide a proposal, which stands as `so_far` says.
pub async fn verdict(
    services: &Services,
    caller: &mut Caller<'_>,
    profile: &Profile,
    id: CallId,
    so_far: Ending,
    seconds: u32,
) -> io::Result<Answer> {
    if so_far.outcome != Outcome::Waiting || seconds == 0 {
        return Ok((Some(id), so_far));
    }

    let progress = format!("waiting for the operator: corvid-admin proposal accept {id}");
    caller.to.queue(&ToClient::Progress(progress));
    caller.to.flush().await?;

    tokio::select! {
        () = services.inbox.until_decided(id) => {}
        () = sleep(Duration::from_secs(seconds.into())) => {}
        error = caller.hung_up() => return Err(error),
    }
    Ok((
        Some(id),
        services.inbox.status(profile, id).unwrap_or(so_far),
    ))
}

pub async fn cancel(services: &Services, profile: &Profile, id: CallId) -> Ending {
    let Some(job) = services.calls.jobs.get(id, profile) else {
        let name = &profile.name;
        let reason = format!("profile {name} has no waiting or running call with this id");
        return Refusal::new(id, reason).into();
    };

    let message = "cancelled: its caller stopped it before its end";
    job.stop(Ending::new(Outcome::Cancelled, message));
    job.until(Job::has_ended).await;

    match job.ending() {
        Some(ending) if ending.outcome == Outcome::Unknown => ending,
        Some(Ending { outcome, .. }) if outcome != Outcome::Cancelled => {
            let notice = format!("it had already ended ({outcome}): corvid-ssh --result {id}");
            Ending {
                notices: vec![notice],
                ..Ending::done(1)
            }
        }
        _ => Ending::done(0),
    }
}
