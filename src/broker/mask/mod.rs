//! Masking secrets in what comes back from a server.

mod forms;
mod known;
mod saved;
#[cfg(test)]
mod tests;

use std::io;
use std::ops::Range;
use std::sync::Arc;

use self::saved::Saved;

pub const REDACTED: &str = "[redacted]";
/// The shortest secret that can be saved. Anything shorter would be found everywhere.
pub const MIN_SECRET: usize = 4;
/// The most of an unfinished line that is held back, unless a saved secret is longer.
const HOLD: usize = 4096;

pub struct Masker {
    saved: Saved,
}

/// Masks one stream, across the pieces that it comes in.
///
/// What it holds back never depends on a secret: it is the unfinished last line, and the end of a
/// line of wrapped base64 or hex before it. Holding only what starts like a secret
/// would let an agent recover one letter by letter, by printing guesses and timing them.
pub struct MaskedStream {
    masker: Arc<Masker>,
    /// The end of what has been released, as it came, and then what is held.
    buffer: Vec<u8>,
    released: usize,
    /// The last thing released was a mask.
    in_mask: bool,
    pub masks: usize,
    /// False to look only for the saved secrets.
    pub known_formats: bool,
}

impl Masker {
    pub fn new(secrets: Vec<Vec<u8>>) -> io::Result<Masker> {
        Ok(Masker { saved: Saved::new(secrets)? })
    }

    /// The most that one secret can span, so that pieces which overlap by this much miss none.
    pub fn reach(&self) -> usize {
        HOLD.max(self.saved.longest)
    }

    pub fn finds_any(&self, bytes: &[u8]) -> bool {
        !self.find(bytes, true).is_empty()
    }

    /// The places to mask, in order and without overlaps.
    fn find(&self, bytes: &[u8], known_formats: bool) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        self.saved.find(bytes, &mut found);
        if known_formats {
            known::find(bytes, &mut found);
        }
        found.sort_by_key(|range| range.start);
        found.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
            overlaps
        });
        found
    }

    pub fn text(self: &Arc<Masker>, text: &str) -> String {
        String::from_utf8_lossy(&MaskedStream::new(self.clone()).push(text.as_bytes(), true)).into_owned()
    }
}

impl MaskedStream {
    pub fn new(masker: Arc<Masker>) -> Self {
        MaskedStream { masker, buffer: Vec::new(), released: 0, in_mask: false, masks: 0, known_formats: true }
    }

    pub fn is_holding(&self) -> bool {
        self.released < self.buffer.len()
    }

    /// Takes text that comes before what is wanted, so that a secret which starts there is still found.
    pub fn skip(&mut self, bytes: &[u8]) {
        self.push(bytes, true);
        (self.masks, self.in_mask) = (0, false);
    }

    /// What can be released now. With `flush` that is everything: the rest of a secret is still masked when it comes.
    pub fn push(&mut self, bytes: &[u8], flush: bool) -> Vec<u8> {
        self.buffer.extend_from_slice(bytes);
        if !self.is_holding() {
            return Vec::new();
        }
        let (buffer, hold) = (&self.buffer, self.masker.reach());
        let earliest = buffer.len().saturating_sub(hold).max(self.released);
        let line_end =
            buffer[earliest..].iter().rposition(|&byte| byte == b'\n').map_or(earliest, |at| earliest + at + 1);
        // An encoded secret may go on in the next line.
        let wrapped_from = line_end.saturating_sub(self.masker.saved.longest).max(self.released);
        let end = match flush {
            true => buffer.len(),
            false if ends_in_wrapped_encoding(&buffer[..line_end]) => wrapped_from,
            false => line_end,
        };
        let mut masked = Vec::with_capacity(end - self.released);
        let mut at = self.released;
        for range in self
            .masker
            .find(buffer, self.known_formats)
            .into_iter()
            .filter(|range| range.end > self.released && range.start < end)
        {
            if range.start >= at || !self.in_mask {
                masked.extend_from_slice(&buffer[at..range.start.max(at)]);
                masked.extend_from_slice(REDACTED.as_bytes());
                self.masks += 1;
            }
            (at, self.in_mask) = (range.end, true);
        }
        if at < end {
            masked.extend_from_slice(&buffer[at..end]);
            (at, self.in_mask) = (end, false);
        }
        let keep_from = self
            .known_formats
            .then(|| known::open_key_block(&buffer[..at]))
            .flatten()
            .unwrap_or(at)
            .min(at.saturating_sub(hold));
        self.buffer.drain(..keep_from);
        self.released = at - keep_from;
        masked
    }
}

/// Whether the last line ends like a full line of `base64` or `xxd -p`.
fn ends_in_wrapped_encoding(text: &[u8]) -> bool {
    let encoded =
        text.trim_ascii_end().iter().rev().take_while(|byte| byte.is_ascii_alphanumeric() || b"+/-_".contains(byte));
    encoded.take(60).count() == 60
}
