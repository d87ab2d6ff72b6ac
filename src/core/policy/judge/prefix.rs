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
#[rustfmt::skip]
const PAGERS: &[&str] = &[
    "PAGER",
    "GIT_PAGER",
    "SYSTEMD_PAGER",
];

const SECONDS_IN: [(&str, f64); 4] = [("s", 1.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)];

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
    // `timeout` would take `NAME=value` for the name of a program.
    let mut follows_timeout = false;

    while let [first, rest @ ..] = words {
        if !follows_timeout && let Some((name, value)) = first.assignment() {
            check_variable(name, value)?;
            prefix.env.push((name.into(), value.into()));
            words = rest;
            continue;
        }

        match first.text.as_str() {
            "env" if rest.first().is_some_and(|word| word.assignment().is_some()) => words = rest,
            "sudo" => {
                prefix.sudo = true;
                words = after_sudo(rest)?;
            }
            "timeout" => {
                let inner = parse_timeout(rest.first().map_or("", |word| &word.text))?;
                let outer = prefix.timeout.unwrap_or(Duration::MAX);
                prefix.timeout = Some(outer.min(inner));
                words = &rest[1..];
            }
            _ => return Ok((prefix, words)),
        }
        follows_timeout = first.text == "timeout";
    }

    let last = all.last().map_or("", |word| &word.text);
    Err(Refusal::new(last, "a command must follow this").hint("add the program to run"))
}

fn check_variable(name: &str, value: &str) -> Result<(), Refusal> {
    if INERT.contains(&name) && is_inert_value(name, value) {
        return Ok(());
    }
    if PAGERS.contains(&name) && matches!(value, "" | "cat") {
        return Ok(());
    }

    let reason = "this variable could change what a program loads, runs or writes";
    let allowed = INERT.join(" ");
    let hint = format!("leave it out; these may be set to a plain value: {allowed}");
    Err(Refusal::new(format!("{name}={value}"), reason).hint(hint))
}

/// The C library takes a locale or a zone that looks like a path for a file to load.
fn is_inert_value(name: &str, value: &str) -> bool {
    if value.starts_with(['/', ':']) || value.contains("..") {
        return false;
    }

    let signs = if name == "TZ" { "_+-.@/:" } else { "_+-.@" };
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || signs.contains(c);
    value.chars().all(is_allowed)
}

/// Skips the options of sudo that change nothing here.
fn after_sudo(mut words: &[Word]) -> Result<&[Word], Refusal> {
    while let [flag, rest @ ..] = words {
        match (flag.text.as_str(), rest) {
            ("-n" | "--non-interactive", _) => words = rest,
            ("-u", [user, rest @ ..]) if user.text == "root" => words = rest,
            ("--", _) => return Ok(rest),
            (other, _) if other.starts_with('-') => {
                let reason = "sudo here only runs an allowed command as root";
                return Err(Refusal::new(other, reason).hint("sudo COMMAND"));
            }
            _ => break,
        }
    }
    Ok(words)
}

fn parse_timeout(text: &str) -> Result<Duration, Refusal> {
    let seconds = SECONDS_IN.iter().find_map(|(unit, scale)| {
        let count: f64 = text.strip_suffix(unit)?.parse().ok()?;
        Some(count * scale)
    });

    // The range also keeps out `nan` and `inf`, of which no `Duration` can be made.
    if let Some(seconds) = seconds
        && (0.001..1e7).contains(&seconds)
    {
        return Ok(Duration::from_secs_f64(seconds));
    }
    let reason = "timeout takes a time above zero and no options";
    Err(Refusal::new(text, reason).hint("timeout 10 COMMAND"))
}
