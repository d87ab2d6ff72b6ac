//! The operator decides what asks, and what an approval runs.

use std::fs;

use crate::lab::*;

/// Sends a line that must wait, and returns its id.
#[track_caller]
fn ask(line: &str) -> String {
    let asked = call_json(line);
    assert_eq!(asked["outcome"], "waiting", "{asked}");
    assert_eq!(asked["exit"], 75, "{asked}");
    asked["id"].as_str().unwrap().into()
}

fn serve_writes(extra: &str) {
    serve(&format!("{}{extra}", writing_role()));
    allow_sudo();
}

#[test]
fn each_safety_level_asks_for_its_classes() {
    lab(|| {
        serve_writes("[commands.id]\nrun = 'id'\nclass = 'read'\napproval = true\n");

        let lines = [
            "uptime",
            "touch a",
            "mkdir a",
            "sudo touch a",
            "id",
            "uptime; touch a",
        ];
        let verdicts = || lines.map(|line| agent(&["--explain", "web1", line]).status);
        assert_eq!(verdicts(), [0, 75, 75, 75, 75, 75]);

        admin("host set web1 --safety strict").ok();
        assert_eq!(verdicts(), [75; 6]);

        admin("host set web1 --safety free").ok();
        assert_eq!(verdicts(), [0, 0, 75, 75, 75, 0]);

        configure("safety", "waive_admin = true\nsafety");
        assert_eq!(verdicts(), [0, 0, 0, 0, 75, 0]);

        configure("[agents.bot]", "[agents.bot]\nonly_reads = true");
        assert_eq!(verdicts(), [0, 126, 126, 126, 75, 126]);

        configure("only_reads = true", "templates = ['mark', 'i*']");
        assert_eq!(verdicts(), [126, 0, 126, 126, 75, 126]);

        write_role("packs = ['inspect']");
        configure("['mark', 'i*']", "['files.find']");
        agent(&["--explain", "web1", "find x -exec cat {} +"])
            .fails(126, "needs the template files.cat");
    });
}

#[test]
fn approving_runs_the_stored_call_once_and_only_its_profile_can_fetch_it() {
    lab(|| {
        serve_writes("");

        let send = |text: &str| {
            sh_as(
                "agent",
                &format!("echo {text} | corvid-ssh --json web1 tee -a /srv/data/log"),
            )
            .json()["id"]
                .as_str()
                .unwrap()
                .to_string()
        };

        let id = send("one");
        let other = send("two");
        assert_eq!(send("one"), id, "the same call has one id while it waits");
        assert_ne!(other, id);
        agent(&["--result", &id]).fails(75, "Do not send it again");

        let pending = admin("pending --json").json();
        assert_eq!(pending[0]["id"], id);
        assert_eq!(pending[0]["profile"], "bot");
        assert_eq!(pending[0]["details"][1], "| one");
        assert!(pending[2].is_null(), "{pending}");
        assert!(!exists("/srv/data/log"));

        let waiting = agent_command(&["--wait", "30", "--result", &id]).start();
        admin(&format!("approve {id}")).ok();
        admin(&format!("approve {id}")).fails(1, "is waiting");
        assert_eq!(finish(waiting).ok(), "one\n");
        assert_eq!(agent(&["--result", &id]).ok(), "one\n");

        admin("host set web1 --agent default").ok();
        sh_as("owner", &format!("corvid-ssh --result {id}"))
            .fails(126, "has no call of profile default");
        sh_as("owner", &format!("corvid-ssh --cancel {other}"))
            .fails(126, "no waiting or running call");

        admin(&format!("deny {other} --reason 'not during the sale'")).ok();
        agent(&["--result", &other]).fails(126, "denied by the operator: not during the sale");
        assert_eq!(read("/srv/data/log"), "one\n");

        let record = json_lines(&admin(&format!("audit --json --id {id}")).ok());
        assert_eq!(record.len(), 1);
        assert_eq!(record[0]["approved_by"], "owner");
        assert_eq!(record[0]["decision"], "approve");
        assert_eq!(record[0]["stdin_bytes"], 4);
    });
}

#[test]
fn an_approved_call_is_judged_afresh() {
    lab(|| {
        serve_writes("");

        let id = ask("touch /srv/data/a");
        fs::write(format!("{HOME}/roles/web.toml"), PERL).unwrap();
        admin("apply --yes").ok();
        admin(&format!("approve {id}")).ok();
        agent(&["--result", &id]).fails(126, "no template");
        assert!(!exists("/srv/data/a"));
    });
}

#[test]
fn waiting_calls_expire_and_are_capped() {
    lab(|| {
        serve_writes("");
        configure("[agents.bot]", "[agents.bot]\nmax_waiting = 2");

        let ids = ["a", "b"].map(|name| ask(&format!("touch /srv/data/{name}")));
        call("touch /srv/data/c").fails(126, "already has 2 calls waiting");

        for id in &ids {
            agent(&["--cancel", id]).ok();
        }

        configure(
            "[agents.default]",
            "approval_timeout = '1s'\n[agents.default]",
        );
        agent(&["--wait", "30", "web1", "touch /srv/data/c"]).fails(126, "expired");
        assert_eq!(admin("pending --json").ok(), "[]\n");
        assert_eq!(sh("ls /srv/data"), "");
    });
}

#[test]
fn a_grant_covers_one_template_on_one_host_for_a_time() {
    lab(|| {
        serve_writes("");
        add_host("web2", "");

        admin("grant add web1 mark --for 15m").ok();
        call("touch /srv/data/b").ok();
        assert_eq!(call("touch /srv/data/c; mkdir /srv/data/d").status, 75);
        assert_eq!(agent(&["web2", "touch /srv/data/c"]).status, 75);

        let grant = admin("grant list --json").json()[0]["id"]
            .as_str()
            .unwrap()
            .to_string();
        let shown = admin("audit --search /srv/data/b").ok();
        assert!(
            shown.contains(&format!("approved by grant {grant}")),
            "{shown}"
        );

        admin(&format!("grant revoke {grant}")).ok();
        ask("touch /srv/data/c");
        admin("grant add web1 nothing").fails(1, "has no template");
        admin("grant add web1 root-mark --for 3s").ok();
        call("sudo touch /srv/data/e").ok();
        eventually("it ends", || {
            agent(&["--explain", "web1", "sudo touch /srv/data/e"]).status == 75
        });
    });
}

#[test]
fn the_console_takes_one_key_a_decision_and_a_command_cannot_disguise_itself() {
    lab(|| {
        serve_writes("");

        let tmux = |words: &str| sh_as("owner", &format!("LANG=C.UTF-8 tmux {words}")).ok();
        let shows = |text: &str| eventually(text, || tmux("capture-pane -pJ").contains(text));
        let press = |key: &str, then: &str| {
            eventually(then, || {
                tmux(&format!("send-keys {key}; sleep 0.7"));
                tmux("capture-pane -pJ").contains(then)
            })
        };

        tmux("new-session -d -x 200 -y 60 corvid-admin watch");
        shows("Passphrase:");
        tmux(&format!("send-keys '{PASSPHRASE}' Enter"));
        shows("watching");
        let first = ask("touch '/srv/data/\u{1b}[2K\r\u{202e}gol\n  argv: []'");
        shows(r#"argv: ["touch","/srv/data/\u001b[2K\r\u202egol\n  argv: []"]"#);
        shows("bot asks to run on web1: class write");
        press("n", &format!("denied {first}"));

        let second = ask("touch /srv/data/a");
        shows(&format!("{second} on web1: [y]"));
        std::thread::sleep(std::time::Duration::from_secs(1));
        tmux("send-keys 'yes, go away'");
        shows("looks like typing");
        assert_eq!(
            agent(&["--json", "--result", &second]).json()["outcome"],
            "waiting"
        );

        tmux("send-keys Enter");
        press("y", &format!("approved {second}"));
        agent(&["--result", &second]).ok();
        assert_eq!(sh("ls /srv/data"), "a\n");
    });
}

#[test]
fn the_notify_command_is_told_and_cannot_approve() {
    lab(|| {
        serve_writes("");

        let notify = "notify = ['/bin/sh', '-c', 'cat >~/told; corvid-admin pending 2>~/tried; \
            echo approve; mv ~/told ~/done']";
        configure("[agents.default]", &format!("{notify}\n[agents.default]"));

        let id = agent(&[
            "--json",
            "--task",
            "fix it",
            "web1",
            "touch /srv/data/'$(id)'",
        ])
        .json()["id"]
            .clone();

        eventually("it is told", || exists("/home/owner/done"));
        let told = json_lines(&read("/home/owner/done")).remove(0);
        assert_eq!(told["id"], id);
        assert_eq!(told["argv"][0][1], "/srv/data/$(id)");
        assert_eq!(told["task"], "fix it");
        assert_eq!(told["host"], "web1");
        assert!(read("/home/owner/tried").starts_with("corvid-admin:"));
        assert_eq!(admin("pending --json").json()[0]["id"], id);
    });
}

#[test]
fn halt_stops_everything_and_survives_a_restart() {
    lab(|| {
        serve_writes("");

        let held = agent(&["--json", "--detach", "web1", "echo held"]).json()["id"]
            .as_str()
            .unwrap()
            .to_string();
        assert_eq!(agent(&["--result", &held]).ok(), "held\n");

        let waiting = ask("touch /srv/data/a");
        let running = agent_command(&["web1", "sleep 50"]).start();
        eventually("it starts", || !pids("-x sleep").is_empty());
        admin("halt").ok();
        finish(running).fails(255, "halted");
        eventually("links close", || {
            pids("-x corvid-gate").is_empty() && pids("-x sleep").is_empty()
        });
        admin(&format!("approve {waiting}")).fails(1, "is waiting");

        kill("-x corvid-broker");
        admin("start").ok();
        call("uptime").fails(126, "halted");

        admin("resume").ok();
        call("uptime").ok();

        let stdout = agent(&["--result", &held])
            .fails(125, "no longer held")
            .stdout;
        assert_eq!(stdout, "");
        agent(&["--result", &waiting]).fails(255, "halted");
    });
}

#[test]
fn one_host_or_profile_can_be_disabled_alone() {
    lab(|| {
        serve_writes("");
        add_host("web2", "--agent default");

        let statuses = || {
            [
                call("true"),
                agent(&["web2", "true"]),
                sh_as("owner", "corvid-ssh web2 true"),
            ]
            .map(|out| out.status)
        };

        admin("host set web1 --disable").ok();
        assert_eq!(statuses(), [126, 0, 0]);

        admin("host set web1 --enable").ok();
        admin("agent disable bot").ok();
        assert_eq!(statuses(), [126, 126, 0]);

        admin("agent enable bot").ok();
        assert_eq!(statuses(), [0, 0, 0]);
    });
}

#[test]
fn rate_limits_give_the_time_to_retry() {
    lab(|| {
        serve_writes("");
        add_host("web2", "");
        configure("[agents.bot]", "[agents.bot]\nrate = '3/1h'");
        configure("[hosts.web1]", "[hosts.web1]\nrate = '2/1m'");

        for _ in 0..2 {
            call("true").ok();
        }

        call("true").fails(
            126,
            "rate limit of host web1 is 2 calls in 1m\n  try: retry in ",
        );

        agent(&["web2", "true"]).ok();
        agent(&["web2", "true"]).fails(126, "rate limit of profile bot");

        configure("3/1h", "3/1s");
        eventually("the window moves on", || {
            agent(&["web2", "true"]).status == 0
        });
    });
}
