//! Large output and files, beside ssh and scp.

use std::process::Command;

use crate::commands::{ours, ssh};
use crate::lab::*;
use crate::measure::{self, compare, median_of};

pub fn bulk() {
    sh("cd /srv/data; head -c 64M /dev/urandom >64; for n in $(seq 8); do cat 64; done >512");

    compare(
        "64 MiB of output, 50 ms",
        3,
        &mut ssh("far", "cat /srv/data/64"),
        &mut ours(&["far", "cat /srv/data/64"]),
    );
    compare(
        "512 MiB of output, loopback",
        5,
        &mut ssh("plain", "cat /srv/data/512"),
        &mut ours(&["web1", "cat /srv/data/512"]),
    );

    sh("rm /srv/data/{64,512}");
}

pub fn files() {
    sh(
        "cd /tmp; head -c 4K /dev/urandom >4K; head -c 40M /dev/urandom >40M; \
         head -c 64M /dev/urandom >64M
         for n in $(seq 8); do cat 64M; done >512M; install -o deploy 64M 512M /srv/data/",
    );

    against_scp();
    peak_memory();
    command_during_a_transfer();

    sh("rm /tmp/{4K,40M,64M,512M,copy} /srv/data/*");
}

fn against_scp() {
    let scp = |from: &str, to: &str| {
        let mut command = Command::new("/usr/bin/scp");
        command.args([from, to]);
        command
    };

    let rows = [
        ("put", "4K", "far", 10),
        ("get", "64M", "far", 3),
        ("put", "40M", "far", 3),
        ("get", "512M", "plain", 3),
        ("put", "512M", "plain", 3),
    ];
    for (verb, size, alias, rounds) in rows {
        let (host, distance) = if alias == "far" {
            ("far", "50 ms")
        } else {
            ("web1", "loopback")
        };
        let local = format!("/tmp/{size}");
        let remote = format!("/srv/data/{size}");
        let (from, to, mut theirs) = match verb {
            "put" => (&local, &remote, scp(&local, &format!("{alias}:{remote}"))),
            _ => (&remote, &local, scp(&format!("{alias}:{remote}"), &local)),
        };
        measure::time(&mut ssh(alias, "true"));
        compare(
            &format!("{verb} of {size}iB against scp, {distance}"),
            rounds,
            &mut theirs,
            &mut ours(&[&format!("--{verb}"), "--overwrite", host, from, to]),
        );
    }
}

fn peak_memory() {
    let broker = pids("-x corvid-broker")[0];
    let peak = |size: &str| {
        std::fs::write(format!("/proc/{broker}/clear_refs"), "5").unwrap();
        measure::time(&mut ours(&[
            "--get",
            "--overwrite",
            "web1",
            &format!("/srv/data/{size}"),
            &format!("/tmp/{size}"),
        ]));
        format!("{} MiB", memory(broker, "VmHWM") / 1024)
    };

    println!(
        "| the broker's peak memory in a get of 64 and 512 MiB | | {}, {} | |",
        peak("64M"),
        peak("512M")
    );
}

fn command_during_a_transfer() {
    let small = || {
        median_of(
            (0..15)
                .map(|_| measure::time(&mut ours(&["far", "uname"])))
                .collect(),
        )
    };

    let usual = small();
    for words in [
        ["--get", "far", "/srv/data/512M", "/tmp/copy"],
        ["--put", "far", "/tmp/64M", "/srv/data/copy"],
    ] {
        let transfer = ours(&words).start();
        std::thread::sleep(std::time::Duration::from_millis(400));
        measure::report(
            &format!(
                "a command during a large {}, against its usual time, 50 ms",
                &words[0][2..]
            ),
            usual,
            small(),
        );
        finish(transfer).ok();
    }
}
