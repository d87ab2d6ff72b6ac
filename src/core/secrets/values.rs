//! What a value looks like: plainly no secret, code, a password, or random.

use super::names;
use super::text::is_word;

#[rustfmt::skip]
const SWITCHES: &[&str] = &[
    "0",
    "1",
    "disabled",
    "enabled",
    "false",
    "no",
    "off",
    "on",
    "true",
    "yes",
];

/// Words that stand under a secret's name to say how it is handled.
const KEYWORDS: &[&str] = &[
    "(null)",
    "all",
    "always",
    "any",
    "ask",
    "auto",
    "compat",
    "default",
    "files",
    "include",
    "md5",
    "never",
    "nil",
    "none",
    "null",
    "optional",
    "prompt",
    "read",
    "required",
    "requisite",
    "scram-sha-256",
    "sss",
    "substack",
    "sufficient",
    "systemd",
    "undefined",
    "unset",
    "write",
];

#[rustfmt::skip]
const TYPES: &[&str] = &[
    "bool",
    "boolean",
    "bytes",
    "int",
    "number",
    "object",
    "str",
    "string",
    "text",
];

/// What manuals write in place of a password. In a settings file it is the password, and a poor
/// one.
#[rustfmt::skip]
const PLACEHOLDERS: &[&str] = &[
    "changeme",
    "pass",
    "passwd",
    "password",
    "pwd",
    "secret",
    "token",
];

/// How ids, digests and public keys start.
const PUBLIC_STARTS: &[&str] = &[
    "arn:",
    "ecdsa-sha2-",
    "sha1-",
    "sha256-",
    "sha256:",
    "sha384-",
    "sha512-",
    "ssh-",
];

pub fn is_switch(value: &[u8]) -> bool {
    is_among(value, SWITCHES)
}

pub fn is_placeholder(value: &[u8]) -> bool {
    is_among(value, PLACEHOLDERS) || is_enclosed(value, "<", ">") || is_enclosed(value, "[", "]")
}

/// Whether it is no secret, whatever its name.
pub fn is_harmless(value: &[u8]) -> bool {
    let is_small_number = value.len() <= 3 && value.iter().all(u8::is_ascii_digit);
    let is_mask = value.iter().all(|byte| b"*xX.-~!?=# ".contains(byte));
    let mut words = value
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty());

    let is_blank_to_fill = is_enclosed(value, "<", ">")
        && value
            .iter()
            .all(|byte| byte.is_ascii_alphabetic() || b"<> _-".contains(byte));

    is_small_number
        || is_blank_to_fill
        || is_mask
        || words.all(|word| is_switch(word) || is_among(word, KEYWORDS))
        || is_reference(value)
        || is_path(value)
        || is_version(value)
        || is_package_version(value)
        || value.ends_with(b"/tcp")
        || value.ends_with(b"/udp")
}

/// `${NAME}`, `$NAME`, `{{ name }}`, `%(name)s` and their kin: where the secret is, and not what.
pub fn is_reference(value: &[u8]) -> bool {
    const ENCLOSURES: [(&str, &str); 10] = [
        ("{{", "}}"),
        ("{%", "%}"),
        ("<%", "%>"),
        ("$(", ")"),
        ("`", "`"),
        ("#{", "}"),
        ("%{", "}"),
        ("%(", ")s"),
        ("%env(", ")%"),
        ("$__", "}"),
    ];
    if ENCLOSURES
        .iter()
        .any(|(start, end)| is_enclosed(value, start, end))
    {
        return true;
    }

    let is_name = |name: &[u8]| {
        name.iter()
            .all(|&byte| is_word(byte) || b".$".contains(&byte))
            || name.ends_with(b"!r")
    };
    match value {
        // What follows `:` or `:-` is a default, and may be the secret.
        [b'$', b'{', inside @ .., b'}'] => match inside.iter().position(|&byte| byte == b':') {
            Some(colon) => matches!(
                inside[colon + 1..],
                [] | [b'-'] | [b'?' | b'+' | b'$', ..] | [b'-', b'$', ..]
            ),
            None => true,
        },
        [b'$', name @ ..] => is_variable_name(name) || matches!(name, [b'0'..=b'9']),
        [b'{', name @ .., b'}'] => is_name(name),
        [b'%', name @ .., b'%'] | [b'@', name @ .., b'@'] => is_variable_name(name),
        [b'%', _] | b"%s:%s" => true,
        _ => [
            &b"!secret "[..],
            b"!ENV ",
            b"!vault ",
            b"!include ",
            b"env:",
            b"file:",
            b"vault:",
        ]
        .iter()
        .any(|start| value.starts_with(start)),
    }
}

/// `DB_PASSWORD`, `PASSWORD` or `http_authorization`, as against the rest of a password that starts
/// with `$`.
fn is_variable_name(name: &[u8]) -> bool {
    let is_all =
        |is_letter: fn(&u8) -> bool| name.iter().all(|byte| is_letter(byte) || *byte == b'_');
    let is_one_case = is_all(u8::is_ascii_uppercase) || is_all(u8::is_ascii_lowercase);
    is_one_case && (name.contains(&b'_') || names::weigh(name).is_some())
}

fn is_path(value: &[u8]) -> bool {
    let starts = [&b"/"[..], b"./", b"../", b"~/", b"</", b"$dir/", b"$HOME/"];
    let Some(rest) = starts.iter().find_map(|start| value.strip_prefix(*start)) else {
        return false;
    };

    // Base64 may start with a slash, and then goes on in both cases.
    let mut top = rest.iter().take_while(|&&byte| byte != b'/');
    top.all(|byte| byte.is_ascii_lowercase() || b"._-".contains(byte))
        && rest
            .iter()
            .all(|&byte| is_word(byte) || b"/.-%@*${}".contains(&byte))
}

fn is_version(value: &[u8]) -> bool {
    let start = value
        .iter()
        .take_while(|byte| b"^~<>=v ".contains(byte))
        .count();
    let numbers: Vec<_> = value[start..].split(|&byte| byte == b'.').take(5).collect();
    let is_number = |number: &&[u8]| {
        *number == b"x"
            || ((1..=3).contains(&number.len()) && number.iter().all(u8::is_ascii_digit))
    };
    (2..=4).contains(&numbers.len()) && numbers.iter().all(is_number)
}

/// `(1:4.13+dfsg1-1)`, as it follows the package `passwd`.
fn is_package_version(value: &[u8]) -> bool {
    let value = value.strip_prefix(b"(").unwrap_or(value);
    let value = value.strip_suffix(b")").unwrap_or(value);
    let starts_with_numbers = matches!(
        value,
        [b'0'..=b'9', b':', b'0'..=b'9', b'.', ..] | [b'0'..=b'9', b'.', b'0'..=b'9', ..]
    );

    let is_of_version =
        |byte: &u8| byte.is_ascii_digit() || byte.is_ascii_lowercase() || b".+~-:".contains(byte);
    starts_with_numbers && value.contains(&b'-') && value.iter().all(is_of_version)
}

/// A call, a field, an index, a type, or a variable that is itself named as a secret.
pub fn is_code(value: &[u8]) -> bool {
    let sigils = value
        .iter()
        .take_while(|byte| b"$@&*:(\\".contains(byte))
        .count();
    let value = &value[sigils..];
    if is_method_call(value) {
        return true;
    }

    let length = value
        .iter()
        .take_while(|&&byte| byte.is_ascii_alphabetic() || byte == b'_')
        .count();
    let (head, rest) = value.split_at(length);

    // The letters of a random password change case more often than a name's do.
    if head.is_empty() || changes(head) * 4 > head.len() {
        return false;
    }
    match rest {
        [b'(' | b'[' | b'{' | b'<', after @ ..] => {
            after.is_empty() || after.iter().any(|byte| b")]}>'\",".contains(byte))
        }
        [b'.', after @ ..] | [b'-', b'>', after @ ..] | [b':', b':', after @ ..] => {
            is_code(after)
                || (!after.is_empty()
                    && after
                        .iter()
                        .all(|&byte| byte.is_ascii_alphabetic() || byte == b'_'))
        }
        [] => {
            sigils > 0
                || is_among(head, TYPES)
                || (names::weigh(head).is_some() && is_variable(head))
        }
        _ => false,
    }
}

/// `base64.b64encode(`
fn is_method_call(value: &[u8]) -> bool {
    let callee = value.split(|&byte| byte == b'(').next().unwrap_or_default();
    let is_path =
        callee.iter().all(|&byte| is_word(byte) || byte == b'.') && callee.contains(&b'.');
    callee.len() < value.len() && is_path && callee[0].is_ascii_lowercase()
}

/// `password` or `db_password`, and not `supersecret`.
fn is_variable(name: &[u8]) -> bool {
    is_among(name, PLACEHOLDERS) || name.contains(&b'_') || changes(name) > 0
}

/// More like a password than like a word of a sentence.
pub fn is_unusual(value: &[u8]) -> bool {
    let end = value.len()
        - value
            .iter()
            .rev()
            .take_while(|byte| b".,:;!?".contains(byte))
            .count();
    let value = &value[..end];
    let is_odd = |byte: &u8| byte.is_ascii_digit() || b"!#$%&*+@^~".contains(byte);

    let has_odd_and_letters = value.iter().any(is_odd) && value.iter().any(u8::is_ascii_alphabetic);
    (value.len() >= 6 && has_odd_and_letters && !value.contains(&b' ')) || is_random(value)
}

/// Capitals, small letters, digits and a sign that no path, pattern or address would have with
/// them.
pub fn is_strong_password(value: &[u8]) -> bool {
    let has = |is_wanted: fn(&u8) -> bool| value.iter().any(is_wanted);
    let is_address = value
        .iter()
        .skip_while(|&&byte| byte != b'@')
        .any(|&byte| byte == b'.');

    (8..=64).contains(&value.len())
        && has(|byte| b"!#&@".contains(byte))
        && has(u8::is_ascii_uppercase)
        && has(u8::is_ascii_lowercase)
        && has(u8::is_ascii_digit)
        && !has(|byte| b"/\\{}[]()|<> ".contains(byte))
        && !is_address
        && value.iter().filter(|&&byte| byte == b'.').count() < 2
}

/// Random bytes in base64, as `openssl rand` makes them. Certificates and OpenSSH's public keys
/// have their own starts.
pub fn is_encoded_key(value: &[u8]) -> bool {
    let has = |is_wanted: fn(&u8) -> bool| value.iter().any(is_wanted);

    (24..=200).contains(&value.len())
        && value
            .iter()
            .all(|&byte| is_word(byte) || b"+/=-".contains(&byte))
        && has(u8::is_ascii_uppercase)
        && has(u8::is_ascii_lowercase)
        && (is_padded_key(value) || (has(u8::is_ascii_digit) && changes(value) * 3 >= value.len()))
        && is_random(value)
        && ![&b"AAAA"[..], b"MII", b"pk_"]
            .iter()
            .any(|start| value.starts_with(start))
}

/// 16, 32 or 64 bytes in base64. Its length and padding give it away where its letters, by chance,
/// do not.
fn is_padded_key(value: &[u8]) -> bool {
    let padding = value.iter().rev().take_while(|&&byte| byte == b'=').count();
    let is_base64 = value[..value.len() - padding]
        .iter()
        .all(|&byte| is_word(byte) || b"+/-".contains(&byte));
    is_base64 && matches!((value.len(), padding), (24 | 88, 2) | (44, 1))
}

/// Made by a machine: hex, or a run in which letters of either case, digits and signs keep taking
/// turns.
pub fn is_random(value: &[u8]) -> bool {
    let starts_with = |start: &&str| {
        value
            .get(..start.len())
            .is_some_and(|own| own.eq_ignore_ascii_case(start.as_bytes()))
    };
    if value.len() < 12
        || PUBLIC_STARTS.iter().any(starts_with)
        || value.windows(3).any(|three| three == b"://")
    {
        return false;
    }

    let is_hex = value
        .iter()
        .all(|byte| byte.is_ascii_hexdigit() || *byte == b'-');
    let has_letter = value.iter().any(u8::is_ascii_alphabetic);
    has_letter
        && ((is_hex && value.len() >= 16)
            || is_padded_key(value)
            || changes(value) * 4 >= value.len())
}

/// How often the kind of character changes. What parts words, and the step from a capital to the
/// rest, do not count.
fn changes(value: &[u8]) -> usize {
    #[derive(Clone, Copy, PartialEq)]
    enum Kind {
        Lower,
        Upper,
        Digit,
        Sign,
    }

    let mut count = 0;
    let mut before = None;
    for &byte in value {
        let kind = match byte {
            b'a'..=b'z' => Some(Kind::Lower),
            b'A'..=b'Z' => Some(Kind::Upper),
            b'0'..=b'9' => Some(Kind::Digit),
            _ if b" -_./:,()[]{}'\"=$".contains(&byte) || !byte.is_ascii() => None,
            _ => Some(Kind::Sign),
        };
        if let (Some(before), Some(kind)) = (before, kind) {
            count += usize::from(before != kind && (before, kind) != (Kind::Upper, Kind::Lower));
        }
        before = kind;
    }
    count
}

pub fn is_among(value: &[u8], words: &[&str]) -> bool {
    words
        .iter()
        .any(|word| value.eq_ignore_ascii_case(word.as_bytes()))
}

fn is_enclosed(value: &[u8], start: &str, end: &str) -> bool {
    value.len() >= start.len() + end.len()
        && value.starts_with(start.as_bytes())
        && value.ends_with(end.as_bytes())
}
