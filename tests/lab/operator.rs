//! What the operator does: starts the broker, changes its policy and approves calls.

use std::fs;

use serde_json::Value;

use super::commands::{admin, admin_command, agent, call, sh};
use super::files::{HOME, KEYS, ROLE, append, read};
use super::output::{Out, Run};
use super::server::fingerprint;
use super::waiting::eventually;

pub const PASSPHRASE: &str = "correct horse battery";

/// A running broker with no hosts, and the profile `bot` for the agent's account.
pub fn init() {
    fs::write("/run/lab/passphrase", PASSPHRASE).unwrap();
    sh(&format!("install -d -o owner -g owner {HOME}"));

    admin("init").ok();
    admin("start").ok();
    admin("agent add bot --user agent").ok();
}

/// Writes the role `web` on both ends. The broker's copy is not applied.
pub fn write_role(text: &str) {
    fs::write(ROLE, text).unwrap();
    sh(&format!(
        "install -m 644 -o owner {ROLE} {HOME}/roles/web.toml"
    ));
}

/// Writes the role `web` at the broker alone, and applies it.
pub fn set_role(text: &str) {
    sh(&format!(
        "install -m 644 -o owner /dev/null {HOME}/roles/web.toml"
    ));
    fs::write(format!("{HOME}/roles/web.toml"), text).unwrap();
    admin("apply --yes").ok();
}

/// Adds a host with the role `web`, and forces its key to the gate.
pub fn add_host(name: &str, options: &str) {
    add_host_at(name, "deploy@127.0.0.1", options);
}

pub fn add_host_at(name: &str, destination: &str, options: &str) {
    let pin = fingerprint("/run/lab/host.pub");
    let added = admin(&format!(
        "host add {name} {destination} --host-key {pin} --role web --agent bot {options}"
    ))
    .ok();
    let line = added
        .lines()
        .find(|line| line.trim_start().starts_with("restrict"))
        .unwrap();
    append(KEYS, &format!("{}\n", line.trim()));
}

/// So many hosts on the lab's sshd, tagged `many`, that share the credential `fleet`.
pub fn hosts_toml(count: usize) -> String {
    let pin = fingerprint("/run/lab/host.pub");
    let shared = "address = '127.0.0.1'\nuser = 'deploy'\nrole = 'web'\ncredential = 'fleet'\n\
        tags = ['many']";
    (0..count)
        .map(|number| format!("[hosts.h{number}]\nhost_key = '{pin}'\n{shared}\n"))
        .collect()
}

pub fn save_secret(name: &str, value: &str) {
    let mut add = admin_command(&format!("secret add {name} --env S"));
    add.env("S", value).run().ok();
}

/// Changes `corvid.toml` by hand and applies it.
pub fn configure(from: &str, to: &str) {
    let path = format!("{HOME}/corvid.toml");
    let text = read(&path);
    assert!(text.contains(from), "{text}");

    fs::write(path, text.replacen(from, to, 1)).unwrap();
    admin("apply --yes").ok();
}

/// A line that must wait for the operator, who approves it.
pub fn call_approved(line: &str) -> Out {
    call(line).fails(75, "waiting for approval");
    let id = approve_next()["id"].as_str().unwrap().to_string();
    agent(&["--result", &id, "--wait", "30"])
}

/// Approves the next call that waits, and returns it as the operator saw it.
pub fn approve_next() -> Value {
    let mut call = Value::Null;
    eventually("a call waits", || {
        call = admin("pending --json").json()[0].clone();
        !call.is_null()
    });
    admin(&format!("approve {}", call["id"].as_str().unwrap())).ok();
    call
}
