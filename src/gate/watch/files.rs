//! A command's calls on files: saying what Landlock is about to deny, and doing what it cannot judge.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use libc::{EACCES, EPERM};
use nix::fcntl::{AT_FDCWD, AtFlags, RenameFlags, renameat2};
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{AccessFlags, faccessat, linkat};

use super::Watch;
use super::withheld::{Remedy, Weight};
use crate::core::policy::Class;
use crate::gate::paths::{locate, locate_link};
use crate::gate::script::Shell;
use crate::os::{self, Access, At, Change, Moving, Notification, Reply};

/// A name in a folder that the command may write. The folder is held open, so the name cannot be led elsewhere.
struct WritableName {
    folder: File,
    name: OsString,
}

impl Watch<'_> {
    pub(super) fn open(
        &mut self,
        shell: &Shell,
        asked: &Notification,
        at: At,
        flags: i32,
    ) -> io::Result<Reply> {
        let path = asked.path(at);
        if flags & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) == 0 {
            if let Ok(path) = path
                && flags & libc::O_PATH == 0
            {
                let guard = &self.command.reach.guard;
                if flags & libc::O_DIRECTORY != 0 && guard.has_views_in_trees() {
                    let links = if flags & libc::O_NOFOLLOW == 0 {
                        os::Links::Follow
                    } else {
                        os::Links::Keep
                    };
                    let close_on_exec = flags & libc::O_CLOEXEC != 0;
                    if let Some(reply) = super::marked::open_folder(
                        guard,
                        asked.thread,
                        &path,
                        links,
                        close_on_exec,
                    )? {
                        return Ok(reply);
                    }
                }

                if let Some(reply) = self.open_guarded(shell, &path, flags, asked.thread)? {
                    return Ok(reply);
                }
                self.note_if_unreadable(&path, flags, asked.thread)?;
            }
            return Ok(Reply::Continue);
        }

        if self.landlock_abi == 0
            && path
                .as_ref()
                .is_ok_and(|path| path == Path::new("/dev/null"))
        {
            let null = File::options().read(true).write(true).open("/dev/null")?;
            return Ok(Reply::Give {
                file: null.into(),
                close_on_exec: flags & libc::O_CLOEXEC != 0,
            });
        }
        // Before ABI 3, Landlock lets a file that is opened only for reading be truncated.
        let writes = [libc::O_WRONLY, libc::O_RDWR].contains(&(flags & libc::O_ACCMODE));
        Ok(self.write(
            path.map(|path| locate(None, &path).1),
            writes || flags & libc::O_TRUNC == 0,
        ))
    }

    fn note_if_unreadable(&mut self, path: &Path, flags: i32, thread: i32) -> io::Result<()> {
        if self.landlock_abi == 0 || self.is_plainly_granted(path, thread) {
            return Ok(());
        }
        let Ok(file) = os::open_path(None, path, os::Links::Follow) else {
            return Ok(());
        };
        let real = os::real_path(&file)?;
        let is_folder = file.metadata()?.is_dir();

        let sandbox = &self.command.sandbox;
        let is_withheld = real.is_absolute()
            && !sandbox.grants(
                &real,
                if is_folder {
                    Access::List
                } else {
                    Access::Read
                },
            )
            && !real.starts_with(format!("/proc/{thread}"))
            && !real.starts_with(format!("/proc/{}", std::process::id()))
            && account_may(&real, AccessFlags::R_OK);
        // find opens the folder that it starts in, only to come back to it.
        let is_way_back =
            self.command.reach.walks && path == Path::new(&format!("/proc/{thread}/cwd"));
        if is_withheld && !is_way_back {
            // gzip, for one, tries to open its file's folder. Libraries look for settings with these flags.
            let is_a_try = (is_folder && sandbox.grants_file_in(&real))
                || flags == libc::O_RDONLY | libc::O_CLOEXEC;
            let weight = if is_a_try {
                self.weight_of_a_try()
            } else {
                Weight::Always
            };
            self.deny_path("reading", "read", &real, weight);
        }
        Ok(())
    }

    fn is_plainly_granted(&self, path: &Path, thread: i32) -> bool {
        let bytes = path.as_os_str().as_bytes();
        let of_process =
            bytes.starts_with(b"/proc/") && path.starts_with(format!("/proc/{thread}"));
        !of_process
            && !bytes.windows(2).any(|pair| pair == b"..")
            && self.command.sandbox.grants(path, Access::Read)
    }

    /// A call that writes `path`. `is_guarded` says that Landlock, if it applies, will judge it.
    pub(super) fn write(&mut self, path: io::Result<PathBuf>, is_guarded: bool) -> Reply {
        let goes_on =
            is_guarded && (self.landlock_abi > 0 || self.command.run.template.class > Class::Read);
        let is_granted = |path: &PathBuf| {
            self.landlock_abi == 0 || self.command.sandbox.grants(path, Access::Write)
        };
        if let Ok(path) = path
            && path.is_absolute()
            && !path.starts_with("/proc")
            && !(goes_on && is_granted(&path))
        {
            // `mkdir -p` asks for every folder on its way.
            let is_on_the_way = self
                .command
                .writable
                .iter()
                .any(|root| root != &path && root.starts_with(&path));
            if !is_on_the_way
                && path
                    .ancestors()
                    .take(2)
                    .any(|place| account_may(place, AccessFlags::W_OK))
            {
                self.deny_path("writing", "write", &path, self.weight_of_a_try());
            }
        }
        if goes_on {
            Reply::Continue
        } else {
            Reply::Fail(EACCES)
        }
    }

    /// Landlock's first ABI refuses every rename or link from one folder to another. There the gate does what the later
    /// ones allow: it moves a name between two folders that the command may write.
    pub(super) fn move_file(
        &mut self,
        asked: &Notification,
        from: At,
        to: At,
        how: Moving,
    ) -> io::Result<Reply> {
        // The other flags follow a link, name a descriptor, or leave a device behind.
        let is_ordinary = matches!(
            how,
            Moving::Link(0) | Moving::Rename(0 | libc::RENAME_NOREPLACE | libc::RENAME_EXCHANGE)
        );
        if self.landlock_abi == 1
            && is_ordinary
            && let Some(from) = self.writable_name(&asked.path(from)?)
            && let Some(to) = self.writable_name(&asked.path(to)?)
        {
            if !self.listener.is_waiting(asked) {
                return Ok(Reply::Fail(libc::ESRCH));
            }
            match how {
                Moving::Link(_) => linkat(
                    &from.folder,
                    &*from.name,
                    &to.folder,
                    &*to.name,
                    AtFlags::empty(),
                )?,
                Moving::Rename(flags) => renameat2(
                    &from.folder,
                    &*from.name,
                    &to.folder,
                    &*to.name,
                    RenameFlags::from_bits_retain(flags),
                )?,
            }
            return Ok(Reply::Done);
        }
        Ok(self.write(asked.path(to).map(|path| locate_link(None, &path)), true))
    }

    fn writable_name(&self, path: &Path) -> Option<WritableName> {
        let name = path.file_name()?.into();
        let folder = os::open_path(None, path.parent()?, os::Links::Follow).ok()?;
        let real = os::real_path(&folder).ok()?;
        self.may_write(&real)
            .then_some(WritableName { folder, name })
    }

    /// Landlock does not cover modes, owners and times. The gate changes them for a file that the command may write.
    pub(super) fn change_metadata(
        &mut self,
        asked: &Notification,
        at: At,
        follow_link: bool,
        change: Change,
    ) -> io::Result<Reply> {
        let path = asked.path(at)?;
        let names_descriptor =
            at.path == 0 || path.parent() == Some(Path::new(&format!("/proc/{}/fd", asked.thread)));
        let links = if follow_link || names_descriptor {
            os::Links::Follow
        } else {
            os::Links::Keep
        };
        let file = os::open_path(None, &path, links)?;
        let real = os::real_path(&file)?;
        if !self.may_write(&real) {
            let what = format!("changing the mode, owner or times of {}", real.display());
            return Ok(self.deny(&what, Remedy::need("metadata"), EPERM));
        }

        let mut times = [TimeSpec::UTIME_NOW; 2];
        if let Change::Times(address @ 1..) = change {
            let mut bytes = [0; 32];
            let (numbers, _) = asked.read(address, &mut bytes)?.as_chunks::<8>();
            let &[a, b, c, d] = numbers else {
                return Ok(Reply::Fail(libc::EFAULT));
            };
            times = [(a, b), (c, d)].map(|(seconds, nanos)| {
                TimeSpec::new(i64::from_ne_bytes(seconds), i64::from_ne_bytes(nanos))
            });
        }
        if !self.listener.is_waiting(asked) {
            return Ok(Reply::Fail(libc::ESRCH));
        }

        let target = os::fd_path(&file);
        let is_read = self.command.run.template.class == Class::Read;
        match change {
            // A read that runs as root must not leave a set-id file in its temporary folder.
            Change::Mode(mode) if is_read => {
                fs::set_permissions(target, Permissions::from_mode(mode & 0o700))?
            }
            Change::Mode(mode) => fs::set_permissions(target, Permissions::from_mode(mode))?,
            Change::Owner(..) if is_read => return Ok(Reply::Fail(EPERM)),
            Change::Owner(user, group) => chown(target, Some(user), Some(group))?,
            Change::Times(_) => utimensat(
                AT_FDCWD,
                &target,
                &times[0],
                &times[1],
                UtimensatFlags::FollowSymlink,
            )?,
        }
        Ok(Reply::Done)
    }

    pub(super) fn may_write(&self, real: &Path) -> bool {
        self.command
            .writable
            .iter()
            .any(|root| real.starts_with(root))
    }
}

/// What the account could not do anyway is not withheld.
fn account_may(path: &Path, access: AccessFlags) -> bool {
    faccessat(AT_FDCWD, path, access, AtFlags::AT_EACCESS).is_ok()
}
