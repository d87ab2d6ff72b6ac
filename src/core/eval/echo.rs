//! What bash's `echo` prints.

pub(super) fn echo(words: &[Vec<u8>]) -> Vec<u8> {
    let (options, operands) =
        words.split_at(words.iter().take_while(|word| is_option(word)).count());

    let mut ends_line = true;
    let mut has_escapes = false;
    for letter in options.concat() {
        match letter {
            b'n' => ends_line = false,
            b'e' => has_escapes = true,
            b'E' => has_escapes = false,
            _ => {}
        }
    }

    let text = operands.join(&b' ');
    let mut printed = Vec::new();
    let mut rest = &text[..];
    loop {
        rest = match rest {
            [b'\\', b'c', ..] if has_escapes => return printed,
            [b'\\', code, after @ ..] if has_escapes => escape(*code, after, &mut printed),
            [byte, after @ ..] => {
                printed.push(*byte);
                after
            }
            [] => break,
        };
    }

    if ends_line {
        printed.push(b'\n');
    }
    printed
}

fn is_option(word: &[u8]) -> bool {
    let Some(letters) = word.strip_prefix(b"-") else {
        return false;
    };
    !letters.is_empty() && letters.iter().all(|letter| b"neE".contains(letter))
}

/// Prints what a backslash and `code` stand for, and gives what is left of `after`.
fn escape<'a>(code: u8, after: &'a [u8], printed: &mut Vec<u8>) -> &'a [u8] {
    let (radix, most_digits) = match code {
        b'0' => (8, 3),
        b'x' => (16, 2),
        b'u' => (16, 4),
        b'U' => (16, 8),
        _ => (10, 0),
    };
    let digits: Vec<_> = after
        .iter()
        .take(most_digits)
        .map_while(|&digit| char::from(digit).to_digit(radix))
        .collect();
    let value = digits.iter().fold(0, |value, digit| value * radix + digit);

    match code {
        b'a' => printed.push(0x07),
        b'b' => printed.push(0x08),
        b'e' | b'E' => printed.push(0x1b),
        b'f' => printed.push(0x0c),
        b'n' => printed.push(b'\n'),
        b'r' => printed.push(b'\r'),
        b't' => printed.push(b'\t'),
        b'v' => printed.push(0x0b),
        b'\\' => printed.push(b'\\'),
        b'0' => printed.push(value as u8),
        b'x' if !digits.is_empty() => printed.push(value as u8),
        b'u' | b'U' if !digits.is_empty() => {
            if let Some(c) = char::from_u32(value) {
                printed.extend(c.to_string().bytes());
            }
        }
        _ => printed.extend([b'\\', code]),
    }
    &after[digits.len()..]
}
