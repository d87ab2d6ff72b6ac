//! `corvid-gate install`, `enrol`, `host rotate`, and the Ansible role.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::lab::*;

/// Everything that an install may touch.
const STATE: &str = "find /etc/corvid-ssh /etc/ssh /etc/sudoers.d /etc/passwd /home/*/.ssh \
    -type f | sort | xargs sha256sum";

#[test]
fn enrol_sets_up_a_bare_server_proves_it_and_can_be_repeated_and_undone() {
    lab(|| {
        before_enrolment("corvid", ENROLLED_ROLE, "--tag web");

        let bare = sh(STATE);
        let printed = admin(&format!("enrol web1 {VIA} --dry-run")).ok();
        assert!(printed.contains("would run useradd"), "{printed}");
        assert_eq!(sh(STATE), bare);

        let shown = admin(&format!("enrol web1 {VIA}")).ok();
        assert!(shown.contains("ok    a shell is refused"), "{shown}");
        assert!(
            shown.contains("ok    the gate knows this broker's signer"),
            "{shown}"
        );
        assert_eq!(
            call("touch /var/tmp/x && id -Gn").ok(),
            "corvid adm systemd-journal\n"
        );
        assert!(!exists("/etc/sudoers.d/corvid-gate-corvid"));
        assert_eq!(sh("ls -A /home/ops | grep -c enrol || true"), "0\n");
        assert!(!sh("readelf -l /usr/bin/corvid-gate").contains("INTERP"));

        let enrolled = sh(STATE);
        let printed = admin(&format!("enrol web1 {VIA}")).ok();
        assert!(printed.contains("nothing to change"), "{printed}");
        assert_eq!(sh(STATE), enrolled);
        admin("audit reconcile web1").ok();

        // The account can write its home folder, and that opens no way in.
        sh("install -D -o corvid /run/lab/plain.pub /home/corvid/.ssh/authorized_keys");
        sh_as("owner", "ssh -o BatchMode=yes corvid@127.0.0.1 id").fails(255, "Permission denied");
        sh("rm -r /home/corvid/.ssh");

        add_unenrolled_host("web2", "other", "--tag web");
        set_role(&format!("sudo_reads = true\n{ENROLLED_ROLE}"));
        let stdout = admin("doctor web1").fails(1, "failed").stdout;
        assert!(stdout.contains("FAIL  the server's role is"), "{stdout}");
        admin(&format!("enrol tag:web {VIA}")).fails(1, "%h");

        let printed = admin("enrol tag:web --via ops@%h").ok();
        assert_eq!(
            printed.matches("ok    the root stage starts").count(),
            2,
            "{printed}"
        );

        set_role(ENROLLED_ROLE);
        admin(&format!("enrol web1 {VIA}")).ok();
        assert!(!exists("/etc/sudoers.d/corvid-gate-corvid"));
        assert!(exists("/etc/sudoers.d/corvid-gate-other"));

        sh("corvid-gate uninstall --user other");
        call("true").ok();
        sh("corvid-gate uninstall --user corvid");
        call("true").fails(126, "role cannot be used");

        let without_accounts = |state: String| {
            state
                .lines()
                .filter(|line| !line.contains("passwd"))
                .collect::<String>()
        };

        assert_eq!(without_accounts(sh(STATE)), without_accounts(bare));
        assert!(exists("/home/corvid/.local/state/corvid-gate/record.jsonl"));
    });
}

#[test]
fn an_install_never_locks_anyone_out() {
    lab(|| {
        restart_sshd("Include /etc/ssh/sshd_config.d/*.conf");
        before_enrolment("deploy", ENROLLED_ROLE, "");

        let before = sh(STATE);
        let main = read("/etc/ssh/sshd_config");
        let install = |words: &str| {
            sh_as(
                "root",
                &format!(
                    "/usr/lib/corvid-ssh/corvid-gate install --role {HOME}/roles/web.toml {words}"
                ),
            )
        };

        let key = format!("--key '{}'", admin("host key web1").ok().trim());
        install(&format!("--user root {key}")).fails(1, "is root");
        install("--user deploy --password").fails(1, "would shut them out");

        sh("useradd -m -p '*' latin; \
            install -D -o latin <(printf '# caf\\351\\n'; \
            cat /run/lab/plain.pub) /home/latin/.ssh/authorized_keys");
        install("--user latin --password").fails(1, "would shut them out");

        sh("userdel -r latin 2>/dev/null");
        install(&format!(
            "--user deploy {key} --retire \"$(cat /run/lab/host.pub)\""
        ))
        .fails(1, "was not found");
        install("--user ops --key \"$(cat /run/lab/plain.pub)\"")
            .fails(1, "already logs in unguarded");
        install("--user 'a b' --password").fails(1, "cannot be used as a name");
        install("--user deploy --key 'command=\"sh\" ssh-ed25519 AAAA'")
            .fails(1, "no options before it");
        install(&format!("--user daemon {key}")).fails(1, "usermod -s /bin/sh daemon");
        assert_eq!(sh(STATE), before);

        append(
            "/etc/ssh/sshd_config",
            "Match User deploy\nAuthorizedKeysFile .ssh/authorized_keys\n",
        );
        let with_match = sh(STATE);
        install(&format!("--user deploy {key}")).fails(1, "put back as it was");
        assert_eq!(sh(STATE), with_match);

        fs::write("/etc/ssh/sshd_config", format!("{main}Nonsense yes\n")).unwrap();
        install(&format!("--user deploy {key}")).fails(1, "mend sshd's configuration first");

        fs::write("/etc/ssh/sshd_config", &main).unwrap();

        let shown = admin(&format!("enrol web1 {VIA}")).ok();
        assert!(shown.contains("/bin/bash reads a start-up file"), "{shown}");
        assert_eq!(read("/etc/ssh/sshd_config"), main);
        assert!(exists("/etc/ssh/sshd_config.d/zz-corvid-gate-deploy.conf"));
        assert_eq!(call("id -un").ok(), "deploy\n");
        assert_eq!(sh("ssh -oControlPath=none plain 'echo $0'"), "bash\n");
    });
}

#[test]
fn a_password_login_is_forced_and_is_locked_by_an_uninstall() {
    lab(|| {
        before_enrolment("pw", ENROLLED_ROLE, "--password-env SECRET");
        sh("useradd -m -s /bin/sh pw; echo 'pw:a long password' | chpasswd");

        let unguarded = admin("doctor web1").fails(1, "failed").stdout;
        for way in [
            "a command for the account's shell",
            "a shell",
            "SFTP",
            "a terminal",
            "local forwarding",
            "remote forwarding",
        ] {
            assert!(
                unguarded.contains(&format!(
                    "FAIL  {way} is allowed\n        fix: corvid-admin enrol web1"
                )),
                "{unguarded}"
            );
        }

        admin(&format!("enrol web1 {VIA}")).ok();
        assert_eq!(call("id -un").ok(), "pw\n");

        sh("corvid-gate uninstall --user pw");
        admin("host test web1").fails(1, "refused the login");
    });
}

#[test]
fn enrol_works_without_root_and_with_a_sudo_that_asks() {
    lab(|| {
        before_enrolment("deploy", ENROLLED_ROLE, "");

        let keys = read(KEYS).trim_end().to_string();
        fs::write(KEYS, &keys).unwrap();
        admin("enrol web1 --via deploy@127.0.0.1").fails(1, "--without-root");

        let shown = admin("enrol web1 --via deploy@127.0.0.1 --without-root").ok();
        assert!(shown.contains("without root this is weaker"), "{shown}");

        call("touch /var/tmp/x").ok();
        assert!(!exists("/etc/corvid-ssh"));
        assert_eq!(sh("ls -A /home/deploy | grep -c enrol || true"), "0\n");

        admin("host rotate web1 --via deploy@127.0.0.1 --without-root").ok();
        assert_eq!(read(KEYS).lines().count(), 3);

        plain(".local/share/corvid-gate/corvid-gate uninstall").ok();
        assert_eq!(read(KEYS), keys + "\n");

        sh("echo 'ops ALL=(ALL) ALL' >/etc/sudoers.d/ops; echo ops:sesame | chpasswd");
        let typed = format!(
            "export CORVID_SSH_PASSPHRASE_FILE=/run/lab/passphrase
             (until grep -qs 'password for' /tmp/screen; do sleep .1; done; sleep .3; \
             echo sesame) | script -qfec 'corvid-admin enrol web1 {VIA}' /tmp/screen"
        );
        let shown = sh_as("owner", &typed).ok();
        assert!(shown.contains("ok    the gate is forced"), "{shown}");
    });
}

#[test]
fn rotating_a_key_fails_no_call_and_retires_the_old_one() {
    lab(|| {
        sh(
            "ssh-keygen -q -t ed25519 -N '' -f /tmp/old; chmod 644 /tmp/old; \
             install -m 600 /tmp/old /root/old",
        );
        before_enrolment("corvid", ENROLLED_ROLE, "--key-file /tmp/old");

        admin(&format!("enrol web1 {VIA}")).ok();
        let with_old = || {
            sh_as(
                "root",
                "ssh -o BatchMode=yes -i ~/old corvid@127.0.0.1 id -un",
            )
        };

        let is_over = AtomicBool::new(false);
        assert_eq!(with_old().ok(), "corvid\n");
        admin("host rotate web1 --via nobody@127.0.0.1 -o BatchMode=yes")
            .fails(1, "could not log in");

        std::thread::scope(|scope| {
            let calls = scope.spawn(|| {
                let mut count = 0;
                while !is_over.load(Ordering::Relaxed) {
                    call("sleep 0.05").ok();
                    count += 1;
                }
                count
            });

            let rotated = admin(&format!("host rotate web1 {VIA}"));
            is_over.store(true, Ordering::Relaxed);
            assert!(rotated.ok().contains("now logs in with its new key"));
            assert!(calls.join().unwrap() > 3);
        });

        with_old().fails(255, "Permission denied");
        admin("stop").ok();
        admin("host test web1").ok();
    });
}

#[test]
fn the_ansible_role_enrols_a_fleet_and_is_idempotent() {
    lab(|| {
        before_enrolment("corvid", ENROLLED_ROLE, "");

        add_unenrolled_host("web2", "other", "");
        admin("enrol all --export /tmp/enrol").ok();
        let play = |more: &[&str]| {
            let words = "-m ansible playbook -i /tmp/enrol/inventory.json -u ops \
                -f 1 /run/lab/project/packaging/ansible/enrol.yml";
            let shown = python("owner")
                .env("ANSIBLE_PYTHON_INTERPRETER", "/usr/bin/python3")
                .args(words.split(' '))
                .args(more)
                .run()
                .ok();
            shown.matches("changed=1").count()
        };

        assert_eq!(play(&["--check"]), 2);
        assert!(!exists("/etc/corvid-ssh"));
        assert_eq!(play(&[]), 2);
        assert_eq!(play(&[]), 0);

        let stdout = admin("doctor all").stdout;
        assert_eq!(
            stdout
                .matches("ok    the gate knows this broker's signer")
                .count(),
            2,
            "{stdout}"
        );
        assert_eq!(agent(&["web2", "id -un"]).ok(), "other\n");
    });
}
