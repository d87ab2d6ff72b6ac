//! One command's Landlock rules, and the same grants by name.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::core::policy::Needs;
use crate::gate::landlock::Landlock;
use crate::os::{self, Access, Lifted, Links, Ruleset, Shape};

pub struct Sandbox {
    landlock: Landlock,
    /// None without Landlock, and once the command has been started in it.
    ruleset: Option<Ruleset>,
    /// The grants by name, for telling the caller what was withheld. Landlock does the enforcing.
    granted: Vec<(PathBuf, Access)>,
    /// The programs that the role itself names. A script among them must read itself as it is.
    pub(super) programs: Vec<PathBuf>,
}

impl Sandbox {
    pub(super) fn new(landlock: Landlock, needs: &Needs) -> io::Result<Sandbox> {
        let lifted = Lifted {
            network: needs.network,
            signals: needs.signals,
        };
        let ruleset = match landlock {
            Landlock::Absent => None,
            Landlock::Abi(abi) => Some(Ruleset::new(abi.get(), lifted)?),
        };
        Ok(Sandbox {
            landlock,
            ruleset,
            granted: Vec::new(),
            programs: Vec::new(),
        })
    }

    pub fn landlock(&self) -> Landlock {
        self.landlock
    }

    pub fn take_ruleset(&mut self) -> Option<Ruleset> {
        self.ruleset.take()
    }

    /// Grants a path that the gate or the operator named. One that this server lacks is skipped.
    pub(super) fn allow_named(&mut self, path: &Path, access: Access) -> io::Result<()> {
        let Ok(file) = os::open_path(None, path, Links::Follow) else {
            return Ok(());
        };
        self.allow(&file, path.into(), access)
    }

    pub(super) fn allow(&mut self, file: &File, real: PathBuf, access: Access) -> io::Result<()> {
        self.note(real, access);
        self.add_rule(file, Shape::of(file)?, access)
    }

    /// Tells Landlock, and notes nothing.
    pub(super) fn add_rule(&self, file: &File, shape: Shape, access: Access) -> io::Result<()> {
        match &self.ruleset {
            Some(ruleset) => ruleset.allow(file, shape, access),
            None => Ok(()),
        }
    }

    /// Notes a grant, and tells Landlock nothing.
    pub(super) fn note(&mut self, path: PathBuf, access: Access) {
        self.granted.push((path, access));
    }

    pub(super) fn grants_file_in(&self, folder: &Path) -> bool {
        self.granted
            .iter()
            .any(|(path, _)| path.parent() == Some(folder))
    }

    pub(super) fn grants(&self, path: &Path, wanted: Access) -> bool {
        self.granted
            .iter()
            .any(|(top, access)| includes(*access, wanted) && is_at_or_under(path, top))
    }
}

fn includes(granted: Access, wanted: Access) -> bool {
    match wanted {
        Access::List => true,
        Access::Read => granted != Access::List,
        Access::Execute | Access::Write => granted == wanted,
    }
}

/// It compares bytes, since this is asked of every grant for most files that a command opens.
fn is_at_or_under(path: &Path, top: &Path) -> bool {
    let top = top.as_os_str().as_encoded_bytes();
    let Some(rest) = path.as_os_str().as_encoded_bytes().strip_prefix(top) else {
        return false;
    };
    top == b"/" || matches!(rest, [] | [b'/', ..])
}
