//! A command's calls that change files: saying what is about to be denied, and doing what Landlock
//! cannot judge.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use libc::{EACCES, EFAULT, EPERM, ESRCH};
use nix::fcntl::{AT_FDCWD, AtFlags, RenameFlags, renameat2};
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{AccessFlags, linkat};

use super::answer::Answer;
use super::denial::Denial;
use super::ruling::Fate;
use crate::gate::confine::command::Confined;
use crate::gate::paths::{account_may, place_of};
use crate::os::{self, Access, At, Change, Links, Listener, Moving, Notification, Reply};

/// A name in a folder that the command may write. The folder is held open, so the name cannot be
/// led elsewhere.
struct WritableName {
    folder: File,
    name: OsString,
}

pub fn write(command: &Confined, asked: &Notification, at: At, links: Links, fate: Fate) -> Answer {
    write_to(command, asked.path(at).ok(), links, fate)
}

pub fn give_null_or_write(
    command: &Confined,
    asked: &Notification,
    at: At,
    flags: i32,
    fate: Fate,
) -> io::Result<Answer> {
    let path = asked.path(at).ok();
    if path.as_deref() == Some(Path::new("/dev/null")) {
        let null = File::options().read(true).write(true).open("/dev/null")?;
        return Ok(Answer::give(null, flags));
    }
    Ok(write_to(command, path, Links::Follow, fate))
}

/// `path` came from the command's memory, if it could be read, and has no say in the reply.
fn write_to(command: &Confined, path: Option<PathBuf>, links: Links, fate: Fate) -> Answer {
    let reply = match fate {
        Fate::Continues => Reply::Continue,
        Fate::Fails => Reply::Fail(EACCES),
    };

    if let Some(path) = path
        && let Some(place) = place_of(&path, links)
        && is_withheld(command, &place, fate)
    {
        return Answer::Noted(reply, Denial::Writing(place));
    }
    Answer::Reply(reply)
}

fn is_withheld(command: &Confined, place: &Path, fate: Fate) -> bool {
    // Such as a pipe, or the command's own entries.
    if place.is_relative() || place.starts_with("/proc") {
        return false;
    }

    let sandbox = &command.sandbox;
    if fate == Fate::Continues
        && (!sandbox.landlock().is_present() || sandbox.grants(place, Access::Write))
    {
        return false;
    }

    // `mkdir -p` asks for every folder on its way.
    if command
        .writable
        .iter()
        .any(|root| root != place && root.starts_with(place))
    {
        return false;
    }

    // What the account could not do anyway is not withheld.
    let mut file_and_folder = place.ancestors().take(2);
    file_and_folder.any(|path| account_may(path, AccessFlags::W_OK))
}

/// Does what Landlock's later ABIs allow: it moves a name between two folders that the command may
/// write. Landlock judges any other move.
pub fn move_name(
    command: &Confined,
    listener: &Listener,
    asked: &Notification,
    from: At,
    to: At,
    how: Moving,
) -> io::Result<Answer> {
    if let Some(from) = writable_name(command, &asked.path(from)?)
        && let Some(to) = writable_name(command, &asked.path(to)?)
    {
        // If the caller has gone, what was read may be the memory of another process.
        if !listener.is_waiting(asked) {
            return Ok(Answer::fail(ESRCH));
        }
        from.move_to(&to, how)?;
        return Ok(Answer::DONE);
    }
    Ok(write(command, asked, to, Links::Keep, Fate::Continues))
}

fn writable_name(command: &Confined, path: &Path) -> Option<WritableName> {
    let name = path.file_name()?.into();
    let folder = os::open_path(None, path.parent()?, Links::Follow).ok()?;

    if !command.may_write(&os::real_path(&folder).ok()?) {
        return None;
    }
    Some(WritableName { folder, name })
}

impl WritableName {
    fn move_to(&self, to: &WritableName, how: Moving) -> nix::Result<()> {
        match how {
            Moving::Link(_) => linkat(
                &self.folder,
                &*self.name,
                &to.folder,
                &*to.name,
                AtFlags::empty(),
            ),
            Moving::Rename(flags) => {
                let flags = RenameFlags::from_bits_retain(flags);
                renameat2(&self.folder, &*self.name, &to.folder, &*to.name, flags)
            }
        }
    }
}

/// Landlock does not cover modes, owners and times. The gate changes them for a file that the
/// command may write, through the descriptor that it checked.
pub fn change_metadata(
    command: &Confined,
    listener: &Listener,
    asked: &Notification,
    at: At,
    links: Links,
    change: Change,
) -> io::Result<Answer> {
    let path = asked.path(at)?;
    let file = os::open_path(None, &path, links_for(asked, &path, links))?;
    let real = os::real_path(&file)?;
    if !command.may_write(&real) {
        return Ok(Answer::Refuse(Denial::Metadata(real)));
    }

    let [accessed, modified] = match change {
        Change::Times(address @ 1..) => read_times(asked, address)?,
        _ => [TimeSpec::UTIME_NOW; 2],
    };
    // If the caller has gone, what was read may be the memory of another process.
    if !listener.is_waiting(asked) {
        return Ok(Answer::fail(ESRCH));
    }

    let target = os::fd_path(&file);
    match change {
        // A read that runs as root must not leave a set-id file in its temporary folder.
        Change::Mode(mode) if command.is_read() => {
            fs::set_permissions(target, Permissions::from_mode(mode & 0o700))?;
        }
        Change::Mode(mode) => fs::set_permissions(target, Permissions::from_mode(mode))?,
        Change::Owner(..) if command.is_read() => return Ok(Answer::fail(EPERM)),
        Change::Owner(user, group) => chown(target, Some(user), Some(group))?,
        Change::Times(_) => {
            let follow = UtimensatFlags::FollowSymlink;
            utimensat(AT_FDCWD, &target, &accessed, &modified, follow)?;
        }
    }
    Ok(Answer::DONE)
}

/// The C library changes a mode without following links by way of a descriptor's own entry, which
/// is itself a link to be followed.
pub fn links_for(asked: &Notification, path: &Path, links: Links) -> Links {
    let descriptors = format!("/proc/{}/fd", asked.thread);
    if path.parent() == Some(Path::new(&descriptors)) {
        Links::Follow
    } else {
        links
    }
}

fn read_times(asked: &Notification, address: u64) -> io::Result<[TimeSpec; 2]> {
    let mut bytes = [0; 32];
    let (numbers, _) = asked.read(address, &mut bytes)?.as_chunks::<8>();
    let Ok(numbers) = <[[u8; 8]; 4]>::try_from(numbers) else {
        return Err(io::Error::from_raw_os_error(EFAULT));
    };

    let [accessed, accessed_nanos, modified, modified_nanos] = numbers.map(i64::from_ne_bytes);
    Ok([
        TimeSpec::new(accessed, accessed_nanos),
        TimeSpec::new(modified, modified_nanos),
    ])
}
