//! What a profile may send to a host, and which of that needs the operator.

use super::model::{Host, Profile};
use crate::core::line::{Pipeline, Refusal, Streams};
use crate::core::policy::{Action, Class, PathUse, Permit, Run, Step, judge};
use crate::core::wire::operator::Safety;

/// Judges a line by the host's role, and then by what the profile is held to.
pub fn judge_for(profile: &Profile, host: &Host, line: &str) -> Result<Permit, Refusal> {
    let permit = judge(&host.role, line)?;

    if host.plain {
        for pipeline in permit.script().pipelines() {
            for run in pipeline.commands.iter().filter_map(Step::run) {
                check_safe_without_a_gate(pipeline, run)?;
            }
        }
    }

    for step in permit.script().commands() {
        check_class(profile, step)?;
        check_templates(profile, step)?;
    }
    Ok(permit)
}

/// Whether a command needs the operator, grants aside.
pub fn asks_about(host: &Host, step: &Step) -> bool {
    let by_level = match (host.safety, step.class()) {
        (Safety::Strict, _) => true,
        (_, Class::Read) | (Safety::Free, Class::Write) => false,
        (Safety::Free, Class::Admin) => !host.waive_admin,
        (Safety::ApproveWrites, _) => true,
    };
    by_level || step.run().is_some_and(|run| run.template.approval)
}

fn check_class(profile: &Profile, step: &Step) -> Result<(), Refusal> {
    let class = step.class();
    if profile.only_reads && class > Class::Read {
        let name = &profile.name;
        let reason = format!("its class is {class}, and profile {name} is held to reads");
        return Err(Refusal::new(&step.argv[0], reason));
    }
    Ok(())
}

fn check_templates(profile: &Profile, step: &Step) -> Result<(), Refusal> {
    let Some(listed) = &profile.templates else {
        return Ok(());
    };

    // `find -exec` must not start what the profile could not type.
    let started: &[String] = match &step.action {
        Action::Builtin(_) => return Ok(()),
        Action::Run(run) => &run.inner,
        Action::File(_) => &[],
    };

    for name in started.iter().map(String::as_str).chain([step.template()]) {
        if !profile.may_use(name) {
            let reason = format!(
                "it needs the template {name}, and profile {} is held to others",
                profile.name
            );
            let hint = format!("a command of: {}", listed.join(", "));
            return Err(Refusal::new(&step.argv[0], reason).hint(hint));
        }
    }
    Ok(())
}

/// Refuses a command that only a sandbox, or hiding on the server, makes safe.
fn check_safe_without_a_gate(pipeline: &Pipeline<Step>, run: &Run) -> Result<(), Refusal> {
    let template = &run.template;

    let reads_trees = !run.inner.is_empty() || run.follow_links || run.cwd == Some(PathUse::Tree);
    if template.takes_script() || template.raw || reads_trees || run.reads_repository() {
        return Err(only_confined(&run.typed));
    }

    if !template.credentials.is_empty() {
        let reason = "only a gate can give it its credential, and this host has none";
        return Err(Refusal::new(&run.typed, reason).hint("an operator can install corvid-gate"));
    }

    let is_piped =
        pipeline.commands.len() > 1 || pipeline.commands[0].streams != Streams::default();
    if template.prints.is_some() && is_piped {
        let reason = "it prints secrets, which only a gate can hide before a pipe";
        let hint = "the same with no pipe or redirection; an operator can install corvid-gate";
        return Err(Refusal::new(&run.typed, reason).hint(hint));
    }
    Ok(())
}

pub fn only_confined(word: &str) -> Refusal {
    let hint = "grep, cut, sort, head or tail on named files or a glob; an operator can install \
                corvid-gate";
    Refusal::new(
        word,
        "this is safe only in a sandbox, and this host has no gate",
    )
    .hint(hint)
}
