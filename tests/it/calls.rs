//! The main job: a line goes from the agent to the server, and its result comes back.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use nix::sys::signal::{SIGCONT, SIGINT, SIGSTOP};

use crate::lab::*;

#[test]
fn an_allowed_command_runs_and_its_streams_stay_apart_byte_for_byte() {
    lab(|| {
        serve(PERL);

        let line =
            "perl -e 'print map chr($_ % 256), 0..999999; print STDERR qq(\\xff\\0err); exit 3'";
        let expected: Vec<u8> = (0..1_000_000).map(|n| n as u8).collect();
        for mut command in [agent_command(&["web1"]), ssh_command("stolen")] {
            let output = command.arg(line).output().unwrap();
            assert_eq!(output.status.code(), Some(3));
            assert_eq!(output.stderr, b"\xff\0err");
            assert!(output.stdout == expected);
        }

        let json = call_json("perl -e 'print qq(a\\xff); print STDERR q(b); exit 2'");
        assert_eq!(json["outcome"], "done", "{json}");
        assert_eq!(json["exit"], 2, "{json}");
        assert_eq!(json["stderr"], "b", "{json}");
        assert_eq!(json["stdout_base64"], "Yf8=");
        assert_eq!(json["id"].as_str().unwrap().len(), 16);
    });
}

#[test]
fn exit_statuses_follow_the_contract() {
    lab(|| {
        serve(&format!("timeout = '1s'\nmax_output = '1KiB'\n{PERL}"));
        warm_up();

        for run in [call, stolen] {
            assert!(run("uptime").ok().contains("load average"));
            run("id").fails(126, "refused: id");
            run("no-such-program").fails(127, "command not found");
            assert_eq!(
                run("echo so far; sleep 30").fails(124, "timed out").stdout,
                "so far\n"
            );

            let stdout = run("perl -e 'print q(x) x 99 while 1'")
                .fails(125, "max_output")
                .stdout;
            assert_eq!(stdout.len(), 1024, "{stdout}");
            assert_eq!(run("perl -e 'print q(x) x 1024'").ok().len(), 1024);
        }

        assert!(pids("-x sleep").is_empty());
        assert!(pids("-x perl").is_empty());
        agent(&["nowhere", "uptime"]).fails(255, "there is no host `nowhere`");

        admin("stop").ok();
        call("uptime").fails(255, "corvid-admin start");
    });
}

#[test]
fn a_host_is_found_by_name_label_or_address_in_any_case() {
    lab(|| {
        init();
        write_role(PERL);
        add_host_at("Web1", "deploy@LocalHost", "--label 'Front Größe'");

        for host in [
            "web1",
            "WEB1",
            "front GRÖßE",
            "LOCALHOST",
            "deploy@web1",
            "ssh://deploy@localhost:22",
        ] {
            let shown = agent(&[
                "-q",
                "-i",
                "key",
                host,
                "-o",
                "BatchMode=yes",
                "-tt",
                "echo",
                "a  b",
            ])
            .ok();
            assert_eq!(shown, "a b\n");
        }

        agent(&["root@web1", "uptime"]).fails(126, "refused: root");
        agent(&["-p", "2222", "web1", "uptime"]).fails(126, "refused: port 2222");
        agent(&["-o", "ProxyCommand=touch /tmp/x", "web1", "uptime"])
            .fails(126, "refused: ProxyCommand");

        add_host_at("web2", "deploy@localhost", "");
        agent(&["localhost", "uptime"]).fails(255, "could be any of Web1, web2");
    });
}

#[test]
fn list_and_explain_send_nothing() {
    lab(|| {
        serve(&format!(
            "{PERL}\n[commands.mark]\nrun = 'touch {{write_path}}'\nclass = 'write'"
        ));

        let shown = agent(&["--list"]).ok();
        assert!(
            shown.starts_with("web1  deploy@127.0.0.1:22  role web"),
            "{shown}"
        );
        assert_eq!(
            agent(&["--list", "--json"]).json()["hosts"][0]["name"],
            "web1"
        );

        let shown = agent(&["--list", "web1"]).ok();
        assert!(shown.contains("sleep {int}  [read]"), "{shown}");

        let shown = agent(&["--list", "web1", "perl"]).ok();
        assert!(shown.contains("{code}: a script"), "{shown}");
        assert_eq!(
            agent(&["--explain", "web1", "uptime"]).ok(),
            "would run\nuptime  [uptime, read]\n"
        );
        assert_eq!(agent(&["--explain", "web1", "touch x"]).status, 75);
        agent(&["--explain", "web1", "sleep soon"]).fails(126, "takes a whole number");
        assert!(!exists(RECORD));
    });
}

#[test]
fn a_caller_sees_only_the_hosts_of_its_profile() {
    lab(|| {
        serve(PERL);

        call("uptime").ok();
        let hidden = sh_as("owner", "corvid-ssh web1 uptime").fails(255, "there is no host");
        assert_eq!(
            hidden.stderr.replace("web1", "web9"),
            sh_as("owner", "corvid-ssh web9 uptime").stderr
        );
        assert_eq!(sh_as("owner", "corvid-ssh --list").ok(), "");
        sh_as("deploy", "corvid-ssh web1 uptime").fails(126, "no agent profile");

        let token = admin("agent add second --host web1 --token")
            .ok()
            .lines()
            .last()
            .unwrap()
            .to_string();
        sh_as("owner", &format!("{token} corvid-ssh web1 uptime")).ok();
        sh_as("deploy", &format!("{token} corvid-ssh web1 uptime")).fails(126, "no agent profile");
        sh_as("agent", "CORVID_SSH_TOKEN=guess corvid-ssh web1 uptime")
            .fails(126, "no agent profile");
    });
}

#[test]
fn a_read_stops_when_its_caller_is_interrupted_or_its_pipe_closes() {
    lab(|| {
        serve(PERL);

        let mut unshared = ssh_command("-oControlPath=none");
        unshared.arg("stolen");

        for mut command in [agent_command(&["web1"]), unshared] {
            let child = command.arg("sleep 50").start();
            eventually("it starts", || !pids("-x sleep").is_empty());
            signal(&[child.id() as i32], SIGINT);
            finish(child);
            eventually("it is killed", || pids("-x sleep").is_empty());
        }

        let mut child = agent_command(&["web1", "echo first; sleep 50"]).start();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(lines.next().unwrap().unwrap(), "first");

        drop(lines);
        assert_eq!(finish(child).status, 141);
        eventually("it is killed", || pids("-x sleep").is_empty());
    });
}

#[test]
fn a_call_returns_when_its_command_exits_even_if_a_child_holds_the_pipe() {
    lab(|| {
        serve(PERL);
        for run in [call, stolen] {
            assert_eq!(
                run("perl -e 'if (!fork) { sleep 300 } print q(parent)'").ok(),
                "parent"
            );
            eventually("the child is killed", || pids("-x perl").is_empty());
        }
    });
}

#[test]
fn standard_input_reaches_only_a_template_that_takes_it() {
    lab(|| {
        serve(&format!(
            "{PERL}\n[commands.wc]\nrun = 'wc -c'\nclass = 'read'"
        ));

        for (user, client) in [("agent", "corvid-ssh web1"), ("root", "ssh stolen")] {
            let send = |line: &str| {
                sh_as(
                    user,
                    &format!("head -c 9000000 /dev/zero | {client} \"{line}\""),
                )
                .ok()
            };

            assert_eq!(
                send("perl -e 'undef \\$/; print length <STDIN>'"),
                "9000000"
            );
            assert_eq!(send("wc -c"), "0\n");
        }

        call("echo x | wc -c").fails(126, "does not take standard input");
        let mut idle = agent_command(&["web1", "perl -e 'print 1'"])
            .stdin(Stdio::piped())
            .start();
        let _open = idle.stdin.take();
        assert_eq!(finish(idle).ok(), "1");
    });
}

#[test]
fn two_hundred_calls_at_once_share_one_login() {
    lab(|| {
        serve(PERL);

        let children: Vec<_> = (0..200)
            .map(|n| agent_command(&["web1", &format!("sleep 1; echo {n}")]).start())
            .collect();
        for (n, child) in children.into_iter().enumerate() {
            assert_eq!(finish(child).ok(), format!("{n}\n"));
        }

        let logins = ["sshd", "sshd-session"]
            .into_iter()
            .flat_map(journal)
            .filter(|entry| entry["MESSAGE"].as_str().unwrap().starts_with("Accepted"));
        assert_eq!(logins.count(), 1);
    });
}

#[test]
fn a_slow_reader_holds_up_only_its_own_call() {
    lab(|| {
        serve(PERL);

        let stalled = agent_command(&["web1", "perl -e 'print q(x) x 1000000 for 1..60'"]).start();
        eventually("it starts", || !pids("-x perl").is_empty());

        for _ in 0..50 {
            call("uptime").ok();
        }

        assert_eq!(pids("-x perl").len(), 1, "the command waits for its reader");
        assert_eq!(finish(stalled).ok().len(), 60_000_000);
    });
}

#[test]
fn a_stale_link_is_reopened() {
    lab(|| {
        serve(&format!("timeout = '4s'\n{PERL}"));

        call("uptime").ok();
        restart_sshd("");
        call("uptime").ok();
        let gate = pids("-x corvid-gate");
        signal(&gate, SIGSTOP);
        call("uptime").fails(124, "stopped answering");
        call("uptime").ok();
        signal(&gate, SIGCONT);
    });
}

#[test]
fn keepalives_find_a_link_that_has_gone_silent() {
    lab(|| {
        serve(PERL);

        call("uptime").ok();
        signal(&pids("-u deploy -x 'sshd(-session)?'"), SIGSTOP);
        assert!(call("uptime").ok().contains("load average"));
    });
}

#[test]
fn one_deadline_covers_connecting() {
    lab(|| {
        init();
        write_role(&format!("timeout = '3s'\n{PERL}"));

        let _silent = std::net::TcpListener::bind("127.0.0.1:2200").unwrap();
        add_host_at("web1", "deploy@127.0.0.1:2200", "");
        call("uptime").fails(255, "did not answer within the role's timeout");

        configure(
            "[agents.default]",
            "connect_timeout = '1s'\n[agents.default]",
        );
        call("uptime").fails(255, "connect_timeout of 1s");
    });
}

#[test]
fn noise_from_a_login_script_does_not_break_the_link() {
    lab(|| {
        serve(PERL);
        fs::write(
            "/home/deploy/.bashrc",
            "printf 'Welcome\\0\\0\\0\\1%070000d'; echo warning >&2\n",
        )
        .unwrap();

        assert!(plain("true").ok().starts_with("Welcome"));
        assert_eq!(
            call("echo clean"),
            Out {
                status: 0,
                stdout: "clean\n".into(),
                stderr: String::new()
            }
        );
    });
}

#[test]
fn a_server_without_the_gate_runs_nothing() {
    lab(|| {
        serve("[commands.mark]\nrun = 'touch /tmp/mark'\nclass = 'read'");
        fs::write(KEYS, admin("host key web1").ok()).unwrap();

        call("touch /tmp/mark").fails(255, "no gate answered, so nothing was run");
        assert!(!exists("/tmp/mark"));
    });
}

#[test]
fn a_gate_of_another_protocol_version_is_named_with_the_upgrade_step() {
    lab(|| {
        serve(PERL);
        for (version, advice) in [
            (1, "corvid-gate on the server, with `corvid-admin enrol`"),
            (3, "corvid-ssh on this machine"),
        ] {
            let gate = format!("#!/bin/sh\nprintf '\\0corvid-gate link {version}\\n'; cat\n");
            fs::write("/usr/bin/corvid-gate", gate).unwrap();
            call("uptime").fails(
                255,
                &format!("protocol {version} and this broker speaks 2: upgrade {advice}"),
            );
        }
    });
}
