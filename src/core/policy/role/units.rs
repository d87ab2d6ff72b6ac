//! Times and sizes as an operator writes them.

use std::time::Duration;

const MAX_SECONDS: u64 = 30 * 86_400;

const SIZE_UNITS: &[(&str, u64)] = &[
    ("B", 1),
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
    ("KB", 1_000),
    ("MB", 1_000_000),
    ("GB", 1_000_000_000),
];

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    if is_modest(text)
        && let Ok(duration) = humantime::parse_duration(text)
        && !duration.is_zero()
        && duration.as_secs() <= MAX_SECONDS
    {
        return Ok(duration);
    }
    Err(format!(
        "`{text}` is not a time above zero and up to 30 days: write it like \"60s\" or \"15m\""
    ))
}

/// humantime panics on a sum that only just overflows.
fn is_modest(text: &str) -> bool {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit() && c != ' ');
    text.len() <= 32 && numbers.all(|number| number.len() <= 10)
}

pub fn parse_size(text: &str) -> Result<u64, String> {
    match bytes_in(text) {
        Some(size) if size > 0 => Ok(size),
        _ => Err(format!(
            "`{text}` is not a size above zero: write it like \"512KiB\" or \"64MiB\""
        )),
    }
}

fn bytes_in(text: &str) -> Option<u64> {
    let unit_at = text.find(|c: char| !c.is_ascii_digit())?;
    let (digits, unit) = text.split_at(unit_at);

    let count: u64 = digits.parse().ok()?;
    let (_, scale) = SIZE_UNITS
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()))?;
    count.checked_mul(*scale)
}
