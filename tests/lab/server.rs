//! Changes to the server: its sshd, its sudoers and its files.

use std::fs;
use std::path::Path;

use super::commands::sh;
use super::files::{FORCED, KEYS, read};
use super::processes::kill;

pub fn fingerprint(public_key_file: &str) -> String {
    sh(&format!("ssh-keygen -lf {public_key_file}"))
        .split(' ')
        .nth(1)
        .unwrap()
        .into()
}

/// Restarts sshd with these lines before its configuration. Open connections end.
pub fn restart_sshd(settings: &str) {
    let config = read("/etc/ssh/sshd_config");
    let config = if settings.starts_with("Match") {
        format!("{config}{settings}\n")
    } else {
        format!("{settings}\n{config}")
    };
    fs::write("/etc/ssh/sshd_config", config).unwrap();
    kill("-x 'sshd(-session|-auth)?'");

    sh("rm -f /run/sshd.pid /run/lab/*.control; /usr/sbin/sshd; \
        until [ -s /run/sshd.pid ]; do sleep 0.01; done");
}

/// Forces every later login to use no newer Landlock ABI than this.
pub fn force_abi(abi: u8) {
    sh(&format!(
        "sed -i -E 's/web.toml[^\"]*\"/web.toml --landlock-abi {abi}\"/' {KEYS}; \
         rm -f /run/lab/stolen.control"
    ));
    kill("-x corvid-gate");
}

/// Lets the account start the root stage, and gives it `/srv/data`.
pub fn allow_sudo() {
    fs::write(
        "/etc/sudoers.d/corvid",
        format!("deploy ALL=(root) NOPASSWD: {FORCED} --root-for deploy\n"),
    )
    .unwrap();
    sh("chmod 440 /etc/sudoers.d/corvid; visudo -qc; mkdir -p /srv/data; chown deploy /srv/data");
}

/// Writes a file that the server's account owns.
pub fn plant(path: &str, text: &str) {
    fs::create_dir_all(Path::new(path).parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
    sh(&format!("chown deploy: '{path}'"));
}
