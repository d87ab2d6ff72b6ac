//! Paths that every role may read, and paths that no role may write.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

/// Entries that any role may name as an argument, with all below them. They hold nothing but facts
/// about the machine.
#[rustfmt::skip]
const PUBLIC: &[&str] = &[
    "/dev/disk",
    "/dev/mapper",
    "/dev/null",
    "/etc/alternatives",
    "/etc/apt/sources.list",
    "/etc/centos-release",
    "/etc/debian_version",
    "/etc/fstab",
    "/etc/group",
    "/etc/host.conf",
    "/etc/hostname",
    "/etc/hosts",
    "/etc/issue",
    "/etc/localtime",
    "/etc/logrotate.conf",
    "/etc/logrotate.d",
    "/etc/lsb-release",
    "/etc/nsswitch.conf",
    "/etc/os-release",
    "/etc/passwd",
    "/etc/protocols",
    "/etc/redhat-release",
    "/etc/resolv.conf",
    "/etc/security/limits.conf",
    "/etc/security/limits.d",
    "/etc/services",
    "/etc/shells",
    "/etc/ssl/certs",
    "/etc/sysctl.conf",
    "/etc/sysctl.d",
    "/etc/system-release",
    "/etc/timezone",
    "/proc/buddyinfo",
    "/proc/cgroups",
    "/proc/cmdline",
    "/proc/cpuinfo",
    "/proc/devices",
    "/proc/diskstats",
    "/proc/filesystems",
    "/proc/interrupts",
    "/proc/loadavg",
    "/proc/locks",
    "/proc/mdstat",
    "/proc/meminfo",
    "/proc/modules",
    "/proc/partitions",
    "/proc/pressure",
    "/proc/softirqs",
    "/proc/stat",
    "/proc/swaps",
    "/proc/sys/fs",
    "/proc/sys/kernel",
    "/proc/sys/net/core",
    "/proc/sys/net/ipv4",
    "/proc/sys/net/netfilter",
    "/proc/sys/vm",
    "/proc/uptime",
    "/proc/version",
    "/proc/vmstat",
    "/proc/zoneinfo",
    "/run/reboot-required",
    "/run/reboot-required.pkgs",
    "/run/systemd/resolve/resolv.conf",
    "/run/systemd/resolve/stub-resolv.conf",
    "/sys/block",
    "/sys/class",
    "/sys/devices",
    "/sys/fs/cgroup",
    "/sys/kernel/mm",
];

/// What may be named under `/proc/PID`. Not `environ`, `mem`, `cwd` or `root`.
#[rustfmt::skip]
const PUBLIC_OF_PROCESS: &[&str] = &[
    "attr",
    "cgroup",
    "cmdline",
    "comm",
    "fd",
    "io",
    "limits",
    "mountinfo",
    "mounts",
    "net",
    "oom_adj",
    "oom_score",
    "oom_score_adj",
    "sched",
    "smaps_rollup",
    "stat",
    "statm",
    "status",
    "task",
    "wchan",
];

/// System programs, libraries and their data, which every sandbox can read.
#[rustfmt::skip]
const SYSTEM_FOLDERS: &[&str] = &[
    "/usr/bin",
    "/usr/sbin",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/share",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/usr/local/lib",
    "/usr/local/libexec",
    "/usr/local/share",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
];

/// What controls the account, the gate or the machine. `~` is the account's home folder.
#[rustfmt::skip]
pub const CONTROLLING: &[&str] = &[
    "~/.ssh",
    "~/.bashrc",
    "~/.bash_profile",
    "~/.bash_login",
    "~/.profile",
    "~/.zshenv",
    "~/.cshrc",
    "~/.tcshrc",
    "~/.pam_environment",
    "~/.config/fish",
    "~/.config/systemd",
    "~/.kube/config",
    "~/.local/state/corvid-gate",
    "/etc/corvid-ssh",
    "/etc/rancher/k3s/k3s.yaml",
    "/etc/ssh",
    "/etc/profile",
    "/etc/profile.d",
    "/etc/bash.bashrc",
    "/etc/bashrc",
    "/etc/zsh",
    "/etc/environment",
    "/etc/passwd",
    "/etc/pam.d",
    "/etc/sudoers",
    "/etc/sudoers.d",
    "/etc/ld.so.preload",
    "/etc/ld.so.conf.d",
    "/var/lib/corvid-gate",
    "/root/.ssh",
    "/usr/bin",
    "/usr/sbin",
    "/usr/lib",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/bin",
    "/sbin",
    "/lib",
    "/proc",
    "/sys",
    "/snap",
    "/nix",
    "/run/wrappers",
    "/run/current-system",
];

pub fn system_folders() -> impl Iterator<Item = &'static str> {
    SYSTEM_FOLDERS.iter().copied()
}

/// Whether every role may name this resolved path.
pub fn is_public(path: &Path) -> bool {
    if let Some(inside) = inside_a_process(path) {
        return is_public_of_process(inside);
    }

    let mut public = PUBLIC.iter().chain(SYSTEM_FOLDERS);
    public.any(|top| path.starts_with(top))
}

/// What follows `/proc/PID` or `/proc/self`.
fn inside_a_process(path: &Path) -> Option<&Path> {
    let mut names = path.strip_prefix("/proc").ok()?.iter();
    let pid = names.next()?.to_str()?;

    let is_process = pid == "self" || pid.parse::<u32>().is_ok();
    is_process.then_some(names.as_path())
}

fn is_public_of_process(inside: &Path) -> bool {
    let is_listed = |name: &OsStr| PUBLIC_OF_PROCESS.iter().any(|public| name == *public);
    let mut names = inside.iter();
    let Some(name) = names.next() else {
        return false;
    };

    // A thread has the same files as its process, in `task/TID`.
    if name == "task"
        && let Some(of_thread) = names.nth(1)
    {
        return is_listed(of_thread);
    }
    is_listed(name)
}

/// A root as the role gives it, without a trailing slash.
pub fn check_root(root: &str) -> Result<String, String> {
    let path = Path::new(root);
    let is_full = path.is_absolute() || path.starts_with("~");
    if !is_full || path.components().any(|part| part == Component::ParentDir) {
        return Err(format!(
            "`{root}` is not a full path: start it with / or ~/ and leave out `..`"
        ));
    }
    if root.contains(['*', '?', '\0']) {
        return Err(format!(
            "`{root}` is a pattern, and a folder is wanted: name the folder, and narrow it with \
             `deny`"
        ));
    }
    Ok(path.components().as_path().to_string_lossy().into_owned())
}

/// Refuses a write root whose text covers what controls the account. The gate checks again with
/// links resolved.
pub fn check_write_root(root: &str) -> Result<String, String> {
    let root = check_root(root)?;
    let path = as_if_own_home(Path::new(&root));

    for guarded in CONTROLLING {
        if overlap(&path, Path::new(guarded)) {
            return Err(format!(
                "writing `{root}` covers {guarded}, which controls the account: name a narrower \
                 folder"
            ));
        }
    }
    Ok(root)
}

/// A role does not say which account has it, so any `/home/NAME` is taken for `~`.
fn as_if_own_home(path: &Path) -> PathBuf {
    let Ok(in_homes) = path.strip_prefix("/home") else {
        return path.into();
    };
    let rest: PathBuf = in_homes.iter().skip(1).collect();
    Path::new("~").join(rest)
}

/// Whether either path is the other, or inside it.
pub(super) fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An empty entry would be the start of every path.
    #[test]
    fn every_entry_is_a_full_path_below_the_top() {
        for entry in PUBLIC.iter().chain(SYSTEM_FOLDERS).chain(CONTROLLING) {
            assert_eq!(check_root(entry).as_deref(), Ok(*entry));
            assert_ne!(*entry, "/");
        }
    }

    #[test]
    fn only_the_listed_files_of_a_process_or_a_thread_are_public() {
        for path in [
            "self/status",
            "7/task",
            "7/task/8",
            "7/task/8/stat",
            "meminfo",
        ] {
            assert!(is_public(&Path::new("/proc").join(path)), "{path}");
        }
        for path in [
            "",
            "7",
            "7/environ",
            "7/root/etc/hosts",
            "7/task/8/mem",
            "x/stat",
        ] {
            assert!(!is_public(&Path::new("/proc").join(path)), "{path}");
        }
    }
}
