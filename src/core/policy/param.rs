//! Placeholder types: which single argument each one takes.

use std::fmt;
use std::sync::OnceLock;

use regex_lite::Regex;
use toml::Value;

use super::Role;

/// What the program does with a path, which decides what its sandbox grants.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PathUse {
    /// Names and sizes, down a whole tree. No content.
    Look,
    /// The content of one file.
    Read,
    /// The content of a file, or of everything under a folder but the denied names.
    Tree,
    /// The whole git repository around a folder.
    Repository,
    Write,
    /// A path that the operator wrote into the template, which needs no root.
    Fixed,
}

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
    Pattern {
        pattern: Expression,
        except: Option<Expression>,
        about: Option<String>,
    },
    Path(PathUse),
    /// Starts with one of the role's `urls`.
    Url,
    /// One of the role's `services`.
    Service,
    /// The words up to `;` or `{} +`, as find's `-exec` takes them.
    Command,
}

/// A match of a whole argument. It is compiled at first use, since a one-shot gate tries few of a pack's patterns.
#[derive(Debug)]
pub struct Expression(String, OnceLock<Result<Regex, regex_lite::Error>>);

const TYPES: &str = "\"word\", \"text\", \"script\", \"int\", \"look_path\", \"read_path\", \"tree_path\", \
    \"repo_path\", \"write_path\", \"url\", \"service\", \"command\", { one_of = [...] }, { pattern = '...' } \
    or { min = N, max = N }";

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
        let from_table = |table: &toml::Table| {
            let bound = |key, default| {
                table
                    .get(key)
                    .map_or(Some(default), |n| n.as_integer()?.try_into().ok())
            };
            let text = |key| {
                table.get(key).map_or(Some(None), |text| {
                    text.as_str().map(|text| Some(text.to_string()))
                })
            };
            let expression = |source| Expression(source, OnceLock::new());
            let mut keys: Vec<_> = table.keys().map(String::as_str).collect();
            keys.sort_unstable();
            match keys[..] {
                ["one_of"] => {
                    let choices: Vec<String> = table["one_of"].clone().try_into().ok()?;
                    (!choices.is_empty()).then_some(Param::OneOf(choices))
                }
                ["pattern"] | ["about" | "except", "pattern"] | ["about", "except", "pattern"] => {
                    Some(Param::Pattern {
                        pattern: expression(text("pattern")??),
                        except: text("except")?.map(expression),
                        about: text("about")?,
                    })
                }
                ["min"] | ["max"] | ["max", "min"] => {
                    let (min, max) = (bound("min", 0)?, bound("max", u64::MAX)?);
                    (min <= max).then_some(Param::Int { min, max })
                }
                _ => None,
            }
        };
        let param = value
            .as_str()
            .and_then(Param::named)
            .or_else(|| value.as_table().and_then(from_table));
        param.ok_or_else(|| {
            format!("this is not a placeholder type, or allows nothing: use {TYPES}")
        })
    }

    /// Compiles a pattern now, to report it if it is wrong.
    pub fn validate(&self) -> Result<(), String> {
        let Param::Pattern {
            pattern, except, ..
        } = self
        else {
            return Ok(());
        };
        // Each is compiled alone too, so that `a)|(b` cannot slip out of the anchors.
        let error = except
            .iter()
            .chain([pattern])
            .find_map(|expression| Regex::new(&expression.0).err());
        error.map_or(Ok(()), |error| {
            Err(format!(
                "this pattern does not compile ({error}): correct the expression"
            ))
        })
    }

    pub fn takes(&self, text: &str, role: &Role) -> bool {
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
            Param::Pattern {
                pattern, except, ..
            } => {
                pattern.matches(text) == Some(true)
                    && except
                        .iter()
                        .all(|except| except.matches(text) == Some(false))
            }
            Param::Path(_) => !text.is_empty(),
            Param::Url => role.urls.iter().any(|prefix| is_under_url(text, prefix)),
            Param::Service => {
                let unit = |name| str::strip_suffix(name, ".service").unwrap_or(name);
                role.services
                    .iter()
                    .any(|service| unit(service) == unit(text))
            }
            Param::Command => false,
        }
    }

    /// Whether the type would take any option at all, were a leading dash not refused for it.
    pub fn is_open(&self) -> bool {
        matches!(self, Param::Text | Param::Script | Param::Path(_))
    }

    pub fn path_use(&self) -> Option<PathUse> {
        if let Param::Path(path_use) = self {
            Some(*path_use)
        } else {
            None
        }
    }
}

impl Expression {
    /// None if it does not compile, which allows nothing.
    fn matches(&self, text: &str) -> Option<bool> {
        self.1
            .get_or_init(|| Regex::new(&format!("^(?:{})$", self.0)))
            .as_ref()
            .ok()
            .map(|regex| regex.is_match(text))
    }
}

/// The prefix must end at a boundary, and the rest must not climb out of it however a server decodes it.
fn is_under_url(url: &str, prefix: &str) -> bool {
    let Some(rest) = url.strip_prefix(prefix) else {
        return false;
    };
    let path = rest
        .split(['?', '#'])
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase();
    (prefix.ends_with('/') || rest.is_empty() || rest.starts_with(['/', '?']))
        && !["..", "\\", "%2e", "%2f", "%5c", "%25"]
            .iter()
            .any(|escape| path.contains(escape))
        && !rest.contains(|c: char| c.is_whitespace() || c.is_control())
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
            Param::Pattern {
                about: Some(about), ..
            } => f.write_str(about),
            Param::Pattern {
                pattern, except, ..
            } => {
                write!(f, "text matching {}", pattern.0)?;
                except
                    .iter()
                    .try_for_each(|except| write!(f, " but not {}", except.0))
            }
            Param::Path(PathUse::Write) => f.write_str("a path under the write roots"),
            Param::Path(_) => f.write_str("a path under the roots"),
            Param::Url => f.write_str("a URL under the role's `urls`"),
            Param::Service => f.write_str("one of the role's `services`"),
            Param::Command => f.write_str("an allowed read of {}, ended by \\; or +"),
        }
    }
}
