//! What runs is what the operator saw, and a grant is no wider than its call.

use serde_json::Value;

use crate::lab::*;

/// Sends a request that must wait. Gives its id, and what the operator is shown beside it.
#[track_caller]
fn ask(arguments: &[&str]) -> (String, String) {
    let answer = agent(&[&["--json"], arguments].concat()).json();
    assert_eq!(answer["outcome"], "waiting", "{answer}");

    let waiting = admin("pending --json").json();
    let call = waiting
        .as_array()
        .unwrap()
        .iter()
        .find(|call| call["id"] == answer["id"])
        .unwrap();
    let details: Vec<_> = call["details"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(Value::as_str)
        .collect();
    (answer["id"].as_str().unwrap().into(), details.join("\n"))
}

fn approve(id: &str, options: &str) -> Out {
    admin(&format!("approve {id} {options}")).ok();
    agent(&["--result", id, "--wait", "30"])
}

#[track_caller]
fn assert_asks(arguments: &[&str]) {
    admin(&format!("deny {}", ask(arguments).0)).ok();
}

#[test]
fn paths_are_resolved_shown_and_held_to_before_anyone_is_asked() {
    lab(|| {
        serve_both("approve-writes");

        for host in HOSTS {
            plain(
                "cd /srv/data; rm -rf ./*; mkdir tmp-1 41 42; touch 41/f 42/f; ln -s 41 current; \
                 ln -s /etc out",
            )
            .ok();

            let (id, shown) = ask(&[host, "rm -rf /srv/data/tmp-*"]);
            assert_eq!(shown, "changes /srv/data/tmp-1 (a folder)");
            plain("mkdir /srv/data/tmp-2").ok();
            approve(&id, "").fails(126, "has changed since it was shown");

            let (id, shown) = ask(&[host, "cd /srv/data && rm -rf current/"]);
            assert_eq!(
                shown,
                "rm changes /srv/data/current, a link to /srv/data/41 (a folder)"
            );

            plain("ln -sfn 42 /srv/data/current").ok();
            approve(&id, "").fails(126, "has changed since it was shown");
            assert_eq!(
                sh("cd /srv/data; ls -d tmp-* */f"),
                "41/f\n42/f\ncurrent/f\ntmp-1\ntmp-2\n"
            );

            // A match may also appear while an earlier command of the line runs.
            let (id, _) = ask(&[host, "sleep 2; rm -rf /srv/data/tmp-*"]);
            admin(&format!("approve {id}")).ok();
            eventually("it runs", || !pids("-x sleep").is_empty());
            plain("mkdir /srv/data/tmp-3").ok();
            agent(&["--result", &id]).fails(126, "has changed since it was shown");
            assert!(exists("/srv/data/tmp-1"));
            assert!(exists("/srv/data/tmp-3"));

            let (id, shown) = ask(&[host, "mkdir /srv/data/new && cd /srv/data/new && touch f"]);
            assert!(
                shown.contains(
                    "touch changes /srv/data/new/f (not there yet)\nwarning: an earlier command"
                ),
                "{shown}"
            );
            approve(&id, "").ok();

            let (id, _) = ask(&[host, "cd /srv/data; touch a; cd absent; rm -rf 42"]);
            approve(&id, "").fails(255, "not the folder that it was shown in");
            assert!(exists("/srv/data/42"));

            approve(
                &ask(&[
                    host,
                    "mkdir /srv/data/r && cd /srv/data/r && touch ../beside",
                ])
                .0,
                "",
            )
            .ok();

            sh("install -d /srv/data/closed");
            sh_as(
                "agent",
                &format!("corvid-ssh --write {host} /srv/data/closed/f <<<x"),
            )
            .fails(126, "write the folder");

            for line in [
                "touch /srv/app/x",
                "touch /srv/data/out/x",
                "touch /srv/data/a; cat /var/lib/x",
            ] {
                agent(&[host, line]).fails(126, "outside the role's");
            }
            assert_eq!(admin("pending --json").ok(), "[]\n");
        }

        let (id, shown) = ask(&["--each", "web1,bare", "rm -rf /srv/data/tmp-1"]);
        assert_eq!(
            shown,
            "on web1, bare:\n  changes /srv/data/tmp-1 (a folder)"
        );
        admin(&format!("deny {id}")).ok();

        let (id, _) = ask(&["web1", "sudo ls /srv/data/tmp-*"]);
        plain("mkdir /srv/data/tmp-4").ok();
        approve(&id, "").fails(126, "has changed since it was shown");
    });
}

#[test]
fn the_operator_is_shown_what_a_move_replaces_and_what_a_failed_cd_does() {
    lab(|| {
        serve_both("approve-writes");
        for host in HOSTS {
            plain("cd /srv/data; rm -rf ./*; mkdir in; touch f g in/f in/.env; ln -s in current")
                .ok();
            let shown = |line: &str| {
                let (id, shown) = ask(&[host, line]);
                admin(&format!("deny {id}")).ok();
                shown
            };

            let moved = shown("cd /srv/data; mv f g in");
            assert!(
                moved
                    .contains("/srv/data/in/f (a file)\nmv changes /srv/data/in/g (not there yet)"),
                "{moved}"
            );
            assert!(!shown("mv -T /srv/data/f /srv/data/in").contains("in/f"));

            assert!(!shown("rm /srv/data/current").contains(".env"));
            assert!(
                shown("rm -r /srv/data/current/")
                    .contains("may change or remove /srv/data/in/.env")
            );

            assert_eq!(
                shown("cd /srv/data/absent && rm -rf /srv/data/in"),
                "warning: cd fails, since /srv/data/absent is not a folder\n\
                 warning: rm will not run after that cd, so its paths are not shown"
            );
            agent(&[host, "cd /srv/data/absent; rm f"]).fails(126, "the cd before it fails");

            let (first, _) = ask(&[host, "mkdir /srv/data/d"]);
            let (second, _) = ask(&[host, "chmod 750 /srv/data/d"]);
            approve(&first, "").ok();
            approve(&second, "").fails(126, "it now names /srv/data/d (a folder)");
        }
    });
}

#[test]
fn a_put_that_could_not_be_carried_out_is_refused_before_anyone_is_asked() {
    lab(|| {
        serve_both("approve-writes");
        sh("echo old | install -m 666 -o owner /dev/stdin /srv/data/theirs");

        for host in HOSTS {
            let write =
                |rest: &str| sh_as("agent", &format!("corvid-ssh --write {host} {rest} <<<new"));
            write("/srv/data/theirs --overwrite --mode 600")
                .fails(126, "only its owner may change its mode");
            write("/srv/data/no/f").fails(126, "try: mkdir -p /srv/data/no first");
            assert_eq!(admin("pending --json").ok(), "[]\n");

            sh_as(
                "agent",
                &format!("cd /tmp; corvid-ssh --get {host} /srv/data/theirs sub/"),
            )
            .fails(255, "cannot write");
            assert!(!exists("/tmp/sub"));
        }
    });
}

#[test]
fn a_grant_made_from_a_call_covers_those_words_and_paths_and_no_more() {
    lab(|| {
        serve_both("approve-writes");
        plain("cd /srv/data; mkdir 41 42 43; ln -s 41 current; echo a=1 | tee conf >other").ok();

        approve(&ask(&["web1", "touch /srv/data/current/f"]).0, "--for 5m").ok();
        call("touch  '/srv/data/current/f' && ls /srv/data").ok();
        assert_asks(&["web1", "touch /srv/data/current/g"]);
        assert_asks(&["web1", "touch -c /srv/data/current/f"]);
        assert_asks(&["bare", "touch /srv/data/current/f"]);
        plain("ln -sfn 42 /srv/data/current").ok();
        assert_asks(&["web1", "touch /srv/data/current/f"]);

        approve(
            &ask(&["--edit", "web1", "/srv/data/conf", "a=1", "a=2"]).0,
            "--for 5m",
        )
        .ok();
        agent(&["--edit", "web1", "/srv/data/conf", "a=2", "a=3"]).ok();
        assert_asks(&["--edit", "web1", "/srv/data/other", "a=1", "a=2"]);
        sh_as(
            "agent",
            "corvid-ssh --write web1 /srv/data/conf --overwrite --mode 777 <<<a=4",
        )
        .fails(75, "waiting");
        assert!(admin("grant list").ok().contains("only for /srv/data/conf"));

        // A host that did not need to ask gets no grant.
        admin("host set bare --safety free").ok();
        approve(
            &ask(&["--each", "web1,bare", "touch /srv/data/both"]).0,
            "--for 5m",
        )
        .ok();
        assert!(!admin("grant list").ok().contains("on bare"));

        let (id, _) = ask(&["web1", "rm -r /srv/data/43"]);
        let shown = admin(&format!("approve {id} --for 5m")).ok();
        assert!(shown.contains("no grant was made"), "{shown}");
        agent(&["--result", &id, "--wait", "30"]).ok();
        admin("grant add web1 remove --for 5m").fails(1, "asks every time");
        assert_asks(&["web1", "rm -r /srv/data/43"]);
    });
}

#[test]
fn no_writer_exposes_a_denied_file_and_one_that_may_change_it_says_so() {
    lab(|| {
        serve_both("approve-writes");
        write_role(&format!(
            "deny = ['/srv/data/site/config/db']\n{}",
            read(ROLE)
        ));
        admin("apply --yes").ok();

        plain(
            "cd /srv/data; mkdir -p site/config; cd site; echo KEY=1 | tee .env >config/db; \
             chmod 600 .env
             ln .env copy; tar -cf ../link.tar .env copy; rm copy; \
             tar --delete -f ../link.tar .env
             mkdir /tmp/new; echo KEY=2 >/tmp/new/.env.example; \
             tar -cf ../new.tar -C /tmp/new .env.example
             tar -xf ../link.tar; grep -q KEY copy; rm copy; git init -q --bare ../app.git",
        )
        .ok();

        for host in HOSTS {
            let (id, shown) = ask(&[host, "rm -rf /srv/data/site"]);
            assert!(
                shown.contains("warning: rm may change or remove /srv/data/site/.env"),
                "{shown}"
            );
            admin(&format!("deny {id}")).ok();

            let hook =
                format!("corvid-ssh --write {host} /srv/data/app.git/hooks/post-receive <<<id");
            sh_as("agent", &hook).fails(126, "is a git repository");
            agent(&[host, "mv /srv/data/new.tar /srv/data/app.git/config"])
                .fails(126, "is a git repository");
        }

        call_approved("tar -xf /srv/data/link.tar -C /srv/data/site")
            .fails(2, "giving another name to");
        call_approved("tar -cf /srv/data/all.tar /srv/data/site")
            .fails(2, "reading /srv/data/site/.env");
        assert!(!read("/srv/data/all.tar").contains("KEY=1"));
        call_approved("chmod -R a+r /srv/data/site").fails(1, "widening access to");
        call_approved("mv /srv/data/site/config /srv/data/site/plain")
            .fails(1, "giving another name to");
        assert_eq!(
            sh("cd /srv/data/site; stat -c %a .env; ls"),
            "600\nconfig\n"
        );

        plain(
            "mkdir -p /tmp/plant/app.git/hooks; cd /tmp/plant; \
             echo id >app.git/hooks/post-receive; tar -cf /srv/data/plant.tar app.git",
        )
        .ok();
        call_approved("tar -xf /srv/data/plant.tar -C /srv/data").fails(2, "tells git what to run");
        assert!(!exists("/srv/data/app.git/hooks/post-receive"));

        call_approved("tar -xf /srv/data/new.tar -C /srv/data/site").ok();
        assert_eq!(sh("stat -c %a /srv/data/site/.env.example"), "644\n");
    });
}

#[test]
fn a_strict_host_tells_nothing_of_a_files_content_before_approval() {
    lab(|| {
        serve_both("strict");
        plain("echo pin=1234 >/srv/data/conf").ok();

        let guess = |text: &str, count: &str| {
            ask(&[
                "--edit",
                "web1",
                "/srv/data/conf",
                text,
                "x",
                "--count",
                count,
            ])
        };

        let (right, _) = guess("pin=1", "1");
        let (wrong, shown) = guess("pin=9", "1");
        assert!(shown.contains("this will change nothing"), "{shown}");
        assert!(shown.contains("0 times"), "{shown}");
        assert_ne!(guess("pin=1", "1").0, right);
        guess("pin=1", "999");

        assert!(!read(&format!("{HOME}/state/audit.jsonl")).contains("\"decision\":\"approve\""));
        approve(&wrong, "").fails(126, "0 times");
        assert_eq!(read("/srv/data/conf"), "pin=1234\n");
    });
}

#[test]
fn edits_that_write_different_bytes_are_shown_differently() {
    lab(|| {
        serve_both("approve-writes");
        save_secret("s", "hunter2hunter2");
        plain("printf 'a=1\\nurl=db://app:hunter2hunter2@db/main\\n' >/srv/data/conf").ok();
        let shown =
            |find: &str, with: &str| ask(&["--edit", "web1", "/srv/data/conf", find, with]).1;

        assert!(shown("a=1", "a=1  ").contains("+a=1⟨SP⟩⟨SP⟩\n"));
        assert!(shown("a=1", "a=1\r").contains("+a=1⟨CR⟩\n"));
        assert!(shown("a=1", "a=\u{fe0f}1").contains("+a=⟨U+FE0F⟩1\n"));

        let masked = shown("@db/main", "-and-more@db/main");
        assert!(
            masked.contains("own text is:\n+-and-more@db/main\n"),
            "{masked}"
        );
        assert!(!masked.contains("hunter2"), "{masked}");

        sh_as(
            "agent",
            "printf 'caf\\351\\n' | corvid-ssh --write web1 /srv/data/latin",
        )
        .fails(75, "waiting");

        ask(&["web1", "touch /srv/data/a\u{fe0f}"]);
        let listed = admin("pending").ok();
        assert!(listed.contains("+caf⟨0xE9⟩"), "{listed}");
        assert!(listed.contains("a\\ufe0f"), "{listed}");
        assert!(!listed.contains('\u{fe0f}'), "{listed}");
    });
}

#[test]
fn a_read_changes_nothing_whatever_its_template_needs() {
    lab(|| {
        serve_both("approve-writes");
        let tidy = "[commands.tidy]\nrun = 'find /srv/data -name old -delete'\nclass = 'read'\n\
            needs = ['write:/srv/data']";
        write_role(&format!("{}{tidy}", read(ROLE)));
        admin("apply --yes").ok();
        plain("touch /srv/data/old; mkfifo /srv/app/queue").ok();

        assert_asks(&["web1", "find /srv/data -name old -delete"]);
        stolen("find /srv/data -name old -delete").fails(126, "allows only reads");
        assert!(exists("/srv/data/old"));
        call_approved("find /srv/data -name old -delete").ok();
        assert!(!exists("/srv/data/old"));

        let writer = command("deploy", "/bin/sh")
            .args(["-c", "echo job >/srv/app/queue"])
            .start();

        for host in HOSTS {
            agent(&[host, "cat /srv/app/queue"]).fails(126, "named pipe");
            agent(&[host, "wc -l < /srv/app/queue"]).fails(126, "named pipe");
        }

        let stderr = call("find /srv/app -exec cat {} +").stderr;
        assert!(stderr.contains("a named pipe or a device"), "{stderr}");
        assert_eq!(plain("cat /srv/app/queue").ok(), "job\n");
        finish(writer).ok();
    });
}

#[test]
fn a_change_for_one_host_reaches_no_other_and_claims_no_false_success() {
    lab(|| {
        init();
        let pin = fingerprint("/run/lab/host.pub");
        for name in ["a", "b"] {
            admin(&format!(
                "host add {name} deploy@127.0.0.1 --host-key {pin} --agent bot"
            ))
            .ok();
        }
        let inspect = read(&format!("{HOME}/roles/inspect.toml"));

        let shown = admin("host set a --allow 'sync' --class write").ok();
        assert!(shown.contains("its own role a"), "{shown}");
        admin("host set b --read /opt --role mine").ok();
        assert_eq!(read(&format!("{HOME}/roles/inspect.toml")), inspect);
        for host in ["a", "b"] {
            agent(&["--explain", host, "uptime"]).ok();
        }
        agent(&["--explain", "a", "sync"]).fails(75, "");
        agent(&["--explain", "b", "sync"]).fails(126, "no template");

        admin("host set a --tag web").ok();
        configure("[\"a\"", "[\"tag:web\", \"a\"");
        let withdraw = serde_json::json!({"withdraw_from": ["bot"]});
        let (status, answer) = Ui::start().ask("PATCH /hosts/a", Some(withdraw));
        assert!(status >= 400, "{answer}");
        assert!(
            answer.to_string().contains("would still have a by a tag"),
            "{answer}"
        );
    });
}

#[test]
fn a_proposal_says_what_it_means_and_for_whom_or_is_refused_at_once() {
    lab(|| {
        serve_both("approve-writes");
        let propose =
            |words: &[&str]| agent(&[&["--propose", "web1", "--reason", "needed"], words].concat());

        propose(&["ln -s {word} {word}"]).fails(75, "waits for the operator");
        propose(&["--set", "safety=free"]).fails(75, "waits for the operator");

        let listed = admin("proposal list").ok();
        for said in [
            "+class = \"write\"",
            "at once on bare, which has no gate",
            "and nobody is asked",
        ] {
            assert!(listed.contains(said), "{said}: {listed}");
        }

        propose(&["--set", "read=/srv/app"]).fails(126, "it would change nothing");
        propose(&["--set", "role=absent"]).fails(126, "there is no role");
        propose(&["--set", "jump=absent"]).fails(126, "could never be accepted");

        call("cp /srv/data/a /srv/data/b").fails(126, "no template");
        let drafts = admin("policy suggest").ok();
        assert!(drafts.contains("class = \"write\""), "{drafts}");
        assert!(!drafts.contains("class = \"read\""), "{drafts}");
    });
}

#[test]
fn a_get_never_writes_a_start_up_file_or_counts_the_home_folder_as_a_project() {
    lab(|| {
        serve_both("free");
        sh("echo id >/srv/app/f");
        let before = read("/home/agent/.bashrc");

        for start in ["cd", "cd /"] {
            let get = format!("{start}; corvid-ssh --get web1 /srv/app/f ~/.bashrc --overwrite");
            sh_as("agent", &get).fails(126, "the home folder or above it");
        }

        configure("[agents.bot]", "[agents.bot]\nlocal_folders = ['~/']");
        sh_as("agent", "cd; corvid-ssh --get web1 /srv/app/f notes").ok();
        sh_as(
            "agent",
            "cd; corvid-ssh --get web1 /srv/app/f .bashrc --overwrite",
        )
        .fails(126, "runs it");
        assert_eq!(read("/home/agent/.bashrc"), before);
    });
}
