//! What may stand before a program: inert variables, `timeout N` and `sudo`.

use std::time::Duration;

use crate::core::line::{Refusal, Word};

/// Variables that choose a language, a zone or a width, and nothing else.
const INERT: &[&str] = &[
    "LC_ALL",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_NUMERIC",
    "LC_TIME",
    "LANG",
    "TZ",
    "COLUMNS",
    "NO_COLOR",
    "SYSTEMD_COLORS",
];
/// Variables that may only switch a pager off.
const PAGERS: &[&str] = &["PAGER", "GIT_PAGER", "SYSTEMD_PAGER"];

#[derive(Debug, Clone, Default)]
pub struct Prefix {
    pub sudo: bool,
    pub timeout: Option<Duration>,
    pub env: Vec<(String, String)>,
}

/// Splits the prefixes from the command, which is never empty.
pub fn split(all: &[Word]) -> Result<(Prefix, &[Word]), Refusal> {
    let mut prefix = Prefix::default();
    let mut words = all;
    let mut may_assign = true;
    loop {
        let [first, rest @ ..] = words else {
            let last = all.last().map_or("", |word| &word.text);
            return Err(
                Refusal::new(last, "a command must follow this").hint("add the program to run")
            );
        };
        let assignment = first.assignment().filter(|_| may_assign);
        may_assign = first.text != "timeout";
        words = match (assignment, first.text.as_str()) {
            (Some((name, value)), _) => {
                prefix.env.push(variable(name, value)?);
                rest
            }
            (_, "env") if rest.first().is_some_and(|word| word.assignment().is_some()) => rest,
            (_, "sudo") => {
                prefix.sudo = true;
                after_sudo(rest)?
            }
            (_, "timeout") => {
                let timeout = timeout(rest.first().map_or("", |word| &word.text))?;
                prefix.timeout = Some(prefix.timeout.map_or(timeout, |outer| outer.min(timeout)));
                &rest[1..]
            }
            _ => return Ok((prefix, words)),
        };
    }
}

fn variable(name: &str, value: &str) -> Result<(String, String), Refusal> {
    let plain = |c: char| {
        c.is_ascii_alphanumeric() || "_+-.@".contains(c) || (name == "TZ" && "/:".contains(c))
    };
    let inert = INERT.contains(&name)
        && value.chars().all(plain)
        && !value.starts_with(['/', ':'])
        && !value.contains("..");
    if inert || (PAGERS.contains(&name) && ["", "cat"].contains(&value)) {
        return Ok((name.into(), value.into()));
    }
    Err(Refusal::new(
        format!("{name}={value}"),
        "this variable could change what a program loads, runs or writes",
    )
    .hint(format!(
        "leave it out; these may be set to a plain value: {}",
        INERT.join(" ")
    )))
}

fn after_sudo(mut words: &[Word]) -> Result<&[Word], Refusal> {
    loop {
        words = match words {
            [flag, rest @ ..] if ["-n", "--non-interactive"].contains(&flag.text.as_str()) => rest,
            [flag, user, rest @ ..] if flag.text == "-u" && user.text == "root" => rest,
            [flag, rest @ ..] if flag.text == "--" => return Ok(rest),
            [flag, ..] if flag.text.starts_with('-') => {
                return Err(Refusal::new(
                    &flag.text,
                    "sudo here only runs an allowed command as root",
                )
                .hint("sudo COMMAND"));
            }
            _ => return Ok(words),
        };
    }
}

fn timeout(text: &str) -> Result<Duration, Refusal> {
    let units = [("s", 1.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)];
    let seconds = units
        .iter()
        .find_map(|(unit, scale)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * scale));
    (seconds
        .filter(|seconds| (0.001..1e7).contains(seconds))
        .map(Duration::from_secs_f64))
    .ok_or_else(|| {
        Refusal::new(text, "timeout takes a time above zero and no options")
            .hint("timeout 10 COMMAND")
    })
}
