//! Names that stay unreadable inside the roots.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::sys::wildcard_matches;

const DEFAULTS: &str = "\
    .ssh .gnupg .git .env .env.* *.env .envrc \
    *.key *.pem *.p12 *.pfx *.jks *.keystore *.keytab *.kdbx *.ppk *.tfstate *.tfstate.backup \
    id_rsa id_dsa id_ecdsa id_ecdsa_sk id_ed25519 id_ed25519_sk ssh_host_*_key \
    .aws .azure .kube .docker .config/gcloud .netrc .pgpass .my.cnf .npmrc .pypirc .git-credentials .htpasswd \
    .vault-token .*_history credentials credentials.* secrets.* wp-config.php \
    /etc/shadow* /etc/gshadow* /etc/ssl/private /etc/mysql/debian.cnf /run/secrets /run/credentials \
    /proc/*/environ /proc/*/mem /proc/*/task/*/environ /proc/*/task/*/mem /proc/kcore";
/// Certificates that, by every convention, hold no key.
const DEFAULT_EXCEPTIONS: &str = "fullchain*.pem chain*.pem /etc/ssl/certs/*.pem";

/// A role's patterns. One without a leading slash matches at any depth, and a match denies everything below it.
#[derive(Debug, Clone)]
pub struct Deny {
    patterns: Vec<Pattern>,
    exceptions: Vec<Pattern>,
}

#[derive(Debug, Clone)]
struct Pattern {
    text: String,
    /// The last component's literal start and end, which rule out most names without a full match.
    starts: String,
    ends: String,
    is_default: bool,
}

impl Deny {
    pub fn new(custom: Vec<String>, exceptions: Vec<String>) -> Self {
        let defaults = DEFAULTS.split(' ').map(|text| Pattern::new(text, true));
        Deny {
            patterns: custom.iter().map(|text| Pattern::new(text, false)).chain(defaults).collect(),
            exceptions: exceptions
                .iter()
                .map(String::as_str)
                .chain(DEFAULT_EXCEPTIONS.split(' '))
                .map(|text| Pattern::new(text, false))
                .collect(),
        }
    }

    pub(super) fn check_pattern(text: &str) -> Result<String, String> {
        let trimmed = text.strip_prefix("**/").unwrap_or(text);
        let trimmed = trimmed.strip_suffix("/**").unwrap_or(trimmed).trim_end_matches('/');
        let parts = trimmed.strip_prefix('/').unwrap_or(trimmed).split('/');
        if trimmed.contains(['{', '\0'])
            || parts.into_iter().any(|part| ["", ".", "..", "~"].contains(&part) || part.contains("**"))
        {
            return Err(format!(
                "`{text}` would never match: write a name (\"*.sql\"), the end of a path (\"config/secrets\") or a full \
                 path, with * ? and [a-z] as the only wildcards"
            ));
        }
        Ok(trimmed.into())
    }

    /// The default patterns that cover any of these names. `.env` has two.
    pub fn defaults_covering(names: &[String]) -> Vec<String> {
        let covers = |pattern: &&str| names.iter().any(|name| wildcard_matches(pattern, name.as_ref()));
        DEFAULTS.split(' ').filter(covers).map(String::from).collect()
    }

    /// The pattern that denies `path` or a folder above it. `sees` lists default patterns that a template is spared.
    pub fn covering(&self, path: &Path, sees: &[String]) -> Option<&str> {
        path.ancestors().find_map(|ancestor| self.naming(ancestor, sees))
    }

    /// The pattern that denies `path` itself, for a walk that has already checked the folders above it.
    pub fn naming(&self, path: &Path, sees: &[String]) -> Option<&str> {
        let name = path.file_name()?.as_bytes();
        let spared = |pattern: &Pattern| {
            pattern.is_default
                && (sees.contains(&pattern.text) || self.exceptions.iter().any(|except| except.matches(path, name)))
        };
        self.patterns.iter().find(|pattern| pattern.matches(path, name) && !spared(pattern)).map(|found| &*found.text)
    }

    /// The role's own patterns that name a full path, which the gate must also match with links resolved.
    pub fn anchored(&self) -> impl Iterator<Item = &str> {
        self.patterns.iter().filter(|pattern| !pattern.is_default && pattern.text.starts_with('/')).map(|p| &*p.text)
    }

    pub fn add(&mut self, pattern: &str) {
        self.patterns.push(Pattern::new(pattern, false));
    }
}

impl Pattern {
    fn new(text: &str, is_default: bool) -> Self {
        let special = ['*', '?', '[', ']', '\\'];
        let last = text.rsplit('/').next().unwrap_or_default();
        let (starts, ends) = (last.split(special).next(), last.rsplit(special).next());
        Pattern { text: text.into(), starts: starts.unwrap_or("").into(), ends: ends.unwrap_or("").into(), is_default }
    }

    fn matches(&self, path: &Path, name: &[u8]) -> bool {
        if !name.starts_with(self.starts.as_bytes()) || !name.ends_with(self.ends.as_bytes()) {
            return false;
        }
        let mut names = path.iter().rev();
        self.text.rsplit('/').all(|part| match names.next() {
            Some(name) if part.is_empty() => name == "/",
            Some(name) => name != "/" && wildcard_matches(part, name),
            None => false,
        })
    }
}
