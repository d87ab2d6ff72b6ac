//! File operations. Each test runs on a host with a gate, and again on a plain one.

use std::{fs, thread};

use crate::lab::*;

const ROLE_TEXT: &str = "packs = ['inspect']\nread = ['/srv/app']\nwrite = ['/srv/data']\n";
const SAVED_SECRET: &str = "a saved secret value";

fn on_both(options: &str, body: impl Fn(&str)) {
    lab(|| {
        serve_with(ROLE_TEXT, options);
        add_host("bare", &format!("--plain {options}"));
        save_secret("s", SAVED_SECRET);

        for host in ["web1", "bare"] {
            sh("rm -rf /srv/{app,data,private} /home/agent/work; \
                install -d -o deploy /srv/{app,data,private}
                install -d -o agent /home/agent/work; echo private >/srv/private/file; \
                ln -s /srv/private /srv/data/out");
            eprintln!("on {host}");
            body(host);
        }
    });
}

/// Runs a script as the agent in its working folder, where `c` is corvid-ssh and `$H` is the host.
fn work(host: &str, script: &str) -> Out {
    sh_as(
        "agent",
        &format!("cd ~/work; H={host}; c() {{ corvid-ssh \"$@\"; }}\n{script}"),
    )
}

fn waiting_details() -> (String, String) {
    let pending = admin("pending --json").json();
    let lines = pending[0]["details"]
        .as_array()
        .unwrap()
        .iter()
        .map(|line| line.as_str().unwrap());
    (
        pending[0]["id"].as_str().unwrap().into(),
        lines.collect::<Vec<_>>().join("\n"),
    )
}

#[test]
fn files_are_listed_and_read_under_the_roots() {
    on_both("", |host| {
        sh(&format!(
            "cd /srv/app; seq 100000 >numbers; echo 'password={SAVED_SECRET}' >config; \
             touch .env; mkdir d; ln -s /srv/private/file link; mkfifo pipe"
        ));

        let listed = json_lines(&work(host, "c --ls $H /srv/app").ok());
        let shown: Vec<_> = listed
            .iter()
            .map(|entry| {
                format!(
                    "{} {}",
                    entry["name"].as_str().unwrap(),
                    entry["kind"].as_str().unwrap()
                )
            })
            .collect();
        assert_eq!(
            shown,
            [
                ".env file",
                "config file",
                "d folder",
                "link link",
                "numbers file",
                "pipe other"
            ]
        );

        let stat = work(host, "c --stat $H /srv/app/numbers").json();
        assert_eq!(stat["size"], 588_895, "{stat}");
        assert_eq!(stat["mode"], "644", "{stat}");
        assert_eq!(
            work(
                host,
                "c --read $H /srv/app/numbers --lines 99999-; \
                 c --read --bytes 2-5 $H /srv/app/numbers"
            )
            .ok(),
            "99999\n100000\n2\n3\n"
        );

        let stdout = work(host, "c --read $H /srv/app/config")
            .fails(0, "[redacted]")
            .stdout;
        assert_eq!(stdout, "password=[redacted]\n");

        sh("openssl genrsa 2048 >/srv/app/notes");
        for range in ["--lines 3-4", "--bytes 200-300"] {
            let part = work(host, &format!("c --read $H /srv/app/notes {range}"));
            if host == "bare" {
                assert_eq!(part.fails(0, "masked").stdout.trim(), "[redacted]");
            } else {
                part.fails(126, "it holds a private key");
            }
        }

        work(host, "c --read $H /srv/app/absent").fails(1, "No such file");
        work(host, "c --read $H /srv/app/pipe").fails(126, "named pipe");

        for (words, reason) in [
            ("--read $H /srv/app/link", "outside"),
            ("--ls $H /srv/data/out", ""),
            ("--stat $H /srv/private/file", "outside"),
            ("--read $H /srv/app/.pgpass", "deny"),
        ] {
            let out = work(host, &format!("c {words}"));
            assert_ne!(out.status, 0, "{words}: {out:?}");
            assert!(out.stdout.is_empty(), "{words}: {out:?}");
            assert!(out.stderr.contains(reason), "{words}: {out:?}");
        }

        agent(&[host, "corvid-file get /srv/app/config"]).fails(126, "it is not a command");
    });
}

#[test]
fn a_put_is_verified_keeps_the_mode_and_comes_back_the_same_under_any_name() {
    on_both("--safety free", |host| {
        work(
            host,
            "head -c 9000000 /dev/urandom >big; touch empty; mkdir back",
        )
        .ok();

        for name in [
            "plain",
            "a b 'c' \"d\" $(e) *",
            "line\nbreak\\",
            "Größe 连接",
            "-dash",
            "mode=777",
        ] {
            let remote = corvid::core::line::quote(&format!("/srv/data/{name}")).into_owned();
            let receipt = work(host, &format!("c --put $H big {remote}"))
                .fails(0, "sha256sum")
                .stdout;
            assert_eq!(receipt, sh(&format!("sha256sum {remote}")));

            work(
                host,
                &format!("c --get $H {remote} back; cmp big back/*; rm back/*"),
            )
            .ok();
        }

        sh("chmod 751 /srv/data/plain");
        work(host, "c --put $H empty /srv/data/plain").fails(126, "--overwrite");
        work(
            host,
            "c --put $H empty /srv/data/plain --overwrite; \
             c --put $H empty /srv/data/new --mode 600; c --get $H /srv/data/new back",
        )
        .ok();
        assert_eq!(
            sh("stat -c '%a %s %U' /srv/data/{plain,new,-dash} /home/agent/work/back/new"),
            "751 0 deploy\n600 0 deploy\n644 9000000 deploy\n644 0 agent\n"
        );
        assert_eq!(sh("ls -A /srv/data | grep -c '^[.]' || true"), "0\n");
    });
}

#[test]
fn an_archive_is_unpacked_by_a_confined_child_whose_death_refuses_the_put() {
    lab(|| {
        serve_with(ROLE_TEXT, "--safety free");
        sh("install -d -o deploy /srv/data; install -d -o agent /home/agent/work");
        work("web1", "head -c 200M /dev/zero | gzip -1 >large").ok();
        work("web1", "c --put $H large /srv/data/first").ok();

        let child = "-f 'exe --unpac[k]'";
        let put = thread::spawn(|| work("web1", "c --put $H large /srv/data/second"));
        eventually("a child is confined", || {
            let is_confined = |pid| read(&format!("/proc/{pid}/status")).contains("Seccomp:\t2");
            pids(child).into_iter().any(is_confined)
        });

        let pid = pids(child)[0];
        let open = sh(&format!(
            "readlink /proc/{pid}/fd/* | sed 's/:.*//' | sort -u"
        ));
        assert_eq!(open, "/dev/null\nsocket\n");
        assert_eq!(read(&format!("/proc/{pid}/environ")), "");

        kill(child);
        put.join().unwrap().fails(126, "could not be searched");
        assert!(!exists("/srv/data/second"));
        call("uname").ok();
    });
}

#[test]
fn a_put_is_refused_before_anyone_is_asked() {
    on_both("", |host| {
        let make = format!(
            "echo fine >ok; echo fine >~/elsewhere; ln -s ../elsewhere link; \
             mkdir .ssh .claude folder; cp ok .ssh/config; cp ok .claude/settings.json
             cp ok id_ed25519; cp ok .env; mkfifo pipe; truncate -s 50000001 huge; \
             echo '{SAVED_SECRET}' >leak; base64 leak >encoded
             openssl genpkey -algorithm ed25519 >notes; echo ghp_$(printf %036d) >token; \
             seq 500000 | cat - leak >long
             gzip -k long; xz -k long; zip -q long.zip long; tar czf nested.tgz long.zip; \
             touch '{SAVED_SECRET}'; tar cJf name.txz '{SAVED_SECRET}'; tar czf env.tgz .env
             head -c 1100M /dev/zero | gzip -1 >bomb; zip -q -P x locked.zip ok; \
             echo db://user:password@host >README; tar czf fine.tgz ok folder README
             truncate -s %10240 fine.tgz; cat fine.tgz long.gz >second.gz; \
             cat fine.tgz ok >trailing.gz
             echo '#!/bin/sh' | cat - long.zip >app.jar; d=$(printf %0110d); mkdir $d; \
             cp ok $d/id_rsa; tar cf gnu.tar $d; tar cf pax.tar -H pax $d
             python3 -W ignore -c \"import zipfile as z; \
             a = z.ZipFile('twice.zip', 'w', z.ZIP_DEFLATED); a.write('long', 'c'); \
             a.write('ok', 'c'); a.close()\""
        );
        work(host, &make).ok();

        sh("cd /srv/data; touch exists; mkdir folder");
        let sources = [
            ("link ../elsewhere", "outside the profile's local folders"),
            (
                ".ssh/config .claude/settings.json id_ed25519 .env",
                "a name for keys",
            ),
            ("folder pipe", "not one plain file"),
            ("huge", "the limit is 50000000"),
            (
                "leak encoded notes token long long.gz second.gz long.xz long.zip nested.tgz \
                 name.txz app.jar",
                "holds a saved secret",
            ),
            ("env.tgz gnu.tar pax.tar", "named like a key"),
            (
                "bomb locked.zip twice.zip trailing.gz",
                "could not be searched",
            ),
        ];
        for (names, reason) in sources {
            for name in names.split(' ') {
                work(host, &format!("c --put $H {name} /srv/data/new")).fails(126, reason);
            }
        }

        let destinations = [
            ("/srv/data/exists", "it exists"),
            ("/srv/data/folder --overwrite", "a folder"),
            ("/srv/data/new --mode 4755", "plain permission bits"),
            ("/srv/app/new", "outside the role's write roots"),
            ("/srv/data/out/new", "outside the role's write roots"),
            ("/srv/data/.git/config", "deny pattern"),
            ("/srv/data/absent/new", "its folder is not there"),
        ];
        for (words, reason) in destinations {
            work(host, &format!("c --put $H ok {words}")).fails(126, reason);
        }

        assert_eq!(admin("pending --json").ok(), "[]\n");

        let hash = work(host, "sha256sum fine.tgz | cut -c-64; cp fine.tgz copy").ok();
        work(host, "c --put $H fine.tgz /srv/data/new").fails(75, "waiting");
        work(host, "echo changed >fine.tgz").ok();
        let (id, details) = waiting_details();
        assert!(details.contains("work/fine.tgz"), "{details}");
        assert!(details.contains(hash.trim()), "{details}");
        assert!(details.contains(" bytes"), "{details}");
        assert!(details.contains("to /srv/data/new"), "{details}");

        admin(&format!("approve {id}")).ok();
        work(host, &format!("c --result {id}; cmp copy /srv/data/new")).ok();
    });
}

#[test]
fn a_get_writes_only_whole_exact_files_inside_the_local_folders() {
    on_both("", |host| {
        sh(&format!(
            "cd /srv/app; echo text >ok; seq 900000 >leak; echo '{SAVED_SECRET}' >>leak; \
             truncate -s 65M large"
        ));

        work(
            host,
            "echo mine >kept; ln -s ../outside link; touch ../outside; mkdir .ssh",
        )
        .ok();

        let cases = [
            ("leak kept --overwrite", "holds a saved secret"),
            ("ok kept", "it exists"),
            ("ok ../new", "local folders"),
            ("ok link --overwrite", "local folders"),
            ("ok .ssh/authorized_keys", "a name for keys"),
            ("large new", "max_output"),
        ];
        for (words, reason) in cases {
            work(host, &format!("c --get $H /srv/app/{words}")).fails(126, reason);
        }

        work(host, "c --get $H /srv/app/absent new").fails(1, "No such file");
        assert_eq!(
            work(host, "cat kept ../outside; ls -A").ok(),
            "mine\n.ssh\nkept\nlink\n"
        );

        work(
            host,
            "c --get $H /srv/app/ok kept --overwrite; cmp kept /srv/app/ok",
        )
        .ok();
    });
}

#[test]
fn an_edit_shows_its_difference_and_never_touches_a_file_that_has_changed() {
    on_both("", |host| {
        let original = format!("port = 80\r\npassword = {SAVED_SECRET}\r\n-x\r\n-x\r\n");
        sh("install -m 640 -o deploy -g deploy /dev/null /srv/data/config");
        fs::write("/srv/data/config", &original).unwrap();
        work(host, "c --edit $H /srv/data/config -x -y").fails(126, "2 times, not 1");
        work(host, "c --edit $H /srv/data/absent a b").fails(126, "No such file");
        work(
            host,
            "c --read $H /srv/data/config | sed s/password/colour/ | c --edit $H /srv/data/config",
        )
        .fails(126, "holds [redacted]");
        work(host, "c --edit $H /srv/data/config 80 '[redacted]'").fails(126, "holds [redacted]");
        work(
            host,
            &format!("echo '{SAVED_SECRET}' | c --write $H /srv/data/new"),
        )
        .fails(126, "holds a saved secret");
        work(host, "echo x | c --write $H /srv/data/config").fails(126, "it exists");

        let decide = |script: &str, meanwhile: &str| {
            work(host, script).fails(75, "waiting");
            let (id, details) = waiting_details();
            sh(meanwhile);
            admin(&format!("approve {id}")).ok();
            (agent(&["--result", &id]), details)
        };

        let (result, details) = decide(
            "c --edit $H /srv/data/config $'80\\npass' $'81\\npass'",
            "true",
        );
        assert_eq!(result.status, 0, "{details}");
        assert!(details.contains("-port = 80⟨CR⟩\n+port = 81"), "{details}");
        assert!(!details.contains(SAVED_SECRET), "{details}");
        assert_eq!(read("/srv/data/config"), original.replace("80", "81"));
        assert_eq!(sh("stat -c %a /srv/data/config"), "640\n");
        decide(
            "c --edit $H /srv/data/config -x -y --count 2",
            "echo theirs >/srv/data/config",
        )
        .0
        .fails(126, "has changed");
        assert_eq!(read("/srv/data/config"), "theirs\n");
        assert!(
            decide("echo whole | c --edit $H /srv/data/config", "true")
                .1
                .contains("-theirs\n+whole")
        );

        decide("echo fresh | c --write $H /srv/data/new", "true")
            .0
            .ok();
        sh("printf 'a\\nb\\r\\n' >/srv/data/new");
        decide("c --edit $H /srv/data/new a $'x\\ny'", "true")
            .0
            .ok();
        assert_eq!(
            sh("cd /srv/data; cat config new; ls -A"),
            "whole\nx\ny\nb\r\nconfig\nnew\nout\n"
        );
    });
}

#[test]
fn an_interrupted_put_leaves_the_old_file_whole_and_no_litter() {
    on_both("--safety free", |host| {
        sh("echo old >/srv/data/file; chown deploy /srv/data/file");

        work(host, "head -c 49000000 /dev/zero >big; echo small >small").ok();
        let is_writing =
            || sh("find /proc/[0-9]*/fd -lname '/srv/data/*' 2>/dev/null || true").contains("fd");

        let putting = command("agent", "/bin/bash")
            .args([
                "-c",
                &format!("cd ~/work; corvid-ssh --put {host} big /srv/data/file --overwrite"),
            ])
            .start();
        eventually("it is being written", is_writing);
        kill("-u deploy");
        finish(putting).fails(255, "");
        assert_eq!(read("/srv/data/file"), "old\n");

        // Without a gate nothing on the server can tidy, so a later put into that folder does.
        assert_eq!(
            sh("find /srv/data -name '.*' -exec touch -d '1 hour ago' {} + -printf x"),
            if host == "bare" { "x" } else { "" }
        );

        work(host, "c --put $H small /srv/data/file --overwrite").ok();
        assert_eq!(sh("ls -A /srv/data"), "file\nout\n");
    });
}

#[test]
fn a_transfer_shows_progress_at_a_terminal_and_local_limits_can_be_set() {
    lab(|| {
        sh(
            "install -d -o deploy /srv/data; install -d -o agent /home/agent/work /srv/outbox; \
             truncate -s 60M /srv/outbox/big",
        );
        serve_with(ROLE_TEXT, "--safety free");
        configure(
            "[agents.bot]",
            "[agents.bot]\nlocal_folders = ['/srv/outbox']\nmax_upload = '100MiB'",
        );

        let shown = work(
            "web1",
            "TERM=xterm script -qec 'stty cols 80 rows 9; \
             corvid-ssh --put web1 /srv/outbox/big /srv/data/big' /dev/null",
        )
        .ok();
        assert!(shown.contains("/60.00 MiB"), "{shown}");
        work("web1", "touch here; c --put $H here /srv/data/here")
            .fails(126, "a file under /srv/outbox");
    });
}

#[test]
fn a_replacement_that_cannot_work_is_refused_before_anyone_is_asked() {
    lab(|| {
        sh(
            "mkdir -m 755 /srv/conf /srv/conf/closed; chown deploy /srv/conf; \
             echo 'a = 1' | tee /srv/conf/{app,closed/app}
             chown owner:deploy /srv/conf/app; chmod 660 /srv/conf/app",
        );
        serve("write = ['/srv/conf']");

        let edit = |name: &str| agent(&["--edit", "web1", &format!("/srv/conf/{name}"), "1", "2"]);
        edit("closed/app").fails(126, "must be able to write the folder /srv/conf/closed");

        sh("chmod 640 /srv/conf/app");
        edit("app").fails(126, "could not keep its owner");

        sh("chmod 660 /srv/conf/app");
        edit("app").fails(75, "waiting for approval");
    });
}
