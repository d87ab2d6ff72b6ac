//! Stock ssh, paramiko and Ansible through `corvid-ssh --proxy`, and `corvid-ssh` in ssh's place.

use crate::lab::*;

#[test]
fn stock_ssh_needs_no_key_and_gets_commands_and_nothing_else() {
    lab(|| {
        serve_proxied(RELEASES_ROLE, "");

        let result = as_agent("ssh web1 'echo out; ls /srv/app/absent'").fails(2, "No such file");
        assert_eq!(result.stdout, "out\n");
        assert_eq!(result.stderr.lines().count(), 1);
        assert_eq!(
            as_agent("head -c 9M /dev/zero | ssh deploy@web1 wc -c").ok(),
            "9437184\n"
        );
        assert_eq!(
            as_agent("head -c 9M /dev/zero | ssh web1 echo unread").ok(),
            "unread\n"
        );
        assert_eq!(
            as_agent("yes | ssh web1 seq 3000000 | tail -1").ok(),
            "3000000\n"
        );

        let drip = "while echo y; do sleep 0.001; done | timeout 30 ssh web1 'sleep 2; \
            seq 3000000' | tail -1";
        assert_eq!(as_agent(drip).ok(), "3000000\n");
        assert_eq!(
            as_agent("head -c 40M /dev/zero | ssh web1 cat | (sleep 1; wc -c)").ok(),
            "41943040\n"
        );

        let stdout = as_agent("ssh web1 'echo a; false || exit 3; echo b'")
            .fails(3, "")
            .stdout;
        assert_eq!(stdout, "a\n");
        assert_eq!(as_agent("ssh -tt web1 'echo a; echo b'").ok(), "a\r\nb\r\n");
        assert_eq!(
            as_agent("ssh web1 seq 500000 | sha256sum").ok(),
            sh("seq 500000 | sha256sum")
        );
        assert_eq!(
            as_agent("corvid-ssh --ssh-config").ok(),
            read("/home/agent/.ssh/config")
        );
        as_agent("ssh web1 reboot").fails(126, "refused: reboot");
        as_agent("ssh web1 touch /srv/app/releases/x").fails(75, "waiting for approval");
        as_agent("ssh root@web1 id").fails(126, "cannot choose another user");
        as_agent("ssh -p 2222 web1 id").fails(126, "refused: port 2222");
        as_agent("ssh web1 -s other").fails(126, "the only subsystem is sftp");

        let by_hand = "ssh -F none -o StrictHostKeyChecking=no -o 'ProxyCommand=corvid-ssh \
            --proxy web1' any id -un";
        assert_eq!(as_agent(by_hand).ok(), "deploy\n");

        assert_eq!(sh("echo 'echo shell' | ssh -T plain | tail -1"), "shell\n");
        as_agent("echo 'echo shell' | ssh web1").fails(126, "shell");
        let shown = sh("timeout 2 ssh -oControlPath=none -W 127.0.0.1:22 plain </dev/null || true");
        assert!(shown.starts_with("SSH-2.0"), "{shown}");
        as_agent("ssh -W 127.0.0.1:22 web1").fails(255, "nothing is forwarded");
        as_agent("ssh -o ExitOnForwardFailure=yes -R 2200:127.0.0.1:22 web1 id")
            .fails(255, "nothing is forwarded");
    });
}

#[test]
fn sessions_share_one_proxy_and_a_client_that_leaves_stops_its_read() {
    lab(|| {
        serve_proxied(RELEASES_ROLE, "");

        let shared =
            "ssh -o ControlMaster=auto -o ControlPath=/tmp/shared -o ControlPersist=yes web1";
        as_agent(&format!("{shared} true >/dev/null 2>&1")).ok();

        let all = as_agent(&format!(
            "for n in $(seq 20); do {shared} echo $n & done | sort -n"
        ))
        .ok();
        assert_eq!(all, sh("seq 20"));

        for ssh in [shared, "ssh web1"] {
            let mut client = command("agent", "/bin/sh")
                .args(["-c", &format!("exec {ssh} sleep 50")])
                .start();
            eventually("it starts", || !pids("-fx 'sleep 50'").is_empty());
            client.kill().unwrap();
            eventually("it is stopped", || pids("-fx 'sleep 50'").is_empty());
        }
    });
}

#[test]
fn paramiko_and_ansible_work_through_the_proxy() {
    lab(|| {
        serve_proxied(RELEASES_ROLE, "--safety free");

        let session = python("agent")
            .args([
                &format!("{TOOLS}/paramiko_session.py"),
                "/home/agent/.ssh/config",
            ])
            .run();
        assert_eq!(session.ok(), "all held\n");

        let raw = |line: &str, ssh: &str| {
            let words = [
                "-m", "ansible", "adhoc", "-i", "web1,", "all", "-m", "raw", "-a", line,
            ];
            python("agent")
                .env("ANSIBLE_SSH_EXECUTABLE", ssh)
                .args(words)
                .run()
        };

        for ssh in ["ssh", "corvid-ssh"] {
            assert!(raw("id -un", ssh).ok().contains("rc=0 >>\ndeploy"), "{ssh}");
            let refused = raw("reboot", ssh);
            assert_ne!(refused.status, 0, "{refused:#?}");
            assert!(refused.stdout.contains("refused: reboot"), "{refused:#?}");
        }
    });
}

#[test]
fn it_answers_ssh_dash_g_for_any_name() {
    lab(|| {
        serve("");

        let known = agent(&["-G", "-o", "SendEnv=GIT_PROTOCOL", "WEB1"]).ok();
        assert_eq!(
            known,
            "host WEB1\nuser deploy\nhostname 127.0.0.1\nport 22\n"
        );
        assert_eq!(
            agent(&["-G", "-p", "2", "other"]).ok(),
            "host other\nhostname other\nport 2\n"
        );
    });
}
