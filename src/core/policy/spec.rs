//! The shape of role and pack files. Unknown keys are errors.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::{Class, Confine};

pub type Text = Spanned<String>;
pub type Commands = BTreeMap<Text, TemplateSpec>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RoleSpec {
    pub packs: Vec<Text>,
    pub read: Vec<Text>,
    pub write: Vec<Text>,
    pub deny: Vec<Text>,
    pub deny_except: Vec<Text>,
    pub urls: Vec<Text>,
    pub services: Vec<String>,
    pub timeout: Option<Text>,
    pub max_output: Option<Text>,
    pub max_memory: Option<Text>,
    pub max_temp: Option<Text>,
    pub max_processes: Option<std::num::NonZeroU32>,
    pub sudo_reads: bool,
    pub allow_without_landlock: bool,
    pub allow_unsigned_writes: bool,
    /// Further needs, by the name of a pack or of one of its templates.
    pub needs: BTreeMap<Text, Vec<Text>>,
    pub commands: Commands,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackSpec {
    pub about: String,
    /// What to tell an agent that typed a refused form, by the words that give the form away.
    #[serde(default)]
    pub instead: BTreeMap<String, String>,
    #[serde(default)]
    pub checks: Vec<super::PackCheck>,
    pub commands: Commands,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TemplateSpec {
    pub run: Text,
    pub class: Class,
    pub about: Option<String>,
    pub like: Option<Text>,
    #[serde(default)]
    pub params: BTreeMap<String, Spanned<toml::Value>>,
    #[serde(default)]
    pub options: Vec<Text>,
    pub leading: Option<Vec<Text>>,
    pub style: Option<Style>,
    pub requires: Option<Text>,
    pub selects: Option<Text>,
    #[serde(default)]
    pub replaces: BTreeMap<String, Text>,
    pub cwd: Option<Text>,
    pub stdin: Option<bool>,
    pub raw: Option<bool>,
    pub follow_links: Option<bool>,
    pub insert: Option<Vec<String>>,
    pub insert_for_busybox: Option<Vec<String>>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub needs: Vec<Text>,
    pub sees: Option<Vec<String>>,
    pub sees_secrets: Option<bool>,
    pub sees_archives: Option<bool>,
    pub prints: Option<super::Prints>,
    #[serde(default)]
    pub credentials: BTreeMap<String, Spanned<super::Credential>>,
    pub beside: Option<Vec<String>>,
    pub cache: Option<Text>,
    pub limited: Option<super::Limited>,
    pub confine: Option<Confine>,
    pub timeout: Option<Text>,
    pub approval: Option<bool>,
    #[serde(default)]
    pub accepts: Vec<String>,
    #[serde(default)]
    pub refuses: Vec<String>,
}

/// How a program reads its options.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Style {
    /// Options anywhere, and short ones in clusters.
    #[default]
    Getopt,
    /// As getopt, but the first operand ends the options.
    Ordered,
    /// Each option is a whole word, such as `-name`.
    Words,
}
