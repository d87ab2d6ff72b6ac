//! `corvid-ssh --mcp`, as an official client sees it.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::commands::{node, python, sh_as};
use super::files::TOOLS;

pub struct McpClient {
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl McpClient {
    #[allow(clippy::zombie_processes, reason = "it ends with its lab")]
    pub fn start(language: &str, revision: &str, options: &[&str]) -> McpClient {
        sh_as("agent", "mkdir -p ~/work").ok();

        let bridge = bridge(language)
            .args([revision, "/usr/bin/corvid-ssh", "--mcp"])
            .args(options)
            .current_dir("/home/agent/work")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();

        McpClient {
            requests: bridge.stdin.unwrap(),
            answers: BufReader::new(bridge.stdout.unwrap()),
        }
    }

    #[track_caller]
    pub fn ok(&mut self, tool: &str, arguments: Value) -> Value {
        let result = self.ask(json!({"tool": tool, "arguments": arguments}));
        assert_eq!(result["isError"], false, "{result:#}");
        structured(&result)
    }

    #[track_caller]
    pub fn fails(&mut self, tool: &str, arguments: Value, reason: &str) {
        let result = self.ask(json!({"tool": tool, "arguments": arguments}));
        assert_eq!(result["isError"], true, "{result:#}");

        let fields = structured(&result);
        assert!(fields.to_string().contains(reason), "{fields:#}");
    }

    pub fn ask(&mut self, request: Value) -> Value {
        writeln!(self.requests, "{request}").unwrap();

        let answer = (&mut self.answers).lines().next().unwrap().unwrap();
        serde_json::from_str(&answer).unwrap()
    }
}

/// A program that passes lines of JSON to and from the official client in this language.
fn bridge(language: &str) -> Command {
    if language != "python" {
        return node("agent", "mcp-bridge.js");
    }

    let mut bridge = python("agent");
    bridge.arg(format!("{TOOLS}/mcp_bridge.py"));
    bridge
}

/// The structured result, given that the text holds the same.
#[track_caller]
fn structured(result: &Value) -> Value {
    let text = result["content"][0]["text"].as_str().unwrap();
    let fields = &result["structuredContent"];

    for key in [
        "stdout",
        "stderr",
        "message",
        "id",
        "next_cursor",
        "outcome",
    ] {
        let field = fields[key].as_str().unwrap_or_default();
        assert!(text.contains(field), "{key}: {result:#}");
    }

    let exit = format!("exit {}", fields["exit"]);
    assert!(text.contains(&exit), "{result:#}");
    fields.clone()
}
