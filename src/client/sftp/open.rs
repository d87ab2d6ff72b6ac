//! What an SFTP handle stands for. A file moves whole, so between `open` and `close` it is a local copy.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use russh_sftp::protocol::{self, FileAttributes, StatusCode};

use super::{Failed, MAX_PACKET};
use crate::core::line::Refusal;
use crate::os;

pub enum Open {
    Folder(VecDeque<protocol::File>),
    Download(String, File),
    Upload(Upload),
}

pub struct Upload {
    pub path: String,
    pub content: File,
    pub limit: u64,
    pub mode: Option<u32>,
    pub modified: Option<u32>,
    /// The client has said that nothing of an old file is to stay. Otherwise only a new file may be made.
    pub overwrite: bool,
    pub is_exclusive: bool,
    /// How much has been written from the start, with no gap.
    pub covered: u64,
    /// A write failed, so the content has a hole.
    pub is_spoilt: bool,
}

/// A file with no name.
pub fn scratch() -> io::Result<File> {
    let draft = os::Draft::create(&std::env::temp_dir())?;
    File::options()
        .read(true)
        .write(true)
        .open(os::fd_path(&draft.file))
}

impl Open {
    pub fn read(&self, offset: u64, length: u32) -> Result<Vec<u8>, Failed> {
        let Open::Download(_, content) = self else {
            return Err(wrong_handle());
        };
        let mut data = vec![0; (length as usize).min(MAX_PACKET - 1024)];
        let count = content.read_at(&mut data, offset)?;
        data.truncate(count);
        if count == 0 { Err(end()) } else { Ok(data) }
    }

    pub fn write(&mut self, offset: u64, data: &[u8]) -> Result<(), Failed> {
        let Open::Upload(upload) = self else {
            return Err(wrong_handle());
        };
        let written = upload.check_size(offset.saturating_add(data.len() as u64));
        let written = written.and_then(|()| Ok(upload.content.write_all_at(data, offset)?));
        if written.is_ok() && offset <= upload.covered {
            upload.covered = upload.covered.max(offset + data.len() as u64);
        }
        written.inspect_err(|_| upload.is_spoilt = true)
    }

    pub fn next_names(&mut self) -> Result<Vec<protocol::File>, Failed> {
        match self {
            Open::Folder(names) if names.is_empty() => Err(end()),
            Open::Folder(names) => Ok(names.drain(..names.len().min(200)).collect()),
            _ => Err(wrong_handle()),
        }
    }
}

impl Upload {
    /// scp does not truncate as it opens. It writes the whole file and then sets its size.
    pub fn set(&mut self, attrs: &FileAttributes) -> Result<(), Failed> {
        if let Some(size) = attrs.size {
            self.check_size(size)?;
            self.overwrite |= !self.is_exclusive && size <= self.covered;
            self.content.set_len(size)?;
        }
        self.mode = attrs.permissions.map(|mode| mode & 0o7777).or(self.mode);
        self.modified = attrs.mtime.or(self.modified);
        Ok(())
    }

    fn check_size(&self, size: u64) -> Result<(), Failed> {
        let too_large = || {
            Refusal::new(
                &self.path,
                format!("it is over the limit of {} bytes", self.limit),
            )
            .hint("an operator can raise the profile's max_upload")
            .into()
        };
        if size > self.limit {
            Err(too_large())
        } else {
            Ok(())
        }
    }
}

fn end() -> Failed {
    Failed::new(StatusCode::Eof, "End of file")
}

pub fn wrong_handle() -> Failed {
    Failed::new(StatusCode::Failure, "the handle is not open for that")
}
