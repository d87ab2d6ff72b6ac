//! Finding a program among those that only root could have put there.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::trusted;
use crate::policy::PROGRAM_FOLDERS;
use crate::sys;

pub struct Program {
    pub path: PathBuf,
    pub real: PathBuf,
    pub file: File,
}

/// None if it is not installed. An error if it is, but someone other than root controls it.
pub fn find(name: &str) -> Result<Option<Program>, String> {
    let folders = if name.starts_with('/') { &["/"][..] } else { &PROGRAM_FOLDERS };
    for path in folders.iter().map(|folder| Path::new(folder).join(name)) {
        let Ok(file) = sys::open_path(None, &path, true) else { continue };
        let (found, real) =
            file.metadata().and_then(|found| Ok((found, sys::real_path(&file)?))).map_err(|error| error.to_string())?;
        if found.is_file() && found.mode() & 0o111 != 0 {
            trusted::check(&real, &found, 0)?;
            trusted::check_folders(&real, 0)?;
            if real != path {
                trusted::check_folders(&path, 0)?;
            }
            return Ok(Some(Program { path, real, file }));
        }
    }
    Ok(None)
}

impl Program {
    /// The program that the kernel starts in its place, if it is a `#!` script.
    pub fn interpreter(&self) -> Option<String> {
        let mut start = [0; 256];
        let count = File::open(sys::fd_path(&self.file)).and_then(|mut file| file.read(&mut start)).ok()?;
        let line = start[..count].strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
        str::from_utf8(line).ok()?.split_whitespace().next().map(String::from)
    }
}
