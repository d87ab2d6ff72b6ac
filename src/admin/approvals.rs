//! `pending`, `approve`, `deny`, `grant`, and the `watch` console.

use std::collections::HashSet;
use std::time::Duration;

use super::broker::Broker;
use super::cli::GrantCommand;
use super::keys;
use super::terminal::{self, say, show};
use crate::core::line::visible;
use crate::core::wire::CallId;
use crate::core::wire::operator::{Failure, Grant, Pending, Request};
use crate::local::home::Home;
use crate::os::log_line;

const CONSOLE_GRANT: Duration = Duration::from_secs(15 * 60);

pub fn pending(home: &Home, json: bool) -> Result<(), Failure> {
    let (_, calls): (u64, Vec<Pending>) = Broker::running(home)?.ask(&Request::Pending {
        changed_since: None,
    })?;
    match &calls[..] {
        _ if json => terminal::json(&calls),
        [] => say("nothing is waiting"),
        _ => calls.iter().try_for_each(describe),
    }
}

pub fn approve(
    broker: &mut Broker,
    id: CallId,
    grant_for: Option<Duration>,
) -> Result<(), Failure> {
    let grants: Vec<Grant> = broker.ask(&Request::Approve {
        id,
        grant_seconds: grant_for.map(|time| time.as_secs()),
    })?;
    say(format!("approved {id}"))?;
    if grant_for.is_some() && grants.is_empty() {
        return say("no grant was made: its template has approval = true, and asks every time");
    }
    show_grants(&grants)
}

pub fn deny(broker: &mut Broker, id: CallId, reason: Option<String>) -> Result<(), Failure> {
    broker.ask::<Vec<Grant>>(&Request::Deny { id, reason })?;
    say(format!("denied {id}"))
}

pub fn grant(home: &Home, command: GrantCommand) -> Result<(), Failure> {
    let mut broker = Broker::running(home)?;
    match command {
        GrantCommand::Add {
            host,
            template,
            duration,
            agent,
        } => show_grants(&broker.ask::<Vec<_>>(&Request::GrantAdd {
            host,
            template,
            profile: agent,
            seconds: duration.as_secs(),
        })?),
        GrantCommand::List { json } => match broker.ask::<Vec<Grant>>(&Request::GrantList)? {
            grants if json => terminal::json(&grants),
            grants if grants.is_empty() => say("no grants are in force"),
            grants => show_grants(&grants),
        },
        GrantCommand::Revoke { id } => show(broker.ask(&Request::GrantRevoke { id })?),
    }
}

pub fn watch(home: &Home) -> Result<(), Failure> {
    if !terminal::is_interactive() {
        return Err(
            "watch needs a terminal: in a script, use `pending --json` and `approve`".into(),
        );
    }
    let broker = &mut Broker::running(home)?;
    let (mut skipped, mut changed_since) = (HashSet::new(), None);
    say("watching for calls; Ctrl-C ends this")?;
    loop {
        let (revision, calls): (u64, Vec<Pending>) =
            broker.ask(&Request::Pending { changed_since })?;
        let next = calls.iter().find(|call| !skipped.contains(&call.id));
        changed_since = next.is_none().then_some(revision);
        let Some(call) = next else { continue };
        describe(call)?;
        say(format!(
            "{} on {}: [y] approve  [g] approve and grant for 15m  [n] deny  [r] deny with a reason  [s] skip  [h] halt all  [q] quit",
            call.id, call.host
        ))?;
        let decided = match keys::read(b"ygnrshq", b"yg")? {
            b'y' => approve(broker, call.id, None),
            b'g' => approve(broker, call.id, Some(CONSOLE_GRANT)),
            b'n' => deny(broker, call.id, None),
            b'r' => deny(broker, call.id, Some(terminal::prompt("Reason:")?)),
            b'h' => broker.ask(&Request::Halt { halted: true }).and_then(show),
            b's' => {
                skipped.insert(call.id);
                continue;
            }
            _ => return Ok(()),
        };
        // It may have expired, or been decided elsewhere.
        if let Err(Failure::Message(message)) = decided {
            say(message)?;
        }
    }
}

/// The argv is shown as JSON, so that where each word starts and ends is beyond doubt.
fn describe(call: &Pending) -> Result<(), Failure> {
    let Pending {
        id,
        profile,
        host,
        class,
        ..
    } = call;
    let (task, left) = (
        call.task
            .as_ref()
            .map(|task| format!(", task {}", log_line(task)))
            .unwrap_or_default(),
        minutes(call.expires_in),
    );
    let mut lines = vec![
        format!("{id}: {profile} asks to run on {host}: class {class}{task}, expires in {left}"),
        format!("  line: {}", call.line),
    ];
    lines.extend(
        call.argv
            .iter()
            .zip(&call.template)
            .map(|(argv, template)| format!("  argv: {}  ({template})", log_line(argv))),
    );
    lines.extend(call.details.iter().map(|detail| format!("  {detail}")));
    lines.iter().try_for_each(|line| say(visible(line)))
}

fn show_grants(grants: &[Grant]) -> Result<(), Failure> {
    grants.iter().try_for_each(
        |Grant {
             id,
             host,
             template,
             only,
             profile,
             expires_in,
         }| {
            let only = only
                .as_ref()
                .map(|only| format!(", only for {}", visible(only)))
                .unwrap_or_default();
            say(format!(
                "grant {id}: {template} on {host} for {}, {} left{only}",
                profile.as_deref().unwrap_or("every profile"),
                minutes(*expires_in)
            ))
        },
    )
}

fn minutes(seconds: u64) -> humantime::FormattedDuration {
    humantime::format_duration(Duration::from_secs(seconds))
}
