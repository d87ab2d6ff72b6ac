//! A command whose sandbox is built, and the seccomp filter that goes with it.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::hiding::Screen;
use super::reach::Reach;
use super::sandbox::Sandbox;
use super::scope::Scope;
use crate::core::policy::{Class, Confine, Run, Spared, system_folders};
use crate::gate::landlock::Landlock;
use crate::os::{self, Account, Watched};

pub struct Confined<'a> {
    pub scope: Scope<'a>,
    pub run: &'a Run,
    pub account: &'a Account,
    pub sandbox: Sandbox,
    pub reach: Reach,
    /// It is git, reading a repository whose settings may name programs.
    pub reads_repository: bool,
    pub(super) screen: Screen<'a>,
    /// The resolved folders that it may write, its temporary one among them.
    pub(super) writable: Vec<PathBuf>,
    /// By the clock that stamps files.
    pub(super) confined_at: SystemTime,
}

impl Confined<'_> {
    /// The confinement that it really gets, for its caller and the log.
    pub fn describe(&self) -> String {
        match (self.run.template.confine, self.sandbox.landlock()) {
            (Confine::None, _) => "none".into(),
            (_, Landlock::Absent) => "seccomp".into(),
            (_, Landlock::Abi(abi)) => format!("landlock-abi-{abi}+seccomp"),
        }
    }

    /// None if its template does without.
    pub fn seccomp_filter(&self) -> Option<os::Seccomp> {
        if self.run.template.confine == Confine::None {
            return None;
        }
        Some(os::Seccomp {
            reads: self.watched_reads(),
            free_forks: !self.is_read() || self.run.needs.starts_programs(),
            writer: !self.is_read(),
        })
    }

    /// Which of its opens for reading the gate must see.
    fn watched_reads(&self) -> Watched {
        let template = &self.run.template;
        let guard = &self.reach.guard;
        let is_granted = |real: &Path| self.is_under_whole_grant(real);

        let is_a_packs_walk = self.is_a_packs_read() && self.run.inner.is_empty();
        if is_a_packs_walk && guard.may_watch_by_folder(is_granted) {
            return Watched::InMarkedFolders;
        }
        if guard.must_watch(is_granted) {
            return Watched::All;
        }

        // From here on the gate has no file to give or to close. It watches to explain what
        // Landlock denies, and to hold a writer to `deny`.
        if !self.sandbox.landlock().is_present() {
            return Watched::None;
        }
        if template.takes_script() || template.is_raw_writer() || self.run.copies_a_tree() {
            return Watched::All;
        }
        if self.reach.walks {
            return Watched::None;
        }

        // A daemon's client reads settings that differ from server to server, so its failures need
        // explaining.
        if template.is_of_pack() && !self.run.needs.connects() {
            Watched::AllButLoading
        } else {
            Watched::All
        }
    }

    /// Whether Landlock would let it read this file, though the file has no rule of its own.
    fn is_under_whole_grant(&self, real: &Path) -> bool {
        !self.sandbox.landlock().is_present()
            || system_folders().any(|folder| real.starts_with(folder))
            || self
                .run
                .needs
                .read
                .iter()
                .any(|need| real.starts_with(need))
    }

    pub(super) fn is_read(&self) -> bool {
        self.run.template.class == Class::Read
    }

    /// It is a reading program whose ways are known, and runs none of the caller's code.
    pub(super) fn is_a_packs_read(&self) -> bool {
        let template = &self.run.template;
        template.is_of_pack() && self.is_read() && !template.takes_script()
    }

    pub(super) fn may_write(&self, real: &Path) -> bool {
        self.writable.iter().any(|root| real.starts_with(root))
    }

    pub(super) fn spared(&self) -> &Spared {
        &self.run.template.spared
    }
}
