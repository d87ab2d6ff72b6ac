//! The other ways to a server that an account may have: keys, agents, and connections that are
//! already open.

use std::collections::BTreeSet;
use std::env;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use crate::admin::ssh_config;
use crate::core::policy::in_home;
use crate::local::home::variable;
use crate::os::{Account, wildcard_matches};

/// Where desktops put an ssh-agent, inside `XDG_RUNTIME_DIR`.
const AGENTS: [&str; 5] = [
    "keyring/ssh",
    "gcr/ssh",
    "gnupg/S.gpg-agent.ssh",
    "openssh_agent",
    "ssh-agent.socket",
];

/// How many folders deep `~/.ssh` is searched.
const MAX_DEPTH: u8 = 3;
const MAX_READ: u64 = 1 << 20;

/// The private keys in `~/.ssh`, and those that its configuration names, with links followed.
pub fn keys(home: &Path) -> Vec<PathBuf> {
    let mut files = ssh_files(home);
    files.extend(configured(home, "IdentityFile"));
    files.retain(|file| is_private_key(file));
    unique(files)
}

fn is_private_key(file: &Path) -> bool {
    let Some(text) = start_of(file) else {
        return false;
    };
    text.contains("PRIVATE KEY-----") || text.starts_with("PuTTY-")
}

/// The ssh-agents and shared ssh connections of an account, as far as their names show them.
pub fn sockets(account: &Account) -> Vec<PathBuf> {
    let mut sockets = bound_ssh_sockets();
    sockets.extend(AGENTS.map(|name| runtime_folder(account.uid).join(name)));
    sockets.extend(configured(&account.home, "IdentityAgent"));
    sockets.retain(|path| is_socket_of(account, path));

    if let Some(socket) = variable("SSH_AUTH_SOCK") {
        sockets.push(socket);
    }
    // The one socket that an agent is meant to reach.
    sockets.retain(|path| !path.ends_with("agent/broker.sock"));
    unique(sockets)
}

fn bound_ssh_sockets() -> Vec<PathBuf> {
    let table = fs::read_to_string("/proc/net/unix").unwrap_or_default();

    let mut sockets = Vec::new();
    for line in table.lines() {
        let Some(space) = line.find(" /") else {
            continue;
        };
        let path = &line[space + 1..];

        // ssh binds a ControlPath under a longer name, and then links it into place.
        if let Some((control_path, random)) = path.rsplit_once('.')
            && random.len() == 16
            && !Path::new(path).exists()
        {
            sockets.push(control_path.into());
        } else if path.replace("corvid-ssh", "").contains("ssh") {
            sockets.push(path.into());
        }
    }
    sockets
}

fn is_socket_of(account: &Account, path: &Path) -> bool {
    let Ok(found) = fs::metadata(path) else {
        return false;
    };
    found.file_type().is_socket() && found.uid() == account.uid
}

/// The paths that a keyword has anywhere in `~/.ssh`, in the system's configuration, or in what
/// those include.
fn configured(home: &Path, keyword: &str) -> Vec<PathBuf> {
    let mut pending = ssh_files(home);
    pending.push("/etc/ssh/ssh_config".into());
    let mut seen = BTreeSet::new();
    let mut paths = Vec::new();

    while let Some(file) = pending.pop() {
        let Ok(real) = file.canonicalize() else {
            continue;
        };
        if !seen.insert(real) {
            continue;
        }

        let include_base = if file.starts_with("/etc/ssh") {
            "/etc/ssh".into()
        } else {
            home.join(".ssh")
        };
        let text = start_of(&file).unwrap_or_default();
        for setting in ssh_config::settings(&text) {
            for word in &setting.words {
                if setting.is(keyword) {
                    paths.extend(matching(home, home, word));
                } else if setting.is("Include") {
                    pending.extend(matching(home, &include_base, word));
                }
            }
        }
    }
    paths
}

/// Every file that a path of ssh's configuration could stand for.
fn matching(home: &Path, base: &Path, value: &str) -> Vec<PathBuf> {
    let pattern = base.join(in_home(home, &with_tokens_expanded(home, value)));

    let mut paths = vec![PathBuf::new()];
    for part in &pattern {
        let wanted = part.to_string_lossy();
        if wanted.contains(['*', '?', '[']) {
            paths = paths.iter().flat_map(|folder| entries(folder)).collect();
            paths.retain(|path| wildcard_matches(&wanted, path.file_name().unwrap_or_default()));
        } else {
            paths = paths.iter().map(|folder| folder.join(part)).collect();
        }
    }
    paths
}

/// A token such as `%h` may be anything, so it becomes a wildcard.
fn with_tokens_expanded(home: &Path, value: &str) -> String {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{(\w+)\}|%.").expect("the pattern is valid"));

    let expanded = TOKEN.replace_all(value, |found: &Captures| match (&found[0], found.get(1)) {
        ("%d" | "${HOME}", _) => home.to_string_lossy().into(),
        ("%%", _) => "%".to_string(),
        (_, Some(name)) => env::var(name.as_str()).unwrap_or("*".into()),
        _ => "*".into(),
    });
    expanded.into_owned()
}

fn ssh_files(home: &Path) -> Vec<PathBuf> {
    files_under(&home.join(".ssh"), MAX_DEPTH)
}

fn files_under(folder: &Path, depth: u8) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in entries(folder) {
        if depth > 0 && path.is_dir() {
            files.extend(files_under(&path, depth - 1));
        } else {
            files.push(path);
        }
    }
    files
}

/// Empty for a folder that cannot be read.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    match fs::read_dir(folder) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(_) => Vec::new(),
    }
}

/// An agent may have made the file, so a pipe is not opened, and a huge one is not read to its end.
fn start_of(path: &Path) -> Option<String> {
    if !path.is_file() {
        return None;
    }

    let mut bytes = Vec::new();
    let file = File::open(path).ok()?;
    file.take(MAX_READ).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

pub fn runtime_folder(uid: u32) -> PathBuf {
    format!("/run/user/{uid}").into()
}

/// Those that exist, each once, by its real name and in order.
pub fn unique(paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let real: BTreeSet<_> = paths
        .iter()
        .filter_map(|path| path.canonicalize().ok())
        .collect();
    real.into_iter().collect()
}
