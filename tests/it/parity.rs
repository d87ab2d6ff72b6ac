//! One table of lines and file operations, against a gated host, a plain host and the root stage.
//! Each must do what plain ssh does.

use nix::sys::signal::{SIGCONT, SIGSTOP};

use crate::lab::*;

/// Each `@` is where `sudo` goes for the root stage.
const LINES: [&str; 19] = [
    "@cat /srv/app/a.log; wc -l < /srv/app/a.log",
    "@cat /srv/app/*.log | sort -r | head -n 2",
    "@wc -c /srv/app/latin/*",
    "@cat /srv/app/latin/caf?.txt",
    "@ls /srv/app/*/",
    "@cat /srv/a*/a.log",
    "cd /srv/app && @grep -c one a.log b.log absent; echo $?",
    "cd /srv/app/link && @ls && pwd",
    "@cat /srv/app/'two words' /srv/app/-dash",
    "@ls /srv/app/none-*",
    "@printenv GREETING",
    "TZ=Asia/Tokyo @date -d @0 +%H",
    "@cat /srv/app/a.log >/dev/null; echo why? [ok] ~",
    "@test -f /srv/app/a.log && echo there || echo gone",
    "@test ! -e /srv/app/a.log; echo $?; @test ! -e /srv/app/absent; echo $?",
    "cd /srv/app && @test -d '' || echo empty",
    "cd /srv/app/absent/.. || echo missing; cd /srv/app/real/.. && pwd",
    "@head -c 3 /srv/app/absent 2>&1 | wc -l",
    "@stat -c '%s %F' /srv/app/link /srv/app/link/",
];

const FIXTURES: &str = r#"cd /srv/app
printf 'one\ntwo\n' >a.log; printf 'three\n' >b.log; echo spaced >'two words'; echo dash >./-dash
mkdir latin real; ln -s real link; echo inside >real/x
echo old >"latin/$(printf 'caf\351.txt')"; echo new >latin/plain"#;

#[test]
fn a_gate_a_plain_host_and_the_root_stage_all_do_what_plain_ssh_does() {
    lab(|| {
        serve_both("free");
        sh(FIXTURES);
        sh("echo 'deploy ALL=(root) NOPASSWD: ALL' >/etc/sudoers.d/all");
        for host in HOSTS {
            configure(
                &format!("[hosts.{host}]"),
                &format!("[hosts.{host}]\nwaive_admin = true"),
            );
        }

        for pattern in LINES {
            let line = |sudo: &str| {
                pattern
                    .replace("@0", "\0")
                    .replace('@', sudo)
                    .replace('\0', "@0")
            };
            let expected = unguarded(&format!("export GREETING=hello; {}", line("")));

            for (host, sudo) in [
                ("web1", ""),
                ("bare", ""),
                ("web1", "sudo "),
                ("bare", "sudo "),
            ] {
                let got = agent(&[host, &line(sudo)]);
                let case = format!("{host}: {}: {got:?}", line(sudo));
                assert_eq!(got.status, expected.status, "{case}");
                assert_eq!(got.stdout, expected.stdout, "{case}");
            }
        }

        let state = || {
            sh("cd /srv/data; find . -type f -printf '%p %m %u\\n' -exec cat {} ';'; rm -rf ./*")
        };

        let operations: [(&str, &str); 4] = [
            ("--write HOST /srv/data/f <<<new", "echo new >/srv/data/f"),
            (
                "--write HOST /srv/data/old --overwrite <<<new",
                "echo new >/srv/data/old",
            ),
            (
                "--edit HOST /srv/data/old one uno",
                "sed -i s/one/uno/ /srv/data/old",
            ),
            (
                "--read HOST /srv/data/old --lines 2",
                "sed -n 2p /srv/data/old",
            ),
        ];
        for (operation, by_ssh) in operations {
            let prepare = || {
                plain("umask 022; printf 'one\\ntwo\\n' >/srv/data/old; chmod 640 /srv/data/old")
                    .ok()
            };
            prepare();
            let printed = plain(&format!("umask 022; {by_ssh}")).ok();
            let expected = state();

            for host in HOSTS {
                prepare();
                let got = sh_as(
                    "agent",
                    &format!("corvid-ssh {}", operation.replace("HOST", host)),
                )
                .ok();
                assert!(
                    printed.is_empty() || got == printed,
                    "{host}: {operation}: {got}"
                );
                assert_eq!(state(), expected, "{host}: {operation}");
            }
        }
    });
}

#[test]
fn cd_tells_nothing_of_a_folder_that_it_passes_outside_the_roots() {
    lab(|| {
        serve_both("free");
        sh("mkdir -p /srv/private/there");
        let line = |name: &str| format!("cd /srv/private/{name}/../../app && pwd");
        assert_ne!(
            unguarded(&line("there")).status,
            unguarded(&line("absent")).status
        );

        for host in HOSTS {
            for name in ["there", "absent"] {
                assert_eq!(
                    agent(&[host, &line(name)]).ok(),
                    "/srv/app\n",
                    "{host} {name}"
                );
            }
        }
    });
}

#[test]
fn a_test_that_sudo_refuses_is_not_true_when_it_is_negated() {
    lab(|| {
        serve_both("free");
        sh("touch /srv/app/there");
        configure("[hosts.bare]", "[hosts.bare]\nwaive_admin = true");

        let out = agent(&["bare", "sudo test ! -e /srv/app/there && echo absent"]);
        assert_eq!(out.fails(126, "could not run `test`").stdout, "");
    });
}

#[test]
fn a_role_that_is_narrowed_during_a_login_holds_on_a_plain_host() {
    lab(|| {
        serve_both("free");
        let sshd = pids("-o -x sshd");

        signal(&sshd, SIGSTOP);
        let waiting = agent_command(&["bare", "printenv GREETING"]).start();
        eventually("the call has started", || {
            admin("audit --json").ok().contains("printenv GREETING")
        });
        set_role(INSPECT.replace("['inspect']", "[]").as_str());
        signal(&sshd, SIGCONT);

        assert_eq!(finish(waiting).fails(126, "refused").stdout, "");
        set_role(SHARED_ROLE);
        assert_eq!(agent(&["bare", "printenv GREETING"]).ok(), "hello\n");
    });
}
