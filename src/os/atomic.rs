//! Replacing a file so that a crash leaves either the old one or the new one.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

/// `mode` is for a new file. An existing one keeps its own, and a link keeps leading to it.
pub fn write(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let mode = fs::metadata(&path).map_or(mode, |found| found.mode() & 0o777);
    let draft = path.with_file_name(format!(
        ".{}.new",
        path.file_name().unwrap_or_default().display()
    ));
    let _ = fs::remove_file(&draft);
    let replace = || {
        let mut file = OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&draft)?;
        file.write_all(bytes)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.sync_all()?;
        fs::rename(&draft, &path)?;
        File::open(path.parent().unwrap_or(&path))?.sync_all()
    };
    replace().map_err(|error| {
        let _ = fs::remove_file(&draft);
        io::Error::new(
            error.kind(),
            format!("cannot write {}: {error}", path.display()),
        )
    })
}
