//! Replacing a file so that a crash leaves either the old one or the new one.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

/// `mode` is for a new file. An existing one keeps its own, and a link keeps leading to it.
pub fn write(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let mode = fs::metadata(&path).map_or(mode, |found| found.mode() & 0o777);
    let name = path.file_name().unwrap_or_default();
    let draft = path.with_file_name(format!(".{}.new", name.display()));

    let _ = fs::remove_file(&draft);
    if let Err(error) = replace(&path, &draft, bytes, mode) {
        let _ = fs::remove_file(&draft);
        let message = format!("cannot write {}: {error}", path.display());
        return Err(io::Error::new(error.kind(), message));
    }
    Ok(())
}

fn replace(path: &Path, draft: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    // `create_new` follows no link that someone may have left under the draft's name.
    let mut file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(draft)?;
    file.write_all(bytes)?;
    file.set_permissions(Permissions::from_mode(mode))?;
    file.sync_all()?;

    fs::rename(draft, path)?;
    File::open(path.parent().unwrap_or(path))?.sync_all()
}
