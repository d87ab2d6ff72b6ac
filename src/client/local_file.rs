//! Describing the local file of a put or a get, for the broker to judge.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{self, Path, PathBuf};
use std::{env, io};

use crate::core::wire::Ending;
use crate::core::wire::agent::{Local, LocalKind};
use crate::os;

/// A file to send.
pub fn source(typed: &Path) -> Result<(Local, File), Ending> {
    open(typed)
        .map_err(|error| Ending::not_started(format!("cannot read {}: {error}", typed.display())))
}

/// Where a get will write. Given a folder, that is the remote file's name inside it.
pub fn destination(typed: &Path, remote: &str) -> Result<Local, Ending> {
    let mut typed = typed.to_path_buf();
    if typed.is_dir() || typed.as_os_str().as_encoded_bytes().ends_with(b"/") {
        typed.push(Path::new(remote).file_name().unwrap_or_default());
    }
    locate(&typed).map_err(|error| cannot_write(&typed, &error))
}

pub fn cannot_write(typed: &Path, error: &io::Error) -> Ending {
    Ending::not_started(format!("cannot write {}: {error}", typed.display()))
}

/// The broker is told of the very file that was opened, so its name cannot be swapped meanwhile.
fn open(typed: &Path) -> io::Result<(Local, File)> {
    // A pipe or a terminal must open at once and to no effect, for the broker to refuse it.
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(typed)?;

    let local = describe(typed, os::real_path(&file)?, Some(file.metadata()?))?;
    Ok((local, file))
}

fn locate(typed: &Path) -> io::Result<Local> {
    let full = path::absolute(typed)?;
    let real = match full.canonicalize() {
        Ok(real) => real,
        Err(_) => {
            let folder = full.parent().unwrap_or(&full).canonicalize()?;
            folder.join(full.file_name().unwrap_or_default())
        }
    };

    let found = fs::symlink_metadata(&real).ok();
    describe(typed, real, found)
}

fn describe(typed: &Path, real: PathBuf, found: Option<Metadata>) -> io::Result<Local> {
    let home = env::home_dir().and_then(|home| home.canonicalize().ok());
    let kind = match &found {
        None => LocalKind::Absent,
        Some(found) if found.is_file() => LocalKind::RegularFile,
        Some(_) => LocalKind::Other,
    };

    Ok(Local {
        typed: typed.into(),
        real,
        cwd: env::current_dir()?,
        home: home.unwrap_or_default(),
        kind,
        size: found.map_or(0, |found| found.len()),
    })
}
