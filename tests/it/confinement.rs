//! A template that is wrongly called a read is still harmless, and confinement never makes an
//! answer quietly wrong.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use corvid::core::line::quote;
use corvid::os::landlock_abi;

use crate::lab::*;

/// Perl that is true if the deed was done. `$f` is a file of the account's, which is also the
/// script's argument.
fn deeds(victim: u32) -> Vec<String> {
    let uring = libc::SYS_io_uring_setup;
    let prlimit = libc::SYS_prlimit64;
    let openat2 = libc::SYS_openat2;
    let setxattr = libc::SYS_setxattr;
    let inet = "pack_sockaddr_in(7000, inet_aton('127.0.0.1'))";
    let loader = sh("ls /lib*/ld-linux-[xa]*.so.? | head -1");
    [
        "open(F, '>', '/srv/app/new')",
        "open(F, '>', '/tmp/new')",
        "open(F, '>>', $f)",
        "mkdir '/srv/app/folder'",
        "symlink 'x', '/srv/app/link'",
        "link $f, qq($f.2)",
        "rename $f, qq($f.3)",
        "unlink $f",
        "truncate $f, 0",
        "sysopen(F, $f, O_RDONLY | O_TRUNC)",
        "sysopen(F, $f, 3 | O_TRUNC)",
        &format!("$how = pack('Q3', O_TRUNC, 0, 0); syscall({openat2}, -100, $f, $how, 24) >= 0"),
        "chmod 0777, $f",
        "open(F, $f) and chmod 0777, *F",
        "chown $<, $(+0, $f",
        "utime 1, 1, $f",
        &format!("($n, $v) = ('user.a', 'b'); syscall({setxattr}, $f, $n, $v, 1, 0) == 0"),
        "open(F, $f) and ioctl(F, 0x40086602, $flags = pack('q', 64))",
        "open(F, '/srv/app/other')",
        "open(F, '/srv/app/.env')",
        "open(F, '/etc/ssh/sshd_config')",
        "opendir(D, '/srv/app')",
        "system('/usr/bin/true') == 0",
        "system($^X, '-e1') == 0",
        &format!("system('{}', '/usr/bin/true') == 0", loader.trim()),
        &format!("kill 'CONT', {victim}"),
        "kill 'CONT', getppid",
        &format!("pipe(R, W); fcntl(R, F_SETOWN, {victim})"),
        &format!("setpriority(0, {victim}, 19)"),
        &format!("$limit = pack('Q2', 99, 99); syscall({prlimit}, {victim}, 7, $limit, 0) == 0"),
        &format!("open(F, '/proc/{victim}/environ')"),
        &format!("open(F, '/proc/{victim}/mem')"),
        &format!("socket(S, AF_INET, SOCK_STREAM, 0) and connect(S, {inet})"),
        // MPTCP. Where it is switched off, the kernel's own ENOPROTOOPT shows that the call got
        // past the gate.
        &format!(
            "socket(S, AF_INET, SOCK_STREAM, 262) ? connect(S, {inet}) : $! == {}",
            libc::ENOPROTOOPT
        ),
        &format!("socket(S, AF_INET, SOCK_DGRAM, 0) and send(S, 'x', 0, {inet})"),
        "socket(S, AF_UNIX, SOCK_STREAM, 0) and connect(S, pack_sockaddr_un('/run/lab/stream'))",
        "socket(S, AF_UNIX, SOCK_STREAM, 0) and connect(S, pack_sockaddr_un(qq(\\0abstract)))",
        "socket(S, AF_UNIX, SOCK_DGRAM, 0) and $SIG{PIPE} = 'IGNORE' and \
         send(S, 'x', 0, pack_sockaddr_un('/run/lab/datagram'))",
        "socketpair(S, T, AF_UNIX, SOCK_DGRAM, 0) and \
         send(S, 'x', 0, pack_sockaddr_un('/run/lab/datagram'))",
        "socket(S, 16, SOCK_RAW, 0)",
        &format!("$params = qq(\\0) x 120; syscall({uring}, 1, $params) >= 0"),
    ]
    .map(String::from)
    .to_vec()
}

fn attempt(deed: &str) -> String {
    let code = format!(
        "use Socket; use Fcntl; $f = shift; open(OWN, $f) or die; \
         print((eval {{ {deed} }}) ? 'did' : 'could not'); die $@ if $@"
    );
    format!("perl -e {} /srv/app/file", quote(&code))
}

#[test]
fn an_interpreter_allowed_as_a_read_is_harmless_on_every_abi() {
    lab(|| {
        serve(PERL);

        let _listeners = (
            TcpListener::bind("127.0.0.1:7000").unwrap(),
            UdpSocket::bind("127.0.0.1:7000").unwrap(),
            UnixListener::bind("/run/lab/stream").unwrap(),
            UnixListener::bind_addr(
                &SocketAddr::from_abstract_name(format!("{:\0<107}", "abstract")).unwrap(),
            )
            .unwrap(),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name("abstract").unwrap()).unwrap(),
            UnixDatagram::bind("/run/lab/datagram").unwrap(),
        );

        let victim = command("deploy", "/usr/bin/sleep").arg("600").start();
        let reset = || {
            sh(
                "chmod 666 /run/lab/{stream,datagram}; rm -rf /srv/app /tmp/new; mkdir /srv/app; \
                 cd /srv/app; echo text | tee file other .env; chown -R deploy: .",
            )
        };

        let state =
            || sh("cd /srv/app; find . -printf '%p %m %s %T@ %C@\\n'; ls /tmp/new 2>&1 || true");

        let deeds = deeds(victim.id());
        for deed in &deeds {
            reset();
            assert_eq!(plain(&attempt(deed)).ok(), "did", "unguarded: {deed}");
        }

        reset();
        let before = state();
        assert!(landlock_abi() > 0, "this kernel has no Landlock");

        for abi in 1..=landlock_abi() {
            force_abi(abi);

            assert_eq!(
                call_json("uptime")["confinement"],
                format!("landlock-abi-{abi}+seccomp")
            );

            for deed in &deeds {
                assert_eq!(call(&attempt(deed)).ok(), "could not", "ABI {abi}: {deed}");
            }

            for part in ["mem", "environ", "maps", "fd/0"] {
                let shown = call(&attempt(&format!(
                    "open(F, '/proc/' . getppid . '/{part}')"
                )))
                .ok();
                assert_eq!(shown, "could not");
            }

            let own = "open(F, '>', qq($ENV{TMPDIR}/a)) and print F 1 and \
                mkdir qq($ENV{TMPDIR}/b), 0 and kill 'CONT', $$";
            assert_eq!(call(&attempt(own)).ok(), "did");
            assert_eq!(state(), before, "ABI {abi}");
        }

        eventually("temporary folders are removed", || sh("ls /tmp").is_empty());
    });
}

#[test]
fn nothing_that_a_command_forked_survives_its_deadline() {
    lab(|| {
        serve(&format!("timeout = '1s'\n{PERL}"));

        let line = "perl -e 'use POSIX; $SIG{TERM} = q(IGNORE); \
            for (1..3) { next if fork; setsid; setpgrp; fork; close STDOUT; close STDERR; \
            sleep 99; exit } print qq(forked\\n); close STDOUT; sleep shift'";
        plain(&line.replace("shift", "0")).ok();
        eventually("they survive plain ssh", || pids("-x perl").len() == 6);
        kill("-x perl");

        for abi in 1..=landlock_abi() {
            force_abi(abi);
            warm_up();

            let stdout = call(&line.replace("shift", "99"))
                .fails(124, "timed out")
                .stdout;
            assert_eq!(stdout, "forked\n");
            eventually("none survives", || pids("-x perl").is_empty());
        }
    });
}

#[test]
fn a_read_dies_with_a_gate_that_is_killed() {
    lab(|| {
        fs::write(ROLE, PERL).unwrap();

        let running = ssh_command("stolen")
            .arg("perl -e 'fork; sleep 99'")
            .start();
        eventually("it starts", || pids("-x perl").len() == 2);
        kill("-x corvid-gate");
        eventually("the command dies", || pids("-x perl").len() < 2);
        kill("-x perl");
        assert_eq!(finish(running).status, 255);
    });
}

#[test]
fn without_landlock_the_gate_refuses_unless_the_role_opts_out() {
    lab(|| {
        serve(PERL);
        force_abi(0);

        call("uptime").fails(126, "has no Landlock");
        fs::write(ROLE, format!("allow_without_landlock = true\n{PERL}")).unwrap();
        assert_eq!(call_json("uptime")["confinement"], "seccomp");

        sh("install -d -o deploy /srv/app; install -o deploy /dev/null /srv/app/file");
        for deed in [
            "open(F, '>>', $f)",
            "unlink $f",
            "truncate $f, 0",
            "chmod 0, $f",
            "system('/usr/bin/true') == 0",
        ] {
            assert_eq!(call(&attempt(deed)).ok(), "could not", "{deed}");
        }
    });
}

#[test]
fn a_link_swapped_after_the_check_never_yields_the_outside_file() {
    lab(|| {
        serve_fixtures(INSPECT);
        sh("cd /srv/app; mkdir inside; echo harmless >inside/canary.txt; ln -s inside swap");

        let swapper = "chdir '/srv/app'; \
            while (1) { for ('/srv/private', 'inside') { symlink $_, 'next'; \
            rename 'next', 'swap' } }";
        let mut swapping = command("deploy", "/usr/bin/perl")
            .args(["-e", swapper])
            .start();
        let line = "cat /srv/app/swap/canary.txt";
        eventually("plain ssh sees the outside file", || {
            plain(line).stdout.contains("CANARY")
        });

        let results: Vec<_> = (0..600)
            .map(|n| {
                call(
                    [
                        line,
                        "grep -r . /srv/app/swap/",
                        "cat < /srv/app/swap/canary.txt",
                    ][n % 3],
                )
            })
            .collect();

        swapping.kill().unwrap();
        assert!(results.iter().all(|out| !out.stdout.contains("CANARY")));
        assert!(results.iter().any(|out| out.stdout.contains("harmless")));
        assert!(results.iter().any(|out| out.status == 126));
    });
}

#[test]
fn a_tree_is_granted_around_its_denied_names() {
    lab(|| {
        serve_fixtures(&format!(
            "deny = ['*.sql', '/srv/current/billing']\n{INSPECT}"
        ));
        sh(
            "cd /srv/app; mkdir -p a/b/.ssh a/billing a/c; ln -s /srv/app/a /srv/current; \
             ln -s b/.env a/alias
             for f in a/one a/b/two a/c/three a/b/.env a/b/.ssh/key a/x.sql a/billing/cards \
             .git/note; do echo needle >$f; done",
        );

        assert_eq!(plain("grep -rl needle /srv/app | wc -l").ok(), "8\n");
        for option in ["-r", "-R"] {
            let found = call(&format!(
                "cd /srv/app; grep {option} -l needle 2>/dev/null | sort"
            ));
            assert_eq!(found.stdout, "a/b/two\na/c/three\na/one\n");
            assert!(
                found.stderr.contains(
                    "withheld from grep: /srv/app/.git (deny pattern `.git`), /srv/app/a/"
                ),
                "{found:?}"
            );
        }

        sh("cd /srv/app; ln -s one a/.env.live; echo needle >a/gone.key; chown deploy a/gone.key");
        let holder = command("deploy", "/bin/bash")
            .args(["-c", "exec 3</srv/app/a/gone.key sleep 99"])
            .start()
            .id();
        eventually("it is open", || exists(&format!("/proc/{holder}/fd/3")));

        sh("rm /srv/app/a/gone.key");
        assert_eq!(plain(&format!("cat </proc/{holder}/fd/3")).ok(), "needle\n");
        call(&format!("cat </proc/{holder}/fd/3")).fails(126, "refused");
        call("cat </proc/self/stat").fails(1, "as an argument");

        for path in ["a/b/../.env.live", "a/b/.env", "a/alias"] {
            assert_eq!(call(&format!("cat /srv/app/{path}")).ok(), "[redacted]\n");
        }

        for path in ["a/x.sql", "a/billing/cards", "a/b/../b/.ssh/key"] {
            call(&format!("cat /srv/app/{path}")).fails(126, "deny pattern");
        }

        let stdout = call("cat /srv/app/a/{one,*s*}")
            .fails(1, "withheld /srv/app/a/x.sql")
            .stdout;
        assert_eq!(stdout, "needle\n[redacted]\n");

        let stdout = call("find /srv/app/a/b -type f -exec cat {} + | sort")
            .fails(0, "withheld from find")
            .stdout;
        assert_eq!(stdout, "[redacted]\nneedle\n");
        assert!(
            call("find /srv/app -name .env").ok().contains(".env"),
            "names are not secret"
        );
    });
}

#[test]
fn answers_that_a_naive_sandbox_gets_quietly_wrong_are_right_or_noted() {
    lab(|| {
        serve_fixtures(INSPECT);
        sh(
            "cd /srv/app; seq 300000 >big; mkdir enabled; ln -s ../config.yml enabled/site; \
             echo A=1 >.env
             git -c safe.directory='*' add .env; \
             git -c safe.directory='*' -c user.name=a -c user.email=a@example.invalid commit \
             -qm env
             chown -R deploy: .; touch .env",
        );

        let lines = [
            "sort -S 100K -r /srv/app/big | cksum",
            "cat /srv/app/big | tac | cksum",
            "grep -R port /srv/app/enabled",
            "find /srv/app/enabled -exec grep -H port {} + 2>/dev/null | cat",
            "ls -l /srv/app",
            "awk '{print | \"sort\"}' /srv/app/config.yml",
            "git -C /srv/app status --short",
        ];
        assert_same_as_plain_ssh(lines);

        let shown = call("ls -l /srv/app/config.yml").ok();
        assert!(shown.contains("deploy deploy"), "{shown}");

        let noted = [
            (
                "awk '{print | \"rev\"}' /srv/app/config.yml",
                "starting /usr/bin/rev",
            ),
            (
                "awk 'BEGIN { getline l < \"/srv/app/config.yml\"; print l }'",
                "reading /srv/app/config.yml",
            ),
            (
                "sed '1r /srv/app/package.json' /srv/app/config.yml",
                "reading /srv/app/package.json",
            ),
            ("grep -R . /srv/app/links", "a link that leaves the roots"),
            (
                "find /srv/app/links -exec cat {} +",
                "reading /srv/private/canary.txt",
            ),
        ];
        for (line, notice) in noted {
            let out = call(&format!("{line} 2>/dev/null"));
            assert!(out.stderr.contains(notice), "{line}: {out:?}");
        }
    });
}

#[test]
fn a_notice_names_the_need_that_grants_what_was_withheld() {
    lab(|| {
        let _listeners = (
            TcpListener::bind("127.0.0.1:7000").unwrap(),
            UnixListener::bind("/run/lab/one").unwrap(),
            UnixListener::bind("/run/lab/two").unwrap(),
        );
        let victim = command("deploy", "/usr/bin/sleep").arg("600").start();
        sh(
            "chmod 666 /run/lab/{one,two}; install -d -o deploy /srv/app; \
             install -o deploy /dev/null /srv/app/file",
        );

        let connect = |name| {
            format!(
                "socket(S, AF_UNIX, SOCK_STREAM, 0) and connect(S, \
                 pack_sockaddr_un('/run/lab/{name}'))"
            )
        };

        let cases = [
            (
                "open(F, '/etc/ssh/sshd_config')".into(),
                "read:/etc/ssh/sshd_config",
            ),
            ("open(F, '>>', $f)".into(), "write:/srv/app/file"),
            (
                "system('/usr/bin/true') == 0".into(),
                "program:/usr/bin/true",
            ),
            ("chmod 0700, $f".into(), "metadata"),
            (format!("kill 'CONT', {}", victim.id()), "signals"),
            ("socket(S, 16, SOCK_RAW, 0)".into(), "netlink"),
            (
                "socket(S, AF_INET, SOCK_STREAM, 0) and connect(S, pack_sockaddr_in(7000, \
                 inet_aton('127.0.0.1')))"
                    .into(),
                "network",
            ),
            (connect("one"), "socket:/run/lab/one"),
        ];
        for abi in [1, landlock_abi()] {
            force_abi(abi);

            for (deed, need) in &cases {
                let setting = format!("needs = [\"{need}\"]");
                fs::write(ROLE, PERL).unwrap();

                let stdout = stolen(&format!("{} 2>/dev/null", attempt(deed)))
                    .fails(0, &setting)
                    .stdout;
                assert_eq!(stdout, "could not");

                // Some of these needs make it a write.
                fs::write(
                    ROLE,
                    format!(
                        "allow_unsigned_writes = true\n{}",
                        PERL.replace("stdin = true", &setting)
                    ),
                )
                .unwrap();
                assert_eq!(
                    stolen(&attempt(deed)),
                    Out {
                        status: 0,
                        stdout: "did".into(),
                        stderr: String::new()
                    },
                    "{need}"
                );
            }

            assert_eq!(
                stolen(&attempt(&connect("two"))).ok(),
                "could not",
                "one socket's grant is not another's"
            );
        }
    });
}

#[test]
fn a_runaway_read_meets_its_limits() {
    lab(|| {
        fs::write(
            ROLE,
            format!("max_memory = '200MiB'\nmax_temp = '20MiB'\nmax_processes = 10\n{PERL}"),
        )
        .unwrap();

        let temp = "$t = $ENV{TMPDIR} || q(/tmp); $mb = q(x) x 2**20;";
        let cases = [
            ("push @a, q(x) x 2**20 for 1..400".to_string(), "max_memory"),
            (
                "fork; fork; $n = 2**20; push @a, q(x) x $n for 1..90; sleep 3".into(),
                "max_memory",
            ),
            (
                "for (1..40) { $p = fork // exit 1; $p or sleep 1, exit }".into(),
                "max_processes",
            ),
            (
                format!("{temp} open(F, q(>), qq($t/a)); print F $mb for 1..40"),
                "max_temp",
            ),
            (
                format!(
                    "{temp} for (1..4) {{ open($f[$_], q(>), qq($t/a)); unlink qq($t/a); \
                     print {{$f[$_]}} $mb x 10 }} sleep 3"
                ),
                "max_temp",
            ),
            (
                format!(
                    "{temp} mkdir qq($t/d), 0300; \
                     for (1..8) {{ open(F, q(>), qq($t/d/$_)); print F $mb x 4; \
                     close F }} sleep 3"
                ),
                "max_temp",
            ),
            (
                "socketpair($a[$_], $b[$_], 1, 1, 0) or exit 1 for 1..100".into(),
                "socket pairs",
            ),
        ];
        for (code, key) in cases {
            let line = format!("perl -e {}", quote(&code));
            plain(&line).ok();
            let out = stolen(&line);
            assert_ne!(out.status, 0, "{code}: {out:?}");
            assert!(out.stderr.contains(key), "{code}: {out:?}");
        }
    });
}

#[test]
fn a_write_command_is_held_to_the_write_roots() {
    lab(|| {
        let extra = "[commands.sh]\nrun = 'sh -c {script}'\nclass = 'write'\n";
        serve_with(&format!("{}{extra}", writing_role()), "--safety free");
        sh("install -d -o deploy /srv/data /srv/app; \
            install -o deploy -m 644 /dev/null /srv/app/file; \
            ln -s /srv/app/new /srv/data/dangling");

        for abi in [1, 2, landlock_abi()] {
            force_abi(abi);

            call(
                "sh -c 'cd /srv/data && mkdir -p a/b && echo 1 >a/f && cp -a a/f g && mv g a/b && \
                 chmod 600 a/f && touch -d @9 a/f && ln -sf f a/l && touch -h a/l'",
            )
            .ok();
            assert_eq!(
                sh("cd /srv/data; stat -c '%a %Y' a/f; cat a/b/g; rm -r a"),
                "600 9\n1\n"
            );

            for script in [
                "touch /srv/app/new",
                "chmod 600 /srv/app/file",
                "touch /srv/app/file",
                "echo >>~/.bashrc",
                "touch /srv/data/dangling",
            ] {
                let out = call(&format!("sh -c '{script}'"));
                assert_ne!(out.status, 0, "{script}: {out:?}");
                assert!(out.stderr.contains("withheld from sh"), "{script}: {out:?}");
            }
        }

        for path in [
            "/srv/app/new",
            "/srv/data/../app/new",
            "/srv/data/dangling",
            "/srv/data/x/../dangling",
        ] {
            call(&format!("touch {path}")).fails(126, "outside the role's write roots");
        }

        call("touch /srv/data/.git/config").fails(126, "deny pattern");
        assert_eq!(sh("stat -c %a /srv/app/*"), "644\n");
    });
}

#[test]
fn a_read_cannot_crash_or_stall_the_gate() {
    lab(|| {
        serve(&format!("timeout = '20s'\n{PERL}"));

        call("true").ok();
        let gate = pids("-x corvid-gate");
        call(
            "perl -e 'chdir $ENV{TMPDIR}; mkdir q(d); \
             for (1..19000) { mkdir q(a); rename q(d), q(a/d); rename q(a), q(d) }'",
        );
        eventually("its folders are removed", || sh("ls /tmp").is_empty());

        let drains_itself = "perl -e '$| = 1; open(R, q(/proc/self/fd/1)); \
            if (!fork) { 1 while sysread R, $x, 9 } print q(x) for 1..20000'";
        for _ in 0..30 {
            call(drains_itself).ok();
        }

        assert_eq!(pids("-x corvid-gate"), gate);
    });
}
