//! The real git and rsync, whose streams are raw.

use crate::lab::*;

const ROLE_TEXT: &str = "packs = ['inspect', 'git-fetch', 'git-push', 'rsync-pull', 'rsync-push']
read = ['/var/log', '/srv/app', '~/repos']\nwrite = ['/srv/app/releases']\n";
const GIT: &str = "git -c user.name=a -c user.email=a@example.invalid";

#[test]
fn git_clones_and_pushes_inside_the_roots() {
    lab(|| {
        serve_proxied(ROLE_TEXT, "--safety free");
        save_secret("s", "refs/heads/main");

        plain(
            "git clone -q --bare /srv/app /srv/app/releases/app.git; \
             git clone -q --bare /srv/app repos/own.git; git clone -q --bare /srv/app hidden.git",
        )
        .ok();
        sh("git clone -q plain:hidden.git /tmp/hidden");
        as_agent("mkdir bin; ln -s /usr/bin/corvid-ssh bin/ssh").ok();

        for (number, way) in [
            "",
            "export GIT_SSH_COMMAND=corvid-ssh;",
            "PATH=~/bin:$PATH;",
        ]
        .into_iter()
        .enumerate()
        {
            let run = |script: &str| as_agent(&format!("{way} {script}"));
            run("git clone -q ssh://deploy@web1:22/srv/app/releases/app work").ok();
            run("git clone -q web1:/srv/app/.git one; \
                 git clone -q --depth 1 ssh://web1/~/repos/own.git two")
            .ok();

            let pushed = run(&format!(
                "cd work; head -c 5M /dev/urandom >{number}; git add .; {GIT} commit -qm more; \
                 git push -q web1:/srv/app/releases/app.git main"
            ));
            assert_eq!(pushed.status, 0, "{pushed:?}");
            assert_eq!(pushed.stderr, "", "{pushed:?}");
            assert_eq!(
                plain("git -C /srv/app/releases/app.git rev-parse main").ok(),
                run("git -C work rev-parse main").ok()
            );
            run("git clone web1:hidden.git").fails(128, "outside the role's roots");
            run("git -C work push web1:/srv/app main:other")
                .fails(128, "outside the role's write roots");
            run("rm -rf work one two").ok();
        }

        // A hook is not passed over in silence.
        plain(
            "cd /srv/app/releases/app.git; \
             printf '#!/bin/sh\\ntouch /tmp/hooked\\n' >hooks/pre-receive; \
             chmod +x hooks/pre-receive",
        )
        .ok();

        sh("git -C /tmp/hidden push -q plain:/srv/app/releases/app.git main:plain; rm /tmp/hooked");
        as_agent(
            "git clone -q web1:/srv/app work; \
             git -C work push web1:/srv/app/releases/app.git main:hooked",
        )
        .fails(1, "withheld");
        assert!(!exists("/tmp/hooked"));
    });
}

#[test]
fn a_push_rewrites_or_deletes_a_branch_only_if_the_role_allows_that() {
    lab(|| {
        serve_proxied(ROLE_TEXT, "--safety free");

        plain(
            "git clone -q --bare /srv/app /srv/app/releases/app.git; \
             git -C /srv/app/releases/app.git branch side; \
             git -C /srv/app/releases/app.git tag v1",
        )
        .ok();
        as_agent(&format!(
            "git clone -q web1:/srv/app/releases/app.git work; cd work; \
             {GIT} commit -q --amend -m other"
        ))
        .ok();
        as_agent("cd work; git tag -f v1; git tag v2; git push -q origin v2").ok();

        let pushes = [
            "--force origin main",
            "origin :side",
            "--force origin v1",
            "origin :v2",
        ];
        let pushes = pushes.map(|words| format!("git -C work push {words}"));
        let references = || plain("git -C /srv/app/releases/app.git show-ref").ok();

        let before = references();
        as_agent(&pushes[0]).fails(1, "denying non-fast-forward");
        for push in &pushes[1..] {
            let refused = as_agent(push);
            assert_ne!(refused.status, 0, "{refused:?}");
            assert!(refused.stderr.contains("git-force-push"), "{refused:?}");
        }
        assert_eq!(references(), before);

        write_role(&ROLE_TEXT.replace("'git-push'", "'git-push', 'git-force-push'"));
        admin("apply --yes").ok();
        for push in pushes {
            as_agent(&push).ok();
        }
    });
}

#[test]
fn rsync_works_both_ways_inside_the_roots() {
    lab(|| {
        serve_proxied(ROLE_TEXT, "--safety free");
        sh(
            "echo KEY=1 >/srv/app/src/.env; rsync -a plain:/srv/app/src/ /tmp/src; \
             test -s /tmp/src/.env",
        );

        as_agent(
            "mkdir -p 'tree/a b'; head -c 5M /dev/urandom >'tree/a b/c'; ln -s 'a b' tree/link; \
             echo x >tree/run; chmod 4755 tree/run",
        )
        .ok();
        as_agent("git init -q repo; touch repo/plain repo/.env").ok();

        for way in ["", "-e corvid-ssh"] {
            let rsync = |words: &str| as_agent(&format!("rsync {way} {words}"));
            let quiet = |words: &str| {
                assert_eq!(
                    rsync(words),
                    Out {
                        status: 0,
                        stdout: "".into(),
                        stderr: "".into()
                    },
                    "{words}"
                )
            };

            // rsync exits with the broken stream's status or with ours, whichever it sees first.
            let refused = |words: &str, reason: &str| {
                let result = rsync(words);
                assert!([12, 126].contains(&result.status), "{result:#?}");
                assert!(result.stderr.contains(reason), "{result:#?}");
            };

            quiet("-az tree/ web1:/srv/app/releases/tree/");
            quiet("-a deploy@web1:/srv/app/releases/tree/ back/");
            quiet("-a 'web1:/var/log/nginx/*.log' 'web1:/srv/app/releases/tree/a b/c' logs/");
            sh(
                "cd /home/agent; diff -r tree back; cmp logs/error.log /var/log/nginx/error.log; \
                 cmp logs/c tree/a*/c",
            );
            assert_eq!(sh("stat -c %a /srv/app/releases/tree/run"), "755\n");

            let shown = rsync("-avP --delete logs/ web1:/srv/app/releases/tree/").ok();
            assert!(shown.contains("deleting run"), "{shown}");

            rsync(
                "-ai --stats --exclude '*.log' --link-dest /srv/app/releases/tree logs/ \
                 web1:/srv/app/releases/next/",
            )
            .ok();

            rsync("-a web1:/srv/app/src/ src/").fails(23, "deny pattern `.env`");
            assert!(exists("/home/agent/src/server.js"));
            assert!(!exists("/home/agent/src/.env"));
            rsync("-aL web1:/srv/app/links/ links/").fails(23, "leaves the roots");
            assert!(!exists("/home/agent/links/out"));

            refused("-a web1:/srv/private/ private/", "outside the role's roots");
            refused(
                "-a tree/ web1:/srv/app/src/",
                "outside the role's write roots",
            );
            refused("-as web1:/srv/private/ private/", "rsync without -s");
            rsync("-a repo/ web1:/srv/app/releases/tree/")
                .fails(23, "the deny pattern `.git` covers");
            assert_eq!(
                sh("cd /srv/app/releases/tree; ls -A | grep -v log"),
                "c\nplain\n"
            );

            plain("echo KEY=1 >/srv/app/releases/tree/.env; mkdir /tmp/none").ok();
            rsync("-rb --suffix=x --delete /tmp/none/ web1:/srv/app/releases/tree/")
                .fails(23, "the deny pattern `.env` covers");
            assert_eq!(
                sh("cd /srv/app/releases/tree; rmdir /tmp/none; ls -d .env*"),
                ".env\n"
            );

            quiet("-aHAXU --partial-dir=.p --link-dest=../next logs/ web1:/srv/app/releases/last/");
            assert_eq!(
                sh("stat -c %h /srv/app/releases/last/c; rm -r /srv/app/releases/last"),
                "3\n"
            );

            refused(
                "-a --fake-super --remote-option=--log-file=x tree/ web1:/srv/app/releases/x/",
                "refused: --log-file",
            );
            sh("rm -r /home/agent/{back,logs,src,links} /srv/app/releases/{tree,next}");
        }
    });
}

#[test]
fn a_raw_write_waits_for_the_operator_and_only_a_lone_raw_command_is_unmasked() {
    lab(|| {
        serve_proxied(ROLE_TEXT, "");

        as_agent("echo x >note; head -c 2M /dev/urandom >large").ok();
        let push = |words: &str| {
            command("agent", "/bin/sh")
                .args([
                    "-c",
                    &format!("cd; exec rsync {words} web1:/srv/app/releases/"),
                ])
                .start()
        };

        let waiting = push("note");
        let shown = approve_next();
        let details = shown["details"][0].as_str().unwrap();
        assert!(details.contains("live stream"), "{shown}");
        assert!(finish(waiting).stderr.contains("waiting for the operator"));
        assert!(exists("/srv/app/releases/note"));

        let late = finish(push("-e 'corvid-ssh --wait 1' large"));
        assert!([12, 255].contains(&late.status), "{late:#?}");
        assert!(late.stderr.contains("withdrawn"), "{late:#?}");
        eventually("nothing waits", || {
            admin("pending").ok() == "nothing is waiting\n"
        });

        configure("user = \"agent\"", "user = \"agent\"\nmax_upload = \"1MB\"");
        let waiting = push("large");
        approve_next();
        assert!(finish(waiting).stderr.contains("max_upload"));
        assert!(!exists("/srv/app/releases/large"));

        save_secret("s", "refs/heads/main");
        let stdout = call("git-upload-pack /srv/app").stdout;
        assert!(stdout.contains("refs/heads/main"), "{stdout}");

        let stdout = call("git-upload-pack /srv/app; true").stdout;
        assert!(!stdout.contains("refs/heads/main"), "{stdout}");

        let report = admin("policy check web").ok();
        assert!(
            report.contains(
                "git-fetch.upload-pack: its stream is raw, so what it sends is not masked"
            ),
            "{report}"
        );
        assert!(
            report.contains(
                "rsync-push.receive: its stream is raw, so the upload scan does not apply"
            ),
            "{report}"
        );
    });
}

#[test]
fn git_pushes_on_landlocks_first_abi_and_a_move_stays_inside_the_write_roots() {
    lab(|| {
        let own = "[commands.perl]\nrun = 'perl -e {script}'\nclass = 'write'\n";
        serve_proxied(&format!("{ROLE_TEXT}{own}"), "--safety free");
        force_abi(1);
        plain(
            "git clone -q --bare /srv/app /srv/app/releases/app.git; \
             ln -s /srv/app/src /srv/app/releases/out",
        )
        .ok();
        assert_eq!(call_json("uptime")["confinement"], "landlock-abi-1+seccomp");

        as_agent(&format!(
            "git clone -q web1:/srv/app/releases/app.git work; cd work; date >new; git add .; \
             {GIT} commit -qm more; git push -q"
        ))
        .ok();
        let pushed = plain("cd /srv/app/releases/app.git; git fsck 2>&1; git rev-parse main").ok();
        assert_eq!(pushed, as_agent("git -C work rev-parse main").ok());

        let moves = [
            ("releases/1/a", "src/a"),
            ("src/a", "releases/1/b"),
            ("releases/1/a", "releases/out/b"),
        ];
        for verb in ["rename", "link"] {
            for (from, to) in moves {
                let reset = || plain(&format!("cd /srv/app; rm -f {to}; touch {from}")).ok();
                let line = format!("perl -e 'chdir q(/srv/app); {verb} q({from}), q({to}) or die'");
                reset();
                plain(&line).ok();
                reset();
                assert_ne!(call(&line).status, 0, "{line}");
                assert!(!exists(&format!("/srv/app/{to}")), "{line}");
            }
        }
    });
}
