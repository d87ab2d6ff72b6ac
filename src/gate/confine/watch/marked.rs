//! Marking the folders of a walk that hold a file with a view.
//!
//! To ask the gate about every file would triple the time of a large `grep -r`. So the gate opens
//! such a folder for the command, under a number that the seccomp filter knows, and is asked only
//! about the files that are named from there. This decides nothing: Landlock has no rule for a file
//! with a view, so a command that gets past the mark finds the file closed.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::gate::confine::hiding::Guard;
use crate::gate::confine::reach::FileId;
use crate::os::{self, Links, MARKED, Reply};

/// A marked descriptor for the folder at `path`, if that holds a file with a view.
pub(super) fn open_folder(
    guard: &Guard,
    thread: i32,
    path: &Path,
    links: Links,
    close_on_exec: bool,
) -> io::Result<Option<Reply>> {
    let Ok(found) = os::open_path(None, path, links) else {
        return Ok(None);
    };
    let real = os::real_path(&found)?;
    if !guard.has_views_in(&real) || !FileId::of(&found.metadata()?).is_at(&real) {
        return Ok(None);
    }

    let is_free = |number: &i32| {
        Path::new(&format!("/proc/{thread}/fd/{number}"))
            .symlink_metadata()
            .is_err()
    };
    let Some(number) = MARKED.into_iter().find(is_free) else {
        return Ok(None);
    };

    let folder = File::options()
        .read(true)
        .custom_flags(libc::O_DIRECTORY)
        .open(os::fd_path(&found))?;
    Ok(Some(Reply::GiveAs {
        file: folder.into(),
        close_on_exec,
        number,
    }))
}

/// A copy of a marked descriptor, which is marked too.
pub(super) fn duplicate(
    guard: &Guard,
    thread: i32,
    fd: i32,
    close_on_exec: bool,
) -> io::Result<Reply> {
    let path = format!("/proc/{thread}/fd/{fd}");
    let copy = open_folder(
        guard,
        thread,
        Path::new(&path),
        Links::Follow,
        close_on_exec,
    )?;
    Ok(copy.unwrap_or(Reply::Continue))
}
