//! `{a,b}` and `{1..3}`. Forms on which shells disagree, or surprise, are refused.

use super::word::Piece::{self, Bare};
use super::{MAX_LINE, MAX_WORDS};

const UNCLEAR: &str = "only simple {a,b} and {1..9} lists are expanded";
const TOO_MANY: &str = "its {a,b} lists expand past the limits of 2048 words and 32 KiB";

/// The words that `word` stands for, in bash's order.
pub(super) fn expand(word: Vec<Piece>) -> Result<Vec<Vec<Piece>>, &'static str> {
    if !might_expand(&word) {
        return Ok(vec![word]);
    }
    let mut words = vec![Vec::new()];
    let mut rest = &word[..];
    while let Some(open) = rest.iter().position(|&piece| piece == Bare('{')) {
        let close = rest
            .iter()
            .position(|&piece| piece == Bare('}'))
            .filter(|&close| close > open)
            .ok_or(UNCLEAR)?;
        let choices = choices(&rest[open + 1..close])?;
        let longest = words.iter().map(Vec::len).max().unwrap_or(0) + close;
        let count = words.len() * choices.len();
        if count > MAX_WORDS || count * longest > 8 * MAX_LINE {
            return Err(TOO_MANY);
        }
        let joined =
            |start: &Vec<Piece>, choice: &Vec<Piece>| [start, &rest[..open], choice].concat();
        words = words
            .iter()
            .flat_map(|start| choices.iter().map(|choice| joined(start, choice)))
            .collect();
        rest = &rest[close + 1..];
    }
    if rest.contains(&Bare('}')) {
        return Err(UNCLEAR);
    }
    if words.len() * rest.len() > MAX_LINE {
        return Err(TOO_MANY);
    }
    words.iter_mut().for_each(|word| word.extend(rest));
    words.retain(|word| !word.is_empty());
    Ok(words)
}

/// False for `{}`, `HEAD@{1}` and `{{.Names}}`, which every shell leaves alone.
fn might_expand(word: &[Piece]) -> bool {
    let open = word.iter().position(|&piece| piece == Bare('{'));
    let close = word.iter().rposition(|&piece| piece == Bare('}'));
    let inside = open
        .zip(close)
        .and_then(|(open, close)| word.get(open..close))
        .unwrap_or_default();
    inside.contains(&Bare(',')) || inside.windows(2).any(|pair| pair == [Bare('.'); 2])
}

fn choices(inside: &[Piece]) -> Result<Vec<Vec<Piece>>, &'static str> {
    if inside.contains(&Bare('{')) {
        return Err(UNCLEAR);
    }
    if inside.contains(&Bare(',')) {
        return Ok(inside
            .split(|&piece| piece == Bare(','))
            .map(<[Piece]>::to_vec)
            .collect());
    }
    let text: String = inside
        .iter()
        .map(|&piece| if let Bare(c) = piece { c } else { '?' })
        .collect();
    let number = |digits: &str| {
        digits
            .parse::<u32>()
            .ok()
            .filter(|n| n.to_string() == digits)
    };
    let (first, last) = text
        .split_once("..")
        .and_then(|(a, b)| number(a).zip(number(b)))
        .ok_or(UNCLEAR)?;
    if first.abs_diff(last) as usize >= MAX_WORDS {
        return Err(TOO_MANY);
    }
    let nth = |step| {
        if first <= last {
            first + step
        } else {
            first - step
        }
    };
    Ok((0..=first.abs_diff(last))
        .map(|step| nth(step).to_string().chars().map(Bare).collect())
        .collect())
}
