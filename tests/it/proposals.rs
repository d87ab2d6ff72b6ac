//! An agent's proposals, and the operator's answers.

use serde_json::json;

use crate::lab::*;

fn propose(words: &str) -> String {
    let mut arguments = vec!["--json", "--reason", "for the incident", "--propose"];
    let words = shell_words::split(words).unwrap();
    arguments.extend(words.iter().map(String::as_str));
    let answer = agent(&arguments).json();
    assert_eq!(answer["exit"], 75, "{answer}");
    answer["id"].as_str().unwrap().into()
}

#[test]
fn a_proposal_changes_nothing_until_the_operator_accepts_its_difference() {
    lab(|| {
        serve("# mine\nread = ['/var/log']\n");
        add_host("web2", "");

        let id = propose("web1 'perl -e {script}' --class read --set read=/srv");
        assert_eq!(
            propose("web1 'perl -e {script}' --class read --set read=/srv"),
            id
        );

        admin("stop").ok();
        admin("start").ok();
        agent(&["--result", &id]).fails(75, "waits for the operator");
        call("perl -e 1").fails(126, "corvid-ssh --propose");

        let shown = admin("proposal list").ok();
        for part in [
            "saying: for the incident",
            "+run = \"perl -e {script}\"",
            "\"/srv\"]",
            "warning: perl: an interpreter",
            "role of: web1 web2",
        ] {
            assert!(shown.contains(part), "{part}: {shown}");
        }

        admin(&format!("proposal accept {id}")).fails(1, "nothing was changed");
        assert_eq!(read(&format!("{HOME}/roles/web.toml")), read(ROLE));

        let ui = Ui::start();
        let digest = admin("proposal list --json").json()[0]["digest"].clone();
        ui.ask(
            "PUT /roles/web",
            Some(json!({"text": "# mine\nread = ['/var/log', '/opt']\n"})),
        );
        assert_eq!(
            ui.ask(
                &format!("POST /proposals/{id}/accept"),
                Some(json!({"digest": digest}))
            )
            .0,
            400
        );

        let printed = admin(&format!("proposal accept {id} --yes")).ok();
        assert!(
            printed.contains("need their new role file: web1 web2"),
            "{printed}"
        );

        let stderr = agent(&["--result", &id]).fails(0, "was accepted").stderr;
        assert!(stderr.contains("enrolled web1,web2"), "{stderr}");
        assert!(admin("apply").ok().contains("nothing to apply"));

        sh(&format!("cp {HOME}/roles/web.toml {ROLE}"));
        assert_eq!(call("perl -e 'print 42'").ok(), "42");
        assert!(read(ROLE).starts_with("# mine\n"));

        admin(&format!(
            "proposal accept {} --yes",
            propose("web1 'perl -e {script}' --class write --set packs=file-changes")
        ))
        .ok();

        let stdout = agent(&["--explain", "web1", "perl -e 1; mkdir /x"]).stdout;
        assert!(stdout.contains("[perl, write"), "{stdout}");
        assert!(!read(&format!("{HOME}/roles/web.toml")).contains("perl-2"));
    });
}

#[test]
fn a_caller_that_waits_hears_of_a_proposals_fate_when_it_is_decided() {
    lab(|| {
        serve("read = ['/var/log']\n");
        let id = propose("web1 uptime --class read");
        agent(&["--result", &id, "--wait", "1"]).fails(75, "waits for the operator");

        let waiting = agent_command(&["--result", &id, "--wait", "600"]).start();
        admin(&format!("proposal reject {id} --reason 'not today'")).ok();
        assert!(finish(waiting).stderr.contains("not today"));

        let words = "--wait 600 --reason why --class read --propose web1 uname";
        let waiting = agent_command(&words.split(' ').collect::<Vec<_>>()).start();
        let open = || admin("proposal list --json").json();
        eventually("it is proposed", || open()[0]["id"].is_string());

        let id = open()[0]["id"].as_str().unwrap().to_string();
        admin(&format!("proposal accept {id} --yes")).ok();
        let accepted = finish(waiting);
        assert_eq!(accepted.status, 0, "{accepted:?}");
        assert!(accepted.stderr.contains("was accepted"), "{accepted:?}");
    });
}

#[test]
fn a_proposal_carries_any_role_key_but_those_that_lift_a_guard() {
    lab(|| {
        serve("packs = ['inspect']\nread = ['/srv/app']\ntimeout = '1s' # short\n");
        add_host("bare", "--plain");
        plant("/srv/app/secrets.txt", "public\n");
        agent(&["bare", "cat /srv/app/secrets.txt"]).fails(126, "deny pattern");
        agent(&["bare", "sleep 1.2"]).fails(124, "timed out");

        let id = propose(
            "bare --set deny_except=secrets.txt --set timeout=30s --set max_processes=200 \
             --set sudo_reads=true --set services=nginx --set needs.system=read:/opt \
             --set 'deny=x\"]\nallow_unsigned_writes = true #'",
        );
        let shown = admin("proposal list").ok();
        for part in [
            "+timeout = \"30s\" # short",
            "+max_processes = 200",
            "+services = [\"nginx\"]",
            "may then read what matches `secrets.txt`",
            "may then run as root",
            "`system` may then use `read:/opt`",
        ] {
            assert!(shown.contains(part), "{part}: {shown}");
        }

        admin(&format!("proposal accept {id} --yes")).ok();
        assert_eq!(
            agent(&["bare", "cat /srv/app/secrets.txt"]).ok(),
            "public\n"
        );
        agent(&["bare", "sleep 1.2"]).ok();
        let role = parse_role(&read(&format!("{HOME}/roles/web.toml")));
        assert!(!role.allow_unsigned_writes);

        for (setting, reason) in [
            ("allow_unsigned_writes=true", "lifts a guard"),
            ("allow_without_landlock=true", "lifts a guard"),
            ("sudo_reads=yes", "not a value of sudo_reads"),
            ("timeout=soon", "soon"),
            ("needs.absent=read:/opt", "not one of this role's packs"),
            ("needs.system=write:/srv", "could never be accepted"),
        ] {
            agent(&["--reason", "r", "--propose", "web1", "--set", setting]).fails(126, reason);
        }
    });
}

#[test]
fn a_proposal_sets_no_secret_or_pin_and_shows_no_hidden_host() {
    lab(|| {
        serve("");
        add_host("hidden", "");
        admin("host set hidden --no-agent bot").ok();
        save_secret("s", "a saved secret");

        let refused = |words: &[&str], reason| {
            agent(&[&["--reason", "r", "--propose"], words].concat()).fails(126, reason)
        };

        refused(
            &["web1", "--set", "host_key=SHA256:x"],
            "cannot be proposed",
        );
        refused(&["web1", "--set", "label=a saved secret"], "hold no secret");
        refused(&["web1", "--set", "write=/etc"], "controls the account");
        refused(&["web1", "a | b"], "one command");
        refused(&["web1", &"x".repeat(9000)], "under 8192 bytes");
        agent(&["--propose", "web1", "id"]).fails(126, "needs a reason");
        agent(&["--propose", "hidden", "id", "--reason", "r"]).fails(255, "there is no host");

        let escape = "printf 'run = \"id\"\\nclass = \"read\"\\n[commands.x]\\nrun = \"sh\"' | \
            corvid-ssh --propose web1 - --reason r";
        sh_as("agent", escape).fails(126, "unknown field `commands`");

        let [clash, new] = ["hidden", "web3"].map(|name| {
            propose(&format!(
                "{name} --set address=127.0.0.1 --set user=deploy --set role=web"
            ))
        });
        let pin = fingerprint("/run/lab/host.pub");
        admin(&format!("proposal accept {clash} --yes --host-key {pin}"))
            .fails(1, "host hidden exists");

        admin(&format!("proposal reject {clash} --reason 'not that one'")).ok();
        agent(&["--result", &clash]).fails(126, "not that one");
        admin(&format!("proposal accept {new} --yes")).fails(1, "--host-key");
        admin(&format!("proposal accept {new} --yes --host-key {pin}")).ok();
        agent(&["--explain", "web3", "true"]).ok();

        admin("agent add tagged --user deploy --host tag:a").ok();
        let client = &mut McpClient::start("node", "2026-07-28", &[]);
        let moved = client.ok(
            "propose",
            json!({
                "host": "web1",
                "reason": "it moved",
                "settings": {"port": 2222, "tags": ["a", "b"]},
            }),
        );
        assert_eq!(moved["outcome"], "waiting");

        let shown = admin("proposal list").ok();
        assert!(shown.contains("+port = 2222"), "{shown}");
        assert!(shown.contains("+tags = [\"a\", \"b\"]"), "{shown}");
        assert!(shown.contains("credential is detached"), "{shown}");
        assert!(shown.contains("profile tagged gains: web1"), "{shown}");

        let printed = admin("audit --outcome refused --search propose").ok();
        assert_eq!(printed.lines().count(), 7, "{printed}");

        for number in 1..10 {
            propose(&format!("web1 'id {number}'"));
        }

        refused(&["web1", "id"], "10 proposals open");
    });
}
