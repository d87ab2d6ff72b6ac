//! What a released version stored opens whole in this one. `tests/stored/1` was written by release
//! 0.1.0.

use std::fs;

use crate::lab::*;

const FILES: [(&str, &[u8]); 3] = [
    ("vault", include_bytes!("../stored/1/vault")),
    ("audit.jsonl", include_bytes!("../stored/1/audit.jsonl")),
    ("audit.head", include_bytes!("../stored/1/audit.head")),
];

#[test]
fn the_first_formats_open_whole() {
    lab(|| {
        fs::create_dir_all(format!("{HOME}/state")).unwrap();

        for (name, bytes) in FILES {
            fs::write(format!("{HOME}/state/{name}"), bytes).unwrap();
        }

        fs::write("/run/lab/passphrase", PASSPHRASE).unwrap();
        sh(&format!("chown -R owner: {HOME}"));
        admin("start").ok();
        let hosts = admin("host list --json").json();
        let credentials: Vec<_> = hosts
            .as_array()
            .unwrap()
            .iter()
            .map(|host| host["credential"].as_str().unwrap())
            .collect();
        assert_eq!(credentials, ["key", "password", "fleet"]);
        assert_eq!(admin("signer").ok(), include_str!("../stored/1/signer"));

        agent(&["--explain", "web1", "tail /var/log/syslog"]).ok();
        call("stored-password stored-secret").fails(126, "refused: [redacted]");
        assert!(admin("audit --host web1").ok().contains("[done 0] uptime"));
        assert!(admin("audit").ok().ends_with("] [redacted] [redacted]\n"));

        admin("audit verify").ok();
        // The server's key is new in each lab. With it pinned, the stored login key must still
        // sign.
        admin(&format!(
            "host repin web1 --keep-credential --host-key {}",
            fingerprint("/run/lab/host.pub")
        ))
        .ok();

        append(KEYS, &admin("host key web1").ok());
        admin("host test web1").ok();
    });
}
