//! The gate's own copy of the role, read again for every call.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use super::{Gate, paths, trusted};
use crate::core::policy::{Role, Source, check_clear_of, in_home};

/// The text last read and the role that it gave. Comparing text, not times, misses no edit.
#[derive(Default)]
pub struct RoleFile(Mutex<Option<(String, Arc<Role>)>>);

impl Gate {
    pub(super) fn load_role(&self) -> Result<Arc<Role>, String> {
        let path = &self.options.role;
        let text = trusted::read(path, self.trusted_uid())?;
        let mut cached = self.role.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, role)) = cached.as_ref().filter(|(known, _)| *known == text) {
            return Ok(role.clone());
        }
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let role = Role::parse(&name, Source::new(&path.to_string_lossy(), &text))
            .map_err(|error| error.to_string())?;
        self.check_writable(
            role.writable()
                .map(|root| paths::resolve_root(&self.account, root)),
        )?;
        Ok(cached.insert((text, Arc::new(role))).1.clone())
    }

    /// Fails if any of these resolved paths overlaps something that controls the account or the gate.
    pub(super) fn check_writable(
        &self,
        roots: impl Iterator<Item = PathBuf>,
    ) -> Result<(), String> {
        let roots: Vec<_> = roots.collect();
        if roots.is_empty() {
            return Ok(());
        }
        let identity = self
            .options
            .signers()
            .with_file_name(super::identity::FILE_NAME);
        let own = [
            self.options.role.clone(),
            self.options.signers(),
            identity,
            self.record.folder().into(),
        ];
        let named = Role::controlling_paths().map(|path| in_home(&self.account.home, path));
        for guarded in own.into_iter().chain(std::env::current_exe()).chain(named) {
            check_clear_of(&roots, &paths::locate(None, &guarded).1)?;
            check_clear_of(&roots, &paths::locate_link(None, &guarded))?;
        }
        Ok(())
    }
}

impl RoleFile {
    /// The role that was last read without error.
    pub fn last(&self) -> Option<Arc<Role>> {
        self.0.lock().ok()?.as_ref().map(|(_, role)| role.clone())
    }
}
