//! A command's private temporary folder.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::core::wire::CallId;
use crate::os::Account;

/// Removed, with all that it holds, on drop.
pub struct TempDir {
    pub path: PathBuf,
    owner: Account,
}

impl TempDir {
    /// None if there is no room anywhere. Most commands need none, and a full disk is when they are wanted most.
    pub fn create(owner: &Account) -> Option<TempDir> {
        let name = format!("corvid-gate.{}", CallId::random());
        let mut places = ["/tmp", "/dev/shm"]
            .into_iter()
            .map(|folder| Path::new(folder).join(&name));
        let path = places.find(|path| DirBuilder::new().mode(0o700).create(path).is_ok())?;
        Some(TempDir {
            path: path.canonicalize().unwrap_or(path),
            owner: owner.clone(),
        })
    }

    /// The space that it takes, together with `open` files that may have no name any more. What cannot be measured is
    /// taken to be too much.
    pub fn size(&self, mut open: HashMap<u64, u64>) -> u64 {
        let mut folders = vec![self.path.clone()];
        while let Some(folder) = folders.pop() {
            let mut add = |entry: io::Result<fs::DirEntry>| {
                let (path, found) =
                    entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
                open.insert(found.ino(), (found.blocks() * 512).max(4096));
                folders.extend(found.is_dir().then_some(path));
                Ok(())
            };
            let is_hidden = |result: io::Result<()>| {
                result.is_err_and(|error| error.kind() != io::ErrorKind::NotFound)
            };
            if crate::os::read_dir(folder).map_or_else(
                |error| is_hidden(Err(error)),
                |mut entries| entries.any(|entry| is_hidden(add(entry))),
            ) {
                return u64::MAX;
            }
        }
        open.values().sum()
    }

    /// Removes one level: files go, and each folder's entries move up to the top. However deep the command nested its
    /// folders, this needs no recursion and no long path.
    fn flatten(&self) -> io::Result<()> {
        // The command may have left folders that even their owner cannot enter.
        let open = |path: &Path| fs::set_permissions(path, Permissions::from_mode(0o700));
        open(&self.path)?;
        for entry in fs::read_dir(&self.path)?.collect::<io::Result<Vec<_>>>()? {
            if !entry.file_type()?.is_dir() {
                fs::remove_file(entry.path())?;
                continue;
            }
            open(&entry.path())?;
            for inner in fs::read_dir(entry.path())?.collect::<io::Result<Vec<_>>>()? {
                inner
                    .file_type()?
                    .is_dir()
                    .then(|| open(&inner.path()))
                    .transpose()?;
                fs::rename(inner.path(), self.path.join(CallId::random().to_string()))?;
            }
            fs::remove_dir(entry.path())?;
        }
        Ok(())
    }
}

/// The folders, named `PREFIX` + account + `-` + anything, in which a program keeps its own cache and log. One is made
/// if there is none.
pub fn caches(prefix: &str, owner: &Account) -> Vec<PathBuf> {
    let start = format!("{prefix}{}-", owner.name);
    let folder = Path::new(prefix).parent().unwrap_or(Path::new("/"));

    let mut found = Vec::new();
    for entry in crate::os::read_dir(folder).into_iter().flatten().flatten() {
        let is_own = entry
            .metadata()
            .is_ok_and(|found| found.is_dir() && found.uid() == owner.uid);
        if is_own && entry.path().to_string_lossy().starts_with(&start) {
            found.push(entry.path());
        }
    }

    let new = PathBuf::from(format!("{start}{}", CallId::random()));
    if found.is_empty() && DirBuilder::new().mode(0o700).create(&new).is_ok() {
        found.push(new);
    }
    found
}

impl Drop for TempDir {
    fn drop(&mut self) {
        self.owner.with_its_rights(|| {
            while fs::remove_dir(&self.path)
                .is_err_and(|error| error.kind() == io::ErrorKind::DirectoryNotEmpty)
                && self.flatten().is_ok()
            {}
        });
    }
}
