//! Finding a program among those that only root could have put there.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::trusted;
use crate::core::policy::PROGRAM_FOLDERS;
use crate::os::{self, elf};

/// Where package managers keep a program together with its own libraries and loader.
const STORES: [&str; 2] = ["/nix/store", "/snap"];

pub struct Program {
    pub path: PathBuf,
    pub real: PathBuf,
    pub file: File,
}

/// None if it is not installed. An error if it is, but someone other than root controls it.
pub fn find(name: &str) -> Result<Option<Program>, String> {
    if name.starts_with('/') {
        return at(name.into());
    }
    for folder in PROGRAM_FOLDERS {
        if let Some(program) = at(Path::new(folder).join(name))? {
            return Ok(Some(program));
        }
    }
    Ok(None)
}

fn at(path: PathBuf) -> Result<Option<Program>, String> {
    let Ok(file) = os::open_path(None, &path, os::Links::Follow) else {
        return Ok(None);
    };
    let found = file.metadata().map_err(|error| error.to_string())?;
    if !found.is_file() || found.mode() & 0o111 == 0 {
        return Ok(None);
    }

    let real = os::real_path(&file).map_err(|error| error.to_string())?;
    trusted::check(&real, &found, 0)?;
    trusted::check_folders(&real, 0)?;
    if real != path {
        trusted::check_folders(&path, 0)?;
    }
    Ok(Some(Program { path, real, file }))
}

impl Program {
    /// The program to start in a sandbox. An entry of `/snap/bin` leads to snapd's launcher, which needs a set-id bit
    /// that the sandbox drops. So the program inside the snap is started, under the gate's confinement and not snapd's.
    pub fn without_launcher(self) -> Result<Program, String> {
        let is_snap = self.path.starts_with("/snap/bin") && self.real.ends_with("snap");
        if !is_snap {
            return Ok(self);
        }

        // The entry is SNAP, or SNAP.APP, or an alias that links to one of those.
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let alias = self
            .path
            .read_link()
            .ok()
            .and_then(|target| target.into_os_string().into_string().ok());
        let entry = alias
            .filter(|target| !target.contains('/'))
            .unwrap_or(name.into());
        let (snap, app) = entry.split_once('.').unwrap_or((&entry, &entry));

        let top = Path::new("/snap").join(snap).join("current");
        for folder in ["bin", "usr/bin", "usr/sbin", ""] {
            if let Some(program) = at(top.join(folder).join(app))? {
                return Ok(program);
            }
        }
        Err(format!(
            "it is a snap, whose launcher cannot run in a sandbox, and {} has no program `{app}`: an operator can \
             write a template with the program's full path there",
            top.display()
        ))
    }

    pub fn is_busybox(&self) -> bool {
        self.real.ends_with("busybox")
    }

    /// The store that holds it, and so its libraries.
    pub fn store(&self) -> Option<&'static str> {
        STORES
            .into_iter()
            .find(|store| self.real.starts_with(store))
    }

    /// The dynamic loader that the kernel starts for it.
    pub fn loader(&self) -> Option<Program> {
        let loader = elf::read(&self.open()?)?.loader?;
        find(&loader).ok()?
    }

    /// If it is a `#!` script, the program that the kernel starts in its place, and the one that `env` starts next.
    pub fn interpreters(&self) -> Vec<Program> {
        let Some(line) = self.first_line() else {
            return Vec::new();
        };
        let mut words = line.split_whitespace();
        let mut names = Vec::from_iter(words.next());
        if names.first().is_some_and(|name| name.ends_with("/env")) {
            names.extend(words.find(|word| !word.starts_with('-')));
        }
        names
            .into_iter()
            .filter_map(|name| find(name).ok()?)
            .collect()
    }

    fn first_line(&self) -> Option<String> {
        let mut start = [0; 256];
        let count = self.open()?.read_at(&mut start, 0).ok()?;
        let line = start[..count]
            .strip_prefix(b"#!")?
            .split(|&byte| byte == b'\n')
            .next()?;
        String::from_utf8(line.into()).ok()
    }

    fn open(&self) -> Option<File> {
        File::open(os::fd_path(&self.file)).ok()
    }
}
