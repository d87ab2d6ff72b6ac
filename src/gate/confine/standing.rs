//! What a command is granted whatever its arguments: the base, its program, its template's needs,
//! and the folders that it may write.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::hiding::Guard;
use super::sandbox::Sandbox;
use super::settings::kubeconfig;
use crate::core::policy::{Class, Needs, Run, in_home, system_folders};
use crate::gate::exec::program::{self, Program};
use crate::gate::paths::locate;
use crate::os::{self, Access, Links, Shape};

/// What any program needs to start, and to turn ids into names. These are replaced by renaming, so
/// they are opened anew for each command.
const BASE: &[&str] = &[
    "/etc/ld.so.cache",
    "/etc/ld.so.preload",
    "/etc/passwd",
    "/etc/group",
    "/etc/nsswitch.conf",
    "/etc/localtime",
    "/etc/locale.alias",
    "/run/utmp",
];

/// The rest of the base, which stays the same file while the machine is up.
const LASTING_BASE: &[&str] = &[
    "/dev/zero",
    "/dev/urandom",
    "/dev/random",
    "/proc/cpuinfo",
    "/proc/filesystems",
    "/proc/loadavg",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/uptime",
    "/proc/sys/kernel",
    "/proc/sys/vm/overcommit_memory",
    "/sys/devices/system/cpu",
    // The sockets that know the names of systemd's dynamic users.
    "/run/systemd/userdb",
];

/// The kernel runs one of these for every dynamically linked program.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const LOADERS: &[&str] = &[
    "/lib64/ld-linux-x86-64.so.2",
    "/lib/ld-musl-x86_64.so.1",
];
#[cfg(target_arch = "aarch64")]
#[rustfmt::skip]
const LOADERS: &[&str] = &[
    "/lib/ld-linux-aarch64.so.1",
    "/lib/ld-musl-aarch64.so.1",
];

pub struct StandingGrants<'a> {
    pub run: &'a Run,
    pub home: &'a Path,
    pub sandbox: &'a mut Sandbox,
    pub guard: &'a mut Guard,
}

/// Who decides which files of a granted folder may be read.
#[derive(Clone, Copy, PartialEq)]
enum Keeper {
    /// All of them may.
    Landlock,
    /// The gate opens each for the command, and holds it to `deny`.
    Gate,
}

/// A part of the base that is opened once for all commands.
struct Lasting {
    path: &'static str,
    real: PathBuf,
    file: File,
    shape: Shape,
    part: Part,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    SystemFolder,
    Readable,
    Null,
}

impl StandingGrants<'_> {
    pub fn allow_all(&mut self, program: &Program, writable: &[PathBuf]) -> io::Result<()> {
        let keeper = self.keeper();

        self.allow_lasting_base(keeper)?;
        if self.sandbox.landlock().is_present() {
            self.allow_changing_base()?;
        }

        if self.starts_any_program()
            && let Some(store) = program.store()
        {
            self.sandbox.allow_named(store, Access::Execute)?;
        }
        self.allow_program(program)?;
        self.allow_needs(&self.run.needs, keeper)?;

        for path in writable {
            self.allow_writing(path)?;
        }
        Ok(())
    }

    /// A pack's program opens what it was given, and what it is known to need. Nobody knows that
    /// of any other.
    fn keeper(&self) -> Keeper {
        let template = &self.run.template;
        let opens_anything = template.takes_script() || !template.is_of_pack();

        if opens_anything && template.class == Class::Read && self.sandbox.landlock().is_present() {
            Keeper::Gate
        } else {
            Keeper::Landlock
        }
    }

    fn starts_any_program(&self) -> bool {
        self.run.needs.any_program || self.run.template.class > Class::Read
    }

    fn allow_lasting_base(&mut self, keeper: Keeper) -> io::Result<()> {
        for lasting in lasting_base() {
            let access = match lasting.part {
                Part::SystemFolder if self.starts_any_program() => Access::Execute,
                Part::SystemFolder if keeper == Keeper::Gate => Access::List,
                Part::SystemFolder | Part::Readable => Access::Read,
                Part::Null => Access::Write,
            };

            if lasting.part == Part::SystemFolder && keeper == Keeper::Gate {
                self.guard.add_area(lasting.real.clone());
            }
            self.sandbox.note(lasting.path.into(), access);
            self.sandbox
                .add_rule(&lasting.file, lasting.shape, access)?;
        }
        Ok(())
    }

    fn allow_changing_base(&mut self) -> io::Result<()> {
        for path in BASE {
            self.sandbox.allow_named(Path::new(path), Access::Read)?;
        }

        // Not noted, since running the loader by name would run any readable file.
        for path in LOADERS {
            if let Ok(loader) = os::open_path(None, Path::new(path), Links::Follow) {
                self.sandbox
                    .add_rule(&loader, Shape::File, Access::Execute)?;
            }
        }
        Ok(())
    }

    fn allow_program(&mut self, program: &Program) -> io::Result<()> {
        self.allow_executable(program)?;
        for interpreter in program.interpreters() {
            self.allow_executable(&interpreter)?;
        }
        Ok(())
    }

    fn allow_executable(&mut self, program: &Program) -> io::Result<()> {
        self.sandbox
            .add_rule(&program.file, Shape::File, Access::Execute)?;
        self.sandbox.note(program.real.clone(), Access::Execute);
        self.sandbox.programs.push(program.real.clone());

        let Some(store) = program.store() else {
            return Ok(());
        };
        self.sandbox.allow_named(store, Access::Read)?;

        // Not noted, like the system's own loader.
        if let Some(loader) = program.loader() {
            self.sandbox
                .add_rule(&loader.file, Shape::File, Access::Execute)?;
        }
        Ok(())
    }

    fn allow_needs(&mut self, needs: &Needs, keeper: Keeper) -> io::Result<()> {
        for need in &needs.read {
            self.allow_reading(need, keeper)?;
        }
        for need in &needs.list {
            self.sandbox
                .allow_named(&in_home(self.home, need), Access::List)?;
        }

        // One that is missing, or that is not root's, is withheld when the command starts it.
        for name in &needs.programs {
            if let Ok(Some(program)) = program::find(name) {
                self.allow_program(&program)?;
            }
        }

        // Its client must have the real keys.
        if needs.kubeconfig {
            self.allow_needs(&kubeconfig::needs_of(self.home), Keeper::Landlock)?;
        }
        Ok(())
    }

    fn allow_reading(&mut self, need: &str, keeper: Keeper) -> io::Result<()> {
        let path = in_home(self.home, need);
        let is_guarded = keeper == Keeper::Gate
            && !Needs::is_of_the_machine(need)
            && (path.is_dir() || path.is_file());
        if !is_guarded {
            return self.sandbox.allow_named(&path, Access::Read);
        }

        self.sandbox.allow_named(&path, Access::List)?;
        if let Some(real) = locate(None, &path).real {
            self.guard.add_area(real);
        }
        Ok(())
    }

    /// `path` was resolved and checked a moment ago. If it leads elsewhere now, it is not granted.
    fn allow_writing(&mut self, path: &Path) -> io::Result<()> {
        let Ok(file) = os::open_path(None, path, Links::Keep) else {
            return Ok(());
        };
        if os::real_path(&file)? == path {
            self.sandbox.allow(&file, path.into(), Access::Write)?;
        }
        Ok(())
    }
}

/// Empty if descriptors ran short, which stops the call.
fn lasting_base() -> &'static [Lasting] {
    static OPENED: OnceLock<Vec<Lasting>> = OnceLock::new();
    if let Some(opened) = OPENED.get() {
        return opened;
    }

    let system = system_folders().map(|path| Lasting::open(path, Part::SystemFolder));
    let readable = LASTING_BASE
        .iter()
        .map(|path| Lasting::open(path, Part::Readable));
    let null = Lasting::open("/dev/null", Part::Null);
    let opened = system.chain(readable).chain([null]).flatten().collect();

    // A base with gaps must not be kept for later calls.
    if os::shortage::was_met() {
        return &[];
    }
    OPENED.get_or_init(|| opened)
}

impl Lasting {
    /// None if this server lacks it.
    fn open(path: &'static str, part: Part) -> Option<Lasting> {
        let file = os::open_path(None, Path::new(path), Links::Follow).ok()?;
        let shape = Shape::of(&file).ok()?;
        let real = os::real_path(&file).ok()?;
        Some(Lasting {
            path,
            real,
            file,
            shape,
            part,
        })
    }
}
