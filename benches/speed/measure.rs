//! Timing two commands in turns, so that both meet the same noise.

use std::process::{Command, Stdio};
use std::time::Instant;

/// Milliseconds from the start of a process to its exit.
pub fn time(command: &mut Command) -> f64 {
    let began = Instant::now();
    let status = command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .unwrap();
    let elapsed = since(began);
    assert!(status.success(), "{command:?}: {status}");
    elapsed
}

pub fn since(began: Instant) -> f64 {
    began.elapsed().as_secs_f64() * 1000.0
}

/// The median time of each, after one round to warm both.
pub fn interleave(rounds: usize, baseline: &mut Command, ours: &mut Command) -> (f64, f64) {
    let times: Vec<_> = (0..=rounds).map(|_| (time(baseline), time(ours))).collect();
    let (baseline, ours) = times.into_iter().skip(1).unzip();
    (median_of(baseline), median_of(ours))
}

pub fn compare(work: &str, rounds: usize, baseline: &mut Command, ours: &mut Command) {
    let (baseline, ours) = interleave(rounds, baseline, ours);
    report(work, baseline, ours);
}

pub fn report(work: &str, baseline: f64, ours: f64) {
    let (ratio, way) = if ours <= baseline {
        (baseline / ours, "faster")
    } else {
        (ours / baseline, "the time")
    };

    let shown = |time: f64| {
        if time < 100.0 {
            format!("{time:.2} ms")
        } else {
            format!("{time:.0} ms")
        }
    };

    println!(
        "| {work} | {} | {} | {ratio:.2}x {way} |",
        shown(baseline),
        shown(ours)
    );
}

pub fn median_of(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
