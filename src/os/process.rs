//! Facts about processes, and this process's own limits.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::{Pid, getpgid};

/// What a process group holds now.
#[derive(Debug, Default)]
pub struct Usage {
    pub threads: u64,
    /// Anonymous and shared memory. File pages do not count, since the kernel can drop them.
    pub memory: u64,
    /// Sizes of the files open under the temporary folder, by inode. Removed files show only here.
    pub temp_files: HashMap<u64, u64>,
}

pub fn group_usage(group: i32, temp: Option<&Path>) -> Usage {
    let mut usage = Usage::default();
    let pids = super::read_dir("/proc")
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    for pid in pids.filter(|&pid| getpgid(Some(Pid::from_raw(pid))) == Ok(Pid::from_raw(group))) {
        let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let field = |name| {
            status
                .lines()
                .find_map(|line| {
                    line.strip_prefix(name)?
                        .split_whitespace()
                        .next()?
                        .parse()
                        .ok()
                })
                .unwrap_or(0u64)
        };
        usage.threads += field("Threads:");
        usage.memory += (field("RssAnon:") + field("RssShmem:")) * 1024;
        let Some(temp) = temp else { continue };
        let open = super::read_dir(format!("/proc/{pid}/fd"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let in_temp =
            open.filter(|link| fs::read_link(link).is_ok_and(|target| target.starts_with(temp)));
        usage.temp_files.extend(
            in_temp
                .filter_map(|link| fs::metadata(link).ok())
                .map(|file| (file.ino(), file.blocks() * 512)),
        );
    }
    usage
}

/// The user at the other end of a Unix socket, as the kernel saw it connect.
pub fn peer_uid(socket: &impl AsFd) -> io::Result<u32> {
    Ok(getsockopt(socket, sockopt::PeerCredentials)?.uid())
}

/// The process's umask. Reading it means setting it, so no other thread may be making a file.
pub fn umask() -> u32 {
    let mask = nix::sys::stat::umask(nix::sys::stat::Mode::S_IRWXO);
    nix::sys::stat::umask(mask);
    mask.bits()
}

/// Lifts the soft limit on descriptors to the hard one.
pub fn raise_file_limit() -> io::Result<()> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?)
}

/// Asks the kernel to kill this process and its children before the server's own when memory runs out.
pub fn prefer_as_oom_victim() {
    // Some containers mount this read-only. The memory limit holds without it.
    let _ = fs::write("/proc/self/oom_score_adj", "500");
}
