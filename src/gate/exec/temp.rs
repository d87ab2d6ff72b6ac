//! A command's private temporary folder, and the folders in which a program keeps its cache.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, DirEntry, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::core::wire::CallId;
use crate::gate::paths::readable_entries;
use crate::os::{self, Account};

const PLACES: [&str; 2] = ["/tmp", "/dev/shm"];
/// Even an empty file counts for this, or a command could make any number.
const SMALLEST_FILE: u64 = 4096;

/// Removed, with all that it holds, on drop.
pub struct TempDir {
    pub path: PathBuf,
    owner: Account,
}

impl TempDir {
    /// None if there is no room anywhere. Most commands need none, and a full disk is when they
    /// are wanted most.
    pub fn create(owner: &Account) -> Option<TempDir> {
        let name = format!("corvid-gate.{}", CallId::random());

        for place in PLACES {
            let path = Path::new(place).join(&name);
            if create_private(&path).is_ok() {
                let path = path.canonicalize().unwrap_or(path);
                return Some(TempDir {
                    path,
                    owner: owner.clone(),
                });
            }
        }
        None
    }

    /// The space that it takes. `sizes` has, by inode, the open files that may have no name any
    /// more. What cannot be measured is taken to be too much.
    pub fn size(&self, mut sizes: HashMap<u64, u64>) -> u64 {
        match self.measure(&mut sizes) {
            Ok(()) => sizes.values().sum(),
            Err(_) => u64::MAX,
        }
    }

    fn measure(&self, sizes: &mut HashMap<u64, u64>) -> io::Result<()> {
        let mut folders = vec![self.path.clone()];

        while let Some(folder) = folders.pop() {
            let Some(entries) = unless_removed(os::read_dir(folder))? else {
                continue;
            };
            for entry in entries {
                let Some(entry) = unless_removed(entry)? else {
                    continue;
                };
                let Some(found) = unless_removed(entry.metadata())? else {
                    continue;
                };

                sizes.insert(found.ino(), (found.blocks() * 512).max(SMALLEST_FILE));
                if found.is_dir() {
                    folders.push(entry.path());
                }
            }
        }
        Ok(())
    }

    fn remove(&self) {
        while let Err(error) = fs::remove_dir(&self.path) {
            if error.kind() != io::ErrorKind::DirectoryNotEmpty || self.flatten().is_err() {
                return;
            }
        }
    }

    /// Removes one level: files go, and each folder's entries move up to the top. However deep the
    /// command nested its folders, this needs no recursion and no long path.
    fn flatten(&self) -> io::Result<()> {
        make_enterable(&self.path)?;

        for entry in all_entries(&self.path)? {
            if entry.file_type()?.is_dir() {
                self.move_entries_up(&entry.path())?;
                fs::remove_dir(entry.path())?;
            } else {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    fn move_entries_up(&self, folder: &Path) -> io::Result<()> {
        make_enterable(folder)?;

        for entry in all_entries(folder)? {
            if entry.file_type()?.is_dir() {
                make_enterable(&entry.path())?;
            }
            fs::rename(entry.path(), self.path.join(CallId::random().to_string()))?;
        }
        Ok(())
    }
}

impl Drop for TempDir {
    /// The command chose what is in it, so root's rights must not be used on that for it.
    fn drop(&mut self) {
        self.owner.with_its_rights(|| self.remove());
    }
}

/// The folders, named `PREFIX` + account + `-` + anything, in which a program keeps its own cache
/// and log. One is made if there is none.
pub fn caches(prefix: &str, owner: &Account) -> Vec<PathBuf> {
    let start = format!("{prefix}{}-", owner.name);
    let folder = Path::new(prefix).parent().unwrap_or(Path::new("/"));

    // Anyone can make a folder or a link of such a name.
    let mut caches = Vec::new();
    for entry in readable_entries(folder) {
        let is_own = entry
            .metadata()
            .is_ok_and(|found| found.is_dir() && found.uid() == owner.uid);
        if is_own && entry.path().to_string_lossy().starts_with(&start) {
            caches.push(entry.path());
        }
    }

    if caches.is_empty() {
        let new = PathBuf::from(format!("{start}{}", CallId::random()));
        if create_private(&new).is_ok() {
            caches.push(new);
        }
    }
    caches
}

fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(folder)
}

/// The command may have left folders that even their owner cannot enter.
fn make_enterable(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))
}

fn all_entries(folder: &Path) -> io::Result<Vec<DirEntry>> {
    fs::read_dir(folder)?.collect()
}

/// The command is running, and removes files as it likes.
fn unless_removed<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
