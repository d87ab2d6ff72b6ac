//! One change to the machine, and how to take it back.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::{files, programs};
use crate::core::line::quote_all;
use crate::os::{Account, atomic};

/// The mode of a file that only root and one group may read.
pub const FOR_GROUP: u32 = 0o640;

pub enum Step {
    Run {
        words: Vec<String>,
        undo: Option<Vec<String>>,
    },
    File(Box<FileChange>),
}

pub struct FileChange {
    path: PathBuf,
    /// None stands for no file.
    before: Option<Content>,
    after: Option<Content>,
    /// The folders on its way that are not there yet, deepest first.
    new_folders: Vec<PathBuf>,
    rights: Rights,
}

#[derive(PartialEq)]
pub struct Content {
    pub bytes: Vec<u8>,
    pub mode: u32,
    /// The number or the name of a group that may read what others may not.
    pub group: Option<String>,
}

/// Whose rights a file is read and changed with.
pub enum Rights {
    Invoker,
    /// For a file that this account controls: a link that it plants leads root nowhere that the
    /// account could not go itself.
    Of(Account),
}

impl Step {
    pub fn make(&self) -> Result<(), String> {
        match self {
            Step::Run { words, .. } => programs::run(words),
            Step::File(change) => change.put(change.after.as_ref()),
        }
    }

    pub fn undo(&self) -> Result<(), String> {
        match self {
            Step::Run { undo: None, .. } => Ok(()),
            Step::Run {
                undo: Some(words), ..
            } => programs::run(words),
            Step::File(change) => change.undo(),
        }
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

impl FileChange {
    pub fn new(
        path: &Path,
        before: Option<Content>,
        after: Option<Content>,
        rights: Rights,
    ) -> FileChange {
        let new_folders = rights.apply_to(|| missing_folders(path));
        FileChange {
            path: path.into(),
            before,
            after,
            new_folders,
            rights,
        }
    }

    fn undo(&self) -> Result<(), String> {
        let restored = self.put(self.before.as_ref());
        for folder in &self.new_folders {
            // One that still holds another step's file goes with that step.
            let _ = self.rights.apply_to(|| fs::remove_dir(folder));
        }
        restored
    }

    fn put(&self, content: Option<&Content>) -> Result<(), String> {
        let path = &self.path;
        let failed = |error: io::Error| format!("{}: {error}", path.display());

        let Some(content) = content else {
            return self
                .rights
                .apply_to(|| fs::remove_file(path))
                .map_err(failed);
        };
        self.rights
            .apply_to(|| content.write(path))
            .map_err(failed)?;

        // chgrp runs with the invoker's rights, so it is never aimed at an account's own path.
        if let Rights::Invoker = self.rights
            && let Some(group) = &content.group
        {
            programs::run(&["chgrp", "--", group, &path.to_string_lossy()])?;
        }
        Ok(())
    }
}

fn missing_folders(path: &Path) -> Vec<PathBuf> {
    let folders = path.ancestors().skip(1);
    folders
        .take_while(|folder| !folder.exists())
        .map(PathBuf::from)
        .collect()
}

impl Content {
    /// What is there now, if anything.
    pub fn at(path: &Path, rights: &Rights) -> Result<Option<Content>, String> {
        files::unless_missing(path, rights.apply_to(|| Content::read(path)))
    }

    fn read(path: &Path) -> io::Result<Content> {
        let found = fs::metadata(path)?;
        let mode = found.mode() & 0o777;
        let group = (mode == FOR_GROUP).then(|| found.gid().to_string());
        Ok(Content {
            bytes: fs::read(path)?,
            mode,
            group,
        })
    }

    fn write(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;

        // The new file takes the old one's mode, and may not be open to more readers even for a
        // moment.
        if let Ok(old) = fs::metadata(path)
            && old.mode() & 0o777 & !self.mode != 0
        {
            fs::set_permissions(path, Permissions::from_mode(old.mode() & self.mode))?;
        }

        atomic::write(path, &self.bytes, self.mode)?;
        fs::set_permissions(path, Permissions::from_mode(self.mode))
    }
}

impl Rights {
    fn apply_to<T>(&self, work: impl FnOnce() -> T) -> T {
        match self {
            Rights::Invoker => work(),
            Rights::Of(account) => account.with_its_rights(work),
        }
    }
}
