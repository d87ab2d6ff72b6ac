//! What an SFTP handle stands for. A file moves whole, so between `open` and `close` it is a local
//! copy.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::{env, io};

use russh_sftp::protocol::{self, FileAttributes};

use super::failed::Failed;
use super::packets::MAX_PACKET;
use crate::core::line::Refusal;
use crate::os::{self, Draft};

/// What one reply carries, with room left for its header.
const MAX_READ: usize = MAX_PACKET - 1024;
const MAX_NAMES: usize = 200;

pub enum Open {
    Folder(VecDeque<protocol::File>),
    Download { path: String, content: File },
    Upload(Upload),
}

pub struct Upload {
    pub path: String,
    pub content: File,
    pub limit: u64,
    pub mode: Option<u32>,
    pub modified: Option<u32>,
    pub old_file: OldFile,
    /// How much has been written from the start, with no gap.
    pub covered: u64,
    /// A write failed, so the content has a hole.
    pub is_spoilt: bool,
}

/// What the client has said of a file that has the name already.
#[derive(Clone, Copy, PartialEq)]
pub enum OldFile {
    /// Nothing yet. It may mean to change a part of it, so only a new file may be made.
    Unspecified,
    /// Nothing of it is to stay.
    Replaced,
    MustNotExist,
}

/// A file with no name.
pub fn scratch() -> io::Result<File> {
    let draft = Draft::create(&env::temp_dir())?;
    File::options()
        .read(true)
        .write(true)
        .open(os::fd_path(&draft.file))
}

impl Open {
    pub fn read(&self, offset: u64, length: u32) -> Result<Vec<u8>, Failed> {
        let Open::Download { content, .. } = self else {
            return Err(Failed::wrong_handle());
        };

        let mut data = vec![0; MAX_READ.min(length as usize)];
        let count = content.read_at(&mut data, offset)?;
        if count == 0 {
            return Err(Failed::end_of_file());
        }
        data.truncate(count);
        Ok(data)
    }

    pub fn next_names(&mut self) -> Result<Vec<protocol::File>, Failed> {
        let Open::Folder(names) = self else {
            return Err(Failed::wrong_handle());
        };

        if names.is_empty() {
            return Err(Failed::end_of_file());
        }
        let count = names.len().min(MAX_NAMES);
        Ok(names.drain(..count).collect())
    }

    pub fn upload(&mut self) -> Result<&mut Upload, Failed> {
        match self {
            Open::Upload(upload) => Ok(upload),
            _ => Err(Failed::wrong_handle()),
        }
    }
}

impl Upload {
    pub fn write(&mut self, offset: u64, data: &[u8]) -> Result<(), Failed> {
        let written = self.write_within_limit(offset, data);
        if written.is_err() {
            self.is_spoilt = true;
        }
        written
    }

    fn write_within_limit(&mut self, offset: u64, data: &[u8]) -> Result<(), Failed> {
        let end = offset.saturating_add(data.len() as u64);
        self.check_size(end)?;
        self.content.write_all_at(data, offset)?;

        if offset <= self.covered {
            self.covered = self.covered.max(end);
        }
        Ok(())
    }

    pub fn set(&mut self, attrs: &FileAttributes) -> Result<(), Failed> {
        if let Some(size) = attrs.size {
            self.check_size(size)?;
            // scp does not truncate as it opens. It writes the whole file and then sets its size.
            if self.old_file == OldFile::Unspecified && size <= self.covered {
                self.old_file = OldFile::Replaced;
            }
            self.content.set_len(size)?;
        }

        if let Some(mode) = attrs.permissions {
            self.mode = Some(mode & 0o7777);
        }
        if let Some(seconds) = attrs.mtime {
            self.modified = Some(seconds);
        }
        Ok(())
    }

    fn check_size(&self, size: u64) -> Result<(), Refusal> {
        if size > self.limit {
            let reason = format!("it is over the limit of {} bytes", self.limit);
            let refusal = Refusal::new(&self.path, reason);
            return Err(refusal.hint("an operator can raise the profile's max_upload"));
        }
        Ok(())
    }
}
