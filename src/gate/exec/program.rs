//! Finding a program among those that only root could have put there.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::core::policy::PROGRAM_FOLDERS;
use crate::gate::trust::trusted;
use crate::os::{self, Links, elf};

/// Where package managers keep a program together with its own libraries and loader.
#[rustfmt::skip]
const STORES: &[&str] = &[
    "/nix/store",
    "/snap",
];

/// Where a snap keeps its programs, below its own top.
const FOLDERS_OF_A_SNAP: [&str; 4] = ["bin", "usr/bin", "usr/sbin", ""];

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
    let Ok(file) = os::open_path(None, &path, Links::Follow) else {
        return Ok(None);
    };
    let found = file.metadata().map_err(|error| error.to_string())?;
    if !found.is_file() || found.mode() & 0o111 == 0 {
        return Ok(None);
    }

    // A template allows a name. Whoever could replace the program would choose what that does.
    let real = os::real_path(&file).map_err(|error| error.to_string())?;
    trusted::check_opened(&path, &real, &found, 0)?;
    Ok(Some(Program { path, real, file }))
}

impl Program {
    /// The program to start in a sandbox. An entry of `/snap/bin` leads to snapd's launcher, which
    /// needs a set-id bit that the sandbox drops. So the program inside the snap is started, under
    /// the gate's confinement and not snapd's.
    pub fn without_launcher(self) -> Result<Program, String> {
        let is_snap = self.path.starts_with("/snap/bin") && self.real.ends_with("snap");
        if !is_snap {
            return Ok(self);
        }

        let entry = self.snap_entry();
        let (snap, app) = entry.split_once('.').unwrap_or((&entry, &entry));
        let top = Path::new("/snap").join(snap).join("current");
        for folder in FOLDERS_OF_A_SNAP {
            if let Some(program) = at(top.join(folder).join(app))? {
                return Ok(program);
            }
        }

        Err(format!(
            "it is a snap, whose launcher cannot run in a sandbox, and {} has no program `{app}`: \
             an operator can write a template with the program's full path there",
            top.display()
        ))
    }

    /// `SNAP` or `SNAP.APP`. An alias is a link to one of those.
    fn snap_entry(&self) -> String {
        if let Ok(target) = self.path.read_link()
            && let Some(target) = target.to_str()
            && !target.contains('/')
        {
            return target.into();
        }
        self.path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into()
    }

    pub fn is_busybox(&self) -> bool {
        self.real.ends_with("busybox")
    }

    /// The store that holds it, and so its libraries.
    pub fn store(&self) -> Option<&'static Path> {
        STORES
            .iter()
            .map(Path::new)
            .find(|store| self.real.starts_with(store))
    }

    /// The dynamic loader that the kernel starts for it.
    pub fn loader(&self) -> Option<Program> {
        let loader = elf::read(&self.open()?)?.loader?;
        find(&loader).ok()?
    }

    /// If it is a `#!` script, the program that the kernel starts in its place, and the one that
    /// `env` starts next.
    pub fn interpreters(&self) -> Vec<Program> {
        let line = self.interpreter_line().unwrap_or_default();
        let mut words = line.split_whitespace();
        let Some(first) = words.next() else {
            return Vec::new();
        };

        let mut names = vec![first];
        if first.ends_with("/env")
            && let Some(second) = words.find(|word| !word.starts_with('-'))
        {
            names.push(second);
        }
        names
            .into_iter()
            .filter_map(|name| find(name).ok()?)
            .collect()
    }

    /// What follows the `#!`.
    fn interpreter_line(&self) -> Option<String> {
        let mut start = [0; 256];
        let count = self.open()?.read_at(&mut start, 0).ok()?;

        let rest = start[..count].strip_prefix(b"#!")?;
        let line = rest.split(|&byte| byte == b'\n').next()?;
        String::from_utf8(line.into()).ok()
    }

    fn open(&self) -> Option<File> {
        File::open(os::fd_path(&self.file)).ok()
    }
}
