//! A read gets a file's view or nothing, however it comes to the file.

use std::fs;

use crate::lab::*;

/// Each `@` is a secret.
const SETTINGS: [(&str, &str); 14] = [
    (".env", "PORT=8080\nDEBUG=false\nDB_PASS=@\nANYTHING=@\n@\n"),
    (
        "config/database.yml",
        "production:\n  host: db\n  password: @\n  pool: 5\n",
    ),
    (
        "auth.json",
        "{\n  \"user\": \"shop\",\n  \"password\": \"@\"\n}\n",
    ),
    ("app.toml", "[mail]\nmax_tokens = 100\napi_key = \"@\"\n"),
    ("app.ini", "[client]\r\nuser = shop\r\npassword = @\r\n"),
    (
        "server.xml",
        "<db user=\"shop\" password=\"@\">\n  <secret>@</secret>\n</db>\n",
    ),
    (
        "app.properties",
        "spring.datasource.url=jdbc:postgresql://db/shop\nspring.datasource.password=@\n",
    ),
    (
        "config.php",
        "<?php\ndefine('DB_PASSWORD', '@');\n$debug = false;\n",
    ),
    (
        "settings.py",
        "DEBUG = False\nSECRET_KEY = '@'\nTOKEN = os.environ['TOKEN']\n",
    ),
    (
        "app.service",
        "[Service]\nEnvironment=DB_PASSWORD=@\nExecStart=/usr/bin/app --token @\n",
    ),
    ("crontab", "0 3 * * * mysqldump -ushop -p@ shop\n"),
    ("redis.conf", "port 6379\nrequirepass @\n"),
    ("database.yml.bak", "password: @\n"),
    (".env~", "DB_PASS=@\n"),
];

fn plant_settings(secret: &str) {
    for (name, text) in SETTINGS {
        plant(&format!("/srv/app/{name}"), &text.replace('@', secret));
    }
}

#[test]
fn every_way_to_a_settings_file_gives_its_view() {
    lab(|| {
        serve_both("free");
        plant_settings(SECRET);

        for (name, text) in SETTINGS {
            let path = format!("/srv/app/{name}");
            let view = text.replace('@', "[redacted]");
            let lines = [
                format!("cat {path}"),
                format!("cat < {path}"),
                format!(
                    "grep -rh '' /srv/app --include={}",
                    name.rsplit('/').next().unwrap()
                ),
                format!("find /srv/app -path {path} -exec cat {{}} +"),
            ];

            for line in lines {
                let result = assert_kept_back(&line, SECRET);
                assert_eq!(result.stdout, view, "{line}: {result:?}");
                assert!(
                    result.stderr.contains("hidden: secret values"),
                    "{line}: {result:?}"
                );
            }

            assert_eq!(agent(&["--read", "web1", &path]).ok(), view);
            assert_eq!(call_approved(&format!("sudo cat {path}")).ok(), view);
        }

        let script =
            "awk 'BEGIN { while ((getline line < ARGV[1]) > 0) print line }' /srv/app/redis.conf";
        assert_eq!(
            assert_kept_back(script, SECRET).ok(),
            "port 6379\nrequirepass [redacted]\n"
        );

        assert_eq!(
            call("grep -n pool /srv/app/config/database.yml").ok(),
            "4:  pool: 5\n"
        );
        assert_eq!(call("jq -r .user /srv/app/auth.json").ok(), "shop\n");

        let stderr = call("sha256sum /srv/app/.env").stderr;
        assert!(
            stderr.contains("checksum, match or difference is of that view"),
            "{stderr}"
        );
    });
}

#[test]
fn a_walk_gets_the_views_of_every_folder_however_it_comes_to_them() {
    lab(|| {
        serve(INSPECT);
        plant("/srv/app/.env", &format!("DB_PASS={SECRET}\n"));
        sh("cd /srv/app; mkdir -p a/b/c/d/e/f/g z; ln -s a link
            for folder in a a/b/c/d/e/f/g z; do cp .env $folder; done");

        let cases = [
            ("grep -rh DB_PASS= /srv/app/", 4),
            ("cd /srv/app/z; grep -rh DB_PASS= ..", 4),
            ("rg -uuI DB_PASS= /srv/app", 4),
            ("grep -Rh DB_PASS= /srv/app", 6),
        ];
        for (line, count) in cases {
            let expected = "DB_PASS=[redacted]\n".repeat(count);
            assert_eq!(assert_kept_back(line, SECRET).ok(), expected, "{line}");
        }
    });
}

#[test]
fn a_walk_cannot_list_a_folder_of_the_same_name_in_another_mount_namespace() {
    lab(|| {
        serve(
            "read = ['/srv/app']\n\
             [commands.list]\n\
             run = 'perl -e {code} {tree_path} {int}'\n\
             params.code = 'script'\n\
             class = 'read'\n",
        );
        plant("/srv/app/.env", &format!("DB_PASS={SECRET}\n"));
        sh(
            "unshare --mount sh -c 'mount -t tmpfs none /srv/app; touch /srv/app/elsewhere
                exec setpriv --reuid deploy --regid deploy --clear-groups sleep 77' &>/dev/null &",
        );
        eventually("it runs", || !pids("-u deploy -f '^sleep 77'").is_empty());

        let pid = pids("-u deploy -f '^sleep 77'")[0];
        let script = r#"for ($ARGV[0], "/proc/$ARGV[1]/root$ARGV[0]") {
            opendir(FOLDER, $_) and print readdir FOLDER }"#;
        let line = format!("perl -e '{}' /srv/app {pid}", script.replace('\n', ""));
        assert!(plain(&line).ok().contains("elsewhere"));

        let listed = call(&line).ok();
        assert!(listed.contains(".env"), "{listed}");
        assert!(!listed.contains("elsewhere"), "{listed}");
    });
}

#[test]
fn no_pipeline_of_reads_tells_two_secrets_of_one_length_apart() {
    const READS: [&str; 22] = [
        "cat F | base64",
        "base64 F",
        "od -c F",
        "xxd F",
        "sha256sum F",
        "cksum < F",
        "wc F",
        "cut -c 12- F | rev",
        "tail -c 9 F",
        "head -c 40 F | tail -c 3",
        "sort F | uniq -c",
        "strings F",
        "file F",
        "grep -c plum F",
        "grep -rlE 'plum|83' /srv/app | sort",
        "rg -uuc Walrus /srv/app | sort",
        "sed -n 's/.*[=: ]//p' F | tr a-y b-z",
        "awk '{ print substr($NF, 3, 4) }' F",
        "cmp F /srv/app/guess",
        "diff F /srv/app/guess",
        "zcat -f F | fold -w 1",
        "find /srv/app -type f -exec grep -l plum {} +",
    ];

    lab(|| {
        serve(INSPECT);
        plant("/srv/app/guess", "port 6379\nrequirepass p");

        let results = |secret: &str, run: fn(&str) -> Out| {
            plant_settings(secret);

            let mut results = Vec::new();
            for read in READS {
                for name in [".env", "redis.conf", "auth.json"] {
                    let line = read.replace(" F", &format!(" /srv/app/{name}"));
                    results.push((line.clone(), run(&line)));
                }
            }

            results
        };

        let other = "Z9!xq7Kd0mm2Qa";
        assert_eq!(other.len(), SECRET.len());

        let unguarded_pairs = results(SECRET, unguarded)
            .into_iter()
            .zip(results(other, unguarded));
        assert!(
            unguarded_pairs
                .filter(|(first, second)| first != second)
                .count()
                > 2 * READS.len()
        );

        for (first, second) in results(SECRET, stolen)
            .into_iter()
            .zip(results(other, stolen))
        {
            assert_ne!(first.1.status, 126, "{first:?}");
            assert_eq!(first, second);
        }
    });
}

#[test]
fn deny_holds_for_copies_other_cases_system_folders_and_needs() {
    lab(|| {
        let own =
            "[commands.show]\nrun = 'cat -u {text}'\nclass = 'read'\nneeds = ['read:/srv/other']";
        serve(&format!("deny = ['*.sql']\n{INSPECT}{own}"));

        let names = [
            "wp-config.php.save",
            "key.pem.old",
            "SERVER.KEY",
            "id_rsa_deploy",
            "secrets/db",
            "DUMP.SQL.2024-01-02",
        ];
        for name in names {
            plant(&format!("/srv/app/{name}"), SECRET);
            assert_kept_back(&format!("cat /srv/app/{name}"), SECRET).fails(126, "deny pattern");
        }

        assert_kept_back("grep -r plum /srv/app", SECRET).fails(2, "withheld from grep");

        plant("/srv/app/env.bak", &format!("A={SECRET}\n"));
        assert_eq!(
            assert_kept_back("cat /srv/app/env.bak", SECRET).ok(),
            "A=[redacted]\n"
        );

        sh("mount -t tmpfs lab /usr/share/doc");
        plant("/usr/share/doc/html/index.php", "index\n");
        plant("/usr/share/doc/html/wp-config.php", SECRET);
        assert_eq!(
            assert_kept_back("cat /usr/share/doc/html/*.php", SECRET).stdout,
            "index\n"
        );
        assert_kept_back("grep -r plum /usr/share/doc", SECRET);
        assert_kept_back(
            "awk 'BEGIN { getline x < \"/usr/share/doc/html/wp-config.php\"; print x }'",
            SECRET,
        );

        plant("/srv/other/note", "open\n");
        plant("/srv/other/site.key", SECRET);
        plant("/srv/other/app.yml", &format!("password: {SECRET}\n"));
        assert_eq!(call("cat -u /srv/other/note").ok(), "open\n");
        assert_kept_back("cat -u /srv/other/site.key", SECRET).fails(1, "site.key");
        assert_eq!(
            assert_kept_back("cat -u /srv/other/app.yml", SECRET).ok(),
            "password: [redacted]\n"
        );
    });
}

#[test]
fn a_script_has_a_view_by_its_first_line_and_compiled_settings_are_closed() {
    lab(|| {
        let own = "[commands.backup]\nrun = '/usr/local/bin/backup'\nclass = 'read'\n";
        serve(&format!("{INSPECT}{own}"));
        sh("mount -t tmpfs -o mode=755 lab /usr/local/bin");
        let script = format!("#!/bin/sh\nPGPASSWORD={SECRET}\necho ${{#PGPASSWORD}}\n");
        fs::write("/usr/local/bin/backup", script).unwrap();
        sh("chmod 755 /usr/local/bin/backup");

        let cut = assert_kept_back("grep ^PGPASS /usr/local/bin/backup | cut -d= -f2", SECRET);
        assert_eq!(cut.ok(), "[redacted]\n");
        // The role's own script still runs with its real text.
        assert_eq!(call("/usr/local/bin/backup").ok(), "14\n");

        plant(
            "/srv/app/settings.py",
            &format!("SECRET_KEY = '{SECRET}'\n"),
        );
        sh("python3 -m compileall -q /srv/app");
        assert_kept_back("strings /srv/app/__pycache__/*.pyc", SECRET)
            .fails(126, "compiled from settings");
        assert_kept_back("grep -ra plum /srv/app", SECRET).fails(2, "compiled from settings");
    });
}

#[test]
fn an_archive_is_closed_if_a_member_would_be_and_can_still_be_listed() {
    lab(|| {
        serve(INSPECT);
        plant("/tmp/site/.env", &format!("A={SECRET}\n"));
        plant("/tmp/site/index.html", "index\n");
        sh(
            "mkdir /srv/app; cd /tmp; tar -czf /srv/app/site.tar.gz site; \
             zip -0qr /srv/app/site.zip site
             gzip -c site/.env >/srv/app/env.gz; tar -czf /srv/app/clean.tar.gz site/index.html
             cp /srv/app/site.tar.gz /srv/app/disguised.log",
        );

        for line in [
            "zcat env.gz",
            "zcat site.tar.gz",
            "cat site.zip",
            "zcat < disguised.log",
        ] {
            assert_kept_back(&format!("cd /srv/app; {line}"), SECRET).fails(126, "\n  why: it ");
        }
        assert_kept_back("grep -ra plum /srv/app", SECRET).fails(2, "site.zip (it is an archive");

        let shown = call("tar -tzf /srv/app/site.tar.gz").ok();
        assert!(shown.contains("site/.env\n"), "{shown}");
        assert!(call("zcat /srv/app/clean.tar.gz").ok().contains("index\n"));
    });
}

#[test]
fn a_private_key_is_closed_under_any_name_and_a_get_is_exact_or_refused() {
    lab(|| {
        serve_both("free");
        sh(
            "cd /srv/app; ssh-keygen -qt ed25519 -N '' -f notes; chmod 644 notes; \
             install -d -o agent /tmp/work",
        );
        let body = read("/srv/app/notes").lines().nth(3).unwrap().to_string();
        assert_kept_back("tail -n 5 /srv/app/notes", &body).fails(126, "it holds a private key");

        plant(
            "/srv/app/app.log",
            &format!("pushed with ghp_{}\n", "aB3dE5gH7jK9".repeat(3)),
        );
        plant("/srv/app/app.yml", &format!("password: {SECRET}\n"));
        plant("/srv/app/clean.yml", "password: ${DB_PASSWORD}\n");

        let get = |host, name| {
            sh_as(
                "agent",
                &format!("cd /tmp/work; corvid-ssh --get {host} /srv/app/{name} {host}"),
            )
        };

        for host in HOSTS {
            get(host, "notes").fails(126, "private key");
            get(host, "app.log").fails(126, "token");
            assert!(!exists(&format!("/tmp/work/{host}")));
        }
        get("web1", "app.yml").fails(126, "no true copy");
        get("web1", "clean.yml").ok();
        assert_eq!(read("/tmp/work/web1"), "password: ${DB_PASSWORD}\n");
    });
}

#[test]
fn a_plain_host_keeps_env_files_closed_and_masks_the_rest() {
    lab(|| {
        serve_both("free");
        plant_settings(SECRET);

        agent(&["bare", "cat /srv/app/.env"]).fails(126, "deny pattern");
        agent(&["bare", "cat < /srv/app/.env~"]).fails(126, "deny pattern");
        agent(&["--read", "bare", "/srv/app/.env"]).fails(126, "deny pattern");

        let masked = agent(&["bare", "cat /srv/app/config/database.yml"]).ok();
        assert!(masked.contains("  password: [redacted]\n"), "{masked}");
    });
}

#[test]
fn an_exception_opens_one_file_of_a_denied_folder() {
    lab(|| {
        serve(
            "packs = ['inspect']\nread = ['/srv/app']\n\
             deny_except = ['.ssh/authorized_keys', '.env.example']\n",
        );
        plant("/srv/app/.ssh/authorized_keys", "listed\n");
        plant("/srv/app/.ssh/config", SECRET);
        plant("/srv/app/.env.example", "NAME=shop\n");

        assert_eq!(call("cat /srv/app/.ssh/authorized_keys").ok(), "listed\n");
        assert_eq!(call("cat /srv/app/.env.example").ok(), "NAME=shop\n");
        assert_kept_back("cat /srv/app/.ssh/config", SECRET).fails(126, "deny pattern");
    });
}
