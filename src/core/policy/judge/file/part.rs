//! The part of a file that a get asks for.

use serde::{Deserialize, Serialize};

/// How far before a part the start of a key block is looked for.
const LEAD_IN_LINES: u64 = 200;
const LEAD_IN_BYTES: u64 = 16 * 1024;

/// Both ends are included. Lines count from 1, and bytes from 0.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Whole,
    Lines(u64, u64),
    Bytes(u64, u64),
}

impl Part {
    /// `10-20`, `10-` or `10`.
    pub fn lines(text: &str) -> Option<Part> {
        let (first, last) = parse_range(text)?;
        (first > 0).then_some(Part::Lines(first, last))
    }

    pub fn bytes(text: &str) -> Option<Part> {
        let (first, last) = parse_range(text)?;
        Some(Part::Bytes(first, last))
    }

    /// This part with enough before it to see a key block's start, and that lead-in as a part of
    /// the longer one.
    pub fn with_lead_in(self) -> (Part, Option<Part>) {
        match self {
            Part::Lines(first @ 2.., last) => {
                let lead = (first - 1).min(LEAD_IN_LINES);
                (Part::Lines(first - lead, last), Some(Part::Lines(1, lead)))
            }
            Part::Bytes(first @ 1.., last) => {
                let lead = first.min(LEAD_IN_BYTES);
                let lead_in = Part::Bytes(0, lead - 1);
                (Part::Bytes(first - lead, last), Some(lead_in))
            }
            part => (part, None),
        }
    }

    /// Where in the file to start reading.
    pub fn offset(self) -> u64 {
        match self {
            Part::Bytes(first, _) => first,
            Part::Whole | Part::Lines(..) => 0,
        }
    }

    /// The wanted part of the file's next piece, and whether more is wanted. It keeps count in
    /// `self`.
    pub fn cut<'a>(&mut self, piece: &'a [u8]) -> (&'a [u8], bool) {
        match self {
            Part::Whole => (piece, true),
            Part::Bytes(next, last) => {
                let left = (*last - *next).saturating_add(1);
                let length = left.min(piece.len() as u64);
                *next = next.saturating_add(length);
                (&piece[..length as usize], next <= last)
            }
            Part::Lines(first, last) => {
                let wanted = cut_lines(piece, first, last);
                (wanted, *last > 0)
            }
        }
    }
}

/// `first` and `last` count down with each line that ends.
fn cut_lines<'a>(piece: &'a [u8], first: &mut u64, last: &mut u64) -> &'a [u8] {
    let mut start = 0;
    let mut end = 0;

    for line in piece.split_inclusive(|&byte| byte == b'\n') {
        end += line.len();
        if *first > 1 {
            start = end;
        }
        if line.ends_with(b"\n") {
            *first = first.saturating_sub(1);
            *last -= 1;
        }
        if *last == 0 {
            break;
        }
    }
    &piece[start..end]
}

fn parse_range(text: &str) -> Option<(u64, u64)> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let first = first.parse().ok()?;
    let last = match last {
        "" => u64::MAX,
        digits => digits.parse().ok()?,
    };
    (first <= last).then_some((first, last))
}
