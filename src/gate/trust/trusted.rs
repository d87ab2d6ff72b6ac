//! Reading a file that decides what may run, with the checks of sshd's StrictModes.

use std::fs::{self, Metadata, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use crate::core::policy::MAX_FILE;
use crate::os;

const STICKY: u32 = 0o1000;
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// The file's text, if only root and `uid` could have written it or put it there.
pub fn read(path: &Path, uid: u32) -> Result<String, String> {
    let failed = |error: io::Error| format!("cannot read {}: {error}", path.display());

    // A named pipe in its place must not hold the gate up.
    let opened = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path);
    let file = os::shortage::noting(opened).map_err(failed)?;

    // What is checked is the file that was opened, since its name may lead elsewhere by now.
    let found = file.metadata().map_err(failed)?;
    let real = os::real_path(&file).map_err(failed)?;
    if !found.is_file() || found.len() > MAX_FILE {
        let path = path.display();
        return Err(format!(
            "{path} is not a plain file of at most {MAX_FILE} bytes"
        ));
    }
    check_opened(path, &real, &found, uid)?;

    let mut text = String::with_capacity(found.len() as usize);
    file.take(MAX_FILE)
        .read_to_string(&mut text)
        .map_err(failed)?;
    Ok(text)
}

/// Checks a file that was opened by the name `path`, and that is at `real`.
pub fn check_opened(path: &Path, real: &Path, found: &Metadata, uid: u32) -> Result<(), String> {
    check(real, found, uid)?;
    check_folders(real, uid)?;

    // Whoever controls a link on the way chooses the file.
    if real != path {
        check_folders(path, uid)?;
    }
    Ok(())
}

pub fn check_folders(path: &Path, uid: u32) -> Result<(), String> {
    for folder in path.ancestors().skip(1) {
        let found = fs::metadata(folder)
            .map_err(|error| format!("cannot examine {}: {error}", folder.display()))?;
        check(folder, &found, uid)?;
    }
    Ok(())
}

pub fn check(path: &Path, found: &Metadata, uid: u32) -> Result<(), String> {
    let path = path.display();
    let owner = found.uid();
    if owner != 0 && owner != uid {
        return Err(format!(
            "{path} belongs to user {owner}, who must not control the gate: chown root {path}"
        ));
    }

    // In a sticky folder, such as /tmp, nobody can replace another's entry.
    let is_sticky = found.is_dir() && found.mode() & STICKY != 0;
    if found.mode() & WRITABLE_BY_OTHERS != 0 && !is_sticky {
        return Err(format!(
            "{path} is writable by its group or by everyone: chmod go-w {path}"
        ));
    }
    Ok(())
}
