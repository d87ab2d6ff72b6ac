//! Changes that are listed before any is made, and that are all taken back if the install cannot finish.

use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use super::Wanted;
use super::programs::output;
use super::proof;
use crate::core::line::quote_all;
use crate::os::{Account, atomic};

#[derive(Default)]
pub struct Plan {
    steps: Vec<Step>,
    pub notes: Vec<String>,
}

enum Step {
    Run {
        words: Vec<String>,
        undo: Vec<String>,
    },
    File(Box<FileChange>),
}

struct FileChange {
    path: PathBuf,
    /// None stands for no file.
    before: Option<Content>,
    after: Option<Content>,
    /// The folders on its way that are not there yet, deepest first.
    new_folders: Vec<PathBuf>,
    /// With an owner, it is changed with that account's rights, which its links cannot abuse.
    owner: Option<Account>,
}

#[derive(PartialEq)]
struct Content {
    bytes: Vec<u8>,
    mode: u32,
    /// The number or the name of a group that may read what others may not.
    group: Option<String>,
}

/// The mode of a file that only root and one group may read.
const FOR_GROUP: u32 = 0o640;

impl Plan {
    pub fn run(&mut self, words: &[&str], undo: &[&str]) {
        let owned = |words: &[&str]| words.iter().map(|word| word.to_string()).collect();
        self.steps.push(Step::Run {
            words: owned(words),
            undo: owned(undo),
        });
    }

    /// True if that changes the file.
    pub fn write(
        &mut self,
        path: &Path,
        bytes: impl Into<Vec<u8>>,
        mode: u32,
    ) -> Result<bool, String> {
        self.change(path, None, |_| {
            Some(Content {
                bytes: bytes.into(),
                mode,
                group: None,
            })
        })
    }

    /// A file that only root and this group may read. A group that an earlier step makes is given by its name.
    pub fn write_for_group(
        &mut self,
        path: &Path,
        bytes: impl Into<Vec<u8>>,
        group: &str,
    ) -> Result<bool, String> {
        self.change(path, None, |_| {
            Some(Content {
                bytes: bytes.into(),
                mode: FOR_GROUP,
                group: Some(group.into()),
            })
        })
    }

    /// A file of our own, which is removed when it has nothing to say.
    pub fn keep(&mut self, path: &Path, text: String, mode: u32) -> Result<bool, String> {
        self.change(path, None, |_| {
            (!text.is_empty()).then(|| Content {
                bytes: text.into(),
                mode,
                group: None,
            })
        })
    }

    /// Someone else's file, which keeps its mode.
    pub fn edit(
        &mut self,
        path: &Path,
        text: String,
        owner: Option<&Account>,
    ) -> Result<bool, String> {
        self.change(path, owner, |before| {
            let mode = before
                .map(|before| before.mode)
                .or((!text.is_empty()).then_some(0o600))?;
            Some(Content {
                bytes: text.into(),
                mode,
                group: before.and_then(|before| before.group.clone()),
            })
        })
    }

    fn change(
        &mut self,
        path: &Path,
        owner: Option<&Account>,
        after: impl FnOnce(Option<&Content>) -> Option<Content>,
    ) -> Result<bool, String> {
        let before = unless_missing(path, as_owner(owner, || Content::of(path)))?;
        let after = after(before.as_ref());
        if before == after {
            return Ok(false);
        }

        let missing = path
            .ancestors()
            .skip(1)
            .take_while(|folder| !folder.exists());
        let new_folders = as_owner(owner, || missing.map(PathBuf::from).collect());
        let change = FileChange {
            path: path.into(),
            before,
            after,
            new_folders,
            owner: owner.cloned(),
        };
        self.steps.push(Step::File(change.into()));
        Ok(true)
    }

    /// Makes the changes, and keeps them only if `finish` succeeds and, where one is awaited, the proof does.
    pub fn carry_out(
        self,
        wanted: &Wanted,
        finish: impl FnOnce() -> Result<(), String>,
    ) -> Result<(), String> {
        if wanted.dry_run {
            return self.describe("would");
        }

        let mut made = 0;
        let attempt = || {
            for step in &self.steps {
                step.make()?;
                made += 1;
            }
            finish()?;
            self.describe("changed:")?;
            if wanted.awaits_proof {
                proof::await_verdict()
            } else {
                Ok(())
            }
        };
        attempt().map_err(|error| format!("{error}\n{}", self.undo(made)))
    }

    /// Takes back the first `made` steps, and says how that went.
    fn undo(&self, made: usize) -> String {
        // The step that failed may have done a part of its work, or none.
        if let Some(failed) = self.steps.get(made) {
            let _ = failed.undo();
        }

        let failures: Vec<_> = self.steps[..made]
            .iter()
            .rev()
            .filter_map(|step| step.undo().err())
            .collect();
        if failures.is_empty() {
            return "everything was put back as it was".into();
        }
        format!(
            "the rest was put back, but this must be mended by hand:\n{}",
            failures.join("\n")
        )
    }

    fn describe(&self, verb: &str) -> Result<(), String> {
        let mut text: String = self
            .steps
            .iter()
            .map(|step| format!("{verb} {step}\n"))
            .collect();
        if self.steps.is_empty() {
            text += "nothing to change\n";
        }
        text.extend(self.notes.iter().map(|note| format!("note: {note}\n")));
        io::stdout()
            .write_all(text.as_bytes())
            .map_err(|error| format!("cannot report the changes: {error}"))
    }
}

impl Step {
    fn make(&self) -> Result<(), String> {
        match self {
            Step::Run { words, .. } => output(words).map(drop),
            Step::File(change) => change.put(change.after.as_ref()),
        }
    }

    fn undo(&self) -> Result<(), String> {
        match self {
            Step::Run { undo, .. } if undo.is_empty() => Ok(()),
            Step::Run { undo, .. } => output(undo).map(drop),
            Step::File(change) => {
                let restored = change.put(change.before.as_ref());
                for folder in &change.new_folders {
                    // One that still holds another step's file goes with that step.
                    let _ = as_owner(change.owner.as_ref(), || fs::remove_dir(folder));
                }
                restored
            }
        }
    }
}

impl FileChange {
    fn put(&self, content: Option<&Content>) -> Result<(), String> {
        let path = &self.path;
        let put = || match content {
            None => fs::remove_file(path),
            Some(Content { bytes, mode, .. }) => {
                fs::create_dir_all(path.parent().unwrap_or(path))?;
                // The new file takes the old one's mode, and neither may be open to more readers even for a moment.
                if let Ok(old) = fs::metadata(path)
                    && old.mode() & 0o777 & !mode != 0
                {
                    fs::set_permissions(path, fs::Permissions::from_mode(old.mode() & mode))?;
                }
                atomic::write(path, bytes, *mode)?;
                fs::set_permissions(path, fs::Permissions::from_mode(*mode))
            }
        };
        as_owner(self.owner.as_ref(), put)
            .map_err(|error| format!("{}: {error}", path.display()))?;

        if self.owner.is_none()
            && let Some(Content {
                group: Some(group), ..
            }) = content
        {
            output(&["chgrp", "--", group, &path.to_string_lossy()])?;
        }
        Ok(())
    }
}

impl Content {
    fn of(path: &Path) -> io::Result<Content> {
        let found = fs::metadata(path)?;
        let mode = found.mode() & 0o777;
        let group = (mode == FOR_GROUP).then(|| found.gid().to_string());
        Ok(Content {
            bytes: fs::read(path)?,
            mode,
            group,
        })
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Step::Run { words, .. } => write!(f, "run {}", quote_all(words)),
            Step::File(change) if change.after.is_none() => {
                write!(f, "remove {}", change.path.display())
            }
            Step::File(change) => write!(f, "write {}", change.path.display()),
        }
    }
}

fn as_owner<T>(owner: Option<&Account>, work: impl FnOnce() -> T) -> T {
    match owner {
        Some(owner) => owner.with_its_rights(work),
        None => work(),
    }
}

pub fn read(path: &Path) -> Result<Option<String>, String> {
    unless_missing(path, fs::read_to_string(path))
}

pub fn unless_missing<T>(path: &Path, read: io::Result<T>) -> Result<Option<T>, String> {
    match read {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read
            .map(Some)
            .map_err(|error| format!("cannot read {}: {error}", path.display())),
    }
}
