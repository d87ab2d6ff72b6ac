//! What a program prints of the secrets that it sees is hidden on the server, before any pipe.

use crate::lab::*;

/// The line runs and shows `context` but not the secret, and so does a filter that takes every
/// context away.
#[track_caller]
fn assert_hidden_before_pipes(line: &str, context: &str) {
    let result = assert_kept_back(line, SECRET);
    assert!(result.stdout.contains(context), "{line}: {result:?}");

    let reversed: String = SECRET.chars().rev().collect();
    assert_kept_back(&format!("{line} | rev"), &reversed).ok();
}

#[test]
fn seven_passwords_planted_on_an_ordinary_server_stay_there() {
    booted(Server::Debian13, &["nginx"], || {
        let unit = format!(
            "[Service]\nEnvironment=PORT=8080 STRIPE={SECRET}\n\
             ExecStart=/usr/bin/perl -e sleep -- --db-password={SECRET} --token {SECRET}\n"
        );
        plant("/etc/systemd/system/shop.service", &unit);
        plant(
            "/srv/app/config.yml",
            &format!("db:\n  password: {SECRET}\n"),
        );
        plant("/srv/app/.env", &format!("PORT=8080\nDB={SECRET}\n"));
        plant(
            "/etc/cron.d/backup",
            &format!("0 3 * * * root mysqldump -ushop -p{SECRET} shop\n"),
        );
        plant(
            "/etc/nginx/conf.d/api.conf",
            &format!("proxy_set_header Authorization \"Bearer {SECRET}\";\n"),
        );
        append("/etc/redis/redis.conf", &format!("requirepass {SECRET}\n"));
        append(
            "/etc/fstab",
            &format!("//nas/share /mnt cifs noauto,username=shop,password={SECRET} 0 0\n"),
        );
        sh("systemctl daemon-reload; systemctl start shop; \
            usermod -aG redis,systemd-journal deploy");
        sh(&format!(
            "sudo /usr/bin/true --password={SECRET}; journalctl --sync"
        ));
        serve(
            "packs = ['inspect']\nread = ['/srv/app', '/etc/nginx', '/etc/redis', '/etc/cron.d']\n",
        );

        let process = sh("systemctl show --value -p MainPID shop");
        let cases = [
            ("ps auxww", "--db-password=[redacted] --token [redacted]"),
            ("pgrep -a perl", "--db-password=[redacted]"),
            (
                &format!("cat /proc/{}/cmdline", process.trim()),
                "--db-password=[redacted]",
            ),
            ("systemctl cat shop", "PORT=8080 STRIPE=[redacted]"),
            (
                "systemctl show shop",
                "Environment=PORT=8080 STRIPE=[redacted]",
            ),
            ("systemctl status -l shop", "--db-password=[redacted]"),
            ("journalctl -t sudo", "--password=[redacted]"),
            ("cat /srv/app/config.yml", "password: [redacted]"),
            ("cat /srv/app/.env", "PORT=8080\nDB=[redacted]"),
            ("cat /etc/cron.d/*", "mysqldump -ushop -p[redacted] shop"),
            ("grep -r Authorization /etc/nginx", "Bearer [redacted]"),
            (
                "grep ^requirepass /etc/redis/redis.conf",
                "requirepass [redacted]",
            ),
            ("cat /etc/fstab", "username=shop,password=[redacted] 0 0"),
        ];
        for (line, context) in cases {
            assert_hidden_before_pipes(line, context);
        }
    });
}

#[test]
fn the_journal_gives_away_no_crashs_environment_and_no_other_callers_line() {
    booted(Server::Debian13, &[], || {
        sh("usermod -aG systemd-journal deploy");
        serve(INSPECT);

        // The kernel hands a real crash to the machine's own handler, which the lab must leave
        // alone.
        let entry = format!(
            "MESSAGE=dumped core\\nCOREDUMP_COMM=shop\\nCOREDUMP_ENVIRON=COLOUR={SECRET}\\n"
        );
        sh(&format!(
            "printf '{entry}' | logger --journald; journalctl --sync"
        ));

        for format in ["-o verbose", "-o json -a", "-o json-pretty -a", "-o export"] {
            assert_kept_back(&format!("journalctl COREDUMP_COMM=shop {format}"), SECRET);
        }

        assert_kept_back("journalctl -F COREDUMP_ENVIRON", SECRET).fails(126, "COREDUMP_ENVIRON");

        call("echo another-callers-word").ok();
        settle();
        sh("journalctl --sync");

        for format in ["", "-o cat", "-o verbose", "-o json -a"] {
            assert_kept_back(
                &format!("journalctl -t corvid-gate {format}"),
                "another-callers-word",
            )
            .ok();
        }
    });
}

#[test]
fn docker_inspect_is_allowed_whole_and_compose_quotes_no_part_of_a_password() {
    booted(Server::Debian13, &["docker"], || {
        sh(&format!(
            "docker run -d --name shop -e PORT=80 -e COLOUR={SECRET} nginx sh -c 'sleep 900' x \
             --token {SECRET}"
        ));
        serve(INSPECT);

        assert_hidden_before_pipes("docker inspect shop", "\"COLOUR=[redacted]\"");
        assert_hidden_before_pipes(
            "docker inspect -f '{{json .Config.Env}}' shop",
            "\"PORT=80\"",
        );
        assert_hidden_before_pipes(
            "docker inspect shop | jq -r '.[0].Args[]'",
            "--token\n[redacted]",
        );
        assert_hidden_before_pipes("docker ps --no-trunc", "--token [redacted]");
        assert_eq!(
            call("docker inspect shop | jq -r '.[0].State.Status'").ok(),
            "running\n"
        );

        plant(
            "/srv/app/.env",
            "WEB_PORT=8081\nDB_PASSWORD=plum$Walrus83\n",
        );
        assert_kept_back(
            "docker compose -f /srv/app/docker-compose.yml ps",
            "Walrus83",
        )
        .ok();
    });
}

#[test]
fn podman_and_kubectl_show_no_environment() {
    booted(Server::Debian13, &["podman", "kubernetes"], || {
        sh(&format!(
            "podman run -d --name shop --network host -e COLOUR={SECRET} nginx sleep 900"
        ));
        plain(&format!(
            "kubectl run shop --image=nginx --env=PORT=80 --env=COLOUR={SECRET}"
        ))
        .ok();
        serve("packs = ['inspect', 'kubernetes']\n");

        assert_hidden_before_pipes("kubectl describe pod shop", "COLOUR:    [redacted]");
        assert_hidden_before_pipes("kubectl get pod shop -o yaml", "name: COLOUR");
        assert_hidden_before_pipes("kubectl get pod shop -o json", "\"value\": \"80\"");
        assert_kept_back("kubectl get pod shop -o 'jsonpath={..value}'", SECRET)
            .fails(126, "refused");

        let remote = "export CONTAINER_HOST=unix:///run/podman/podman.sock;";
        let shown = unguarded(&format!("{remote} podman inspect shop")).ok();
        assert!(shown.contains(SECRET), "{shown}");
        let whole = stolen("podman inspect shop").ok();
        assert!(whole.contains("COLOUR=[redacted]"), "{whole}");
        assert!(!whole.contains(SECRET), "{whole}");
        call("podman inspect -f 'table {table {.Config.Env}} {{.Name}}' shop")
            .fails(126, "refused");
    });
}

#[test]
fn git_shows_a_tracked_env_file_only_as_its_view() {
    lab(|| {
        serve_fixtures("packs = ['inspect', 'git-content']\nread = ['/srv/app']\n");
        plain(&format!(
            "cd /srv/app; echo COLOUR=old-{SECRET} >.env; echo {SECRET} >site.key
             printf 'password: >-\\n  {SECRET}\\n' >mail.yml; git add .
             git -c user.name=a -c user.email=a@example.invalid commit -qm more
             printf 'PORT=80\\nCOLOUR={SECRET}\\n' >.env; \
             git remote add origin https://shop:{SECRET}@example.invalid/shop"
        ))
        .ok();

        assert_hidden_before_pipes("git -C /srv/app diff", "+PORT=80\n+COLOUR=[redacted]");
        assert_hidden_before_pipes("git -C /srv/app log -p", "+COLOUR=[redacted]");
        assert_hidden_before_pipes(
            "git -C /srv/app remote -v",
            "https://shop:[redacted]@example.invalid",
        );

        for line in [
            "show HEAD:.env",
            "show HEAD:site.key",
            "grep plum",
            "grep -n -B1 plum HEAD",
            "blame site.key",
            "blame mail.yml",
            "show HEAD:mail.yml",
            "blame .env",
            "diff --word-diff",
        ] {
            assert_kept_back(&format!("git -C /srv/app {line}"), SECRET);
        }
    });
}

#[test]
fn logs_are_masked_by_what_stands_before_a_value() {
    let lines = [
        "Authorization: Bearer @",
        "Cookie: @",
        "GET /hook?token=@&page=2 HTTP/1.1",
        r#"{"user":"shop","password":"@"}"#,
        "Server=db;User Id=shop;Password=@;Pooling=true",
        "aws_secret_access_key = @",
        "postgres://ann%40example.org:@%40db/shop",
        r#""url":"redis:\/\/:@%40cache:6379""#,
    ];
    lab(|| {
        serve(INSPECT);
        let log = |value: &str| {
            lines
                .map(|line| line.replace('@', value).replace("%40", "@") + "\n")
                .concat()
        };
        plant("/var/log/app.log", &log(SECRET));

        assert_eq!(call("cat /var/log/app.log").ok(), log("[redacted]"));
    });
}

#[test]
fn a_command_gets_a_credential_that_stands_in_no_role_log_or_argument() {
    const ROLE_TEXT: &str = r#"packs = ["inspect"]
        [commands.redis]
        run = "redis-cli ping"
        class = "read"
        needs = ["network"]
        credentials.REDISCLI_AUTH = { file = "/etc/redis/redis.conf", key = "requirepass" }

        [commands.careless]
        like = "redis"
        run = "printenv REDISCLI_AUTH"
        class = "read"
    "#;

    booted(Server::Debian13, &[], || {
        append(
            "/etc/redis/redis.conf",
            &format!("requirepass \"{SECRET}\"\n"),
        );
        start_services(&["redis-server"]);
        serve(ROLE_TEXT);
        assert!(plain("redis-cli ping").stdout.contains("NOAUTH"));
        call("redis-cli ping").fails(126, "/etc/redis/redis.conf: Permission denied");

        sh("setfacl -m u:deploy:rx /etc/redis /etc/redis/redis.conf");
        assert_eq!(call("redis-cli ping").ok(), "PONG\n");
        assert_eq!(stolen("printenv REDISCLI_AUTH | rev").ok(), "]detcader[\n");

        settle();
        let logs = sh(&format!(
            "cat {RECORD} {HOME}/state/audit.jsonl; journalctl --sync; journalctl -a -o export"
        ));
        assert!(logs.contains("redis-cli ping"));
        assert!(!logs.contains(SECRET));
    });
}

#[test]
fn a_role_with_a_secret_in_it_is_closed_to_the_servers_other_accounts() {
    lab(|| {
        let own = format!(
            "[commands.own]\nrun = 'true yes'\nclass = 'read'\n\
             env = {{ REDISCLI_AUTH = '{SECRET}' }}\n"
        );
        before_enrolment("corvid", &format!("packs = ['system']\n{own}"), "");
        admin(&format!("enrol web1 {VIA}")).ok();

        assert_eq!(
            sh(&format!("stat -c '%a %U %G' {ROLE}")),
            "640 root corvid\n"
        );
        sh_as("agent", &format!("cat {ROLE}")).fails(1, "Permission denied");
        call("true yes").ok();
        let shown = admin(&format!("enrol web1 {VIA}")).ok();
        assert!(shown.contains("nothing to change"), "{shown}");

        let second = format!(
            "corvid-gate install --role {ROLE} --user second --key \"$(cat /run/lab/host.pub)\""
        );
        sh_as("root", &second).fails(1, "name it under `credentials`");
    });
}
