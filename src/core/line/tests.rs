use std::process::Command as Process;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::core::eval::text_of;

fn words(line: &str) -> Vec<String> {
    parse(line)
        .unwrap()
        .commands()
        .flat_map(|command| &command.words)
        .map(|word| word.text.clone())
        .collect()
}

fn streams(line: &str) -> (Sink, Sink) {
    let streams = parse(line)
        .unwrap()
        .commands()
        .next()
        .unwrap()
        .streams
        .clone();
    (streams.stdout, streams.stderr)
}

#[test]
fn quotes_comments_and_continuations() {
    assert_eq!(
        words(r#"a 'b c' "d\"e\n" f\ g '' x#y # z"#),
        ["a", "b c", "d\"e\\n", "f g", "", "x#y"]
    );
    assert_eq!(words("a\\\nb \\\n c &\\\n& d"), ["ab", "c", "d"]);
    assert_eq!(words(r#"grep "a$|b$" x$"#), ["grep", "a$|b$", "x$"]);
}

#[test]
fn and_and_or_bind_equally_and_before_a_semicolon() {
    fn shape(node: &Node<Command>) -> String {
        match node {
            Node::Pipeline(pipeline) => pipeline.commands[0].words[0].text.clone(),
            Node::Sequence(nodes) => nodes.iter().map(shape).collect::<Vec<_>>().join("; "),
            Node::Conditional { first, when, then } => {
                format!("({} {when:?} {})", shape(first), shape(then))
            }
        }
    }

    let script = parse("a || b | x &&\n c; d").unwrap();
    assert_eq!(shape(&script.root), "((a Failed b) Succeeded c); d");
    assert_eq!(words("a || b | x && c; d"), ["a", "b", "x", "c", "d"]);
}

#[test]
fn braces_expand_in_order() {
    assert_eq!(
        words("a /{x,y}/{2..1} {} {{.N}} {,z}"),
        ["a", "/x/2", "/x/1", "/y/2", "/y/1", "{}", "{{.N}}", "z"]
    );
}

#[test]
fn redirections_apply_left_to_right() {
    assert_eq!(streams("a >/dev/null 2>&1"), (Sink::Null, Sink::Null));
    assert_eq!(streams("a 2>&1 >/dev/null"), (Sink::Null, Sink::Stdout));
    assert_eq!(streams("a 2>/dev/null |& b"), (Sink::Stdout, Sink::Stdout));
    assert_eq!(streams("a >&2"), (Sink::Stderr, Sink::Stderr));
}

#[test]
fn only_unquoted_wildcards_are_globs() {
    let script = parse(r"a '*' /x/'[a]'*.log").unwrap();
    let globs: Vec<_> = script
        .commands()
        .flat_map(|c| &c.words)
        .map(|word| word.glob())
        .collect();
    assert_eq!(globs, [None, None, Some(r"/x/\[a\]*.log")]);
}

#[test]
fn what_needs_a_shell_is_refused_in_three_lines() {
    let lines = [
        "",
        " # x",
        "a &",
        "a &&",
        "| a",
        "a;;",
        "(a)",
        "a $x",
        "a \"$(b)\"",
        "a `b`",
        "a $'x'",
        "a > f",
        "a 3>&1",
        "a <<E",
        "a <(b)",
        "a 'b",
        "a \\",
        "a\rb",
        "a\0",
        "for x in a; do b; done",
        "a {b,{c,d}}",
        "a {x},y}",
        "a ~root",
        "a x=~",
        "a {fd}>/dev/null",
        "a {$,b}x",
        "a <x <y",
    ];
    for line in lines {
        let refusal = parse(line).expect_err(line).to_string();
        assert_eq!(refusal.lines().count(), 3, "{line:?}: {refusal}");
    }
}

#[test]
fn limits_are_named_in_the_refusal() {
    let cases = [
        ("a".repeat(MAX_LINE + 1), "32768"),
        ("a;".repeat(MAX_COMMANDS + 1), "64 commands"),
        ("a ".repeat(MAX_WORDS + 1), "2048 words"),
        (format!("a {}", "{a,b}".repeat(40)), "2048 words"),
        ("a {1..4000000000}".into(), "2048 words"),
    ];
    for (line, limit) in cases {
        assert!(parse(&line).unwrap_err().reason.contains(limit), "{limit}");
    }
    assert!(parse(&"a;".repeat(MAX_COMMANDS)).is_ok());
}

#[test]
fn visible_escapes_what_could_deceive_and_keeps_json_valid() {
    assert_eq!(visible("a\n\x1b[2K\u{202e}é连"), "a\\n\\u001b[2K\\u202eé连");
    let text = "\u{e0041}\u{7f}\u{2028}";
    let json = serde_json::to_string(text).unwrap();
    assert_eq!(
        serde_json::from_str::<String>(&visible(&json)).unwrap(),
        text
    );
}

/// The words that a real shell passes for `arguments`, with globbing off.
fn shell_words_of(shell: &str, arguments: &str) -> Vec<String> {
    let script = format!("set -f; printf '%s\\0' {arguments}");
    let output = Process::new(shell)
        .args(["-c", &script])
        .env_clear()
        .env("HOME", "~")
        .output()
        .unwrap();
    assert!(output.status.success(), "{shell} rejects {arguments:?}");
    String::from_utf8(output.stdout)
        .unwrap()
        .split_terminator('\0')
        .map(String::from)
        .collect()
}

fn shell_like() -> impl Strategy<Value = String> {
    let atoms = [
        "a", "b", "é", "1", " ", " ", "\t", "'", "'", "\"", "\"", "\\", "\\\n", "$", "$?", "#",
        "{", "}", ",", "..", "~", "/", "=", ":", "*", "[", "]", "!", "-", "%", "'\n'", "\"|;\"",
        "{a,b}", "{1..2}",
    ];
    prop::collection::vec(prop::sample::select(atoms.to_vec()), 1..10)
        .prop_map(|atoms| atoms.concat())
}

fn is_inert(word: &Word) -> bool {
    word.glob().is_none() && !word.starts_at_home() && !word.has_run_time_value()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_accepted_line_has_the_words_that_bash_and_dash_give_it(typed in shell_like()) {
        let arguments = format!("first {typed}");
        if let Ok(script) = parse(&arguments)
            && let [command] = script.commands().collect::<Vec<_>>()[..]
        {
            let ours: Vec<_> = command.words.iter().map(|word| text_of(word, 0)).collect();
            prop_assert_eq!(&ours, &shell_words_of("/bin/bash", &arguments));

            // dash has no {a,b} lists.
            if !(typed.contains('{') && (typed.contains(',') || typed.contains(".."))) {
                prop_assert_eq!(&ours, &shell_words_of("/bin/dash", &arguments));
            }
        }
    }

    #[test]
    fn quoting_then_parsing_gives_the_argv_back(
        rest in prop::collection::vec(prop_oneof!["[^\\x00]{0,6}", shell_like()], 0..5),
    ) {
        let argv = [vec!["program".to_string()], rest].concat();
        let line = quote_all(&argv);
        prop_assert_eq!(words(&line), argv);

        let script = parse(&line).unwrap();
        prop_assert!(script.commands().flat_map(|command| &command.words).all(is_inert));
    }
}
