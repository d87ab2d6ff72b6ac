//! Where a path really leads on this server, for the policy to judge.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use crate::line::Refusal;
use crate::policy::{Bounds, Glob, PathUse, extend_lexically, in_home};
use crate::sys::{self, Account};

/// A path that passed. Grants are made on `file`, so that swapping the name afterwards gains nothing.
pub struct Checked {
    /// None if nothing is there, or if the name may be seen but its target not used.
    pub file: Option<File>,
    pub real: PathBuf,
}

pub fn check(roots: &Bounds, cwd: &File, path: &Path, path_use: PathUse, sees: &[String]) -> Result<Checked, Refusal> {
    let (file, real) = locate(Some(cwd), path);
    let is_usable = roots.judge(&path.to_string_lossy(), path_use, sees, &real, &locate_link(Some(cwd), path))?;
    Ok(Checked { file: file.filter(|_| is_usable), real })
}

/// A glob's matches, and whether it searched a folder outside the roots, whose other names are left out.
pub fn expand(roots: &Bounds, cwd: &File, mut glob: Glob) -> Result<(Vec<OsString>, bool), Refusal> {
    let mut is_partial = false;
    while let Some(folders) = glob.next_folders()? {
        for path in &folders {
            let (Some(folder), real) = locate(Some(cwd), Path::new(path)) else { continue };
            is_partial |= !roots.holds(&real);
            fs::read_dir(sys::fd_path(&folder))
                .into_iter()
                .flatten()
                .flatten()
                .try_for_each(|entry| glob.offer(path, &entry.file_name()))?;
        }
    }
    let is_shown = |path: &Path| {
        sys::open_path(Some(cwd), path, false).is_ok() && (!is_partial || roots.holds(&locate_link(Some(cwd), path)))
    };
    Ok((glob.into_paths().into_iter().filter(|path| is_shown(path.as_ref())).collect(), is_partial))
}

/// Opens a checked file for the gate itself to read. No sandbox applies to that, so a process's entries stay closed.
pub fn open_for_reading(file: &File, real: &Path) -> io::Result<File> {
    let of_process =
        real.strip_prefix("/proc").is_ok_and(|rest| rest.to_string_lossy().starts_with(|c: char| c.is_ascii_digit()));
    match file.metadata()? {
        _ if of_process => Err(io::Error::other("give a process's entries to cat or grep as an argument")),
        found if found.is_dir() => Err(io::Error::from_raw_os_error(libc::EISDIR)),
        found if !found.is_file() && real != Path::new("/dev/null") => Err(io::Error::other("it is not a plain file")),
        _ => OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(sys::fd_path(file)),
    }
}

pub fn resolve_root(account: &Account, root: &str) -> PathBuf {
    locate(None, &in_home(&account.home, root)).1
}

/// The file at `path` if there is one, and where the path leads with every link followed, even if nothing is there.
pub fn locate(cwd: Option<&File>, path: &Path) -> (Option<File>, PathBuf) {
    let open = |path: &Path| {
        let file = sys::open_path(cwd, if path.as_os_str().is_empty() { Path::new(".") } else { path }, true).ok()?;
        // A removed file, reached through /proc, has a suffix on its name that would hide it from `deny`.
        let real = sys::real_path(&file).ok()?;
        let is_removed = real.as_os_str().as_bytes().ends_with(b" (deleted)") && file.metadata().ok()?.nlink() == 0;
        Some((file, if is_removed { PathBuf::new() } else { real }))
    };
    if let Some((file, real)) = open(path) {
        return (Some(file), real);
    }
    let mut path = path.to_path_buf();
    // Each turn replaces one dangling link by its target. The kernel gives up after as many.
    for _ in 0..40 {
        let Some((mut real, rest)) =
            path.ancestors().find_map(|known| Some((open(known)?.1, path.strip_prefix(known).ok()?)))
        else {
            break;
        };
        let mut parts = rest.components();
        if let Some(target) = parts.next().and_then(|first| real.join(first).read_link().ok()) {
            path = real.join(target).join(parts.as_path());
            continue;
        }
        // `mkdir -p` can make the missing part, after which `..` would lead back among links that we have not seen.
        let climbs = rest.components().any(|part| part == Component::ParentDir);
        extend_lexically(&mut real, rest);
        if !climbs {
            return (None, real);
        }
        path = real;
    }
    (None, PathBuf::new())
}

/// Where the last name of `path` itself is, without following it.
pub fn locate_link(cwd: Option<&File>, path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => locate(cwd, folder).1.join(name),
        _ => locate(cwd, path).1,
    }
}
