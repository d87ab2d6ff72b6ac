//! Saved secrets and known formats are masked in results, errors and the broker's logs.

use std::io::{BufRead, BufReader, Read};

use crate::lab::*;

const SAVED_SECRET: &str = "Tr0ub4dor&3 horse/staple";

fn serve_secret() {
    serve(PERL);
    save_secret("db", SAVED_SECRET);
    sh("mkdir /srv/app");
}

#[test]
fn secrets_are_masked_in_each_form_that_real_tools_write() {
    lab(|| {
        serve_secret();
        sh(&format!("cd /srv/app; printf %s '{SAVED_SECRET}' >secret"));

        let writers = [
            "cat secret",
            "rev secret",
            "base64 secret",
            "(printf %050d; cat secret) | base64",
            "(printf a; cat secret) | basenc --base64url",
            "basenc --base16 secret",
            "jq -Rr @uri secret",
            "cat /run/lab/plain",
            "openssl genrsa 2048",
        ];
        for writer in writers {
            // The file is reversed, since the gate would close one that it knew for a private key.
            let text = sh(&format!(
                "cd /srv/app; {writer} >text; perl -0777 -ne 'print scalar reverse' text >file; \
                 cat text"
            ));
            for stream in ["STDOUT", "STDERR"] {
                let script = format!("undef $/; print {stream} scalar reverse <>");
                let result = call_json(&format!("perl -e '{script}' /srv/app/file"));
                let shown = result[stream.to_lowercase()].as_str().unwrap();
                assert!(shown.contains("[redacted]"), "{writer}: {shown}");
                assert!(shown.len() + 12 < text.len(), "{writer}: {shown}");

                let notice = result["notices"][0].as_str().unwrap();
                assert!(notice.starts_with("masked: "), "{result}");
            }
        }

        admin("secret remove db").ok();
        sh("cp /srv/app/secret /srv/app/file");
        assert_eq!(call("perl -e 'print <>' /srv/app/file").ok(), SAVED_SECRET);
    });
}

#[test]
fn an_imported_key_is_masked_even_without_its_begin_line() {
    lab(|| {
        serve_secret();

        sh_as("owner", "cd; ssh-keygen -q -t ed25519 -N '' -f k").ok();
        add_host("web2", "--key-file /home/owner/k");
        sh("sed '1d; $d' /home/owner/k >/srv/app/file");
        let shown = call("perl -e 'print <>' /srv/app/file").ok();
        assert!(shown.contains("[redacted]"), "{shown}");
    });
}

#[test]
fn a_secret_is_masked_in_errors_and_in_the_brokers_logs() {
    lab(|| {
        serve_secret();

        agent(&[
            "--task",
            SAVED_SECRET,
            "web1",
            &format!("'{SAVED_SECRET}' x"),
        ])
        .fails(126, "refused: [redacted]");
        call(&format!("sleep '{}{SAVED_SECRET}'", "x".repeat(100))).fails(126, "refused");

        let logs = sh(&format!(
            "cat {HOME}/state/audit.jsonl; journalctl --sync; \
             journalctl -qa -o export -t corvid-broker"
        ));
        assert!(logs.contains("[redacted]"), "{logs}");
        assert!(!logs.contains("Tr0ub4dor"), "{logs}");
    });
}

#[test]
fn a_secret_split_in_time_is_masked_and_a_slow_stream_is_not_held_back() {
    lab(|| {
        serve_secret();

        let (start, end) = SAVED_SECRET.split_at(9);
        let line = format!(
            "perl -e '$| = 1; print q({start}); select undef, undef, undef, 0.1; \
             print qq({end}\\n); print q(prompt); sleep 50'"
        );
        let mut child = agent_command(&["web1", &line]).start();
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        let mut first = String::new();
        let mut prompt = [0; 6];
        stdout.read_line(&mut first).unwrap();
        stdout.read_exact(&mut prompt).unwrap();
        assert_eq!(first, "[redacted]\n");
        assert_eq!(&prompt, b"prompt");
        assert_eq!(pids("-x perl").len(), 1);

        drop(stdout);
        finish(child);
    });
}
