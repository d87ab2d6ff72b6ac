//! Whether a put may write at a place. A probe asks only this.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, eaccess};

use super::stopped::Stopped;
use crate::core::line::Refusal;
use crate::core::policy::file::FileOp;
use crate::gate::trust::Controls;
use crate::os::{self, Account, Draft, Links, attributes, fd_path};

pub struct Destinations<'a> {
    pub op: &'a FileOp,
    pub account: &'a Account,
    pub controls: &'a Controls,
    pub write_roots: &'a [PathBuf],
}

pub struct Destination {
    pub folder: File,
    /// Through the folder's descriptor, so that it cannot be led elsewhere.
    pub path: PathBuf,
    /// What is there now, opened only to refer to it.
    pub present: Option<File>,
}

impl Destinations<'_> {
    /// Fails where a put would. `real` has been judged.
    pub fn examine(&self, real: &Path) -> Result<Destination, Stopped> {
        let op = self.op;

        // A link on the way to a root may have changed since the role was read.
        self.controls
            .check_writable(self.write_roots)
            .map_err(|reason| Refusal::new(&op.path, reason))?;

        let (Some(parent), Some(name)) = (real.parent(), real.file_name()) else {
            return Err(io::Error::from(io::ErrorKind::IsADirectory).into());
        };
        let folder = self.open_folder(parent, real)?;
        let path = fd_path(&folder).join(name);

        let present = open_present(&path)?;
        op.check_destination(present.as_ref().map(|(_, found)| found.is_file()))?;
        if eaccess(&fd_path(&folder), AccessFlags::W_OK) == Err(nix::Error::EACCES) {
            return Err(op.folder_is_closed(&self.account.name, real).into());
        }
        if let Some((file, found)) = &present {
            self.check_replaceable(&folder, file, found)?;
        }

        let present = present.map(|(file, _)| file);
        Ok(Destination {
            folder,
            path,
            present,
        })
    }

    fn open_folder(&self, parent: &Path, real: &Path) -> Result<File, Stopped> {
        let folder = match os::open_path(None, parent, Links::Follow) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(self.op.folder_is_missing(real).into());
            }
            folder => folder?,
        };

        if os::real_path(&folder)? != parent {
            let reason = "a link on the way to it changed after it was checked";
            return Err(Refusal::new(&self.op.path, reason).into());
        }
        Ok(folder)
    }

    fn check_replaceable(
        &self,
        folder: &File,
        file: &File,
        found: &Metadata,
    ) -> Result<(), Refusal> {
        let op = self.op;
        let path = fd_path(file);

        // The new content would run with those rights.
        if attributes::confers_rights(&path, found) {
            return Err(op.confers_rights());
        }
        // Another of its names may be outside the roots, and would not follow a replacement.
        if found.nlink() > 1 {
            return Err(op.has_other_names());
        }

        let is_owner = self.account.uid == 0 || self.account.uid == found.uid();
        let changes_mode = op.mode().is_some_and(|mode| mode != found.mode() & 0o777);
        if changes_mode && !is_owner {
            return Err(op.mode_is_anothers(&self.account.name));
        }

        let can_write_in_place = eaccess(&path, AccessFlags::W_OK).is_ok();
        if !can_write_in_place && try_copying_attributes(&path, folder).is_err() {
            return Err(op.cannot_be_kept(&self.account.name));
        }
        Ok(())
    }
}

fn open_present(path: &Path) -> io::Result<Option<(File, Metadata)>> {
    let file = match os::open_path(None, path, Links::Keep) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let found = file.metadata()?;
    Ok(Some((file, found)))
}

/// Whether a new file in `folder` could have the owner, mode and ACL of `old`.
fn try_copying_attributes(old: &Path, folder: &File) -> io::Result<()> {
    let trial = Draft::create(&fd_path(folder))?;
    attributes::copy(old, &trial.file)
}
