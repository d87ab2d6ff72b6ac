//! A job's output, and how far each of its readers has come.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use crate::core::wire::{CHUNK, Stream};

/// The most chunks that a reader is handed at once, so that one call cannot hog the thread.
const AT_ONCE: usize = 8;

pub(super) struct Backlog {
    chunks: VecDeque<(Stream, Vec<u8>)>,
    /// How many chunks have been dropped from the front.
    dropped: usize,
    bytes: usize,
    /// The bytes of every job's backlog.
    all_bytes: Rc<Cell<usize>>,
    /// The next chunk of each reader, counted from the first that there ever was.
    readers: BTreeMap<u64, usize>,
}

impl Backlog {
    pub fn new(all_bytes: Rc<Cell<usize>>) -> Backlog {
        Backlog {
            chunks: VecDeque::new(),
            dropped: 0,
            bytes: 0,
            all_bytes,
            readers: BTreeMap::new(),
        }
    }

    pub fn push(&mut self, stream: Stream, bytes: Vec<u8>) {
        self.bytes += weight(&bytes);
        self.all_bytes.set(self.all_bytes.get() + weight(&bytes));
        self.chunks.push_back((stream, bytes));
    }

    /// Drops what every reader has read until it holds less than `room`. False if it cannot.
    pub fn shrink_below(&mut self, room: usize) -> bool {
        let slowest = self.readers.values().min().copied().unwrap_or(0);

        while self.bytes >= room
            && slowest > self.dropped
            && let Some((_, chunk)) = self.chunks.pop_front()
        {
            self.dropped += 1;
            self.bytes -= weight(&chunk);
            self.all_bytes.set(self.all_bytes.get() - weight(&chunk));
        }
        self.bytes < room
    }

    pub fn all_bytes(&self) -> usize {
        self.all_bytes.get()
    }

    pub fn has_lost_its_start(&self) -> bool {
        self.dropped > 0
    }

    pub fn has_readers(&self) -> bool {
        !self.readers.is_empty()
    }

    /// Gives the new reader's number.
    pub fn add_reader(&mut self) -> u64 {
        let number = self
            .readers
            .last_key_value()
            .map_or(0, |(last, _)| last + 1);
        self.readers.insert(number, self.dropped);
        number
    }

    pub fn remove_reader(&mut self, number: u64) {
        self.readers.remove(&number);
    }

    pub fn has_news_for(&self, reader: u64) -> bool {
        self.readers[&reader] < self.dropped + self.chunks.len()
    }

    /// Hands over some of what `reader` has not seen.
    pub fn take(&mut self, reader: u64, mut each: impl FnMut(Stream, &[u8])) {
        let Some(next) = self.readers.get_mut(&reader) else {
            return;
        };
        for (stream, chunk) in self.chunks.range(*next - self.dropped..).take(AT_ONCE) {
            hand_over(*stream, chunk, &mut each);
            *next += 1;
        }
    }

    /// Shows all that is held, and leaves it held.
    pub fn peek(&self, mut each: impl FnMut(Stream, &[u8])) {
        for (stream, chunk) in &self.chunks {
            hand_over(*stream, chunk, &mut each);
        }
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.all_bytes.set(self.all_bytes.get() - self.bytes);
    }
}

/// In pieces that fit a frame.
fn hand_over(stream: Stream, chunk: &[u8], each: &mut impl FnMut(Stream, &[u8])) {
    for piece in chunk.chunks(2 * CHUNK) {
        each(stream, piece);
    }
}

/// What a chunk costs in memory, so that many tiny ones are bounded too.
fn weight(chunk: &Vec<u8>) -> usize {
    chunk.capacity() + 64
}
