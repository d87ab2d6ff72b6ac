//! Which audit records are wanted, on the command line and in the API.

use std::str::FromStr;
use std::time::SystemTime;

use clap::Args;
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::admin::cli::named;
use crate::core::policy::{Class, parse_duration};
use crate::core::wire::audit::{Decision, Record};
use crate::core::wire::{CallId, Outcome};
use crate::os::log_line;

#[derive(Args, Deserialize, JsonSchema)]
pub struct Selection {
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

impl Selection {
    pub fn matches(&self, record: &Record) -> bool {
        self.host.as_ref().is_none_or(|host| is_on(record, host))
            && is_wanted(self.profile.as_ref(), Some(&record.profile))
            && is_wanted(self.task.as_ref(), record.task.as_ref())
            && is_wanted(self.id, record.id)
            && is_wanted(self.class, record.class)
            && is_wanted(self.decision, record.decision)
            && is_wanted(self.outcome, record.outcome)
            && self.covers(&record.time)
            && self.search.as_ref().is_none_or(|text| holds(record, text))
    }

    /// Whether a record of this time is among those wanted.
    pub fn covers(&self, time: &str) -> bool {
        let is_early = matches!(&self.since, Some(Time(since)) if time < since.as_str());
        let is_late = matches!(&self.until, Some(Time(until)) if time >= until.as_str());
        !is_early && !is_late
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
        let mut sieve = Sieve(Vec::new());
        if let Some(decision) = self.decision {
            sieve.require_field("decision", decision);
        }
        // A call with no end has an unknown outcome, which its line does not spell out.
        if let Some(outcome) = self.outcome
            && outcome != Outcome::Unknown
        {
            sieve.require_field("outcome", outcome);
        }

        sieve.0.extend(self.sieve_of_calls().0);
        sieve
    }

    /// By what is the same in all of a call's records, so that they pass or fail together.
    fn sieve_of_calls(&self) -> Sieve {
        let mut sieve = Sieve(Vec::new());
        let texts = [&self.host, &self.profile, &self.task, &self.search];
        for text in texts.into_iter().flatten() {
            sieve.require_text(text);
        }
        if let Some(id) = self.id {
            sieve.require_field("id", id);
        }
        if let Some(class) = self.class {
            sieve.require_field("class", class);
        }
        sieve
    }
}

pub fn is_on(record: &Record, host: &str) -> bool {
    let recorded = record.host.as_ref();
    recorded.is_some_and(|recorded| recorded.eq_ignore_ascii_case(host))
}

fn is_wanted<T: PartialEq>(wanted: Option<T>, value: Option<T>) -> bool {
    wanted.is_none() || wanted == value
}

fn holds(record: &Record, text: &str) -> bool {
    let text = text.to_lowercase();
    let searched = [
        Some(&record.line),
        record.reason.as_ref(),
        record.task.as_ref(),
    ];
    searched
        .into_iter()
        .flatten()
        .any(|field| field.to_lowercase().contains(&text))
}

impl Sieve {
    pub fn passes(&self, line: &[u8]) -> bool {
        self.0.iter().all(|pattern| pattern.is_match(line))
    }

    /// Only its longest run of simple characters. The others may be escaped in the line, or have a
    /// case that only Unicode knows.
    fn require_text(&mut self, text: &str) {
        let is_simple = |c: char| (' '..='~').contains(&c) && c != '"' && c != '\\';
        let runs = text.split(|c| !is_simple(c));
        let longest = runs.max_by_key(|run| run.len()).unwrap_or_default();
        self.require(&format!("(?i-u){}", regex::escape(longest)));
    }

    fn require_field(&mut self, key: &str, value: impl Serialize) {
        let field = format!("\"{key}\":{}", log_line(&value));
        self.require(&regex::escape(&field));
    }

    /// A pattern that is too large to compile is left out, which only lets more lines be parsed.
    fn require(&mut self, pattern: &str) {
        if let Ok(pattern) = Regex::new(pattern) {
            self.0.push(pattern);
        }
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Time, String> {
        let Some(time) = utc_time(text).or_else(|| time_ago(text)) else {
            return Err("write a time ago (2h) or a UTC time (2027-01-02T09:00)".into());
        };
        Ok(Time(humantime::format_rfc3339_millis(time).to_string()))
    }
}

/// What is left off its end counts as zero.
fn utc_time(text: &str) -> Option<SystemTime> {
    let zeros = "0000-00-00T00:00:00".get(text.len()..).unwrap_or_default();
    humantime::parse_rfc3339_weak(&format!("{text}{zeros}")).ok()
}

fn time_ago(text: &str) -> Option<SystemTime> {
    SystemTime::now().checked_sub(parse_duration(text).ok()?)
}

impl TryFrom<String> for Time {
    type Error = String;

    fn try_from(text: String) -> Result<Time, String> {
        text.parse()
    }
}
