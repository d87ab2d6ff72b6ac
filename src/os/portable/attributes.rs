//! Everything about a file but its content: its owner, group, mode, ACL and other extended
//! attributes.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use xattr::FileExt;

/// Whether running the file gives rights that its caller does not have. New content must not
/// inherit those.
pub fn confers_rights(path: &Path, found: &Metadata) -> bool {
    let has_capabilities =
        xattr::get_deref(path, "security.capability").is_ok_and(|value| value.is_some());
    found.mode() & (libc::S_ISUID | libc::S_ISGID) != 0 || has_capabilities
}

/// Makes `new` the same as the file at `old`. It fails if this account may not, or if `old` has
/// other names, which a new file would not take over.
pub fn copy(old: &Path, new: &File) -> io::Result<()> {
    let found = old.metadata()?;
    if found.nlink() > 1 {
        return Err(io::Error::other("it has other names"));
    }
    fchown(new, Some(found.uid()), Some(found.gid()))?;

    // The new file may have been given an ACL by its folder.
    let mut names = names_of(new.list_xattr())?;
    names.extend(names_of(xattr::list_deref(old))?);
    for name in names {
        copy_one(old, new, &name)?;
    }
    new.set_permissions(found.permissions())
}

fn copy_one(old: &Path, new: &File, name: &OsStr) -> io::Result<()> {
    let wanted = xattr::get_deref(old, name)?;
    if wanted == new.get_xattr(name)? {
        return Ok(());
    }

    match wanted {
        Some(value) => new.set_xattr(name, &value),
        None => new.remove_xattr(name),
    }
}

fn names_of(listed: io::Result<xattr::XAttrs>) -> io::Result<Vec<OsString>> {
    match listed {
        Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => Ok(Vec::new()),
        listed => Ok(listed?.collect()),
    }
}
