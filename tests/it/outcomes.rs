//! Every call has one true outcome, and a write runs at most once, whatever dies.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::lab::*;

const SLOW: &str = r#"
[commands.slow]
run = "sh -c {script}"
class = "write"
"#;

fn serve_slow(keys: &str) {
    sh("install -d -o deploy /srv/data");
    serve_with(
        &format!("{keys}\n{}{SLOW}", writing_role()),
        "--safety free",
    );
}

fn start_broker() {
    admin("start").ok();
}

fn id_of(result: &Value) -> &str {
    result["id"].as_str().unwrap()
}

/// A write that has begun, and that ends with status 7 once `/srv/data/go` exists.
fn begin_write() -> std::process::Child {
    sh("rm -f /srv/data/*");

    let line = "sh -c 'cd /srv/data; echo ran >>log; until [ -e go ]; do sleep 0.05; done; exit 7'";
    let child = agent_command(&["--json", "web1", line]).start();
    eventually("it starts", || exists("/srv/data/log"));
    child
}

#[test]
fn a_long_job_can_be_detached_fetched_and_cancelled() {
    lab(|| {
        serve_slow("");

        let detached = agent(&[
            "--json",
            "--detach",
            "web1",
            "echo a; sleep 1; echo b >&2; false",
        ])
        .json();
        assert_eq!(detached["outcome"], "running", "{detached}");
        assert_eq!(detached["exit"], 75, "{detached}");

        for _ in 0..2 {
            assert_eq!(
                agent(&["--result", id_of(&detached)]),
                Out {
                    status: 1,
                    stdout: "a\n".into(),
                    stderr: "b\n".into()
                }
            );
        }

        for line in ["echo begun; sleep 50", "sh -c 'echo begun; sleep 50'"] {
            let long = agent(&["--json", "--detach", "web1", line]).json();
            eventually("it starts", || !pids("-x sleep").is_empty());
            agent(&["--cancel", id_of(&long)]).ok();

            let stdout = agent(&["--result", id_of(&long)])
                .fails(255, "cancelled")
                .stdout;
            assert_eq!(stdout, "begun\n");
            eventually("it is killed", || pids("-x sleep").is_empty());
        }
    });
}

#[test]
fn held_output_is_bounded_and_never_on_disk() {
    lab(|| {
        serve_slow("");

        let big = agent(&[
            "--json",
            "--detach",
            "web1",
            "perl -e 'print qq(HELD${\\ q(TEXT)}\\n) x 100000 for 1..30'",
        ])
        .json();

        eventually("it ends", || {
            read(&format!("{HOME}/state/audit.jsonl")).contains("27000000")
        });
        let kept = agent(&["--result", id_of(&big)])
            .fails(125, "more than the broker holds")
            .stdout
            .len();
        assert!((12 << 20..=17 << 20).contains(&kept), "{kept}");

        sh(&format!("! grep -r HELDTEXT {HOME}"));
        assert_eq!(
            call("sh -c 'head -c 40000000 /dev/zero'").ok().len(),
            40_000_000,
            "a caller who stays gets all of it"
        );
    });
}

#[test]
fn a_write_that_times_out_or_overflows_says_so() {
    lab(|| {
        serve_slow("timeout = '1s'\nmax_output = '1KiB'");
        warm_up();

        let stdout = call("sh -c 'echo so far; sleep 50'")
            .fails(124, "timed out")
            .stdout;
        assert_eq!(stdout, "so far\n");
        call("sh -c 'seq 100000; touch /srv/data/finished; exit 3'")
            .fails(125, "ran to its end with status 3");
        call("touch /srv/data/first; touch /srv/second")
            .fails(255, "the commands before this one have run");
        assert_eq!(
            json_lines(&admin("audit --json -n 1").ok())[0]["decision"],
            "allow"
        );
        assert!(
            exists("/srv/data/finished"),
            "a write is not cut off for its output"
        );
    });
}

#[test]
fn a_write_finishes_when_its_link_or_its_broker_is_lost() {
    lab(|| {
        serve_slow("");
        let writing = begin_write();
        kill("-u deploy -x 'sshd(-session)?'");
        sh("touch /srv/data/go");
        let result = finish(writing).json();
        assert_eq!(result["outcome"], "done", "{result}");
        assert_eq!(result["exit"], 7, "{result}");
        let notice = result["notices"][0].as_str().unwrap();
        assert!(notice.contains("gate's record"), "{result}");

        for (victim, revive) in [
            ("-x corvid-broker", start_broker as fn()),
            ("-x 'sshd(-session)?'", || restart_sshd("")),
        ] {
            let writing = begin_write();
            kill(victim);
            let result = finish(writing).json();
            assert_eq!(result["outcome"], "unknown", "{result}");

            let message = result["message"].as_str().unwrap();
            assert!(message.contains("Do not repeat it"), "{result}");

            revive();
            let fetching = agent_command(&["--result", id_of(&result)]).start();
            sh("touch /srv/data/go");
            finish(fetching).fails(7, "gate's record");
            assert_eq!(read("/srv/data/log"), "ran\n");
            assert_eq!(
                json_lines(&admin(&format!("audit --json --id {}", id_of(&result))).ok())
                    .pop()
                    .unwrap()["exit"],
                7
            );
        }

        let writing = begin_write();
        kill("-x corvid-gate");
        let result = finish(writing).json();
        agent(&["--result", id_of(&result)]).fails(255, "the gate started this call and died");
        admin("host set web1 --address localhost --keep-credential").ok();
        agent(&["--result", id_of(&result)]).fails(255, "the host has changed since");
    });
}

#[test]
fn five_hundred_writes_under_random_kills_run_at_most_once_and_are_all_recorded() {
    lab(|| {
        serve_slow("");

        let next = AtomicUsize::new(0);
        let write = || {
            let mut results = Vec::new();
            while let number @ ..500 = next.fetch_add(1, Ordering::Relaxed) {
                warm_up();
                results.push((
                    number,
                    call_json(&format!(
                        "sh -c 'sleep 0.01; echo {number} >>/srv/data/log; sleep 0.01'"
                    )),
                ));
            }
            results
        };

        let results: Vec<_> = thread::scope(|scope| {
            let writers = [(); 4].map(|()| scope.spawn(write));
            let mut seed = 7u64;
            while next.load(Ordering::Relaxed) < 500 {
                seed = seed
                    .wrapping_mul(6364136223846793005)
                    .wrapping_add(1442695040888963407);
                let target = next.load(Ordering::Relaxed) + 5 + (seed >> 40) as usize % 15;
                eventually("writes go on", || {
                    next.load(Ordering::Relaxed) >= target.min(500)
                });
                thread::sleep(Duration::from_micros((seed >> 20) % 20_000));
                match (seed >> 33) % 3 {
                    0 => kill("-x corvid-gate"),
                    1 => restart_sshd(""),
                    _ => {
                        kill("-x corvid-broker");
                        eventually("it restarts", || admin("start").status == 0);
                    }
                }
            }

            writers
                .into_iter()
                .flat_map(|writer| writer.join().unwrap())
                .collect()
        });

        eventually("stragglers end", || pids("-x sh").is_empty());
        let mut runs: HashMap<usize, usize> = HashMap::new();
        for number in read("/srv/data/log").lines() {
            *runs.entry(number.parse().unwrap()).or_default() += 1;
        }

        let started = |path: &str| -> HashSet<_> {
            json_lines(&read(path))
                .into_iter()
                .filter(|entry| entry["event"] == "start")
                .map(|entry| entry["id"].clone())
                .collect()
        };

        let at_broker = started(&format!("{HOME}/state/audit.jsonl"));
        let at_gate = started(RECORD);
        let mut tally: HashMap<String, usize> = HashMap::new();
        for (number, first) in &results {
            let ran = runs.get(number).copied().unwrap_or(0);
            let last = if first["outcome"] == "unknown" {
                agent(&["--json", "--result", id_of(first)]).json()
            } else {
                first.clone()
            };
            assert!(ran <= 1, "{number} ran {ran} times: {first}");
            if ran == 1 {
                assert!(at_broker.contains(&first["id"]), "{number}: {first}");
                assert!(at_gate.contains(&first["id"]), "{number}: {first}");
            }
            match last["outcome"].as_str().unwrap() {
                "done" if last["exit"] == 0 => assert_eq!(ran, 1, "{last}"),
                "not-started" | "refused" => assert_eq!(ran, 0, "{last}"),
                outcome => assert!(["unknown", "done"].contains(&outcome), "{last}"),
            }
            *tally
                .entry(format!("{} then {}", first["outcome"], last["outcome"]))
                .or_default() += 1;
        }

        eprintln!("{tally:?}");
        assert_eq!(results.len(), 500);
        assert!(
            results
                .iter()
                .any(|(_, first)| first["outcome"] == "unknown")
        );
        assert!(runs.len() > 250);
        admin("audit verify").ok();
    });
}
