//! What kind of text it is, which decides how much a value must look like a secret to be hidden.

use std::path::Path;

use super::copies::with_originals;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Syntax {
    /// An env file, or a file of passwords. Every value is hidden but for a few harmless ones.
    Environment,
    /// YAML, INI, XML, properties, units, `KEY value`: a bare value runs to the end of its line.
    Settings,
    /// Scripts and crontabs: a bare value is one word.
    Shell,
    /// JSON, TOML, PHP, Python: only a literal is a value.
    Code,
    /// A process's arguments, parted by NULs.
    Arguments,
    /// What a daemon says of itself and its work, with environments in it.
    Report,
    /// Logs, and any other output.
    Output,
    /// A line that the agent wrote, on its way to a log.
    Typed,
}

const SETTINGS_ENDINGS: &[&str] = &[
    "cf",
    "cfg",
    "cnf",
    "conf",
    "config",
    "container",
    "ini",
    "mount",
    "network",
    "netdev",
    "nmconnection",
    "plist",
    "properties",
    "service",
    "socket",
    "timer",
    "xml",
    "yaml",
    "yml",
];
#[rustfmt::skip]
const DATA_ENDINGS: &[&str] = &[
    "hcl",
    "json",
    "json5",
    "jsonc",
    "tf",
    "tfvars",
    "toml",
];
#[rustfmt::skip]
const SHELL_ENDINGS: &[&str] = &[
    "bash",
    "cron",
    "sh",
];

/// A file in one of these languages is settings only if it is named, or lies, as settings do.
#[rustfmt::skip]
const CODE_ENDINGS: &[&str] = &[
    "cjs",
    "exs",
    "inc",
    "js",
    "lua",
    "mjs",
    "php",
    "pl",
    "py",
    "rb",
    "ts",
];
const WORDS_OF_SETTINGS: &[&str] = &[
    "conf",
    "credential",
    "database",
    "db",
    "env",
    "gitlab",
    "local",
    "parameters",
    "prod",
    "secret",
    "settings",
];
const FOLDERS_OF_SETTINGS: &[&str] = &[
    "conf",
    "config",
    "configs",
    "environments",
    "initializers",
    "settings",
];

#[rustfmt::skip]
const FOLDERS_OF_TRANSLATIONS: &[&str] = &[
    "i18n",
    "lang",
    "locale",
    "locales",
    "translations",
];
const STAGES: &[&str] = &[
    "dev",
    "development",
    "live",
    "local",
    "prod",
    "production",
    "stage",
    "staging",
    "test",
];

/// The scripts here are the distribution's, and hold no secret of this server's.
const FOLDERS_OF_PACKAGES: &[&str] = &[
    "/bin",
    "/lib",
    "/nix",
    "/sbin",
    "/snap",
    "/usr/bin",
    "/usr/lib",
    "/usr/libexec",
    "/usr/sbin",
    "/usr/share",
];

const ENDINGS_OF_SECRETS: &[&str] = &[
    "-passwd",
    ".cookie",
    ".pass",
    ".passwd",
    ".pw",
    "_pass",
    "_passwd",
    "api_key",
    "apikey",
    "creds",
    "password",
    "passwords",
    "pgpass",
    "secret",
    "secrets",
    "smbcredentials",
    "token",
];

const SETTINGS_NAMES: &[&str] = &[
    ".gitconfig",
    ".htaccess",
    "caddyfile",
    "config",
    "containerfile",
    "dockerfile",
];
const SHELL_NAMES: &[&str] = &[
    ".bash_profile",
    ".bashrc",
    ".profile",
    ".zshrc",
    "crontab",
    "procfile",
];

impl Syntax {
    /// The syntax in which the file at this resolved path gets a view, if it is of a kind that
    /// does.
    pub fn of(path: &Path) -> Option<Syntax> {
        let path = path.to_string_lossy().to_ascii_lowercase();
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));

        if folder.starts_with("/proc/") {
            return (name == "cmdline").then_some(Syntax::Arguments);
        }
        if with_originals(name).any(|name| is_env_name(name) || holds_only_secrets(folder, name)) {
            return Some(Syntax::Environment);
        }
        // A log may be JSON or XML, and a view could not follow it as it grows.
        if folder.starts_with("/var/log") || folder.ends_with("/log") || folder.ends_with("/logs") {
            return None;
        }
        // There `forgot_password` names a sentence.
        if folder
            .rsplit('/')
            .take(2)
            .any(|name| FOLDERS_OF_TRANSLATIONS.contains(&name))
        {
            return None;
        }
        with_originals(name)
            .find_map(|name| of_name(folder, name))
            .or_else(|| of_folder(folder))
    }

    /// For a file whose name says nothing: a script is known by its first line, in `head`.
    pub fn of_script(path: &Path, head: &[u8]) -> Option<Syntax> {
        let first_line = head
            .strip_prefix(b"#!")?
            .split(|&byte| byte == b'\n')
            .next()?;
        if FOLDERS_OF_PACKAGES
            .iter()
            .any(|folder| path.starts_with(folder))
        {
            return None;
        }

        let is_shell = first_line
            .split(u8::is_ascii_whitespace)
            .any(|word| word.ends_with(b"sh"));
        Some(if is_shell {
            Syntax::Shell
        } else {
            Syntax::Code
        })
    }

    /// Whether the text is a whole file of settings, where what stands under a secret's name is
    /// one.
    pub(super) fn is_of_settings(self) -> bool {
        matches!(
            self,
            Syntax::Environment | Syntax::Settings | Syntax::Shell | Syntax::Code
        )
    }
}

fn is_env_name(name: &str) -> bool {
    let is_of_a_stage = name
        .strip_prefix("env.")
        .is_some_and(|stage| STAGES.contains(&stage));
    is_of_a_stage
        || name.ends_with(".env")
        || name.starts_with(".env.")
        || name == ".envrc"
        || name == ".flaskenv"
}

/// `env`, `db_password.txt` or `sasl_passwd`, unless it is a program or a part of one.
fn holds_only_secrets(folder: &str, name: &str) -> bool {
    let name = name.strip_suffix(".txt").unwrap_or(name);
    let is_named_so = ["env", "userlist"].contains(&name)
        || ENDINGS_OF_SECRETS
            .iter()
            .any(|ending| name.ends_with(ending));

    let is_of_a_program = folder.ends_with("bin")
        || folder.ends_with("/pam.d")
        || folder.contains("/apparmor")
        || ["/lib", "/usr/lib", "/usr/share", "/var/lib/pam"]
            .iter()
            .any(|start| folder.starts_with(start));
    is_named_so && !is_of_a_program
}

fn of_name(folder: &str, name: &str) -> Option<Syntax> {
    let (stem, ending) = name.rsplit_once('.').unwrap_or((name, ""));

    if SHELL_ENDINGS.contains(&ending) || SHELL_NAMES.contains(&name) {
        return Some(Syntax::Shell);
    }
    if SETTINGS_ENDINGS.contains(&ending)
        || SETTINGS_NAMES.contains(&name)
        || (stem.is_empty() && name.ends_with("rc"))
    {
        return Some(Syntax::Settings);
    }
    if DATA_ENDINGS.contains(&ending) {
        return Some(Syntax::Code);
    }

    let lies_as_settings = || {
        folder.starts_with("/etc/")
            || folder
                .rsplit('/')
                .take(2)
                .flat_map(with_originals)
                .any(|name| FOLDERS_OF_SETTINGS.contains(&name))
    };
    let is_named_as_settings = || WORDS_OF_SETTINGS.iter().any(|word| stem.contains(word));
    (CODE_ENDINGS.contains(&ending) && (is_named_as_settings() || lies_as_settings()))
        .then_some(Syntax::Code)
}

fn of_folder(folder: &str) -> Option<Syntax> {
    if ["/etc/cron", "/etc/init.d", "/var/spool/cron"]
        .iter()
        .any(|start| folder.starts_with(start))
    {
        return Some(Syntax::Shell);
    }
    (folder.ends_with("/etc") || folder.contains("/etc/")).then_some(Syntax::Settings)
}
