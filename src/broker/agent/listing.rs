//! `--list` and `--explain`: what a caller may do, with nothing sent.

use std::collections::BTreeMap;
use std::path::Path;

use super::replies::Replies;
use super::services::Services;
use crate::broker::config::{Host, Profile, asks_about};
use crate::core::line::{Refusal, quote_all, visible};
use crate::core::policy::{self, Class, PathUse, Permit, Role, describe, form};
use crate::core::wire::agent::{Destination, OwnTemplate, ToClient};
use crate::core::wire::audit::Record;
use crate::core::wire::targets::Target;
use crate::core::wire::{Ending, Outcome};

const MAX_DOUBTS: usize = 4;

pub fn hosts(
    services: &Services,
    profile: &Profile,
    tag: Option<String>,
    to: &mut Replies,
) -> Ending {
    let wanted = tag.map_or(Target::All, Target::Tag);

    for host in services.applied.policy().hosts.values() {
        if profile.sees(host) && wanted.covers(&host.name, &host.tags) {
            to.queue(&ToClient::Host(services.health.info(host)));
        }
    }
    Ending::done(0)
}

pub fn host(
    services: &Services,
    profile: &Profile,
    host: &Destination,
    program: Option<String>,
    to: &mut Replies,
) -> Result<Ending, Ending> {
    let host = services.applied.policy().find(profile, host)?;

    let Some(program) = program else {
        to.queue(&ToClient::Host(services.health.info(&host)));
        print(to, &summary(profile, &host));
        return Ok(Ending::done(0));
    };

    let lines = describe::program(&host.role, &program);
    if lines.is_empty() {
        let reason = format!("role `{}` has no template for this program", host.role.name);
        let hint = format!("corvid-ssh --list {}", host.name);
        return Err(Refusal::new(program, reason).hint(hint).into());
    }
    print(to, &lines);
    Ok(Ending::done(0))
}

fn summary(profile: &Profile, host: &Host) -> Vec<String> {
    let mut lines = describe::summary(&host.role);
    let files = "files: --ls, --stat, --read, --get; under the write roots --put, --write, --edit";
    lines.push(files.into());

    if host.plain {
        let limits =
            "no gate, so no sandbox: awk, sed, jq, git, grep -r and find -exec are refused";
        lines.push(limits.into());
    }
    if profile.only_reads {
        lines.push("this profile is held to reads".into());
    }
    if let Some(templates) = &profile.templates {
        lines.push(format!("this profile is held to: {}", templates.join(" ")));
    }

    let name = &host.name;
    lines.push(format!(
        "one program's options: corvid-ssh --list {name} PROGRAM"
    ));
    lines
}

pub fn own_templates(
    services: &Services,
    profile: &Profile,
    to: &mut Replies,
) -> Result<Ending, Ending> {
    let policy = services.applied.policy();
    let mut hosts_by_role = BTreeMap::<_, Vec<_>>::new();
    for host in policy.hosts.values().filter(|host| profile.sees(host)) {
        hosts_by_role
            .entry(&host.role.name)
            .or_default()
            .push(host.name.clone());
    }

    let mut found = Vec::new();
    for (role, hosts) in hosts_by_role {
        for form in form::own(&policy.roles[role]) {
            let may_run_class = form.class == Class::Read || !profile.only_reads;
            if may_run_class && profile.may_use(&form.name) {
                found.push(OwnTemplate {
                    role: role.clone(),
                    hosts: hosts.clone(),
                    form,
                });
            }
        }
    }

    to.print(&serde_json::to_string(&found).map_err(Ending::not_started)?);
    Ok(Ending::done(0))
}

pub fn explain(
    services: &Services,
    profile: &Profile,
    host: &Destination,
    line: &str,
    to: &mut Replies,
) -> Result<Ending, Ending> {
    let admission = &services.calls.admission;
    let admitted = admission.admit_typed(profile, host, line, &mut Record::default())?;
    let (verdict, outcome) = if admitted.may_ask() {
        ("would ask", Outcome::Waiting)
    } else {
        ("would run", Outcome::Done)
    };

    let mut lines = vec![verdict.to_string()];
    for step in admitted.permit().script().commands() {
        let command = quote_all(&step.argv);
        let asks = if asks_about(admitted.host(), step) {
            ", needs approval"
        } else {
            ""
        };
        lines.push(format!(
            "{command}  [{}, {}{asks}]",
            step.template(),
            step.class()
        ));
    }
    print(to, &lines);

    Ok(Ending {
        outcome,
        notices: doubts_about_paths(admitted.permit()),
        ..Ending::done(0)
    })
}

/// Only the server can judge a path, but one that is written outside every root will pass only
/// through a link.
fn doubts_about_paths(permit: &Permit) -> Vec<String> {
    let mut doubts = Vec::new();
    for path in typed_paths(permit) {
        if doubts.len() < MAX_DOUBTS
            && path.starts_with('/')
            && !is_in_a_root(permit.role(), Path::new(path))
        {
            doubts.push(format!(
                "{path} is not written under a root, so the server will refuse it unless a link \
                 leads into one"
            ));
        }
    }
    doubts
}

fn typed_paths(permit: &Permit) -> Vec<&str> {
    let mut paths = Vec::new();
    for arg in permit.runs().flat_map(|run| &run.args) {
        if arg.path.is_some_and(|path_use| path_use != PathUse::Fixed) {
            paths.push(&arg.word.text[arg.path_at..]);
        }
    }
    for step in permit.script().commands() {
        if let Some(input) = &step.streams.input {
            paths.push(input.text.as_str());
        }
    }
    paths
}

fn is_in_a_root(role: &Role, path: &Path) -> bool {
    let mut roots = role.read.iter().chain(&role.write);
    policy::is_public(path) || roots.any(|root| path.starts_with(root))
}

fn print(to: &mut Replies, lines: &[String]) {
    let text: String = lines
        .iter()
        .map(|line| format!("{}\n", visible(line)))
        .collect();
    to.print(&text);
}
