//! The judgement of a line. Only [`judge`] makes a [`Permit`], and nothing runs without one.

use std::sync::Arc;
use std::time::Duration;

use super::arg::Arg;
use super::builtin::Builtin;
use super::file::{self, FileOp};
use super::hints;
use super::prefix::{self, Prefix};
use super::run::judge_run;
use super::select::{RunAs, best_match};
use super::step::{Action, Run, Step};
use crate::core::line::{self, Command, Pipeline, Refusal, Script, Streams, Word};
use crate::core::policy::{Class, PathUse, Role};

/// Proof that every command of a line matched a template of a role.
#[derive(Debug)]
pub struct Permit {
    role: Arc<Role>,
    script: Script<Step>,
}

/// Whether a command has its line to itself.
#[derive(Clone, Copy, PartialEq)]
enum Company {
    Alone,
    WithOthers,
}

/// Judges a whole line before any of it starts. Paths are judged later, on the server.
pub fn judge(role: &Arc<Role>, line: &str) -> Result<Permit, Refusal> {
    let typed = line::parse(line)?;
    let company = match typed.commands().count() {
        1 => Company::Alone,
        _ => Company::WithOthers,
    };

    let script = typed.try_map(|pipeline| judge_pipeline(role, pipeline, company))?;
    Ok(Permit {
        role: role.clone(),
        script,
    })
}

fn judge_pipeline(
    role: &Role,
    pipeline: Pipeline<Command>,
    company: Company,
) -> Result<Pipeline<Step>, Refusal> {
    let mut steps = Vec::new();
    for command in pipeline.commands {
        let mut step = if command.words[0].text == file::PROGRAM {
            judge_file_op(role, command, company)?
        } else {
            judge_command(role, command)?
        };

        let is_given_input = !steps.is_empty() || step.streams.input.is_some();
        if is_given_input && let Action::Run(run) = &mut step.action {
            give_input(run)?;
        }
        steps.push(step);
    }
    Ok(Pipeline { commands: steps })
}

fn judge_command(role: &Role, command: Command) -> Result<Step, Refusal> {
    let Command { words, streams } = command;
    let (prefix, rest) = prefix::split(&words)?;
    let run_as = if prefix.sudo {
        RunAs::Root
    } else {
        RunAs::Account
    };

    let action = judge_action(role, run_as, &rest[0].text, &rest[1..])?;
    if let Some(input) = &streams.input {
        let file = Arg::path(input.clone(), PathUse::Read);
        file.check_text(&role.deny, &action.spared_for_input())?;
    }

    Ok(Step {
        argv: words.into_iter().map(|word| word.text).collect(),
        prefix,
        streams,
        action,
    })
}

/// A command is one of the role's templates, or a built-in, or it is refused.
fn judge_action(role: &Role, run_as: RunAs, name: &str, words: &[Word]) -> Result<Action, Refusal> {
    if let Some((template, found)) = best_match(role, run_as, name, words) {
        return Ok(Action::Run(judge_run(role, template, name, found)?));
    }

    // A built-in is a read, so it runs as root only where reads may.
    let may_run = run_as == RunAs::Account || (role.sudo_reads && name != "cd");
    if may_run && Builtin::is_name(name) {
        return Ok(Action::Builtin(Builtin::parse(name, words)?));
    }

    Err(hints::explain(role, run_as, name, words))
}

fn judge_file_op(role: &Role, command: Command, company: Company) -> Result<Step, Refusal> {
    let Command { words, streams } = command;

    // Its input and output are the file's bytes, which nothing else may add to or take from.
    if company != Company::Alone || streams != Streams::default() {
        return Err(hints::not_a_command());
    }
    let texts: Vec<_> = words[1..].iter().map(|word| word.text.as_str()).collect();
    let Some(op) = FileOp::parse(&texts) else {
        return Err(hints::not_a_command());
    };

    if op.path_use() == PathUse::Write && role.write.is_empty() {
        let refusal = Refusal::new(op.path, "this role has no `write` roots");
        return Err(refusal.hint("an operator can add one"));
    }
    let path = Arg::path(Word::literal(&op.path), op.path_use());
    path.check_text(&role.deny, &op.spared())?;

    Ok(Step {
        argv: words.into_iter().map(|word| word.text).collect(),
        prefix: Prefix::default(),
        streams,
        action: Action::File(op),
    })
}

/// For a command that has a `|` or a `<` before it. Some programs take commands from their input.
fn give_input(run: &mut Run) -> Result<(), Refusal> {
    if !run.template.stdin {
        return Err(hints::takes_no_input(&run.template, &run.typed));
    }

    // Given input, it reads that in place of the current folder.
    run.cwd = None;
    Ok(())
}

impl Permit {
    pub fn role(&self) -> &Arc<Role> {
        &self.role
    }

    pub fn script(&self) -> &Script<Step> {
        &self.script
    }

    pub fn class(&self) -> Class {
        let highest = self.script.commands().map(Step::class).max();
        highest.unwrap_or(Class::Admin)
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.script.commands().filter_map(Step::run)
    }

    pub fn needs_root(&self) -> bool {
        self.script.commands().any(|step| step.prefix.sudo)
    }

    /// Whether some command will read the caller's own standard input.
    pub fn takes_input(&self) -> bool {
        let mut pipelines = self.script.pipelines();
        pipelines.any(|pipeline| pipeline.commands[0].reads_given_input())
    }

    /// Whether the line is one command that speaks a protocol with its caller.
    pub fn is_raw(&self) -> bool {
        self.script.commands().count() == 1
            && self.takes_input()
            && self.runs().any(|run| run.template.raw)
    }

    pub fn file(&self) -> Option<&FileOp> {
        self.script.commands().find_map(|step| match &step.action {
            Action::File(op) => Some(op),
            _ => None,
        })
    }

    pub fn timeout(&self) -> Duration {
        let default = self.role.limits.timeout;
        self.runs()
            .map(|run| run.template.timeout.unwrap_or(default))
            .max()
            .unwrap_or(default)
    }

    /// Each command's template, in order.
    pub fn templates(&self) -> Vec<String> {
        let steps = self.script.commands();
        steps.map(|step| step.template().into()).collect()
    }

    pub fn argv(&self) -> Vec<Vec<String>> {
        let steps = self.script.commands();
        steps.map(|step| step.argv.clone()).collect()
    }
}
