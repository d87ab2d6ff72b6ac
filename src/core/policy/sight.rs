//! What a command may see of secrets, and how what it prints is hidden.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use super::{Class, Confine, PathUse, Role, Run, Spared, Template};
use crate::core::secrets::stream::Hider;
use crate::core::secrets::{self, Syntax};

/// What a command gets when it opens a file that has secret values.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sight {
    Views,
    /// Its output is taken for an exact copy, so such a file is closed.
    ExactOrNothing,
    /// The file as it is. Its output is hidden instead.
    RealValues,
}

/// What kind of text a program prints, where that may hold secrets.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Prints {
    Report,
    Settings,
    Environment,
    Git,
    Blame,
    Matches,
}

/// Where the value of one of a command's variables is kept on the server.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credential {
    pub file: String,
    /// The setting that has it. Without this, it is the file's first line.
    pub key: Option<String>,
}

impl Template {
    pub fn sight(&self) -> Sight {
        if self.sees_secrets || self.class > Class::Read || self.confine != Confine::Full {
            return Sight::RealValues;
        }
        if self.raw {
            Sight::ExactOrNothing
        } else {
            Sight::Views
        }
    }

    /// The variables in `env` whose values look like secrets.
    pub fn secret_variables(&self) -> impl Iterator<Item = &String> {
        let is_secret = |name: &str, value: &str| {
            !secrets::find(format!("{name}={value}").as_bytes(), Syntax::Settings).is_empty()
        };
        self.env
            .iter()
            .filter(move |(name, value)| is_secret(name, value))
            .map(|(name, _)| name)
    }
}

impl Run {
    /// None if all that it can print came from views, logs and its caller.
    pub fn prints(&self) -> Option<Prints> {
        let template = &self.template;
        if template.raw {
            return None;
        }

        let reaches_further = template.sees_secrets
            || template.confine != Confine::Full
            || !template.credentials.is_empty()
            || !self.needs.read.is_empty()
            || self.needs.connects()
            || self.reads_repository();
        template
            .prints
            .or(reaches_further.then_some(Prints::Report))
    }

    /// The syntax of the file that an argument names, as `FILE` or `REVISION:FILE`.
    pub fn syntax_named(&self) -> Option<Syntax> {
        let mut names = self
            .args
            .iter()
            .filter(|arg| arg.path.is_none())
            .filter_map(|arg| arg.word.text.rsplit(':').next());
        names.find_map(|name| Syntax::of(&Path::new("/").join(name)))
    }

    pub fn reads_repository(&self) -> bool {
        self.args
            .iter()
            .map(|arg| arg.path)
            .chain([self.cwd])
            .any(|path| path == Some(PathUse::Repository))
    }
}

impl Prints {
    /// `known` are values that the command was given, which are hidden wherever they stand. `named` is from
    /// [`Run::syntax_named`].
    pub fn hider(self, role: Arc<Role>, named: Option<Syntax>, known: Vec<Vec<u8>>) -> Hider {
        let find = move |text: &[u8]| {
            let is_closed = |path: &Path| role.deny.covering(path, &Spared::ENV_FILES).is_some();
            let mut places = match self {
                Prints::Report => secrets::find(text, Syntax::Report),
                Prints::Settings => secrets::find(text, Syntax::Settings),
                Prints::Environment => secrets::find(text, Syntax::Environment),
                Prints::Git => secrets::git::find(text, named, is_closed),
                Prints::Blame => secrets::git::find_in_blame(text, named),
                Prints::Matches => secrets::git::find_in_matches(text, is_closed),
            };
            places.extend(
                known
                    .iter()
                    .flat_map(|value| secrets::find_value(text, value)),
            );
            secrets::joined(places)
        };

        match self {
            Prints::Report | Prints::Settings => {
                Hider::new(find, |line| !line[0].is_ascii_whitespace())
            }
            Prints::Environment => Hider::new(find, |_| false),
            Prints::Matches => Hider::new(find, |_| true),
            Prints::Git | Prints::Blame => Hider::new(find, secrets::git::starts_part),
        }
    }
}
