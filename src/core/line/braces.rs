//! `{a,b}` and `{1..3}`. Forms on which shells disagree, or surprise, are refused.

use super::limits::{MAX_LINE, MAX_WORDS};
use super::word::Piece::{self, Bare};

const UNCLEAR: &str = "only simple {a,b} and {1..9} lists are expanded";
const TOO_MANY: &str = "its {a,b} lists expand past the limits of 2048 words and 32 KiB";

/// The words that `word` stands for, in bash's order.
pub(super) fn expand(word: Vec<Piece>) -> Result<Vec<Vec<Piece>>, &'static str> {
    if !might_expand(&word) {
        return Ok(vec![word]);
    }

    let mut words = vec![Vec::new()];
    let mut rest = &word[..];
    while let Some(open) = position_of('{', rest) {
        let close = match position_of('}', rest) {
            Some(close) if close > open => close,
            _ => return Err(UNCLEAR),
        };
        let choices = choices(&rest[open + 1..close])?;

        // Lists multiply, so the size is checked before any of it is made.
        let longest = words.iter().map(Vec::len).max().unwrap_or(0) + close;
        let count = words.len() * choices.len();
        if count > MAX_WORDS || count * longest > 8 * MAX_LINE {
            return Err(TOO_MANY);
        }

        words = every_joining(&words, &rest[..open], &choices);
        rest = &rest[close + 1..];
    }

    if rest.contains(&Bare('}')) {
        return Err(UNCLEAR);
    }
    if words.len() * rest.len() > MAX_LINE {
        return Err(TOO_MANY);
    }

    for word in &mut words {
        word.extend(rest);
    }
    words.retain(|word| !word.is_empty());
    Ok(words)
}

/// False for `{}`, `HEAD@{1}` and `{{.Names}}`, which every shell leaves alone.
fn might_expand(word: &[Piece]) -> bool {
    let Some(open) = position_of('{', word) else {
        return false;
    };
    let from_open = &word[open..];
    let Some(close) = from_open.iter().rposition(|&piece| piece == Bare('}')) else {
        return false;
    };

    let inside = &from_open[..close];
    inside.contains(&Bare(',')) || inside.windows(2).any(|pair| pair == [Bare('.'); 2])
}

fn choices(inside: &[Piece]) -> Result<Vec<Vec<Piece>>, &'static str> {
    if inside.contains(&Bare('{')) {
        return Err(UNCLEAR);
    }
    if inside.contains(&Bare(',')) {
        let listed = inside.split(|&piece| piece == Bare(','));
        return Ok(listed.map(<[Piece]>::to_vec).collect());
    }

    let (first, last) = range_ends(inside).ok_or(UNCLEAR)?;
    if first.abs_diff(last) as usize >= MAX_WORDS {
        return Err(TOO_MANY);
    }

    let mut numbers: Vec<Vec<Piece>> = (first.min(last)..=first.max(last))
        .map(|number| number.to_string().chars().map(Bare).collect())
        .collect();
    if first > last {
        numbers.reverse();
    }
    Ok(numbers)
}

/// The two numbers of `1..9`.
fn range_ends(inside: &[Piece]) -> Option<(u32, u32)> {
    let mut text = String::new();
    for piece in inside {
        let Bare(c) = piece else {
            return None;
        };
        text.push(*c);
    }

    let (first, last) = text.split_once("..")?;
    Some((number(first)?, number(last)?))
}

/// Only the shortest spelling is taken, since bash pads a range that has a leading zero.
fn number(digits: &str) -> Option<u32> {
    let number: u32 = digits.parse().ok()?;
    (number.to_string() == digits).then_some(number)
}

fn every_joining(starts: &[Vec<Piece>], middle: &[Piece], ends: &[Vec<Piece>]) -> Vec<Vec<Piece>> {
    let mut words = Vec::new();
    for start in starts {
        for end in ends {
            words.push([start, middle, end].concat());
        }
    }
    words
}

fn position_of(brace: char, pieces: &[Piece]) -> Option<usize> {
    pieces.iter().position(|&piece| piece == Bare(brace))
}
