//! A role in words, for `corvid-ssh --list`.

use std::collections::{BTreeMap, BTreeSet};

use super::definition::Role;
use super::packs::Contents;
use super::params::Param;
use super::template::Template;
use crate::core::line::visible;

const ALSO_READABLE: &str = "also readable: /etc/os-release, /proc/meminfo, /proc/PID/status and \
                             the like; never keys or .env";
const SYNTAX: &str = "syntax: quotes | && || ; 2>&1 >/dev/null <FILE globs {a,b} $?; no \
                      variables, $(...), loops or >FILE";
const BUILT_IN: &str = "built in: cd echo exit pwd true false test which, timeout N";

/// What the role allows, short enough for an agent to read at the start of a task.
pub fn summary(role: &Role) -> Vec<String> {
    let mut lines = Vec::new();

    let lists = [
        ("read under", &role.read),
        ("write under", &role.write),
        ("urls", &role.lists.urls),
        ("services", &role.lists.services),
    ];
    for (name, list) in lists {
        if !list.is_empty() {
            lines.push(format!("{name}: {}", list.join(" ")));
        }
    }
    lines.push(ALSO_READABLE.into());

    let timeout = humantime::format_duration(role.limits.timeout);
    let output = role.limits.output;
    lines.push(format!("limits: {timeout}, {output} bytes of output"));
    lines.push(SYNTAX.into());
    if role.sudo_reads {
        lines.push(format!("{BUILT_IN}, sudo before any read"));
    } else {
        lines.push(BUILT_IN.into());
    }

    for template in &role.own {
        lines.push(heading(template));
        lines.extend(placeholders(template));
    }
    for pack in &role.packs {
        lines.push(pack_line(pack.contents()));
    }
    all_visible(&lines)
}

/// Every form of one program, with its options. Empty if the role has none.
pub fn program(role: &Role, program: &str) -> Vec<String> {
    let mut lines = Vec::new();
    let mut above: Option<&Template> = None;

    for template in role.templates_for(program) {
        lines.push(heading(template));
        lines.extend(option_lines(template, above));
        lines.extend(placeholders(template));
        if let Some(example) = template.accepts.first() {
            lines.push(format!("  example: {example}"));
        }
        above = Some(template);
    }
    all_visible(&lines)
}

/// A pack's programs, each with the first words of its subcommands.
fn pack_line(pack: &Contents) -> String {
    let mut programs: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for template in &pack.templates {
        let sudo = if template.sudo { "sudo " } else { "" };
        let name = format!("{sudo}{}", template.programs.join(" "));

        let first_words = programs.entry(name).or_default();
        if template.subcommands > 0 {
            first_words.insert(&template.items[0].choices()[0]);
        }
    }

    let mut shown = Vec::new();
    for (name, first_words) in programs {
        if first_words.is_empty() {
            shown.push(name);
        } else {
            let words = Vec::from_iter(first_words).join(" ");
            shown.push(format!("{name} ({words})"));
        }
    }
    format!("{}: {}", pack.about, shown.join(" "))
}

/// What the template `above` has already shown is not spelt out again.
fn option_lines(template: &Template, above: Option<&Template>) -> Vec<String> {
    let mut lines = Vec::new();

    let leading = leading_entries(template);
    if !leading.is_empty() && above.map(leading_entries) != Some(leading) {
        lines.push(format!("  before the subcommand: {}", leading.join(", ")));
    }

    let entries = &template.options.entries;
    if !entries.is_empty() {
        if above.is_some_and(|above| above.options.entries == *entries) {
            lines.push("  options: as above".into());
        } else {
            lines.push(format!("  options: {}", entries.join(", ")));
        }
    }

    if !template.requires.is_empty() {
        lines.push(format!("  only with: {}", template.requires.join(" or ")));
    }
    lines
}

fn leading_entries(template: &Template) -> &[String] {
    match &template.leading {
        Some(leading) => &leading.entries,
        None => &[],
    }
}

fn heading(template: &Template) -> String {
    let heading = format!("{}  [{}]", template.run, template.class_as_written());
    match &template.about {
        Some(about) => format!("{heading} {about}"),
        None => heading,
    }
}

/// Those whose names do not say what they take.
fn placeholders(template: &Template) -> impl Iterator<Item = String> {
    template
        .params
        .iter()
        .filter(|(name, _)| Param::named(name).is_none())
        .map(|(name, param)| format!("  {{{name}}}: {param}"))
}

fn all_visible(lines: &[String]) -> Vec<String> {
    lines.iter().map(|line| visible(line).into()).collect()
}
