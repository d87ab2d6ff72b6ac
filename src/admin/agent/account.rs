//! `doctor`'s checks of an agent's account: whether it has a way around corvid-ssh on this machine.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::{AccessFlags, faccessat};

use super::exposure;
use crate::admin::error::Error;
use crate::admin::system;
use crate::core::wire::operator::Finding;
use crate::local::home::{Home, variable};
use crate::local::passphrase::PASSPHRASE_FILE;
use crate::os::Account;

const KEEP_APART: &str = "give the agent an account of its own (docs/installing.md), or start it \
                          with `corvid-admin launch --`";

/// The groups that a stock sudoers file lets in.
#[rustfmt::skip]
const SUDO_GROUPS: [&str; 4] = [
    "root",
    "sudo",
    "wheel",
    "admin",
];

struct Examination {
    agent: Account,
    /// The account that this process runs as.
    own: Account,
    /// Whoever typed the command.
    operator: Account,
}

pub fn examine_account(home: &Home, user: &str) -> Result<Vec<Finding>, Error> {
    let Ok(agent) = Account::named(user) else {
        let missing = Finding::failed("it does not exist", "corvid-admin agent remove");
        return Ok(vec![missing]);
    };
    let examination = Examination {
        agent,
        own: Account::current()?,
        operator: system::invoker()?,
    };

    let mut found = vec![
        examination.other_keys(),
        examination.ssh_sockets(user),
        examination.our_secrets(home),
        examination.docker(),
        examination.sudo(),
    ];
    if !examination.can_act_as_agent() {
        found.push(Finding::passed(
            "(judged by the modes and groups that you can see: as root, doctor tries each as that \
             account)",
        ));
    }
    Ok(found)
}

impl Examination {
    fn other_keys(&self) -> Finding {
        let mut homes = exposure::entries(Path::new("/home"));
        homes.push(self.agent.home.clone());
        homes.push(self.operator.home.clone());
        homes.push("/root".into());

        let homes = exposure::unique(homes);
        self.out_of_reach(
            "other SSH keys",
            homes.iter().flat_map(|home| exposure::keys(home)).collect(),
            AccessFlags::R_OK,
            "remove them from that account, or chmod 600 them",
        )
    }

    fn ssh_sockets(&self, user: &str) -> Finding {
        let mut sockets = exposure::sockets(&self.agent);
        sockets.extend(exposure::sockets(&self.operator));
        let finding = self.out_of_reach(
            "an ssh-agent or an open ssh connection",
            sockets,
            AccessFlags::W_OK,
            "end it, or chmod 600 its socket",
        );

        // Another account's socket is in a folder that we cannot enter, but its process shows.
        if finding.fix.is_none()
            && !self.can_act_as_agent()
            && !output_of("pgrep", &["-u", user, "-x", "ssh-agent"]).is_empty()
        {
            return Finding::failed("it runs an ssh-agent", "end that process");
        }
        finding
    }

    fn our_secrets(&self, home: &Home) -> Finding {
        let runtime = exposure::runtime_folder(self.operator.uid);
        let mut secrets = vec![
            home.vault(),
            runtime.join("credentials/corvid-broker.service/passphrase"),
        ];
        if let Some(file) = variable(PASSPHRASE_FILE) {
            secrets.push(file);
        }

        self.out_of_reach(
            "the passphrase file or the vault",
            secrets,
            AccessFlags::R_OK,
            "chmod go= that file",
        )
    }

    fn docker(&self) -> Finding {
        self.out_of_reach(
            "Docker's socket, which is worth root",
            vec!["/run/docker.sock".into()],
            AccessFlags::W_OK,
            "take it out of the group docker",
        )
    }

    fn sudo(&self) -> Finding {
        if !self.agent_has_sudo() {
            return Finding::passed("it cannot use sudo");
        }
        let fix = format!(
            "remove its sudoers rules, and take it out of the groups sudo and wheel; or \
             {KEEP_APART}"
        );
        Finding::failed("it can use sudo", &fix)
    }

    fn agent_has_sudo(&self) -> bool {
        let name = &self.agent.name;
        if self.own.uid == 0 && File::open("/etc/sudoers").is_ok() {
            return self.agent.uid == 0 || sudo_lists_rules(&["-n", "-l", "-U", name]);
        }

        let groups = output_of("id", &["-Gn", name]);
        let mut groups = groups.split_whitespace();
        if groups.any(|group| SUDO_GROUPS.contains(&group)) {
            return true;
        }
        self.own.uid == self.agent.uid && sudo_lists_rules(&["-n", "-l"])
    }

    fn out_of_reach(
        &self,
        things: &str,
        paths: Vec<PathBuf>,
        access: AccessFlags,
        fix: &str,
    ) -> Finding {
        let reached: Vec<_> = exposure::unique(paths)
            .iter()
            .filter(|path| self.agent_may(path, access))
            .map(|path| path.to_string_lossy().into_owned())
            .collect();
        if reached.is_empty() {
            return Finding::passed(format!("it cannot reach {things}"));
        }

        // No mode keeps the operator's files from an agent that runs as the operator.
        let shares_account = self.agent.uid == self.operator.uid;
        let fix = if shares_account { KEEP_APART } else { fix };
        let what = format!("it can reach {things}: {}", reached.join(", "));
        Finding::failed(what, fix)
    }

    fn agent_may(&self, path: &Path, access: AccessFlags) -> bool {
        if self.own.uid == self.agent.uid {
            kernel_allows(path, access)
        } else if self.own.uid == 0 {
            self.agent.with_its_rights(|| kernel_allows(path, access))
        } else {
            modes_allow(&self.agent, path, access)
        }
    }

    fn can_act_as_agent(&self) -> bool {
        self.own.uid == 0 || self.own.uid == self.agent.uid
    }
}

fn kernel_allows(path: &Path, access: AccessFlags) -> bool {
    faccessat(AT_FDCWD, path, access, AtFlags::AT_EACCESS).is_ok()
}

/// Whether the permission bits let an account reach a path, and then use it so.
fn modes_allow(account: &Account, path: &Path, access: AccessFlags) -> bool {
    let mut folders = path.ancestors().skip(1);
    mode_allows(account, path, access)
        && folders.all(|folder| mode_allows(account, folder, AccessFlags::X_OK))
}

fn mode_allows(account: &Account, path: &Path, access: AccessFlags) -> bool {
    let Ok(found) = fs::metadata(path) else {
        return false;
    };
    if account.uid == 0 {
        return true;
    }

    let granted = if found.uid() == account.uid {
        found.mode() >> 6
    } else if account.is_in(found.gid()) {
        found.mode() >> 3
    } else {
        found.mode()
    };
    let wanted = access.bits() as u32;
    granted & wanted == wanted
}

fn sudo_lists_rules(arguments: &[&str]) -> bool {
    output_of("sudo", arguments).contains("may run")
}

/// Empty if the program is not there.
fn output_of(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program)
        .args(arguments)
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .output();
    match output {
        Ok(output) => String::from_utf8_lossy(&output.stdout).into_owned(),
        Err(_) => String::new(),
    }
}
