//! The lab's well-known paths, and reading and writing its files.

use std::fs;
use std::path::Path;

use serde_json::Value;

pub const HOME: &str = "/srv/corvid";
pub const ROLE: &str = "/etc/corvid-ssh/roles/web.toml";
pub const FORCED: &str = "/usr/bin/corvid-gate --role /etc/corvid-ssh/roles/web.toml";
pub const KEYS: &str = "/home/deploy/.ssh/authorized_keys";
pub const RECORD: &str = "/home/deploy/.local/state/corvid-gate/record.jsonl";
pub const PROJECT: &str = "/run/lab/project";

/// Where the lab sees the checkout's `tests/tools`, which `scripts/tools.sh` fills.
pub const TOOLS: &str = "/run/lab/project/tests/tools";

pub fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{path}: {error}"))
}

pub fn append(path: &str, text: &str) {
    fs::write(path, fs::read_to_string(path).unwrap_or_default() + text).unwrap();
}

pub fn exists(path: &str) -> bool {
    Path::new(path).exists()
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// The command of each case in a file of `tests/cases`.
pub fn lines_of(cases: &str) -> Vec<String> {
    json_lines(cases)
        .iter()
        .map(|case| case["command"].as_str().unwrap().into())
        .collect()
}
