//! Where a path really leads on this server, for the policy to judge.

use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use crate::core::line::Refusal;
use crate::core::policy::server::{Found, Kind, Listing, Server};
use crate::core::policy::{Bounds, PathUse, Spared, Usable, extend_lexically, in_home};
use crate::os::{self, Account};

/// A path that passed. Grants are made on `file`, so that swapping the name afterwards gains nothing.
pub struct Checked {
    /// None if nothing is there, or if the name may be seen but its target not used.
    pub file: Option<File>,
    pub real: PathBuf,
    /// Where its last name is, without following that.
    pub link: PathBuf,
    pub kind: Kind,
}

/// This server's files, as the kernel shows them.
pub struct Kernel<'a> {
    pub home: &'a Path,
    /// None to keep the rights that this thread has.
    pub acting_as: Option<&'a Account>,
}

pub fn check(
    roots: &Bounds,
    cwd: &File,
    path: &Path,
    path_use: PathUse,
    spared: &Spared,
) -> Result<Checked, Refusal> {
    let (file, found) = find(Some(cwd), path);
    let server = Kernel {
        home: Path::new("/"),
        acting_as: None,
    };
    let usable = at_once(roots.check(&server, &path.to_string_lossy(), path_use, spared, &found))?;
    Ok(Checked {
        file: if usable == Usable::Whole { file } else { None },
        real: found.real,
        link: found.link,
        kind: found.kind,
    })
}

fn find(cwd: Option<&File>, path: &Path) -> (Option<File>, Found) {
    let (file, real) = locate(cwd, path);
    let kind = match file.as_ref().map(File::metadata) {
        Some(Ok(found)) => Kind::of_mode(found.mode()),
        _ if is_unseen(cwd, path) => Kind::Unseen,
        _ => Kind::Absent,
    };
    (
        file,
        Found {
            real,
            link: locate_link(cwd, path),
            kind,
        },
    )
}

fn is_unseen(cwd: Option<&File>, path: &Path) -> bool {
    os::open_path(cwd, path, os::Links::Follow)
        .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
}

/// The result of a future that asks only [`Kernel`], and so never waits.
pub fn at_once<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => unreachable!("the kernel answers before it returns"),
    }
}

impl Kernel<'_> {
    fn each<T>(&self, paths: &[PathBuf], ask: impl Fn(&Path) -> T) -> Vec<T> {
        let all = || paths.iter().map(|path| ask(path)).collect();
        match self.acting_as {
            Some(account) => account.with_its_rights(all),
            None => all(),
        }
    }
}

impl Server for Kernel<'_> {
    const MOST_FOLDERS_SEARCHED: usize = 50_000;
    const HAS_VIEWS: bool = true;

    fn home(&self) -> &Path {
        self.home
    }

    async fn find(&self, paths: &[PathBuf]) -> Vec<Found> {
        self.each(paths, |path| find(None, path).1)
    }

    async fn exist(&self, paths: &[PathBuf]) -> Vec<bool> {
        self.each(paths, |path| path.symlink_metadata().is_ok())
    }

    async fn list(&self, folders: &[PathBuf]) -> Vec<Listing> {
        self.each(folders, |folder| match names_in(folder) {
            Ok(names) => Listing::Names(names),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Listing::Absent,
            Err(_) => Listing::Closed,
        })
    }
}

fn names_in(folder: &Path) -> io::Result<Vec<(OsString, Kind)>> {
    let mut names = Vec::new();
    // A glob refuses to examine as many as this, so the rest would not be used.
    for entry in os::read_dir(folder)?.take(2_000_000) {
        let entry = entry?;
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        names.push((
            entry.file_name(),
            if is_folder { Kind::Folder } else { Kind::Other },
        ));
    }
    Ok(names)
}

/// Opens a checked file for the gate itself to read. No sandbox applies to that, so a process's entries stay closed.
pub fn open_for_reading(file: &File, real: &Path) -> io::Result<File> {
    let of_process = real.strip_prefix("/proc").is_ok_and(|rest| {
        rest.to_string_lossy()
            .starts_with(|c: char| c.is_ascii_digit())
    });
    match file.metadata()? {
        _ if of_process => Err(io::Error::other(
            "give a process's entries to cat or grep as an argument",
        )),
        found if found.is_dir() => Err(io::Error::from_raw_os_error(libc::EISDIR)),
        found if !found.is_file() && real != Path::new("/dev/null") => {
            Err(io::Error::other("it is not a plain file"))
        }
        _ => reopen(file),
    }
}

/// Opens for reading what was opened only to refer to it. None if it is not a plain file.
pub fn open_plain_file(file: &File) -> io::Result<Option<File>> {
    if file.metadata()?.is_file() {
        reopen(file).map(Some)
    } else {
        Ok(None)
    }
}

fn reopen(file: &File) -> io::Result<File> {
    os::shortage::noting(
        OpenOptions::new()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(os::fd_path(file)),
    )
}

pub fn resolve_root(account: &Account, root: &str) -> PathBuf {
    locate(None, &in_home(&account.home, root)).1
}

/// The file at `path` if there is one, and where the path leads with every link followed, even if nothing is there.
pub fn locate(cwd: Option<&File>, path: &Path) -> (Option<File>, PathBuf) {
    let open = |path: &Path| {
        let file = os::open_path(
            cwd,
            if path.as_os_str().is_empty() {
                Path::new(".")
            } else {
                path
            },
            os::Links::Follow,
        )
        .ok()?;
        // A removed file, reached through /proc, has a suffix on its name that would hide it from `deny`.
        let real = os::real_path(&file).ok()?;
        let is_removed = real.as_os_str().as_bytes().ends_with(b" (deleted)")
            && file.metadata().ok()?.nlink() == 0;
        Some((file, if is_removed { PathBuf::new() } else { real }))
    };
    if let Some((file, real)) = open(path) {
        return (Some(file), real);
    }
    let mut path = path.to_path_buf();
    // Each turn replaces one dangling link by its target. The kernel gives up after as many.
    for _ in 0..40 {
        let Some((mut real, rest)) = path
            .ancestors()
            .find_map(|known| Some((open(known)?.1, path.strip_prefix(known).ok()?)))
        else {
            break;
        };
        let mut parts = rest.components();
        if let Some(target) = parts
            .next()
            .and_then(|first| real.join(first).read_link().ok())
        {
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
