//! `corvid-ssh --mcp`, through the official Python and TypeScript clients, at both protocol
//! revisions.

use serde_json::{Value, json};

use crate::lab::*;

const ROLE_TEXT: &str = r#"
packs = ["inspect"]
read = ["/var/log", "/srv/app"]
write = ["/srv/app/releases"]

[commands.mark]
run = "touch {file}"
about = "Mark a release"
class = "write"
params.file = "write_path"

[commands.count]
run = "expr {host} {word} {step}"
class = "read"
params.host = "int"
params.word = { one_of = ["+", "*"] }
params.step = { min = 1, max = 9 }

[commands.say]
run = "basename -a -- {text}..."
class = "read"
"#;

fn line(command: &str) -> Value {
    json!({"host": "web1", "command": command})
}

#[test]
fn both_official_clients_work_at_both_revisions_and_cancelling_stops_a_read() {
    lab(|| {
        serve_fixtures(ROLE_TEXT);
        for language in ["python", "node"] {
            for revision in ["2025-11-25", "2026-07-28"] {
                let client = &mut McpClient::start(language, revision, &[]);
                let listed = client.ask(json!({}));
                assert_eq!(listed["revision"], revision, "{language}");
                assert_eq!(
                    client.ok("list_hosts", json!({}))["hosts"][0]["name"],
                    "web1"
                );

                let result = client.ok("run", line("echo 连接; ls /srv/app/absent"));
                assert_eq!(result["stdout"], "连接\n", "{result}");
                assert_eq!(result["exit"], 2, "{result}");
                assert!(result["stderr"].as_str().unwrap().contains("No such file"));
                client.fails("run", line("reboot"), "refused: reboot");

                let request =
                    json!({"tool": "read", "arguments": line("sleep 50"), "cancel_after": 2});
                std::thread::scope(|scope| {
                    let cancelled = scope.spawn(|| client.ask(request));
                    eventually("it starts", || !pids("-fx 'sleep 50'").is_empty());
                    assert_eq!(cancelled.join().unwrap()["cancelled"], true);
                });
                eventually("it is stopped", || pids("-fx 'sleep 50'").is_empty());
                client.ok("read", line("uptime"));
            }
        }
    });
}

#[test]
fn the_read_tool_runs_only_reads_and_an_approval_never_goes_through_the_client() {
    lab(|| {
        serve_fixtures(ROLE_TEXT);

        let client = &mut McpClient::start("node", "2026-07-28", &["--leave-after", "1"]);
        let mark = line("touch /srv/app/releases/mark");
        client.fails("read", mark.clone(), "it was sent as a read");
        assert_eq!(admin("pending --json").json(), json!([]));
        assert_eq!(client.ok("explain", mark.clone())["exit"], 75);

        let waiting = client.ok("run", mark);
        assert_eq!(waiting["outcome"], "waiting");

        let id = json!({"id": waiting["id"]});
        assert_eq!(client.ok("result", id.clone())["outcome"], "waiting");
        assert!(!exists("/srv/app/releases/mark"));

        approve_next();
        assert_eq!(client.ok("result", id)["exit"], 0);
        assert!(exists("/srv/app/releases/mark"));

        let running = client.ok("read", line("echo early; sleep 1.5; echo late"));
        assert_eq!(running["outcome"], "running");
        eventually("it ends", || {
            client.ok("result", json!({"id": running["id"]}))["stdout"] == "early\nlate\n"
        });

        let running = client.ok("read", line("sleep 50"));
        client.ok("cancel", json!({"id": running["id"]}));
        assert!(pids("-fx 'sleep 50'").is_empty());
        client.fails(
            "run",
            json!({"host": "web1", "line": "id"}),
            "unknown field `line`",
        );
        assert_eq!(
            client.ok(
                "run",
                json!({"host": "web1", "command": "wc -c", "stdin": "abc"})
            )["stdout"],
            "3\n"
        );
    });
}

#[test]
fn a_long_result_comes_in_pages_without_running_again() {
    lab(|| {
        serve_fixtures(ROLE_TEXT);
        add_host("web2", "");

        let client = &mut McpClient::start("python", "2025-11-25", &[]);
        let whole = read("/var/log/syslog").repeat(3);
        let mut pages = vec![client.ok(
            "read",
            line("cat /var/log/syslog /var/log/syslog /var/log/syslog"),
        )];
        while let Some(cursor) = pages[pages.len() - 1].get("next_cursor") {
            pages.push(client.ok("next_page", json!({"cursor": cursor})));
        }

        let pages: Vec<_> = pages
            .iter()
            .map(|page| page["stdout"].as_str().unwrap())
            .collect();
        for page in &pages {
            assert!(page.ends_with('\n'));
            assert!(page.chars().count() <= 20_000);
        }

        assert!(pages[0].chars().count() > 19_900);
        assert_eq!(pages.concat(), whole);
        assert_eq!(read(RECORD).matches("\"event\":\"start\"").count(), 1);
        client.fails(
            "next_page",
            json!({"cursor": "nonsense"}),
            "no result has this cursor",
        );

        let many = client.ok("run_many", json!({"targets": "all", "command": "echo hi"}));
        let results = many["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(|result| format!("{} {}", result["host"], result["stdout"]));
        assert_eq!(
            results.collect::<Vec<_>>(),
            [r#""web1" "hi\n""#, r#""web2" "hi\n""#]
        );

        sh("head -c 20M /dev/zero | tr '\\0' x >/var/log/big");
        assert_eq!(
            client.ok("read", line("cat /var/log/big"))["outcome"],
            "truncated"
        );
    });
}

#[test]
fn the_file_tools_keep_to_the_roots_and_the_local_folders() {
    lab(|| {
        sh("bash /run/lab/fixtures.sh; echo outside >/tmp/outside");
        serve_with(ROLE_TEXT, "--safety free");

        let client = &mut McpClient::start("python", "2026-07-28", &[]);
        let path = "/srv/app/releases/conf";
        client.ok(
            "write_file",
            json!({"host": "web1", "path": path, "content": "a = 1\nb = 2\n"}),
        );
        client.ok(
            "edit_file",
            json!({"host": "web1", "path": path, "find": "2", "replace": "3"}),
        );
        assert_eq!(
            client.ok(
                "read_file",
                json!({"host": "web1", "path": path, "lines": "2"})
            )["stdout"],
            "b = 3\n"
        );

        let copy =
            |local, remote| json!({"host": "web1", "local_path": local, "remote_path": remote});

        client.ok("get_file", copy("conf", path));
        client.ok("put_file", copy("conf", "/srv/app/releases/copy"));
        assert_eq!(read("/home/agent/work/conf"), "a = 1\nb = 3\n");
        assert_eq!(read("/srv/app/releases/copy"), "a = 1\nb = 3\n");

        let listed = client.ok(
            "list_files",
            json!({"host": "web1", "path": "/srv/app/releases"}),
        );
        assert_eq!(
            listed["entries"]
                .as_array()
                .unwrap()
                .iter()
                .map(|entry| &entry["name"])
                .collect::<Vec<_>>(),
            ["1", "2", "conf", "copy"]
        );
        client.fails(
            "put_file",
            copy("/tmp/outside", "/srv/app/releases/x"),
            "local folders",
        );
        client.fails("get_file", copy("/tmp/new", path), "local folders");
        client.fails(
            "read_file",
            json!({"host": "web1", "path": "/srv/private/canary.txt"}),
            "outside the role's roots",
        );
        client.fails(
            "read_file",
            json!({"host": "web1", "path": "/srv/app/absent"}),
            "No such file",
        );
    });
}

#[test]
fn a_roles_own_templates_are_typed_tools_and_every_tool_is_annotated() {
    lab(|| {
        serve_fixtures(&ROLE_TEXT.replace("\"inspect\"", ""));

        let client = &mut McpClient::start("node", "2025-11-25", &[]);
        let tools = client.ask(json!({}))["tools"].as_array().unwrap().clone();
        let name = |tool: &Value| tool["name"].as_str().unwrap().to_string();
        let reading: Vec<_> = tools
            .iter()
            .filter(|tool| tool["annotations"]["readOnlyHint"] == true)
            .map(name)
            .collect();
        assert_eq!(
            reading.join(" "),
            "list_hosts describe_host explain read result next_page list_files read_file \
             web__count web__say"
        );

        let (own, fixed): (Vec<_>, Vec<_>) = tools
            .iter()
            .partition(|tool| name(tool).starts_with("web__"));

        // Such JSON takes about a token for every four bytes, and the budget is 2,500 tokens.
        assert!(json!(fixed).to_string().len() < 7_500);
        assert_eq!(
            own[0]["inputSchema"]["properties"]["step"],
            json!({"type": "integer", "minimum": 1, "maximum": 9})
        );
        assert_eq!(
            own[0]["inputSchema"]["properties"]["host"]["enum"],
            json!(["web1"])
        );

        let sum = |step| json!({"host": "web1", "host_2": 40, "word": "+", "step": step});
        assert_eq!(client.ok("web__count", sum(2))["stdout"], "42\n");
        client.fails("web__count", sum(10), "refused: 10");

        let said = client.ok(
            "web__say",
            json!({"host": "web1", "text": ["a; id", "$(id) '*'"]}),
        );
        assert_eq!(said["stdout"], "a; id\n$(id) '*'\n");
        assert_eq!(
            client.ok(
                "web__mark",
                json!({"host": "web1", "file": "/srv/app/releases/m"})
            )["outcome"],
            "waiting"
        );
    });
}

#[test]
fn connect_writes_settings_that_start_the_server_and_keeps_what_was_there() {
    lab(|| {
        serve("");

        let there = r#"cd
            printf '\xef\xbb\xbf{"mcpServers": {"other": {"command": "x"}}}\r\n' >.mcp.json
            mkdir .codex .gemini; printf '# mine\nmodel = "m"\n' >.codex/config.toml
            echo '// note' >.gemini/settings.json
            echo 'Be brief.' >AGENTS.md"#;
        sh_as("agent", there).ok();

        let connect = |client: &str| sh_as("agent", &format!("cd; corvid-admin connect {client}"));
        assert!(connect("gemini").ok().contains("\"--mcp\""));
        connect("gemini --write").fails(1, "left as it is");
        assert_eq!(read("/home/agent/.gemini/settings.json"), "// note\n");
        assert!(!exists("/home/agent/GEMINI.md"));

        for client in ["claude", "codex", "cursor", "codex"] {
            connect(&format!("{client} --write")).ok();
        }

        let server = json!({
            "command": "/usr/bin/corvid-ssh",
            "args": ["--mcp"],
            "env": {"CORVID_SSH_HOME": HOME},
        });
        let claude: Value = serde_json::from_str(&read("/home/agent/.mcp.json")).unwrap();
        assert_eq!(
            claude,
            json!({"mcpServers": {"other": {"command": "x"}, "corvid-ssh": server}})
        );

        let codex = read("/home/agent/.codex/config.toml");
        assert!(codex.starts_with("# mine\nmodel"));
        assert_eq!(
            toml::from_str::<Value>(&codex).unwrap()["mcp_servers"]["corvid-ssh"],
            server
        );

        let notes = read("/home/agent/AGENTS.md");
        assert!(notes.starts_with("Be brief.\n\n## "), "{notes}");
        assert_eq!(notes.matches("## ").count(), 1);
    });
}

#[test]
fn connect_passes_on_the_state_folder_and_says_that_codex_must_trust_the_project() {
    lab(|| {
        std::fs::write("/run/lab/passphrase", PASSPHRASE).unwrap();
        let set_up =
            "export XDG_STATE_HOME=~/elsewhere CORVID_SSH_PASSPHRASE_FILE=/run/lab/passphrase
             corvid-admin init; corvid-admin start; corvid-admin connect codex --write";
        let shown = usual("owner", set_up).ok();
        assert!(shown.contains("say that you trust this folder"), "{shown}");

        // Codex gives a server its home folder, its search path, and what the settings name.
        let settings: Value = toml::from_str(&read("/home/owner/.codex/config.toml")).unwrap();
        let list = || {
            let mut command = command("owner", "/usr/bin/corvid-ssh");
            command.env_remove("CORVID_SSH_HOME").arg("--list");
            command
        };

        assert_eq!(list().run().status, 255);
        let named = settings["mcp_servers"]["corvid-ssh"]["env"]
            .as_object()
            .unwrap();
        list()
            .envs(
                named
                    .iter()
                    .map(|(name, value)| (name, value.as_str().unwrap())),
            )
            .run()
            .ok();
    });
}

#[test]
fn the_tools_fit_every_clients_limits_and_one_that_is_not_listed_still_runs() {
    lab(|| {
        let template = |number| {
            format!(
                "[commands.{number:03}{}]\nrun = 'expr {number}'\nclass = 'read'\n",
                "x".repeat(45)
            )
        };
        let last = "[commands.zz]\nrun = 'expr 999'\nclass = 'read'\n";
        serve(&((1..=120).map(template).collect::<String>() + last));
        let client = &mut McpClient::start("node", "2026-07-28", &[]);

        let listed = client.ask(json!({}));
        let names: Vec<_> = listed["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap())
            .collect();

        assert_eq!(names.len(), 60);
        assert!(names.contains(&"get_file"));
        assert!(!names.contains(&"web__zz"));

        for name in names {
            assert!(format!("mcp__corvid-ssh__{name}").len() <= 64, "{name}");
            assert!(format!("corvid-ssh: {name}").len() <= 60, "{name}");
        }

        assert_eq!(
            client.ok("web__zz", json!({"host": "web1"}))["stdout"],
            "999\n"
        );
    });
}
