//! The same line under the gate and over plain ssh.

use corvid::core::policy::PROGRAM_FOLDERS;

use super::commands::{call, plain};
use super::output::Out;

/// Programs whose output changes from one moment to the next, or shows who is asking. Only its
/// shape is compared, as for any line to which plain ssh is seen to give two answers.
#[rustfmt::skip]
const CHANGING: &[&str] = &[
    "date",
    "df",
    "free",
    "iostat",
    "journalctl",
    "lsof",
    "mpstat",
    "netstat",
    "pgrep",
    "pidof",
    "pidstat",
    "ps",
    "pstree",
    "sar",
    "ss",
    "top",
    "uptime",
    "vmstat",
    "w",
    "ip",
    "lscpu",
    "sysctl",
    "dmesg",
    "systemd-cgtop",
    "/proc/",
    "/sys/",
];

pub fn assert_same_as_plain_ssh<'a>(lines: impl IntoIterator<Item = &'a str>) {
    let differences: Vec<_> = lines.into_iter().filter_map(difference).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// How a line's result under the gate differs from plain ssh's, if it does.
pub fn difference(line: &str) -> Option<String> {
    let is_listed = is_listed_as_changing(line);
    let likeness = if is_listed {
        Likeness::Shape
    } else {
        Likeness::Exact
    };

    let first = unguarded(line);
    let difference = difference_from(&first, line, likeness)?;

    let changes = is_listed || (0..5).any(|_| unguarded(line).stdout != first.stdout);
    if changes {
        for _ in 0..5 {
            // One agreement is enough.
            difference_from(&unguarded(line), line, Likeness::Shape)?;
        }
    }

    Some(difference)
}

/// How alike two outputs must be.
#[derive(Clone, Copy, PartialEq)]
enum Likeness {
    Exact,
    Shape,
}

fn is_listed_as_changing(line: &str) -> bool {
    CHANGING.iter().any(|&name| {
        line.split([' ', '\n', ';'])
            .any(|word| word == name || (name.ends_with('/') && word.starts_with(name)))
    })
}

/// Runs the line once under the gate.
fn difference_from(expected: &Out, line: &str, likeness: Likeness) -> Option<String> {
    let gated = call(line);

    // An environment's values are hidden on purpose. All else must still be there.
    let has_environment =
        line.contains(" inspect ") && gated.stderr.contains("hidden: secret values");
    let same_output = expected.stdout == gated.stdout
        || (has_environment && without_values(&expected.stdout) == without_values(&gated.stdout))
        || (likeness == Likeness::Shape && shape(&expected.stdout) == shape(&gated.stdout));
    if same_output && expected.status == gated.status && !gated.stderr.contains("withheld from") {
        return None;
    }

    // A denied name is withheld on purpose, and said so. Anything else that is withheld is a need
    // that the pack lacks.
    let by_design =
        gated.stderr.contains("deny pattern") || gated.stderr.contains("leaves the roots");
    if by_design && gated.status != 126 {
        return None;
    }

    Some(format!(
        "{line}\n  plain: {}\n  gate:  {}",
        brief(expected),
        brief(&gated)
    ))
}

fn brief(out: &Out) -> String {
    let stdout: String = out.stdout.chars().take(300).collect();
    let stderr: String = out.stderr.chars().take(900).collect();
    format!("{} {stdout:?} {stderr:?}", out.status)
}

/// A line over plain ssh, with the gate's search path and locale.
pub fn unguarded(line: &str) -> Out {
    plain(&format!(
        "export PATH={} LANG=C.UTF-8\n{line}",
        PROGRAM_FOLDERS.join(":")
    ))
}

/// The first line's words with their numbers left out, and whether there is more than one line.
fn shape(text: &str) -> (Vec<String>, bool) {
    let first_line = text.lines().next().unwrap_or_default();
    let words = first_line
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit()))
        .map(String::from)
        .collect();

    (words, text.lines().count() > 1)
}

/// With each `NAME=value` cut to its name.
fn without_values(text: &str) -> Vec<&str> {
    text.split(['"', '\n'])
        .map(|piece| piece.split('=').next().unwrap())
        .collect()
}
