//! Reading from the newest line back, a block at a time, so that the cost does not grow with the
//! log.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use memchr::memrchr;

use super::files::{Line, Position, files};
use crate::core::wire::audit::seq_of;

const BLOCK: u64 = 256 * 1024;

pub struct Backwards {
    /// The files that are yet to be opened, oldest first.
    remaining: Vec<PathBuf>,
    /// Where reading starts, if that is not the end.
    start: Option<Position>,
    skips_files_from: Option<u64>,
    path: PathBuf,
    open: Option<FileFromEnd>,
}

struct FileFromEnd {
    file: File,
    /// The bytes at the file's start that have not been read.
    unread: u64,
    /// Its first `held` bytes are those that follow the unread ones, up to a newline.
    buffer: Vec<u8>,
    held: usize,
}

impl Backwards {
    pub fn from_end(state: &Path) -> io::Result<Backwards> {
        Ok(Backwards {
            remaining: files(state)?,
            start: None,
            skips_files_from: None,
            path: PathBuf::new(),
            open: None,
        })
    }

    pub(super) fn from_position(state: &Path, start: Position) -> io::Result<Backwards> {
        let mut log = Backwards::from_end(state)?;
        log.start = Some(start);
        Ok(log)
    }

    pub fn only_newest_files(mut self, count: usize) -> Backwards {
        let older = self.remaining.len().saturating_sub(count);
        self.remaining.drain(..older);
        self
    }

    /// Passes over each file that starts at record `seq` or later.
    pub fn skipping_files_from(mut self, seq: u64) -> Backwards {
        self.skips_files_from = Some(seq);
        self
    }

    /// The file that was last opened or tried.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// None at the log's start.
    pub fn next_line(&mut self) -> io::Result<Option<Line<'_>>> {
        let range = loop {
            if let Some(open) = &mut self.open
                && let Some(range) = open.previous_line()?
            {
                break range;
            }

            let Some(path) = self.remaining.pop() else {
                return Ok(None);
            };
            self.path = path;
            self.open = self.open_file()?;
        };

        Ok(self.open.as_ref().map(|open| Line {
            path: &self.path,
            bytes: &open.buffer[range],
        }))
    }

    /// None if the file is to be passed over.
    fn open_file(&self) -> io::Result<Option<FileFromEnd>> {
        let file = File::open(&self.path)?;
        if let Some(limit) = self.skips_files_from
            && first_seq(&file)?.is_some_and(|first| first >= limit)
        {
            return Ok(None);
        }

        let metadata = file.metadata()?;
        let length = match &self.start {
            Some(start) => start.offset_in(metadata.ino()),
            None => metadata.len(),
        };
        FileFromEnd::new(file, length).map(Some)
    }
}

/// The place after each file's last whole line.
pub(super) fn end_of_log(state: &Path) -> io::Result<Position> {
    let mut end = Position::default();
    for path in files(state)? {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let whole_lines = FileFromEnd::new(file, metadata.len())?;
        end.set(metadata.ino(), whole_lines.unread + whole_lines.held as u64);
    }
    Ok(end)
}

fn first_seq(file: &File) -> io::Result<Option<u64>> {
    let mut line = Vec::new();
    BufReader::new(file).read_until(b'\n', &mut line)?;
    Ok(seq_of(&line))
}

impl FileFromEnd {
    /// Starts at the last newline within the first `length` bytes.
    fn new(file: File, length: u64) -> io::Result<FileFromEnd> {
        let mut open = FileFromEnd {
            file,
            unread: length,
            buffer: Vec::new(),
            held: 0,
        };

        while open.held == 0 && open.unread > 0 {
            open.read_block()?;
            open.held = after_last_newline(&open.buffer[..open.held]);
        }
        Ok(open)
    }

    /// Where in the buffer the line is.
    fn previous_line(&mut self) -> io::Result<Option<Range<usize>>> {
        // The newline before a line is held until that line has been given, so nothing is held only
        // once the file is done.
        while self.held > 0 {
            let end = self.held - 1;
            let start = after_last_newline(&self.buffer[..end]);
            if start > 0 || self.unread == 0 {
                self.held = start;
                return Ok(Some(start..end));
            }
            self.read_block()?;
        }
        Ok(None)
    }

    /// Puts one more block before what is held.
    fn read_block(&mut self) -> io::Result<()> {
        let size = self.unread.min(BLOCK) as usize;
        self.buffer.resize(size + self.held, 0);
        self.buffer.copy_within(..self.held, size);

        self.unread -= size as u64;
        self.held += size;
        self.file
            .read_exact_at(&mut self.buffer[..size], self.unread)
    }
}

fn after_last_newline(bytes: &[u8]) -> usize {
    memrchr(b'\n', bytes).map_or(0, |at| at + 1)
}
