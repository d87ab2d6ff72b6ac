//! Every invocation is logged at both ends under one id, to a real journald or a real rsyslogd.

use std::fs;

use serde_json::Value;

use crate::lab::*;

const FORGERY: &str =
    "echo 'a\nMESSAGE=forged\nJan  1 00:00:00 lab corvid-gate[1]: forged\u{1b}[2K'";

#[test]
fn both_ends_log_a_call_to_the_journal_under_one_id() {
    lab(|| {
        serve(PERL);

        let id = call_json("perl -e 'print q(OUT), q(PUT); exit 4'")["id"].clone();
        settle();

        let entries: Vec<_> = journal("corvid-gate")
            .into_iter()
            .filter(|entry| entry["CORVID_ID"] == id)
            .collect();
        let [start, end] = &entries[..] else {
            panic!("{entries:#?}")
        };

        let fields = |entry: &Value, names: &str| {
            names
                .split(' ')
                .map(|name| entry[format!("CORVID_{name}")].as_str().unwrap())
                .collect::<Vec<_>>()
                .join("|")
        };

        assert_eq!(
            fields(start, "EVENT ROLE TEMPLATE DECISION ARGV"),
            r#"start|web|["perl"]|allow|[["perl","-e","print q(OUT), q(PUT); exit 4"]]"#
        );
        assert_eq!(fields(end, "EVENT OUTCOME EXIT"), "end|done|4");
        assert!(fields(start, "PEER").starts_with("127.0.0.1 "));
        assert!(fields(end, "CONFINEMENT").starts_with("landlock-abi-"));

        fields(end, "DURATION_MS").parse::<u32>().unwrap();
        assert_eq!(
            journal("corvid-broker")
                .iter()
                .filter(|entry| entry["CORVID_ID"] == id)
                .count(),
            1
        );

        let shown = sh(&format!(
            "journalctl -qa -o export; cat {RECORD} {HOME}/state/audit.jsonl"
        ));
        assert!(!shown.contains("OUTPUT"), "{shown}");

        stolen("rm -rf /").fails(126, "refused");
        stolen(FORGERY).ok();
        let entries = journal("corvid-gate");
        assert_eq!(entries.len(), 6);
        assert_eq!(
            fields(&entries[3], "LINE DECISION EXIT MODE"),
            "rm -rf /|refuse|126|one-shot"
        );
        assert_eq!(
            serde_json::from_str::<Value>(entries[5]["MESSAGE"].as_str().unwrap()).unwrap()["line"],
            FORGERY
        );
    });
}

#[test]
fn without_a_journal_entries_go_to_syslog_whole_and_unforged() {
    lab(|| {
        kill("-x systemd-journal");
        let config = "module(load=\"imuxsock\" SysSock.Use=\"off\")\n\
            input(type=\"imuxsock\" Socket=\"/dev/log\")\n*.* /run/out.log\n";
        fs::write("/run/lab/rsyslog.conf", config).unwrap();
        sh("rm /dev/log; rsyslogd -f /run/lab/rsyslog.conf -i /run/lab/rsyslog.pid");
        serve(PERL);

        let id = call_json(FORGERY)["id"].as_str().unwrap().to_string();
        let long = format!("echo {}", "é".repeat(10_000));
        stolen(&long).ok();
        eventually("it is logged", || {
            read("/run/out.log").matches("\"event\":\"end\"").count() == 3
        });

        let log = read("/run/out.log");
        let of = |program: &str| {
            log.lines()
                .filter(|line| {
                    line.split(' ')
                        .nth(2)
                        .is_some_and(|tag| tag.starts_with(program))
                })
                .collect::<Vec<_>>()
        };

        let with_id = |program| of(program).iter().filter(|line| line.contains(&id)).count();
        assert_eq!(with_id("corvid-gate["), 2);
        assert_eq!(with_id("corvid-broker["), 1);
        assert!(!log.contains("#012"), "{log}");
        assert!(!log.contains('\u{1b}'));
        assert!(log.lines().all(|line| !line.starts_with("Jan  1")));

        let parts = of("corvid-gate[")
            .into_iter()
            .filter_map(|line| Some(line.split_once(" part ")?.1.split_once(": ")?.1));
        let joined: String = parts.collect();
        let entries: Vec<Value> = serde_json::Deserializer::from_str(&joined)
            .into_iter()
            .map(Result::unwrap)
            .collect();
        assert!(entries[0]["line"] == long);
    });
}

#[test]
fn no_record_no_run() {
    lab(|| {
        serve_with(&writing_role(), "--safety free");
        sh("install -d -o deploy /srv/data /home/deploy/.local; \
            mount -t tmpfs -o size=64k tmpfs /home/deploy/.local");
        sh("cat /dev/zero >/home/deploy/.local/full || true");

        call("touch /srv/data/a").fails(255, "no record, no run");
        assert!(!exists("/srv/data/a"));

        call("uptime").ok();
        kill("-x systemd-journal");
        call("uptime").fails(255, "no record, no run");

        sh("rm /home/deploy/.local/full");
        call("touch /srv/data/a").ok();
    });
}
