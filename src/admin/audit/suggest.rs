//! `policy suggest`: drafts of templates, from the refusals in the log. They are only printed,
//! since an agent chose every word of them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use memchr::memmem::Finder;

use super::records::{parse_or_warn, unreadable};
use super::selection::is_on;
use crate::admin::error::Error;
use crate::admin::terminal::say;
use crate::core::line::{self, quote, quote_all};
use crate::core::policy::check::check;
use crate::core::policy::{Builtin, Role, Source};
use crate::core::wire::Outcome;
use crate::core::wire::audit::Record;
use crate::local::audit_log::Forwards;
use crate::local::home::Home;
use crate::os::log_line;

const MAX_DRAFTS: usize = 50;

struct Draft {
    run: String,
    example: String,
    refusals: usize,
}

/// Drafts a template for each command that a role refused, the most often refused first.
pub fn suggest(home: &Home, host: Option<&str>) -> Result<(), Error> {
    let mut drafts = drafts(home, host)?;
    drafts.sort_by_key(|draft| Reverse(draft.refusals));
    drafts.truncate(MAX_DRAFTS);

    say("# Drafts from what agents were refused. Read each one before you add it to a role.")?;
    say("# Each is a write, which asks. Make it a read only if it changes nothing.")?;
    for (number, draft) in (1..).zip(&drafts) {
        let text = draft.as_toml(number);
        if is_sound_role(&text) {
            say(format!("\n# Refused {} times.\n{text}", draft.refusals))?;
        }
    }
    Ok(())
}

fn drafts(home: &Home, host: Option<&str>) -> Result<Vec<Draft>, Error> {
    let refused = Finder::new("\"refused\"");
    let mut log = Forwards::from_start(&home.state);
    let mut drafts = BTreeMap::new();

    while let Some(line) = log.next_line().map_err(unreadable(home))? {
        if refused.find(line.bytes).is_some()
            && let Some(record) = parse_or_warn(line)
            && host.is_none_or(|host| is_on(&record, host))
            && let Some(words) = command_refused_by_role(&record)
        {
            let run = generalise(&words);
            let draft = drafts.entry(run.clone()).or_insert(Draft {
                run,
                example: quote_all(&words),
                refusals: 0,
            });
            draft.refusals += 1;
        }
    }
    Ok(drafts.into_values().collect())
}

fn command_refused_by_role(record: &Record) -> Option<Vec<String>> {
    // A call that has a class was accepted by its role, and refused for something else.
    if record.outcome != Some(Outcome::Refused) || record.class.is_some() {
        return None;
    }

    // The log's format has the refused word only in the first line of the reason.
    let first_line = record.reason.as_ref()?.lines().next()?;
    let refused = first_line.strip_prefix("refused: ")?;

    let script = line::parse(&record.line).ok()?;
    for command in script.commands() {
        let words: Vec<_> = command.words.iter().map(|word| word.text.clone()).collect();
        if words.iter().any(|typed| spells(typed, refused)) && !Builtin::is_name(&words[0]) {
            return Some(words);
        }
    }
    None
}

/// Whether `typed` is the word, that option with a value, or a cluster with that letter in it.
fn spells(typed: &str, word: &str) -> bool {
    if typed.split('=').next() == Some(word) {
        return true;
    }
    match word.strip_prefix('-') {
        Some(letter) if letter.len() == 1 => typed.starts_with('-') && typed.contains(letter),
        _ => false,
    }
}

/// Numbers and full paths become placeholders. Every other word stays as it was typed.
fn generalise(words: &[String]) -> String {
    let program = if words[0] == "sudo" { 1 } else { 0 };

    let mut general = Vec::new();
    for (position, word) in words.iter().enumerate() {
        let is_argument = position > program;
        if is_argument && word.starts_with('/') {
            general.push("{read_path}".into());
        } else if is_argument && word.parse::<u32>().is_ok() {
            general.push("{int}".into());
        } else {
            general.push(quote(word));
        }
    }
    general.join(" ")
}

fn is_sound_role(text: &str) -> bool {
    match Role::parse("draft", Source::new("draft", text)) {
        Ok(role) => check(&role.into()).errors.is_empty(),
        Err(_) => false,
    }
}

impl Draft {
    fn as_toml(&self, number: usize) -> String {
        let class = if self.run.starts_with("sudo ") {
            "admin"
        } else {
            "write"
        };

        // A JSON string is a TOML string, and this one hides no character.
        let run = log_line(&self.run);
        let example = log_line(&self.example);
        format!(
            "[commands.draft-{number}]\nrun = {run}\nclass = \"{class}\"\naccepts = [{example}]"
        )
    }
}
