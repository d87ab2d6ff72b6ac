//! Finding the saved secrets, while they stay in locked memory.
//!
//! A search library would copy them into an automaton on the ordinary heap. This index holds only
//! hashes of four-byte pieces, and it looks at one position in every few, which also makes it
//! several times faster.

use std::collections::HashMap;
use std::io;
use std::ops::Range;

use super::forms::{self, Form};
use crate::os::Locked;

const GRAM: usize = 4;
const MAX_STRIDE: usize = 8;
const BUCKET_BITS: u32 = 18;

pub struct Saved {
    /// Every form, one after another.
    forms: Locked,
    /// One bit for each bucket that has candidates.
    occupied: Vec<u64>,
    candidates: HashMap<usize, Vec<Candidate>>,
    /// Every form has an indexed piece at each of its first `stride` positions, so none falls
    /// between two looks.
    stride: usize,
    /// The most text that one match can cover.
    pub longest: usize,
}

#[derive(PartialEq)]
struct Candidate {
    form: Range<u32>,
    /// How far into the form the piece starts.
    offset: u8,
    wraps: bool,
}

impl Saved {
    pub fn new(mut secrets: Vec<Vec<u8>>) -> io::Result<Saved> {
        secrets.sort();
        secrets.dedup();
        let forms: Vec<_> = secrets
            .iter()
            .flat_map(|secret| forms::of(secret))
            .collect();

        let lengths = || forms.iter().map(|form| form.bytes.len());
        let shortest = lengths().min().unwrap_or(GRAM);
        let mut saved = Saved {
            forms: Locked::zeroed(lengths().sum())?,
            occupied: vec![0; 1 << (BUCKET_BITS - 6)],
            candidates: HashMap::new(),
            stride: MAX_STRIDE.min(shortest + 1 - GRAM),
            // A wrapped form gains the ends of its lines.
            longest: lengths().max().unwrap_or(0) * 17 / 16 + 2,
        };

        let mut start = 0;
        for form in &forms {
            let end = start + form.bytes.len();
            saved.forms[start..end].copy_from_slice(&form.bytes);
            saved.index(form, start as u32..end as u32);
            start = end;
        }
        Ok(saved)
    }

    fn index(&mut self, form: &Form, place: Range<u32>) {
        let head = &form.bytes[..self.stride + GRAM - 1];

        let mut variants = vec![head.to_vec()];
        if form.wraps {
            for at in 1..head.len() {
                variants.push([&head[..at], b"\n", &head[at..]].concat());
                variants.push([&head[..at], b"\r\n", &head[at..]].concat());
            }
        }

        for variant in variants {
            for (offset, piece) in (0..).zip(variant.windows(GRAM).take(self.stride)) {
                self.add(
                    piece,
                    Candidate {
                        form: place.clone(),
                        offset,
                        wraps: form.wraps,
                    },
                );
            }
        }
    }

    fn add(&mut self, piece: &[u8], candidate: Candidate) {
        let bucket = bucket(piece);
        self.occupied[bucket / 64] |= 1 << (bucket % 64);

        let candidates = self.candidates.entry(bucket).or_default();
        if !candidates.contains(&candidate) {
            candidates.push(candidate);
        }
    }

    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        if self.candidates.is_empty() {
            return found;
        }

        for (at, piece) in text.windows(GRAM).enumerate().step_by(self.stride) {
            let bucket = bucket(piece);
            if self.occupied[bucket / 64] & (1 << (bucket % 64)) == 0 {
                continue;
            }
            for candidate in &self.candidates[&bucket] {
                if let Some(place) = self.confirm(candidate, text, at) {
                    found.push(place);
                }
            }
        }
        found
    }

    fn confirm(&self, candidate: &Candidate, text: &[u8], at: usize) -> Option<Range<usize>> {
        let form = &self.forms[candidate.form.start as usize..candidate.form.end as usize];
        let start = at.checked_sub(candidate.offset.into())?;

        let mut end = start;
        for &wanted in form {
            if candidate.wraps && end > start {
                end += text[end..]
                    .iter()
                    .take(2)
                    .take_while(|byte| b"\r\n".contains(byte))
                    .count();
            }
            if text.get(end) != Some(&wanted) {
                return None;
            }
            end += 1;
        }
        Some(start..end)
    }
}

fn bucket(piece: &[u8]) -> usize {
    let value = u32::from_le_bytes([piece[0], piece[1], piece[2], piece[3]]);
    (value.wrapping_mul(0x9e37_79b1) >> (32 - BUCKET_BITS)) as usize
}
