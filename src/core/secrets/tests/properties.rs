//! What holds for every text, and for every secret.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::core::secrets::merge::merge;
use crate::core::secrets::{Syntax, git, private_keys, replaced, view};

const SYNTAXES: [Syntax; 8] = [
    Syntax::Environment,
    Syntax::Settings,
    Syntax::Shell,
    Syntax::Code,
    Syntax::Arguments,
    Syntax::Report,
    Syntax::Output,
    Syntax::Typed,
];

/// What the rules look for, to be strung together at random.
const PIECES: &[&str] = &[
    "password",
    "--token",
    "API_KEY",
    "Cookie",
    "Authorization",
    "Bearer ",
    "value",
    " value:",
    "\"value\":",
    "name",
    "=",
    ":",
    ": ",
    "=>",
    " ",
    "  ",
    "\n",
    "\r\n",
    "\r",
    "\0",
    "\"",
    "'",
    "\\",
    "\\\"",
    "\"\"\"",
    "<",
    ">",
    "</",
    "[",
    "]",
    "{",
    "}",
    "(",
    ")",
    "${",
    "$",
    "|",
    "#",
    ";",
    ",",
    "&",
    "- ",
    "@",
    "://",
    "@tcp(",
    "x",
    "é",
    "9f8e7d6c5b4a3928",
    "mysql -p",
    "curl -u",
    "redis-cli -a",
    "IDENTIFIED BY ",
    " on >",
    "\",",
    "Environment=A=",
    "Environment:",
    " -e A=",
    "\"Env\":",
    "COREDUMP_ENVIRON",
    "\"peer\"mode\"role,\"line\":",
    ":\n----\n",
    " variable is not set",
    "<![CDATA[",
    "-----BEGIN PRIVATE KEY-----",
    "-----END PRIVATE KEY-----",
    "QUJDQUJDQUJDQUJDQUJDQUJDQUJDQUJDQUJDQUJDQUJD",
    "diff --git a/.env b/.env\n",
    "@@ -1 @@",
    "export ",
    "\u{feff}",
    "[\"",
];

/// `%` is where the secret goes.
const PLACES: &[(Syntax, &str)] = &[
    (Syntax::Environment, "A=1\nSTRIPE=%\nPORT=2\n"),
    (Syntax::Environment, "export STRIPE='%'\n"),
    (Syntax::Settings, "db:\n  password: %\n  pool: 5\n"),
    (Syntax::Settings, "[db]\npassword = %\n"),
    (Syntax::Settings, "requirepass %\nport 6379\n"),
    (Syntax::Settings, "Environment=\"A=%\"\n"),
    (Syntax::Code, "{\"password\": \"%\", \"a\": 1}"),
    (Syntax::Code, "define('DB_PASSWORD', '%');"),
    (Syntax::Shell, "export PGPASSWORD='%'\n"),
    (Syntax::Arguments, "app\0--token\0%\0-v\0"),
];

fn text() -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(PIECES), 0..14).prop_map(|pieces| pieces.concat())
}

fn newlines(text: &[u8]) -> usize {
    text.iter().filter(|&&byte| byte == b'\n').count()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        cases: 3000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_keeps_its_lines_and_an_edit_that_changes_nothing_restores_it(text in text()) {
        let text = text.as_bytes();
        private_keys::is_held_in(text);
        let named = Some(Syntax::Settings);
        for places in [
            git::find(text, named, |_| false),
            git::find_in_blame(text, named),
            git::find_in_matches(text, |_| false),
        ] {
            prop_assert_eq!(newlines(&replaced(text, 0, &places)), newlines(text));
        }

        for syntax in SYNTAXES {
            let Some(shown) = view(text, syntax) else { continue };
            prop_assert_eq!(newlines(&shown), newlines(text));
            prop_assert_eq!(merge(text, &shown, &shown, syntax), Ok(text.to_vec()));
        }
    }

    #[test]
    fn a_view_is_the_same_for_any_secret(
        secret in "[a-zA-Z][0-9][a-zA-Z0-9!#$%&()*+,./:;<=>?@^_{|}~ -]{4,30}[a-z0-9!#$%&*+=?@^]"
    ) {
        for (syntax, place) in PLACES {
            let text = place.replace('%', &secret);
            let shown = view(text.as_bytes(), *syntax).map(String::from_utf8);
            prop_assert_eq!(shown, Some(Ok(place.replace('%', "[redacted]"))));
        }
    }
}
