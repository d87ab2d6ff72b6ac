use data_encoding::{BASE64, BASE64_MIME, BASE64URL, HEXLOWER, HEXUPPER};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use std::sync::Arc;

use super::*;
use crate::core::secrets::REDACTED;

const SECRET: &str = "c0rrect horse/battery+st@ple?>~";

fn masker() -> Arc<Masker> {
    Arc::new(Masker::new(vec![SECRET.into(), "hunter2".into()]).unwrap())
}

fn in_pieces(text: &str, size: usize) -> String {
    let mut stream = MaskedStream::new(masker());
    let mut masked: Vec<u8> = text
        .as_bytes()
        .chunks(size)
        .flat_map(|piece| stream.push(piece))
        .collect();
    masked.extend(stream.flush_with(b""));
    String::from_utf8(masked).unwrap()
}

#[test]
fn every_form_is_masked_wherever_the_pieces_break() {
    let forms = [
        SECRET.to_string(),
        SECRET.chars().rev().collect(),
        HEXLOWER.encode(SECRET.as_bytes()),
        HEXUPPER.encode(SECRET.as_bytes()),
        "c0rrect%20horse%2Fbattery%2Bst%40ple%3F%3E~".into(),
        "c0rrect+horse%2fbattery%2bst%40ple%3f%3e%7e".into(),
    ];
    for form in forms {
        for size in [1, 2, 7, 1000] {
            assert_eq!(
                in_pieces(&format!("a={form};\nb"), size),
                "a=[redacted];\nb"
            );
        }
    }
}

#[test]
fn base64_is_masked_at_every_alignment_and_across_a_line_wrap() {
    for lead in 0..120 {
        let data = format!("{}{SECRET}xyz", "x".repeat(lead));
        for encoded in
            [&BASE64, &BASE64URL, &BASE64_MIME].map(|encoding| encoding.encode(data.as_bytes()))
        {
            let masked = in_pieces(&encoded, 1 + lead % 9);
            assert_eq!(masked.matches(REDACTED).count(), 1, "{encoded}");
            assert!(
                masked.len() - REDACTED.len() <= encoded.len() - 40,
                "{masked}"
            );
        }
    }
}

#[test]
fn what_is_held_back_does_not_depend_on_the_secret() {
    for guess in ["line\nhunt", "line\nzzzz"] {
        assert_eq!(
            MaskedStream::new(masker()).push(guess.as_bytes()),
            b"line\n"
        );
    }
}

#[test]
fn the_rest_of_a_secret_is_masked_after_a_flush() {
    let mut stream = MaskedStream::new(masker());
    assert_eq!(stream.flush_with(b"x hun"), b"x hun");
    assert_eq!(stream.push(b"ter2 y\n"), b"[redacted] y\n");
}

#[test]
fn key_bodies_and_tokens_are_masked() {
    let body = "QUJD".repeat(16);
    let key = |newline: &str| {
        let lines = format!("{body}{newline}").repeat(100);
        format!(
            "-----BEGIN RSA PRIVATE KEY-----{newline}{lines}QUJDRA=={newline}-----END RSA PRIVATE KEY-----\nafter\n"
        )
    };
    for newline in ["\n", "\r\n", "\\n", " ", "\nkey.txt:12:"] {
        for size in [1, 65, 100_000] {
            let masked = in_pieces(&key(newline), size);
            assert!(
                !masked.contains("QUJD") && masked.contains(REDACTED),
                "{newline:?} {size}: {masked}"
            );
            assert!(masked.ends_with("-----END RSA PRIVATE KEY-----\nafter\n"));
        }
    }
    let text = format!(
        "ghp_{0} AKIA{1} postgres://app:s3cr3t@db/x",
        "a1".repeat(18),
        "A2".repeat(8)
    );
    assert_eq!(
        in_pieces(&text, 3),
        "[redacted] [redacted] postgres://app:[redacted]@db/x"
    );
}

#[test]
fn ordinary_output_is_untouched() {
    let text = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855  -\n\
        123e4567-e89b-12d3-a456-426614174000 连接超时 Größe task-0123456789012345678901234567890123456789ab\n\
        http://example.org:8080/a@b grep '-----BEGIN PRIVATE KEY-----' x; rm -r y\n\
        -----BEGIN CERTIFICATE-----\nMIIB\n";
    assert_eq!(in_pieces(text, 5), text);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_stream_is_masked_as_its_whole_text_is(parts in prop::collection::vec("[a-z\n ]{0,300}", 1..30), size in 1usize..600) {
        let text = parts.join("hunter2");
        prop_assert_eq!(in_pieces(&text, size), parts.join(REDACTED));
    }
}
