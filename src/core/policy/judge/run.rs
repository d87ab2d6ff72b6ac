//! The checks on a command that has matched a template, and what it then may do.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::arg::Arg;
use super::hints;
use super::matcher::Match;
use super::select::{RunAs, best_match, program_for};
use super::step::Run;
use crate::core::line::{Refusal, Word};
use crate::core::policy::paths::deny::denied;
use crate::core::policy::{Class, Confine, Needs, PathUse, Prints, Role, Spared, Template};

/// What `-exec` replaces by each path that was found.
const FOUND_PATH: &str = "{}";

pub fn judge_run(
    role: &Role,
    template: &Arc<Template>,
    typed: &str,
    found: Match,
) -> Result<Run, Refusal> {
    let cwd = use_of_cwd(template, &found);
    let mut run = Run {
        template: template.clone(),
        typed: typed.into(),
        program: program_for(template, typed).unwrap_or(typed).into(),
        inserted: found.insert_at..found.insert_at + template.insert.len(),
        cwd,
        needs: role.needs_of(template),
        reads_stdin: reads_stdin(template, &found, cwd),
        inner: Vec::new(),
        follow_links: template.follow_links,
        selects: found.selects,
        args: found.args,
    };

    for words in found.inner {
        judge_inner(role, &mut run, words)?;
    }

    for arg in &mut run.args {
        // git quotes a `~/` and leaves it to its server program.
        if template.raw && arg.path.is_some() {
            arg.word = arg.word.with_home_in_force();
        }

        arg.check_text(&role.deny, &template.spared)?;
        if let Some(prints @ (Prints::Git | Prints::Blame)) = template.prints {
            check_object_name(role, &arg.word.text, prints)?;
        }
    }

    // These words are the operator's own, so they are added after the checks.
    let place = found.insert_at..found.insert_at;
    run.args.splice(place, Arg::literals(&template.insert));
    Ok(run)
}

/// A program works on the current folder only when it is given no such path.
fn use_of_cwd(template: &Template, found: &Match) -> Option<PathUse> {
    let path_use = template.cwd?;
    let is_given_one = match path_use {
        // A repository is named by an option, such as git's `-C`.
        PathUse::Repository => found.args.iter().any(|arg| arg.path == Some(path_use)),
        _ => !found.path_operands.is_empty(),
    };
    if is_given_one { None } else { Some(path_use) }
}

fn reads_stdin(template: &Template, found: &Match, cwd: Option<PathUse>) -> bool {
    if !template.stdin {
        return false;
    }
    let names_stdin = |arg: &Arg| arg.path.is_some() && arg.path_text() == "-";
    if template.raw || found.args.iter().any(names_stdin) {
        return true;
    }

    let mut operands = found.path_operands.iter().map(|&at| &found.args[at]);
    cwd.is_none() && operands.all(|arg| arg.path == Some(PathUse::Write))
}

/// Judges the command of an `-exec`, and gives `outer` what that needs. It runs in the sandbox of
/// `outer`, and is started by that program and not by the gate.
fn judge_inner(role: &Role, outer: &mut Run, place: Range<usize>) -> Result<(), Refusal> {
    let args = &outer.args[place];
    let words: Vec<Word> = args.iter().map(|arg| arg.word.clone()).collect();
    let name = words[0].text.as_str();

    let Some((template, found)) = best_match(role, RunAs::Account, name, &words[1..]) else {
        return Err(hints::explain(role, RunAs::Account, name, &words[1..]));
    };
    let needs = role.needs_of(template);

    if !is_safe_without_the_gate(template, &needs)
        || !found.inner.is_empty()
        || !found.args.iter().all(names_only_found_paths)
    {
        let reason = "only a plain read of the found files, written {}, can be started this way";
        let hint =
            "-exec ls -l {} +, -exec grep -l WORD {} +, or list the files and then name them";
        return Err(Refusal::new(name, reason).hint(hint));
    }

    outer.inner.push(template.name.clone());
    outer.needs.programs.push(name.into());
    outer.needs.programs.extend(needs.programs);
    outer.needs.read.extend(needs.read);

    let is_read = |arg: &Arg| matches!(arg.path, Some(PathUse::Read | PathUse::Tree));
    if found.args.iter().any(is_read) {
        read_what_is_looked_at(outer);
    }
    Ok(())
}

/// Whether it is a confined read that relies on nothing that the gate does as it starts a program.
fn is_safe_without_the_gate(template: &Template, needs: &Needs) -> bool {
    template.class == Class::Read
        && template.confine == Confine::Full
        && !template.approval
        && !template.raw
        && !template.takes_script()
        && !needs.reaches_out()
        && template.credentials.is_empty()
        && template.insert.is_empty()
        && template.env.is_empty()
}

/// No other path of an inner command is ever judged, and a found name must not become an option's
/// value.
fn names_only_found_paths(arg: &Arg) -> bool {
    match arg.path {
        Some(PathUse::Repository) => false,
        Some(_) => arg.word.text == FOUND_PATH,
        None => !arg.word.text.contains(FOUND_PATH),
    }
}

/// The inner command opens whatever was found, links too.
fn read_what_is_looked_at(run: &mut Run) {
    run.follow_links = true;

    for arg in &mut run.args {
        if arg.path == Some(PathUse::Look) {
            arg.path = Some(PathUse::Tree);
        }
    }
    if run.cwd == Some(PathUse::Look) {
        run.cwd = Some(PathUse::Tree);
    }
}

/// `HEAD:PATH`, and `blame PATH`, print a file with nothing around it to say which.
fn check_object_name(role: &Role, word: &str, prints: Prints) -> Result<(), Refusal> {
    let path = match word.rsplit_once(':') {
        Some((_, path)) => path,
        None if prints == Prints::Blame => word,
        None => return Ok(()),
    };

    if let Some(pattern) = role.deny.covering(Path::new(path), &Spared::NOTHING) {
        return Err(denied(word, pattern).hint("git diff or git log -p, which hide its values"));
    }
    Ok(())
}
