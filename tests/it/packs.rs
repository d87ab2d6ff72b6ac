//! The packs against their real programs: the same line must give the same answer under the gate as over plain ssh.

use std::sync::Arc;

use corvid::core::policy::{PROGRAM_FOLDERS, Role, Source, judge};

use crate::lab::*;

pub const INSPECT: &str = "packs = ['inspect']\nread = ['/var/log', '/srv/app', '/etc/nginx']\n";

/// Programs whose output changes from one moment to the next, or shows who is asking. Only its shape is compared, as
/// for any line to which plain ssh is seen to give two answers.
const CHANGING: &str = "date df free iostat journalctl lsof mpstat netstat pgrep pidof pidstat ps pstree sar ss top \
    uptime vmstat w ip lscpu sysctl dmesg systemd-cgtop /proc/ /sys/";

pub fn role(text: &str) -> Arc<Role> {
    Role::parse("web", Source::new("web.toml", text))
        .unwrap()
        .into()
}

pub fn lines_of(cases: &str) -> Vec<String> {
    json_lines(cases)
        .iter()
        .map(|case| case["command"].as_str().unwrap().into())
        .collect()
}

pub fn serve_fixtures(role: &str) {
    sh("bash /run/lab/fixtures.sh");
    serve(role);
}

/// The first line's words with their numbers left out, and whether there is more than one line.
fn shape(text: &str) -> (Vec<String>, bool) {
    let words = text
        .lines()
        .next()
        .unwrap_or_default()
        .split(|c: char| !c.is_alphanumeric());
    (
        words
            .filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit()))
            .map(String::from)
            .collect(),
        text.lines().count() > 1,
    )
}

/// With each `NAME=value` cut to its name.
fn without_values(text: &str) -> Vec<&str> {
    text.split(['"', '\n'])
        .map(|piece| piece.split('=').next().unwrap())
        .collect()
}

/// A line over plain ssh, with the gate's search path and locale.
pub fn unguarded(line: &str) -> Out {
    plain(&format!(
        "export PATH={} LANG=C.UTF-8\n{line}",
        PROGRAM_FOLDERS.join(":")
    ))
}

/// How a line's result under the gate differs from plain ssh's, if it does.
pub fn difference(line: &str) -> Option<String> {
    let unguarded = || unguarded(line);
    let is_listed = CHANGING.split(' ').any(|name| {
        line.split([' ', '\n', ';'])
            .any(|word| word == name || (name.ends_with('/') && word.starts_with(name)))
    });
    let attempt = |expected: &Out, changes: bool| {
        let gated = call(line);
        // An environment's values are hidden on purpose. All else must still be there.
        let has_environment =
            line.contains(" inspect ") && gated.stderr.contains("hidden: secret values");
        let same_output = expected.stdout == gated.stdout
            || (has_environment
                && without_values(&expected.stdout) == without_values(&gated.stdout))
            || (changes && shape(&expected.stdout) == shape(&gated.stdout));
        // A denied name is withheld on purpose, and said so. Anything else that is withheld is a need that the pack lacks.
        let by_design =
            gated.stderr.contains("deny pattern") || gated.stderr.contains("leaves the roots");
        let agrees = same_output
            && expected.status == gated.status
            && !gated.stderr.contains("withheld from");
        let brief = |out: &Out| {
            format!(
                "{} {:?} {:?}",
                out.status,
                out.stdout.chars().take(300).collect::<String>(),
                out.stderr.chars().take(900).collect::<String>()
            )
        };
        (!agrees && (!by_design || gated.status == 126)).then(|| {
            format!(
                "{line}\n  plain: {}\n  gate:  {}",
                brief(expected),
                brief(&gated)
            )
        })
    };
    let first = unguarded();
    let difference = attempt(&first, is_listed)?;
    let changes = is_listed || (0..5).any(|_| unguarded().stdout != first.stdout);
    (!changes || (0..5).all(|_| attempt(&unguarded(), true).is_some())).then_some(difference)
}

pub fn assert_same_as_plain_ssh<'a>(lines: impl IntoIterator<Item = &'a str>) {
    let differences: Vec<_> = lines.into_iter().filter_map(difference).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// These lines range wider than the samples, and many need a shell. The share that is accepted must not fall.
#[test]
fn lines_from_other_incidents_stay_accepted() {
    let (role, lines) = (
        role(INSPECT),
        lines_of(include_str!("../cases/incidents.jsonl")),
    );
    let accepted = lines
        .iter()
        .filter(|line| judge(&role, line).is_ok())
        .count();
    assert!(accepted >= 300, "{accepted} of {}", lines.len());
}

#[test]
fn ordinary_lines_are_accepted_and_match_plain_ssh() {
    lab(|| {
        serve_fixtures(INSPECT);
        let (role, lines) = (
            role(INSPECT),
            lines_of(include_str!("../cases/ordinary.jsonl")),
        );
        let (accepted, refused): (Vec<_>, Vec<_>) =
            lines.iter().partition(|line| judge(&role, line).is_ok());
        assert_same_as_plain_ssh(accepted.iter().map(|line| line.as_str()));
        assert!(accepted.len() * 100 >= lines.len() * 95, "{refused:#?}");
        for line in refused {
            let refusal = call(line).fails(126, "refused").stderr;
            assert!(
                refusal.lines().count() == 3 && !refusal.contains("--list HOST"),
                "{refusal}"
            );
        }
    });
}
