//! One allowed command.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::items::Item;
use super::needs::Needs;
use super::options::Options;
use super::params::Param;
use super::sight::{Credential, Prints, Sight};
use super::spec::{Confine, Limited, Style};
use crate::core::policy::{Class, PathUse, Spared};
use crate::core::secrets::{self, Syntax};

/// As the value of one of a template's variables, it stands for the command's temporary folder.
pub const OWN_TEMP: &str = "$TMPDIR";

#[derive(Debug)]
pub struct Template {
    /// `NAME` for a role's own template and `PACK.NAME` for a pack's.
    pub name: String,
    pub about: Option<String>,
    /// The form as written.
    pub run: String,
    pub class: Class,
    pub sudo: bool,
    pub programs: Vec<String>,
    pub(crate) items: Vec<Item>,
    /// How many of `items`, from the start, are the fixed words of a subcommand.
    pub(crate) subcommands: usize,
    pub(crate) options: Options,
    /// The options before the subcommand, where they differ from those after it.
    pub(crate) leading: Option<Options>,
    pub(crate) style: Style,
    pub(crate) requires: Vec<String>,
    /// Options with which it reads only some files of a tree.
    pub(crate) selects: Vec<String>,
    pub(crate) params: BTreeMap<String, Arc<Param>>,
    /// What the program does with the current folder when it is given no such path.
    pub(crate) cwd: Option<PathUse>,
    pub(crate) insert: Vec<String>,
    /// In place of `insert` where the program is BusyBox, which knows fewer options.
    pub insert_for_busybox: Option<Vec<String>>,
    pub stdin: bool,
    /// Its input and output are a protocol, spoken while it runs, so neither can be masked,
    /// searched or held.
    pub raw: bool,
    pub follow_links: bool,
    pub env: BTreeMap<String, String>,
    pub needs: Needs,
    /// Default `deny` patterns that are lifted for it, because it prints nothing secret from such
    /// files.
    pub spared: Spared,
    /// It gets files as they are, and not views of them.
    pub sees_secrets: bool,
    /// It prints no member's content, so an archive need not be searched first.
    pub sees_archives: bool,
    /// Set where it is safe only because its output is hidden.
    pub prints: Option<Prints>,
    /// By the variable that is to hold each.
    pub credentials: BTreeMap<String, Credential>,
    /// Files next to a `read_path` that it reads too. `{}` stands for that path's name.
    pub beside: Vec<String>,
    pub limited: Option<Limited>,
    pub confine: Confine,
    pub timeout: Option<Duration>,
    pub approval: bool,
    pub accepts: Vec<String>,
    pub refuses: Vec<String>,
}

impl Template {
    pub fn sight(&self) -> Sight {
        if self.sees_secrets || self.class > Class::Read || self.confine != Confine::Full {
            Sight::RealValues
        } else if self.raw {
            Sight::ExactOrNothing
        } else {
            Sight::Views
        }
    }

    /// The variables in `env` whose values look like secrets.
    pub fn secret_variables(&self) -> impl Iterator<Item = &String> {
        self.env
            .iter()
            .filter(|(name, value)| is_secret(name, value))
            .map(|(name, _)| name)
    }

    pub fn is_raw_writer(&self) -> bool {
        self.raw && self.class > Class::Read
    }

    pub fn is_of_pack(&self) -> bool {
        self.name.contains('.')
    }

    /// Whether it runs code that the caller wrote, so that only a sandbox makes it safe.
    pub fn takes_script(&self) -> bool {
        self.has_param(|param| matches!(param, Param::Script))
    }

    /// Without a list of options, a template matches word for word.
    pub(crate) fn parses_options(&self) -> bool {
        !self.options.entries.is_empty() || self.leading.is_some()
    }

    pub(crate) fn has_param(&self, is_wanted: impl Fn(&Param) -> bool) -> bool {
        self.params.values().any(|param| is_wanted(param))
    }

    /// The fixed words after the program's name, such as `compose ps`.
    pub(crate) fn subcommand(&self) -> Option<String> {
        if self.subcommands == 0 {
            return None;
        }

        let items = &self.items[..self.subcommands];
        let words: Vec<_> = items.iter().map(|item| item.choices().join("|")).collect();
        Some(words.join(" "))
    }

    /// The class that a line has when it is written as `run` is.
    #[cfg(feature = "client")]
    pub(super) fn class_as_written(&self) -> Class {
        if self.sudo { Class::Admin } else { self.class }
    }

    /// Refuses keys that are each sound alone, but that together would undo the sandbox.
    pub(super) fn check_consistent(&self) -> Result<(), &'static str> {
        let is_read = self.class == Class::Read;
        if is_read && self.confine == Confine::None {
            return Err(
                "a read is always confined: name what it needs in `needs`, or give it a higher \
                 class",
            );
        }
        if is_read && self.takes_write_path() {
            return Err("a read cannot take a write_path: set class = \"write\"");
        }

        if self.confine == Confine::Seccomp && self.caller_can_choose_a_file() {
            return Err(
                "with confine = \"seccomp\" any file is readable, so it cannot take paths to \
                 read, text, input or programs: use word, int, one_of or pattern",
            );
        }
        if !self.credentials.is_empty() && (self.takes_script() || self.raw) {
            return Err(
                "a script or a raw stream could give a credential away: take fixed words, or \
                 leave it out",
            );
        }
        if self.parses_options() && self.items.iter().any(Item::names_option) {
            return Err(
                "a command with `options` cannot also have one in `run`: list it in `options` and \
                 `requires`",
            );
        }
        Ok(())
    }

    fn takes_write_path(&self) -> bool {
        let write = Some(PathUse::Write);
        self.cwd == write || self.has_param(|param| param.path_use() == write)
    }

    fn caller_can_choose_a_file(&self) -> bool {
        let by_argument = self.has_param(|param| match param {
            Param::Path(PathUse::Look) => false,
            Param::Command => true,
            other => other.is_open(),
        });
        by_argument || self.cwd.is_some() || self.stdin || self.needs.starts_programs()
    }
}

fn is_secret(name: &str, value: &str) -> bool {
    let setting = format!("{name}={value}");
    !secrets::find(setting.as_bytes(), Syntax::Settings).is_empty()
}
