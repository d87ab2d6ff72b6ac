//! This server's files as the kernel shows them, in the form that the policy asks for.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use super::paths::{Located, locate, locate_link, resolve_root};
use crate::core::policy::server::{Found, Kind, Listing, Server};
use crate::core::policy::{Bounds, Role};
use crate::os::{self, Account, Links};

/// A glob refuses to examine as many names as this, so the rest would not be used.
const MAX_NAMES: usize = 2_000_000;

pub struct Kernel<'a> {
    pub home: &'a Path,
    /// None to keep the rights that this thread has.
    pub acting_as: Option<&'a Account>,
}

/// All that the policy judges a path by.
pub struct Examined {
    pub located: Located,
    /// Where its last name is. None if that cannot be told.
    pub link: Option<PathBuf>,
    pub kind: Kind,
}

/// The result of a future that asks only the kernel, and so never waits.
pub fn at_once<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => unreachable!("the kernel answers before it returns"),
    }
}

/// The policy writes "cannot tell" as an empty path, which lies under no root. Only what is handed
/// to the policy may take this form: as a prefix, an empty path matches everything.
pub fn for_policy(place: Option<PathBuf>) -> PathBuf {
    place.unwrap_or_default()
}

/// The role's roots, as they resolve now.
pub fn bounds_of<'r>(role: &'r Role, home: &Path) -> Bounds<'r> {
    Bounds::resolve(role, |root| for_policy(resolve_root(home, root)))
}

impl Examined {
    pub fn at(cwd: Option<&File>, path: &Path) -> Examined {
        let located = locate(cwd, path);
        let kind = match located.file.as_ref().map(File::metadata) {
            Some(Ok(found)) => Kind::of_mode(found.mode()),
            _ if is_unseen(cwd, path) => Kind::Unseen,
            _ => Kind::Absent,
        };
        Examined {
            located,
            link: locate_link(cwd, path),
            kind,
        }
    }

    /// The file that is there, and what the policy is told.
    pub fn into_found(self) -> (Option<File>, Found) {
        let found = Found {
            real: for_policy(self.located.real),
            link: for_policy(self.link),
            kind: self.kind,
        };
        (self.located.file, found)
    }
}

fn is_unseen(cwd: Option<&File>, path: &Path) -> bool {
    os::open_path(cwd, path, Links::Follow)
        .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
}

impl Server for Kernel<'_> {
    const MOST_FOLDERS_SEARCHED: usize = 50_000;
    const HAS_VIEWS: bool = true;

    fn home(&self) -> &Path {
        self.home
    }

    async fn find(&self, paths: &[PathBuf]) -> Vec<Found> {
        self.each(paths, |path| Examined::at(None, path).into_found().1)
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

impl Kernel<'_> {
    fn each<T>(&self, paths: &[PathBuf], ask: impl Fn(&Path) -> T) -> Vec<T> {
        let all = || paths.iter().map(|path| ask(path)).collect();
        match self.acting_as {
            Some(account) => account.with_its_rights(all),
            None => all(),
        }
    }
}

fn names_in(folder: &Path) -> io::Result<Vec<(OsString, Kind)>> {
    let mut names = Vec::new();
    for entry in os::read_dir(folder)?.take(MAX_NAMES) {
        let entry = entry?;
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        let kind = if is_folder { Kind::Folder } else { Kind::Other };
        names.push((entry.file_name(), kind));
    }
    Ok(names)
}
