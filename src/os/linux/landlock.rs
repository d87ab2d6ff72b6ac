//! Landlock rulesets for an exact ABI. Nothing is dropped as "best effort": a right that is asked
//! for is enforced.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, RulesetAttr,
    RulesetCreated, RulesetError, Scope, make_bitflags,
};

use crate::os::portable::result::checked;

const CREATE_RULESET_VERSION: u32 = 1;
const RULE_PATH_BENEATH: u32 = 1;

/// What a rule grants on a file, or on everything under a folder.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    List,
    Read,
    Execute,
    /// Reading, and creating, changing and removing ordinary files.
    Write,
}

/// What a rule is made on. A rule on a folder holds for everything below it.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Folder,
    File,
}

impl Shape {
    pub fn of(file: &File) -> io::Result<Shape> {
        if file.metadata()?.is_dir() {
            Ok(Shape::Folder)
        } else {
            Ok(Shape::File)
        }
    }
}

/// What a ruleset leaves alone. The default is nothing.
#[derive(Clone, Copy, Default)]
pub struct Lifted {
    pub network: bool,
    pub signals: bool,
}

pub struct Ruleset {
    fd: OwnedFd,
    abi: ABI,
}

/// The newest ABI that both the kernel and this program know, or 0 without Landlock.
pub fn landlock_abi() -> u8 {
    // SAFETY: with a null attribute and the version flag, the call only returns a number.
    let reported = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            0usize,
            0usize,
            CREATE_RULESET_VERSION,
        )
    };

    // Some vendor kernels report an ABI whose rulesets they reject.
    (1..=reported.clamp(0, 10) as u8)
        .rev()
        .find(|&abi| Ruleset::new(abi, Lifted::default()).is_ok())
        .unwrap_or(0)
}

impl Ruleset {
    /// A ruleset that denies all that `abi` can, but for what is `lifted`.
    pub fn new(abi: u8, lifted: Lifted) -> io::Result<Ruleset> {
        let abi = ABI::from(i32::from(abi));

        let mut ports = BitFlags::EMPTY;
        if !lifted.network {
            ports = AccessNet::from_all(abi);
        }
        let mut scopes = Scope::from_all(abi);
        if lifted.signals {
            scopes.remove(Scope::Signal);
        }

        let created = create(abi, ports, scopes).map_err(io::Error::other)?;
        let Some(fd) = created.into() else {
            return Err(io::Error::other("the kernel made no Landlock ruleset"));
        };
        Ok(Ruleset { fd, abi })
    }

    pub fn allow(&self, file: impl AsFd, shape: Shape, access: Access) -> io::Result<()> {
        // The kernel refuses a right that this ABI lacks, or that only a folder can have.
        let possible = match shape {
            Shape::Folder => AccessFs::from_all(self.abi),
            Shape::File => AccessFs::from_file(self.abi),
        };

        let rights = access.rights() & possible;
        if rights.is_empty() {
            return Ok(());
        }
        self.add(file.as_fd().as_raw_fd(), rights)
    }

    /// The crate's own call examines the file again, and allocates, which a child that shares our
    /// memory must not.
    pub(super) fn add(&self, fd: RawFd, rights: BitFlags<AccessFs>) -> io::Result<()> {
        #[repr(C, packed)]
        struct PathBeneath(u64, RawFd);

        let rule = PathBeneath(rights.bits(), fd);
        let ruleset = self.fd.as_raw_fd();
        // SAFETY: `rule` has the layout of its type of rule, and outlives the call.
        checked(unsafe {
            libc::syscall(
                libc::SYS_landlock_add_rule,
                ruleset,
                RULE_PATH_BENEATH,
                &raw const rule,
                0,
            )
        })?;
        Ok(())
    }

    /// Confines the calling thread, and all that it starts.
    pub(super) fn enforce(&self) -> io::Result<()> {
        let ruleset = self.fd.as_raw_fd();
        // SAFETY: the call takes only numbers.
        checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset, 0) })?;
        Ok(())
    }
}

fn create(
    abi: ABI,
    ports: BitFlags<AccessNet>,
    scopes: BitFlags<Scope>,
) -> Result<RulesetCreated, RulesetError> {
    let mut ruleset = landlock::Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi))?;

    if !ports.is_empty() {
        ruleset = ruleset.handle_access(ports)?;
    }
    if !scopes.is_empty() {
        ruleset = ruleset.scope(scopes)?;
    }
    ruleset.create()
}

impl Access {
    /// None of them makes a device or a socket.
    pub(super) fn rights(self) -> BitFlags<AccessFs> {
        match self {
            Access::List => AccessFs::ReadDir.into(),
            Access::Read => AccessFs::ReadFile | AccessFs::ReadDir,
            Access::Execute => AccessFs::ReadFile | AccessFs::ReadDir | AccessFs::Execute,
            Access::Write => make_bitflags!(AccessFs::{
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
            }),
        }
    }
}
