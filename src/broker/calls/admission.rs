//! Whether the policy lets a profile send a line to a host.

use std::rc::Rc;

use crate::broker::approvals::{Clearance, Grants, Subject};
use crate::broker::config::{Host, Profile, judge_for};
use crate::broker::vault::Applied;
use crate::core::line::Refusal;
use crate::core::policy::resolve::Resolution;
use crate::core::policy::{Class, Permit, not_a_command};
use crate::core::wire::Ending;
use crate::core::wire::agent::Destination;
use crate::core::wire::audit::Record;
use crate::core::wire::link::Input;

pub struct Admission {
    applied: Applied,
    grants: Grants,
}

/// Proof that the policy allows a line. Only [`Admission`] makes one, and it carries the very line
/// that was judged.
pub struct Admitted {
    profile: Rc<Profile>,
    host: Rc<Host>,
    line: String,
    permit: Rc<Permit>,
    may_ask: bool,
    resolution: Option<Resolution>,
}

impl Admission {
    pub fn new(applied: Applied, grants: Grants) -> Admission {
        Admission { applied, grants }
    }

    /// For a line that an agent wrote. A file operation has checks of its own, and cannot be typed.
    pub fn admit_typed(
        &self,
        profile: &Profile,
        to: &Destination,
        line: &str,
        record: &mut Record,
    ) -> Result<Admitted, Ending> {
        let admitted = self.admit(profile, to, line, record)?;
        if admitted.permit.file().is_some() {
            return Err(not_a_command().into());
        }
        Ok(admitted)
    }

    /// Judges a line, and notes in `record` what is learnt on the way. It sends and counts nothing.
    pub fn admit(
        &self,
        profile: &Profile,
        to: &Destination,
        line: &str,
        record: &mut Record,
    ) -> Result<Admitted, Ending> {
        let host = self.applied.policy().find(profile, to)?;
        record.host = Some(host.name.clone());

        let mut admitted = self.judge(profile, &host, line)?;
        let Admitted {
            profile,
            host,
            permit,
            ..
        } = &admitted;
        record.class = Some(permit.class());
        record.template = permit.templates();
        record.sudo = permit.needs_root();

        self.applied
            .check_has_login(host)
            .map_err(Ending::not_started)?;
        record.server = (permit.class() > Class::Read).then(|| host.target.to_string());

        admitted.may_ask = self.grants.may_ask(profile, host, permit);
        Ok(admitted)
    }

    /// The same call under the policy as it is now, which may have changed while the call waited or
    /// its input arrived. It must not have become a call that nobody cleared.
    pub(super) fn admit_again(&self, before: &Admitted) -> Result<Admitted, Refusal> {
        let mut now = self.judge(&before.profile, &before.host, &before.line)?;

        let is_wider = now.permit.class() > before.permit.class();
        if is_wider || now.permit.templates() != before.permit.templates() {
            return Err(changed_meanwhile(&before.line));
        }

        now.resolution = before.resolution.clone();
        Ok(now)
    }

    /// Whether the policy is still the one that judged this call.
    pub(super) fn is_current(&self, call: &Admitted) -> bool {
        let policy = self.applied.policy();
        let host = policy.host(&call.host.name);
        host.is_ok_and(|host| Rc::ptr_eq(host, &call.host))
    }

    fn judge(&self, profile: &Profile, host: &Host, line: &str) -> Result<Admitted, Refusal> {
        let (profile, host) = self.applied.still_allowed(profile, host)?;
        let permit = judge_for(&profile, &host, line)?;
        Ok(Admitted {
            profile,
            host,
            line: line.into(),
            permit: permit.into(),
            may_ask: false,
            resolution: None,
        })
    }

    /// What of a call needs the operator, given the grants in force.
    pub(super) fn clear(&self, admitted: &Admitted, input: Input) -> Clearance {
        let Admitted {
            profile,
            host,
            line,
            permit,
            resolution,
            ..
        } = admitted;

        // In a fleet, only some hosts' roles may take the input.
        let input = if permit.takes_input() {
            input
        } else {
            Input::None
        };
        self.grants.clear(&Subject {
            profile,
            host,
            permit,
            resolution: resolution.as_ref(),
            line,
            input,
        })
    }
}

impl Admitted {
    pub fn profile(&self) -> &Rc<Profile> {
        &self.profile
    }

    pub fn host(&self) -> &Rc<Host> {
        &self.host
    }

    pub fn line(&self) -> &str {
        &self.line
    }

    pub fn permit(&self) -> &Rc<Permit> {
        &self.permit
    }

    /// It needs the operator, unless a grant made from an earlier call covers it. Its paths must
    /// then be resolved before it is entered.
    pub fn may_ask(&self) -> bool {
        self.may_ask
    }

    /// Where its paths lead, once the server has said.
    pub(super) fn resolution(&self) -> Option<&Resolution> {
        self.resolution.as_ref()
    }

    pub(super) fn set_resolution(&mut self, resolution: Resolution) {
        self.resolution = Some(resolution);
    }

    /// The digest that the server holds its paths to.
    pub(super) fn paths(&self) -> Option<[u8; 32]> {
        self.resolution.as_ref().map(Resolution::digest)
    }
}

pub(super) fn changed_meanwhile(line: &str) -> Refusal {
    Refusal::new(line, "the policy changed before this call could start").hint("send it again")
}
