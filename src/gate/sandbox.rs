//! What one command is granted: the base, its program, its template's needs, and whatever its arguments add.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::hiding::Guard;
use super::paths::locate;
use super::program::{self, Program};
use super::settings::kubeconfig;
use crate::core::policy::{Needs, in_home, system_folders};
use crate::os::{self, Access, Account, Ruleset};

/// What any program needs to start, and to turn ids into names. These are replaced by renaming, so they are opened anew.
const BASE: &str = "/etc/ld.so.cache /etc/ld.so.preload /etc/passwd /etc/group /etc/nsswitch.conf /etc/localtime \
    /etc/locale.alias /run/utmp";
/// The rest of the base, which stays the same file while the machine is up. `userdb` holds the sockets that know the
/// names of systemd's dynamic users.
const LASTING_BASE: &str = "/dev/zero /dev/urandom /dev/random /proc/cpuinfo /proc/filesystems /proc/loadavg \
    /proc/meminfo /proc/stat /proc/uptime /proc/sys/kernel /proc/sys/vm/overcommit_memory \
    /sys/devices/system/cpu /run/systemd/userdb";

/// The kernel runs one of these for every dynamically linked program.
#[cfg(target_arch = "x86_64")]
const LOADERS: [&str; 2] = ["/lib64/ld-linux-x86-64.so.2", "/lib/ld-musl-x86_64.so.1"];
#[cfg(target_arch = "aarch64")]
const LOADERS: [&str; 2] = ["/lib/ld-linux-aarch64.so.1", "/lib/ld-musl-aarch64.so.1"];

#[derive(Default)]
pub struct Sandbox {
    /// None where the command runs without Landlock.
    pub ruleset: Option<Ruleset>,
    /// The grants by name, for telling the caller what was withheld. Landlock does the enforcing.
    granted: Vec<(PathBuf, Access)>,
    /// The programs that the role itself names. A script among them must read itself as it is.
    pub programs: Vec<PathBuf>,
}

impl Sandbox {
    pub fn new(landlock_abi: u8, needs: &Needs) -> io::Result<Sandbox> {
        let ruleset =
            (landlock_abi > 0).then(|| Ruleset::new(landlock_abi, needs.network, needs.signals));
        Ok(Sandbox {
            ruleset: ruleset.transpose()?,
            ..Sandbox::default()
        })
    }

    /// With `guard`, the files of the system's folders are opened by the gate, which holds them to `deny`.
    pub fn allow_base(
        &mut self,
        any_program: bool,
        mut guard: Option<&mut Guard>,
    ) -> io::Result<()> {
        static LASTING: OnceLock<Vec<(&str, PathBuf, File, bool)>> = OnceLock::new();
        if LASTING.get().is_none() {
            let open = |path| {
                let file = os::open_path(None, Path::new(path), os::Links::Follow).ok()?;
                let is_folder = file.metadata().ok()?.is_dir();
                Some((path, os::real_path(&file).ok()?, file, is_folder))
            };
            let opened = system_folders()
                .chain(LASTING_BASE.split(' '))
                .chain(["/dev/null"])
                .filter_map(open)
                .collect();
            // A base with gaps must not be kept for later calls.
            if !os::shortage::was_met() {
                let _ = LASTING.set(opened);
            }
        }

        for (path, real, file, is_folder) in LASTING.get().into_iter().flatten() {
            let is_of_system = system_folders().any(|folder| folder == *path);
            let access = match *path {
                "/dev/null" => Access::Write,
                _ if any_program && is_of_system => Access::Execute,
                _ if guard.is_some() && is_of_system => Access::List,
                _ => Access::Read,
            };

            if is_of_system && let Some(guard) = &mut guard {
                guard.add_area(real.clone());
            }
            self.note(path.into(), access);
            self.allow_file(file, *is_folder, access)?;
        }
        if self.ruleset.is_none() {
            return Ok(());
        }
        BASE.split(' ')
            .try_for_each(|path| self.allow_named(Path::new(path), Access::Read))?;
        // Not noted, since running the loader by name would run any readable file.
        let mut loaders = LOADERS
            .iter()
            .filter_map(|path| os::open_path(None, Path::new(path), os::Links::Follow).ok());
        loaders.try_for_each(|loader| self.allow_file(&loader, false, Access::Execute))
    }

    /// With `guard`, the files that it needs to read are opened by the gate too.
    pub fn allow_needs(
        &mut self,
        needs: &Needs,
        account: &Account,
        mut guard: Option<&mut Guard>,
    ) -> io::Result<()> {
        for need in &needs.read {
            let path = in_home(&account.home, need);
            match &mut guard {
                Some(guard)
                    if !Needs::is_of_the_machine(need) && (path.is_dir() || path.is_file()) =>
                {
                    self.allow_named(&path, Access::List)?;
                    guard.add_area(locate(None, &path).1);
                }
                _ => self.allow_named(&path, Access::Read)?,
            }
        }
        for path in &needs.list {
            self.allow_named(&in_home(&account.home, path), Access::List)?;
        }
        for name in &needs.programs {
            // One that is missing, or that is not root's, is withheld when the command starts it.
            if let Ok(Some(program)) = program::find(name) {
                self.allow_program(&program)?;
            }
        }
        if needs.kubeconfig {
            self.allow_needs(&kubeconfig::needs_of(&account.home), account, None)?;
        }
        Ok(())
    }

    pub fn allow_program(&mut self, program: &Program) -> io::Result<()> {
        let interpreters = program.interpreters();
        for program in [program].into_iter().chain(&interpreters) {
            self.allow_file(&program.file, false, Access::Execute)?;
            self.note(program.real.clone(), Access::Execute);
            self.programs.push(program.real.clone());

            let Some(store) = program.store() else {
                continue;
            };
            self.allow_named(Path::new(store), Access::Read)?;
            // Not noted, like the system's own loader.
            if let Some(loader) = program.loader() {
                self.allow_file(&loader.file, false, Access::Execute)?;
            }
        }
        Ok(())
    }

    /// Grants a path that the gate or the operator named. One that this server lacks is skipped.
    pub fn allow_named(&mut self, path: &Path, access: Access) -> io::Result<()> {
        let Ok(file) = os::open_path(None, path, os::Links::Follow) else {
            return Ok(());
        };
        self.allow(&file, path.into(), access)
    }

    pub fn allow(&mut self, file: &File, real: PathBuf, access: Access) -> io::Result<()> {
        self.note(real, access);
        self.allow_file(file, file.metadata()?.is_dir(), access)
    }

    pub fn allow_file(&self, file: &File, is_folder: bool, access: Access) -> io::Result<()> {
        self.ruleset
            .iter()
            .try_for_each(|ruleset| ruleset.allow(file, is_folder, access))
    }

    pub fn note(&mut self, path: PathBuf, access: Access) {
        self.granted.push((path, access));
    }

    pub fn grants_file_in(&self, folder: &Path) -> bool {
        self.granted
            .iter()
            .any(|(path, _)| path.parent() == Some(folder))
    }

    pub fn grants(&self, path: &Path, wanted: Access) -> bool {
        let enough = |access| {
            access == wanted
                || wanted == Access::List
                || (wanted == Access::Read && access != Access::List)
        };
        let bytes = path.as_os_str().as_encoded_bytes();
        self.granted.iter().any(|(top, access)| {
            let top = top.as_os_str().as_encoded_bytes();
            enough(*access)
                && bytes
                    .strip_prefix(top)
                    .is_some_and(|rest| top == b"/" || matches!(rest, [] | [b'/', ..]))
        })
    }
}
