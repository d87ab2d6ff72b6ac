//! Landlock rulesets for an exact ABI. Nothing is dropped as "best effort": a right that is asked for is enforced.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};

/// What a rule grants on a file, or on everything under a folder.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    List,
    Read,
    Execute,
    /// Reading, and creating, changing and removing ordinary files.
    Write,
}

pub struct Ruleset {
    created: RulesetCreated,
    abi: ABI,
}

/// The newest ABI that both the kernel and this program know, or 0 without Landlock.
pub fn landlock_abi() -> u8 {
    // SAFETY: with a null attribute and the version flag, the call only returns a number.
    let reported = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1) };
    // Some vendor kernels report an ABI whose rulesets they reject.
    (1..=reported.clamp(0, 10) as u8).rev().find(|&abi| Ruleset::new(abi, false, false).is_ok()).unwrap_or(0)
}

impl Ruleset {
    /// A ruleset that denies all that `abi` can, but for the network and signals where those are allowed.
    pub fn new(abi: u8, network: bool, signals: bool) -> io::Result<Ruleset> {
        let abi = ABI::from(i32::from(abi));
        let ports = if network { BitFlags::EMPTY } else { AccessNet::from_all(abi) };
        let scopes = Scope::from_all(abi) & !if signals { Scope::Signal.into() } else { BitFlags::EMPTY };
        let build = || {
            let strict = landlock::Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
            let ruleset = strict.handle_access(AccessFs::from_all(abi))?;
            let ruleset = if ports.is_empty() { ruleset } else { ruleset.handle_access(ports)? };
            if scopes.is_empty() { ruleset } else { ruleset.scope(scopes)? }.create()
        };
        Ok(Ruleset { created: build().map_err(io::Error::other)?, abi })
    }

    pub fn allow(&mut self, file: impl AsFd, is_folder: bool, access: Access) -> io::Result<()> {
        use AccessFs::*;
        let rights = match access {
            Access::List => ReadDir.into(),
            Access::Read => ReadFile | ReadDir,
            Access::Execute => ReadFile | ReadDir | Execute,
            Access::Write => {
                ReadFile
                    | ReadDir
                    | WriteFile
                    | Truncate
                    | RemoveDir
                    | RemoveFile
                    | MakeDir
                    | MakeReg
                    | MakeSym
                    | MakeFifo
                    | Refer
            }
        };
        let rights = rights & if is_folder { AccessFs::from_all(self.abi) } else { AccessFs::from_file(self.abi) };
        if !rights.is_empty() {
            (&mut self.created).add_rule(PathBeneath::new(file, rights)).map_err(io::Error::other)?;
        }
        Ok(())
    }

    pub fn into_fd(self) -> io::Result<OwnedFd> {
        Option::from(self.created).ok_or_else(|| io::Error::other("the kernel made no Landlock ruleset"))
    }
}
