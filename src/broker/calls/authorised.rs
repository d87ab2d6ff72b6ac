//! The last two checks before a call is sent.

use super::admission::{Admission, Admitted, changed_meanwhile};
use super::clearance::Authority;
use crate::broker::audit::Recorder;
use crate::core::line::Refusal;
use crate::core::wire::Ending;
use crate::core::wire::audit::{Event, Record};
use crate::core::wire::link::Input;

/// Proof that a call is admitted and cleared under the policy as it is now.
pub(super) struct Authorised(Admitted);

/// Proof that an authorised call's start is in the audit log.
pub(super) struct Recorded(Admitted);

pub(super) fn authorise(
    admission: &Admission,
    admitted: Admitted,
    authority: &Authority,
    input: Input,
) -> Result<Authorised, Refusal> {
    let now = admission.admit_again(&admitted)?;

    match authority {
        Authority::Operator(_) | Authority::Fleet(..) | Authority::Preview(_) => {}
        // The safety level may have been raised, or the grant revoked.
        Authority::Policy | Authority::Grant(_) => {
            if !admission.clear(&now, input).wanted.is_empty() {
                return Err(changed_meanwhile(now.line()));
            }
        }
    }
    Ok(Authorised(now))
}

/// No record, no run.
pub(super) fn record_start(
    recorder: &Recorder,
    authorised: Authorised,
    record: &Record,
) -> Result<Recorded, Ending> {
    append_start(recorder, record)?;
    Ok(Recorded(authorised.0))
}

pub(super) fn append_start(recorder: &Recorder, record: &Record) -> Result<(), Ending> {
    recorder
        .append(Record {
            event: Event::Start,
            ..record.clone()
        })
        .map_err(Ending::not_started)
}

impl Recorded {
    /// Logging in takes time, in which the role may have been narrowed. A plain host has no gate to
    /// notice that.
    pub fn renew(&mut self, admission: &Admission) -> Result<(), Refusal> {
        if !admission.is_current(&self.0) {
            self.0 = admission.admit_again(&self.0)?;
        }
        Ok(())
    }

    pub fn call(&self) -> &Admitted {
        &self.0
    }
}
