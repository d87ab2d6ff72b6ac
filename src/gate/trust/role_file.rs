//! The gate's own copy of the role, read again for every call.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::controls::Controls;
use super::trusted;
use crate::core::policy::{Role, Source};

pub struct RoleFile {
    path: PathBuf,
    trusted_uid: u32,
    controls: Controls,
    last: Mutex<Option<Loaded>>,
}

/// A role and the text that gave it. Comparing text, not times, misses no edit.
struct Loaded {
    text: String,
    role: Arc<Role>,
}

impl RoleFile {
    pub fn new(path: &Path, trusted_uid: u32, controls: Controls) -> RoleFile {
        RoleFile {
            path: path.into(),
            trusted_uid,
            controls,
            last: Mutex::default(),
        }
    }

    pub fn name(&self) -> Cow<'_, str> {
        self.path.file_stem().unwrap_or_default().to_string_lossy()
    }

    pub fn load(&self) -> Result<Arc<Role>, String> {
        let text = trusted::read(&self.path, self.trusted_uid)?;

        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(loaded) = &*last
            && loaded.text == text
        {
            return Ok(loaded.role.clone());
        }

        let role = Arc::new(self.parse(&text)?);
        *last = Some(Loaded {
            text,
            role: role.clone(),
        });
        Ok(role)
    }

    fn parse(&self, text: &str) -> Result<Role, String> {
        let role = Role::parse(
            &self.name(),
            Source::new(&self.path.to_string_lossy(), text),
        )
        .map_err(|error| error.to_string())?;

        // The parser has seen only how the roots are spelt, and not where their links lead.
        self.controls.resolve_writable(role.writable(), &[])?;
        Ok(role)
    }

    /// The role that was last read without error.
    pub fn last(&self) -> Option<Arc<Role>> {
        let last = self.last.lock().ok()?;
        last.as_ref().map(|loaded| loaded.role.clone())
    }
}
