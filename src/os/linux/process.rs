//! Processes, as `/proc` has them.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::unistd::{Pid, getpgid};

use crate::os::portable::shortage::read_dir;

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
    let Ok(entries) = read_dir("/proc") else {
        return usage;
    };

    let pids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    for pid in pids {
        if getpgid(Some(Pid::from_raw(pid))) != Ok(Pid::from_raw(group)) {
            continue;
        }
        usage.add_status(pid);
        if let Some(temp) = temp {
            usage.add_open_files(pid, temp);
        }
    }
    usage
}

impl Usage {
    fn add_status(&mut self, pid: i32) {
        // A process chooses its own name, which need not be UTF-8.
        let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);

        self.threads += field(&status, "Threads:");
        self.memory += (field(&status, "RssAnon:") + field(&status, "RssShmem:")) * 1024;
    }

    fn add_open_files(&mut self, pid: i32, temp: &Path) {
        let Ok(entries) = read_dir(format!("/proc/{pid}/fd")) else {
            return;
        };

        for entry in entries.flatten() {
            let link = entry.path();
            if fs::read_link(&link).is_ok_and(|target| target.starts_with(temp))
                && let Ok(file) = fs::metadata(&link)
            {
                self.temp_files.insert(file.ino(), file.blocks() * 512);
            }
        }
    }
}

fn field(status: &str, name: &str) -> u64 {
    let number = status.lines().find_map(|line| {
        let value = line.strip_prefix(name)?;
        value.split_whitespace().next()?.parse().ok()
    });
    number.unwrap_or(0)
}

/// Asks the kernel to kill this process and its children before the server's own when memory runs
/// out.
pub fn prefer_as_oom_victim() {
    // Some containers mount this read-only. The memory limit holds without it.
    let _ = fs::write("/proc/self/oom_score_adj", "500");
}
