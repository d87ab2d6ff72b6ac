//! Where a path really leads on this server, and opening what is there.

use std::fs::{DirEntry, File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::{AccessFlags, faccessat};

use crate::core::policy::{extend_lexically, in_home};
use crate::os::{self, Links};

/// The kernel gives up after as many.
const MAX_LINKS: usize = 40;
const MAX_REPLACED: usize = 16;

/// What was found at a path, with every link followed.
pub struct Located {
    /// Opened only to refer to it. None if nothing is there.
    pub file: Option<File>,
    /// Where the path leads, even if nothing is there. None if that cannot be told.
    pub real: Option<PathBuf>,
}

/// A line's current folder. It is held open, so renaming it or a folder above it moves nothing.
pub struct Folder {
    pub file: File,
    through_descriptor: PathBuf,
}

impl Folder {
    pub fn open(path: &Path) -> io::Result<Folder> {
        let file = os::open_path(None, path, Links::Follow)?;
        Ok(Folder {
            through_descriptor: os::fd_path(&file),
            file,
        })
    }
}

impl AsRef<Path> for Folder {
    fn as_ref(&self) -> &Path {
        &self.through_descriptor
    }
}

/// Where a path that the role names leads. None if that cannot be told.
pub fn resolve_root(home: &Path, root: &str) -> Option<PathBuf> {
    locate(None, &in_home(home, root)).real
}

/// The place that a call on a full path would act on. None if that cannot be told.
pub fn place_of(path: &Path, links: Links) -> Option<PathBuf> {
    match links {
        Links::Follow => locate(None, path).real,
        Links::Keep => locate_link(None, path),
    }
}

/// Where the last name of `path` itself is, without following it. None if that cannot be told.
pub fn locate_link(cwd: Option<&File>, path: &Path) -> Option<PathBuf> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => Some(locate(cwd, folder).real?.join(name)),
        _ => locate(cwd, path).real,
    }
}

pub fn locate(cwd: Option<&File>, path: &Path) -> Located {
    if let Some(located) = locate_present(cwd, path) {
        return located;
    }
    Located {
        file: None,
        real: locate_absent(cwd, path),
    }
}

fn locate_present(cwd: Option<&File>, path: &Path) -> Option<Located> {
    let path = if path.as_os_str().is_empty() {
        Path::new(".")
    } else {
        path
    };

    // Another call may replace the file between our two looks at it, and then it reads as removed.
    let mut located = open_and_name(cwd, path)?;
    for _ in 0..MAX_REPLACED {
        if located.real.is_some() {
            break;
        }
        located = open_and_name(cwd, path)?;
    }
    Some(located)
}

fn open_and_name(cwd: Option<&File>, path: &Path) -> Option<Located> {
    let file = os::open_path(cwd, path, Links::Follow).ok()?;
    let real = os::real_path(&file).ok()?;

    // A removed file, reached through /proc, has a suffix on its name that would hide it from
    // `deny`.
    let has_suffix = real.as_os_str().as_bytes().ends_with(b" (deleted)");
    if has_suffix && file.metadata().ok()?.nlink() == 0 {
        return Some(Located {
            file: Some(file),
            real: None,
        });
    }
    Some(Located {
        file: Some(file),
        real: Some(real),
    })
}

/// Where a file would be made. Each turn replaces one dangling link by its target.
fn locate_absent(cwd: Option<&File>, path: &Path) -> Option<PathBuf> {
    let mut path = path.to_path_buf();

    for _ in 0..MAX_LINKS {
        let (mut real, missing) = split_at_missing(cwd, &path)?;

        let mut parts = missing.components();
        if let Some(first) = parts.next()
            && let Ok(target) = real.join(first).read_link()
        {
            path = real.join(target).join(parts.as_path());
            continue;
        }

        // `mkdir -p` can make the missing part, after which `..` would lead back among links that
        // have not been looked at.
        let climbs = missing
            .components()
            .any(|part| part == Component::ParentDir);
        extend_lexically(&mut real, missing);
        if !climbs {
            return Some(real);
        }
        path = real;
    }
    None
}

/// Where the longest start of `path` that is there leads, and the rest of the path.
fn split_at_missing<'p>(cwd: Option<&File>, path: &'p Path) -> Option<(PathBuf, &'p Path)> {
    for start in path.ancestors() {
        if let Some(located) = locate_present(cwd, start) {
            return Some((located.real?, path.strip_prefix(start).ok()?));
        }
    }
    None
}

/// Opens a checked file for the gate itself to read. No sandbox applies to that, so a process's
/// entries, and above all the gate's own, stay closed.
pub fn open_for_reading(file: &File, real: &Path) -> io::Result<File> {
    let found = file.metadata()?;

    if is_of_a_process(real) {
        return Err(io::Error::other(
            "give a process's entries to cat or grep as an argument",
        ));
    }
    if found.is_dir() {
        return Err(io::Error::from_raw_os_error(libc::EISDIR));
    }
    if !found.is_file() && real != Path::new("/dev/null") {
        return Err(io::Error::other("it is not a plain file"));
    }
    reopen(file)
}

fn is_of_a_process(real: &Path) -> bool {
    let Ok(rest) = real.strip_prefix("/proc") else {
        return false;
    };
    rest.as_os_str()
        .as_bytes()
        .first()
        .is_some_and(u8::is_ascii_digit)
}

/// Opens for reading what was opened only to refer to it. None if it is not a regular file.
pub fn open_if_regular(file: &File) -> io::Result<Option<File>> {
    if !file.metadata()?.is_file() {
        return Ok(None);
    }
    reopen(file).map(Some)
}

fn reopen(file: &File) -> io::Result<File> {
    let opened = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(os::fd_path(file));
    os::shortage::noting(opened)
}

/// By the rights that this thread has, with no sandbox.
pub fn account_may(path: &Path, access: AccessFlags) -> bool {
    faccessat(AT_FDCWD, path, access, AtFlags::AT_EACCESS).is_ok()
}

/// A folder's entries, without those that cannot be read. None at all if it cannot be listed.
pub fn readable_entries(folder: impl AsRef<Path>) -> impl Iterator<Item = DirEntry> {
    os::read_dir(folder).into_iter().flatten().flatten()
}

#[cfg(test)]
mod tests {
    use std::{env, fs, process, thread};

    use super::*;

    #[test]
    fn a_file_that_is_being_replaced_is_found_under_its_name() {
        let folder = env::temp_dir().join(format!("corvid-replaced-{}", process::id()));
        fs::create_dir(&folder).unwrap();
        let path = folder.canonicalize().unwrap().join("file");
        fs::write(&path, "").unwrap();

        thread::scope(|scope| {
            let replacing = scope.spawn(|| {
                for _ in 0..5000 {
                    fs::write(folder.join("next"), "").unwrap();
                    fs::rename(folder.join("next"), &path).unwrap();
                }
            });
            while !replacing.is_finished() {
                assert_eq!(locate(None, &path).real.as_ref(), Some(&path));
            }
        });
        fs::remove_dir_all(folder).unwrap();
    }
}
