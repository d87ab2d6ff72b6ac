//! Which audit records are wanted, on the command line and in the API.

use std::time::SystemTime;

use clap::Args;
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cli::named;
use crate::core::policy::{Class, parse_duration};
use crate::core::wire::audit::{Decision, Record};
use crate::core::wire::{CallId, Outcome};

#[derive(Args, Deserialize, JsonSchema)]
pub struct Filter {
    #[arg(long)]
    host: Option<String>,
    #[arg(long, visible_alias = "agent")]
    profile: Option<String>,
    #[arg(long)]
    task: Option<String>,
    #[arg(long)]
    id: Option<CallId>,
    #[arg(long, value_parser = named::<Class>)]
    class: Option<Class>,
    #[arg(long)]
    decision: Option<Decision>,
    #[arg(long, value_parser = named::<Outcome>)]
    outcome: Option<Outcome>,
    /// A time ago, such as 2h, or a UTC date or time, such as 2027-01-02 or 2027-01-02T09:00
    #[arg(long, value_name = "WHEN")]
    since: Option<Time>,
    #[arg(long, value_name = "WHEN")]
    until: Option<Time>,
    /// Text to find in the line, the reason or the task, in any letter case
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
}

/// A time in the log's own form, in which text order is time order.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct Time(String);

/// Rules most lines out before they are parsed, which is most of the work on a long log.
pub struct Sieve(Vec<Regex>);

impl Filter {
    pub fn matches(&self, record: &Record) -> bool {
        fn is<T: PartialEq>(wanted: &Option<T>, value: &Option<T>) -> bool {
            wanted.is_none() || wanted == value
        }
        let mut texts = [&record.line]
            .into_iter()
            .chain(&record.reason)
            .chain(&record.task);
        self.host.as_ref().is_none_or(|wanted| {
            record
                .host
                .as_ref()
                .is_some_and(|host| host.eq_ignore_ascii_case(wanted))
        }) && self
            .profile
            .as_ref()
            .is_none_or(|wanted| *wanted == record.profile)
            && (is(&self.task, &record.task)
                && is(&self.id, &record.id)
                && is(&self.class, &record.class))
            && (is(&self.decision, &record.decision) && is(&self.outcome, &record.outcome))
            && self.covers(&record.time)
            && self
                .search
                .as_ref()
                .map(|text| text.to_lowercase())
                .is_none_or(|search| texts.any(|text| text.to_lowercase().contains(&search)))
    }

    /// By what is the same in all of a call's records, so that they pass or fail together.
    fn sieve_of_calls(&self) -> Sieve {
        let texts = [&self.host, &self.profile, &self.task, &self.search]
            .into_iter()
            .flatten();
        // Other characters may be escaped in the line, or have a case that only Unicode knows.
        let plain = texts.filter_map(|text| {
            text.split(|c: char| !(' '..='~').contains(&c) || "\"\\".contains(c))
                .max_by_key(|part| part.len())
        });
        let patterns = plain
            .map(|part| format!("(?i-u){}", regex::escape(part)))
            .chain(field("id", self.id))
            .chain(field("class", self.class));
        Sieve(
            patterns
                .filter_map(|pattern| Regex::new(&pattern).ok())
                .collect(),
        )
    }

    /// The narrowest by which a call that has ended cannot seem unfinished.
    pub fn sieve_of_rows(&self) -> Sieve {
        match self.outcome {
            None | Some(Outcome::Unknown | Outcome::Waiting) => self.sieve_of_calls(),
            Some(_) => self.sieve_of_records(),
        }
    }

    /// By all that is asked of one record.
    pub fn sieve_of_records(&self) -> Sieve {
        let outcome = self.outcome.filter(|&outcome| outcome != Outcome::Unknown);
        let more = field("decision", self.decision)
            .into_iter()
            .chain(field("outcome", outcome));
        Sieve(
            more.filter_map(|pattern| Regex::new(&pattern).ok())
                .chain(self.sieve_of_calls().0)
                .collect(),
        )
    }

    /// Whether a record of this time is among those wanted.
    pub fn covers(&self, time: &str) -> bool {
        self.since
            .as_ref()
            .is_none_or(|Time(since)| time >= &**since)
            && self
                .until
                .as_ref()
                .is_none_or(|Time(until)| time < &**until)
    }
}

fn field(key: &str, value: Option<impl Serialize>) -> Option<String> {
    value.map(|value| regex::escape(&format!("\"{key}\":{}", crate::os::log_line(&value))))
}

impl Sieve {
    pub fn passes(&self, line: &[u8]) -> bool {
        self.0.iter().all(|pattern| pattern.is_match(line))
    }
}

impl std::str::FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Time, String> {
        let whole = format!(
            "{text}{}",
            "0000-00-00T00:00:00".get(text.len()..).unwrap_or_default()
        );
        let time = humantime::parse_rfc3339_weak(&whole)
            .ok()
            .or_else(|| SystemTime::now().checked_sub(parse_duration(text).ok()?));
        let time = time.ok_or("write a time ago (2h) or a UTC time (2027-01-02T09:00)")?;
        Ok(Time(humantime::format_rfc3339_millis(time).to_string()))
    }
}

impl TryFrom<String> for Time {
    type Error = String;

    fn try_from(text: String) -> Result<Time, String> {
        text.parse()
    }
}
