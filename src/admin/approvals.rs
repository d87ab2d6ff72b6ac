//! `pending`, `approve`, `deny`, `grant`, and the `watch` console.

use std::collections::HashSet;
use std::time::Duration;

use humantime::{FormattedDuration, format_duration};

use super::broker::Broker;
use super::cli::GrantCommand;
use super::error::Error;
use super::terminal::{self, Keys, say};
use crate::core::line::visible;
use crate::core::wire::CallId;
use crate::core::wire::operator::{Grant, Pending, Request};
use crate::local::home::Home;
use crate::os::log_line;

const CONSOLE_GRANT: Duration = Duration::from_secs(15 * 60);
const CONSOLE_MENU: &str = "[y] approve  [g] approve and grant for 15m  [n] deny  \
                            [r] deny with a reason  [s] skip  [h] halt all  [q] quit";
const CONSOLE_KEYS: Keys = Keys {
    approving: b"yg",
    others: b"nrshq",
};

pub fn pending(home: &Home, json: bool) -> Result<(), Error> {
    let (_, calls) = waiting(&mut Broker::running(home)?, None)?;
    if json {
        return terminal::json(&calls);
    }
    if calls.is_empty() {
        return say("nothing is waiting");
    }

    for call in &calls {
        describe(call)?;
    }
    Ok(())
}

pub fn watch(home: &Home) -> Result<(), Error> {
    const NO_TERMINAL: &str =
        "watch needs a terminal: in a script, use `pending --json` and `approve`";

    if !terminal::is_interactive() {
        return Err(NO_TERMINAL.into());
    }
    let broker = &mut Broker::running(home)?;
    say("watching for calls; Ctrl-C ends this")?;

    let mut skipped = HashSet::new();
    loop {
        let call = await_call(broker, &skipped)?;
        describe(&call)?;
        say(format!("{} on {}: {CONSOLE_MENU}", call.id, call.host))?;

        let decided = match terminal::read_key(&CONSOLE_KEYS)? {
            Some(b'y') => approve(broker, call.id, None),
            Some(b'g') => approve(broker, call.id, Some(CONSOLE_GRANT)),
            Some(b'n') => deny(broker, call.id, None),
            Some(b'r') => deny(broker, call.id, Some(terminal::prompt("Reason:")?)),
            Some(b'h') => broker.tell(&Request::Halt { halted: true }),
            Some(b's') => {
                skipped.insert(call.id);
                continue;
            }
            _ => return Ok(()),
        };

        // It may have expired, or been decided elsewhere.
        if let Err(error) = decided {
            say(error.to_string())?;
        }
    }
}

fn await_call(broker: &mut Broker, skipped: &HashSet<CallId>) -> Result<Pending, Error> {
    let mut changed_since = None;
    loop {
        let (revision, calls) = waiting(broker, changed_since)?;
        if let Some(call) = calls.into_iter().find(|call| !skipped.contains(&call.id)) {
            return Ok(call);
        }
        changed_since = Some(revision);
    }
}

/// The list's revision, and the calls in it.
fn waiting(broker: &mut Broker, changed_since: Option<u64>) -> Result<(u64, Vec<Pending>), Error> {
    broker.ask(&Request::Pending { changed_since })
}

pub fn approve(broker: &mut Broker, id: CallId, grant_for: Option<Duration>) -> Result<(), Error> {
    let grant_seconds = grant_for.map(|time| time.as_secs());
    let grants: Vec<Grant> = broker.ask(&Request::Approve { id, grant_seconds })?;
    say(format!("approved {id}"))?;

    if grant_for.is_some() && grants.is_empty() {
        return say("no grant was made: its template has approval = true, and asks every time");
    }
    show_grants(&grants)
}

pub fn deny(broker: &mut Broker, id: CallId, reason: Option<String>) -> Result<(), Error> {
    broker.ask::<Vec<Grant>>(&Request::Deny { id, reason })?;
    say(format!("denied {id}"))
}

pub fn grant(home: &Home, command: GrantCommand) -> Result<(), Error> {
    let mut broker = Broker::running(home)?;
    match command {
        GrantCommand::Add {
            host,
            template,
            duration,
            agent,
        } => {
            let grants: Vec<Grant> = broker.ask(&Request::GrantAdd {
                host,
                template,
                profile: agent,
                seconds: duration.as_secs(),
            })?;
            show_grants(&grants)
        }
        GrantCommand::List { json } => list_grants(&mut broker, json),
        GrantCommand::Revoke { id } => broker.tell(&Request::GrantRevoke { id }),
    }
}

fn list_grants(broker: &mut Broker, json: bool) -> Result<(), Error> {
    let grants: Vec<Grant> = broker.ask(&Request::GrantList)?;
    if json {
        return terminal::json(&grants);
    }
    if grants.is_empty() {
        return say("no grants are in force");
    }
    show_grants(&grants)
}

/// The operator decides by this, and an agent wrote most of it. So each part keeps to one line, and
/// the argv is JSON, where each word's start and end are beyond doubt.
fn describe(call: &Pending) -> Result<(), Error> {
    let mut heading = format!(
        "{}: {} asks to run on {}: class {}",
        call.id, call.profile, call.host, call.class
    );
    if let Some(task) = &call.task {
        heading += &format!(", task {}", log_line(task));
    }
    heading += &format!(", expires in {}", time_left(call.expires_in));

    let mut lines = vec![heading, format!("  line: {}", call.line)];
    for (argv, template) in call.argv.iter().zip(&call.template) {
        lines.push(format!("  argv: {}  ({template})", log_line(argv)));
    }
    for detail in &call.details {
        lines.push(format!("  {detail}"));
    }

    for line in &lines {
        say(visible(line))?;
    }
    Ok(())
}

fn show_grants(grants: &[Grant]) -> Result<(), Error> {
    for grant in grants {
        let profile = grant.profile.as_deref().unwrap_or("every profile");
        let left = time_left(grant.expires_in);
        let mut line = format!(
            "grant {}: {} on {} for {profile}, {left} left",
            grant.id, grant.template, grant.host
        );
        if let Some(only) = &grant.only {
            line += &format!(", only for {}", visible(only));
        }
        say(line)?;
    }
    Ok(())
}

fn time_left(seconds: u64) -> FormattedDuration {
    format_duration(Duration::from_secs(seconds))
}
