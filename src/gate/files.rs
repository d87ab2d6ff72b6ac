//! File operations. No program runs, so the gate itself holds them to the roots, working on the descriptors it checked.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use nix::unistd::AccessFlags;
use sha2::{Digest, Sha256};

use super::paths::{Checked, check, open_for_reading};
use super::script::{Shell, Stdio};
use crate::line::Refusal;
use crate::policy::file::{FileOp, Part, Replaces, Verb};
use crate::sys::{self, Account, Draft, fd_path};
use crate::wire::Ending;
use crate::wire::entry::{Entry, MAX_ENTRIES, receipt};
use crate::wire::link::Input;

const PIECE: usize = 256 * 1024;

enum Stopped {
    /// Reported as a program would: a message, and status 1.
    Failed(io::Error),
    Ended(Ending),
}

impl Shell<'_> {
    pub(super) fn file(&self, op: &FileOp, stdio: &Stdio) -> Result<u8, Ending> {
        let Checked { file, real } = check(self.roots(), &self.cwd, Path::new(&op.path), op.path_use(), &[])?;
        // Opening it again says why it is not there.
        let found = || {
            file.as_ref().ok_or_else(|| match sys::open_path(Some(&self.cwd), Path::new(&op.path), true) {
                Ok(_) => self.roots().outside(&op.path).into(),
                Err(error) => Stopped::Failed(error),
            })
        };
        let done = || match &op.verb {
            Verb::Stat { follow } => {
                let named = || sys::open_path(Some(&self.cwd), Path::new(&op.path), false)?.metadata();
                let found = if *follow { found()?.metadata()? } else { named()? };
                Ok(sys::write_all(&stdio.stdout, entry(op.path.clone(), &found).as_bytes())?)
            }
            Verb::List => self.list(op, found()?, stdio),
            Verb::Get(part) => self.get(op, open_for_reading(found()?, &real)?, *part, stdio),
            Verb::Probe { .. } => self.destination(op, &real).map(drop),
            Verb::Put { mode, modified, replaces } => self.put(op, &real, (*mode, *modified), replaces, stdio),
        };
        match done() {
            Ok(()) => Ok(0),
            Err(Stopped::Ended(ending)) => Err(ending),
            Err(Stopped::Failed(error)) => {
                let _ = sys::write_all(&stdio.stderr, format!("corvid-gate: {}: {error}\n", op.path).as_bytes());
                Ok(1)
            }
        }
    }

    fn list(&self, op: &FileOp, folder: &File, stdio: &Stdio) -> Result<(), Stopped> {
        let mut found = fs::read_dir(fd_path(folder))?.take(MAX_ENTRIES + 1).collect::<Result<Vec<_>, _>>()?;
        if found.len() > MAX_ENTRIES {
            return Err(Stopped::Ended(Entry::too_many(&op.path)));
        }
        found.sort_by_cached_key(fs::DirEntry::file_name);
        // A name that has gone since it was listed is left out.
        let lines = found
            .iter()
            .filter_map(|name| Some(entry(name.file_name().to_string_lossy().into(), &name.metadata().ok()?)));
        Ok(sys::write_all(&stdio.stdout, lines.collect::<String>().as_bytes())?)
    }

    fn get(&self, op: &FileOp, mut file: File, mut part: Part, stdio: &Stdio) -> Result<(), Stopped> {
        op.check_size(file.metadata()?.len(), self.permit.role().limits.output)?;
        file.seek(io::SeekFrom::Start(part.offset()))?;
        self.each_piece(file, |piece| {
            let (wanted, more) = part.cut(piece);
            sys::write_all(&stdio.stdout, wanted).map(|()| more)
        })
    }

    /// The folder to write in, the destination as a path through that descriptor, and what is there now.
    fn destination(&self, op: &FileOp, real: &Path) -> Result<(File, PathBuf, Option<Metadata>), Stopped> {
        self.gate
            .check_writable(self.roots().write.iter().cloned())
            .map_err(|reason| Refusal::new(&op.path, reason))?;
        let (parent, name) = real.parent().zip(real.file_name()).ok_or(io::Error::from(io::ErrorKind::IsADirectory))?;
        let folder = sys::open_path(None, parent, true)?;
        if sys::real_path(&folder)? != parent {
            return Err(Refusal::new(&op.path, "a link on the way to it changed after it was checked").into());
        }
        let path = fd_path(&folder).join(name);
        let present = fs::symlink_metadata(&path).ok();
        op.check_destination(present.as_ref().map(Metadata::is_file))?;
        let name = &self.gate.account.name;
        if nix::unistd::eaccess(&fd_path(&folder), AccessFlags::W_OK) == Err(nix::Error::EACCES) {
            let reason =
                format!("a file is replaced whole, so {name} must be able to write the folder {}", parent.display());
            return Err(Refusal::new(&op.path, reason)
                .hint("an operator can change that folder's group and mode")
                .into());
        }
        if let Some(owner) = present.as_ref().and_then(|old| self.locked_out_by_replacing(old)) {
            let reason = format!("it would come to belong to {name}, and its owner {owner} could no longer read it");
            return Err(Refusal::new(&op.path, reason).hint("an operator can give it a group that both are in").into());
        }
        Ok((folder, path, present))
    }

    fn locked_out_by_replacing(&self, old: &Metadata) -> Option<String> {
        let own = &self.gate.account;
        if own.uid == 0 || [0, own.uid].contains(&old.uid()) || old.mode() & 0o004 != 0 {
            return None;
        }
        let (owner, own) = (Account::named(&Account::with_uid(old.uid())?.name).ok()?, Account::named(&own.name).ok()?);
        (!(old.mode() & 0o040 != 0 && owner.is_in(old.gid()) && own.is_in(old.gid()))).then_some(owner.name)
    }

    fn put(
        &self,
        op: &FileOp,
        real: &Path,
        (mode, modified): (Option<u32>, Option<u32>),
        replaces: &Replaces,
        stdio: &Stdio,
    ) -> Result<(), Stopped> {
        let (Input::Hashed { length, sha256 }, Some(input)) = (stdio.promised, &stdio.input) else {
            return Err(Refusal::new(&op.path, "a put needs the hash of its content").hint("corvid-ssh --put").into());
        };
        let (folder, path, present) = self.destination(op, real)?;
        let (mut draft, mut hash) = (Draft::create(&fd_path(&folder))?, Sha256::new());
        self.each_piece(File::from(input.try_clone()?).take(length), |piece| {
            hash.update(piece);
            draft.file.write_all(piece).map(|()| true)
        })?;
        if hash.finalize()[..] != sha256 {
            return Err(Stopped::Ended(Ending::not_started(
                "the content did not arrive as it was signed, and the destination was not touched",
            )));
        }
        if let Some(old) = &present
            && fchown(&draft.file, Some(old.uid()), Some(old.gid())).is_err()
        {
            let group = if fchown(&draft.file, None, Some(old.gid())).is_ok() { "" } else { " and group" };
            self.notice(format!(
                "the file could not keep its owner{group}, and now belongs to {}",
                self.gate.account.name
            ));
        }
        draft
            .file
            .set_permissions(Permissions::from_mode(mode.or(present.map(|old| old.mode() & 0o777)).unwrap_or(0o644)))?;
        modified.map_or(Ok(()), |seconds| draft.file.set_modified(UNIX_EPOCH + Duration::from_secs(seconds.into())))?;
        draft.file.sync_all()?;
        if let Replaces::Only(_) = replaces {
            let mut hash = Sha256::new();
            let old = OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(&path).ok();
            let hashed = old
                .map(|old| {
                    self.each_piece(old, |piece| {
                        hash.update(piece);
                        Ok(true)
                    })
                })
                .transpose()?;
            op.check_unchanged(hashed.map(|()| hash.finalize()).as_deref())?;
        }
        draft.publish(&path, *replaces != Replaces::Nothing)?;
        // The file is in place by now, so a folder that cannot be opened for this is no failure.
        let _ = File::open(fd_path(&folder)).and_then(|folder| folder.sync_all());
        let (line, notice) = receipt(real, &sha256);
        self.notice(notice);
        Ok(sys::write_all(&stdio.stdout, line.as_bytes())?)
    }

    /// Reads until the end, or until `each` gives false.
    fn each_piece(&self, mut from: impl Read, mut each: impl FnMut(&[u8]) -> io::Result<bool>) -> Result<(), Stopped> {
        let mut buffer = vec![0; PIECE];
        loop {
            let count = from.read(&mut buffer)?;
            self.interruption().map_or(Ok(()), |ending| Err(Stopped::Ended(ending)))?;
            if count == 0 || !each(&buffer[..count])? {
                return Ok(());
            }
        }
    }
}

fn entry(name: String, found: &Metadata) -> String {
    Entry::line(name, found.mode(), found.len(), (found.uid(), found.gid()), found.mtime())
}

impl From<io::Error> for Stopped {
    fn from(error: io::Error) -> Self {
        Stopped::Failed(error)
    }
}

impl From<Refusal> for Stopped {
    fn from(refusal: Refusal) -> Self {
        Stopped::Ended(refusal.into())
    }
}
