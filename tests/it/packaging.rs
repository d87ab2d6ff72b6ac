//! The packages, the systemd units, and the quick start as it is written.

use std::fs;
use std::os::unix::net::UnixDatagram;

use nix::sys::signal::SIGTERM;

use crate::lab::*;

#[test]
fn the_debs_install_run_upgrade_and_go_and_the_vault_and_logs_stay() {
    lab(|| {
        build("1 2");
        bare_server("ops");
        fs::write("/run/lab/passphrase", PASSPHRASE).unwrap();
        sh(
            "echo 'owner ALL=(ALL) NOPASSWD:SETENV: ALL' >/etc/sudoers.d/owner; \
             dpkg -i /tmp/1/*.deb",
        );

        let sudo = |words: &str| usual("owner", &format!("sudo corvid-admin {words}"));
        usual(
            "owner",
            "sudo CORVID_SSH_PASSPHRASE_FILE=/run/lab/passphrase corvid-admin init",
        )
        .ok();
        sudo(&format!(
            "host add web1 corvid@127.0.0.1 --agent default --host-key {}",
            fingerprint("/run/lab/host.pub")
        ))
        .ok();
        sudo("enrol web1 --via ops@127.0.0.1").ok();
        sudo("agent add bot --user agent --host web1").ok();
        sudo("start").ok();
        assert_eq!(
            sh("ps -o user:20= -C corvid-broker; \
                find /{etc,var/lib}/corvid-broker ! -user corvid-broker"),
            "corvid-broker\n"
        );

        for user in ["owner", "agent"] {
            assert_eq!(usual(user, "corvid-ssh web1 id -un").ok(), "corvid\n");
        }

        for secret in [
            "/var/lib/corvid-broker/state/vault",
            "/etc/corvid-broker/corvid.toml",
            "/etc/credstore.encrypted/corvid-broker.passphrase",
        ] {
            sh(&format!("cat {secret} >/dev/null"));
            usual("agent", &format!("cat {secret}")).fails(1, "Permission denied");
        }

        usual("agent", "corvid-admin halt").fails(1, "run this with sudo");
        usual("agent", "corvid-admin init").fails(1, "exists already");

        sh("echo 'another passphrase' >/tmp/new");
        usual(
            "owner",
            "sudo CORVID_SSH_NEW_PASSPHRASE_FILE=/tmp/new corvid-admin passphrase",
        )
        .ok();
        assert!(sh("man corvid-ssh").contains("--explain"));
        assert!(sh("man corvid-admin-host-add").contains("--host-key"));

        let completed = ". /usr/share/bash-completion/completions/corvid-ssh; \
            COMP_WORDS=(corvid-ssh --expl) COMP_CWORD=1
            $(complete -p corvid-ssh | grep -o '_corvid[^ ]*') corvid-ssh --expl corvid-ssh; \
            echo $COMPREPLY";
        assert_eq!(sh(completed), "--explain\n");

        sudo("stop").ok();
        sh("dpkg -i /tmp/2/*.deb");
        sudo("start").ok();
        usual("agent", "corvid-ssh web1 uptime").ok();
        sudo("stop").ok();

        let stored = "sha256sum /var/lib/corvid-broker/state/* /etc/corvid-broker/*.toml \
            /home/corvid/.local/state/corvid-gate/*.jsonl";
        let before = sh(stored);
        sh("dpkg --purge corvid-ssh corvid-gate");
        assert_eq!(sh(stored), before);
        assert!(!exists("/usr/bin/corvid-ssh"));
        assert!(!exists("/usr/bin/corvid-gate"));

        sh("dpkg -i /tmp/2/*.deb");
        assert!(sudo("audit verify").ok().contains("verifies"));
        assert!(sudo("audit").ok().contains("uptime"));
    });
}

#[test]
fn the_rpms_and_the_tarball_hold_working_programs() {
    lab(|| {
        build("1");
        sh(
            "rpm --quiet -i --nodeps /tmp/1/*.rpm; id corvid-broker; mkdir /tmp/tar; \
             tar -C /tmp/tar -xf /tmp/1/*.tar.gz; cmp /tmp/tar/corvid-gate /usr/bin/corvid-gate",
        );

        assert!(sh(&format!("bash {PROJECT}/scripts/demo.sh /usr/bin")).contains("load average"));
        sh(
            "rpm -e corvid-ssh corvid-gate; test ! -e /usr/bin/corvid-ssh; \
             test ! -e /usr/lib/corvid-ssh; test -d /var/lib/corvid-broker",
        );
    });
}

#[test]
fn the_units_verify_and_are_hardened() {
    lab(|| {
        let verify = "systemd-analyze verify --man=no --recursive-errors=no";
        let verified = sh_as(
            "root",
            &format!(
                "cd {PROJECT}/systemd; {verify} system/*; \
                 XDG_RUNTIME_DIR=/run {verify} --user user/*"
            ),
        );
        assert_eq!(verified.status, 0, "{verified:?}");
        assert_eq!(verified.stderr, "", "{verified:?}");

        sh(&format!(
            "systemd-analyze security --offline=true --threshold=20 \
             {PROJECT}/systemd/system/corvid-broker.service"
        ));
    });
}

#[test]
fn a_first_call_activates_the_broker_which_reports_ready_and_stops_cleanly() {
    lab(|| {
        serve("packs = ['inspect']");

        admin("stop").ok();
        let notices = UnixDatagram::bind("/tmp/notify").unwrap();
        sh("chmod 666 /tmp/notify; install -D /run/lab/passphrase /tmp/credentials/passphrase");

        let words = format!(
            "-l {HOME}/agent/broker.sock -l {HOME}/operator.sock -E CORVID_SSH_HOME \
             -E NOTIFY_SOCKET=/tmp/notify -E CREDENTIALS_DIRECTORY=/tmp/credentials corvid-broker"
        );
        let activator = command("owner", "systemd-socket-activate")
            .args(words.split(' '))
            .start();
        eventually("it listens", || exists(&format!("{HOME}/operator.sock")));

        sh(&format!("chmod 666 {HOME}/agent/broker.sock"));
        assert!(pids("-x corvid-broker").is_empty());
        assert_eq!(call("id -un").ok(), "deploy\n");

        admin("status").ok();
        signal(&pids("-x corvid-broker"), SIGTERM);
        finish(activator).ok();
        let mut notice = [0; 64];
        for state in ["READY=1\n", "STOPPING=1\n"] {
            let length = notices.recv(&mut notice).unwrap();
            assert_eq!(&notice[..length], state.as_bytes());
        }

        assert!(
            exists(&format!("{HOME}/agent/broker.sock")),
            "the sockets are systemd's to remove"
        );
        admin("audit verify").ok();
    });
}

#[test]
fn the_rsyslog_rule_and_the_journal_queries_find_the_gates_entries() {
    lab(|| {
        serve("packs = ['inspect']");

        stolen("reboot").fails(126, "refused");
        let page = read(&format!("{PROJECT}/docs/logs.md"));
        let queries: Vec<_> = page
            .lines()
            .filter(|line| line.starts_with("journalctl"))
            .collect();
        assert!(queries.len() > 3);
        assert!(
            queries
                .iter()
                .map(|query| sh(&format!("journalctl --sync; {query}")))
                .any(|shown| shown.contains("reboot"))
        );

        kill("-x systemd-journal");
        sh(&format!(
            "rm /dev/log; echo 'module(load=\"imuxsock\" SysSock.Use=\"off\") \
             input(type=\"imuxsock\" Socket=\"/dev/log\")' |
             cat - {PROJECT}/packaging/rsyslog.conf >/tmp/rsyslog.conf; \
             rsyslogd -f /tmp/rsyslog.conf -i /run/rsyslog.pid >/dev/null 2>&1"
        ));
        sh("logger other");
        call("uptime").ok();
        eventually("it is filed", || {
            fs::read_to_string("/var/log/corvid.log")
                .is_ok_and(|log| log.contains("corvid-gate[") && log.contains("corvid-broker["))
        });
        assert!(!read("/var/log/corvid.log").contains(": other"));
    });
}

#[test]
fn the_quick_start_works_as_it_is_written() {
    lab(|| {
        bare_server("admin");
        fs::write("/run/lab/passphrase", PASSPHRASE).unwrap();
        sh(
            "echo '127.0.0.1 web1.example.org' >>/etc/hosts; echo log >/var/log/app.log; \
             echo \"web1.example.org $(cat /run/lab/host.pub)\" >/home/owner/.ssh/known_hosts",
        );

        let page = read(&format!("{PROJECT}/docs/quickstart.md"));
        let mut shown = String::new();
        for (kind, block) in page
            .split("```")
            .skip(1)
            .step_by(2)
            .filter_map(|block| block.split_once('\n'))
        {
            let typed = |script: &str| {
                usual(
                    "owner",
                    &format!("export CORVID_SSH_PASSPHRASE_FILE=/run/lab/passphrase\n{script}"),
                )
            };
            match block
                .strip_prefix("$ ")
                .and_then(|session| session.split_once('\n'))
            {
                Some((line, printed)) if kind == "console" => {
                    assert_eq!(typed(line).stderr, printed)
                }
                _ => shown += &typed(block).ok(),
            }
        }

        for part in [
            "ok    SFTP is refused",
            "app.log",
            "exit 75",
            "asks to run on web1",
            "wrote .mcp.json",
            "[done 0] uptime",
        ] {
            assert!(shown.contains(part), "{part}: {shown}");
        }
    });
}
