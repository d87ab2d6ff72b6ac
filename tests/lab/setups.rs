//! Whole set-ups: a running broker, and a server that is ready for calls.

use std::fs;

use super::commands::{admin, as_agent, call, sh};
use super::machine::start_services;
use super::operator::{add_host, init, write_role};
use super::roles::{EVERY_PACK, SHARED_ROLE, SLOW_WRITE_ROLE};
use super::server::allow_sudo;
use super::waiting::eventually;

/// The hosts of `serve_both`.
pub const HOSTS: [&str; 2] = ["web1", "bare"];

const DAEMONS: [&str; 12] = [
    "app",
    "chrony",
    "cron",
    "docker",
    "NetworkManager",
    "nginx",
    "podman",
    "postgresql",
    "redis-server",
    "snapd",
    "systemd-networkd",
    "systemd-resolved",
];

/// The whole set-up: the host `web1`, with this role at both ends.
pub fn serve(role: &str) {
    serve_with(role, "");
}

pub fn serve_with(role: &str, host_options: &str) {
    init();
    write_role(role);
    add_host("web1", host_options);
    fs::write("/etc/corvid-ssh/signers", admin("signer").ok()).unwrap();
}

/// `web1` has a gate and a root stage, and `bare` is the same account with no gate. They share one
/// role.
pub fn serve_both(safety: &str) {
    serve_with(SHARED_ROLE, &format!("--safety {safety}"));
    add_host("bare", &format!("--plain --safety {safety}"));
    allow_sudo();
    sh("install -d -o deploy /srv/app");
}

pub fn serve_fixtures(role: &str) {
    sh("bash /run/lab/fixtures.sh");
    serve(role);
}

/// A host that asks for no approval, with its link open. `more` goes at the top of its role.
pub fn serve_freely(more: &str) {
    sh("install -d -o deploy /srv/out");
    serve_with(&format!("{more}\n{SLOW_WRITE_ROLE}"), "--safety free");
    warm_up();
}

/// The usual set-up, with the agent's stock ssh sent through the proxy.
pub fn serve_proxied(role: &str, host_options: &str) {
    sh("bash /run/lab/fixtures.sh");
    serve_with(role, host_options);
    as_agent("mkdir .ssh; corvid-ssh --ssh-config >.ssh/config").ok();
}

pub fn serve_every_pack() {
    sh("bash /run/lab/fixtures.sh");
    start_services(&DAEMONS);
    sh("bash /run/lab/more-fixtures.sh");
    serve_with(EVERY_PACK, "--safety free");
}

/// Opens the link, so that a short timeout is not spent on that.
pub fn warm_up() {
    eventually("the link opens", || call("true").status == 0);
}
