//! Hiding a program's output as it comes, with all of the record that a line belongs to in view.

use super::{Place, replaced};

/// What is kept of earlier records, for a secret that spans several, such as a private key.
const CONTEXT: usize = 16 * 1024;

type Find = Box<dyn Fn(&[u8]) -> Vec<Place> + Send>;

pub struct Hider {
    find: Find,
    starts_record: fn(&[u8]) -> bool,
    /// The end of what has been released, as it came, and then what is held.
    buffer: Vec<u8>,
    released: usize,
    has_hidden: bool,
}

impl Hider {
    /// `starts_record` says of a line that nothing before it bears on what follows.
    pub fn new(
        find: impl Fn(&[u8]) -> Vec<Place> + Send + 'static,
        starts_record: fn(&[u8]) -> bool,
    ) -> Hider {
        Hider {
            find: Box::new(find),
            starts_record,
            buffer: Vec::new(),
            released: 0,
            has_hidden: false,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    pub fn has_hidden(&self) -> bool {
        self.has_hidden
    }

    pub fn size(&self) -> usize {
        self.buffer.len()
    }

    pub fn held(&self) -> usize {
        self.buffer.len() - self.released
    }

    /// A release searches what is kept too. Waiting for this keeps a long record's cost in line
    /// with its length.
    pub fn is_due(&self) -> bool {
        self.held() >= self.released.max(4 * CONTEXT)
    }

    pub fn release_lines(&mut self) -> Vec<u8> {
        match memchr::memrchr(b'\n', &self.buffer[self.released..]) {
            Some(newline) => self.release(self.released + newline + 1),
            None => Vec::new(),
        }
    }

    pub fn release_all(&mut self) -> Vec<u8> {
        self.release(self.buffer.len())
    }

    fn release(&mut self, end: usize) -> Vec<u8> {
        if end == self.released {
            return Vec::new();
        }
        let text = &self.buffer[..end];
        let places = (self.find)(text);
        self.has_hidden |= !places.is_empty();
        let shown = replaced(text, self.released, &places);

        let line_starts = memchr::memrchr_iter(b'\n', &text[..end.saturating_sub(CONTEXT)])
            .map(|newline| newline + 1);
        let mut record_starts = line_starts.filter(|&start| (self.starts_record)(&text[start..]));
        let keep_from = record_starts.next().unwrap_or(0);

        self.buffer.drain(..keep_from);
        self.released = end - keep_from;
        shown
    }
}
