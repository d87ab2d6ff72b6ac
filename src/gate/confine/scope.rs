//! Judging a path, and screening a file, from where a line now stands.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::hiding::{Archives, Screen, Verdict, syntax_of};
use crate::core::eval::State;
use crate::core::line::Refusal;
use crate::core::policy::server::Kind;
use crate::core::policy::{Arg, Bounds, PathUse, Role, Sight, Spared, Step, Usable};
use crate::core::secrets::REDACTED;
use crate::core::wire::Ending;
use crate::gate::kernel::{Examined, Kernel, at_once, for_policy};
use crate::gate::paths::Folder;
use crate::gate::stop::Deadline;

const MAX_VIEWS_NAMED: usize = 5;

/// It looks at files with the rights that this thread has.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub state: &'a State<'a, Folder>,
    pub bounds: &'a Bounds<'a>,
    /// The login account's, even for a command under sudo.
    pub home: &'a Path,
    pub deadline: Deadline<'a>,
    pub viewed: &'a Viewed,
}

/// A path that the role allows.
pub enum Judged {
    Known(Checked),
    /// Such as a loop of links, whose name may be looked at. Nothing is granted for it.
    LeadsNowhereKnown,
}

/// Grants are made on `file`, so that swapping the name afterwards gains nothing.
pub struct Checked {
    /// None if nothing is there, or if the name may be seen but its target not used.
    pub file: Option<File>,
    pub real: PathBuf,
    /// Where its last name is, without following that.
    pub link: PathBuf,
    pub kind: Kind,
}

/// The files that a line has read as views.
#[derive(Default)]
pub struct Viewed(RefCell<BTreeSet<PathBuf>>);

impl<'a> Scope<'a> {
    pub fn cwd(&self) -> &'a File {
        &self.state.folder.file
    }

    pub fn role(&self) -> &'a Arc<Role> {
        self.state.permit.role()
    }

    pub fn notice(&self, notice: String) {
        self.state.notices.add(notice);
    }

    /// The paths that an argument names. None of them has been judged yet.
    pub fn paths_of(&self, arg: &Arg) -> Result<Vec<OsString>, Refusal> {
        at_once(self.state.paths_of(arg, self.bounds, &self.kernel()))
    }

    /// For a path whose content is to be used, so that it must be known where it leads.
    pub fn check(
        &self,
        path: &Path,
        path_use: PathUse,
        spared: &Spared,
    ) -> Result<Checked, Refusal> {
        match self.judge(path, path_use, spared)? {
            Judged::Known(checked) => Ok(checked),
            Judged::LeadsNowhereKnown => Err(self.bounds.outside(&path.to_string_lossy())),
        }
    }

    pub fn judge(
        &self,
        path: &Path,
        path_use: PathUse,
        spared: &Spared,
    ) -> Result<Judged, Refusal> {
        let examined = Examined::at(Some(self.cwd()), path);
        let is_real_known = examined.located.real.is_some();
        let is_link_known = examined.link.is_some();
        let (file, found) = examined.into_found();

        let typed = path.to_string_lossy();
        let usable = at_once(
            self.bounds
                .check(&self.kernel(), &typed, path_use, spared, &found),
        )?;
        if !is_real_known {
            return Ok(Judged::LeadsNowhereKnown);
        }

        Ok(Judged::Known(Checked {
            file: if usable == Usable::Whole { file } else { None },
            link: if is_link_known {
                found.link
            } else {
                found.real.clone()
            },
            real: found.real,
            kind: found.kind,
        }))
    }

    /// Fails if the operator was shown this command's paths, and this was not among them.
    pub fn check_shown(&self, step: &Step, judged: &Judged) -> Result<(), Refusal> {
        match judged {
            Judged::Known(checked) => self.state.check_shown(step, &checked.real),
            Judged::LeadsNowhereKnown => self.state.check_shown(step, &for_policy(None)),
        }
    }

    /// `opened` itself, or its view.
    pub fn whole_or_view(
        &self,
        opened: File,
        checked: &Checked,
        typed: &str,
        sight: Sight,
        archives: Archives,
    ) -> Result<File, Ending> {
        let syntax = syntax_of(&self.bounds.deny, &checked.real, &checked.link);
        let verdict = self
            .screen(sight, archives)
            .examine(&opened, &checked.real, syntax);

        match verdict.map_err(|error| self.cannot_confine(error))? {
            Verdict::Whole => Ok(opened),
            Verdict::View(view) => {
                self.viewed.add(checked.real.clone());
                view.to_file().map_err(|error| self.cannot_confine(error))
            }
            Verdict::Closed(closed) => {
                // An archive is closed if its search was cut short.
                self.deadline.check()?;
                Err(closed.refusal(typed).into())
            }
        }
    }

    pub fn screen(&self, sight: Sight, archives: Archives) -> Screen<'a> {
        Screen {
            deny: &self.bounds.deny,
            sight,
            archives,
            deadline: Some(self.deadline),
        }
    }

    /// If the call should stop, that is what caused the error.
    pub(super) fn cannot_confine(&self, error: io::Error) -> Ending {
        if let Err(ending) = self.deadline.check() {
            return ending;
        }
        Ending::not_started(format!("the gate cannot build the sandbox: {error}"))
    }

    fn kernel(&self) -> Kernel<'a> {
        Kernel {
            home: self.home,
            acting_as: None,
        }
    }
}

impl Viewed {
    pub(super) fn add(&self, real: PathBuf) {
        self.0.borrow_mut().insert(real);
    }

    /// None if there were none.
    pub fn into_notice(self) -> Option<String> {
        let viewed = self.0.into_inner();
        if viewed.is_empty() {
            return None;
        }

        let first = viewed.iter().take(MAX_VIEWS_NAMED);
        let mut names: Vec<_> = first.map(|path| path.display().to_string()).collect();
        if viewed.len() > names.len() {
            names.push(format!("and {} more", viewed.len() - names.len()));
        }

        let names = names.join(", ");
        Some(format!(
            "hidden: secret values were read as {REDACTED} in {names}; a size, checksum, match or \
             difference is of that view"
        ))
    }
}
