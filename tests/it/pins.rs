//! Host keys: only the operator pins one, and nothing is sent to a server that shows another.

use std::fs;

use crate::lab::*;

fn sshd_log() -> String {
    sh("journalctl --sync; journalctl -q -o cat -t sshd -t sshd-session -t sshd-auth")
}

#[test]
fn a_changed_key_refuses_with_both_fingerprints_until_a_repin() {
    lab(|| {
        serve(PERL);

        call("uptime").ok();
        let old = fingerprint("/run/lab/host.pub");
        sh("rm /run/lab/host; ssh-keygen -q -t ed25519 -N '' -f /run/lab/host");
        restart_sshd("");
        let new = fingerprint("/run/lab/host.pub");
        let refused = agent(&["-o", "StrictHostKeyChecking=no", "web1", "uptime"])
            .fails(255, "host repin web1");
        assert!(refused.stderr.contains(&old), "{refused:?}");
        assert!(refused.stderr.contains(&new), "{refused:?}");
        admin("host test web1").fails(1, "has changed");
        assert_eq!(
            sshd_log().matches("Accepted").count(),
            1,
            "no login was tried"
        );
        admin("host repin web1").fails(1, &new);
        admin(&format!(
            "host repin web1 --host-key {new} --keep-credential"
        ))
        .ok();
        call("uptime").ok();
    });
}

#[test]
fn the_pinned_keys_algorithm_is_the_one_negotiated() {
    lab(|| {
        sh("cd /run/lab; ssh-keygen -q -t rsa -b 2048 -N '' -f rsa; \
            ssh-keygen -q -t ecdsa -b 384 -N '' -f ecdsa");
        restart_sshd("HostKey /run/lab/rsa\nHostKey /run/lab/ecdsa");
        serve(PERL);

        for file in ["/run/lab/rsa.pub", "/run/lab/ecdsa.pub"] {
            for pin in [fingerprint(file), read(file)] {
                admin(&format!(
                    "host repin web1 --keep-credential --host-key '{pin}'"
                ))
                .ok();
                admin("host test web1").ok();
            }
        }

        admin("host repin web1 --host-key MD5:aa:bb").fails(1, "give the SHA256:");
    });
}

#[test]
fn a_pin_comes_from_known_hosts_or_from_the_operator_and_never_by_itself() {
    lab(|| {
        init();

        let pin = fingerprint("/run/lab/host.pub");
        let key = read("/run/lab/host.pub");
        admin("host add a deploy@localhost").fails(1, &pin);

        let known = "/home/owner/.ssh/known_hosts";
        sh_as("owner", &format!("mkdir ~/.ssh; touch {known}")).ok();
        fs::write(known, format!("localhost {key}@revoked * {key}")).unwrap();
        admin("host add a deploy@localhost").fails(1, "--host-key");

        fs::write(
            known,
            format!("\u{feff}other,LocalHost {}", key.replace('\n', "\r\n")),
        )
        .unwrap();
        assert!(admin("host add a deploy@LOCALHOST").ok().contains(&pin));

        fs::write(known, format!("localhost {key}")).unwrap();
        sh_as(
            "owner",
            &format!("ssh-keygen -qHf {known}; ! grep localhost {known}"),
        )
        .ok();
        assert!(admin("host add b deploy@localhost").ok().contains(&pin));

        let at_terminal = |answer| {
            sh_as(
                "owner",
                &format!(
                    "echo {answer} | CORVID_SSH_PASSPHRASE_FILE=/run/lab/passphrase script \
                     -qec 'corvid-admin host add c deploy@127.0.0.1' /dev/null"
                ),
            )
        };

        assert_eq!(at_terminal("n").status, 1);
        let shown = at_terminal("y").ok();
        assert!(
            shown.contains(&format!("pinned to ssh-ed25519 {pin}")),
            "{shown}"
        );
    });
}

#[test]
fn host_test_logs_in_and_runs_nothing() {
    lab(|| {
        restart_sshd("LogLevel DEBUG1");
        serve(PERL);

        assert!(admin("host test web1").ok().contains("latency"));
        let log = sshd_log();
        assert!(log.contains("Accepted publickey"), "{log}");
        assert!(!log.contains("Starting session"), "{log}");
        assert!(!exists(RECORD));
        assert!(
            log.contains("kex: algorithm: sntrup761x25519")
                || log.contains("kex: algorithm: mlkem768"),
            "{log}"
        );

        fs::write(KEYS, "").unwrap();
        admin("host test web1").fails(1, "refused the login as deploy");
    });
}

#[test]
fn sha1_and_cbc_are_never_used() {
    lab(|| {
        serve(PERL);

        let config = read("/etc/ssh/sshd_config");
        for setting in [
            "Ciphers aes256-cbc",
            "KexAlgorithms diffie-hellman-group14-sha1",
            "Ciphers aes256-ctr\nMACs hmac-sha1",
        ] {
            fs::write("/etc/ssh/sshd_config", &config).unwrap();
            restart_sshd(setting);

            ssh_command("plain")
                .args(setting.lines().map(|line| format!("-o{line}")))
                .arg("true")
                .run()
                .ok();
            call("uptime").fails(255, "none of which is accepted");
        }
    });
}
