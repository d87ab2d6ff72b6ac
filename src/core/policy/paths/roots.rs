//! Paths that every role may read, and paths that no role may write.

use std::path::{Component, Path};

/// Entries that any role may name as an argument. They hold nothing but facts about the machine.
const PUBLIC: &str = "\
    /dev/disk /dev/mapper /dev/null \
    /etc/alternatives /etc/apt/sources.list /etc/centos-release /etc/debian_version /etc/fstab /etc/group \
    /etc/host.conf /etc/hostname /etc/hosts /etc/issue /etc/localtime /etc/logrotate.conf /etc/logrotate.d \
    /etc/lsb-release /etc/nsswitch.conf /etc/os-release /etc/passwd /etc/protocols /etc/redhat-release \
    /etc/resolv.conf /etc/security/limits.conf /etc/security/limits.d /etc/services /etc/shells /etc/ssl/certs \
    /etc/sysctl.conf /etc/sysctl.d /etc/system-release /etc/timezone \
    /proc/buddyinfo /proc/cgroups /proc/cmdline /proc/cpuinfo /proc/devices /proc/diskstats /proc/filesystems \
    /proc/interrupts /proc/loadavg /proc/locks /proc/mdstat /proc/meminfo /proc/modules /proc/partitions \
    /proc/pressure /proc/softirqs /proc/stat /proc/swaps /proc/sys/fs /proc/sys/kernel /proc/sys/net/core \
    /proc/sys/net/ipv4 /proc/sys/net/netfilter /proc/sys/vm /proc/uptime /proc/version /proc/vmstat /proc/zoneinfo \
    /run/reboot-required /run/reboot-required.pkgs /run/systemd/resolve/resolv.conf \
    /run/systemd/resolve/stub-resolv.conf \
    /sys/block /sys/class /sys/devices /sys/fs/cgroup /sys/kernel/mm";

/// What may be named under `/proc/PID`. Not `environ`, `mem`, `cwd` or `root`.
const PUBLIC_OF_PROCESS: &str = "attr cgroup cmdline comm fd io limits mountinfo mounts net oom_adj oom_score \
    oom_score_adj sched smaps_rollup stat statm status task wchan";

/// What controls the account, the gate or the machine. `~` is the account's home folder.
pub(super) const CONTROLLING: &str = "\
    ~/.ssh ~/.bashrc ~/.bash_profile ~/.bash_login ~/.profile ~/.zshenv ~/.cshrc ~/.tcshrc ~/.pam_environment \
    ~/.config/fish ~/.config/systemd ~/.kube/config ~/.local/state/corvid-gate \
    /etc/corvid-ssh /etc/rancher/k3s/k3s.yaml /etc/ssh /etc/profile /etc/profile.d /etc/bash.bashrc /etc/bashrc /etc/zsh /etc/environment \
    /etc/passwd /etc/pam.d /etc/sudoers /etc/sudoers.d /etc/ld.so.preload /etc/ld.so.conf.d /var/lib/corvid-gate \
    /root/.ssh /usr/bin /usr/sbin /usr/lib /usr/local/bin /usr/local/sbin /bin /sbin /lib /proc /sys \
    /snap /nix /run/wrappers /run/current-system";

/// System programs, libraries and their data, which every sandbox can read.
pub fn system_folders() -> impl Iterator<Item = &'static str> {
    "/usr/bin /usr/sbin /usr/lib /usr/lib64 /usr/libexec /usr/share /usr/local/bin /usr/local/sbin /usr/local/lib \
     /usr/local/libexec /usr/local/share /bin /sbin /lib /lib64"
        .split(' ')
}

/// Whether every role may name this resolved path.
pub fn is_public(path: &Path) -> bool {
    let mut parts = path
        .strip_prefix("/proc")
        .into_iter()
        .flatten()
        .map(|part| part.to_str().unwrap_or_default());
    if parts
        .next()
        .is_some_and(|pid| pid == "self" || pid.parse::<u32>().is_ok())
    {
        let name = parts.next().map(|name| {
            if name == "task" {
                parts.nth(1).unwrap_or(name)
            } else {
                name
            }
        });
        return name.is_some_and(|name| PUBLIC_OF_PROCESS.split(' ').any(|public| public == name));
    }
    PUBLIC
        .split(' ')
        .chain(system_folders())
        .any(|public| path.starts_with(public))
}

/// A root as the role gives it, without a trailing slash.
pub(super) fn check_root(root: &str) -> Result<String, String> {
    let path = Path::new(root);
    if !(path.is_absolute() || path.starts_with("~"))
        || path.components().any(|part| part == Component::ParentDir)
    {
        return Err(format!(
            "`{root}` is not a full path: start it with / or ~/ and leave out `..`"
        ));
    }
    if root.contains(['*', '?', '\0']) {
        return Err(format!(
            "`{root}` is a pattern, and a folder is wanted: name the folder, and narrow it with `deny`"
        ));
    }
    Ok(path.components().as_path().to_string_lossy().into_owned())
}

/// Refuses a write root that plainly covers what controls the account. The gate checks again with links resolved.
pub(super) fn check_write_root(root: &str) -> Result<String, String> {
    let root = check_root(root)?;
    let path = Path::new(&root);
    let in_home = match path.strip_prefix("/home") {
        Ok(rest) => Path::new("~").join(rest.iter().skip(1).collect::<std::path::PathBuf>()),
        Err(_) => path.to_path_buf(),
    };
    match CONTROLLING
        .split(' ')
        .find(|guarded| in_home.starts_with(guarded) || Path::new(guarded).starts_with(&in_home))
    {
        Some(guarded) => Err(format!(
            "writing `{root}` covers {guarded}, which controls the account: name a narrower folder"
        )),
        None => Ok(root),
    }
}
