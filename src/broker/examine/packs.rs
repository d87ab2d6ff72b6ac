//! Running a real command of each of a role's packs, to see that an agent can use it, and sees all that it should.

use futures_util::future::join_all;

use super::{Answer, Links};
use crate::broker::Broker;
use crate::broker::config::Host;
use crate::core::line::visible;
use crate::core::policy::{Trial, judge};
use crate::core::wire::Outcome;
use crate::core::wire::operator::Finding;

/// A shell's status for a program that is not installed, and the gate's.
const NOT_FOUND: u8 = 127;
/// How much of a failure's output is shown.
const SHOWN_LINES: usize = 4;
const SHOWN_WIDTH: usize = 300;

enum Verdict {
    Works,
    /// The server lacks the program, or has no use for it.
    Absent,
    Fails(Finding),
}

impl Broker {
    pub(super) async fn try_packs(&self, host: &Host, links: &Links) -> Vec<Finding> {
        if self.store.borrow().contents.halted {
            return vec![Finding::limiting(
                "no pack was tried, since all calls are halted",
                "corvid-admin resume",
            )];
        }

        let trials = host.role.trials();
        let mut working = Vec::new();
        let mut absent = Vec::new();
        let mut failures = Vec::new();
        for of_pack in trials.chunk_by(|one, other| one.pack == other.pack) {
            let verdicts =
                join_all(of_pack.iter().map(|trial| self.try_one(host, links, trial))).await;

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
        for (packs, what) in [
            (working, "these packs work"),
            (absent, "the server has nothing for these packs"),
        ] {
            if !packs.is_empty() {
                found.push(Finding::passed(format!("{what}: {}", packs.join(", "))));
            }
        }
        found.extend(failures);
        found
    }

    async fn try_one(&self, host: &Host, links: &Links, trial: &Trial) -> Verdict {
        // A root may be one that `deny` closes.
        let Ok(permit) = judge(&host.role, &trial.line) else {
            return Verdict::Absent;
        };
        // The role's own template may stand over the pack's, and give the same words another meaning.
        if permit.runs().any(|run| !run.template.is_of_pack()) {
            return Verdict::Absent;
        }

        let link = match &links.root {
            Some(root) if permit.needs_root() => root,
            _ => &links.own,
        };
        match self
            .call_once(host, link, &trial.line, permit.class())
            .await
        {
            Ok(answer) => verdict(host, trial, &answer),
            Err(error) => Verdict::Fails(Finding::failed(error, "make room for the audit log")),
        }
    }
}

fn verdict(
    host: &Host,
    Trial { pack, line, check }: &Trial,
    Answer { ending, output, .. }: &Answer,
) -> Verdict {
    let lowered = format!(
        "{output}\n{}",
        ending.message.as_deref().unwrap_or_default()
    )
    .to_lowercase();
    let says = |words: &str| lowered.contains(&words.to_lowercase());
    if ending.status == Some(NOT_FOUND) && says("command not found")
        || check.absent_if.as_deref().is_some_and(says)
    {
        return Verdict::Absent;
    }

    if let Some(symptom) = check.symptoms.iter().find(|symptom| says(&symptom.says)) {
        let what = format!("pack {pack}: `{line}`: {}", symptom.means);
        return Verdict::Fails(Finding::limiting(
            what,
            &symptom.fix.replace("{user}", &host.target.user),
        ));
    }

    let withheld = ending
        .notices
        .iter()
        .filter(|notice| notice.contains("; granted by"));
    let is_proved = check.proved_by.as_deref().is_some_and(says);
    if ending.outcome == Outcome::Done
        && (is_proved || (ending.status == Some(0) && withheld.count() == 0))
    {
        return Verdict::Works;
    }

    let mut what = format!(
        "pack {pack}: `{line}` ends with status {}",
        ending.exit_code()
    );
    let printed = output
        .lines()
        .filter(|line| !line.trim().is_empty())
        .take(SHOWN_LINES);
    let of_gate = ending
        .message
        .iter()
        .flat_map(|message| message.lines())
        .chain(ending.notices.iter().map(|notice| &**notice));
    for said in printed.chain(of_gate.take(SHOWN_LINES)) {
        what += &format!(
            "\n{}",
            visible(&said.chars().take(SHOWN_WIDTH).collect::<String>())
        );
    }

    let user = &host.target.user;
    let fix = if ending.notices.is_empty() {
        format!(
            "run that line on the server as {user}, and mend what stops it; or leave the pack out of the role"
        )
    } else {
        "give the role what is named above, then corvid-admin apply and enrol".into()
    };
    Verdict::Fails(Finding::limiting(what, &fix))
}
