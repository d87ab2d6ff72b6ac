//! `corvid-admin ui`: the page in a real browser, and the API under curl and schemathesis.

use std::fs;

use serde_json::{Value, json};

use crate::lab::*;

#[test]
fn an_operator_works_through_the_dashboard() {
    lab(|| {
        sh("bash /run/lab/fixtures.sh; \
            printf '[server]\\nport = 8080\\nworkers = 2\\ntimeout = 30\\n' | \
            install -o deploy -m 644 /dev/stdin /srv/app/releases/app.conf");
        init();
        write_role(RELEASES_ROLE);
        add_host("staging", "--tag web --safety free");
        add_host("db1", "--tag db,prod --plain --safety strict");
        bare_server("ops");

        let ui = Ui::start();
        let mut browser = node("root", "dashboard.js");
        browser
            .env("CORVID_SSH_PASSPHRASE_FILE", "/run/lab/passphrase")
            .arg(format!("{}/#token={}", ui.base, ui.token));
        if let Some(folder) = std::env::var_os("CORVID_SCREENSHOTS") {
            browser.arg(folder);
        }

        assert_eq!(browser.run().ok(), "all held\n");
    });
}

#[test]
fn the_api_answers_only_its_own_origin_with_the_token() {
    lab(|| {
        serve(RELEASES_ROLE);

        let ui = Ui::start();
        let (status, description) = ui.ask("GET /openapi.json", None);
        assert_eq!(status, 200);

        let bare = |words: &str| sh(&format!("curl -s -o /dev/null -w '%{{http_code}}' {words}"));
        for (path, methods) in description["paths"].as_object().unwrap() {
            for method in methods.as_object().unwrap().keys() {
                let target = format!(
                    "-X {} {}{}",
                    method.to_uppercase(),
                    ui.base,
                    path.replace(['{', '}'], "")
                );
                assert_eq!(bare(&target), "401", "{target}");
                assert_eq!(
                    bare(&format!("{target} -H 'Authorization: Bearer x'")),
                    "401",
                    "{target}"
                );
            }
        }

        let with = |header: &str| {
            bare(&format!(
                "{}/v1/hosts -H 'Authorization: Bearer {}' -H '{header}'",
                ui.base, ui.token
            ))
        };

        for own in [&format!("Origin: {}", ui.base), "Host: localhost:1"] {
            assert_eq!(with(own), "200", "{own}");
        }

        for foreign in [
            "Origin: http://127.0.0.1:1",
            "Origin: null",
            "Host: rebound.example",
        ] {
            assert_eq!(with(foreign), "403", "{foreign}");
        }

        let page = sh(&format!("curl -si {}/", ui.base));
        assert!(
            page.contains("content-security-policy: default-src 'none'"),
            "{page}"
        );
        assert!(!page.contains("set-cookie"), "{page}");

        let shown = sh(&format!(
            "grep -rlF {} {HOME} /tmp /home /run/log || true",
            ui.token
        ));
        assert!(!shown.contains('/'), "{shown}");
    });
}

#[test]
fn the_api_changes_what_the_command_line_does_and_returns_no_secret() {
    lab(|| {
        serve(RELEASES_ROLE);

        let ui = Ui::start();
        let key = read("/run/lab/plain");
        let mut all = String::new();

        let mut ask = |route: &str, body: Value, wanted: u16| {
            let body = if body.is_null() { None } else { Some(body) };
            let (status, answer) = ui.ask(route, body);
            assert_eq!(status, wanted, "{route}: {answer}");

            all += &answer.to_string();
            answer
        };

        ask(
            "POST /credentials",
            json!({
                "name": "shared",
                "credential": {"kind": "password", "password": "hunter2hunter2"},
            }),
            200,
        );
        ask(
            "POST /credentials",
            json!({"name": "other", "credential": "hunter2hunter2"}),
            400,
        );
        ask(
            "PUT /roles/small",
            json!({"text": "[commands.id]\r\nrun = 'id -un'\r\nclass = 'read'"}),
            200,
        );
        assert!(
            ask("PUT /roles/small", json!({"text": "packs = ['nope']"}), 400)["error"]
                .as_str()
                .unwrap()
                .contains("small.toml:1:10")
        );

        let probed = ask("POST /probe", json!({"address": "127.0.0.1"}), 200);
        let host = json!({
            "name": "db",
            "address": "127.0.0.1",
            "user": "deploy",
            "role": "small",
            "plain": true,
            "host_key": probed["host_key"],
            "credential": {"kind": "key", "private_key": key},
        });
        ask("POST /hosts", host, 200);
        agent(&["db", "id -un"]).fails(255, "no host");

        ask("PUT /profiles/bot/hosts/db", Value::Null, 200);
        assert_eq!(agent(&["db", "id -un"]).ok(), "deploy\n");
        assert_eq!(
            ask("GET /hosts/DB", Value::Null, 200),
            admin("host list --json").json()[0]
        );

        ask("DELETE /roles/small", Value::Null, 400);
        ask("PATCH /profiles/bot", json!({"disabled": true}), 200);
        call("true").fails(126, "disabled");
        ask(
            "POST /grants",
            json!({"host": "web1", "template": "file.put", "seconds": u64::MAX}),
            400,
        );

        append(&format!("{HOME}/roles/web.toml"), "# not applied\n");
        ask("PUT /roles/web", json!({"text": ""}), 400);

        for route in [
            "/hosts",
            "/credentials",
            "/roles",
            "/profiles",
            "/audit",
            "/audit/export",
        ] {
            ask(&format!("GET {route}"), Value::Null, 200);
        }

        ask("DELETE /hosts/db", Value::Null, 200);
        ask("DELETE /hosts/db", Value::Null, 404);
        ask("DELETE /roles/small", Value::Null, 200);

        admin("stop").ok();
        ask("GET /status", Value::Null, 503);
        admin("start").ok();
        assert_eq!(ask("GET /audit/verify", Value::Null, 200)["verified"], true);

        sh(&format!(
            "sed -i '3s/owner/other/' {HOME}/state/audit.jsonl"
        ));
        assert_eq!(
            ask("GET /audit/verify", Value::Null, 200)["verified"],
            false
        );
        assert!(!all.contains("hunter2"), "{all}");
        assert!(!all.contains(key.lines().nth(3).unwrap()));
    });
}

#[test]
fn the_audit_pages_hold_the_same_rows_as_the_command_line() {
    lab(|| {
        serve(RELEASES_ROLE);

        sh_as(
            "agent",
            "for n in $(seq 150); do corvid-ssh web1 echo Größe \\'$n\\\"\\' $(seq 400); \
             corvid-ssh web1 nope $n || true; done",
        )
        .ok();
        call("mkdir /srv/app/releases/x").fails(75, "waiting");

        settle();
        let state = format!("{HOME}/state");
        let log = read(&format!("{state}/audit.jsonl"));
        let (old, new) = log.split_at(log.match_indices('\n').nth(99).unwrap().0 + 1);
        fs::write(format!("{state}/audit.000000000100.jsonl"), old).unwrap();
        fs::write(format!("{state}/audit.jsonl"), new).unwrap();

        let ui = Ui::start();
        let filters = [
            ("", "", 300..320),
            ("outcome=refused", "--outcome refused", 150..151),
            (
                "host=WEB1&search=GR%C3%96%C3%9FE+%277%22",
                "--host WEB1 --search \"GRÖßE '7\\\"\"",
                1..2,
            ),
        ];
        for (query, options, count) in filters {
            let mut rows = Vec::new();
            let mut before = u64::MAX;
            loop {
                let page = ui
                    .ask(
                        &format!("GET /audit?limit=37&before={before}&{query}"),
                        None,
                    )
                    .1;
                rows.extend(page["records"].as_array().unwrap().iter().cloned());
                before = rows[rows.len() - 1]["seq"].as_u64().unwrap();
                if page["more"] == false {
                    break;
                }
            }

            rows.reverse();
            assert!(count.contains(&rows.len()), "{query}: {}", rows.len());
            assert_eq!(
                rows,
                json_lines(&admin(&format!("audit --json {options}")).ok())
            );
        }

        let hours = ui.ask("GET /audit/summary", None).1;
        let total = |key: &str| {
            hours
                .as_object()
                .unwrap()
                .values()
                .map(|counts| counts[key].as_u64().unwrap())
                .sum::<u64>()
        };

        assert_eq!(total("allow"), 150);
        assert_eq!(total("refuse"), 150);
        assert_eq!(total("approve"), 0);
    });
}

#[test]
fn schemathesis_finds_no_server_error_and_nothing_without_the_token() {
    lab(|| {
        serve(RELEASES_ROLE);

        let ui = Ui::start();
        // The two routes that dial an address are not given made-up ones, and the one that waits is
        // given no revision.
        let words = format!(
            "-m schemathesis.cli run {}/v1/openapi.json --seed 7 --max-examples 25 --no-color \
             --exclude-path-regex /(probe|test|approvals)$ \
             --checks not_a_server_error,ignored_auth,response_schema_conformance,\
             content_type_conformance,status_code_conformance",
            ui.base
        );
        let report = python("agent")
            .args(words.split(' '))
            .args(["-H", &format!("Authorization: Bearer {}", ui.token)])
            .run()
            .ok();
        assert!(report.contains(" passed"), "{report}");
        admin("audit verify").ok();
    });
}
