//! Which of a role's templates a command is.

use std::cmp::Reverse;
use std::sync::Arc;

use super::matcher::{Match, match_words};
use crate::core::line::Word;
use crate::core::policy::programs::{bare_name, is_on_search_path};
use crate::core::policy::{Class, Role, Template};

/// Whether `sudo` stands before a command.
#[derive(Clone, Copy, PartialEq)]
pub enum RunAs {
    Account,
    Root,
}

impl RunAs {
    pub fn other(self) -> RunAs {
        match self {
            RunAs::Account => RunAs::Root,
            RunAs::Root => RunAs::Account,
        }
    }
}

/// The matching template of the highest class, and one that asks for approval before one that does
/// not. So a loose template cannot be a way round a strict one. Among equals it is the first.
pub fn best_match<'r>(
    role: &'r Role,
    run_as: RunAs,
    name: &'r str,
    words: &[Word],
) -> Option<(&'r Arc<Template>, Match)> {
    let matches = candidates(role, run_as, name).filter_map(|template| {
        let found = match_words(template, words, &role.lists).ok()?;
        Some((template, found))
    });
    matches.min_by_key(|(template, _)| Reverse((template.class, template.approval)))
}

/// The templates for this program and account, whatever the arguments.
pub fn candidates<'r>(
    role: &'r Role,
    run_as: RunAs,
    name: &'r str,
) -> impl Iterator<Item = &'r Arc<Template>> {
    role.templates_for(bare_name(name))
        .filter(move |template| may_run_as(role, template, run_as))
        .filter(move |template| program_for(template, name).is_some())
}

fn may_run_as(role: &Role, template: &Template, run_as: RunAs) -> bool {
    match run_as {
        RunAs::Account => !template.sudo,
        RunAs::Root => template.sudo || (role.sudo_reads && template.class == Class::Read),
    }
}

/// The template's name for the typed program. `/usr/bin/ls` is `ls`, but `./ls` could be any file.
pub fn program_for<'t>(template: &'t Template, typed: &str) -> Option<&'t str> {
    let mut programs = template.programs.iter().map(String::as_str);
    programs.find(|&program| {
        if program == typed {
            return true;
        }
        bare_name(program) == bare_name(typed)
            && is_on_search_path(program)
            && is_on_search_path(typed)
    })
}
