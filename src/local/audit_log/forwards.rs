//! Reading from the oldest line on, and following the log as it grows.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::vec;

use super::backwards::{Backwards, end_of_log};
use super::files::{Line, Position, files};

const BUFFER: usize = 1 << 20;

pub struct Forwards {
    state: PathBuf,
    /// How far the files have been read, but for the open one.
    position: Position,
    /// The files that this pass over the log has yet to open. None between two passes.
    remaining: Option<vec::IntoIter<PathBuf>>,
    open: Option<OpenFile>,
    path: PathBuf,
    line: Vec<u8>,
}

struct OpenFile {
    reader: BufReader<File>,
    inode: u64,
    /// Where the last whole line ended.
    offset: u64,
}

impl Forwards {
    pub fn from_start(state: &Path) -> Forwards {
        Forwards::at(state, Position::default())
    }

    /// Parts the log at its present end. Each line, written or to come, goes to exactly one of the
    /// two readers.
    pub fn from_end(state: &Path) -> io::Result<(Backwards, Forwards)> {
        let end = end_of_log(state)?;
        let earlier = Backwards::from_position(state, end.clone())?;
        Ok((earlier, Forwards::at(state, end)))
    }

    fn at(state: &Path, position: Position) -> Forwards {
        Forwards {
            state: state.into(),
            position,
            remaining: None,
            open: None,
            path: PathBuf::new(),
            line: Vec::new(),
        }
    }

    /// None at the log's present end. After that, or after an error, it can be asked again, and
    /// goes on from the last line that it gave.
    pub fn next_line(&mut self) -> io::Result<Option<Line<'_>>> {
        match self.read_line() {
            Ok(true) => Ok(Some(Line {
                path: &self.path,
                bytes: &self.line,
            })),
            Ok(false) => {
                self.end_pass();
                Ok(None)
            }
            Err(error) => {
                self.end_pass();
                Err(error)
            }
        }
    }

    /// Whether there was one more line.
    fn read_line(&mut self) -> io::Result<bool> {
        loop {
            if let Some(open) = &mut self.open {
                self.line.clear();
                let length = open.reader.read_until(b'\n', &mut self.line)?;
                if self.line.pop() == Some(b'\n') {
                    open.offset += length as u64;
                    return Ok(true);
                }
            }

            self.close_file();
            let Some(path) = self.next_path()? else {
                return Ok(false);
            };
            self.open_file(path)?;
        }
    }

    fn next_path(&mut self) -> io::Result<Option<PathBuf>> {
        if self.remaining.is_none() {
            self.remaining = Some(files(&self.state)?.into_iter());
        }
        Ok(self.remaining.as_mut().and_then(Iterator::next))
    }

    fn open_file(&mut self, path: PathBuf) -> io::Result<()> {
        let mut file = File::open(&path)?;
        let inode = file.metadata()?.ino();
        let offset = self.position.offset_in(inode);
        file.seek(SeekFrom::Start(offset))?;

        self.path = path;
        self.open = Some(OpenFile {
            reader: BufReader::with_capacity(BUFFER, file),
            inode,
            offset,
        });
        Ok(())
    }

    fn close_file(&mut self) {
        if let Some(open) = self.open.take() {
            self.position.set(open.inode, open.offset);
        }
    }

    fn end_pass(&mut self) {
        self.close_file();
        self.remaining = None;
    }
}
