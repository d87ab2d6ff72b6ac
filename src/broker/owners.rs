//! Who owns what, and which handles each side is given.

use std::rc::Rc;

use tokio::sync::Notify;

use super::agent::{Services, Strangers};
use super::approvals;
use super::audit::{Log, Recorder};
use super::calls::job::Jobs;
use super::calls::stand_ins::Shown;
use super::calls::{Admission, Calls, Servers};
use super::operator::{Editor, Operator, Rotations};
use super::proposals;
use super::transport::{Health, Links};
use super::vault::{self, OwnKey, Signer, Store};
use crate::core::wire::operator::Failure;
use crate::local::home::Home;

pub struct Broker {
    /// All that a connection on the agents' socket can reach.
    pub agents: &'static Services,
    /// All that a connection on the operator's socket can reach, once it has proved the passphrase.
    pub operator: &'static Operator,
}

impl Broker {
    pub fn open(home: Home, passphrase: &str) -> Result<Broker, Failure> {
        let home = for_good(home);
        let (keys, contents) = vault::load(&home.vault(), passphrase)?;

        let audit_key = OwnKey::open(&keys, &contents.auditor)?;
        let log = Log::open(&home.state, audit_key, &contents.audit).map_err(|error| {
            format!(
                "cannot open the audit log in {}: {error}",
                home.state.display()
            )
        })?;
        let signer = for_good(Signer::new(OwnKey::open(&keys, &contents.signer)?));

        // In each of these, the last handle is the one with the power.
        let store = Store::build(home, Rc::new(keys), contents)?;
        let (applied, logins, custodian) = vault::share(store);
        let recorder = for_good(Recorder::new(log, applied.clone()));
        let (asker, decider) = approvals::queue();
        let (grants, granter) = approvals::grants();
        let (inbox, desk) = proposals::open(home, applied.clone(), recorder, asker.clone())?;

        let health = for_good(Health::default());
        let links = for_good(Links::new(applied.clone(), logins, health));
        let jobs = for_good(Jobs::default());
        let shown = for_good(Shown::default());

        let admission = Admission::new(applied.clone(), grants);
        let servers = Servers::new(applied.clone(), links, signer, shown);
        let calls = for_good(Calls::new(
            admission,
            jobs,
            recorder,
            asker.clone(),
            servers,
        ));
        let agents = for_good(Services {
            applied: applied.clone(),
            calls,
            recorder,
            health,
            inbox,
            shown,
            strangers: Strangers::default(),
        });

        let editor = Editor::new(
            home,
            applied.clone(),
            custodian,
            granter,
            asker,
            links,
            jobs,
            recorder,
        );
        let operator = for_good(Operator {
            home,
            applied,
            editor,
            decider,
            desk,
            links,
            jobs,
            recorder,
            signer,
            stopping: for_good(Notify::new()),
            rotations: Rotations::default(),
        });
        Ok(Broker { agents, operator })
    }
}

/// An owner lasts as long as the process, so tasks share it by a plain reference.
fn for_good<T>(owner: T) -> &'static T {
    Box::leak(Box::new(owner))
}
