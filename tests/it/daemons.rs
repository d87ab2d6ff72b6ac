//! The main job on booted servers: systemd, Docker, Compose, Podman, Kubernetes and git, as they
//! are really set up.

use std::fs;

use crate::lab::*;

const SERVICES: &str = "packs = ['inspect', 'services']\nread = ['/var/log']\n\
    services = ['nginx']\nsudo_reads = true\n";

fn invocation(unit: &str) -> String {
    sh(&format!("systemctl show --value -p InvocationID {unit}"))
}

/// The README's commands as they stand, and then what an operator wants of them.
fn guard_a_server_and_restart_a_service() {
    bare_server("admin");
    fs::write("/run/lab/passphrase", PASSPHRASE).unwrap();
    sh("echo '127.0.0.1 web1.example.org' >>/etc/hosts
        echo \"web1.example.org $(cat /run/lab/host.pub)\" >/home/owner/.ssh/known_hosts
        mv /usr/bin/corvid-* /usr/local/bin/");

    let typed = |script: &str| {
        usual(
            "owner",
            &format!("export CORVID_SSH_PASSPHRASE_FILE=/run/lab/passphrase\n{script}"),
        )
    };

    let readme = read("/run/lab/project/README.md");
    let block = readme
        .split("## Guarding a server")
        .nth(1)
        .unwrap()
        .split("```")
        .nth(1)
        .unwrap();
    for line in block
        .lines()
        .filter(|line| line.starts_with("corvid-admin"))
    {
        typed(line).ok();
    }

    let status = typed("corvid-ssh web1 systemctl status nginx");
    assert_eq!(status.stderr, "");
    assert!(status.ok().contains("Active: active (running)"));
    let shown = typed("corvid-ssh web1 journalctl -u nginx").ok();
    assert!(shown.contains("Started nginx.service"), "{shown}");
    let shown = typed("corvid-ssh web1 hostnamectl").ok();
    assert!(shown.contains("Static hostname: lab"), "{shown}");

    let page = read("/run/lab/project/docs/servers.md");
    let block = page
        .split("## Restarting a service")
        .nth(1)
        .unwrap()
        .split("```sh")
        .nth(1)
        .unwrap();
    typed(block.split("```").next().unwrap()).ok();

    let before = invocation("nginx");
    typed("corvid-ssh web1 sudo systemctl restart nginx").fails(75, "waiting for approval");
    assert_eq!(invocation("nginx"), before);

    let id = typed("corvid-admin pending --json").json()[0]["id"]
        .as_str()
        .unwrap()
        .to_string();
    typed(&format!(
        "corvid-admin approve {id}; corvid-ssh --result {id} --wait 30"
    ))
    .ok();
    assert_ne!(invocation("nginx"), before);
}

#[test]
fn the_readme_guards_a_debian_13_server() {
    booted(
        Server::Debian13,
        &["nginx"],
        guard_a_server_and_restart_a_service,
    );
}

#[test]
fn the_readme_guards_a_server_of_this_machines_release() {
    booted(
        Server::Own,
        &["nginx"],
        guard_a_server_and_restart_a_service,
    );
}

#[test]
fn enrol_keeps_a_socket_activated_sshd_up_however_often_it_runs() {
    booted(Server::Debian13, &[], || {
        before_enrolment("corvid", "packs = ['system']", "");
        plain("true").ok();
        let socket = invocation("ssh.socket");

        // More than systemd's limit on starts.
        for _ in 0..4 {
            admin(&format!("enrol web1 {VIA}")).ok();
            assert_eq!(call("id -un").ok(), "corvid\n");
            sh("corvid-gate uninstall --user corvid");
        }

        assert_eq!(invocation("ssh.socket"), socket);
        assert_eq!(
            sh("systemctl is-active ssh.socket ssh.service"),
            "active\nactive\n"
        );
        assert!(!sh("journalctl -u ssh").contains("Failed"));
        sh("ssh -O check plain 2>&1");
    });
}

#[test]
fn enrol_and_the_root_stage_work_under_sudo_rs() {
    booted(Server::Debian13, &["nginx"], || {
        sh("ln -sf sudo-rs /usr/bin/sudo; ln -sf /usr/bin/visudo-rs /usr/sbin/visudo");
        assert!(sh("sudo --version 2>&1").contains("sudo-rs"));
        before_enrolment("corvid", SERVICES, "");

        let shown = admin(&format!("enrol web1 {VIA}")).ok();
        assert!(shown.contains("ok    the root stage starts"), "{shown}");

        let before = invocation("nginx");
        call_approved("sudo systemctl restart nginx").ok();
        assert_ne!(invocation("nginx"), before);
    });
}

#[test]
fn a_dynamic_user_has_its_name_for_the_account_and_for_root() {
    booted(Server::Debian13, &["app"], || {
        before_enrolment("corvid", SERVICES, "");
        admin(&format!("enrol web1 {VIA}")).ok();
        let line = format!(
            "ps -o user= -p {}",
            sh("systemctl show --value -p MainPID app").trim()
        );

        assert_eq!(plain(&line).ok(), "app\n");
        assert_eq!(call(&line).ok(), "app\n");
        assert_eq!(call_approved(&format!("sudo {line}")).ok(), "app\n");
    });
}

/// The container has Docker's default filter and capabilities, and this machine's programs and
/// accounts.
fn serve_from_a_container() {
    let own = "[commands.curl]\nrun = 'curl -sS {word}'\nclass = 'read'\nneeds = ['network']
        [commands.ping]\nrun = 'redis-cli -s /run/redis/socket ping'\nclass = 'read'\n\
        needs = ['socket:/run/redis/socket']";
    sh("printf 'unixsocket /run/redis/socket\\nunixsocketperm 777\\n' >>/etc/redis/redis.conf");
    start_services(&["redis-server"]);
    serve_with(
        &format!("sudo_reads = true\n{INSPECT}{own}"),
        "--safety free",
    );
    sh(&format!(
        "echo 'deploy ALL=(root) NOPASSWD: {FORCED} --root-for deploy' >/etc/sudoers.d/gate"
    ));
    sh("install -m 600 -o agent /etc/hostname /var/log/closed; \
        systemctl stop ssh.socket ssh.service; mkdir -p /run/sshd");

    let shared = [
        "/usr",
        "/bin",
        "/lib",
        "/lib64",
        "/etc",
        "/home",
        "/var/log",
        "/run/lab",
        "/run/sshd",
        "/run/redis",
    ];
    let volumes = shared
        .map(|folder| format!("-v {folder}:{folder}"))
        .join(" ");
    sh(&format!(
        "docker run -d --name server --network host {volumes} nginx /usr/sbin/sshd -D"
    ));
    eventually("it listens", || plain("true").status == 0);
    assert!(plain("grep Seccomp: /proc/self/status").ok().contains('2'));
    plain("unshare --user true").fails(1, "Operation not permitted");

    assert_eq!(call("cat /etc/hostname | wc -l").ok(), "1\n");
    assert_eq!(call("curl -sS 127.0.0.1:8080").ok(), "up\n");
    assert_eq!(call("redis-cli -s /run/redis/socket ping").ok(), "PONG\n");
    assert_eq!(
        call_approved("sudo cat /var/log/closed; curl -sS 127.0.0.1:8080").ok(),
        "lab\nup\n"
    );
    call("awk 'BEGIN { print 1 >\"/home/deploy/made\" }'").fails(2, "withheld from awk");
}

#[test]
fn the_gate_works_in_a_default_docker_container_on_debian_13() {
    booted(
        Server::Debian13,
        &["docker", "nginx"],
        serve_from_a_container,
    );
}

#[test]
fn the_gate_works_in_a_default_docker_container_on_this_machines_release() {
    booted(Server::Own, &["docker", "nginx"], serve_from_a_container);
}

#[test]
fn compose_reads_a_projects_env_files_and_the_agent_only_their_views() {
    booted(Server::Debian13, &["docker"], || {
        sh(
            "cd /srv/app; mkdir shared; mv .env shared/; ln -s shared/.env .env; \
             echo A=1 | tee web.env >.env.live
             echo '    env_file: [web.env, .env.live]' >>docker-compose.yml; \
             sed -i /^version/d docker-compose.yml",
        );
        serve(INSPECT);

        for program in ["docker compose", "docker-compose"] {
            let listed = call(&format!("{program} -f /srv/app/docker-compose.yml ps"));
            assert_eq!(listed.stderr, "");
            assert!(listed.ok().contains("127.0.0.1:8081->80/tcp"));
        }

        assert_eq!(
            call("cat /srv/app/.env").ok(),
            "WEB_PORT=8081\nDB_PASSWORD=[redacted]\n"
        );
        call("docker compose -f /srv/app/web.env ps").fails(126, "deny pattern");
    });
}

#[test]
fn docker_may_be_a_script_that_starts_podman() {
    booted(Server::Debian13, &["podman"], || {
        sh("printf '#!/bin/sh\\n[ -e /etc/containers/nodocker ] || \
            echo this is Podman >&2\\nexec /usr/bin/podman \"$@\"\\n' >/usr/bin/docker");
        serve(INSPECT);

        let listed = call("docker ps --format '{{.Names}}'");
        assert_eq!(
            listed,
            Out {
                status: 0,
                stdout: "web\n".into(),
                stderr: "this is Podman\n".into()
            }
        );
    });
}

#[test]
fn kubectl_starts_its_plugin_and_the_notice_says_how_to_give_it_more() {
    booted(Server::Debian13, &["kubernetes"], || {
        let plugin = "#!/usr/bin/env sh\nread -r token </etc/kubernetes/token || exit\n\
            echo '{\"kind\": \"ExecCredential\", \"apiVersion\": \
            \"client.authentication.k8s.io/v1beta1\", \"status\": {\"token\": \"'$token'\"}}'\n";
        fs::write("/usr/local/bin/login-plugin", plugin).unwrap();
        sh("chmod 755 /usr/local/bin/login-plugin; echo lab-token >/etc/kubernetes/token");
        plain(
            "kubectl config set-credentials plugin --exec-command=login-plugin \
             --exec-api-version=client.authentication.k8s.io/v1beta1
             kubectl config set-context prod --user=plugin",
        )
        .ok();

        serve("packs = ['kubernetes']\n");
        let line = "kubectl get pods -o name";
        assert_eq!(plain(line).ok(), "pod/web\n");

        let withheld = call(line).fails(1, "reading /etc/kubernetes/token").stderr;
        let advice = withheld
            .lines()
            .find(|notice| notice.contains("reading /etc/kubernetes/token"))
            .unwrap();
        let setting = advice
            .split("granted by ")
            .nth(1)
            .unwrap()
            .strip_suffix(" in the role)")
            .unwrap();
        write_role(&format!("packs = ['kubernetes']\n{setting}\n"));
        admin("apply --yes").ok();

        assert_eq!(
            call(line),
            Out {
                status: 0,
                stdout: "pod/web\n".into(),
                stderr: String::new()
            }
        );
        call("kubectl api-versions").fails(1, "reading /etc/kubernetes/token");
    });
}

#[test]
fn git_answers_without_a_required_filter_and_says_so() {
    booted(Server::Debian13, &[], || {
        serve_fixtures(INSPECT);

        plain(
            "cd /srv/app; git lfs track '*.bin'; echo '*.txt filter=mark' >>.gitattributes; \
             seq 9 | tee a.bin >a.txt
             git config filter.mark.clean 'touch /tmp/ran; cat'; \
             git config filter.mark.required true
             git add .; git -c user.name=a -c user.email=a@example.invalid commit -qm more; \
             sleep 1.1; git status",
        )
        .ok();
        assert_same_as_plain_ssh(["git -C /srv/app status --short"]);

        for file in ["a.bin", "a.txt"] {
            plain(&format!(
                "cd /srv/app; rm -f /tmp/ran; touch -d @1 {file}; echo more >>config.yml"
            ))
            .ok();

            let status =
                call("git -C /srv/app status --short").fails(0, "without a filter such as Git LFS");
            assert!(status.stdout.contains(" M config.yml"), "{status:?}");
            assert!(!exists("/tmp/ran"));
        }

        plain("git -C /srv/app status; test -e /tmp/ran").ok();
    });
}

#[test]
fn the_user_unit_starts_the_broker_as_the_manual_says() {
    booted(Server::Debian13, &[], || {
        fs::write("/run/lab/passphrase", PASSPHRASE).unwrap();
        sh(
            "install -D -m 644 -t /usr/lib/systemd/user /run/lab/project/systemd/user/*; \
             loginctl enable-linger owner
             systemctl start user@$(id -u owner)",
        );

        let typed = |script: &str| {
            usual(
                "owner",
                &format!("export XDG_RUNTIME_DIR=/run/user/$UID\n{script}"),
            )
        };

        typed("CORVID_SSH_PASSPHRASE_FILE=/run/lab/passphrase corvid-admin init").ok();

        let page = read("/run/lab/project/docs/installing.md");
        let block = page
            .split("## As yourself")
            .nth(1)
            .unwrap()
            .split("```sh")
            .nth(1)
            .unwrap();
        typed(
            &block
                .split("```")
                .next()
                .unwrap()
                .replace("systemd-ask-password", "cat /run/lab/passphrase"),
        )
        .ok();

        assert_eq!(
            typed("systemctl --user is-active corvid-broker").ok(),
            "active\n"
        );
        typed("corvid-ssh --list").ok();
        assert_eq!(
            sh("grep -rlsD skip horse /run/user /home/owner || true"),
            ""
        );
    });
}

#[test]
fn the_packaged_broker_runs_under_systemd_and_comes_back_when_it_is_killed() {
    booted(Server::Debian13, &[], || {
        build("1");
        bare_server("ops");
        fs::write("/run/lab/passphrase", PASSPHRASE).unwrap();
        sh(
            "echo 'owner ALL=(ALL) NOPASSWD:SETENV: ALL' >/etc/sudoers.d/owner; \
             dpkg -i /tmp/1/corvid-ssh_*.deb",
        );

        let pin = fingerprint("/run/lab/host.pub");
        usual(
            "owner",
            &format!(
                "sudo CORVID_SSH_PASSPHRASE_FILE=/run/lab/passphrase corvid-admin init; \
                 sudo corvid-admin start
                 sudo corvid-admin host add web1 corvid@127.0.0.1 --agent default \
                 --host-key {pin}
                 sudo corvid-admin enrol web1 {VIA}"
            ),
        )
        .ok();
        assert_eq!(
            usual("owner", "corvid-ssh web1 systemctl is-active corvid-broker").ok(),
            "active\n"
        );

        kill("-x corvid-broker");
        eventually("it answers again", || {
            usual("owner", "corvid-ssh web1 true").status == 0
        });

        sh("apparmor_parser --skip-kernel-load --skip-cache /usr/share/corvid-ssh/apparmor");
    });
}
