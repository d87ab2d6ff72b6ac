//! Writing one file. Its content changes, and nothing else about it.

use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nix::fcntl::{FallocateFlags, fallocate};
use sha2::{Digest, Sha256};

use super::destination::{Destination, Destinations};
use super::pieces::Pieces;
use super::stopped::Stopped;
use crate::core::line::Refusal;
use crate::core::policy::Sight;
use crate::core::policy::file::{FileOp, Replaces, Verb};
use crate::core::secrets::REDACTED;
use crate::core::secrets::merge::merge;
use crate::core::wire::Ending;
use crate::core::wire::entry::receipt;
use crate::core::wire::link::Input;
use crate::gate::confine::hiding::{Archives, MAX_VIEW, Verdict, View, syntax_of};
use crate::gate::confine::{Checked, Scope};
use crate::gate::state::StateFolder;
use crate::gate::stdio::Stdio;
use crate::os::{self, Draft, attributes, fd_path};

const MODE_OF_A_NEW_FILE: u32 = 0o644;

pub struct Put<'a> {
    pub scope: Scope<'a>,
    pub op: &'a FileOp,
    pub checked: &'a Checked,
    pub destinations: Destinations<'a>,
    pub state_folder: &'a StateFolder,
}

/// What the caller asked for beside the content.
struct Wanted {
    mode: Option<u32>,
    modified: Option<SystemTime>,
}

impl Put<'_> {
    pub fn perform(&self, stdio: &Stdio) -> Result<(), Stopped> {
        let real = &self.checked.real;
        let (Input::Hashed { length, sha256 }, Some(input)) = (stdio.promised, &stdio.input) else {
            let refusal = Refusal::new(&self.op.path, "a put needs the hash of its content");
            return Err(refusal.hint("corvid-ssh --put").into());
        };

        let folder = self.destinations.examine(real)?.folder;
        let mut draft = Draft::create(&fd_path(&folder))?;
        let content = File::from(input.try_clone()?).take(length);
        self.receive(content, &sha256, &mut draft.file)?;

        // From the last look at the old file until the new one is in its place, puts take turns.
        let turn = self.state_folder.wait_for_turn("put.lock")?;
        let destination = self.destinations.examine(real)?;
        self.reconcile(&destination, &mut draft.file)?;
        self.publish(&destination, draft)?;
        drop(turn);

        // The file is in place by now, so a folder that cannot be opened for this is no failure.
        if let Ok(folder) = File::open(fd_path(&folder)) {
            let _ = folder.sync_all();
        }

        let (line, notice) = receipt(real, &sha256);
        self.scope.notice(notice);
        Ok(os::write_all(&stdio.stdout, line.as_bytes())?)
    }

    /// Only the hash was signed, so the content is not trusted until all of it has matched that.
    fn receive(
        &self,
        content: impl Read,
        sha256: &[u8; 32],
        draft: &mut File,
    ) -> Result<(), Stopped> {
        let mut hash = Sha256::new();
        let mut pieces = Pieces::new(content, self.scope.deadline);
        while let Some(piece) = pieces.read()? {
            hash.update(piece);
            draft.write_all(piece)?;
        }

        if hash.finalize()[..] != sha256[..] {
            let reason = "the content did not arrive as it was signed, and the destination was \
                          not touched";
            return Err(Ending::not_started(reason).into());
        }
        Ok(draft.sync_all()?)
    }

    /// Holds the new content against the file as its caller was shown it, and puts back the values
    /// that were hidden.
    fn reconcile(&self, to: &Destination, draft: &mut File) -> Result<(), Stopped> {
        let op = self.op;
        let is_edit = matches!(
            op.verb,
            Verb::Put {
                replaces: Replaces::Only(_),
                ..
            }
        );

        let Some(old) = &to.present else {
            return Ok(op.check_unchanged(None)?);
        };
        let old = match File::open(fd_path(old)) {
            // What the account cannot read, its caller has had no view of.
            Err(error) if !is_edit && error.kind() == io::ErrorKind::PermissionDenied => {
                return Ok(());
            }
            old => old?,
        };

        let Checked { real, link, .. } = self.checked;
        let syntax = syntax_of(&self.scope.bounds.deny, real, link);
        let screen = self.scope.screen(Sight::Views, Archives::Passed);
        match screen.examine(&old, real, syntax)? {
            Verdict::View(view) => {
                op.check_unchanged(Some(&Sha256::digest(&view.shown)))?;
                self.restore_hidden_values(&view, draft)
            }
            // Its hash would test a guess at its content.
            Verdict::Closed(closed) if is_edit => Err(closed.refusal(&op.path).into()),
            Verdict::Whole if is_edit => Ok(op.check_unchanged(Some(&self.sha256_of(old)?))?),
            Verdict::Closed(_) | Verdict::Whole => Ok(()),
        }
    }

    fn restore_hidden_values(&self, view: &View, draft: &mut File) -> Result<(), Stopped> {
        if draft.metadata()?.len() > MAX_VIEW as u64 / 2 {
            return Err(self.too_large().into());
        }
        let mut new = Vec::new();
        draft.rewind()?;
        draft.read_to_end(&mut new)?;

        let merged = merge(&view.real, &view.shown, &new, view.syntax)
            .map_err(|why| why.refusal(&self.op.path))?;
        if merged.len() > MAX_VIEW {
            return Err(self.too_large().into());
        }
        if merged == new {
            return Ok(());
        }

        self.scope.notice(format!(
            "hidden: each {REDACTED} kept its value, so the hash is of the text that was sent"
        ));
        draft.set_len(0)?;
        draft.write_all_at(&merged, 0)?;
        Ok(draft.sync_all()?)
    }

    /// A file past the size of a view is read whole, so padding one would show its secrets.
    fn too_large(&self) -> Refusal {
        let reason = "it has secret values, and would grow too large for them to be hidden";
        Refusal::new(&self.op.path, reason)
    }

    fn sha256_of(&self, file: File) -> Result<Vec<u8>, Stopped> {
        let mut hash = Sha256::new();
        let mut pieces = Pieces::new(file, self.scope.deadline);
        while let Some(piece) = pieces.read()? {
            hash.update(piece);
        }
        Ok(hash.finalize().to_vec())
    }

    fn publish(&self, to: &Destination, mut draft: Draft) -> io::Result<()> {
        let Verb::Put {
            mode,
            modified,
            replaces,
        } = &self.op.verb
        else {
            return Ok(());
        };
        let wanted = Wanted {
            mode: *mode,
            modified: modified.map(|seconds| UNIX_EPOCH + Duration::from_secs(seconds.into())),
        };

        if let Some(old) = &to.present {
            let old = fd_path(old);
            if attributes::copy(&old, &draft.file).is_err() {
                return self.write_in_place(&old, &mut draft.file, &wanted);
            }
        } else {
            draft
                .file
                .set_permissions(Permissions::from_mode(MODE_OF_A_NEW_FILE))?;
        }

        wanted.apply_to(&draft.file)?;
        draft.publish(&to.path, *replaces != Replaces::Nothing)
    }

    /// For a file whose owner or ACL a new one could not have.
    fn write_in_place(&self, old: &Path, draft: &mut File, wanted: &Wanted) -> io::Result<()> {
        let mut file = OpenOptions::new()
            .write(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(old)?;
        if let Some(mode) = wanted.mode
            && file.metadata()?.mode() & 0o777 != mode
        {
            file.set_permissions(Permissions::from_mode(mode))?;
        }

        copy_over(draft, &mut file)?;

        if wanted.modified.is_some() && wanted.apply_to(&file).is_err() {
            let notice = "only the file's owner may set its time, so it has the present one";
            self.scope.notice(notice.into());
        }
        Ok(())
    }
}

impl Wanted {
    fn apply_to(&self, file: &File) -> io::Result<()> {
        if let Some(mode) = self.mode {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        if let Some(modified) = self.modified {
            file.set_modified(modified)?;
        }
        Ok(())
    }
}

fn copy_over(draft: &mut File, file: &mut File) -> io::Result<()> {
    let length = draft.metadata()?.len();

    // A full disk is met here, before the old content is touched.
    let flags = FallocateFlags::FALLOC_FL_KEEP_SIZE;
    match fallocate(&*file, flags, 0, length.max(1) as i64) {
        Ok(()) | Err(nix::Error::EOPNOTSUPP) => {}
        Err(error) => return Err(error.into()),
    }

    draft.rewind()?;
    io::copy(draft, file)?;
    file.set_len(length)?;
    file.sync_all()
}
