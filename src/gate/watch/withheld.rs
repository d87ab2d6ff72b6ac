//! What a command asked for and did not get, and the notice that says so.

use std::path::Path;

use libc::EACCES;

use super::Watch;
use crate::core::policy::{Class, Needs, Template, in_home};
use crate::gate::script::Shell;
use crate::os::Reply;

/// Programs try these in passing, and are none the worse without them.
const INCIDENTAL: [&str; 4] = [
    "/dev/tty",
    "/dev/log",
    "/run/systemd/journal",
    "/run/systemd/userdb",
];
const MAX_WITHHELD: usize = 32;

#[derive(PartialEq)]
pub(super) struct Withheld {
    what: String,
    remedy: Remedy,
    weight: Weight,
}

/// What would grant it.
#[derive(PartialEq)]
pub(super) enum Remedy {
    Need(String),
    Setting(&'static str),
    Nothing,
}

/// When it is worth a notice.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Weight {
    Always,
    /// Programs probe for it, and do without.
    IfItFails,
}

impl Remedy {
    pub const UNCONFINED: Remedy = Remedy::Setting("confine = \"none\", which a read cannot have");

    pub fn need(name: &str) -> Remedy {
        Remedy::Need(name.into())
    }

    fn worded_for(&self, template: &Template) -> String {
        let name = &template.name;
        match self {
            Remedy::Need(need)
                if template.class == Class::Read
                    && Needs::only(need).is_ok_and(|needs| needs.changes_things()) =>
            {
                format!(
                    "; granted by a template of the role's own, with class = \"write\" and needs = [{need:?}]"
                )
            }
            Remedy::Need(need) if !template.is_of_pack() => {
                format!("; granted by needs = [{need:?}]")
            }
            Remedy::Need(need) if Needs::only(need).is_ok_and(|needs| !needs.changes_things()) => {
                format!("; granted by needs.{name:?} = [{need:?}] in the role")
            }
            Remedy::Need(need) => {
                format!("; granted by a template of the role's own, with needs = [{need:?}]")
            }
            Remedy::Setting(setting) => format!("; granted by {setting}"),
            Remedy::Nothing => String::new(),
        }
    }
}

impl Watch<'_> {
    pub(super) fn deny(&mut self, what: &str, remedy: Remedy, errno: i32) -> Reply {
        self.note(what.into(), remedy, Weight::Always, errno)
    }

    pub(super) fn probe(&mut self, what: &str, remedy: Remedy, errno: i32) -> Reply {
        self.note(what.into(), remedy, Weight::IfItFails, errno)
    }

    /// `kind` is the need's, such as `read`.
    pub(super) fn deny_path(
        &mut self,
        doing: &str,
        kind: &str,
        path: &Path,
        weight: Weight,
    ) -> Reply {
        let is_probe = self
            .command
            .run
            .needs
            .probes
            .iter()
            .any(|probe| path.starts_with(in_home(&self.login.home, probe)));
        if is_probe
            || INCIDENTAL
                .iter()
                .any(|incidental| path.starts_with(incidental))
        {
            return Reply::Fail(EACCES);
        }
        // A file that is not there yet can be made only by a grant on its folder.
        let granted = path
            .ancestors()
            .find(|place| place.exists())
            .unwrap_or(path);
        let need = Remedy::Need(format!("{kind}:{}", granted.display()));
        self.note(format!("{doing} {}", path.display()), need, weight, EACCES)
    }

    /// The packs' reading programs are known to try things that they then do without.
    pub(super) fn weight_of_a_try(&self) -> Weight {
        let template = &self.command.run.template;
        if template.is_of_pack() && template.class == Class::Read && !template.takes_script() {
            Weight::IfItFails
        } else {
            Weight::Always
        }
    }

    pub(super) fn note(
        &mut self,
        what: String,
        remedy: Remedy,
        weight: Weight,
        errno: i32,
    ) -> Reply {
        let withheld = Withheld {
            what,
            remedy,
            weight,
        };
        if self.withheld.len() < MAX_WITHHELD && !self.withheld.contains(&withheld) {
            self.withheld.push(withheld);
        }
        Reply::Fail(errno)
    }

    pub fn report(self, shell: &Shell, failed: bool, hid_errors: bool) {
        for notice in crate::gate::unseen::notices(&self.command, hid_errors) {
            shell.notice(notice);
        }

        let run = self.command.run;
        for Withheld {
            what,
            remedy,
            weight,
        } in &self.withheld
        {
            if *weight == Weight::Always || failed {
                let remedy = remedy.worded_for(&run.template);
                shell.notice(format!(
                    "withheld from {}: {what} (template {}{remedy})",
                    run.typed, run.template.name
                ));
            }
        }
    }
}
