//! Masking secrets in what comes back from a server.

mod forms;
mod saved;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;

use self::saved::Saved;
use crate::core::secrets::{self, Certainty, Place, Syntax, private_keys};

/// The shortest secret that can be saved. Anything shorter would be found everywhere.
pub const MIN_SECRET: usize = 4;
/// The most of an unfinished line that is held back, unless a saved secret is longer.
const HOLD: usize = 4096;
const LOOK_BACK: usize = 1024;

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
    syntax: Syntax,
    /// What is less sure than this passes.
    least: Certainty,
}

impl Masker {
    pub fn new(secrets: Vec<Vec<u8>>) -> io::Result<Masker> {
        Ok(Masker {
            saved: Saved::new(secrets)?,
        })
    }

    /// The most that one secret can span, so that pieces which overlap by this much miss none.
    pub fn reach(&self) -> usize {
        HOLD.max(self.saved.longest)
    }

    pub fn finds_any(&self, bytes: &[u8], least: Certainty) -> bool {
        !self.find(bytes, 0, Syntax::Output, least).is_empty()
    }

    /// The places to mask, in order and without overlaps. Those that end before `start` may be left out.
    fn find(&self, bytes: &[u8], start: usize, syntax: Syntax, least: Certainty) -> Vec<Place> {
        let mut places = secrets::find(bytes, syntax);
        places.retain(|place| place.certainty >= least);

        let from = start.saturating_sub(self.saved.longest);
        let mut saved = Vec::new();
        self.saved.find(&bytes[from..], &mut saved);
        places.extend(
            saved
                .into_iter()
                .map(|at| Place::new(from + at.start..from + at.end, Certainty::ByFormat)),
        );
        secrets::joined(places)
    }

    /// For a line that the agent wrote, or a message that may quote one.
    pub fn text(self: &Arc<Masker>, text: &str) -> String {
        let mut stream = MaskedStream {
            syntax: Syntax::Typed,
            ..MaskedStream::new(self.clone())
        };
        String::from_utf8_lossy(&stream.push(text.as_bytes(), true)).into_owned()
    }
}

impl MaskedStream {
    pub fn new(masker: Arc<Masker>) -> Self {
        MaskedStream {
            masker,
            buffer: Vec::new(),
            released: 0,
            in_mask: false,
            masks: 0,
            syntax: Syntax::Output,
            least: Certainty::ByContext,
        }
    }

    /// For a copy, which is refused if it holds a secret, and so must not be on a guess.
    pub fn of_sure_secrets(masker: Arc<Masker>) -> Self {
        MaskedStream {
            least: Certainty::ByContextAndLook,
            ..MaskedStream::new(masker)
        }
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
        let line_end = buffer[earliest..]
            .iter()
            .rposition(|&byte| byte == b'\n')
            .map_or(earliest, |at| earliest + at + 1);
        // An encoded secret may go on in the next line.
        let wrapped_from = line_end
            .saturating_sub(self.masker.saved.longest)
            .max(self.released);
        let end = match flush {
            true => buffer.len(),
            false if ends_in_wrapped_encoding(&buffer[..line_end]) => wrapped_from,
            false => line_end,
        };
        let mut masked = Vec::with_capacity(end - self.released);
        let mut at = self.released;
        let places = self
            .masker
            .find(buffer, self.released, self.syntax, self.least);
        for place in places
            .iter()
            .filter(|place| place.range.end > self.released && place.range.start < end)
        {
            if place.range.start >= at || !self.in_mask {
                masked.extend_from_slice(&buffer[at..place.range.start.max(at)]);
                masked.extend_from_slice(place.stand_in().as_bytes());
                self.masks += 1;
            }
            at = place.range.end;
            self.in_mask = true;
        }
        if at < end {
            masked.extend_from_slice(&buffer[at..end]);
            (at, self.in_mask) = (end, false);
        }

        // A rule looks back no further than the lines just before, but for an unfinished one, which may be long.
        let looks_back = if buffer[..at].ends_with(b"\n") {
            LOOK_BACK.max(self.masker.saved.longest)
        } else {
            hold
        };
        let keep_from = private_keys::open_block(&buffer[..at])
            .unwrap_or(at)
            .min(at.saturating_sub(looks_back));
        self.buffer.drain(..keep_from);
        self.released = at - keep_from;
        masked
    }
}

/// Whether the last line ends like a full line of `base64` or `xxd -p`.
fn ends_in_wrapped_encoding(text: &[u8]) -> bool {
    let encoded = text
        .trim_ascii_end()
        .iter()
        .rev()
        .take_while(|byte| byte.is_ascii_alphanumeric() || b"+/-_".contains(byte));
    encoded.take(60).count() == 60
}
