//! The masker, and its use on a stream that comes in pieces.

use std::io;
use std::sync::Arc;

use super::saved::Saved;
use crate::core::policy::file::Part;
use crate::core::secrets::{self, Certainty, Place, Syntax, private_keys};

/// The most of an unfinished line that is held back, unless a saved secret is longer.
const HOLD: usize = 4096;
const LOOK_BACK: usize = 1024;

/// What becomes of a secret in a call's output.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Masking {
    #[default]
    Masked,
    /// Masked, and this first part is only there for the masker to see.
    MaskedAfter(Part),
    /// A secret that is sure to be one ends the call.
    Exact,
    /// Standard output is a protocol, and passes as it is.
    Raw,
    /// Nothing is masked. Only for output that stays inside the broker.
    Unmasked,
}

pub struct Masker {
    saved: Saved,
}

/// Masks one stream, across the pieces that it comes in.
///
/// What it holds back never depends on a secret: it is the unfinished last line, and the end of a
/// line of wrapped base64 or hex before it. Holding only what starts like a secret would let an
/// agent recover one letter by letter, by printing guesses and timing them.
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

    /// For a line that the agent wrote, or a message that may quote one.
    pub fn text(self: &Arc<Masker>, text: &str) -> String {
        let mut stream = MaskedStream::new(self.clone());
        stream.syntax = Syntax::Typed;
        String::from_utf8_lossy(&stream.flush_with(text.as_bytes())).into_owned()
    }

    /// The places to mask, in order and without overlaps. Those that end before `start` may be
    /// left out.
    fn find(&self, bytes: &[u8], start: usize, syntax: Syntax, least: Certainty) -> Vec<Place> {
        let mut places = secrets::find(bytes, syntax);
        places.retain(|place| place.certainty >= least);

        let from = start.saturating_sub(self.saved.longest);
        for at in self.saved.find(&bytes[from..]) {
            places.push(Place::new(
                from + at.start..from + at.end,
                Certainty::ByFormat,
            ));
        }
        secrets::joined(places)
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

    /// Takes text that comes before what is wanted, so that a secret which starts there is found.
    pub fn skip(&mut self, bytes: &[u8]) {
        self.flush_with(bytes);
        self.masks = 0;
        self.in_mask = false;
    }

    /// Takes more, and gives what can be released now.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.buffer.extend_from_slice(bytes);
        self.release_to(self.safe_end())
    }

    /// Takes more, and releases everything. The rest of a secret is still masked when it comes.
    pub fn flush_with(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.buffer.extend_from_slice(bytes);
        self.release_to(self.buffer.len())
    }

    fn safe_end(&self) -> usize {
        let earliest = self
            .buffer
            .len()
            .saturating_sub(self.masker.reach())
            .max(self.released);
        let line_end = match memchr::memrchr(b'\n', &self.buffer[earliest..]) {
            Some(at) => earliest + at + 1,
            None => earliest,
        };

        // An encoded secret may go on in the next line.
        if ends_in_wrapped_encoding(&self.buffer[..line_end]) {
            return line_end
                .saturating_sub(self.masker.saved.longest)
                .max(self.released);
        }
        line_end
    }

    fn release_to(&mut self, end: usize) -> Vec<u8> {
        if !self.is_holding() {
            return Vec::new();
        }

        let mut masked = Vec::with_capacity(end - self.released);
        let mut at = self.released;
        for place in self
            .masker
            .find(&self.buffer, self.released, self.syntax, self.least)
        {
            if place.range.end <= self.released || place.range.start >= end {
                continue;
            }

            let continues_last_mask = self.in_mask && place.range.start < at;
            if !continues_last_mask {
                masked.extend_from_slice(&self.buffer[at..place.range.start.max(at)]);
                masked.extend_from_slice(place.stand_in().as_bytes());
                self.masks += 1;
            }
            at = place.range.end;
            self.in_mask = true;
        }

        if at < end {
            masked.extend_from_slice(&self.buffer[at..end]);
            at = end;
            self.in_mask = false;
        }
        self.forget_before(at);
        masked
    }

    /// Marks all before `at` as released, and keeps of that only what a rule may look back at.
    fn forget_before(&mut self, at: usize) {
        let before = &self.buffer[..at];

        // That is the lines just before, or an unfinished one, which may be long.
        let mut looks_back = self.masker.reach();
        if before.ends_with(b"\n") {
            looks_back = LOOK_BACK.max(self.masker.saved.longest);
        }
        let key_block = private_keys::open_block(before).unwrap_or(at);
        let keep_from = key_block.min(at.saturating_sub(looks_back));

        self.buffer.drain(..keep_from);
        self.released = at - keep_from;
    }
}

/// Whether the last line ends like a full line of `base64` or `xxd -p`.
fn ends_in_wrapped_encoding(text: &[u8]) -> bool {
    let is_encoded = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/-_".contains(byte);
    text.trim_ascii_end()
        .last_chunk::<60>()
        .is_some_and(|end| end.iter().rev().all(is_encoded))
}
