//! A command's private temporary folder.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::sys::Account;
use crate::wire::CallId;

/// Removed, with all that it holds, on drop.
pub struct TempDir {
    pub path: PathBuf,
    owner: Account,
}

impl TempDir {
    /// None if there is no room anywhere. Most commands need none, and a full disk is when they are wanted most.
    pub fn create(owner: &Account) -> Option<TempDir> {
        let name = format!("corvid-gate.{}", CallId::random());
        let mut places = ["/tmp", "/dev/shm"].into_iter().map(|folder| Path::new(folder).join(&name));
        let path = places.find(|path| DirBuilder::new().mode(0o700).create(path).is_ok())?;
        Some(TempDir { path: path.canonicalize().unwrap_or(path), owner: owner.clone() })
    }

    /// The space that it takes, together with `open` files that may have no name any more.
    pub fn size(&self, mut open: HashMap<u64, u64>) -> u64 {
        self.visit(|_, found| open.extend([(found.ino(), (found.blocks() * 512).max(4096))]));
        open.values().sum()
    }

    fn visit(&self, mut each: impl FnMut(&Path, &fs::Metadata)) {
        let mut folders = vec![self.path.clone()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let Ok(found) = entry.metadata() else { continue };
                each(&entry.path(), &found);
                folders.extend(found.is_dir().then(|| entry.path()));
            }
        }
    }
}

impl Drop for TempDir {
    fn drop(&mut self) {
        self.owner.act(|| {
            if fs::remove_dir(&self.path).is_err() {
                // The command may have left folders that even their owner cannot enter.
                let open = |path: &Path| drop(fs::set_permissions(path, Permissions::from_mode(0o700)));
                open(&self.path);
                self.visit(|path, found| found.is_dir().then_some(path).into_iter().for_each(open));
                let _ = fs::remove_dir_all(&self.path);
            }
        });
    }
}
