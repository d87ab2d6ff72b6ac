//! Landlock rulesets for an exact ABI. Nothing is dropped as "best effort": a right that is asked for is enforced.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, RulesetAttr, Scope,
};

use super::checked;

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
    fd: OwnedFd,
    abi: ABI,
}

/// The newest ABI that both the kernel and this program know, or 0 without Landlock.
pub fn landlock_abi() -> u8 {
    // SAFETY: with a null attribute and the version flag, the call only returns a number.
    let reported = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1) };
    // Some vendor kernels report an ABI whose rulesets they reject.
    (1..=reported.clamp(0, 10) as u8)
        .rev()
        .find(|&abi| Ruleset::new(abi, false, false).is_ok())
        .unwrap_or(0)
}

impl Ruleset {
    /// A ruleset that denies all that `abi` can, but for the network and signals where those are allowed.
    pub fn new(abi: u8, network: bool, signals: bool) -> io::Result<Ruleset> {
        let abi = ABI::from(i32::from(abi));
        let ports = if network {
            BitFlags::EMPTY
        } else {
            AccessNet::from_all(abi)
        };
        let scopes = Scope::from_all(abi)
            & !if signals {
                Scope::Signal.into()
            } else {
                BitFlags::EMPTY
            };
        let build = || {
            let strict =
                landlock::Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
            let ruleset = strict.handle_access(AccessFs::from_all(abi))?;
            let ruleset = if ports.is_empty() {
                ruleset
            } else {
                ruleset.handle_access(ports)?
            };
            if scopes.is_empty() {
                ruleset
            } else {
                ruleset.scope(scopes)?
            }
            .create()
        };
        let fd = Option::from(build().map_err(io::Error::other)?);
        Ok(Ruleset {
            fd: fd.ok_or_else(|| io::Error::other("the kernel made no Landlock ruleset"))?,
            abi,
        })
    }

    pub fn allow(&self, file: impl AsFd, is_folder: bool, access: Access) -> io::Result<()> {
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
        let rights = rights
            & if is_folder {
                AccessFs::from_all(self.abi)
            } else {
                AccessFs::from_file(self.abi)
            };
        if rights.is_empty() {
            Ok(())
        } else {
            self.add(file.as_fd().as_raw_fd(), rights)
        }
    }

    /// The crate's own call examines the file again, and allocates, which a child that shares our memory must not.
    pub(super) fn add(&self, fd: RawFd, rights: BitFlags<AccessFs>) -> io::Result<()> {
        #[repr(C, packed)]
        struct PathBeneath(u64, RawFd);
        let rule = PathBeneath(rights.bits(), fd);
        // SAFETY: `rule` has the layout of rule type 1, and outlives the call.
        checked(unsafe {
            libc::syscall(
                libc::SYS_landlock_add_rule,
                self.fd.as_raw_fd(),
                1,
                &raw const rule,
                0,
            )
        })
        .map(drop)
    }

    /// Confines the calling thread, and all that it starts.
    pub(super) fn enforce(&self) -> io::Result<()> {
        // SAFETY: the call takes only numbers.
        checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.fd.as_raw_fd(), 0) })
            .map(drop)
    }
}
