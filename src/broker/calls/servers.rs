//! What a call needs to reach a server, and to make sense of its answer.

use super::stand_ins::Shown;
use crate::broker::config::Host;
use crate::broker::transport::{Links, Session};
use crate::broker::vault::{Applied, Signer};
use crate::core::wire::{Ending, Outcome};

pub struct Servers {
    pub(super) applied: Applied,
    pub(super) links: &'static Links,
    pub(super) signer: &'static Signer,
    pub(super) shown: &'static Shown,
}

impl Servers {
    pub fn new(
        applied: Applied,
        links: &'static Links,
        signer: &'static Signer,
        shown: &'static Shown,
    ) -> Servers {
        Servers {
            applied,
            links,
            signer,
            shown,
        }
    }

    /// An ending that a server sent, as far as it is to be believed.
    pub(super) fn heard(&self, session: &Session, host: &Host, mut ending: Ending) -> Ending {
        self.links.health.note_reached(host);

        // Only the broker makes a call wait, so these would be a gate's lie.
        if matches!(
            ending.outcome,
            Outcome::Waiting | Outcome::Running | Outcome::Denied
        ) {
            ending.outcome = Outcome::Unknown;
        }

        if ending.outcome == Outcome::Refused
            && let Some(link) = session.link()
            && link.has_other_role_than(host) == Some(true)
        {
            ending.notices.push(format!(
                "the server's copy of role {} differs from the applied one: an operator should \
                 run corvid-admin enrol",
                host.role.name
            ));
        }
        ending
    }
}
