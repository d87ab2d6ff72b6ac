//! The forms in which a saved secret is recognised.

use std::collections::BTreeSet;

use data_encoding::{BASE64_NOPAD, BASE64URL_NOPAD, Encoding, HEXLOWER, HEXUPPER};

/// The shortest secret that can be saved. Anything shorter would be found everywhere.
pub const MIN_SECRET: usize = 4;

/// The signs that one library or another leaves as they are in a URL.
const LEFT_IN_URLS: &[&str] = &["-._~", "-._~/", "-._~!*'()", "-._*", "-._", ""];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Form {
    pub bytes: Vec<u8>,
    /// It is an encoding that tools wrap into lines.
    pub wraps: bool,
}

pub fn of(secret: &[u8]) -> BTreeSet<Form> {
    let mut forms = BTreeSet::new();
    forms.extend(unwrapped(secret).into_iter().map(|bytes| Form {
        bytes,
        wraps: false,
    }));
    forms.extend(
        wrapped(secret)
            .into_iter()
            .map(|bytes| Form { bytes, wraps: true }),
    );

    forms.retain(|form| form.bytes.len() >= MIN_SECRET);
    forms
}

fn unwrapped(secret: &[u8]) -> Vec<Vec<u8>> {
    let mut forms = vec![secret.to_vec(), secret.iter().rev().copied().collect()];
    let Ok(text) = str::from_utf8(secret) else {
        return forms;
    };

    forms.push(text.chars().rev().collect::<String>().into());
    if let Ok(json) = serde_json::to_vec(text) {
        forms.push(json[1..json.len() - 1].to_vec());
    }
    for line in text.lines().map(str::trim) {
        if line.len() >= 8 {
            forms.push(line.into());
        }
    }

    for left in LEFT_IN_URLS {
        for hex in [&HEXUPPER, &HEXLOWER] {
            for space in ["%20", "+"] {
                forms.push(url_encoded(secret, left, hex, space));
            }
        }
    }
    forms
}

fn wrapped(secret: &[u8]) -> Vec<Vec<u8>> {
    let mut forms = vec![
        HEXLOWER.encode(secret).into(),
        HEXUPPER.encode(secret).into(),
    ];

    for shift in 0..3 {
        let shifted = [&[0, 0][..shift], secret].concat();

        // The characters at either end depend on the bytes next to the secret.
        let certain = (shift * 8).div_ceil(6)..shifted.len() * 8 / 6;
        for encoding in [&BASE64_NOPAD, &BASE64URL_NOPAD] {
            forms.push(encoding.encode(&shifted)[certain.clone()].into());
        }
    }
    forms
}

fn url_encoded(secret: &[u8], left: &str, hex: &Encoding, space: &str) -> Vec<u8> {
    let mut encoded = Vec::new();
    for &byte in secret {
        if byte == b' ' {
            encoded.extend(space.bytes());
        } else if byte.is_ascii_alphanumeric() || left.as_bytes().contains(&byte) {
            encoded.push(byte);
        } else {
            encoded.push(b'%');
            encoded.extend(hex.encode(&[byte]).bytes());
        }
    }
    encoded
}
