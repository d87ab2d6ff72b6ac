//! Many calls, large output, and a caller that floods. `CORVID_LOAD_CALLS` sets how many calls the
//! first test makes.

use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use crate::lab::*;

const CALLERS: usize = 32;

/// The resident KiB and open descriptors of the broker, and of the gate.
fn usage() -> [(u64, usize); 2] {
    ["-x corvid-broker", "-x corvid-gate"].map(|name| {
        let pid = pids(name)[0];
        (
            memory(pid, "VmRSS"),
            fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(),
        )
    })
}

#[test]
fn many_calls_from_many_callers_are_neither_lost_nor_crossed_and_leave_nothing() {
    lab(|| {
        serve_freely("");

        let each = std::env::var("CORVID_LOAD_CALLS").map_or(3200, |count| count.parse().unwrap())
            / CALLERS
            / 5;

        let fifth = |round: usize| {
            thread::scope(|scope| {
                for caller in 0..CALLERS {
                    scope.spawn(move || {
                        for number in 0..each {
                            let mark = format!("{round}-{caller}-{number}");
                            assert_eq!(call(&format!("basename {mark}")).ok(), mark + "\n");
                        }
                    });
                }
            });

            thread::sleep(std::time::Duration::from_millis(300));
            usage()
        };

        let samples: Vec<_> = (0..5).map(fifth).collect();
        eprintln!(
            "after each {} calls, KiB and descriptors of the broker and the gate: {samples:?}",
            each * CALLERS
        );

        for ((first_kib, first_open), (last_kib, last_open)) in
            samples[0].into_iter().zip(samples[4])
        {
            assert!(last_kib < first_kib + 3072, "{samples:?}");
            assert_eq!(last_open, first_open, "{samples:?}");
        }

        let shown = admin("audit --search basename --outcome done").ok();
        assert_eq!(shown.lines().count(), 5 * each * CALLERS);
        assert_eq!(sh("pgrep -u deploy -x basename || ls /tmp"), "");
        admin("audit verify").ok();
    });
}

#[test]
fn a_gigabyte_to_a_slow_reader_takes_bounded_memory_and_holds_up_no_other_call() {
    lab(|| {
        serve_freely("timeout = '10m'");
        sh("truncate -s 1G /var/log/huge");

        let before = usage();
        let mut reader = agent_command(&["--read", "web1", "/var/log/huge"]).start();
        let mut output = reader.stdout.take().unwrap();
        let mut piece = vec![0; 1 << 20];
        let mut most = [0; 2];
        for count in 0..1024 {
            output.read_exact(&mut piece).unwrap();
            if count % 128 == 64 {
                thread::sleep(std::time::Duration::from_millis(500));
                call("true").ok();
                most =
                    [0, 1].map(|end| most[end].max(usage()[end].0.saturating_sub(before[end].0)));
            }
        }

        finish(reader).ok();
        eprintln!("KiB more in the broker and the gate: {most:?}");
        assert!(most[0] < 48 << 10, "{most:?}");
        assert!(most[1] < 8 << 10, "{most:?}");
    });
}

#[test]
fn a_profile_that_floods_starves_neither_another_nor_the_operator() {
    lab(|| {
        serve_freely("timeout = '5m'");
        admin("host set web1 --agent default").ok();

        let _held: Vec<_> = (0..512)
            .map(|_| {
                agent_command(&["web1", "sleep 200"])
                    .stderr(std::process::Stdio::null())
                    .spawn()
                    .unwrap()
            })
            .collect();

        eventually("its share is full", || pids("-fx 'sleep 200'").len() == 512);
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    while !is_over.load(Ordering::Relaxed) {
                        call("true").fails(126, "512 calls under way");
                    }
                });
            }

            let is_other_served =
                (0..20).all(|_| sh_as("owner", "corvid-ssh web1 uname").status == 0);
            let status = admin("status");
            is_over.store(true, Ordering::Relaxed);

            assert!(is_other_served);
            status.ok();
        });

        admin("agent disable bot").ok();
        eventually("its calls are stopped", || {
            pids("-fx 'sleep 200'").is_empty()
        });
    });
}

#[test]
fn an_idle_broker_is_small_and_a_link_adds_little() {
    lab(|| {
        serve_freely("");

        let key = admin("credential add fleet").ok();
        append(
            KEYS,
            &format!(
                "restrict,command=\"{FORCED}\" {}\n",
                key.lines().last().unwrap()
            ),
        );
        configure("[agents.bot]", &(hosts_toml(30) + "[agents.bot]"));
        configure("hosts = [\"web1\"]", "hosts = [\"*\"]");

        let own = || memory(pids("-x corvid-broker")[0], "RssAnon");
        let before = own();
        agent(&["--each", "tag:many", "true"]).ok();
        eprintln!(
            "the broker has {before} KiB of its own, and {} with 30 more links",
            own()
        );
        assert!(before < 10 << 10);
        assert!(own() < before + (30 << 10));
    });
}
