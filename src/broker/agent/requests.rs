//! One connection from `corvid-ssh`: who is calling, and which of a short, fixed list of requests.

use std::io;

use tokio::net::UnixStream;

use super::caller::{Answer, Caller};
use super::intake::{Intake, MAX_NAME};
use super::services::Services;
use super::{each, files, held, line, listing};
use crate::broker::calls::Entered;
use crate::broker::calls::job::Keeping;
use crate::broker::config::{Profile, user_name};
use crate::core::line::{MAX_LINE, Refusal};
use crate::core::wire::agent::{Ask, Patience, Request, ToClient};
use crate::core::wire::audit::Record;
use crate::core::wire::{CallId, Ending};

pub async fn serve(
    services: &'static Services,
    mut stream: UnixStream,
    uid: u32,
) -> io::Result<()> {
    let mut caller = Caller::new(&mut stream);

    let (id, ending) = match caller.request().await {
        Ok(request) => answer(services, &mut caller, uid, request).await?,
        Err(error) => {
            let refusal = Refusal::new("(request)", error.to_string());
            let hint = format!("a line of at most {MAX_LINE} bytes");
            (None, refusal.hint(hint).into())
        }
    };

    caller.to.queue(&ToClient::End(id, ending));
    caller.to.flush().await
}

async fn answer(
    services: &'static Services,
    caller: &mut Caller<'_>,
    uid: u32,
    request: Request,
) -> io::Result<Answer> {
    let mut record = first_record(services, &request);
    let profile = match services
        .applied
        .policy()
        .identify(uid, request.token.as_deref())
    {
        Ok(profile) => profile,
        Err(refusal) => return Ok(turn_away(services, uid, record, refusal)),
    };
    let profile: &Profile = &profile;
    record.profile = profile.name.clone();

    let may_leave = will_leave(&request.ask);
    let intake = Intake {
        services,
        caller,
        profile,
        record: &mut record,
        may_leave,
    };

    let (entered, patience) = match request.ask {
        Ask::Run {
            to,
            line,
            only_reads,
            patience,
        } => {
            let allowed = if only_reads {
                line::Allowed::Reads
            } else {
                line::Allowed::AnyClass
            };
            (line::enter(intake, &to, &line, allowed).await, patience)
        }
        Ask::Each {
            targets,
            line,
            parallel,
            patience,
        } => (
            each::enter(intake, &targets, &line, parallel).await,
            patience,
        ),
        Ask::File {
            to,
            path,
            action,
            patience,
        } => (files::enter(intake, &to, &path, action).await, patience),

        // The rest start nothing.
        Ask::Result { id, patience } => {
            return held::result(services, caller, profile, id, patience).await;
        }
        Ask::Cancel { id } => return Ok((Some(id), held::cancel(services, profile, id).await)),
        Ask::Propose { to, proposed, wait } => {
            let (id, ending) = services.inbox.propose(profile, &to, proposed);
            return held::verdict(services, caller, profile, id, ending, wait).await;
        }
        Ask::List {
            host: None, tag, ..
        } => return Ok((None, listing::hosts(services, profile, tag, &mut caller.to))),
        Ask::List {
            host: Some(host),
            program,
            ..
        } => {
            return Ok(without_id(listing::host(
                services,
                profile,
                &host,
                program,
                &mut caller.to,
            )));
        }
        Ask::Templates => {
            return Ok(without_id(listing::own_templates(
                services,
                profile,
                &mut caller.to,
            )));
        }
        Ask::Explain { to, line } => {
            return Ok(without_id(listing::explain(
                services,
                profile,
                &to,
                &line,
                &mut caller.to,
            )));
        }
    };

    match entered {
        Ok(entered) => follow(services, caller, entered, patience).await,
        Err(ending) => Ok((record.id, services.recorder.conclude(record, ending))),
    }
}

/// It has an id only if the request is for a call.
fn first_record(services: &Services, request: &Request) -> Record {
    let (host, line) = match &request.ask {
        Ask::Run { to, line, .. } => (&to.host, line),
        Ask::Each { targets, line, .. } => (targets, line),
        Ask::File { to, path, .. } => (&to.host, path),
        _ => return Record::default(),
    };

    let recorder = services.recorder;
    Record {
        id: Some(CallId::random()),
        task: request
            .task
            .as_ref()
            .map(|task| recorder.excerpt(task, MAX_NAME)),
        host: Some(recorder.excerpt(host, MAX_NAME)),
        line: recorder.excerpt(line, MAX_LINE),
        ..Record::default()
    }
}

fn will_leave(ask: &Ask) -> bool {
    match ask {
        Ask::Run { patience, .. } | Ask::Each { patience, .. } | Ask::File { patience, .. } => {
            patience.for_running.is_some()
        }
        _ => false,
    }
}

fn turn_away(services: &Services, uid: u32, mut record: Record, refusal: Refusal) -> Answer {
    if record.id.is_none() || !services.strangers.has_room_for(uid) {
        return (None, refusal.into());
    }

    record.profile = format!("user {}", user_name(uid));
    (
        record.id,
        services.recorder.conclude(record, refusal.into()),
    )
}

fn without_id(result: Result<Ending, Ending>) -> Answer {
    let (Ok(ending) | Err(ending)) = result;
    (None, ending)
}

/// Starts a call, and relays its output.
async fn follow(
    services: &Services,
    caller: &mut Caller<'_>,
    entered: Entered,
    patience: Patience,
) -> io::Result<Answer> {
    let Entered { reader, start } = entered;
    let job = reader.job.clone();

    // A caller that never had the id could not ask what became of a write, and might send it again.
    if job.is_held() {
        caller.to.queue(&ToClient::Committed(job.id));
        if caller.to.flush().await.is_err() && start.is_some() {
            job.stop(Ending::not_started("its caller left before it had the id"));
        }
    }
    drop(start);

    let reads_live_input = caller.has_live_input();
    let answer = caller.follow(reader, patience).await;

    let is_unasked_read = job.keeping != Keeping::Kept;
    let is_unwanted = is_unasked_read && answer.is_err();
    let cannot_run_alone = reads_live_input && job.is_waiting();
    if is_unwanted || cannot_run_alone {
        job.abandon();
    }
    if is_unasked_read && job.has_ended() {
        services.calls.jobs.remove(job.id);
    }
    answer
}
