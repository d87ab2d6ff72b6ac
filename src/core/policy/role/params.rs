//! Placeholder types: which single argument each one takes.

use std::fmt;
use std::sync::OnceLock;

use regex_lite::Regex;
use toml::{Table, Value};

use super::lists::Lists;
use crate::core::policy::PathUse;

/// Every name that [`Param::named`] knows.
const NAMED_TYPES: &[&str] = &[
    "word",
    "text",
    "script",
    "int",
    "look_path",
    "read_path",
    "tree_path",
    "repo_path",
    "write_path",
    "url",
    "service",
    "command",
];

#[cfg(feature = "client")]
pub const PATH_TYPES: &[&str] = &[
    "look_path",
    "read_path",
    "tree_path",
    "repo_path",
    "write_path",
];

#[derive(Debug)]
pub enum Param {
    Word,
    Text,
    /// Code for an interpreter. Safe only in a sandbox.
    Script,
    Int {
        min: u64,
        max: u64,
    },
    OneOf(Vec<String>),
    Pattern(Pattern),
    Path(PathUse),
    /// Starts with one of the role's `urls`.
    Url,
    /// One of the role's `services`.
    Service,
    /// The words up to `;` or `{} +`, as find's `-exec` takes them.
    Command,
}

#[derive(Debug)]
pub struct Pattern {
    wanted: Expression,
    except: Option<Expression>,
    about: Option<String>,
}

/// A match of a whole argument. It is compiled at first use, since a one-shot gate tries few of a
/// pack's patterns.
#[derive(Debug)]
struct Expression {
    source: String,
    anchored: OnceLock<Result<Regex, regex_lite::Error>>,
}

impl Param {
    pub fn named(name: &str) -> Option<Param> {
        Some(match name {
            "word" => Param::Word,
            "text" => Param::Text,
            "script" => Param::Script,
            "int" => Param::Int {
                min: 0,
                max: u64::MAX,
            },
            "look_path" => Param::Path(PathUse::Look),
            "read_path" => Param::Path(PathUse::Read),
            "tree_path" => Param::Path(PathUse::Tree),
            "repo_path" => Param::Path(PathUse::Repository),
            "write_path" => Param::Path(PathUse::Write),
            "url" => Param::Url,
            "service" => Param::Service,
            "command" => Param::Command,
            _ => return None,
        })
    }

    pub fn from_toml(value: &Value) -> Result<Param, String> {
        let param = match value {
            Value::String(name) => Param::named(name),
            Value::Table(table) => Param::from_table(table),
            _ => None,
        };
        param.ok_or_else(not_a_type)
    }

    fn from_table(table: &Table) -> Option<Param> {
        let mut keys: Vec<_> = table.keys().map(String::as_str).collect();
        keys.sort_unstable();

        match keys[..] {
            ["one_of"] => {
                let choices: Vec<String> = table["one_of"].clone().try_into().ok()?;
                (!choices.is_empty()).then_some(Param::OneOf(choices))
            }
            ["pattern"] | ["about" | "except", "pattern"] | ["about", "except", "pattern"] => {
                Pattern::from_table(table).map(Param::Pattern)
            }
            ["min"] | ["max"] | ["max", "min"] => {
                let min = bound(table, "min", 0)?;
                let max = bound(table, "max", u64::MAX)?;
                (min <= max).then_some(Param::Int { min, max })
            }
            _ => None,
        }
    }

    /// Compiles a pattern now, to report it if it is wrong.
    pub fn validate(&self) -> Result<(), String> {
        let Param::Pattern(pattern) = self else {
            return Ok(());
        };
        if let Some(except) = &pattern.except {
            except.validate()?;
        }
        pattern.wanted.validate()
    }

    pub fn takes(&self, text: &str, lists: &Lists) -> bool {
        match self {
            Param::Word => {
                !text.is_empty()
                    && !text.starts_with('-')
                    && !text.contains(|c: char| c == '/' || c.is_control())
            }
            Param::Text | Param::Script => true,
            Param::Int { min, max } => {
                !text.starts_with('+') && text.parse().is_ok_and(|n| (*min..=*max).contains(&n))
            }
            Param::OneOf(choices) => choices.iter().any(|choice| choice == text),
            Param::Pattern(pattern) => pattern.takes(text),
            Param::Path(_) => !text.is_empty(),
            Param::Url => lists.has_url(text),
            Param::Service => lists.has_service(text),
            Param::Command => false,
        }
    }

    /// Whether the type would take any option at all, were a leading dash not refused for it.
    pub fn is_open(&self) -> bool {
        matches!(self, Param::Text | Param::Script | Param::Path(_))
    }

    pub fn path_use(&self) -> Option<PathUse> {
        match self {
            Param::Path(path_use) => Some(*path_use),
            _ => None,
        }
    }
}

/// None if it is given, and is not a whole number from zero up.
fn bound(table: &Table, key: &str, default: u64) -> Option<u64> {
    match table.get(key) {
        Some(value) => value.as_integer()?.try_into().ok(),
        None => Some(default),
    }
}

fn not_a_type() -> String {
    let names: Vec<_> = NAMED_TYPES.iter().map(|name| format!("{name:?}")).collect();
    format!(
        "this is not a placeholder type, or allows nothing: use {}, {{ one_of = [...] }}, \
         {{ pattern = '...' }} or {{ min = N, max = N }}",
        names.join(", ")
    )
}

/// The JSON Schema of a template's `params`, as [`Param::from_toml`] reads each.
#[cfg(feature = "client")]
pub fn table_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    use serde_json::json;

    let text = json!({"type": "string"});
    let number = json!({"type": "integer", "minimum": 0});
    let one_of = json!({
        "type": "object",
        "additionalProperties": false,
        "required": ["one_of"],
        "properties": {"one_of": {"type": "array", "minItems": 1, "items": text}},
    });
    let pattern = json!({
        "type": "object",
        "additionalProperties": false,
        "required": ["pattern"],
        "properties": {"pattern": text, "except": text, "about": text},
    });
    let range = json!({
        "type": "object",
        "additionalProperties": false,
        "minProperties": 1,
        "properties": {"min": number, "max": number},
    });

    schemars::json_schema!({
        "type": "object",
        "additionalProperties": {"anyOf": [{"enum": NAMED_TYPES}, one_of, pattern, range]},
    })
}

impl Pattern {
    fn from_table(table: &Table) -> Option<Pattern> {
        if !table.values().all(Value::is_str) {
            return None;
        }

        let text = |key| table.get(key).and_then(Value::as_str);
        Some(Pattern {
            wanted: Expression::new(text("pattern")?),
            except: text("except").map(Expression::new),
            about: text("about").map(String::from),
        })
    }

    /// If either expression does not compile, nothing is allowed.
    fn takes(&self, text: &str) -> bool {
        let Ok(wanted) = self.wanted.anchored() else {
            return false;
        };
        if !wanted.is_match(text) {
            return false;
        }

        match self.except.as_ref().map(Expression::anchored) {
            None => true,
            Some(Ok(except)) => !except.is_match(text),
            Some(Err(_)) => false,
        }
    }
}

impl Expression {
    fn new(source: &str) -> Self {
        Expression {
            source: source.into(),
            anchored: OnceLock::new(),
        }
    }

    /// It is compiled alone here, so that `a)|(b` cannot slip out of the anchors.
    fn validate(&self) -> Result<(), String> {
        match Regex::new(&self.source) {
            Ok(_) => Ok(()),
            Err(error) => Err(format!(
                "this pattern does not compile ({error}): correct the expression"
            )),
        }
    }

    fn anchored(&self) -> &Result<Regex, regex_lite::Error> {
        self.anchored
            .get_or_init(|| Regex::new(&format!("^(?:{})$", self.source)))
    }
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Param::Word => f.write_str("a word with no slash and no leading dash"),
            Param::Text => f.write_str("text"),
            Param::Script => f.write_str("a script"),
            Param::Int {
                min: 0,
                max: u64::MAX,
            } => f.write_str("a whole number"),
            Param::Int { min, max: u64::MAX } => write!(f, "a whole number from {min}"),
            Param::Int { min, max } => write!(f, "a whole number from {min} to {max}"),
            Param::OneOf(choices) => write!(f, "one of {}", choices.join(", ")),
            Param::Pattern(pattern) => pattern.fmt(f),
            Param::Path(PathUse::Write) => f.write_str("a path under the write roots"),
            Param::Path(_) => f.write_str("a path under the roots"),
            Param::Url => f.write_str("a URL under the role's `urls`"),
            Param::Service => f.write_str("one of the role's `services`"),
            Param::Command => f.write_str("an allowed read of {}, ended by \\; or +"),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(about) = &self.about {
            return f.write_str(about);
        }

        write!(f, "text matching {}", self.wanted.source)?;
        if let Some(except) = &self.except {
            write!(f, " but not {}", except.source)?;
        }
        Ok(())
    }
}
