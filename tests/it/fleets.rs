//! Many hosts at once, shared credentials, jump hosts and imported hosts.

use std::fs;

use crate::lab::*;

/// Hosts `h1` and on, which share one key, each with an account of its own.
fn serve_fleet(count: usize) {
    serve(&format!(
        "write = ['~/data']\n{}",
        writing_role().replace("write = ['/srv/data']\n", "")
    ));

    let key = admin("credential add fleet")
        .ok()
        .lines()
        .last()
        .unwrap()
        .to_string();
    let pin = fingerprint("/run/lab/host.pub");
    fs::write(
        "/run/lab/fleet-keys",
        format!("restrict,command=\"{FORCED}\" {key}\n"),
    )
    .unwrap();
    restart_sshd("AuthorizedKeysFile .ssh/authorized_keys /run/lab/fleet-keys");

    let mut hosts = String::new();
    for n in 1..=count {
        sh(&format!(
            "useradd -m -p '*' u{n}; install -d -o u{n} /home/u{n}/data"
        ));
        hosts += &format!(
            "[hosts.h{n}]\naddress = '127.0.0.1'\nuser = 'u{n}'\nhost_key = '{pin}'\n\
             role = 'web'\ncredential = 'fleet'\ntags = ['web']\n"
        );
    }

    append(&format!("{HOME}/corvid.toml"), &hosts);
    configure("[\"web1\"]", "['web1', 'tag:web']");
}

#[test]
fn each_host_gets_a_result_and_a_dead_one_holds_up_no_other() {
    lab(|| {
        serve_fleet(30);

        let _silent = std::net::TcpListener::bind("127.0.0.1:2200").unwrap();
        add_host_at("dead", "deploy@127.0.0.1:2200", "");
        configure(
            "[agents.default]",
            "connect_timeout = '6s'\n[agents.default]",
        );

        let results = agent(&["--json", "--each", "dead,nowhere,tag:WEB,H1", "pwd"]);
        let lines = json_lines(&results.stdout);
        assert_eq!(results.status, 255, "{results:?}");
        assert_eq!(lines.len(), 32, "{results:?}");
        assert_eq!(lines[31]["host"], "dead", "{results:?}");
        assert_eq!(lines[31]["outcome"], "not-started", "{results:?}");

        for line in lines
            .iter()
            .filter(|line| line["host"].as_str().unwrap().starts_with('h'))
        {
            assert_eq!(
                line["stdout"],
                format!("/home/u{}\n", &line["host"].as_str().unwrap()[1..]),
                "{line}"
            );
        }

        let grouped = agent(&[
            "--each",
            "h1,h2,h3",
            "perl -e 'print $ENV{USER} eq q(u2) ? q(odd) : q(same)'",
        ])
        .ok();
        assert_eq!(
            grouped,
            "== h1, h3 (done, exit 0)\nsame\n== h2 (done, exit 0)\nodd\n"
        );
        agent(&["--each", "all", "rm x"]).fails(126, "refused: rm");
        agent(&["--each", "tag:none", "pwd"]).fails(255, "no host of profile bot");

        let listed = agent(&["--list", "--tag", "web"]).ok();
        assert_eq!(listed.lines().count(), 30, "{listed}");
        assert!(
            listed.lines().all(|line| line.contains("reached 20")),
            "{listed}"
        );
        admin("credential remove fleet").fails(1, "still uses it");

        let running = agent_command(&["--each", "tag:web", "--parallel", "3", "sleep 50"]).start();
        eventually("three start", || pids("-x sleep").len() == 3);
        agent(&["h1", "true"]).ok();
        assert_eq!(pids("-x sleep").len(), 3);
        signal(&[running.id() as i32], nix::sys::signal::SIGINT);
        eventually("they stop", || pids("-x sleep").is_empty());
    });
}

#[test]
fn a_write_asks_once_for_the_set_and_runs_on_one_host_first() {
    lab(|| {
        serve_fleet(3);

        let approved = |line: &str| {
            let id = agent(&["--json", "--each", "tag:web", line]).json()["id"]
                .as_str()
                .unwrap()
                .to_string();
            let pending = admin("pending --json").json();
            assert_eq!(pending[0]["host"], "h1,h2,h3", "{pending}");
            assert!(pending[1].is_null(), "{pending}");

            admin(&format!("approve {id}")).ok();
            json_lines(&agent(&["--json", "--result", &id]).stdout)
        };

        for result in approved("touch data/a") {
            assert_eq!(result["exit"], 0, "{result}");
        }

        sh("mkdir /home/u1/data/d");
        let results = approved("mkdir data/d");
        assert_eq!(results[0]["exit"], 1);

        for result in &results[1..] {
            let message = result["message"].as_str().unwrap();
            assert!(message.contains("h1, which went first"), "{message}");
        }

        assert_eq!(
            sh("cd /home; echo u?/data/*"),
            "u1/data/a u1/data/d u2/data/a u3/data/a\n"
        );

        let shown = admin("audit --host h2 --outcome done").ok();
        assert!(shown.contains("approved by owner, as part of"), "{shown}");

        let _silent = std::net::TcpListener::bind("127.0.0.1:2200").unwrap();
        add_host_at("dead", "deploy@127.0.0.1:2200", "--safety free");
        admin("host set h1 --safety free").ok();
        let writing = agent_command(&["--each", "dead,h1", "touch data/b"]).start();
        eventually("a live host goes first", || exists("/home/u1/data/b"));
        assert!(
            !admin("audit --host dead").ok().contains("not-started"),
            "it did not wait for the dead one"
        );

        admin("halt").ok();
        finish(writing);
    });
}

#[test]
fn a_jump_host_is_pinned_like_any_other() {
    lab(|| {
        serve(PERL);
        sh("ssh-keygen -q -t ed25519 -N '' -f /run/lab/inner; \
            /usr/sbin/sshd -f /dev/null -h /run/lab/inner -o ListenAddress=127.0.0.2 \
            -o PidFile=none");

        let outer = fingerprint("/run/lab/host.pub");
        let inner = fingerprint("/run/lab/inner.pub");
        admin(&format!(
            "host add bastion deploy@127.0.0.1 --host-key {outer}"
        ))
        .ok();

        let bastion_key = admin("host key bastion").ok();
        append(
            KEYS,
            &format!(
                "restrict,port-forwarding,permitopen=\"127.0.0.2:22\",command=\"false\" \
                 {bastion_key}"
            ),
        );
        admin("host add behind deploy@127.0.0.2 --jump bastion").fails(1, &inner);

        admin(&format!(
            "host add behind deploy@127.0.0.2 --jump bastion --host-key {inner} --role web \
             --agent bot"
        ))
        .ok();
        append(
            KEYS,
            &format!(
                "restrict,command=\"{FORCED}\" {}",
                admin("host key behind").ok()
            ),
        );
        agent(&["behind", "uptime"]).ok();
        assert!(sh("ss -tnpH dst 127.0.0.2").contains("sshd"));
        assert!(!sh("ss -tnpH dst 127.0.0.2").contains("corvid"));
        admin("host set bastion --jump behind").fails(1, "no cycle");
        admin("host remove bastion").fails(1, "`jump` must name another host");

        admin(&format!(
            "host repin bastion --keep-credential --host-key {inner}"
        ))
        .ok();
        agent(&["behind", "uptime"]).fails(
            255,
            "jump host bastion: the host key of bastion has changed",
        );

        admin(&format!(
            "host repin bastion --keep-credential --host-key {outer}"
        ))
        .ok();
        admin(&format!(
            "host repin behind --keep-credential --host-key {outer}"
        ))
        .ok();
        agent(&["behind", "uptime"]).fails(255, "the host key of behind has changed");
    });
}

#[test]
fn hosts_are_imported_from_an_ssh_configuration() {
    lab(|| {
        serve(PERL);

        let config = "Include conf.d/*\n\
            Host Shop *.example\n  HostName 127.0.0.1\n  ProxyJump gateway\n\
            Host odd\n  ProxyCommand false\nHost *\n  User deploy\n  IdentityFile ~/.ssh/mine\n";
        sh_as(
            "owner",
            &format!(
                "cd; mkdir -p .ssh/conf.d; printf '{config}' >.ssh/config; \
                 printf 'host=gateway\r\nHostName localhost\r\n' >.ssh/conf.d/a; \
                 ssh-keygen -q -t ed25519 -N '' -f .ssh/mine"
            ),
        )
        .ok();

        append(KEYS, &read("/home/owner/.ssh/mine.pub"));
        let said = admin("host import --with-keys --plain --role web --agent bot")
            .fails(1, "1 of 3 hosts were skipped")
            .stdout;
        assert!(
            said.contains("skipped odd: it is reached by a ProxyCommand"),
            "{said}"
        );
        assert!(agent(&["shop", "uptime"]).ok().contains("load average"));
        assert_eq!(admin("host list --json").json()[1]["jump"], "gateway");

        for name in ["shop", "gateway"] {
            admin(&format!("host remove {name}")).ok();
        }

        admin("host import Shop --tag t --agent bot").ok();
        let gateway = &admin("host list --json").json()[0];
        assert_eq!(gateway["name"], "gateway", "{gateway}");
        assert!(gateway["tags"][0].is_null(), "{gateway}");
        assert!(gateway["agents"][0].is_null(), "{gateway}");
    });
}
