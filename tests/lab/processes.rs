//! Finding, measuring and ending the lab's processes.

use nix::sys::signal::{SIGKILL, Signal};
use nix::unistd::Pid;

use super::commands::sh;
use super::files::read;
use super::machine::is_inside;
use super::waiting::eventually;

/// The lab's live processes that `pgrep` finds with these arguments.
pub fn pids(pgrep: &str) -> Vec<i32> {
    sh(&format!("pgrep -r R,S,D,T {pgrep} || true"))
        .lines()
        .map(|pid| pid.parse().unwrap())
        .collect()
}

/// Kills the lab's processes that `pgrep` finds, and waits until they are gone.
pub fn kill(pgrep: &str) {
    let found = pids(pgrep);
    signal(&found, SIGKILL);
    eventually("they die", || {
        pids(pgrep).iter().all(|pid| !found.contains(pid))
    });
}

pub fn signal(pids: &[i32], signal: Signal) {
    assert!(is_inside());

    for &pid in pids {
        // It may have ended already.
        let _ = nix::sys::signal::kill(Pid::from_raw(pid), signal);
    }
}

/// A line of a process's status, such as `VmRSS`, in KiB.
pub fn memory(pid: i32, key: &str) -> u64 {
    let status = read(&format!("/proc/{pid}/status"));
    let line = status.lines().find(|line| line.starts_with(key)).unwrap();
    let amount = line.split_whitespace().nth(1).unwrap();
    amount.parse().unwrap()
}
