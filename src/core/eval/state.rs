//! What a shell would keep between the commands of a line.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::core::line::{Refusal, Segment, Word};
use crate::core::policy::resolve::Resolution;
use crate::core::policy::server::Server;
use crate::core::policy::{Arg, Bounds, Class, GlobBudget, Permit, Step};

const MAX_NOTICES: usize = 12;
const MAX_NOTICE_BYTES: usize = 2000;

/// `F` is the backend's form of a folder.
pub struct State<'a, F> {
    pub permit: &'a Permit,
    pub folder: F,
    /// The current folder by the name that it was reached under, as `pwd` prints it.
    pub folder_name: PathBuf,
    pub status: u8,
    pub notices: Notices,
    /// The paths that the operator approved, if they were asked.
    pub(super) shown: Option<Resolution>,
    /// The highest class of a program that has been started.
    pub(super) started: Cell<Option<Class>>,
    glob_budget: GlobBudget,
}

/// What the caller is told beside the output. A command can provoke any number, so few are kept.
#[derive(Default)]
pub struct Notices(RefCell<Vec<String>>);

impl<'a, F: AsRef<Path>> State<'a, F> {
    pub(super) fn new(permit: &'a Permit, folder: F, folder_name: PathBuf) -> Self {
        State {
            permit,
            folder,
            folder_name,
            status: 0,
            notices: Notices::default(),
            shown: None,
            started: Cell::new(None),
            glob_budget: GlobBudget::default(),
        }
    }

    /// A word that is no path.
    pub fn text_of(&self, word: &Word) -> String {
        text_of(word, self.status)
    }

    /// The paths that an argument names. None of them has been judged yet.
    pub async fn paths_of(
        &self,
        arg: &Arg,
        bounds: &Bounds<'_>,
        server: &impl Server,
    ) -> Result<Vec<OsString>, Refusal> {
        let expansion = bounds
            .expand(server, self.folder.as_ref(), arg, &self.glob_budget)
            .await?;
        for notice in expansion.notices {
            self.notices.add(notice);
        }
        Ok(expansion.paths)
    }

    /// Fails if the operator was shown this command's paths, and `real` was not among them.
    pub fn check_shown(&self, step: &Step, real: &Path) -> Result<(), Refusal> {
        match &self.shown {
            Some(shown) => shown.check_shown(self.permit, step, &self.folder_name, real),
            None => Ok(()),
        }
    }

    /// From now on, a line that stops cannot say that nothing ran.
    pub fn note_started(&self, step: &Step) {
        self.started.set(self.started.get().max(Some(step.class())));
    }
}

/// A word with its values filled in. Its `~` and its wildcards stay, since only a path has those.
pub fn text_of(word: &Word, status: u8) -> String {
    let mut text = String::new();
    for segment in word.segments() {
        match segment {
            Segment::Home => text.push('~'),
            Segment::Bare(part) | Segment::Quoted(part) => text += part,
            Segment::Status => text += &status.to_string(),
        }
    }
    text
}

impl Notices {
    pub fn add(&self, mut notice: String) {
        while notice.len() > MAX_NOTICE_BYTES {
            notice.pop();
        }

        let mut notices = self.0.borrow_mut();
        if notices.contains(&notice) {
            return;
        }
        if notices.len() < MAX_NOTICES {
            notices.push(notice);
        } else if notices.len() == MAX_NOTICES {
            notices.push("more was withheld than is listed here".into());
        }
    }

    pub(super) fn into_list(self) -> Vec<String> {
        self.0.into_inner()
    }
}
