//! The audit log: complete, searchable, and unable to change unseen.

use std::fs;
use std::io::{BufRead, BufReader};

use crate::lab::*;

const LOG: &str = "/srv/corvid/state/audit.jsonl";

#[test]
fn every_call_and_operator_action_has_one_row() {
    lab(|| {
        serve(PERL);

        agent(&[
            "--task",
            "=1+1",
            "web1",
            "perl -e 'print q(abc); warn qq(e\\n); exit 3'",
        ]);
        call("@SUM(1),\"x\"\nÜBER");
        agent(&["elsewhere", "uptime"]);
        sh_as("deploy", "corvid-ssh web1 uptime");

        let rows = json_lines(&admin("audit --json").ok());
        let lines: Vec<_> = rows
            .iter()
            .map(|row| row["line"].as_str().unwrap().split(' ').next().unwrap())
            .collect();
        assert_eq!(
            lines,
            [
                "start",
                "agent",
                "host",
                "host",
                "perl",
                "@SUM(1),\"x\"\nÜBER",
                "uptime",
                "uptime"
            ]
        );

        let expected = serde_json::json!({
            "profile": "bot",
            "task": "=1+1",
            "host": "web1",
            "template": ["perl"],
            "class": "read",
            "decision": "allow",
            "outcome": "done",
            "exit": 3,
            "stdout_bytes": 3,
            "stderr_bytes": 2,
        });
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(&rows[4][key], value, "{key}");
        }

        assert_eq!(rows[7]["profile"], "user deploy");
        let filters = [
            ("--host WEB1", 3),
            ("--profile bot --outcome refused", 1),
            ("--search über", 1),
            ("--class read", 1),
            ("-n 2", 2),
            ("--since 1h", 8),
            ("--until 2001-01-01", 0),
            ("--decision refuse", 3),
        ];
        for (filter, count) in filters {
            assert_eq!(
                admin(&format!("audit {filter}")).ok().lines().count(),
                count,
                "{filter}"
            );
        }

        let csv = admin("audit --format csv --profile bot").ok();
        assert_eq!(csv.lines().count(), 4, "{csv}");
        assert!(csv.contains(r#""'=1+1""#), "{csv}");
        assert!(csv.contains(r#""'@SUM(1),""x""\nÜBER""#), "{csv}");

        let mut following = admin_command("audit --follow -n 1").start();
        let mut lines = BufReader::new(following.stdout.take().unwrap()).lines();
        lines.next().unwrap().unwrap();
        call("echo later").ok();
        let followed = lines.next().unwrap().unwrap();
        assert!(followed.ends_with("[done 0] echo later"), "{followed}");
        following.kill().unwrap();
        finish(following);
    });
}

#[test]
fn verify_finds_an_edit_a_removal_a_reordering_and_a_cut_tail() {
    lab(|| {
        serve(PERL);

        for n in 0..4 {
            call(&format!("echo {n}")).ok();
        }

        settle();
        let good = read(LOG);
        let cases = [
            ("8s/echo 1/echo 9/", "record 8 was edited"),
            ("$s/echo 3/echo 9/", "record 12 was edited"),
            ("6d", "record 7 stands where 6 should"),
            ("1d", "record 2 stands where 1 should"),
            ("6{h;d};7G", "removed or reordered"),
            ("11,$d", "the tail was cut"),
            ("d", "the tail was cut"),
        ];
        for (edit, finding) in cases {
            admin("audit verify").ok();
            fs::write(LOG, sh(&format!("sed '{edit}' {LOG}"))).unwrap();
            admin("audit verify").fails(1, finding);

            fs::write(LOG, &good).unwrap();
        }

        let mut previous = String::new();
        let mut rechained = String::new();
        for line in good.replace("echo 1", "echo 9").lines() {
            let old = serde_json::from_str::<serde_json::Value>(line).unwrap()["prev"].to_string();
            let line = line.replace(
                &format!("\"prev\":{old}"),
                &format!("\"prev\":\"{previous}\""),
            );
            previous = corvid::core::wire::audit::hash(line.as_bytes());
            rechained += &format!("{line}\n");
        }

        fs::write(LOG, rechained).unwrap();
        admin("audit verify").fails(1, "the chain before it was rebuilt");
    });
}

#[test]
fn a_tail_cut_while_the_broker_is_down_stays_visible() {
    lab(|| {
        serve(PERL);

        for n in 0..4 {
            call(&format!("echo {n}")).ok();
        }

        settle();
        kill("-x corvid-broker");
        sh(&format!("cp -a {HOME}/state /run/lab/state"));

        for (also, finding) in [
            ("true", "records were removed"),
            ("rm audit.head", "unaccounted for"),
        ] {
            sh(&format!(
                "cd {HOME}/state; cp -a /run/lab/state/* .; \
                 head -n -2 /run/lab/state/audit.jsonl >audit.jsonl; {also}"
            ));

            admin("start").ok();
            call("uptime").ok();
            admin("audit verify").fails(1, finding);
            admin("stop").ok();
        }
    });
}

#[test]
fn the_log_rotates_and_still_verifies() {
    lab(|| {
        serve(PERL);

        let line = format!("true '{}'", "\u{1}".repeat(32_000));
        for _ in 0..95 {
            call(&line).ok();
        }

        agent(&["--list"]).ok();
        let names = sh(&format!("cd {HOME}/state; ls audit*.jsonl"));
        let last_archived: u64 = names.split('.').nth(1).unwrap().parse().unwrap();
        assert!(admin("audit verify").ok().contains("194 records"));

        let numbers = |words: &str| -> Vec<_> {
            json_lines(&admin(&format!("audit --json {words}")).ok())
                .iter()
                .map(|row| row["seq"].clone())
                .collect()
        };

        let all = numbers("");
        for count in [0, 1, 3, 60, 1000] {
            assert_eq!(
                numbers(&format!("--last {count}")),
                all[all.len().saturating_sub(count)..]
            );
        }

        assert_eq!(numbers("--outcome done --class read").len(), 95);
        sh(&format!("rm {HOME}/state/audit.0*"));
        admin("audit verify").fails(1, "removed");
        admin(&format!("audit verify --from {}", last_archived + 1)).ok();
    });
}

#[test]
fn a_full_disk_refuses_the_call_and_loses_nothing() {
    lab(|| {
        sh(&format!(
            "install -d -o deploy /srv/data; mkdir {HOME}; \
             mount -t tmpfs -o size=256k,mode=755 tmpfs {HOME}"
        ));
        serve_with(&writing_role(), "--safety free");
        sh(&format!("cat /dev/zero >{HOME}/filler || true"));

        let name = format!("/srv/data/a # {}", "x".repeat(5000));
        call(&format!("touch {name}")).fails(255, "no record, no run");
        assert!(!exists("/srv/data/a"));
        assert!(!exists(RECORD));
        admin("host set web1 --label new").fails(1, "No space left");
        admin("halt").fails(1, "halted, but a restart would lift it");
        call("uptime").fails(126, "halted");

        sh(&format!("rm {HOME}/filler"));
        admin("resume").ok();
        call(&format!("touch {name}")).ok();
        admin("audit verify").ok();
    });
}

#[test]
fn reconcile_shows_a_stolen_key() {
    lab(|| {
        serve(PERL);

        call("uptime").ok();
        call(&format!("echo ghp_{} 'a\nb'", "a".repeat(36))).ok();
        assert!(admin("audit reconcile web1").ok().contains("all 2 calls"));

        stolen("uptime # thief").ok();
        sh("mv /etc/corvid-ssh/signers{,.away}");

        let stdout = admin("audit reconcile web1")
            .fails(1, "1 of 3 calls")
            .stdout;
        assert!(
            !stdout.contains("thief"),
            "the login key alone learns no lines"
        );

        sh("mv /etc/corvid-ssh/signers{.away,}");
        let found = admin("audit reconcile web1")
            .fails(1, "1 of 3 calls were not sent by this broker")
            .stdout;
        assert!(found.contains("from 127.0.0.1"), "{found}");
        assert!(
            found.ends_with("[one-shot, allow] uptime # thief\n"),
            "{found}"
        );
    });
}

#[test]
fn refusals_cannot_fill_either_log() {
    lab(|| {
        serve(PERL);

        let line = "x".repeat(32_000);
        for _ in 0..40 {
            let mut stranger = command("nobody", "/usr/bin/corvid-ssh");
            assert_eq!(stranger.args(["web1", &line]).run().status, 126);
            assert_eq!(stolen(&line).status, 126);
        }

        assert_eq!(
            admin("audit --profile 'user nobody'").ok().lines().count(),
            20
        );
        assert!(read(LOG).len() < 100_000);
        assert!(read(RECORD).len() < 300_000);
    });
}
