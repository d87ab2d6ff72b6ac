//! The operator's side: seeing the open proposals, and deciding them.

use std::rc::Rc;

use super::review::Reviewer;
use super::store::{Proposal, Store};
use crate::broker::approvals::Asker;
use crate::broker::config::changes::with_enrol_advice;
use crate::broker::config::{Absent, Draft};
use crate::core::wire::operator::{Done, Failure, ProposalView};
use crate::core::wire::{CallId, Ending};

pub struct Desk {
    store: Rc<Store>,
    reviewer: Reviewer,
    asker: Asker,
}

/// The change that the operator saw and accepted. It is not live yet.
pub struct Acceptance {
    pub draft: Draft<'static>,
    /// The hosts that will need enrolling.
    pub servers: Vec<String>,
}

impl Desk {
    pub(super) fn new(store: Rc<Store>, reviewer: Reviewer, asker: Asker) -> Desk {
        Desk {
            store,
            reviewer,
            asker,
        }
    }

    pub fn count_open(&self) -> usize {
        self.store.count_open()
    }

    pub fn views(&self) -> Vec<ProposalView> {
        let open = self.store.list_open();
        open.iter()
            .map(|proposal| self.reviewer.view(proposal))
            .collect()
    }

    /// `digest` is of the difference that the operator saw, which the policy may have changed
    /// since.
    pub fn prepare(
        &self,
        id: CallId,
        digest: &str,
        host_key: Option<String>,
    ) -> Result<Acceptance, Failure> {
        let proposal = self.find_open(id)?;

        let view = self.reviewer.view(&proposal);
        if let Some(error) = view.errors.first() {
            return Err(format!("nothing was changed: {error}").into());
        }
        if view.digest != digest {
            let advice = "the difference has changed since you saw it, so nothing was changed: \
                          look at it again";
            return Err(advice.into());
        }

        let draft = self.reviewer.draft(&proposal, host_key.as_deref())?;
        Ok(Acceptance {
            draft,
            servers: view.servers,
        })
    }

    /// Tells the agent, once the draft is live.
    pub fn accepted(&self, id: CallId, servers: &[String]) -> Result<Done, Failure> {
        let mut verdict = Ending::done(0);
        verdict.message = Some(format!("proposal {id} was accepted"));
        if !servers.is_empty() {
            let servers = servers.join(",");
            verdict
                .notices
                .push(format!("it works once the operator has enrolled {servers}"));
        }
        self.store.decide(id, verdict)?;

        let messages = with_enrol_advice(format!("accepted {id}"), servers);
        Ok(Done {
            messages,
            confirm: None,
        })
    }

    pub fn reject(&self, id: CallId, reason: Option<String>) -> Result<Done, Failure> {
        self.find_open(id)?;

        self.store.decide(id, Ending::denied(reason))?;
        self.asker.announce();
        Ok(Done::saying(format!("rejected {id}")))
    }

    fn find_open(&self, id: CallId) -> Result<Proposal, Absent> {
        match self.store.find(id) {
            Some(proposal) if proposal.is_open() => Ok(proposal),
            _ => Err(Absent(format!(
                "there is no open proposal {id}: see corvid-admin proposal list"
            ))),
        }
    }
}
