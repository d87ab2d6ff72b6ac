//! A change to a file changes its content and nothing else, and nothing is lost on the way.

use std::fs;
use std::io::Read;
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::{SIGCONT, SIGSTOP};

use crate::lab::*;

#[test]
fn of_two_edits_at_once_both_arrive_or_one_is_refused() {
    lab(|| {
        serve_both("free");
        for host in HOSTS {
            for _ in 0..30 {
                plain("printf 'a=0\\nb=0\\n' >/srv/data/f").ok();
                let edits = ["a", "b"].map(|key| {
                    let find = format!("{key}=0");
                    let with = format!("{key}=1");
                    (
                        agent_command(&["--edit", host, "/srv/data/f", &find, &with]).start(),
                        with,
                    )
                });

                let results = edits.map(|(edit, with)| (finish(edit), with));
                assert!(
                    results.iter().any(|(result, _)| result.status == 0),
                    "{results:?}"
                );

                for (result, with) in results {
                    assert_eq!(
                        read("/srv/data/f").contains(&with),
                        result.status == 0,
                        "{host}: {result:?}"
                    );
                    assert!(
                        result.status == 0 || result.stderr.contains("has changed since"),
                        "{result:?}"
                    );
                }
            }
        }
    });
}

#[test]
fn an_edit_keeps_the_owner_and_the_acl_or_is_refused() {
    lab(|| {
        serve_both("free");
        let all_but_content = || {
            sh("cd /srv/data; stat -c '%n %a %U %G %h' *; getfacl *
                python3 -c 'import os; \
                print([os.getxattr(\"own\", name) for name in sorted(os.listxattr(\"own\"))])'")
        };

        for host in HOSTS {
            sh("cd /srv/data; setfacl -k .; rm -f *; \
                for name in own theirs linked bare setgid closed; do echo old >$name; done
                chown deploy:deploy own linked bare setgid; chmod 600 own; chmod 2755 setgid; \
                ln linked second
                setfacl -m u:agent:rw own; python3 -c 'import os; \
                os.setxattr(\"own\", \"user.note\", b\"kept\")'
                chown owner theirs closed; chmod 600 theirs; setfacl -m u:deploy:rw theirs; \
                setfacl -d -m u:owner:rwx .");
            let before = all_but_content();

            let edit =
                |name: &str| agent(&["--edit", host, &format!("/srv/data/{name}"), "old", "new"]);
            for name in ["own", "theirs", "bare"] {
                edit(name).ok();
            }
            edit("linked").fails(126, "hard links");
            edit("setgid").fails(126, "set-id");
            edit("closed").fails(126, "could not keep its owner");

            assert_eq!(all_but_content(), before, "{host}");
            assert_eq!(
                sh("cd /srv/data; cat own theirs second bare setgid closed"),
                "new\nnew\nold\nnew\nold\nold\n"
            );
        }
    });
}

#[test]
fn what_stands_for_a_secret_or_a_byte_is_never_written_back() {
    lab(|| {
        serve_both("free");
        save_secret("s", "hunter2hunter2");
        plain("cd /srv/data; echo password=hunter2hunter2 >conf; printf 'caf\\351\\n' >latin").ok();
        let before = sh("cd /srv/data; sha256sum *");

        for host in HOSTS {
            let run = |script: &str| {
                sh_as(
                    "agent",
                    &format!(
                        "cd; mkdir -p work; cd work; {}",
                        script.replace("HOST", host)
                    ),
                )
            };

            run("corvid-ssh --read HOST /srv/data/conf >copy").ok();
            fs::write(
                "/home/agent/work/lossy",
                agent(&["--read", host, "/srv/data/latin"]).ok(),
            )
            .unwrap();

            for (local, remote, meaning) in [
                ("copy", "conf", "not shown"),
                ("lossy", "latin", "not UTF-8"),
            ] {
                for front in [
                    format!("corvid-ssh --put HOST {local} /srv/data/{remote} --overwrite"),
                    format!("corvid-ssh --put HOST {local} /srv/data/{remote}.new"),
                    format!("corvid-ssh --write HOST /srv/data/{remote} --overwrite <{local}"),
                    format!("corvid-ssh HOST tee -a /srv/data/{remote} <{local}"),
                    format!(
                        "corvid-ssh HOST \"echo '$(cat {local})' | tee -a /srv/data/{remote}\""
                    ),
                    format!("scp -S corvid-ssh {local} HOST:/srv/data/{remote}"),
                ] {
                    let refused = run(&front);
                    assert_ne!(refused.status, 0, "{host}: {front}: {refused:?}");
                    assert!(
                        refused.stderr.contains(meaning),
                        "{host}: {front}: {refused:?}"
                    );
                }
            }
        }

        assert_eq!(sh("cd /srv/data; sha256sum *"), before);

        // Where they stand for nothing, they are only characters.
        let own = "cd ~/work; printf 'see [redacted] and \\357\\277\\275\\n' >notes; \
            corvid-ssh --put web1 notes /srv/data/notes";
        sh_as(
            "agent",
            &format!(
                "{own}; echo [redacted] again >>notes; \
                 corvid-ssh --put web1 notes /srv/data/notes --overwrite"
            ),
        )
        .ok();
    });
}

#[test]
fn a_full_disk_leaves_a_file_that_is_written_in_place_whole() {
    lab(|| {
        serve_both("free");
        sh(
            "mount -t tmpfs -o size=1M,uid=$(id -u deploy) tmpfs /srv/data; \
             head -c 700K /dev/zero >/tmp/large; echo s >/tmp/small",
        );

        for host in HOSTS {
            sh("echo old text | install -m 666 -o owner /dev/stdin /srv/data/f");
            let put = |name| {
                sh_as(
                    "agent",
                    &format!("cd /tmp; corvid-ssh --put {host} {name} /srv/data/f --overwrite"),
                )
            };

            put("large").fails(1, "No space left");
            assert_eq!(
                sh("cat /srv/data/f; ls -A /srv/data"),
                "old text\nf\n",
                "{host}"
            );

            put("small").ok();
            assert_eq!(
                sh("cat /srv/data/f; stat -c %U /srv/data/f"),
                "s\nowner\n",
                "{host}"
            );
        }
    });
}

#[test]
fn a_get_fails_if_the_file_is_rewritten_meanwhile_and_not_if_it_only_grows() {
    lab(|| {
        serve_both("free");
        for host in HOSTS {
            for (change, status) in [
                ("truncate -s 1M f", 1),
                ("printf b | dd of=f conv=notrunc status=none", 1),
                ("echo more >>f", 0),
            ] {
                sh(
                    "cd /srv/app; yes aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa | head -c 60000000 >f; \
                     touch -d '1 hour ago' f",
                );

                // The transfer cannot get further than its windows while nobody reads.
                let mut get = agent_command(&["--read", host, "/srv/app/f"]).start();
                get.stdout
                    .as_mut()
                    .unwrap()
                    .read_exact(&mut [0; 10])
                    .unwrap();
                sh(&format!("cd /srv/app; {change}"));

                let got = finish(get);
                let is_reported = got.stderr.contains("rewritten while it was read");
                assert_eq!(got.status, status, "{host}: {change}");
                assert_eq!(is_reported, status == 1, "{host}: {change}");
            }
        }
    });
}

#[test]
fn puts_into_one_folder_of_a_plain_host_leave_each_other_alone() {
    lab(|| {
        serve_both("free");

        let script = "cd; mkdir work; cd work
            for n in 1 2 3 4 5 6; do head -c 2M /dev/urandom >$n; done; \
            touch -d 2001-01-01 1 3 5; touch -d 2035-01-01 6
            for n in 1 2 3 4 5 6; do scp -p -S corvid-ssh $n bare:/srv/data/ & done; wait
            stat -c '%n %Y' *; sha256sum *";
        let sent = sh_as("agent", script).ok();
        assert_eq!(
            sh("cd /srv/data; stat -c '%n %Y' $(ls -A); sha256sum *"),
            sent
        );
    });
}

#[test]
fn a_command_too_long_for_a_plain_host_is_refused_and_ends_no_other() {
    lab(|| {
        serve_both("free");
        sh("cd /srv/app; seq -f 'a-rather-long-name-for-a-file-%g' 9000 | xargs touch");

        let beside = agent_command(&["bare", "sleep 3; echo still here"]).start();
        agent(&["bare", "ls /srv/app/*"]).fails(126, "a plain host takes 100000");
        assert_eq!(finish(beside).ok(), "still here\n");
    });
}

#[test]
fn a_damaged_or_append_only_audit_log_stops_nothing_and_is_reported() {
    lab(|| {
        serve_both("free");

        let log = format!("{HOME}/state/audit.jsonl");
        call("echo first").ok();

        let id = call_json("touch /srv/data/a")["id"]
            .as_str()
            .unwrap()
            .to_string();
        admin("stop").ok();
        sh(&format!(
            "LC_ALL=C sed -i 's/echo first/echo \\xffirst/' {log}; \
             printf '{{\"half' >>{log}; chattr +a {log}"
        ));

        let outcome = std::panic::catch_unwind(|| {
            admin("start").ok();
            agent(&["--result", &id]).ok();
            configure("[hosts.web1]", "[hosts.web1]\nlabel = 'changed'");
            call("echo last").ok();
            settle_quietly();

            let exported = admin("audit --format csv")
                .fails(0, "audit.jsonl has a damaged record")
                .stdout;
            assert!(exported.contains("touch /srv/data/a"), "{exported}");
            assert!(exported.contains("echo last"), "{exported}");
            admin("audit verify").fails(1, "audit.jsonl");
        });

        sh(&format!("chattr -a {log}"));
        outcome.unwrap();
    });
}

fn settle_quietly() {
    eventually("the call is on record", || {
        admin("audit").stdout.contains("[done 0] echo last")
    });
}

#[test]
fn a_detached_fleet_keeps_every_hosts_status_whatever_their_output() {
    lab(|| {
        serve_both("free");
        sh("yes aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa | head -c 3000000 >/srv/app/big");

        let key = admin("credential add fleet")
            .ok()
            .lines()
            .last()
            .unwrap()
            .to_string();
        append(KEYS, &format!("restrict,command=\"{FORCED}\" {key}\n"));
        append(&format!("{HOME}/corvid.toml"), &hosts_toml(10));
        configure("\"web1\"", "\"web1\", \"tag:many\"");

        let id = agent(&[
            "--json",
            "--detach",
            "--each",
            "tag:many",
            "cat /srv/app/big",
        ])
        .json()["id"]
            .clone();
        let id = id.as_str().unwrap();
        eventually("it ends", || {
            admin("audit")
                .ok()
                .lines()
                .any(|row| row.contains(id) && row.contains("[done"))
        });

        let results = json_lines(&agent(&["--json", "--result", id]).stdout);
        let cut: Vec<_> = results
            .iter()
            .filter(|result| result["outcome"] == "truncated")
            .collect();
        assert_eq!(results.len(), 10);
        assert!((1..10).contains(&cut.len()), "{} are cut", cut.len());

        for result in cut {
            let message = result["message"].as_str().unwrap();
            assert!(message.contains("with status 0"), "{message}");
        }
    });
}

#[test]
fn output_that_was_sent_while_the_broker_slept_is_delivered() {
    lab(|| {
        serve_both("free");
        write_role(&format!("timeout = '3s'\n{}", read(ROLE)));
        admin("apply --yes").ok();

        sh("seq 100000 >/srv/app/numbers");
        let calls = HOSTS.map(|host| {
            eventually("the link opens", || agent(&[host, "true"]).status == 0);
            agent_command(&[host, "sleep 1.25 | cat - /srv/app/numbers"]).start()
        });
        eventually("both run", || pids("-x sleep").len() == 2);

        let broker = pids("-x corvid-broker");
        signal(&broker, SIGSTOP);
        sleep(Duration::from_secs(10));
        signal(&broker, SIGCONT);

        for call in calls {
            assert_eq!(finish(call).ok().lines().count(), 100_000);
        }
    });
}
