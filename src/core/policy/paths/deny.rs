//! Names that stay unreadable inside the roots, in any letter case, and as a backup or a compressed
//! copy.

use std::path::Path;

use super::deny_defaults::{DEFAULT_EXCEPTIONS, DEFAULTS, ENV_FILES};
use crate::core::line::Refusal;
use crate::core::secrets::Syntax;
use crate::core::secrets::copies::with_originals;
use crate::os::wildcard_matches;

/// A role's patterns. One without a leading slash matches at any depth, and a match denies
/// everything below it.
#[derive(Debug, Clone)]
pub struct Deny {
    /// The role's own come first, since nothing lifts them.
    patterns: Vec<Pattern>,
    exceptions: Vec<Pattern>,
}

/// The default deny patterns that are lifted for one use of a path. A role's own never are.
#[derive(Debug, Clone, Default)]
pub struct Spared {
    /// A template's `sees`.
    pub lifted_patterns: Vec<String>,
    /// It will get a view of an env file, or nothing.
    pub lifts_env_files: bool,
}

#[derive(Debug, Clone)]
struct Pattern {
    text: String,
    /// In lower case, last first.
    parts: Vec<String>,
    /// The last part's literal start and end, which rule out most names without a full match.
    starts: String,
    ends: String,
    origin: Origin,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Origin {
    Role,
    Default,
    EnvFile,
}

/// Whether the path is known to be a folder on the way to another.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    Last,
    Above,
}

impl Deny {
    pub fn new(custom: Vec<String>, exceptions: Vec<String>) -> Self {
        let patterns = Pattern::all(&custom, Origin::Role)
            .chain(Pattern::all(DEFAULTS, Origin::Default))
            .chain(Pattern::all(ENV_FILES, Origin::EnvFile));
        let exceptions = Pattern::all(&exceptions, Origin::Role)
            .chain(Pattern::all(DEFAULT_EXCEPTIONS, Origin::Default));

        Deny {
            patterns: patterns.collect(),
            exceptions: exceptions.collect(),
        }
    }

    /// Refuses a pattern that would deny nothing, which the operator would never notice.
    pub(crate) fn check_pattern(text: &str) -> Result<String, String> {
        let trimmed = text.strip_prefix("**/").unwrap_or(text);
        let trimmed = trimmed.strip_suffix("/**").unwrap_or(trimmed);
        let trimmed = trimmed.trim_end_matches('/');

        let mut parts = trimmed.strip_prefix('/').unwrap_or(trimmed).split('/');
        let is_no_name = |part: &str| matches!(part, "" | "." | ".." | "~") || part.contains("**");
        if trimmed.contains(['{', '\0']) || parts.any(is_no_name) {
            return Err(format!(
                "`{text}` would never match: write a name (\"*.sql\"), the end of a path \
                 (\"config/secrets\") or a full path, with * ? and [a-z] as the only wildcards"
            ));
        }
        Ok(trimmed.into())
    }

    pub fn add(&mut self, pattern: &str) {
        self.patterns.insert(0, Pattern::new(pattern, Origin::Role));
    }

    /// The pattern that denies `path` or a folder above it.
    pub fn covering(&self, path: &Path, spared: &Spared) -> Option<&str> {
        self.covering_below(Path::new(""), path, spared)
    }

    /// As `covering`, but `top` and the folders above it have been allowed.
    pub fn covering_below(&self, top: &Path, path: &Path, spared: &Spared) -> Option<&str> {
        let mut position = Position::Last;
        // An exception of several names, such as `.ssh/authorized_keys`, opens the way to its own
        // file. This counts the names that it still covers.
        let mut excepted = 0;

        for ancestor in path.ancestors().take_while(|ancestor| *ancestor != top) {
            excepted = self.names_excepted(ancestor).max(excepted);
            if let Some(pattern) = self.first_match(ancestor, spared, position)
                && (pattern.origin == Origin::Role || excepted == 0)
            {
                return Some(&pattern.text);
            }

            position = Position::Above;
            excepted = excepted.saturating_sub(1);
        }
        None
    }

    /// The pattern that denies `path` itself, for a walk that has already checked the folders above
    /// it.
    pub fn naming(&self, path: &Path, spared: &Spared) -> Option<&str> {
        self.naming_at(path, spared, Position::Last)
    }

    /// As `naming`, for a folder. One that is named like an env file has no view.
    pub fn naming_folder(&self, path: &Path, spared: &Spared) -> Option<&str> {
        self.naming_at(path, spared, Position::Above)
    }

    /// How the file at this resolved path is viewed. An env file that the role excepts is taken as
    /// settings.
    pub fn syntax_of(&self, path: &Path) -> Option<Syntax> {
        match Syntax::of(path)? {
            Syntax::Environment if self.names_excepted(path) > 0 => Some(Syntax::Settings),
            syntax => Some(syntax),
        }
    }

    /// The role's own patterns that name a full path, which the gate must also match with links
    /// resolved.
    pub fn anchored(&self) -> impl Iterator<Item = &str> {
        self.patterns
            .iter()
            .filter(|pattern| pattern.origin == Origin::Role && pattern.text.starts_with('/'))
            .map(|pattern| pattern.text.as_str())
    }

    fn naming_at(&self, path: &Path, spared: &Spared, position: Position) -> Option<&str> {
        let pattern = self.first_match(path, spared, position)?;
        if pattern.origin != Origin::Role && self.names_excepted(path) > 0 {
            return None;
        }
        Some(&pattern.text)
    }

    fn first_match(&self, path: &Path, spared: &Spared, position: Position) -> Option<&Pattern> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let names: Vec<_> = with_originals(&name).collect();

        self.patterns.iter().find(|pattern| {
            names.iter().any(|name| pattern.matches(path, name)) && !spared.lifts(pattern, position)
        })
    }

    /// How many of the last names of `path` an exception spells out.
    fn names_excepted(&self, path: &Path) -> usize {
        let name = path.file_name().unwrap_or_default();
        let name = name.to_string_lossy().to_lowercase();

        self.exceptions
            .iter()
            .filter(|exception| exception.matches(path, &name))
            .map(|exception| exception.parts.len())
            .max()
            .unwrap_or(0)
    }
}

/// The refusal of a path, as it was typed, that `pattern` covers.
pub fn denied(typed: &str, pattern: &str) -> Refusal {
    let reason =
        format!("the deny pattern `{pattern}` covers it, since such files tend to hold secrets");
    let hint = if ENV_FILES.contains(&pattern) {
        "ls -l or stat; through a gate, cat or --read shows it with its values hidden"
    } else {
        "ls -l or stat, which show it without its content; an operator can name it in deny_except"
    };
    Refusal::new(typed, reason).hint(hint)
}

impl Spared {
    pub const NOTHING: Spared = Spared {
        lifted_patterns: Vec::new(),
        lifts_env_files: false,
    };
    pub const ENV_FILES: Spared = Spared {
        lifted_patterns: Vec::new(),
        lifts_env_files: true,
    };

    /// Lifts the default patterns that cover any of these names. `.env` has two.
    pub fn names(names: &[String]) -> Spared {
        let mut spared = Spared::NOTHING;
        for &pattern in DEFAULTS.iter().chain(ENV_FILES) {
            if names
                .iter()
                .any(|name| wildcard_matches(pattern, name.as_ref()))
            {
                spared.lifted_patterns.push(pattern.into());
            }
        }
        spared
    }

    /// A folder that is named like an env file has no view.
    pub fn for_folders(&self) -> Spared {
        Spared {
            lifted_patterns: self.lifted_patterns.clone(),
            lifts_env_files: false,
        }
    }

    pub(super) fn lifts_repositories(&self) -> bool {
        self.lifted_patterns.iter().any(|pattern| pattern == ".git")
    }

    fn lifts(&self, pattern: &Pattern, position: Position) -> bool {
        match pattern.origin {
            Origin::Role => false,
            Origin::EnvFile if self.lifts_env_files && position == Position::Last => true,
            Origin::EnvFile | Origin::Default => self.lifted_patterns.contains(&pattern.text),
        }
    }
}

impl Pattern {
    fn all<T: AsRef<str>>(texts: &[T], origin: Origin) -> impl Iterator<Item = Pattern> {
        texts
            .iter()
            .map(move |text| Pattern::new(text.as_ref(), origin))
    }

    fn new(text: &str, origin: Origin) -> Self {
        let special = ['*', '?', '[', ']', '\\'];
        let parts: Vec<_> = text.rsplit('/').map(str::to_lowercase).collect();
        let starts = parts[0].split(special).next().unwrap_or_default().into();
        let ends = parts[0].rsplit(special).next().unwrap_or_default().into();

        Pattern {
            text: text.into(),
            parts,
            starts,
            ends,
            origin,
        }
    }

    /// `name` stands for the last name of `path`, and is in lower case.
    fn matches(&self, path: &Path, name: &str) -> bool {
        // A walk tries every pattern on every name. One byte rules out most, with no call to
        // memcmp.
        let is_same = |(own, other): (u8, u8)| own == other;
        let may_match = self.starts.bytes().zip(name.bytes()).all(is_same)
            && self.ends.bytes().rev().zip(name.bytes().rev()).all(is_same);
        if !may_match || !wildcard_matches(&self.parts[0], name.as_ref()) {
            return false;
        }

        let mut folders = path.iter().rev().skip(1);
        self.parts[1..].iter().all(|part| match folders.next() {
            None => false,
            // What stands before a pattern's leading slash is the top of the tree, and only that.
            Some(folder) if part.is_empty() || folder == "/" => part.is_empty() && folder == "/",
            Some(folder) => {
                wildcard_matches(part, folder.to_string_lossy().to_lowercase().as_ref())
            }
        })
    }
}
