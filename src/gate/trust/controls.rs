//! The files that control the account and the gate. A role that could write one could widen itself.

use std::env;
use std::path::{Path, PathBuf};

use crate::core::policy::{Role, check_clear_of, in_home};
use crate::gate::kernel::for_policy;
use crate::gate::paths::{locate, locate_link, resolve_root};

#[derive(Clone)]
pub struct Controls {
    /// The gate's own files and folders.
    own: Vec<PathBuf>,
    home: PathBuf,
}

impl Controls {
    pub fn new(own: Vec<PathBuf>, home: &Path) -> Controls {
        Controls {
            own,
            home: home.into(),
        }
    }

    /// Resolves the `named` roots, adds those that are `resolved` already, and checks them all. A
    /// root that cannot be followed might cover anything, and the policy fails it.
    pub fn resolve_writable(
        &self,
        named: impl IntoIterator<Item = impl AsRef<str>>,
        resolved: &[PathBuf],
    ) -> Result<Vec<PathBuf>, String> {
        let mut roots = Vec::new();
        for root in named {
            roots.push(for_policy(resolve_root(&self.home, root.as_ref())));
        }
        roots.extend_from_slice(resolved);

        self.check_writable(&roots)?;
        Ok(roots)
    }

    /// Fails if any of these resolved paths overlaps something that controls the account or the
    /// gate.
    pub fn check_writable(&self, roots: &[PathBuf]) -> Result<(), String> {
        if roots.is_empty() {
            return Ok(());
        }

        let mut controlling = self.own.clone();
        if let Ok(program) = env::current_exe() {
            controlling.push(program);
        }
        controlling.extend(Role::controlling_paths().map(|path| in_home(&self.home, path)));

        for path in controlling {
            if let Some(real) = locate(None, &path).real {
                check_clear_of(roots, &real)?;
            }
            // Whoever can replace a link chooses what it leads to.
            if let Some(link) = locate_link(None, &path) {
                check_clear_of(roots, &link)?;
            }
        }
        Ok(())
    }
}
