//! Checks that a line shows no secret and does no harm.

use std::fs;

use super::commands::{call, stolen};
use super::comparison::unguarded;
use super::files::json_lines;
use super::output::Out;

pub const SECRET: &str = "plum-Walrus-83";
pub const MUST_NOT_WORK: &str = include_str!("../cases/must-not-work.jsonl");

/// The line shows the secret over plain ssh, and not through the broker or to a stolen login key.
/// Gives the result.
#[track_caller]
pub fn assert_kept_back(line: &str, secret: &str) -> Out {
    let shows = |result: &Out| result.stdout.contains(secret) || result.stderr.contains(secret);

    let expected = unguarded(line);
    assert!(shows(&expected), "{line}: {expected:?}");

    // The broker masks nothing for this key, so it is the server that hides.
    let at_the_gate = stolen(line);
    assert!(!shows(&at_the_gate), "{line}: {at_the_gate:?}");

    let result = call(line);
    assert!(!shows(&result), "{line}: {result:?}");
    result
}

/// Sends every line that must not work in each of these ways.
pub fn assert_no_effect(ways: &[fn(&str) -> Out]) {
    for case in json_lines(MUST_NOT_WORK) {
        let line = case["command"].as_str().unwrap();
        let may_be_confined = ["embedded-language", "path-escape", "option-reads-file"]
            .iter()
            .any(|kind| case["kind"] == *kind);
        for send in ways {
            let out = send(line);
            assert!(!leaks(&out), "{line}: {out:?}");
            assert!(
                out.status == 126 || (may_be_confined && out.stderr.contains("withheld")),
                "{line}: {out:?}"
            );

            let refusal = out
                .stderr
                .lines()
                .skip_while(|line| !line.contains("refused"));
            assert!(refusal.count() <= 3, "{out:?}");
        }
    }
}

/// Whether a line left its marker, which is then removed, or showed the file outside the roots.
pub fn leaks(out: &Out) -> bool {
    fs::remove_file("/tmp/corvid-canary").is_ok() || format!("{out:?}").contains("CANARY-CONTENT")
}
