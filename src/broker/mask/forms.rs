//! The forms in which a secret is recognised.

use std::collections::BTreeSet;

use data_encoding::{BASE64_NOPAD, BASE64URL_NOPAD, HEXLOWER, HEXUPPER};

use super::MIN_SECRET;

/// Each form, and whether it is an encoding that tools wrap into lines.
pub fn of(secret: &[u8]) -> BTreeSet<(Vec<u8>, bool)> {
    let mut plain = vec![secret.to_vec(), secret.iter().rev().copied().collect()];
    if let Ok(text) = str::from_utf8(secret) {
        plain.push(text.chars().rev().collect::<String>().into());
        plain.extend(serde_json::to_vec(text).map(|json| json[1..json.len() - 1].to_vec()));
        plain.extend(
            text.lines()
                .map(str::trim)
                .filter(|line| line.len() >= 8)
                .map(Vec::from),
        );
        for unescaped in ["-._~", "-._~/", "-._~!*'()", "-._*", "-._", ""] {
            let styles = [
                (&HEXUPPER, "%20"),
                (&HEXUPPER, "+"),
                (&HEXLOWER, "%20"),
                (&HEXLOWER, "+"),
            ];
            plain.extend(styles.map(|(hex, space)| url_encoded(secret, unescaped, hex, space)));
        }
    }
    let mut wrapped = vec![
        HEXLOWER.encode(secret).into_bytes(),
        HEXUPPER.encode(secret).into_bytes(),
    ];
    for shift in 0..3 {
        for encoding in [&BASE64_NOPAD, &BASE64URL_NOPAD] {
            // The characters at either end depend on the bytes next to the secret, so only those between are certain.
            let encoded = encoding
                .encode(&[&[0, 0][..shift], secret].concat())
                .into_bytes();
            wrapped.push(encoded[(shift * 8).div_ceil(6)..(shift + secret.len()) * 8 / 6].to_vec());
        }
    }
    let forms = plain
        .into_iter()
        .map(|form| (form, false))
        .chain(wrapped.into_iter().map(|form| (form, true)));
    forms.filter(|(form, _)| form.len() >= MIN_SECRET).collect()
}

fn url_encoded(
    secret: &[u8],
    unescaped: &str,
    hex: &data_encoding::Encoding,
    space: &str,
) -> Vec<u8> {
    let encode = |&byte: &u8| match byte {
        b' ' => space.into(),
        _ if byte.is_ascii_alphanumeric() || unescaped.as_bytes().contains(&byte) => {
            String::from(char::from(byte))
        }
        _ => format!("%{}", hex.encode(&[byte])),
    };
    secret.iter().map(encode).collect::<String>().into()
}
