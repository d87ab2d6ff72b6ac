//! Writing one file. Its content changes, and nothing else about it.

use std::fs::{File, Metadata, OpenOptions, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use nix::fcntl::{FallocateFlags, fallocate};
use nix::unistd::{AccessFlags, eaccess};
use sha2::{Digest, Sha256};

use super::files::Stopped;
use super::hiding::{Archives, MAX_VIEW, Verdict, syntax_of};
use super::paths::Checked;
use super::record::open_private;
use super::script::{Shell, Stdio};
use crate::core::line::Refusal;
use crate::core::policy::Sight;
use crate::core::policy::file::{FileOp, Replaces, Verb};
use crate::core::secrets::REDACTED;
use crate::core::secrets::merge::merge;
use crate::core::wire::Ending;
use crate::core::wire::entry::receipt;
use crate::core::wire::link::Input;
use crate::os::{self, Draft, attributes, fd_path};

pub struct Destination {
    folder: File,
    /// Through the folder's descriptor, so that it cannot be led elsewhere.
    path: PathBuf,
    /// What is there now, opened only to refer to it.
    present: Option<(File, Metadata)>,
}

impl Shell<'_> {
    /// Fails where a put would.
    pub(super) fn destination(&self, op: &FileOp, real: &Path) -> Result<Destination, Stopped> {
        let refuse = |reason: String| Refusal::new(&op.path, reason);
        self.gate
            .check_writable(self.roots().write.iter().cloned())
            .map_err(refuse)?;

        let (parent, name) = real
            .parent()
            .zip(real.file_name())
            .ok_or(io::Error::from(io::ErrorKind::IsADirectory))?;
        let folder = match os::open_path(None, parent, os::Links::Follow) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(op.folder_is_missing(real).into());
            }
            folder => folder?,
        };
        if os::real_path(&folder)? != parent {
            return Err(
                refuse("a link on the way to it changed after it was checked".into()).into(),
            );
        }

        let path = fd_path(&folder).join(name);
        let present = match os::open_path(None, &path, os::Links::Keep) {
            Ok(file) => Some(file.metadata().map(|found| (file, found))?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error.into()),
        };
        op.check_destination(present.as_ref().map(|(_, found)| found.is_file()))?;

        let account = &self.gate.account.name;
        if eaccess(&fd_path(&folder), AccessFlags::W_OK) == Err(nix::Error::EACCES) {
            return Err(op.folder_is_closed(account, real).into());
        }

        if let Some((file, found)) = &present {
            if attributes::confers_rights(&fd_path(file), found) {
                return Err(op.confers_rights().into());
            }
            if found.nlink() > 1 {
                return Err(op.has_other_names().into());
            }
            let is_owner = [0, found.uid()].contains(&self.gate.account.uid);
            if !is_owner && op.mode().is_some_and(|mode| mode != found.mode() & 0o777) {
                return Err(op.mode_is_anothers(account).into());
            }
            let can_keep =
                || attributes::copy(&fd_path(file), &Draft::create(&fd_path(&folder))?.file);
            if eaccess(&fd_path(file), AccessFlags::W_OK).is_err() && can_keep().is_err() {
                return Err(op.cannot_be_kept(account).into());
            }
        }
        Ok(Destination {
            folder,
            path,
            present,
        })
    }

    pub(super) fn put(&self, op: &FileOp, checked: &Checked, stdio: &Stdio) -> Result<(), Stopped> {
        let real = &checked.real;
        let (Input::Hashed { length, sha256 }, Some(input)) = (stdio.promised, &stdio.input) else {
            return Err(
                Refusal::new(&op.path, "a put needs the hash of its content")
                    .hint("corvid-ssh --put")
                    .into(),
            );
        };

        let folder = self.destination(op, real)?.folder;
        let mut draft = Draft::create(&fd_path(&folder))?;
        let mut hash = Sha256::new();
        self.each_piece(File::from(input.try_clone()?).take(length), |piece| {
            hash.update(piece);
            draft.file.write_all(piece).map(|()| true)
        })?;
        if hash.finalize()[..] != sha256 {
            let reason =
                "the content did not arrive as it was signed, and the destination was not touched";
            return Err(Stopped::Ended(Ending::not_started(reason)));
        }
        draft.file.sync_all()?;

        // From the last look at the old file until the new one is in its place, puts take turns.
        let turn = open_private(
            OpenOptions::new().append(true).create(true),
            &self.gate.record.folder().join("put.lock"),
        )?;
        turn.lock()?;
        let destination = self.destination(op, real)?;
        self.reconcile(op, checked, &destination, &mut draft)?;
        self.publish(op, &destination, draft)?;
        drop(turn);

        // The file is in place by now, so a folder that cannot be opened for this is no failure.
        let _ = File::open(fd_path(&folder)).and_then(|folder| folder.sync_all());

        let (line, notice) = receipt(real, &sha256);
        self.notice(notice);
        Ok(os::write_all(&stdio.stdout, line.as_bytes())?)
    }

    /// Holds the new content against the file as its caller was shown it, and puts back the values that were hidden.
    fn reconcile(
        &self,
        op: &FileOp,
        checked: &Checked,
        to: &Destination,
        draft: &mut Draft,
    ) -> Result<(), Stopped> {
        let is_edit = matches!(
            op.verb,
            Verb::Put {
                replaces: Replaces::Only(_),
                ..
            }
        );
        let Some((old, _)) = &to.present else {
            return Ok(op.check_unchanged(None)?);
        };
        let old = match File::open(fd_path(old)) {
            Err(error) if !is_edit && error.kind() == io::ErrorKind::PermissionDenied => {
                return Ok(());
            }
            old => old?,
        };

        let is_late = self.lateness();
        let syntax = syntax_of(&self.roots().deny, &checked.real, &checked.link);
        let view = match self
            .screen(Sight::Views, Archives::Passed, &is_late)
            .examine(&old, &checked.real, syntax)?
        {
            Verdict::View(view) => view,
            // Its hash would test a guess at its content.
            Verdict::Closed(closed) if is_edit => return Err(closed.refusal(&op.path).into()),
            _ if is_edit => return Ok(op.check_unchanged(Some(&self.sha256_of(old)?))?),
            _ => return Ok(()),
        };
        op.check_unchanged(Some(&Sha256::digest(&view.shown)))?;

        let too_large = || {
            Refusal::new(
                &op.path,
                "it has secret values, and would grow too large for them to be hidden",
            )
        };
        if draft.file.metadata()?.len() > MAX_VIEW as u64 / 2 {
            return Err(too_large().into());
        }
        let mut new = Vec::new();
        draft.file.rewind()?;
        draft.file.read_to_end(&mut new)?;

        let merged = merge(&view.real, &view.shown, &new, view.syntax)
            .map_err(|why| why.refusal(&op.path))?;
        if merged.len() > MAX_VIEW {
            return Err(too_large().into());
        }
        if merged != new {
            self.notice(format!(
                "hidden: each {REDACTED} kept its value, so the hash is of the text that was sent"
            ));
            draft.file.set_len(0)?;
            draft.file.write_all_at(&merged, 0)?;
            draft.file.sync_all()?;
        }
        Ok(())
    }

    fn publish(&self, op: &FileOp, to: &Destination, mut draft: Draft) -> Result<(), Stopped> {
        let Verb::Put {
            mode,
            modified,
            replaces,
        } = &op.verb
        else {
            return Ok(());
        };
        let old = to.present.as_ref().map(|(file, _)| fd_path(file));

        let set_wanted = |file: &File| {
            if let Some(mode) = mode {
                file.set_permissions(Permissions::from_mode(*mode))?;
            }
            modified.map_or(Ok(()), |seconds| {
                file.set_modified(UNIX_EPOCH + Duration::from_secs(seconds.into()))
            })
        };

        match old {
            None => draft.file.set_permissions(Permissions::from_mode(0o644))?,
            Some(old) if attributes::copy(&old, &draft.file).is_ok() => {}
            Some(old) => {
                let mut file = OpenOptions::new()
                    .write(true)
                    .custom_flags(libc::O_NONBLOCK)
                    .open(&old)?;
                if let Some(mode) = mode
                    && file.metadata()?.mode() & 0o777 != *mode
                {
                    file.set_permissions(Permissions::from_mode(*mode))?;
                }
                write_in_place(&mut draft.file, &mut file)?;
                if modified.is_some() && set_wanted(&file).is_err() {
                    self.notice(
                        "only the file's owner may set its time, so it has the present one".into(),
                    );
                }
                return Ok(());
            }
        }
        set_wanted(&draft.file)?;
        Ok(draft.publish(&to.path, *replaces != Replaces::Nothing)?)
    }

    fn sha256_of(&self, file: File) -> Result<Vec<u8>, Stopped> {
        let mut hash = Sha256::new();
        self.each_piece(file, |piece| {
            hash.update(piece);
            Ok(true)
        })?;
        Ok(hash.finalize().to_vec())
    }
}

/// For a file whose owner or ACL a new one could not have.
fn write_in_place(draft: &mut File, file: &mut File) -> io::Result<()> {
    let length = draft.metadata()?.len();
    // A full disk is met here, before the old content is touched.
    match fallocate(
        &*file,
        FallocateFlags::FALLOC_FL_KEEP_SIZE,
        0,
        length.max(1) as i64,
    ) {
        Ok(()) | Err(nix::Error::EOPNOTSUPP) => {}
        Err(error) => return Err(error.into()),
    }

    draft.rewind()?;
    io::copy(draft, file)?;
    file.set_len(length)?;
    file.sync_all()
}
