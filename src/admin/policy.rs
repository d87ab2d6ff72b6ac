//! `policy check`, `suggest` and `schema`. None of them needs the broker or changes anything.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::audit::Lines;
use super::cli::{PolicyCommand, SchemaOf};
use super::terminal::say;
use crate::core::line::{self, quote, quote_all, visible};
use crate::core::policy::check::check;
use crate::core::policy::{Builtin, Role, Source, judge};
use crate::core::wire::Outcome;
use crate::core::wire::operator::Failure;
use crate::local::home::{Home, read_file};

pub fn run(home: &Home, command: PolicyCommand) -> Result<(), Failure> {
    let path_of = |role: &str| {
        if role.contains('/') || role.ends_with(".toml") {
            role.into()
        } else {
            home.role_file(role)
        }
    };
    match command {
        PolicyCommand::Check {
            role: Some(role),
            line: Some(line),
        } => {
            let permit = judge(&load(&path_of(&role))?, &line)?;
            permit.script().commands().try_for_each(|step| {
                say(visible(&format!(
                    "{}  [{}, {}]",
                    quote_all(&step.argv),
                    step.template(),
                    step.class()
                )))
            })
        }
        PolicyCommand::Check { role, .. } => {
            let paths = role.map_or_else(|| all_roles(home), |role| Ok(vec![path_of(&role)]))?;
            match paths
                .iter()
                .map(|path| check_role(path))
                .sum::<Result<usize, _>>()?
            {
                0 => Ok(()),
                count => Err(format!("{count} examples do not hold").into()),
            }
        }
        PolicyCommand::Suggest { host } => suggest(home, host.as_deref()),
        PolicyCommand::Schema {
            file: SchemaOf::Config,
        } => say(include_str!("../../policy/schema/corvid.schema.json").trim_end()),
        PolicyCommand::Schema {
            file: SchemaOf::Role,
        } => say(format!("{:#}", crate::core::policy::role_schema())),
    }
}

fn load(path: &Path) -> Result<Arc<Role>, Failure> {
    let text = read_file(path)?.ok_or_else(|| format!("there is no file {}", path.display()))?;
    Ok(Role::parse(
        &path.file_stem().unwrap_or_default().to_string_lossy(),
        Source::new(&path.to_string_lossy(), &text),
    )?
    .into())
}

fn all_roles(home: &Home) -> Result<Vec<PathBuf>, Failure> {
    let folder = home.config.join("roles");
    let entries = fs::read_dir(&folder).map_err(|error| {
        format!(
            "cannot read {} ({error}): name a role's file",
            folder.display()
        )
    })?;
    let mut paths: Vec<_> = entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|kind| kind == "toml"))
        .collect();
    paths.sort();
    Ok(paths)
}

/// How many of the role's examples fail.
fn check_role(path: &Path) -> Result<usize, Failure> {
    let role = load(path)?;
    let report = check(&role);
    say(format!(
        "{}: {} templates, {} examples, digest {}",
        role.name,
        role.templates().count(),
        report.examples,
        role.digest()
    ))?;
    report
        .warnings
        .iter()
        .try_for_each(|warning| say(format!("  warning: {warning}")))?;
    report
        .errors
        .iter()
        .try_for_each(|error| say(format!("  error: {error}")))?;
    Ok(report.errors.len())
}

/// Drafts a template for each command that a role refused, the most often refused first.
fn suggest(home: &Home, host: Option<&str>) -> Result<(), Failure> {
    let mut drafts: BTreeMap<String, (usize, String)> = BTreeMap::new();
    Lines::default().records(
        home,
        |line| memchr::memmem::find(line, b"\"refused\"").is_some(),
        |record| {
            let on_host = host.is_none_or(|wanted| {
                record
                    .host
                    .as_ref()
                    .is_some_and(|host| host.eq_ignore_ascii_case(wanted))
            });
            let by_role = record.outcome == Some(Outcome::Refused) && record.class.is_none();
            let word = record
                .reason
                .as_deref()
                .and_then(|reason| reason.lines().next()?.strip_prefix("refused: "));
            let (Some(word), Ok(script)) = (
                word.filter(|_| on_host && by_role),
                line::parse(&record.line),
            ) else {
                return Ok(());
            };
            let commands = script.commands().map(|command| {
                command
                    .words
                    .iter()
                    .map(|word| word.text.as_str())
                    .collect::<Vec<_>>()
            });
            let letter = word.strip_prefix('-').filter(|letter| letter.len() == 1);
            let offends = |typed: &&str| {
                typed.split('=').next() == Some(word)
                    || letter.is_some_and(|letter| typed.starts_with('-') && typed.contains(letter))
            };
            if let Some(words) = commands
                .into_iter()
                .find(|words| words.iter().any(offends) && !Builtin::is_name(words[0]))
            {
                drafts
                    .entry(generalise(&words))
                    .or_insert((0, quote_all(&words)))
                    .0 += 1;
            }
            Ok(())
        },
    )?;
    let mut drafts = Vec::from_iter(drafts);
    drafts.sort_by_key(|(_, (count, _))| std::cmp::Reverse(*count));
    say(
        "# Drafts from what agents were refused. Read each one before you add it to a role.\n# Each is a write, which asks. Make it a read only if it changes nothing.",
    )?;
    for (number, (run, (count, example))) in (1..).zip(drafts.into_iter().take(50)) {
        // A JSON string is a TOML string, and this one hides no character.
        let text = |text: &str| crate::os::log_line(&text);
        let class = if run.starts_with("sudo ") {
            "admin"
        } else {
            "write"
        };
        let draft = format!(
            "[commands.draft-{number}]\nrun = {}\nclass = \"{class}\"\naccepts = [{}]",
            text(&run),
            text(&example)
        );
        let holds = Role::parse("draft", Source::new("draft", &draft))
            .is_ok_and(|role| check(&role.into()).errors.is_empty());
        holds
            .then(|| say(format!("\n# Refused {count} times.\n{draft}")))
            .transpose()?;
    }
    Ok(())
}

/// Numbers and full paths become placeholders. Every other word stays as it was typed.
fn generalise(words: &[&str]) -> String {
    let program = usize::from(words[0] == "sudo");
    let general = words
        .iter()
        .enumerate()
        .map(|(position, &word)| match word {
            _ if position > program && word.starts_with('/') => "{read_path}".into(),
            _ if position > program && word.parse::<u32>().is_ok() => "{int}".into(),
            _ => quote(word),
        });
    general.collect::<Vec<_>>().join(" ")
}
