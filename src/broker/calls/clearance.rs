//! Whether a call may run on what is already allowed, or the operator must be asked.

use std::collections::BTreeMap;

use super::admission::{Admission, Admitted, changed_meanwhile};
use super::order::{Order, PartOf};
use super::shown_paths;
use crate::broker::approvals::{Approval, Likeness, Wanted};
use crate::broker::mask::Masking;
use crate::core::line::Refusal;
use crate::core::wire::CallId;
use crate::core::wire::audit::{Decision, Record};

/// On whose word a call runs.
pub(super) enum Authority {
    /// The host's safety level does not ask about it.
    Policy,
    Grant(CallId),
    Operator(Approval),
    /// The operator approved this `--each`, of which it is one host's share.
    Fleet(CallId, Approval),
    /// It only fetches what the operator will be shown of this call.
    Preview(CallId),
}

pub(super) enum Cleared {
    By(Authority),
    IfApproved(Question),
}

/// What the operator is asked about, beside the line.
pub(super) struct Question {
    pub wanted: Vec<Wanted>,
    pub paths: Vec<String>,
    /// None if no later call may join it.
    pub likeness: Option<Likeness>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Breadth {
    OneHost,
    Fleet,
}

/// `calls` is one line on each of its hosts.
pub(super) fn clear(
    admission: &Admission,
    calls: &[&Admitted],
    breadth: Breadth,
    order: &Order,
) -> Result<Cleared, Refusal> {
    let input = order.stdin.describe();
    let mut wanted = Vec::new();
    let mut spared_by = Vec::new();

    for call in calls {
        let clearance = admission.clear(call, input);

        // A grant ran out while the input arrived, and nobody has looked at the paths.
        let is_unprepared = !clearance.wanted.is_empty() && !call.may_ask();
        if is_unprepared && order.part_of.is_none() {
            return Err(changed_meanwhile(call.line()));
        }
        wanted.extend(clearance.wanted);
        spared_by.extend(clearance.spared_by);
    }

    let authority = match (&order.part_of, spared_by.first()) {
        (Some(PartOf::Preview(id)), _) => Authority::Preview(*id),
        (Some(PartOf::Fleet(id, approval)), _) if !wanted.is_empty() => {
            Authority::Fleet(*id, approval.clone())
        }
        _ if !wanted.is_empty() => {
            return Ok(Cleared::IfApproved(question(calls, breadth, order, wanted)));
        }
        (_, Some(&grant)) if breadth == Breadth::OneHost => Authority::Grant(grant),
        _ => Authority::Policy,
    };
    Ok(Cleared::By(authority))
}

fn question(calls: &[&Admitted], breadth: Breadth, order: &Order, wanted: Vec<Wanted>) -> Question {
    let paths = match breadth {
        Breadth::OneHost => calls.iter().flat_map(|call| paths_of(call)).collect(),
        Breadth::Fleet => paths_by_host(calls),
    };

    // A stream cannot be shared. That a blind call joins another would tell of the file.
    let may_be_joined = order.masking != Masking::Raw && !order.is_blind;
    let likeness = may_be_joined.then(|| Likeness {
        input: order.stdin.describe(),
        masking: order.masking,
        is_fleet: breadth == Breadth::Fleet,
        paths: calls.iter().map(|call| call.paths()).collect(),
    });
    Question {
        wanted,
        paths,
        likeness,
    }
}

/// Hosts whose paths read the same are shown together.
fn paths_by_host(calls: &[&Admitted]) -> Vec<String> {
    let mut hosts_by_paths = BTreeMap::<_, Vec<&str>>::new();
    for call in calls {
        hosts_by_paths
            .entry(paths_of(call))
            .or_default()
            .push(&call.host().name);
    }

    let mut lines = Vec::new();
    for (paths, hosts) in hosts_by_paths {
        if !paths.is_empty() {
            lines.push(format!("on {}:", hosts.join(", ")));
            lines.extend(paths.iter().map(|path| format!("  {path}")));
        }
    }
    lines
}

fn paths_of(call: &Admitted) -> Vec<String> {
    match call.resolution() {
        Some(resolution) => shown_paths::describe(call.permit(), resolution),
        None => Vec::new(),
    }
}

impl Authority {
    /// The record is written from this, and never read back to decide anything.
    pub fn note_in(&self, record: &mut Record) {
        record.decision = Some(match self {
            Authority::Operator(_) | Authority::Fleet(..) => Decision::Approve,
            Authority::Policy | Authority::Grant(_) | Authority::Preview(_) => Decision::Allow,
        });

        record.approved_by = match self {
            Authority::Policy | Authority::Preview(_) => None,
            Authority::Grant(id) => Some(format!("grant {id}")),
            Authority::Operator(approval) => Some(approval.by().into()),
            Authority::Fleet(id, approval) => Some(format!("{}, as part of {id}", approval.by())),
        };

        if let Authority::Preview(id) = self {
            record.task = Some(format!("preview of {id}"));
        }
    }
}
