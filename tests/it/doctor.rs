//! `doctor`: the ways around corvid-ssh that it finds, and the packs that it finds cannot be used.

use crate::lab::*;

#[test]
fn doctor_finds_what_an_agents_account_can_reach_and_what_a_server_lacks() {
    lab(|| {
        serve("packs = ['text']\n");
        sh("chown owner /run/lab/passphrase; chmod 600 /run/lab/passphrase");

        let as_root = || {
            command("root", "/usr/bin/corvid-admin")
                .env("CORVID_SSH_PASSPHRASE_FILE", "/run/lab/passphrase")
                .arg("doctor")
                .run()
        };

        admin("doctor").ok();
        as_root().ok();
        sh("chmod 644 /run/lab/passphrase; chmod 755 /home/owner; \
            install -D -m 644 /run/lab/plain /home/owner/.ssh/work; usermod -aG sudo agent
            : >/etc/corvid-ssh/signers");
        sh_as("agent", "ssh-agent >/dev/null").ok();

        for shown in
            [admin("doctor"), as_root()].map(|out| out.fails(1, "checks that failed: 5").stdout)
        {
            for failure in [
                "other SSH keys: /home/owner/.ssh/work",
                "vault: /run/lab/passphrase",
                "it can use sudo",
                "does not know this broker's signer",
            ] {
                assert!(shown.contains(failure), "{failure}: {shown}");
            }
        }

        sh("cd /home/deploy/.local/state; rm -r corvid-gate; touch corvid-gate");
        let stdout = admin("doctor web1").stdout;
        assert!(
            stdout.contains("FAIL  the gate's record lacks the call"),
            "{stdout}"
        );
    });
}

#[test]
fn doctor_runs_a_command_of_every_pack_and_changes_nothing() {
    booted(Server::Debian13, &["kubernetes"], || {
        serve_every_pack();
        write_role(&read(ROLE).replace("'git-push'", "'git-push', 'git-force-push'"));
        admin("apply --yes").ok();
        let state = || {
            sh("find /srv/app /srv/git -printf '%p %T@\\n'; \
                systemctl show -p InvocationID nginx app")
        };
        let before = state();

        let shown = admin("doctor web1").ok();

        let packs =
            sh("cd /run/lab/project/policy; basename -as .toml {inspect,extra}/* | LC_ALL=C sort");
        let all = packs.lines().collect::<Vec<_>>().join(", ");
        assert!(
            shown.contains(&format!("ok    these packs work: {all}\n")),
            "{shown}"
        );
        assert_eq!(state(), before);
        admin("audit reconcile web1").ok();
    });
}

#[test]
fn doctor_reports_a_pack_that_fails_or_sees_too_little_and_its_fix_works() {
    booted(Server::Debian13, &["docker", "nginx"], || {
        sh("mv /usr/bin/podman /usr/bin/absent; install -d -m 700 /srv/closed");
        let role =
            "packs = ['inspect', 'services']\nread = ['/var/log', '/srv/closed', '/srv/absent']\n";
        before_enrolment(
            "deploy",
            &format!("{role}services = ['nginx', 'ngnix']\n"),
            "",
        );
        sh("gpasswd -d deploy docker");

        let enrolled = admin(&format!("enrol web1 {VIA}")).ok();
        assert!(enrolled.contains("WARN  pack containers"), "{enrolled}");

        let shown = admin("doctor web1")
            .fails(1, "checks that failed: 5")
            .stdout;
        for failure in [
            "FAIL  pack containers: `docker ps -q --last 1`: the account may not use Docker's \
             socket",
            "the account cannot read the system's journal",
            "the account cannot read the logs of the group adm",
            "cd: /srv/closed: Permission denied",
            "ngnix`: there is no such unit",
        ] {
            assert!(shown.contains(failure), "{failure}: {shown}");
        }

        call("docker ps").fails(1, "permission denied");

        for fix in shown
            .lines()
            .filter_map(|line| line.trim().strip_prefix("fix: usermod"))
        {
            sh(&format!("usermod {}", fix.split(',').next().unwrap()));
        }
        sh("chmod 755 /srv/closed");
        set_role(&format!("{role}services = ['nginx']\n"));
        admin(&format!("enrol web1 {VIA}")).ok();

        admin("doctor web1").ok();
        assert!(call("docker ps").ok().contains("web"));

        sh("systemctl stop docker.socket docker");
        let stdout = admin("doctor web1").stdout;
        assert!(
            stdout.contains("Docker is not running\n        fix: systemctl start docker"),
            "{stdout}"
        );
    });
}

#[test]
fn doctor_sees_processes_that_are_hidden_and_leaves_out_what_the_server_lacks() {
    lab(|| {
        sh("rm /usr/bin/sqlite3");
        serve("packs = ['processes', 'sql']\n");
        let shown = admin("doctor web1").ok();
        assert!(shown.contains("these packs work: processes\n"), "{shown}");
        assert!(
            shown.contains("the server has nothing for these packs: sql\n"),
            "{shown}"
        );

        sh("mount -o remount,hidepid=2 /proc");
        let shown = admin("doctor web1")
            .fails(1, "checks that failed: 1")
            .stdout;
        assert!(
            shown.contains("/proc hides the processes of other accounts"),
            "{shown}"
        );
    });
}

#[test]
fn the_fix_for_podmans_socket_works_as_it_is_printed_and_lasts() {
    booted(Server::Debian13, &["docker", "podman"], || {
        sh("systemctl stop podman.socket podman.service; \
            rm -r /etc/systemd/system/podman.socket.d; chmod 700 /run/podman
            systemctl daemon-reload");
        serve("packs = ['containers']\n");

        let shown = admin("doctor web1").fails(1, "checks that failed").stdout;
        let commands: Vec<_> = shown
            .lines()
            .filter(|line| line.starts_with("          "))
            .collect();
        sh(&commands.join("\n"));
        sh("chmod 700 /run/podman; systemctl restart podman.socket");

        assert_eq!(call("podman ps --format '{{.Names}}'").ok(), "web\n");
    });
}
