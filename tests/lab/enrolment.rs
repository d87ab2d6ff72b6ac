//! Servers and packages as they are before anything of ours is installed.

use super::commands::{admin_command, sh};
use super::files::PROJECT;
use super::operator::{init, set_role};
use super::output::Run;
use super::server::fingerprint;

pub const VIA: &str = "--via ops@127.0.0.1";

/// A broker that knows the host `web1`, whose server has yet to be enrolled.
pub fn before_enrolment(user: &str, role: &str, options: &str) {
    bare_server("ops");
    sh("mkdir /usr/lib/corvid-ssh; mv /usr/bin/corvid-gate /usr/lib/corvid-ssh/");

    init();
    set_role(role);
    add_unenrolled_host("web1", user, options);
}

/// A server with nothing of ours on it, where the operator's own key logs in as the sudoer `name`.
pub fn bare_server(name: &str) {
    sh(&format!(
        "rm -r /etc/corvid-ssh; useradd -m -N -p '*' -s /bin/bash {name}; \
         echo '{name} ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/{name}
         install -d -o {name} /home/{name}/.ssh; \
         install -o {name} -m 600 /run/lab/plain.pub /home/{name}/.ssh/authorized_keys
         install -d -o owner /home/owner/.ssh; \
         install -o owner -m 600 /run/lab/plain /home/owner/.ssh/id_ed25519"
    ));
}

/// `options` may take a password from the variable `SECRET`.
pub fn add_unenrolled_host(name: &str, user: &str, options: &str) {
    let pin = fingerprint("/run/lab/host.pub");
    let words = format!(
        "host add {name} {user}@127.0.0.1 --host-key {pin} --role web --agent bot \
         --safety free {options}"
    );
    admin_command(&words)
        .env("SECRET", "a long password")
        .run()
        .ok();
}

/// Builds packages from the lab's programs, which are then taken out of `/usr/bin`.
pub fn build(revisions: &str) {
    sh(&format!(
        "mkdir /tmp/bin; mv /usr/bin/corvid-* /tmp/bin; strip /tmp/bin/*
         for revision in {revisions}; do PACKAGE_COMPRESSION=1 {PROJECT}/packaging/build.sh \
         /tmp/bin /tmp/$revision $revision; done"
    ));
}
