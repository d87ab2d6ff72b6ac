//! The commands with which `doctor` tries a role's packs on a server, and what their answers mean.

use serde::Deserialize;

use super::Role;
use crate::core::line::quote;

/// How many of a role's roots, services or URLs are tried.
const MAX_VALUES: usize = 16;

/// A line that changes nothing, and that succeeds if the pack can be used in full.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackCheck {
    /// `{read}`, `{write}`, `{service}` or `{url}` in it stands for each of the role's.
    run: String,
    /// Words that show success whatever the exit status, for a program that has no harmless way to succeed.
    pub proved_by: Option<String>,
    /// Words, in the output or a refusal, that show that the server or the role has no use for this check.
    pub absent_if: Option<String>,
    #[serde(default)]
    pub symptoms: Vec<Symptom>,
}

/// A known way to fail, or to see too little. It counts even if the line succeeds.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Symptom {
    /// Words in the output, in any letter case.
    pub says: String,
    pub means: String,
    /// `{user}` stands for the host's account.
    pub fix: String,
}

/// One line to run.
pub struct Trial {
    pub pack: &'static str,
    pub line: String,
    pub check: &'static PackCheck,
}

impl Role {
    pub fn trials(&self) -> Vec<Trial> {
        let mut trials = Vec::new();
        for pack in &self.packs {
            for check in &pack.contents().checks {
                for line in self.lines_of(check) {
                    trials.push(Trial {
                        pack: pack.name,
                        line,
                        check,
                    });
                }
            }
        }
        trials
    }

    fn lines_of(&self, check: &PackCheck) -> Vec<String> {
        let lists = [
            ("{read}", &self.read),
            ("{write}", &self.write),
            ("{service}", &self.services),
            ("{url}", &self.urls),
        ];
        let Some((placeholder, values)) =
            lists.into_iter().find(|(name, _)| check.run.contains(name))
        else {
            return vec![check.run.clone()];
        };
        values
            .iter()
            .take(MAX_VALUES)
            .map(|value| check.run.replace(placeholder, &as_word(value)))
            .collect()
    }
}

/// A `~` in quotes would not be the home folder.
fn as_word(value: &str) -> String {
    match value.strip_prefix("~/") {
        Some(rest) => format!("~/{}", quote(rest)),
        None if value == "~" => value.into(),
        None => quote(value).into(),
    }
}
