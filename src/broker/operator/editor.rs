//! Making a change live: it is checked, then saved, and then stops whatever it no longer allows.

use std::cell::Ref;
use std::path::Path;
use std::rc::Rc;
use std::{fs, io};

use crate::broker::approvals::{Asker, Granter};
use crate::broker::audit::Recorder;
use crate::broker::calls::job::Jobs;
use crate::broker::config::{Draft, FileChange, Host, Policy};
use crate::broker::transport::Links;
use crate::broker::vault::{self, Applied, Contents, Custodian, Keys, Login, Store};
use crate::core::policy::check::check;
use crate::core::wire::operator::{Done, Failure};
use crate::core::wire::session::Kdf;
use crate::local::home::Home;
use crate::os::{Locked, atomic};

/// It holds the only [`Custodian`], so every change to the vault passes through here.
pub struct Editor {
    pub(super) home: &'static Home,
    pub(super) granter: Granter,
    applied: Applied,
    custodian: Custodian,
    asker: Asker,
    links: &'static Links,
    jobs: &'static Jobs,
    recorder: &'static Recorder,
}

impl Editor {
    #[allow(clippy::too_many_arguments)]
    pub fn new(
        home: &'static Home,
        applied: Applied,
        custodian: Custodian,
        granter: Granter,
        asker: Asker,
        links: &'static Links,
        jobs: &'static Jobs,
        recorder: &'static Recorder,
    ) -> Editor {
        Editor {
            home,
            granter,
            applied,
            custodian,
            asker,
            links,
            jobs,
            recorder,
        }
    }

    /// Notes in the vault how far the audit log reaches, so that a log cut short is noticed.
    pub fn save_audit_head(&self) -> Result<(), Failure> {
        let mut contents = self.contents();
        contents.audit = self.recorder.head();
        Ok(vault::save(&self.home.vault(), &self.keys(), &contents)?)
    }

    pub(super) fn halt(&self) -> Result<Done, Failure> {
        let mut contents = self.contents();
        contents.halted = true;

        // The halt holds even if the disk will not take it.
        self.install(self.build(contents)?);
        if let Err(error) = self.save(&self.store()) {
            return Err(format!("halted, but a restart would lift it: {error}").into());
        }
        Ok(Done::saying(
            "halted: every call is stopped and refused until `corvid-admin resume`",
        ))
    }

    pub(super) fn resume(&self) -> Result<Done, Failure> {
        let mut contents = self.contents();
        contents.halted = false;

        self.commit_contents(contents)?;
        Ok(Done::saying("resumed"))
    }

    pub(super) fn change_passphrase(&self, kdf: Kdf, master: &[u8]) -> Result<Done, Failure> {
        let keys = Keys::new(kdf, Locked::copy_of(master)?)?;
        let mut contents = self.contents();
        contents.reseal(&self.keys(), &keys)?;

        self.commit(Store::build(self.home, keys.into(), contents)?)?;
        Ok(Done::saying(
            "the passphrase is changed; copies of the old vault still open with the old one",
        ))
    }

    /// Starts a change to the policy and its files.
    pub(super) fn draft(&self) -> Draft<'static> {
        Draft::new(self.home, self.applied.files())
    }

    /// Returns the warnings about the roles that it changes.
    pub(super) fn commit_draft(&self, draft: Draft) -> Result<Vec<String>, Failure> {
        self.commit_with_files(self.contents(), draft)
    }

    /// The same, and in the same step `host` gets a credential.
    pub(super) fn commit_draft_and_login(
        &self,
        draft: Draft,
        host: &str,
        login: Login,
    ) -> Result<Vec<String>, Failure> {
        let mut contents = self.contents();
        contents.logins.insert(host.to_lowercase(), login);
        self.commit_with_files(contents, draft)
    }

    fn commit_with_files(
        &self,
        mut contents: Contents,
        draft: Draft,
    ) -> Result<Vec<String>, Failure> {
        contents.files = draft.files;
        let next = self.build(contents)?;
        let warnings = self.check_changed_roles(&next)?;

        if let Err(failure) = self.write_then_commit(&draft.on_disk, next) {
            for file in &draft.on_disk {
                let _ = write_or_remove(&file.path, file.before.as_deref());
            }
            return Err(failure);
        }
        Ok(warnings)
    }

    /// Files first: a crash then leaves an edit that is not applied yet, never an applied one that
    /// `apply` would undo.
    fn write_then_commit(&self, files: &[FileChange], next: Store) -> Result<(), Failure> {
        for file in files {
            write_or_remove(&file.path, file.after.as_deref())?;
        }
        self.commit(next)
    }

    /// For a change that touches no file of the policy.
    pub(super) fn commit_contents(&self, contents: Contents) -> Result<(), Failure> {
        self.commit(self.build(contents)?)
    }

    /// Checks changed contents, and shows what they would make live.
    pub(super) fn build(&self, contents: Contents) -> Result<Store, Failure> {
        Store::build(self.home, self.keys(), contents)
    }

    /// Runs `policy check` on each role that `next` changes. Its warnings are returned, and its
    /// errors stop the change.
    pub(super) fn check_changed_roles(&self, next: &Store) -> Result<Vec<String>, Failure> {
        let store = self.store();
        let mut warnings = Vec::new();

        for (name, role) in &next.policy.roles {
            if store.contents.files.roles.get(name) == next.contents.files.roles.get(name) {
                continue;
            }

            let report = check(role);
            if !report.errors.is_empty() {
                let errors = report.errors.join("\n");
                let message = format!(
                    "role {name} fails its own examples, so nothing was changed:\n{errors}"
                );
                return Err(message.into());
            }
            for warning in &report.warnings {
                warnings.push(format!("warning: role {name}: {warning}"));
            }
        }
        Ok(warnings)
    }

    /// Makes `next` live, once it is on disk.
    pub(super) fn commit(&self, mut next: Store) -> Result<(), Failure> {
        next.contents.audit = self.recorder.head();
        self.save(&next)?;
        self.install(next);
        Ok(())
    }

    fn save(&self, store: &Store) -> io::Result<()> {
        vault::save(&self.home.vault(), &store.keys, &store.contents)
    }

    /// Nothing here waits, so no call sees the new policy beside a link or grant from the old.
    fn install(&self, next: Store) {
        self.custodian.replace(next);

        self.links.forget_outdated();
        self.granter.retain(|host| self.keeps_its_grants(host));
        self.asker.announce();
        self.jobs.revoke(|job| {
            for host in &job.hosts {
                self.applied.still_allowed(&job.profile, host)?;
            }
            Ok(())
        });
    }

    /// A grant is for a template as it was, on the host as it was.
    fn keeps_its_grants(&self, host: &Host) -> bool {
        if self.applied.is_halted() {
            return false;
        }

        let policy = self.policy();
        let Ok(now) = policy.host(&host.name) else {
            return false;
        };
        now.target == host.target && now.role.digest() == host.role.digest()
    }

    pub(super) fn policy(&self) -> Rc<Policy> {
        self.applied.policy()
    }

    /// It must be let go before an `await` or a commit.
    pub(super) fn store(&self) -> Ref<'_, Store> {
        self.custodian.store()
    }

    /// A copy to change.
    pub(super) fn contents(&self) -> Contents {
        self.store().contents.clone()
    }

    pub(super) fn keys(&self) -> Rc<Keys> {
        self.store().keys.clone()
    }

    /// Whether the passphrase is the one that gave `keys`.
    pub(super) fn still_has(&self, keys: &Rc<Keys>) -> bool {
        Rc::ptr_eq(keys, &self.store().keys)
    }
}

fn write_or_remove(path: &Path, text: Option<&str>) -> io::Result<()> {
    match text {
        Some(text) => atomic::write(path, text.as_bytes(), 0o644),
        None => fs::remove_file(path),
    }
}
