//! The shape of role and pack files. Unknown keys are errors.
//!
//! The comments on the fields of [`RoleSpec`] and [`TemplateSpec`] are the descriptions in the JSON
//! Schema, so they are written for an operator.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::Deref;

use serde::Deserialize;
use toml::Spanned;

#[cfg(feature = "client")]
use super::params::{PATH_TYPES, table_schema};
use super::sight::{Credential, Prints};
use crate::core::policy::Class;

pub type Text = Located<String>;
pub type Commands = BTreeMap<Text, TemplateSpec>;

#[derive(Default, Deserialize)]
#[cfg_attr(feature = "client", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "client", schemars(title = "corvid-ssh role"))]
#[serde(deny_unknown_fields, default)]
pub struct RoleSpec {
    /// Built-in packs, such as inspect.
    pub packs: Vec<Text>,
    /// Where path arguments may lead.
    pub read: Vec<Text>,
    /// Where write and admin commands may write.
    pub write: Vec<Text>,
    /// Patterns that stay closed inside the roots.
    pub deny: Vec<Text>,
    /// Names that the default patterns do not cover.
    pub deny_except: Vec<Text>,
    /// The prefixes of the url type.
    pub urls: Vec<Text>,
    /// The values of the service type.
    pub services: Vec<String>,
    /// For a whole line.
    #[cfg_attr(feature = "client", schemars(extend("default" = "60s")))]
    pub timeout: Option<Text>,
    /// For stdout and stderr together.
    #[cfg_attr(feature = "client", schemars(extend("default" = "64MiB")))]
    pub max_output: Option<Text>,
    /// For each read command.
    #[cfg_attr(feature = "client", schemars(extend("default" = "1GiB")))]
    pub max_memory: Option<Text>,
    /// For each read command.
    #[cfg_attr(feature = "client", schemars(extend("default" = "1GiB")))]
    pub max_temp: Option<Text>,
    /// For each read command.
    #[cfg_attr(feature = "client", schemars(extend("default" = 128)))]
    pub max_processes: Option<NonZeroU32>,
    /// Read templates may also run under sudo.
    pub sudo_reads: bool,
    /// Run with seccomp alone where there is no Landlock.
    pub allow_without_landlock: bool,
    /// The login key alone may write.
    pub allow_unsigned_writes: bool,
    /// Further needs of built-in templates, by the name of a pack or of a template in it.
    pub needs: BTreeMap<Text, Vec<Text>>,
    /// The role's own templates, by name.
    pub commands: Commands,
}

#[derive(Deserialize)]
#[cfg_attr(feature = "client", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct TemplateSpec {
    /// The command, one word an argument, with {placeholders}.
    pub run: Text,
    /// How much it may do.
    pub class: Class,
    /// One line for corvid-ssh --list.
    pub about: Option<String>,
    /// Another command of this file to start from.
    pub like: Option<Text>,
    /// Each placeholder's type.
    #[serde(default)]
    #[cfg_attr(feature = "client", schemars(schema_with = "table_schema"))]
    pub params: BTreeMap<String, Located<toml::Value>>,
    /// Option names, then their values: "-n --lines {int}".
    #[serde(default)]
    pub options: Vec<Text>,
    /// The options before the subcommand.
    pub leading: Option<Vec<Text>>,
    /// How the program reads options.
    pub style: Option<Style>,
    /// Options of which one must be given.
    pub requires: Option<Text>,
    /// Options with which it reads only some files of a tree.
    pub selects: Option<Text>,
    /// For an operand, the options that take its place.
    #[serde(default)]
    pub replaces: BTreeMap<String, Text>,
    /// What it does with the current folder when given no path.
    #[cfg_attr(feature = "client", schemars(extend("enum" = PATH_TYPES)))]
    pub cwd: Option<Text>,
    /// It may read standard input.
    pub stdin: Option<bool>,
    /// Its input and output are a protocol, such as git's. They are not masked or searched.
    pub raw: Option<bool>,
    /// It follows links inside a tree.
    pub follow_links: Option<bool>,
    /// Words that the gate adds after the subcommand.
    pub insert: Option<Vec<String>>,
    /// In place of insert, where the program is BusyBox.
    pub insert_for_busybox: Option<Vec<String>>,
    /// Variables that the gate sets.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// What it may do beyond its arguments, such as read:PATH or network.
    #[serde(default)]
    pub needs: Vec<Text>,
    /// Default deny patterns that it may read.
    #[serde(rename = "sees")]
    pub lifted_deny_patterns: Option<Vec<String>>,
    /// It gets files as they are, and not views of them. Its output is hidden instead.
    pub sees_secrets: Option<bool>,
    /// It prints no member's content, so it may have an archive that holds secrets.
    pub sees_archives: Option<bool>,
    /// The kind of text in which its output is hidden.
    pub prints: Option<Prints>,
    /// Variables whose values the gate reads from files on the server.
    #[serde(default)]
    pub credentials: BTreeMap<String, Located<Credential>>,
    /// Files next to a read_path that it reads too.
    pub beside: Option<Vec<String>>,
    /// Only for a built-in pack: how the names of its program's own cache folders start.
    pub cache: Option<Text>,
    /// What it leaves out, without a word, for an account that lacks the rights. The caller is
    /// told.
    pub limited: Option<Limited>,
    /// Which sandbox it gets.
    pub confine: Option<Confine>,
    /// In place of the role's.
    pub timeout: Option<Text>,
    /// Ask the operator at every safety level.
    pub approval: Option<bool>,
    /// Lines that it must match.
    #[serde(default)]
    pub accepts: Vec<String>,
    /// Lines that the role must refuse.
    #[serde(default)]
    pub refuses: Vec<String>,
}

/// How a program reads its options.
///
/// - `Getopt`: options anywhere, and short ones in clusters.
/// - `Ordered`: the same, but the first operand ends the options.
/// - `Words`: each option is a whole word, such as `-name`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[cfg_attr(feature = "client", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Style {
    #[default]
    Getopt,
    Ordered,
    Words,
}

/// A command's sandbox. `Seccomp` is for programs such as `ss -p`, which any Landlock ruleset
/// breaks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[cfg_attr(feature = "client", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Confine {
    #[default]
    Full,
    Seccomp,
    None,
}

/// What a program leaves out, without a word, for an account that lacks the rights.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[cfg_attr(feature = "client", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Limited {
    Processes,
    Journal,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackSpec {
    pub about: String,
    /// What to tell an agent that typed a refused form, by the words that give the form away.
    #[serde(default)]
    pub instead: BTreeMap<String, String>,
    #[serde(default)]
    pub checks: Vec<PackCheck>,
    pub commands: Commands,
}

/// A line that changes nothing, and that succeeds if the pack can be used in full.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackCheck {
    /// `{read}`, `{write}`, `{service}` or `{url}` in it stands for each of the role's.
    pub(super) run: String,
    /// Words that show success whatever the exit status, for a program that has no harmless way to
    /// succeed.
    pub proved_by: Option<String>,
    /// Words, in the output or a refusal, that show that the server or the role has no use for this
    /// check.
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

/// A value and its place in the file. Unlike [`Spanned`], it can have a JSON Schema.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(transparent)]
pub struct Located<T>(Spanned<T>);

impl<T> Deref for Located<T> {
    type Target = Spanned<T>;

    fn deref(&self) -> &Spanned<T> {
        &self.0
    }
}

#[cfg(feature = "client")]
impl<T: schemars::JsonSchema> schemars::JsonSchema for Located<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        T::schema_name()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        T::json_schema(generator)
    }
}
