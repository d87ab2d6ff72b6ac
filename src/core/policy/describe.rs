//! A role in words, for `corvid-ssh --list`.

use std::collections::{BTreeMap, BTreeSet};

use super::hints::subcommand;
use super::param::Param;
use super::{Role, Template};
use crate::core::line::visible;

/// What the role allows, short enough for an agent to read at the start of a task.
pub fn summary(role: &Role) -> Vec<String> {
    let mut lines = Vec::new();
    let lists = [
        ("read under", &role.read),
        ("write under", &role.write),
        ("urls", &role.urls),
        ("services", &role.services),
    ];
    lines.extend(
        lists
            .iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(name, list)| format!("{name}: {}", list.join(" "))),
    );
    lines.push(
        "also readable: /etc/os-release, /proc/meminfo, /proc/PID/status and the like; never keys or .env".into(),
    );
    let timeout = humantime::format_duration(role.limits.timeout);
    lines.push(format!(
        "limits: {timeout}, {} bytes of output",
        role.limits.output
    ));
    lines.push(
        "syntax: quotes | && || ; 2>&1 >/dev/null <FILE globs {a,b} $?; no variables, $(...), loops or >FILE".into(),
    );
    lines.push(format!(
        "built in: cd echo exit pwd true false test which, timeout N{}",
        if role.sudo_reads {
            ", sudo before any read"
        } else {
            ""
        }
    ));
    for template in &role.own {
        lines.push(heading(template));
        lines.extend(placeholders(template));
    }
    for pack in &role.packs {
        let mut programs: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for template in &pack.contents().templates {
            let name = format!(
                "{}{}",
                if template.sudo { "sudo " } else { "" },
                template.programs.join(" ")
            );
            let first_word = subcommand(template)
                .and_then(|words| words.split([' ', '|']).next().map(String::from));
            programs.entry(name).or_default().extend(first_word);
        }
        let shown = programs.into_iter().map(|(name, subcommands)| {
            match Vec::from_iter(subcommands).join(" ") {
                none if none.is_empty() => name,
                subcommands => format!("{name} ({subcommands})"),
            }
        });
        lines.push(format!(
            "{}: {}",
            pack.contents().about,
            shown.collect::<Vec<_>>().join(" ")
        ));
    }
    lines
        .iter()
        .map(|line| visible(line).into_owned())
        .collect()
}

/// Every form of one program, with its options. Empty if the role has none.
pub fn program(role: &Role, program: &str) -> Vec<String> {
    let mut lines = Vec::new();
    let mut last: Option<&Template> = None;
    for template in role.templates_for(program) {
        lines.push(heading(template));
        let leading = |template: &Template| {
            template
                .leading
                .as_ref()
                .map(|leading| leading.entries.join(", "))
        };
        if let Some(entries) = leading(template).filter(|entries| {
            !entries.is_empty() && last.and_then(leading).as_ref() != Some(entries)
        }) {
            lines.push(format!("  before the subcommand: {entries}"));
        }
        match &template.options.entries {
            entries if entries.is_empty() => {}
            entries if last.is_some_and(|last| last.options.entries == *entries) => {
                lines.push("  options: as above".into())
            }
            entries => lines.push(format!("  options: {}", entries.join(", "))),
        }
        if !template.requires.is_empty() {
            lines.push(format!("  only with: {}", template.requires.join(" or ")));
        }
        lines.extend(placeholders(template));
        lines.extend(
            template
                .accepts
                .first()
                .map(|example| format!("  example: {example}")),
        );
        last = Some(template);
    }
    lines
        .iter()
        .map(|line| visible(line).into_owned())
        .collect()
}

fn heading(template: &Template) -> String {
    let class = if template.sudo {
        super::Class::Admin
    } else {
        template.class
    };
    let about = template
        .about
        .as_ref()
        .map(|about| format!(" {about}"))
        .unwrap_or_default();
    format!("{}  [{class}]{about}", template.run)
}

fn placeholders(template: &Template) -> impl Iterator<Item = String> {
    let declared = template
        .params
        .iter()
        .filter(|(name, _)| Param::named(name).is_none());
    declared.map(|(name, param)| format!("  {{{name}}}: {param}"))
}
