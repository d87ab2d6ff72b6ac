//! Reading a file of any size without holding it in memory, or missing the deadline.

use std::io::Read;

use super::stopped::Stopped;
use crate::gate::stop::Deadline;

const PIECE: usize = 256 * 1024;

pub struct Pieces<'a, R> {
    from: R,
    deadline: Deadline<'a>,
    buffer: Vec<u8>,
}

impl<'a, R: Read> Pieces<'a, R> {
    pub fn new(from: R, deadline: Deadline<'a>) -> Self {
        Pieces {
            from,
            deadline,
            buffer: vec![0; PIECE],
        }
    }

    /// None at the end.
    pub fn read(&mut self) -> Result<Option<&[u8]>, Stopped> {
        let count = self.from.read(&mut self.buffer)?;
        self.deadline.check()?;

        if count == 0 {
            return Ok(None);
        }
        Ok(Some(&self.buffer[..count]))
    }
}
