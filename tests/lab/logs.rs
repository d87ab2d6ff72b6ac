//! The logs at both ends.

use serde_json::Value;

use super::commands::{agent, sh};
use super::files::{HOME, RECORD, json_lines, read};
use super::waiting::eventually;

pub fn journal(program: &str) -> Vec<Value> {
    json_lines(&sh(&format!(
        "journalctl --sync; journalctl -q -a -o json -t {program}"
    )))
}

/// Waits for the end entries of reads, which both ends write just after they answer.
pub fn settle() {
    let is_whole = |log: String| {
        log.matches("\"event\":\"end\"").count() >= log.matches("\"event\":\"start\"").count()
    };
    eventually("both logs are whole", || {
        is_whole(read(RECORD)) && is_whole(read(&format!("{HOME}/state/audit.jsonl")))
    });
    agent(&["--list"]).ok();
}
