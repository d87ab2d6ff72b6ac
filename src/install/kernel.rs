//! Whether this machine can confine a command at all, found by confining one.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use crate::core::policy::Role;
use crate::gate::program;
use crate::os::{
    self, Access, Account, Launch, Lifted, Privilege, Ruleset, Seccomp, Shape, Watched,
};

const UNGATED: &str =
    "or use the host with no gate, and so no sandbox: corvid-admin host set HOST --plain";

pub fn check(role: &Role, account: &Account) -> Result<(), String> {
    let landlock_abi = os::landlock_abi();
    if landlock_abi == 0 && !role.allow_without_landlock {
        return Err(format!(
            "this kernel has no Landlock, so the gate would refuse every call: boot one that \
             has, with landlock in lsm= (docs/servers.md lists them); or, from Linux 5.9, set \
             allow_without_landlock = true in the role; {UNGATED}"
        ));
    }

    start_confined(landlock_abi, account)
        .map_err(|error| format!("no command can be confined here: {error}; {UNGATED}"))
}

fn start_confined(landlock_abi: u8, account: &Account) -> io::Result<()> {
    let shell = program::find("sh")
        .map_err(io::Error::other)?
        .ok_or(io::ErrorKind::NotFound)?;
    let top = os::open_path(None, Path::new("/"), os::Links::Follow)?;
    let null = File::open("/dev/null")?;

    let mut ruleset = None;
    if landlock_abi > 0 {
        let rules = Ruleset::new(landlock_abi, Lifted::default())?;
        rules.allow(&top, Shape::Folder, Access::Execute)?;
        ruleset = Some(rules);
    }

    let launch = Launch {
        program: &CString::new(shell.path.as_os_str().as_encoded_bytes())?,
        argv: &[c"sh".into()],
        env: &[],
        cwd: top.as_fd(),
        stdio: [null.as_fd(); 3],
        account,
        privilege: Privilege::ReadFiles,
        limits: &[],
        ruleset,
        filter: Some(Seccomp {
            reads: Watched::None,
            free_forks: false,
            writer: false,
        }),
        dies_with_gate: true,
    };

    // Every step of confining is behind it once it has started.
    let (child, _listener) = launch
        .spawn()
        .map_err(|error| io::Error::other(error.to_string()))?;
    child.signal_group(libc::SIGKILL);
    child.wait();
    Ok(())
}
