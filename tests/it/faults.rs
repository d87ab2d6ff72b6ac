//! Faults in the network, the server, the clock, the disk and the caller. Each has a clear outcome,
//! and loses nothing.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixStream;
use std::{fs, thread};

use corvid::core::wire::agent::{Ask, Destination, Patience, Request, VERSION};
use corvid::core::wire::frame;
use corvid::core::wire::link::{FromGate, GREETING, Hello};

use crate::lab::*;

const SLOW_WRITE: &str = "flock /srv/out/lock mktemp /srv/out/ran.XXXX";

/// Starts a read and a write. The write cannot end until the returned file is dropped.
fn start_both() -> (std::process::Child, std::process::Child, fs::File) {
    sh("install -o deploy /dev/null /srv/out/lock");

    let lock = fs::File::open("/srv/out/lock").unwrap();
    lock.lock().unwrap();

    let [reading, writing] = ["echo begun; sleep 50", SLOW_WRITE]
        .map(|line| agent_command(&["--json", "web1", line]).start());
    eventually("both run", || {
        !pids("-fx 'sleep 50'").is_empty() && !pids("-x flock").is_empty()
    });
    (reading, writing, lock)
}

fn assert_written_once(written: Out) {
    let id = written.json()["id"].as_str().unwrap().to_string();
    eventually("its outcome is learnt", || {
        agent(&["--result", &id]).status == 0
    });
    assert_eq!(sh("ls /srv/out | grep -c ran"), "1\n");
}

#[test]
fn sshd_restarts_between_calls_and_during_them() {
    lab(|| {
        serve_freely("");
        restart_sshd("");

        call("true").ok();
        let (reading, writing, lock) = start_both();
        restart_sshd("");
        let read = finish(reading).json();
        assert_eq!(read["stdout"], "begun\n", "{read}");
        assert!(
            read["message"].as_str().unwrap().contains("safe to repeat"),
            "{read}"
        );
        eventually("the read is gone", || pids("-fx 'sleep 50'").is_empty());
        drop(lock);
        assert_written_once(finish(writing));
        eventually("one gate is left", || pids("-x corvid-gate").len() == 1);
    });
}

#[test]
fn a_partition_ends_calls_by_their_deadline_and_all_is_well_after_it() {
    lab(|| {
        serve_freely("timeout = '3s'");

        let (reading, writing, lock) = start_both();
        sh("nft 'add table inet cut; \
            add chain inet cut in { type filter hook input priority 0; policy drop; }'");
        drop(lock);

        let read = finish(reading);
        let written = finish(writing);
        assert_eq!(read.json()["outcome"], "timed-out");
        assert_eq!(written.json()["outcome"], "unknown");
        call("true").fails(255, "did not answer");
        assert!(pids("-fx 'sleep 50'").is_empty());

        sh("nft delete table inet cut");
        eventually("calls work again", || call("true").status == 0);
        assert_written_once(written);
        eventually("one gate is left", || pids("-x corvid-gate").len() == 1);
    });
}

#[test]
fn a_jump_of_either_clock_expires_nothing_and_loses_no_outcome() {
    lab(|| {
        serve_freely("");
        admin("host set web1 --safety approve-writes").ok();

        admin("stop").ok();
        fs::write("/tmp/clock", "+0").unwrap();
        let mut broker = command("owner", "/usr/bin/corvid-broker");
        broker
            .env(
                "LD_PRELOAD",
                sh("ls /usr/lib/*/faketime/libfaketimeMT.so.1").trim(),
            )
            .env("CORVID_SSH_PASSPHRASE_FILE", "/run/lab/passphrase");
        broker
            .envs([
                ("FAKETIME_TIMESTAMP_FILE", "/tmp/clock"),
                ("FAKETIME_NO_CACHE", "1"),
                ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
            ])
            .start();

        warm_up();
        for (number, jump) in ["+400d", "-400d"].into_iter().enumerate() {
            let running = agent_command(&["web1", "sleep 1"]).start();
            let waiting = call_json(&format!("touch /srv/out/{number}"));
            fs::write("/tmp/clock", jump).unwrap();
            finish(running).ok();
            approve_next();
            agent(&["--result", waiting["id"].as_str().unwrap()]).ok();
        }

        let years = sh(&format!(
            "grep -o '\"time\":\"....' {HOME}/state/audit.jsonl | uniq"
        ));
        assert_eq!(years.lines().count(), 3, "{years}");
        admin("audit verify").ok();

        fs::write("/tmp/clock", "+0").unwrap();
        admin("host set web1 --safety free").ok();
        let (_, writing, lock) = start_both();
        kill("-x corvid-broker");
        drop(lock);
        eventually("the gate ends", || pids("-x corvid-gate").is_empty());

        // To the gate, this is its clock leaping ahead.
        sh("touch -d '400 days ago' /home/deploy/.local/state/corvid-gate/calls/*");
        admin("start").ok();
        warm_up();
        assert_written_once(finish(writing));
    });
}

#[test]
fn a_full_disk_on_the_server_fails_a_put_whole_and_reads_go_on() {
    lab(|| {
        serve_freely("");
        sh(
            "mount -t tmpfs -o size=1M,uid=$(id -u deploy) tmpfs /srv/out
             head -c 2M /dev/zero >/tmp/large; \
             echo old | install -o deploy /dev/stdin /srv/out/file",
        );

        sh_as(
            "agent",
            "cd /tmp; corvid-ssh --put --overwrite web1 large /srv/out/file",
        )
        .fails(1, "No space left");
        assert_eq!(
            call("cat /srv/out/file; ls -A /srv/out").ok(),
            "old\nfile\n"
        );
    });
}

/// strace kills the broker as it enters the nth call of a kind, for each n that a change reaches.
#[test]
fn a_kill_at_every_write_of_every_change_leaves_all_stores_whole() {
    lab(|| {
        serve_freely("");

        let proposal =
            agent(&["--json", "--propose", "web1", "sync", "--reason", "r"]).json()["id"]
                .as_str()
                .unwrap()
                .to_string();
        admin("stop").ok();

        sh(&format!(
            "cp -a {HOME} /srv/before; echo 'another passphrase' >/tmp/new"
        ));

        let changes = [
            (
                "",
                format!(
                    "host add web2 a@b --host-key {} --allow id",
                    fingerprint("/run/lab/host.pub")
                ),
            ),
            (
                &*format!("echo '# edited' >>{HOME}/roles/web.toml"),
                "apply --yes".into(),
            ),
            ("", "passphrase".into()),
            ("", "halt".into()),
            ("", format!("proposal accept {proposal} --yes")),
        ];

        let mut kills = 0;
        for (edit, change) in &changes {
            for call in ["fsync", "rename", "fdatasync", "pwrite64"] {
                for nth in 1.. {
                    sh(&format!("rm -r {HOME}; cp -a /srv/before {HOME}; {edit}"));

                    let mut traced = command("root", "strace");
                    traced.args([
                        "-fqo/dev/null",
                        "-uowner",
                        &format!("-etrace={call}"),
                        &format!("-einject={call}:signal=KILL:when={nth}"),
                        "corvid-admin",
                    ]);
                    traced.envs([
                        ("CORVID_SSH_PASSPHRASE_FILE", "/run/lab/passphrase"),
                        ("CORVID_SSH_NEW_PASSPHRASE_FILE", "/tmp/new"),
                    ]);
                    if traced.args(change.split(' ')).run().status == 0 {
                        break;
                    }
                    kills += 1;

                    assert_stores_are_whole(&format!("{change} {call} {nth}"));
                }
            }
        }

        assert!(kills >= 30, "{kills}");
    });
}

/// The vault opens with the old passphrase or the new one, and the policy has lost nothing.
fn assert_stores_are_whole(case: &str) {
    let run = |words: &str, passphrase: &str| {
        admin_command(words)
            .env("CORVID_SSH_PASSPHRASE_FILE", passphrase)
            .run()
    };

    let passphrase = ["/run/lab/passphrase", "/tmp/new"]
        .into_iter()
        .find(|file| run("audit verify", file).status == 0)
        .unwrap_or_else(|| panic!("{case}: {:?}", admin("audit verify")));

    // What is on disk is at most an edit that is not applied yet, and takes no host away.
    let applied = run("apply --yes", passphrase).ok();
    assert!(!applied.contains("removed"), "{case}: {applied}");
    assert!(!applied.contains("detached"), "{case}: {applied}");
}

fn broker_memory() -> u64 {
    memory(pids("-x corvid-broker")[0], "VmHWM")
}

#[test]
fn a_server_that_sends_garbage_or_no_end_costs_one_call() {
    lab(|| {
        serve("timeout = '2s'\nmax_output = '1MiB'");

        let hello = FromGate::Hello(Hello::new([0; 32], "x", 1));
        fs::write(
            "/tmp/hello",
            [format!("{GREETING}2\n").into_bytes(), frame::encode(&hello)].concat(),
        )
        .unwrap();
        fs::write(
            "/tmp/role",
            frame::encode(&FromGate::Role("x".repeat(60_000))),
        )
        .unwrap();
        sh("cp /usr/bin/corvid-gate /tmp/gate");
        fs::write(
            format!("/proc/{}/clear_refs", pids("-x corvid-broker")[0]),
            "5",
        )
        .unwrap();

        let before = broker_memory();
        let gates = [
            ("exec yes", 255, "no gate answered"),
            ("exec yes >&2", 255, "no gate answered"),
            (
                "cat /tmp/hello; exec cat /dev/urandom",
                255,
                "the link to web1 was lost",
            ),
            (
                "cat /tmp/hello; printf '\\377\\377\\377\\377'; exec cat >/dev/null",
                255,
                "over the limit",
            ),
            (
                "cat /tmp/hello; while cat /tmp/role; do :; done",
                124,
                "stopped answering",
            ),
        ];
        for (script, status, reason) in gates {
            fs::write("/tmp/false", format!("#!/bin/sh\n{script}\n")).unwrap();
            sh("install /tmp/false /usr/bin/corvid-gate");

            assert!(
                call("true").fails(status, reason).stderr.len() < 3000,
                "{script}"
            );
            eventually("it is cut off", || pids("-u deploy").is_empty());
        }

        let listener = TcpListener::bind("127.0.0.1:2200").unwrap();
        thread::spawn(move || {
            for (mut stream, start) in listener.incoming().flatten().zip(["", "SSH-2.0-x\r\n"]) {
                while stream
                    .write_all(&[start.as_bytes(), &[0xfe; 4096]].concat())
                    .is_ok()
                {}
            }
        });

        add_host_at("noise", "deploy@127.0.0.1:2200", "");
        for _ in 0..2 {
            agent(&["noise", "true"]).fails(255, "cannot connect");
        }

        assert!(broker_memory() < before + (80 << 10));
        sh("install /tmp/gate /usr/bin/corvid-gate");
        call("true").ok();
    });
}

#[test]
fn a_caller_that_sends_garbage_or_no_end_harms_no_other() {
    lab(|| {
        serve_freely("");

        admin("agent add raw --user root --host web1").ok();
        let to = Destination {
            host: "web1".into(),
            ..Destination::default()
        };
        let ask = Ask::Run {
            to,
            line: "wc -c".into(),
            only_reads: false,
            patience: Patience::default(),
        };
        let valid = [
            frame::encode(&VERSION),
            frame::encode(&Request {
                token: None,
                task: None,
                ask,
            }),
        ]
        .concat();

        let mut seed = 7u32;
        let mut random = || {
            seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (seed >> 16) as usize
        };

        for round in 0..400 {
            let mut bytes = [&valid[..], &[0xff; 8]].concat();
            bytes[random() % valid.len()] = random() as u8;

            let mut stream = UnixStream::connect(format!(
                "{HOME}/{}",
                ["agent/broker.sock", "operator.sock"][round % 2]
            ))
            .unwrap();

            // The broker may hang up at any point.
            let _ = stream.write_all(&bytes);
            let _ = stream.shutdown(std::net::Shutdown::Write);
            let _ = stream.read_to_end(&mut Vec::new());
        }

        let mut endless = UnixStream::connect(format!("{HOME}/agent/broker.sock")).unwrap();
        assert!((0..100_000).any(|_| endless.write_all(&[0x7f; 4096]).is_err()));

        let _silent: Vec<_> = (0..900)
            .map(|_| UnixStream::connect(format!("{HOME}/agent/broker.sock")).unwrap())
            .collect();
        call("true").ok();
        assert_eq!(admin("status --json").json()["running"], 0);
        admin("audit verify").ok();
    });
}

/// With an OpenSSH that has PerSourcePenalties, the last call would be blocked. With any, the
/// failures are counted.
#[test]
fn failed_logins_to_one_server_are_spaced_so_that_it_blocks_nobody() {
    lab(|| {
        serve("");

        let pin = fingerprint("/run/lab/host.pub");
        for number in 0..5 {
            admin(&format!(
                "host add bad{number} deploy@127.0.0.1 --host-key {pin} --role web --agent bot \
                 --tag bad"
            ))
            .ok();
        }

        let began = std::time::Instant::now();
        let refused = agent(&["--each", "tag:bad", "true"])
            .stdout
            .matches("refused the login")
            .count() as u64;

        // Each costs five seconds, and sshd blocks at fifteen.
        assert!(refused >= 3, "{refused}");
        assert!(5 * refused < 16 + began.elapsed().as_secs(), "{refused}");

        sh("ssh -oControlPath=none plain true");
        call("true").ok();
    });
}
