//! Reading a file that decides what may run, with the checks of sshd's StrictModes.

use std::fs::{self, Metadata, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use crate::core::policy::MAX_FILE;
use crate::os;

/// The file's text, if only root and `uid` could have written it or put it there.
pub fn read(path: &Path, uid: u32) -> Result<String, String> {
    let failed = |error: io::Error| format!("cannot read {}: {error}", path.display());
    let opened = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path);
    let file = os::shortage::noting(opened).map_err(failed)?;
    let (opened, real) = (
        file.metadata().map_err(failed)?,
        os::real_path(&file).map_err(failed)?,
    );
    if !opened.is_file() || opened.len() > MAX_FILE {
        return Err(format!(
            "{} is not a plain file of at most {MAX_FILE} bytes",
            path.display()
        ));
    }
    check(&real, &opened, uid)?;
    check_folders(&real, uid)?;
    if real != path {
        check_folders(path, uid)?;
    }
    let mut text = String::with_capacity(opened.len() as usize);
    file.take(MAX_FILE)
        .read_to_string(&mut text)
        .map_err(failed)?;
    Ok(text)
}

pub fn check_folders(path: &Path, uid: u32) -> Result<(), String> {
    path.ancestors().skip(1).try_for_each(|folder| {
        let found = fs::metadata(folder)
            .map_err(|error| format!("cannot examine {}: {error}", folder.display()))?;
        check(folder, &found, uid)
    })
}

pub fn check(path: &Path, found: &Metadata, uid: u32) -> Result<(), String> {
    let path = path.display();
    if found.uid() != 0 && found.uid() != uid {
        return Err(format!(
            "{path} belongs to user {}, who must not control the gate: chown root {path}",
            found.uid()
        ));
    }
    // In a sticky folder, such as /tmp, nobody can replace another's entry.
    let sticky = found.is_dir() && found.mode() & 0o1000 != 0;
    if found.mode() & 0o022 != 0 && !sticky {
        return Err(format!(
            "{path} is writable by its group or by everyone: chmod go-w {path}"
        ));
    }
    Ok(())
}
