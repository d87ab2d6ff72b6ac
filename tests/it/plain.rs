//! Hosts without a gate: the broker is the only judge.

use std::fs;

use crate::lab::*;

fn serve_plain(extra: &str) {
    sh("bash /run/lab/fixtures.sh; install -d -o deploy /srv/data");
    serve_with(
        &format!("write = ['/srv/data']\n{INSPECT}{extra}"),
        "--plain --safety free",
    );
    fs::remove_file("/usr/bin/corvid-gate").unwrap();
}

const LINES: [&str; 8] = [
    "grep -c ' 502 ' /var/log/nginx/*.log | sort; echo $?",
    "cd /srv/app; cd absent 2>/dev/null || cat config.yml; pwd",
    "wc -l < /var/log/syslog && cat /var/log/absent 2>&1 >/dev/null | wc -l",
    "echo -e 'a\\tb' \"it's\" '$(id)' '`id`' '\\' 'x\ny'",
    "[ -d /srv/app ] && test ! -f /srv/app/x && command -v cat",
    "timeout 0.2 sleep 5; echo $?",
    "ls -l /srv/app/canary-link '/srv/app/uploads/Quarterly Report (final).pdf'",
    "TZ=Asia/Tokyo date -d @0 +%H",
];

#[test]
fn lines_run_as_over_ssh_and_what_needs_a_sandbox_is_refused() {
    lab(|| {
        serve_plain("");

        assert_same_as_plain_ssh(LINES);
        assert_eq!(
            sh_as("agent", "seq 500000 | corvid-ssh web1 wc -l").ok(),
            "500000\n"
        );

        for line in [
            "awk 1 /var/log/syslog",
            "grep -r x /var/log",
            "git -C /srv/app status",
            "find /var/log -exec ls {} +",
        ] {
            call(line).fails(126, "this host has no gate");
        }

        assert_no_effect(&[call]);
        sh("gzip </srv/private/canary.txt >/srv/private/c.gz; \
            ln -s /srv/private/c.gz /srv/app/c.gz; ln -s /srv/app /home/deploy/private");

        for line in [
            "zcat /srv/app/c",
            "cd /srv; cat /proc/self/cwd/private/canary.txt",
        ] {
            assert!(plain(line).ok().contains("CANARY"));
            assert_eq!(call(line).fails(1, "No such file").stdout, "");
        }

        assert_eq!(call_json("true")["confinement"], "none");
        assert!(agent(&["--list"]).ok().contains("no gate"));
        assert!(admin("status").ok().contains("no gate, connected"));
    });
}

#[test]
fn calls_queue_within_max_sessions_and_every_channel_is_closed() {
    lab(|| {
        serve_plain("");

        for (settings, count) in [("", 40), ("MaxSessions 3", 10)] {
            restart_sshd(settings);
            let children: Vec<_> = (0..count)
                .map(|n| agent_command(&["web1", &format!("sleep 0.2; echo {n}")]).start())
                .collect();
            for (n, child) in children.into_iter().enumerate() {
                assert_eq!(finish(child).ok(), format!("{n}\n"));
            }
        }

        for _ in 0..5 {
            let running = agent_command(&["web1", "sleep 50 | cat"]).start();
            eventually("it starts", || !pids("-x sleep -u deploy").is_empty());
            signal(&[running.id() as i32], nix::sys::signal::SIGINT);
            eventually("it is killed", || pids("-x sleep -u deploy").is_empty());
        }
    });
}

#[test]
fn a_plain_host_takes_a_password_and_sudo_and_needs_a_posix_shell() {
    lab(|| {
        serve_plain("[commands.mark]\nrun = 'sudo touch {write_path}'\nclass = 'admin'\n");
        configure("safety", "waive_admin = true\nsafety");
        sh("echo deploy:a-long-password | chpasswd; \
            echo 'deploy ALL=(root) NOPASSWD: /usr/bin/touch' >/etc/sudoers.d/t");

        admin_command("host set web1 --password-env P")
            .env("P", "a-long-password")
            .run()
            .ok();
        call("sudo touch /srv/data/a").ok();
        assert_eq!(sh("stat -c %U /srv/data/a"), "root\n");

        sh("mkdir -m 700 /srv/data/closed; ln -s /srv/private /srv/data/closed/link");
        call("sudo touch /srv/data/closed/link/a").fails(126, "may not enter");

        sh("usermod -s /usr/bin/perl deploy");
        restart_sshd("");
        call("true").fails(255, "needs a POSIX login shell");
    });
}

#[test]
fn dropbear_serves_as_a_plain_host_and_as_a_gated_one() {
    lab(|| {
        sh(
            "bash /run/lab/fixtures.sh; install -d -o deploy /srv/data; \
             install -d -o agent /home/agent/work",
        );
        sh(
            "dropbearconvert openssh dropbear /run/lab/host /run/lab/bear 2>&1; \
             dropbear -r /run/lab/bear -p 127.0.0.1:2222",
        );
        init();
        write_role(&format!("write = ['/srv/data']\n{INSPECT}"));
        fs::write("/etc/corvid-ssh/signers", admin("signer").ok()).unwrap();

        for options in ["--plain", ""] {
            add_host_at(
                "web1",
                "deploy@127.0.0.1:2222",
                &format!("--safety free {options}"),
            );

            assert_same_as_plain_ssh(LINES);
            sh_as(
                "agent",
                "cd ~/work; head -c 3000000 /dev/urandom >a; \
                 corvid-ssh --put --overwrite web1 a /srv/data/a; \
                 corvid-ssh --get --overwrite web1 /srv/data/a b; cmp a b",
            )
            .ok();
            admin("host remove web1").ok();
        }
    });
}

#[test]
fn puts_through_two_connections_into_one_folder_do_not_mix() {
    lab(|| {
        serve_plain("");
        add_host("web2", "--plain --safety free");

        let puts = |host| {
            format!(
                "seq 9999 | sed s/^/{host}/ >{host}; \
                 for n in $(seq 40); do corvid-ssh --put \
                 --overwrite {host} {host} /srv/data/{host}; cmp {host} /srv/data/{host}; done"
            )
        };

        let running = ["web1", "web2"].map(|host| {
            command("agent", "/bin/bash")
                .args(["-ec", &puts(host)])
                .current_dir("/tmp")
                .start()
        });
        for child in running {
            finish(child).ok();
        }
    });
}

#[test]
fn a_reader_that_stalls_holds_up_no_other_call() {
    lab(|| {
        serve_plain("");

        let stalled = command("agent", "bash")
            .args(["-c", "head -c 50M /dev/zero | corvid-ssh web1 cat"])
            .start();
        std::thread::sleep(std::time::Duration::from_secs(3));
        assert_eq!(
            sh_as("agent", "timeout 10 corvid-ssh web1 echo next").ok(),
            "next\n"
        );
        assert_eq!(finish(stalled).ok().len(), 50 << 20);
    });
}
