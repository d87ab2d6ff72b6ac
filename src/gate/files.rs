//! File operations. No program runs, so the gate itself holds them to the roots, working on the descriptors it checked.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::hiding::Archives;
use super::paths::{Checked, check, open_for_reading};
use super::script::{Shell, Stdio};
use crate::core::line::Refusal;
use crate::core::policy::Sight;
use crate::core::policy::file::{FileOp, Part, Sent, Verb};
use crate::core::wire::entry::{Entry, MAX_ENTRIES};
use crate::core::wire::{Ending, Failure};
use crate::os::{self, fd_path};

const PIECE: usize = 256 * 1024;

pub enum Stopped {
    /// Reported as a program would: a message, and status 1.
    Failed(io::Error),
    Ended(Ending),
}

impl Shell<'_> {
    pub(super) fn file(&self, op: &FileOp, stdio: &Stdio) -> Result<Ending, Ending> {
        let checked = check(
            self.roots(),
            &self.cwd,
            Path::new(&op.path),
            op.path_use(),
            &op.spared(),
        )?;
        let Checked { file, real, .. } = &checked;
        for step in self.permit.script().commands() {
            self.check_shown(step, real)?;
        }

        // Opening it again says why it is not there.
        let found = || {
            file.as_ref().ok_or_else(|| {
                match os::open_path(Some(&self.cwd), Path::new(&op.path), os::Links::Follow) {
                    Ok(_) => self.roots().outside(&op.path).into(),
                    Err(error) => Stopped::Failed(error),
                }
            })
        };
        let get = |part: Part, sight: Sight| {
            let opened = open_for_reading(found()?, real)?;
            let shown = self
                .screened(opened, &checked, &op.path, sight, Archives::Searched)
                .map_err(Stopped::Ended)?;
            self.get(op, shown, part, stdio)
        };
        let perform = || match &op.verb {
            Verb::Stat { follow } => {
                let named = || {
                    os::open_path(Some(&self.cwd), Path::new(&op.path), os::Links::Keep)?.metadata()
                };
                let found = if *follow {
                    found()?.metadata()?
                } else {
                    named()?
                };
                Ok(os::write_all(
                    &stdio.stdout,
                    entry(op.path.clone(), &found).as_bytes(),
                )?)
            }
            Verb::List => self.list(op, found()?, stdio),
            Verb::Get(part) => get(*part, Sight::Views),
            Verb::Copy => get(Part::Whole, Sight::ExactOrNothing),
            Verb::Probe { .. } => self.destination(op, real).map(drop),
            Verb::Put { .. } => self.put(op, &checked, stdio),
        };

        match perform() {
            Ok(()) => Ok(Ending::done(0)),
            Err(Stopped::Ended(ending)) => Err(ending),
            Err(Stopped::Failed(error)) => {
                let _ = os::write_all(
                    &stdio.stderr,
                    format!("corvid-gate: {}: {error}\n", op.path).as_bytes(),
                );
                Ok(Ending::failed(match error.kind() {
                    io::ErrorKind::NotFound => Failure::NotFound,
                    io::ErrorKind::PermissionDenied => Failure::PermissionDenied,
                    _ => Failure::Other,
                }))
            }
        }
    }

    fn list(&self, op: &FileOp, folder: &File, stdio: &Stdio) -> Result<(), Stopped> {
        let mut found = os::read_dir(fd_path(folder))?
            .take(MAX_ENTRIES + 1)
            .collect::<Result<Vec<_>, _>>()?;
        if found.len() > MAX_ENTRIES {
            return Err(Stopped::Ended(Entry::too_many(&op.path)));
        }
        found.sort_by_cached_key(fs::DirEntry::file_name);

        let mut lines = String::new();
        for name in found {
            match name.metadata() {
                Ok(found) => lines += &entry(name.file_name().to_string_lossy().into(), &found),
                // It has gone since it was listed.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(os::write_all(&stdio.stdout, lines.as_bytes())?)
    }

    fn get(
        &self,
        op: &FileOp,
        mut file: File,
        mut part: Part,
        stdio: &Stdio,
    ) -> Result<(), Stopped> {
        let before = file.metadata()?;
        op.check_size(before.len(), self.permit.role().limits.output)?;

        let mut sent = Sent::default();
        file.seek(io::SeekFrom::Start(part.offset()))?;
        self.each_piece(&file, |piece| {
            let (wanted, more) = part.cut(piece);
            sent.add(wanted);
            os::write_all(&stdio.stdout, wanted).map(|()| more)
        })?;

        let after = file.metadata()?;
        let stamp = |found: &Metadata| (found.len(), found.ctime(), found.ctime_nsec());
        if part != Part::Whole || stamp(&before) == stamp(&after) {
            return Ok(());
        }

        // A log that only grew still starts with what was sent.
        let mut now = Sent::default();
        file.rewind()?;
        self.each_piece(file.take(sent.length()), |piece| {
            now.add(piece);
            Ok(true)
        })?;
        if after.len() < before.len() || now != sent {
            return Err(io::Error::other(Sent::CHANGED).into());
        }
        Ok(())
    }

    /// Reads until the end, or until `each` gives false.
    pub(super) fn each_piece(
        &self,
        mut from: impl Read,
        mut each: impl FnMut(&[u8]) -> io::Result<bool>,
    ) -> Result<(), Stopped> {
        let mut buffer = vec![0; PIECE];
        loop {
            let count = from.read(&mut buffer)?;
            if let Some(ending) = self.interruption() {
                return Err(Stopped::Ended(ending));
            }
            if count == 0 || !each(&buffer[..count])? {
                return Ok(());
            }
        }
    }
}

fn entry(name: String, found: &Metadata) -> String {
    Entry::line(
        name,
        found.mode(),
        found.len(),
        (found.uid(), found.gid()),
        found.mtime(),
    )
}

impl From<io::Error> for Stopped {
    fn from(error: io::Error) -> Self {
        Stopped::Failed(os::shortage::noting::<(), _>(Err(error)).unwrap_err())
    }
}

impl From<Refusal> for Stopped {
    fn from(refusal: Refusal) -> Self {
        Stopped::Ended(refusal.into())
    }
}
