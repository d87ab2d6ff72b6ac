//! The lines with which `doctor` tries a role's packs on a server.

use super::definition::Role;
use super::spec::PackCheck;
use crate::core::line::quote;

/// How many of a role's roots, services or URLs are tried.
const MAX_VALUES: usize = 16;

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
            ("{service}", &self.lists.services),
            ("{url}", &self.lists.urls),
        ];
        let named = lists.into_iter().find(|(name, _)| check.run.contains(name));
        let Some((placeholder, values)) = named else {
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
