//! The rules against `tests/cases/secrets/`: secrets in their natural places, and real lines that
//! hold none.

use std::path::Path;

use serde::Deserialize;

use crate::core::secrets::{Syntax, view};

#[derive(Deserialize)]
struct Case {
    file: Option<String>,
    output: Option<String>,
    text: String,
    secret: Option<String>,
}

impl Case {
    fn all(lines: &str) -> Vec<Case> {
        lines
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// The text as the agent gets it: hidden on the server, and then masked by the broker.
    fn shown(&self) -> String {
        let reads_a_log = |line: &&String| {
            ["cat ", "tail ", "head ", "grep "]
                .iter()
                .any(|start| line.starts_with(start))
        };
        let on_server = match &self.file {
            Some(file) => Syntax::of(Path::new(file)),
            None => self
                .output
                .as_ref()
                .filter(reads_a_log)
                .is_none()
                .then_some(Syntax::Report),
        };

        let mut text = self.text.clone().into_bytes();
        if let Some(syntax) = on_server {
            text = view(&text, syntax).unwrap_or(text);
        }
        text = view(&text, Syntax::Output).unwrap_or(text);
        String::from_utf8(text).unwrap()
    }

    /// Any six characters of it, or all of a shorter one, that the text has nowhere else.
    fn leaks(&self) -> bool {
        let secret = self.secret.as_deref().unwrap();
        let elsewhere = self.text.replace(secret, "\0");
        let shown = self.shown();

        let characters: Vec<_> = secret.chars().collect();
        let mut pieces = characters
            .windows(characters.len().min(6))
            .map(String::from_iter);
        pieces.any(|piece| shown.contains(&piece) && !elsewhere.contains(&piece))
    }
}

fn wrong(cases: &[Case], is_wrong: impl Fn(&Case) -> bool) -> usize {
    let wrong: Vec<_> = cases.iter().filter(|case| is_wrong(case)).collect();
    for case in &wrong {
        println!(
            "{}: {:?}\n    {:?}",
            case.file.as_ref().or(case.output.as_ref()).unwrap(),
            case.text,
            case.shown()
        );
    }
    println!("{} of {} are wrong", wrong.len(), cases.len());
    wrong.len()
}

fn check(secrets: &str, clean: &str) {
    let secrets = Case::all(secrets);
    let clean = Case::all(clean);

    let missed = wrong(&secrets, Case::leaks);
    let changed = wrong(&clean, |case| case.shown() != case.text);
    assert!(
        missed * 100 <= secrets.len() * 2,
        "{missed} secrets were shown"
    );
    assert!(
        changed * 100 <= clean.len(),
        "{changed} clean lines were changed"
    );
}

#[test]
fn of_the_tuning_cases_98_in_100_secrets_are_hidden_and_99_in_100_clean_lines_kept() {
    check(
        include_str!("../../../../tests/cases/secrets/secrets-tuning.jsonl"),
        include_str!("../../../../tests/cases/secrets/clean-tuning.jsonl"),
    );
}

#[test]
fn so_are_those_of_the_cases_that_were_held_out() {
    check(
        include_str!("../../../../tests/cases/secrets/secrets-held-out.jsonl"),
        include_str!("../../../../tests/cases/secrets/clean-held-out.jsonl"),
    );
}

#[test]
fn so_are_the_secrets_that_were_written_afterwards() {
    check(
        include_str!("../../../../tests/cases/secrets/secrets-fresh.jsonl"),
        "",
    );
}
