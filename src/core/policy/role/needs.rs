//! What a template may do beyond its arguments and the base.

use std::path::Path;

use crate::core::policy::paths::roots::check_root;

#[derive(Debug, Clone, Default)]
pub struct Needs {
    /// Files and trees to read, whole. Those that a server lacks are skipped.
    pub read: Vec<String>,
    /// Folders whose names it may list.
    pub list: Vec<String>,
    /// Paths that it tries and does without. They stay closed, with no notice.
    pub probes: Vec<String>,
    pub write: Vec<String>,
    /// How the names of its own cache folders start. Only a pack can give this.
    pub cache: Option<String>,
    /// Unix sockets, or folders of them.
    pub sockets: Vec<String>,
    /// Programs that it may start.
    pub programs: Vec<String>,
    /// It may start any system program.
    pub any_program: bool,
    pub network: bool,
    pub netlink: bool,
    /// It may change the mode, owner and times of files that it may not write.
    pub metadata: bool,
    /// It may signal processes other than its own.
    pub signals: bool,
    /// It may read the account's kubeconfig and the files that it names, and start the plugins that
    /// it names.
    pub kubeconfig: bool,
}

/// Needs that stand for several others.
#[rustfmt::skip]
const SETS: &[(&str, &[&str])] = &[
    ("processes", &[
        "read:/proc",
    ]),
    ("hardware", &[
        "read:/sys",
        "read:/run/udev/data",
        "read:/etc/udev/udev.conf",
    ]),
    ("journal", &[
        "read:/proc",
        "read:/run/log/journal",
        "read:/var/log/journal",
        "read:/etc/machine-id",
    ]),
    ("systemd", &[
        "read:/proc",
        "read:/etc/systemd",
        "read:/etc/machine-id",
        "read:/sys/fs/cgroup",
        "socket:/run/dbus/system_bus_socket",
        "socket:/run/systemd/private",
    ]),
    ("docker", &[
        "socket:/run/docker.sock",
    ]),
    ("resolver", &[
        "read:/etc/hosts",
        "read:/etc/host.conf",
        "read:/etc/resolv.conf",
        "read:/etc/gai.conf",
        "read:/etc/services",
    ]),
    ("tls", &[
        "read:/etc/ssl/certs",
        "read:/etc/ssl/openssl.cnf",
        "read:/etc/pki/ca-trust",
        "read:/etc/pki/tls/openssl.cnf",
        "read:/etc/crypto-policies",
    ]),
];

/// Trees whose files the kernel makes up.
#[rustfmt::skip]
const KERNEL_TREES: &[&str] = &[
    "/proc",
    "/sys",
    "/dev",
];

impl Needs {
    pub fn only(need: &str) -> Result<Needs, String> {
        let mut needs = Needs::default();
        needs.add(need)?;
        Ok(needs)
    }

    pub fn add(&mut self, need: &str) -> Result<(), String> {
        match need.split_once(':').unwrap_or((need, "")) {
            ("read", path) => self.read.push(check_root(path)?),
            ("list", path) => self.list.push(check_root(path)?),
            ("probes", path) => self.probes.push(check_root(path)?),
            ("write", path) => self.write.push(check_root(path)?),
            ("socket", path) => self.sockets.push(check_root(path)?),
            ("program", name) if !name.is_empty() => self.programs.push(name.into()),
            ("programs", "") => self.any_program = true,
            ("network", "") => {
                self.network = true;
                self.add("resolver")?;
                self.add("tls")?;
            }
            ("netlink", "") => self.netlink = true,
            ("metadata", "") => self.metadata = true,
            ("signals", "") => self.signals = true,
            ("kubeconfig", "") => self.kubeconfig = true,
            _ => {
                for member in members_of(need)? {
                    self.add(member)?;
                }
            }
        }
        Ok(())
    }

    /// Whether a path in `read` is the kernel's, or one of the machine's own that hold no settings
    /// to hide.
    pub fn is_of_the_machine(path: &str) -> bool {
        // A unit file can hold a secret in its `Environment=`.
        let sets = SETS.iter().filter(|(name, _)| *name != "systemd");
        let mut members = sets.flat_map(|(_, members)| *members);
        if members.any(|need| need.strip_prefix("read:") == Some(path)) {
            return true;
        }

        let path = Path::new(path);
        KERNEL_TREES.iter().any(|top| path.starts_with(top))
    }

    pub fn starts_programs(&self) -> bool {
        self.any_program || self.kubeconfig || !self.programs.is_empty()
    }

    pub fn changes_things(&self) -> bool {
        !self.write.is_empty() || self.metadata || self.signals
    }

    /// Whether it talks to a daemon or to the network.
    pub fn connects(&self) -> bool {
        self.network || !self.sockets.is_empty()
    }

    /// Whether anything but reading files and starting named programs is asked for.
    pub fn reaches_out(&self) -> bool {
        self.any_program
            || self.kubeconfig
            || self.netlink
            || self.connects()
            || self.changes_things()
    }
}

fn members_of(need: &str) -> Result<&'static [&'static str], String> {
    if let Some((_, members)) = SETS.iter().find(|(name, _)| *name == need) {
        return Ok(members);
    }

    let sets: Vec<_> = SETS.iter().map(|(name, _)| *name).collect();
    Err(format!(
        "unknown need `{need}`: use read:PATH, list:PATH, probes:PATH, write:PATH, socket:PATH, \
         program:NAME, programs, network, netlink, metadata, signals, kubeconfig, {}",
        sets.join(", ")
    ))
}
