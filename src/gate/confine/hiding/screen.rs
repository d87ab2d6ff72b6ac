//! Whether a read gets a file whole, as a view, or not at all.

use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::archives::Search;
use super::content::{self, HEAD};
use super::verdict::{Archives, Closed, Verdict};
use crate::core::policy::{Deny, Sight, Spared};
use crate::core::secrets::Syntax;
use crate::core::secrets::archive::Packing;
use crate::gate::paths::open_if_regular;
use crate::gate::stop::{Deadline, check_in_time};
use crate::os::{self, Links};

/// A copy with one of these endings is an archive, which is searched when it is read.
#[rustfmt::skip]
const ENDINGS_OF_SEARCHED: &[&str] = &[
    "tar",
    "tgz",
    "zip",
];

#[derive(Clone, Copy)]
pub struct Screen<'a> {
    pub deny: &'a Deny,
    pub sight: Sight,
    pub archives: Archives,
    pub deadline: Option<Deadline<'a>>,
}

/// A file that is reached through a link has a view by either name.
pub fn syntax_of(deny: &Deny, real: &Path, link: &Path) -> Option<Syntax> {
    let own = deny.syntax_of(real);
    if link == real {
        return own;
    }

    match deny.syntax_of(link) {
        Some(Syntax::Environment) => Some(Syntax::Environment),
        by_link => own.or(by_link),
    }
}

/// Whether a file in this syntax would have as much hidden under the name `path`.
pub fn keeps_its_view(deny: &Deny, path: &Path, syntax: Syntax) -> bool {
    deny.syntax_of(path)
        .is_some_and(|new| new == syntax || new == Syntax::Environment)
}

impl Screen<'_> {
    /// For telling whether a file that a writer will get whole has secret values.
    pub fn for_writer(self) -> Self {
        Screen {
            sight: Sight::Views,
            archives: Archives::Passed,
            ..self
        }
    }

    pub fn check_in_time(&self) -> io::Result<()> {
        check_in_time(self.deadline)
    }

    /// Whether a file with secret values in this syntax would keep them from a read at `path`.
    pub fn keeps_hidden(&self, path: &Path, syntax: Syntax) -> bool {
        keeps_its_view(self.deny, path, syntax)
            || is_named_as_searched(path)
            || self.deny.covering(path, &Spared::NOTHING).is_some()
    }

    /// Reading the kernel's own files can block, or take data from another reader.
    pub fn examines(&self, real: &Path, syntax: Option<Syntax>) -> bool {
        let path = real.as_os_str().as_encoded_bytes();
        let is_of_kernel = path.starts_with(b"/proc/") || path.starts_with(b"/sys/");
        self.sight != Sight::RealValues && (!is_of_kernel || syntax == Some(Syntax::Arguments))
    }

    /// `file` is a regular file, open for reading. Its position is left at its start.
    pub fn examine(&self, file: &File, real: &Path, syntax: Option<Syntax>) -> io::Result<Verdict> {
        if !self.examines(real, syntax) {
            return Ok(Verdict::Whole);
        }

        let mut head = vec![0; HEAD];
        let count = file.read_at(&mut head, 0)?;
        head.truncate(count);

        let syntax = syntax.or_else(|| Syntax::of_script(real, &head));
        if self.is_compiled_from_secrets(real) {
            return Ok(Verdict::Closed(Closed::NoView("compiled from settings")));
        }

        match self.judge(file, head, real, syntax)? {
            Verdict::View(_) if self.sight == Sight::ExactOrNothing => {
                Ok(Verdict::Closed(Closed::NotExact))
            }
            verdict => Ok(verdict),
        }
    }

    /// Examines the file at a path that the gate itself worked out.
    pub fn examine_at(&self, path: &Path, links: Links, syntax: Syntax) -> io::Result<Verdict> {
        match open_if_regular(&os::open_path(None, path, links)?)? {
            Some(file) => self.examine(&file, path, Some(syntax)),
            None => Ok(Verdict::Whole),
        }
    }

    fn judge(
        &self,
        mut file: &File,
        head: Vec<u8>,
        real: &Path,
        syntax: Option<Syntax>,
    ) -> io::Result<Verdict> {
        let is_searchable = !matches!(Packing::of(&head), Some(Packing::Unreadable) | None);
        let is_head_enough = head.len() < HEAD || syntax.is_none();
        if !is_searchable && is_head_enough {
            return content::judge(head, &mut io::empty(), real, syntax, self.archives);
        }

        let verdict = if is_searchable {
            let search = Search {
                deny: self.deny,
                archives: self.archives,
                path: real,
                syntax,
            };
            search.run(file, self.deadline)?
        } else {
            content::judge(Vec::new(), &mut file, real, syntax, self.archives)?
        };
        file.rewind()?;
        Ok(verdict)
    }

    /// Python keeps the strings of `settings.py` in `__pycache__/settings.cpython-313.pyc`.
    fn is_compiled_from_secrets(&self, real: &Path) -> bool {
        let Some(source) = python_source_of(real) else {
            return false;
        };
        let Some(syntax) = self.deny.syntax_of(&source) else {
            return false;
        };

        // A source that cannot be examined might have had any.
        !matches!(
            self.examine_at(&source, Links::Follow, syntax),
            Ok(Verdict::Whole)
        )
    }
}

fn is_named_as_searched(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    let stem = path.file_stem().unwrap_or_default();
    ENDINGS_OF_SEARCHED
        .iter()
        .any(|searched| ending == *searched)
        || stem.as_encoded_bytes().ends_with(b".tar")
}

fn python_source_of(compiled: &Path) -> Option<PathBuf> {
    let name = compiled.file_name()?.to_str()?;
    let (module, _) = name.strip_suffix("pyc")?.split_once('.')?;

    let mut folder = compiled.parent()?;
    if folder.ends_with("__pycache__") {
        folder = folder.parent()?;
    }
    Some(folder.join(format!("{module}.py")))
}
