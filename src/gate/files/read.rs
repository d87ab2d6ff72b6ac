//! The file operations that change nothing: stat, list and get.

use std::fs::{DirEntry, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::pieces::Pieces;
use super::stopped::Stopped;
use crate::core::policy::Sight;
use crate::core::policy::file::{FileOp, Part, Sent};
use crate::core::wire::entry::{Entry, MAX_ENTRIES};
use crate::gate::confine::hiding::Archives;
use crate::gate::confine::{Checked, Judged, Scope};
use crate::gate::paths::open_for_reading;
use crate::os::{self, Links};

pub struct Reading<'a> {
    pub scope: Scope<'a>,
    pub op: &'a FileOp,
    pub judged: &'a Judged,
    pub stdout: &'a OwnedFd,
}

impl Reading<'_> {
    pub fn stat_target(&self) -> Result<(), Stopped> {
        let (file, _) = self.target()?;
        self.print(&entry_line(self.op.path.clone(), &file.metadata()?))
    }

    pub fn stat_name(&self) -> Result<(), Stopped> {
        let found = self.open_by_name(Links::Keep)?.metadata()?;
        self.print(&entry_line(self.op.path.clone(), &found))
    }

    pub fn list(&self) -> Result<(), Stopped> {
        let (folder, _) = self.target()?;
        let listing = os::read_dir(os::fd_path(folder))?.take(MAX_ENTRIES + 1);
        let mut entries = listing.collect::<io::Result<Vec<_>>>()?;
        if entries.len() > MAX_ENTRIES {
            return Err(Entry::too_many(&self.op.path).into());
        }
        entries.sort_by_cached_key(DirEntry::file_name);

        let mut lines = String::new();
        for entry in entries {
            match entry.metadata() {
                Ok(found) => {
                    lines += &entry_line(entry.file_name().to_string_lossy().into(), &found)
                }
                // It has gone since it was listed.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error.into()),
            }
        }
        self.print(&lines)
    }

    pub fn get(&self, mut part: Part, sight: Sight) -> Result<(), Stopped> {
        let (file, checked) = self.target()?;
        let opened = open_for_reading(file, &checked.real)?;
        let typed = &self.op.path;
        let mut shown =
            self.scope
                .whole_or_view(opened, checked, typed, sight, Archives::Searched)?;

        let before = shown.metadata()?;
        self.op
            .check_size(before.len(), self.scope.role().limits.output)?;

        shown.seek(SeekFrom::Start(part.offset()))?;
        let sent = self.send(&shown, &mut part)?;

        let after = shown.metadata()?;
        if part != Part::Whole || stamp(&before) == stamp(&after) {
            return Ok(());
        }

        // A log that only grew still starts with what was sent.
        let start_now = self.start_of(shown, sent.length())?;
        if after.len() < before.len() || start_now != sent {
            return Err(io::Error::other(Sent::CHANGED).into());
        }
        Ok(())
    }

    fn send(&self, file: &File, part: &mut Part) -> Result<Sent, Stopped> {
        let mut sent = Sent::default();
        let mut pieces = Pieces::new(file, self.scope.deadline);

        while let Some(piece) = pieces.read()? {
            let (wanted, wants_more) = part.cut(piece);
            sent.add(wanted);
            os::write_all(self.stdout, wanted)?;
            if !wants_more {
                break;
            }
        }
        Ok(sent)
    }

    fn start_of(&self, mut file: File, length: u64) -> Result<Sent, Stopped> {
        file.rewind()?;

        let mut start = Sent::default();
        let mut pieces = Pieces::new(file.take(length), self.scope.deadline);
        while let Some(piece) = pieces.read()? {
            start.add(piece);
        }
        Ok(start)
    }

    /// The file that was judged, with its links followed.
    fn target(&self) -> Result<(&File, &Checked), Stopped> {
        if let Judged::Known(checked) = self.judged
            && let Some(file) = &checked.file
        {
            return Ok((file, checked));
        }

        // Opening it again says why it is not there. If it is there, only its name was allowed.
        self.open_by_name(Links::Follow)?;
        Err(self.scope.bounds.outside(&self.op.path).into())
    }

    fn open_by_name(&self, links: Links) -> io::Result<File> {
        os::open_path(Some(self.scope.cwd()), Path::new(&self.op.path), links)
    }

    fn print(&self, text: &str) -> Result<(), Stopped> {
        Ok(os::write_all(self.stdout, text.as_bytes())?)
    }
}

/// It differs after any change to the file.
fn stamp(found: &Metadata) -> (u64, i64, i64) {
    (found.len(), found.ctime(), found.ctime_nsec())
}

fn entry_line(name: String, found: &Metadata) -> String {
    let owner = (found.uid(), found.gid());
    Entry::line(name, found.mode(), found.len(), owner, found.mtime())
}
