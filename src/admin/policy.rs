//! `corvid-admin policy`. None of its commands needs the broker or changes anything.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::audit::suggest;
use super::cli::{PolicyCommand, SchemaOf};
use super::error::Error;
use super::terminal::say;
use crate::core::line::{quote_all, visible};
use crate::core::policy::check::check;
use crate::core::policy::{Role, Source, judge, role_schema};
use crate::local::config_file;
use crate::local::home::{Home, read_file};

pub fn run(home: &Home, command: PolicyCommand) -> Result<(), Error> {
    match command {
        PolicyCommand::Check { role, line } => match (role, line) {
            (Some(role), Some(line)) => judge_line(&path_of(home, &role), &line),
            (Some(role), None) => check_roles(&[path_of(home, &role)]),
            (None, _) => check_roles(&all_roles(home)?),
        },
        PolicyCommand::Suggest { host } => suggest(home, host.as_deref()),
        PolicyCommand::Schema {
            file: SchemaOf::Config,
        } => say(format!("{:#}", config_file::schema())),
        PolicyCommand::Schema {
            file: SchemaOf::Role,
        } => say(format!("{:#}", role_schema())),
    }
}

/// `role` is a role's name, or its file.
fn path_of(home: &Home, role: &str) -> PathBuf {
    if role.contains('/') || role.ends_with(".toml") {
        return role.into();
    }
    home.role_file(role)
}

fn all_roles(home: &Home) -> Result<Vec<PathBuf>, Error> {
    let folder = home.config.join("roles");
    let entries = fs::read_dir(&folder).map_err(|error| {
        let folder = folder.display();
        format!("cannot read {folder} ({error}): name a role's file")
    })?;

    let mut paths: Vec<_> = entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|kind| kind == "toml"))
        .collect();
    paths.sort();
    Ok(paths)
}

fn judge_line(role_file: &Path, line: &str) -> Result<(), Error> {
    let role = load(role_file)?;
    let permit = judge(&role, line).map_err(|refusal| refusal.to_string())?;

    for step in permit.script().commands() {
        let words = quote_all(&step.argv);
        let verdict = format!("{words}  [{}, {}]", step.template(), step.class());
        say(visible(&verdict))?;
    }
    Ok(())
}

fn check_roles(role_files: &[PathBuf]) -> Result<(), Error> {
    let mut failed = 0;
    for file in role_files {
        failed += check_role(file)?;
    }

    if failed > 0 {
        return Err(format!("{failed} examples do not hold").into());
    }
    Ok(())
}

/// How many of the role's examples fail.
fn check_role(file: &Path) -> Result<usize, Error> {
    let role = load(file)?;
    let report = check(&role);

    say(format!(
        "{}: {} templates, {} examples, digest {}",
        role.name,
        role.templates().count(),
        report.examples,
        role.digest()
    ))?;
    for warning in &report.warnings {
        say(format!("  warning: {warning}"))?;
    }
    for error in &report.errors {
        say(format!("  error: {error}"))?;
    }
    Ok(report.errors.len())
}

fn load(file: &Path) -> Result<Arc<Role>, Error> {
    let Some(text) = read_file(file)? else {
        let message = format!("there is no file {}", file.display());
        return Err(Error::NotFound(message));
    };

    let name = file.file_stem().unwrap_or_default().to_string_lossy();
    let place = file.to_string_lossy();
    let source = Source::new(&place, &text);
    let role = Role::parse(&name, source).map_err(|error| error.to_string())?;
    Ok(role.into())
}
