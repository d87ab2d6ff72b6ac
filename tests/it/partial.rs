//! A partial answer says so, and a refusal's advice works.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::lab::*;

#[test]
fn tail_follows_a_log_across_its_rotation_but_not_out_of_the_roots() {
    lab(|| {
        serve_both("free");
        sh("echo one >/srv/app/log; echo hidden >/srv/outside");

        let mut tail = agent_command(&["web1", "cd /srv/app; timeout 8 tail -F log"]).start();
        let mut lines = BufReader::new(tail.stdout.take().unwrap()).lines();
        assert_eq!(lines.next().unwrap().unwrap(), "one");

        sh("cd /srv/app; mv log log.1; echo two >log");
        assert_eq!(lines.next().unwrap().unwrap(), "two");

        sh("cd /srv/app; mv log log.2; ln -s /srv/outside log");
        assert!(lines.next().is_none());
    });
}

#[test]
fn what_the_accounts_own_rights_hide_is_said() {
    lab(|| {
        serve_both("free");
        sh("cd /srv/app; mkdir -m 700 closed; mkdir -m 744 unentered; \
            echo x | tee closed/f unentered/f open >private
            chmod 600 private; gpasswd -d deploy systemd-journal || true; \
            gpasswd -d deploy adm || true");

        for (line, said) in [
            ("du -s /srv/app 2>/dev/null", "cannot see /srv/app/closed"),
            (
                "grep -r x /srv/app 2>/dev/null | wc -l",
                "cannot see /srv/app/private",
            ),
            (
                "test -f /srv/app/closed/f",
                "test may be wrong: the account deploy cannot see /srv/app/closed/f",
            ),
            ("ss -ltnp", "other accounts' processes"),
            ("lsof +L1 2>/dev/null", "other accounts' processes"),
            ("journalctl -q -n 1 2>/dev/null", "the system's journal"),
        ] {
            let answer = call(line);
            assert!(answer.stderr.contains(said), "{line}: {answer:?}");
        }

        assert_eq!(
            call("ss -ltn; grep -c y /srv/app/open 2>/dev/null").stderr,
            ""
        );

        agent(&["bare", "test -f /srv/app/closed/f"])
            .fails(126, "may not enter a folder on the way");

        for host in HOSTS {
            agent(&[host, "wc -l /srv/app/*/f*"])
                .fails(1, "the account cannot list /srv/app/closed");
            agent(&[host, "ls -d /* | sort"]).fails(126, "outside the role's roots");
            for folder in ["closed", "unentered"] {
                agent(&["--ls", host, &format!("/srv/app/{folder}")]).fails(1, "Permission denied");
                let copied = sh_as(
                    "agent",
                    &format!("cd; scp -r -S corvid-ssh {host}:/srv/app/{folder} ."),
                );
                assert_ne!(copied.status, 0, "{host}: {folder}");
            }
        }
    });
}

#[test]
fn a_shortage_of_descriptors_ends_the_call_and_is_named() {
    lab(|| {
        serve_both("free");
        sh(
            "cd /srv/app; for d in 1 2 3 4; do mkdir -p $d/a/b; touch $d/.pgpass; \
             seq -f $d/a/b/%g 20 | xargs touch; done",
        );
        let line =
            "sleep 1 | cat - /srv/app/1/a/b/* | cat; grep -rL x /srv/app/* 2>/dev/null | wc -l";
        let whole = call(line).ok();
        assert_eq!(whole, "80\n");

        let gate = pids("-x corvid-gate")[0];
        let mut named = 0;
        for limit in [70, 130, 260] {
            sh_as("deploy", &format!("prlimit --pid {gate} --nofile={limit}:")).ok();

            let calls: Vec<_> = (0..20)
                .map(|_| agent_command(&["web1", line]).start())
                .collect();
            for answer in calls.into_iter().map(finish) {
                let is_named = ["ran out of file descriptors", "Too many open files"]
                    .iter()
                    .any(|text| answer.stderr.contains(text));
                if is_named {
                    assert_eq!(answer.status, 255, "{answer:?}");
                    named += 1;
                } else {
                    assert_eq!(answer.status, 0, "{answer:?}");
                    assert_eq!(answer.stdout, whole, "{answer:?}");
                }
            }
        }

        assert!(named > 0);
        assert_eq!(call(line).ok(), whole);
    });
}

#[test]
fn output_that_cannot_be_written_is_a_failure_and_input_may_be_non_blocking() {
    lab(|| {
        serve_both("free");
        for options in [
            "--each web1,bare uptime",
            "--json --each web1,bare uptime",
            "--list",
        ] {
            sh_as("agent", &format!("corvid-ssh {options} >/dev/full"))
                .fails(255, "cannot write the output here");
        }

        let unblock = "python3 -c 'import os; os.set_blocking(0, False)'";
        let script = format!("(sleep 1; echo late) | ({unblock}; corvid-ssh web1 cat)");
        assert_eq!(sh_as("agent", &script).ok(), "late\n");
    });
}

#[test]
fn a_refusals_advice_works_when_it_is_followed() {
    lab(|| {
        serve("packs = ['inspect']\nread = ['/srv/app']\n");
        sh("mkdir -p '/srv/app/a b'; touch '/srv/app/a b/1.log' '/srv/app/a b/2.log'");
        let advice = |line: &str| call(line).fails(126, "refused").stderr;

        let without_sudo = advice("sudo ls '/srv/app/a b'/*.log");
        let shown = call(without_sudo.split("try: ").nth(1).unwrap()).ok();
        assert_eq!(shown.lines().count(), 2, "{shown}");

        let of_redis = advice("redis-cli info");
        assert!(of_redis.contains("--propose"), "{of_redis}");
        assert!(!of_redis.contains("python"), "{of_redis}");

        // Each remedy is carried out as it is worded, once with the pack off and once with it on.
        let mut packs = vec!["inspect".to_string()];
        let mut urls = Vec::new();
        let mut services = Vec::new();
        for line in [
            "sudo systemctl restart app",
            "sudo systemctl stop db",
            "curl http://127.0.0.1/a?b",
            "curl -s http://127.0.0.1/c",
        ] {
            let said = advice(line);
            let remedy = said
                .split("can allow it with ")
                .nth(1)
                .unwrap_or_else(|| panic!("{said}"))
                .lines()
                .next()
                .unwrap();
            for part in remedy.split(" and ") {
                let (list, entry) = match part.split(['`', '"']).collect::<Vec<_>>()[..] {
                    ["the pack ", pack, _] => (&mut packs, pack),
                    [_, url, _, "urls", _] => (&mut urls, url),
                    [_, service, _, "services", _] => (&mut services, service),
                    _ => panic!("{said}"),
                };
                assert!(!list.iter().any(|known| known == entry), "{said}");
                list.push(entry.to_string());
            }

            write_role(&format!(
                "packs = {packs:?}\nurls = {urls:?}\nservices = {services:?}\n"
            ));
            admin("apply --yes").ok();
            assert_ne!(agent(&["--explain", "web1", line]).status, 126, "{line}");
        }
    });
}

#[test]
fn mcp_answers_what_it_cannot_parse_takes_its_documented_size_and_shows_output_so_far() {
    lab(|| {
        serve_both("free");

        let mut server = agent_command(&["--mcp", "--leave-after", "2"])
            .stdin(Stdio::piped())
            .start();
        let mut to = server.stdin.take().unwrap();
        let mut from = BufReader::new(server.stdout.take().unwrap()).lines();

        let mut ask = |line: &str| -> Value {
            writeln!(to, "{line}").unwrap();
            serde_json::from_str(&from.next().unwrap().unwrap()).unwrap()
        };

        let request = |method: &str, params: Value| {
            json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params}).to_string()
        };

        let tool = |name: &str, arguments: Value| {
            request("tools/call", json!({"name": name, "arguments": arguments}))
        };

        let client = json!({"name": "test", "version": "1"});
        ask(&request(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
        ));

        assert_eq!(ask("{\"broken")["error"]["code"], -32700);
        let lone = ask(
            &tool("read", json!({"host": "web1", "command": "echo HALF"}))
                .replace("HALF", "\\ud800"),
        );
        assert_eq!(lone["id"], 7, "{lone}");
        assert_eq!(lone["error"]["code"], -32700, "{lone}");

        let large = ask(&tool(
            "run",
            json!({"host": "web1", "command": "wc -c", "stdin": "x".repeat(20_000_000)}),
        ));
        let mut large = large["result"]["structuredContent"].clone();
        while large["outcome"] == "running" {
            large = ask(&tool("result", json!({"id": large["id"]})))["result"]["structuredContent"]
                .clone();
        }

        assert_eq!(large["stdout"], "20000000\n", "{large}");

        let running = ask(&tool(
            "run",
            json!({"host": "web1", "command": "echo begun; sleep 30"}),
        ));
        let so_far = ask(&tool(
            "result",
            json!({"id": running["result"]["structuredContent"]["id"]}),
        ));
        let so_far = &so_far["result"]["structuredContent"];
        assert_eq!(so_far["outcome"], "running", "{so_far}");
        assert_eq!(so_far["stdout"], "begun\n", "{so_far}");
    });
}
