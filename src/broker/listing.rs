//! `--list` and `--explain`: what a caller may do, with nothing sent.

use std::collections::BTreeMap;
use std::path::Path;

use super::caller::Replies;
use super::config::{Host, Profile};
use super::{Broker, admission};
use crate::core::line::{Refusal, quote_all, visible};
use crate::core::policy::{self, Class, PathUse, Permit, describe, form};
use crate::core::wire::agent::{Destination, HostInfo, OwnTemplate, ToClient};
use crate::core::wire::audit::Record;
use crate::core::wire::{Ending, Outcome};

impl Broker {
    pub(super) fn list(
        &self,
        profile: &Profile,
        host: Option<Destination>,
        program: Option<String>,
        tag: Option<String>,
        to: &mut Replies,
    ) -> Result<Ending, Ending> {
        let policy = self.policy();
        let Some(host) = host.map(|host| policy.find(profile, &host)).transpose()? else {
            let has_tag = |host: &Host| {
                tag.as_ref().is_none_or(|wanted| {
                    host.tags.iter().any(|tag| tag.eq_ignore_ascii_case(wanted))
                })
            };
            let seen = policy
                .hosts
                .values()
                .filter(|host| profile.sees(host) && has_tag(host));
            seen.for_each(|host| to.queue(&ToClient::Host(self.info(host))));
            return Ok(Ending::done(0));
        };
        let mut lines = program.as_ref().map_or_else(
            || describe::summary(&host.role),
            |program| describe::program(&host.role, program),
        );
        match program {
            Some(program) if lines.is_empty() => {
                let reason = format!("role `{}` has no template for this program", host.role.name);
                return Err(Refusal::new(program, reason)
                    .hint(format!("corvid-ssh --list {}", host.name))
                    .into());
            }
            Some(_) => {}
            None => {
                to.queue(&ToClient::Host(self.info(&host)));
                lines.push("files: --ls, --stat, --read, --get; under the write roots --put, --write, --edit".into());
                lines.extend(
                    host.plain.then(|| {
                        "no gate, so no sandbox: awk, sed, jq, git, grep -r and find -exec are refused".into()
                    }),
                );
                lines.extend(
                    profile
                        .only_reads
                        .then(|| "this profile is held to reads".into()),
                );
                lines.extend(
                    profile
                        .templates
                        .iter()
                        .map(|list| format!("this profile is held to: {}", list.join(" "))),
                );
                lines.push(format!(
                    "one program's options: corvid-ssh --list {} PROGRAM",
                    host.name
                ));
            }
        }
        print(to, lines);
        Ok(Ending::done(0))
    }

    pub(super) fn own_templates(
        &self,
        profile: &Profile,
        to: &mut Replies,
    ) -> Result<Ending, Ending> {
        let (policy, mut by_role, mut found) =
            (self.policy(), BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for host in policy.hosts.values().filter(|host| profile.sees(host)) {
            by_role
                .entry(&host.role.name)
                .or_default()
                .push(host.name.clone());
        }
        for (role, hosts) in by_role {
            let forms = form::own(&policy.roles[role]).into_iter();
            let forms = forms.filter(|form| {
                profile.may_use(&form.name) && (form.class == Class::Read || !profile.only_reads)
            });
            found.extend(forms.map(|form| OwnTemplate {
                role: role.clone(),
                hosts: hosts.clone(),
                form,
            }));
        }
        to.print(&serde_json::to_string(&found).map_err(Ending::not_started)?);
        Ok(Ending::done(0))
    }

    pub(super) fn explain(
        &self,
        profile: &Profile,
        host: &Destination,
        line: &str,
        to: &mut Replies,
    ) -> Result<Ending, Ending> {
        let admitted = self.admit_typed(profile, host, line, &mut Record::default())?;
        let steps = admitted.permit.script().commands().map(|step| {
            let asks = if admission::asks(&admitted.host, step) {
                ", needs approval"
            } else {
                ""
            };
            format!(
                "{}  [{}, {}{asks}]",
                quote_all(&step.argv),
                step.template(),
                step.class()
            )
        });
        let verdict = if !admitted.asks {
            "would run"
        } else {
            "would ask"
        };
        print(to, [verdict.into()].into_iter().chain(steps).collect());
        let outcome = if !admitted.asks {
            Outcome::Done
        } else {
            Outcome::Waiting
        };
        Ok(Ending {
            outcome,
            notices: doubtful_paths(&admitted.permit),
            ..Ending::done(0)
        })
    }

    pub(super) fn info(&self, host: &Host) -> HostInfo {
        HostInfo {
            name: host.name.clone(),
            label: host.label.clone(),
            address: host.target.address.clone(),
            port: host.target.port,
            user: host.target.user.clone(),
            role: host.role.name.clone(),
            safety: host.safety.to_string(),
            tags: host.tags.clone(),
            plain: host.plain,
            last_reached: self.pool.last_reached(host),
        }
    }
}

fn print(to: &mut Replies, lines: Vec<String>) {
    to.print(
        &lines
            .iter()
            .map(|line| format!("{}\n", visible(line)))
            .collect::<String>(),
    );
}

/// Only the server can judge a path, but one that is written outside every root will pass only through a link.
fn doubtful_paths(permit: &Permit) -> Vec<String> {
    let role = permit.role();
    let args = permit
        .runs()
        .flat_map(|run| &run.args)
        .filter(|arg| arg.path.is_some_and(|path_use| path_use != PathUse::Fixed));
    let inputs = permit
        .script()
        .commands()
        .filter_map(|step| step.streams.input.as_ref());
    let paths = args
        .map(|arg| &arg.word.text[arg.path_at..])
        .chain(inputs.map(|word| word.text.as_str()));
    let is_held = |path: &Path| {
        policy::is_public(path)
            || role
                .read
                .iter()
                .chain(&role.write)
                .any(|root| path.starts_with(root))
    };
    let doubtful = paths
        .filter(|path| path.starts_with('/') && !is_held(Path::new(path)))
        .take(4);
    doubtful
        .map(|path| {
            format!("{path} is not written under a root, so the server will refuse it unless a link leads into one")
        })
        .collect()
}
