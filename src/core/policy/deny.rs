//! Names that stay unreadable inside the roots, in any letter case, and as a backup or a compressed copy.

use std::path::Path;

use crate::core::secrets::Syntax;
use crate::core::secrets::copies::with_originals;
use crate::os::wildcard_matches;

#[rustfmt::skip]
const DEFAULTS: &[&str] = &[
    // Keys and key stores
    ".ssh", ".gnupg", "*.key", "*.pem", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.keytab", "*.kdbx", "*.ppk",
    "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "ssh_host_*_key", "/etc/ssl/private",
    // Credentials of tools and services
    ".aws", ".azure", ".kube", ".docker", ".config/gcloud", ".netrc", ".pgpass", ".my.cnf", ".npmrc", ".pypirc",
    ".git-credentials", ".htpasswd", ".vault-token", "credentials", "credentials.*", "secrets", ".secrets", "secrets.*",
    "wp-config.php", "/etc/shadow*", "/etc/gshadow*", "/etc/mysql/debian.cnf", "/run/credentials",
    // What holds other files' content, or what was typed, in a form that has no view
    ".git", "*.tfstate", ".*.sw[op]", ".*_history", "*.journal", "/var/lib/systemd/coredump",
    ".local/state/corvid-gate", "/var/lib/corvid-gate",
    // The memory of processes
    "/proc/*/environ", "/proc/*/mem", "/proc/*/task/*/environ", "/proc/*/task/*/mem", "/proc/kcore",
];

/// Closed like the others, but to what is given a view of them.
pub(super) const ENV_FILES: &[&str] = &[".env", ".env.*", "*.env", ".envrc"];

/// What, by every convention, holds no secret. A file with a private key in it is closed all the same.
const DEFAULT_EXCEPTIONS: &[&str] = &[
    "fullchain*.pem",
    "chain*.pem",
    "/etc/ssl/certs/*.pem",
    "id_*.pub",
    "python3*/secrets.py",
    "__pycache__/secrets.*",
];

/// A role's patterns. One without a leading slash matches at any depth, and a match denies everything below it.
#[derive(Debug, Clone)]
pub struct Deny {
    patterns: Vec<Pattern>,
    exceptions: Vec<Pattern>,
}

/// The default patterns that do not hold for one use of a path.
#[derive(Debug, Clone, Default)]
pub struct Spared {
    /// A template's `sees`.
    pub patterns: Vec<String>,
    /// It will get a view of an env file, or nothing.
    pub env_files: bool,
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

impl Spared {
    pub const NOTHING: Spared = Spared {
        patterns: Vec::new(),
        env_files: false,
    };
    pub const ENV_FILES: Spared = Spared {
        patterns: Vec::new(),
        env_files: true,
    };

    /// The default patterns that cover any of these names. `.env` has two.
    pub fn names(names: &[String]) -> Spared {
        let covers = |pattern: &&&str| {
            names
                .iter()
                .any(|name| wildcard_matches(pattern, name.as_ref()))
        };
        let patterns = DEFAULTS.iter().chain(ENV_FILES).filter(covers);
        Spared {
            patterns: patterns.map(|pattern| pattern.to_string()).collect(),
            env_files: false,
        }
    }

    /// A folder that is named like an env file has no view.
    pub fn for_folders(&self) -> Spared {
        Spared {
            patterns: self.patterns.clone(),
            env_files: false,
        }
    }

    pub fn has_repositories(&self) -> bool {
        self.patterns.iter().any(|pattern| pattern == ".git")
    }
}

impl Deny {
    pub fn new(custom: Vec<String>, exceptions: Vec<String>) -> Self {
        let mut patterns: Vec<_> = custom
            .iter()
            .map(|text| Pattern::new(text, Origin::Role))
            .collect();
        patterns.extend(
            DEFAULTS
                .iter()
                .map(|text| Pattern::new(text, Origin::Default)),
        );
        patterns.extend(
            ENV_FILES
                .iter()
                .map(|text| Pattern::new(text, Origin::EnvFile)),
        );

        let mut exceptions: Vec<_> = exceptions
            .iter()
            .map(|text| Pattern::new(text, Origin::Role))
            .collect();
        exceptions.extend(
            DEFAULT_EXCEPTIONS
                .iter()
                .map(|text| Pattern::new(text, Origin::Default)),
        );
        Deny {
            patterns,
            exceptions,
        }
    }

    pub(super) fn check_pattern(text: &str) -> Result<String, String> {
        let trimmed = text.strip_prefix("**/").unwrap_or(text);
        let trimmed = trimmed
            .strip_suffix("/**")
            .unwrap_or(trimmed)
            .trim_end_matches('/');
        let parts = trimmed.strip_prefix('/').unwrap_or(trimmed).split('/');
        if trimmed.contains(['{', '\0'])
            || parts
                .into_iter()
                .any(|part| ["", ".", "..", "~"].contains(&part) || part.contains("**"))
        {
            return Err(format!(
                "`{text}` would never match: write a name (\"*.sql\"), the end of a path (\"config/secrets\") or a full \
                 path, with * ? and [a-z] as the only wildcards"
            ));
        }
        Ok(trimmed.into())
    }

    /// The pattern that denies `path` or a folder above it.
    pub fn covering(&self, path: &Path, spared: &Spared) -> Option<&str> {
        self.covering_below(Path::new(""), path, spared)
    }

    /// As `covering`, but `top` and the folders above it have been allowed.
    pub fn covering_below(&self, top: &Path, path: &Path, spared: &Spared) -> Option<&str> {
        // An exception of several names, such as `.ssh/authorized_keys`, opens the way to its own file.
        let mut excepted = 0_usize;

        for (height, ancestor) in path
            .ancestors()
            .take_while(|ancestor| *ancestor != top)
            .enumerate()
        {
            let position = if height == 0 {
                Position::Last
            } else {
                Position::Above
            };
            excepted = excepted
                .saturating_sub(1)
                .max(self.names_excepted(ancestor));

            if let Some(pattern) = self.first_match(ancestor, spared, position)
                && (pattern.origin == Origin::Role || excepted == 0)
            {
                return Some(&pattern.text);
            }
        }
        None
    }

    /// The pattern that denies `path` itself, for a walk that has already checked the folders above it.
    pub fn naming(&self, path: &Path, spared: &Spared) -> Option<&str> {
        self.unless_excepted(path, self.first_match(path, spared, Position::Last)?)
    }

    /// As `naming`, for a folder. One that is named like an env file has no view.
    pub fn naming_folder(&self, path: &Path, spared: &Spared) -> Option<&str> {
        self.unless_excepted(path, self.first_match(path, spared, Position::Above)?)
    }

    /// How the file at this resolved path is viewed. An env file that the role excepts is taken as settings.
    pub fn syntax_of(&self, path: &Path) -> Option<Syntax> {
        match Syntax::of(path)? {
            Syntax::Environment if self.names_excepted(path) > 0 => Some(Syntax::Settings),
            syntax => Some(syntax),
        }
    }

    /// The role's own patterns that name a full path, which the gate must also match with links resolved.
    pub fn anchored(&self) -> impl Iterator<Item = &str> {
        let own = self
            .patterns
            .iter()
            .filter(|pattern| pattern.origin == Origin::Role);
        own.map(|pattern| pattern.text.as_str())
            .filter(|text| text.starts_with('/'))
    }

    pub fn add(&mut self, pattern: &str) {
        self.patterns.insert(0, Pattern::new(pattern, Origin::Role));
    }

    /// The role's own patterns come first, since no exception lifts them.
    fn first_match(&self, path: &Path, spared: &Spared, position: Position) -> Option<&Pattern> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let names: Vec<_> = with_originals(&name).collect();

        let is_spared = |pattern: &Pattern| match pattern.origin {
            Origin::Role => false,
            Origin::EnvFile if spared.env_files && position == Position::Last => true,
            Origin::EnvFile | Origin::Default => spared.patterns.contains(&pattern.text),
        };
        self.patterns.iter().find(|pattern| {
            names.iter().any(|name| pattern.matches(path, name)) && !is_spared(pattern)
        })
    }

    fn unless_excepted<'a>(&self, path: &Path, pattern: &'a Pattern) -> Option<&'a str> {
        (pattern.origin == Origin::Role || self.names_excepted(path) == 0).then_some(&pattern.text)
    }

    /// How many of the last names of `path` an exception spells out.
    fn names_excepted(&self, path: &Path) -> usize {
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        let matching = self
            .exceptions
            .iter()
            .filter(|exception| exception.matches(path, &name));
        matching
            .map(|exception| exception.parts.len())
            .max()
            .unwrap_or(0)
    }
}

impl Pattern {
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
        // A walk tries every pattern on every name. One byte rules out most, with no call to memcmp.
        let is_same = |(own, other): (u8, u8)| own == other;
        let may_match = self.starts.bytes().zip(name.bytes()).all(is_same)
            && self.ends.bytes().rev().zip(name.bytes().rev()).all(is_same);
        if !may_match || !wildcard_matches(&self.parts[0], name.as_ref()) {
            return false;
        }

        let mut folders = path.iter().rev().skip(1);
        self.parts[1..].iter().all(|part| match folders.next() {
            Some(folder) if part.is_empty() => folder == "/",
            Some(folder) => {
                folder != "/"
                    && wildcard_matches(part, folder.to_string_lossy().to_lowercase().as_ref())
            }
            None => false,
        })
    }
}
