//! The other ways to a server that an account may have: keys, agents, and connections that are already open.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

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

/// The private keys in `~/.ssh`, and those that its configuration names, with links followed.
pub fn keys(home: &Path) -> Vec<PathBuf> {
    let is_key = |file: &PathBuf| {
        start_of(file)
            .is_some_and(|text| text.contains("PRIVATE KEY-----") || text.starts_with("PuTTY-"))
    };
    unique(
        ssh_files(home)
            .into_iter()
            .chain(configured(home, "IdentityFile"))
            .filter(is_key),
    )
}

fn ssh_files(home: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    list(&home.join(".ssh"), 3, &mut files);
    files
}

/// The paths that a setting has anywhere in `~/.ssh`, in the system's configuration, or in what those include.
fn configured(home: &Path, setting: &str) -> Vec<PathBuf> {
    let mut pending = ssh_files(home);
    pending.push("/etc/ssh/ssh_config".into());
    let mut seen = BTreeSet::new();
    let mut paths = Vec::new();

    while let Some(file) = pending.pop() {
        if !file.canonicalize().is_ok_and(|real| seen.insert(real)) {
            continue;
        }
        for line in start_of(&file)
            .unwrap_or_default()
            .trim_start_matches('\u{feff}')
            .lines()
        {
            let Some((key, value)) = line.trim().split_once([' ', '\t', '=']) else {
                continue;
            };
            let words =
                shell_words::split(value.trim_start_matches([' ', '\t', '='])).unwrap_or_default();

            if key.eq_ignore_ascii_case(setting) {
                paths.extend(words.iter().flat_map(|word| matching(home, home, word)));
            } else if key.eq_ignore_ascii_case("Include") {
                let base = if file.starts_with("/etc/ssh") {
                    "/etc/ssh".into()
                } else {
                    home.join(".ssh")
                };
                pending.extend(words.iter().flat_map(|word| matching(home, &base, word)));
            }
        }
    }
    paths
}

/// Every file that a path of ssh's configuration could stand for. A token such as `%h` may be anything.
fn matching(home: &Path, base: &Path, value: &str) -> Vec<PathBuf> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{(\w+)\}|%.").expect("the pattern is valid"));
    let pattern = TOKEN.replace_all(value, |found: &Captures| match (&found[0], found.get(1)) {
        ("%d" | "${HOME}", _) => home.to_string_lossy().into(),
        ("%%", _) => "%".to_string(),
        (_, Some(name)) => std::env::var(name.as_str()).unwrap_or("*".into()),
        _ => "*".into(),
    });

    let mut paths = vec![PathBuf::new()];
    for part in &base.join(in_home(home, &pattern)) {
        let wanted = part.to_string_lossy();
        if wanted.contains(['*', '?', '[']) {
            let entries = paths
                .iter()
                .flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten());
            let found = entries.filter(|entry| wildcard_matches(&wanted, &entry.file_name()));
            paths = found.map(|entry| entry.path()).collect();
        } else {
            paths.iter_mut().for_each(|path| path.push(part));
        }
    }
    paths
}

/// The ssh-agents and shared ssh connections of this account, as far as their names show them.
pub fn sockets(&Account { uid, ref home, .. }: &Account) -> Vec<PathBuf> {
    let table = fs::read_to_string("/proc/net/unix").unwrap_or_default();
    let bound = table
        .lines()
        .filter_map(|line| line.find(" /").map(|at| &line[at + 1..]));
    // ssh binds a ControlPath under a longer name, and then links it into place.
    let found = bound.filter_map(|path| match path.rsplit_once('.') {
        Some((control, random)) if random.len() == 16 && !Path::new(path).exists() => Some(control),
        _ => Some(path).filter(|path| path.replace("corvid-ssh", "").contains("ssh")),
    });
    let usual = AGENTS.iter().map(|name| runtime_folder(uid).join(name));
    let is_theirs = |path: &PathBuf| {
        fs::metadata(path).is_ok_and(|found| found.file_type().is_socket() && found.uid() == uid)
    };
    let all = found
        .map(PathBuf::from)
        .chain(usual)
        .chain(configured(home, "IdentityAgent"))
        .filter(is_theirs)
        .chain(variable("SSH_AUTH_SOCK"));
    unique(all.filter(|path| !path.ends_with("agent/broker.sock")))
}

pub fn runtime_folder(uid: u32) -> PathBuf {
    format!("/run/user/{uid}").into()
}

/// Those that exist, each once, by its real name.
pub fn unique(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    Vec::from_iter(
        paths
            .filter_map(|path| path.canonicalize().ok())
            .collect::<BTreeSet<_>>(),
    )
}

fn list(folder: &Path, depth: u8, files: &mut Vec<PathBuf>) {
    for path in fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
    {
        match path.is_dir() {
            true if depth > 0 => list(&path, depth - 1, files),
            _ => files.push(path),
        }
    }
}

fn start_of(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    File::open(Some(path).filter(|path| path.is_file())?)
        .ok()?
        .take(1 << 20)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}
