//! Finding the saved secrets, while they stay in locked memory.
//!
//! A search library would copy them into an automaton on the ordinary heap. This index holds only hashes of four-byte
//! pieces, and it looks at one position in every few, which also makes it several times faster.

use std::collections::HashMap;
use std::io;
use std::ops::Range;

use super::forms;
use crate::os::Locked;

const GRAM: usize = 4;
const BUCKET_BITS: u32 = 18;

pub struct Saved {
    /// Every form, one after another.
    forms: Locked,
    /// One bit for each bucket that has candidates.
    filter: Vec<u64>,
    candidates: HashMap<usize, Vec<Candidate>>,
    /// Every form has an indexed piece at each of its first `stride` positions, so none falls between two looks.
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
        let lengths = || forms.iter().map(|(form, _)| form.len());
        let mut saved = Saved {
            forms: Locked::zeroed(lengths().sum())?,
            filter: vec![0; 1 << (BUCKET_BITS - 6)],
            candidates: HashMap::new(),
            stride: lengths()
                .min()
                .map_or(1, |shortest| (shortest + 1 - GRAM).min(8)),
            longest: lengths().max().unwrap_or(0) * 17 / 16 + 2,
        };
        let mut start = 0;
        for (form, wraps) in &forms {
            let place = start..start + form.len();
            saved.forms[place.clone()].copy_from_slice(form);
            saved.index(form, place.start as u32..place.end as u32, *wraps);
            start = place.end;
        }
        Ok(saved)
    }

    fn index(&mut self, form: &[u8], place: Range<u32>, wraps: bool) {
        let head = &form[..self.stride + GRAM - 1];
        let breaks = (1..head.len()).filter(|_| wraps).flat_map(|at| {
            ["\n", "\r\n"].map(|end| [&head[..at], end.as_bytes(), &head[at..]].concat())
        });
        for variant in breaks.chain([head.to_vec()]) {
            for (offset, piece) in (0..).zip(variant.windows(GRAM).take(self.stride)) {
                let (bucket, candidate) = (
                    bucket(piece),
                    Candidate {
                        form: place.clone(),
                        offset,
                        wraps,
                    },
                );
                self.filter[bucket / 64] |= 1 << (bucket % 64);
                let candidates = self.candidates.entry(bucket).or_default();
                if !candidates.contains(&candidate) {
                    candidates.push(candidate);
                }
            }
        }
    }

    pub fn find(&self, text: &[u8], found: &mut Vec<Range<usize>>) {
        if self.candidates.is_empty() {
            return;
        }
        for (at, piece) in text.windows(GRAM).enumerate().step_by(self.stride) {
            let bucket = bucket(piece);
            if self.filter[bucket / 64] & (1 << (bucket % 64)) != 0 {
                found.extend(
                    self.candidates[&bucket]
                        .iter()
                        .filter_map(|candidate| self.confirm(candidate, text, at)),
                );
            }
        }
    }

    fn confirm(&self, candidate: &Candidate, text: &[u8], at: usize) -> Option<Range<usize>> {
        let start = at.checked_sub(candidate.offset.into())?;
        let mut end = start;
        for &wanted in &self.forms[candidate.form.start as usize..candidate.form.end as usize] {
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
