//! Running a real command of each of a role's packs, to see that an agent can use it, and sees all
//! that it should.

use std::rc::Rc;

use futures_util::future::join_all;

use super::call::{Answer, Doctor};
use crate::broker::transport::Link;
use crate::core::line::visible;
use crate::core::policy::{Trial, judge};
use crate::core::wire::Outcome;
use crate::core::wire::operator::Finding;

/// A shell's status for a program that is not installed, and the gate's.
const NOT_FOUND: u8 = 127;
/// How much of a failure's output is shown.
const SHOWN_LINES: usize = 4;
const SHOWN_WIDTH: usize = 300;

/// Links of `doctor`'s own to a host's gates.
pub struct Stages {
    pub account: Rc<Link>,
    /// None if the role has no use for the root stage.
    pub root: Option<Rc<Link>>,
}

enum Verdict {
    Works,
    /// The server lacks the program, or has no use for it.
    Absent,
    Fails(Finding),
}

pub async fn try_packs(doctor: &Doctor<'_>, stages: &Stages) -> Vec<Finding> {
    if doctor.applied.is_halted() {
        let what = "no pack was tried, since all calls are halted";
        return vec![Finding::limiting(what, "corvid-admin resume")];
    }

    let trials = doctor.host.role.trials();
    let mut working = Vec::new();
    let mut absent = Vec::new();
    let mut failures = Vec::new();
    for of_pack in trials.chunk_by(|one, other| one.pack == other.pack) {
        let tries = of_pack.iter().map(|trial| try_one(doctor, stages, trial));
        let verdicts = join_all(tries).await;

        if verdicts
            .iter()
            .all(|verdict| matches!(verdict, Verdict::Absent))
        {
            absent.push(of_pack[0].pack);
        } else if !verdicts
            .iter()
            .any(|verdict| matches!(verdict, Verdict::Fails(_)))
        {
            working.push(of_pack[0].pack);
        }
        for verdict in verdicts {
            if let Verdict::Fails(finding) = verdict {
                failures.push(finding);
            }
        }
    }

    let mut found = Vec::new();
    if !working.is_empty() {
        found.push(Finding::passed(format!(
            "these packs work: {}",
            working.join(", ")
        )));
    }
    if !absent.is_empty() {
        let packs = absent.join(", ");
        found.push(Finding::passed(format!(
            "the server has nothing for these packs: {packs}"
        )));
    }
    found.extend(failures);
    found
}

async fn try_one(doctor: &Doctor<'_>, stages: &Stages, trial: &Trial) -> Verdict {
    // A root may be one that `deny` closes.
    let Ok(permit) = judge(&doctor.host.role, &trial.line) else {
        return Verdict::Absent;
    };
    // The role's own template may stand over the pack's, and give the same words another meaning.
    if permit.runs().any(|run| !run.template.is_of_pack()) {
        return Verdict::Absent;
    }

    let link = match &stages.root {
        Some(root) if permit.needs_root() => root,
        _ => &stages.account,
    };
    match doctor.call(link, &trial.line, permit.class()).await {
        Ok(answer) => verdict(&doctor.host.target.user, trial, &answer),
        Err(error) => Verdict::Fails(Finding::failed(error, "make room for the audit log")),
    }
}

fn verdict(user: &str, trial: &Trial, answer: &Answer) -> Verdict {
    let Trial { pack, line, check } = trial;
    let Answer { ending, output, .. } = answer;
    let message = ending.message.as_deref().unwrap_or_default();
    let lowered = format!("{output}\n{message}").to_lowercase();
    let says = |words: &str| lowered.contains(&words.to_lowercase());

    let is_not_installed = ending.status == Some(NOT_FOUND) && says("command not found");
    if is_not_installed || check.absent_if.as_deref().is_some_and(says) {
        return Verdict::Absent;
    }

    if let Some(symptom) = check.symptoms.iter().find(|symptom| says(&symptom.says)) {
        let what = format!("pack {pack}: `{line}`: {}", symptom.means);
        return Verdict::Fails(Finding::limiting(
            what,
            &symptom.fix.replace("{user}", user),
        ));
    }

    let was_withheld = ending
        .notices
        .iter()
        .any(|notice| notice.contains("; granted by"));
    let is_clean = ending.status == Some(0) && !was_withheld;
    let is_proved = check.proved_by.as_deref().is_some_and(says);
    if ending.outcome == Outcome::Done && (is_proved || is_clean) {
        return Verdict::Works;
    }
    Verdict::Fails(unexplained(user, trial, answer))
}

/// A failure that the pack lists no symptom of, with the start of what the server said.
fn unexplained(user: &str, trial: &Trial, answer: &Answer) -> Finding {
    let Trial { pack, line, .. } = trial;
    let Answer { ending, output, .. } = answer;

    let printed = output.lines().filter(|line| !line.trim().is_empty());
    let message = ending.message.as_deref().unwrap_or_default();
    let of_gate = message
        .lines()
        .chain(ending.notices.iter().map(String::as_str));

    let mut what = format!(
        "pack {pack}: `{line}` ends with status {}",
        ending.exit_code()
    );
    for said in printed.take(SHOWN_LINES).chain(of_gate.take(SHOWN_LINES)) {
        let start: String = said.chars().take(SHOWN_WIDTH).collect();
        what += &format!("\n{}", visible(&start));
    }

    if !ending.notices.is_empty() {
        let fix = "give the role what is named above, then corvid-admin apply and enrol";
        return Finding::limiting(what, fix);
    }
    let fix = format!(
        "run that line on the server as {user}, and mend what stops it; or leave the pack out of \
         the role"
    );
    Finding::limiting(what, &fix)
}
