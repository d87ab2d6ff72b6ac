//! `corvid-broker`: holds the keys, the pins, the applied policy and the live links.
//!
//! It runs on one thread, so its state needs no locks. No borrow of that state is held across an `await`.

mod admission;
mod agent;
mod apply;
mod approvals;
mod audit;
mod caller;
mod config;
mod connect;
mod credentials;
mod difference;
mod document;
mod edit;
mod examine;
mod files;
mod fleet;
mod grants;
mod hosts;
mod input;
mod job;
mod keys;
mod link;
mod listing;
mod local;
pub mod mask;
mod operator;
mod order;
mod pin;
mod pipeline;
mod plain;
mod pool;
mod profiles;
mod proposals;
mod push;
mod replacement;
mod resolve;
mod roles;
mod rotate;
mod scan;
mod settle;
mod stand_ins;
mod start;
mod store;
mod transfer;
mod vault;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use tokio::sync::Notify;

use self::config::Policy;
pub use self::start::main;
use self::store::Store;
use self::vault::{Contents, OwnKey, Secret};
use crate::core::wire::CallId;
use crate::core::wire::audit::Record;
use crate::core::wire::operator::Failure;
use crate::core::wire::statement::{Addressee, Purpose, Signature, Statement};
use crate::local::home::Home;

struct Broker {
    home: Home,
    store: RefCell<Store>,
    signer: OwnKey,
    audit: RefCell<audit::Audit>,
    pool: pool::Pool,
    jobs: job::Jobs,
    approvals: approvals::Approvals,
    grants: grants::Grants,
    shown: stand_ins::Shown,
    proposals: proposals::Proposals,
    rates: admission::Rates,
    /// By host, the login keys that a rotation has made and not yet changed to.
    next_keys: RefCell<HashMap<String, Secret>>,
    stopping: Notify,
}

impl Broker {
    fn policy(&self) -> Rc<Policy> {
        self.store.borrow().policy.clone()
    }

    fn contents(&self) -> Contents {
        self.store.borrow().contents.clone()
    }

    fn mask(&self, text: &str) -> String {
        self.store.borrow().masker.text(text)
    }

    /// The addressee comes from the applied policy, never from what the server says of itself.
    fn sign(
        &self,
        purpose: Purpose,
        host: &config::Host,
        link: &link::Link,
        id: CallId,
    ) -> Option<Signature> {
        let to = Addressee {
            server: host.target.pin.fingerprint().into(),
            account: host.target.user.clone(),
        };
        let statement = Statement {
            purpose,
            to: &to,
            challenge: &link.hello.challenge,
            id,
        };
        let bytes = self.signer.sign(&statement.bytes())?;
        Some(Signature {
            to,
            bytes: bytes.to_vec().into(),
        })
    }

    /// Masked first, since a secret that is cut in two would not be recognised.
    fn for_record(&self, text: &str, most: usize) -> String {
        self.mask(text).chars().take(most).collect()
    }

    /// Checks changed contents, and shows what they would make live.
    fn draft(&self, contents: Contents) -> Result<Store, Failure> {
        Store::build(&self.home, self.store.borrow().keys.clone(), contents)
    }

    /// Makes a draft live, once it is on disk, and stops whatever it no longer allows.
    fn commit(&self, mut draft: Store) -> Result<(), Failure> {
        draft.contents.audit = self.audit.borrow().head.clone();
        draft.save(&self.home)?;
        self.install(draft);
        Ok(())
    }

    fn install(&self, store: Store) {
        self.store.replace(store);
        let Store {
            contents, policy, ..
        } = &*self.store.borrow();
        self.pool.retain(|route| {
            !contents.halted
                && self
                    .store
                    .borrow()
                    .route(&route[0].0)
                    .is_ok_and(|now| now == *route)
        });
        // A grant is for a template as it was, on the host as it was.
        self.grants.retain(|host| {
            let is_same = |now: &Rc<config::Host>| {
                now.target == host.target && now.role.digest() == host.role.digest()
            };
            !contents.halted && policy.host(&host.name).is_ok_and(is_same)
        });
        self.approvals.announce();
        self.jobs.revoke(|job| {
            job.hosts()
                .iter()
                .find_map(|host| self.still_allowed(&job.profile, host).err())
        });
    }

    /// Text in `record` is masked where it is first taken, before anything is cut from it.
    fn record(&self, record: Record) -> Result<(), String> {
        let failed = |error| {
            format!(
                "no record, no run: the audit log in {} cannot be written: {error}",
                self.home.state.display()
            )
        };
        self.audit.borrow_mut().append(record).map_err(failed)
    }
}
