//! From a matched command to one that is ready to start: its argv, its environment and its sandbox.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::paths::{Checked, Kernel, at_once, check, locate, resolve_root};
use super::program::{self, Program};
use super::sandbox::Sandbox;
use super::script::Shell;
use super::settings::git;
use super::temp::{self, TempDir};
use super::tree::Walk;
use crate::line::{Refusal, Word};
use crate::policy::server::Kind;
use crate::policy::{Arg, Class, Confine, Deny, OWN_TEMP, PROGRAM_FOLDERS, PathUse, Run, Step, in_home};
use crate::sys::{self, Access, Account};
use crate::wire::Ending;

pub struct Prepared<'a> {
    pub run: &'a Run,
    pub account: &'a Account,
    pub program: Program,
    pub argv: Vec<OsString>,
    pub env: BTreeMap<String, OsString>,
    pub sandbox: Sandbox,
    /// The resolved folders that it may write, its temporary one among them.
    pub writable: Vec<PathBuf>,
    pub temp: Option<TempDir>,
    /// It will open a great many files, too many for the gate to look at each.
    pub walks: bool,
    /// It is git, reading a repository whose settings may name programs.
    pub is_git: bool,
    /// Each file that it was given to read, as it was spelt, with the device and inode that were granted.
    pub named: HashMap<PathBuf, Option<(u64, u64)>>,
    /// The files and trees that it was given, and what it will do there.
    pub given: Vec<(PathBuf, Access)>,
    /// By the clock that stamps files.
    pub prepared_at: SystemTime,
}

impl<'a> Shell<'a> {
    /// None if the program is not installed.
    pub(super) fn prepare(
        &self,
        step: &'a Step,
        run: &'a Run,
        account: &'a Account,
    ) -> Result<Option<Prepared<'a>>, Ending> {
        let template = &run.template;
        let landlock_abi = if template.confine == Confine::Full { self.gate.landlock_abi } else { 0 };
        let mut sandbox = Sandbox::new(landlock_abi, &run.needs).map_err(|error| self.failed(error))?;
        let mut walks = template.is_of_pack() && run.needs.read.iter().any(|path| path == "/proc");
        let mut repository = None;
        let mut named = HashMap::new();
        let mut given = Vec::new();
        // A path that the role refuses is refused whether or not the program is there.
        let program = find_program(run);
        let is_busybox = matches!(&program, Ok(Some(program)) if program.is_busybox());

        let mut take = |sandbox: &mut Sandbox, checked: Checked, path_use| {
            self.check_shown(step, &checked.real)?;
            given.extend(as_given(&checked, path_use));
            if path_use == PathUse::Repository {
                repository = Some(checked.real.clone());
            }
            walks |= self.grant(sandbox, run, checked, path_use)?;
            Ok::<_, Ending>(())
        };

        let mut argv = vec![OsString::from(&run.typed)];
        for arg in run.args_for(is_busybox).iter() {
            argv.extend(self.expand(arg, &template.sees, |spelt, checked, path_use| {
                if path_use == PathUse::Read && template.class == Class::Read && !checked.real.starts_with("/proc") {
                    let found = checked.file.as_ref().and_then(|file| file.metadata().ok());
                    named.insert(spelt.into(), found.map(|found| (found.dev(), found.ino())));
                }
                if path_use == PathUse::Read && !template.beside.is_empty() {
                    self.grant_beside(&mut sandbox, run, &checked.real)?;
                }
                take(&mut sandbox, checked, path_use)
            })?);
        }
        if let Some(path_use) = run.cwd {
            let checked = check(self.roots(), &self.cwd, Path::new("."), path_use, &template.sees)?;
            take(&mut sandbox, checked, path_use)?;
        }

        let Some(program) = program? else { return Ok(None) };
        let mut writable: Vec<_> = run.needs.write.iter().map(|path| resolve_root(&self.gate.account, path)).collect();
        if template.class > Class::Read {
            writable.extend_from_slice(&self.roots().write);
        }
        // Checked again now, because a link on the way to a root may have changed since the role was read.
        self.gate.check_writable(writable.iter().cloned()).map_err(|reason| Refusal::new(&run.typed, reason))?;
        if let Some(prefix) = &run.needs.cache {
            writable.extend(temp::caches(prefix, account));
        }
        let temp = TempDir::create(account);
        writable.extend(temp.iter().map(|temp| temp.path.clone()));
        let grant_rest = |sandbox: &mut Sandbox| {
            let starts_any = run.needs.any_program || template.class > Class::Read;
            sandbox.allow_base(starts_any)?;
            if starts_any && let Some(store) = program.store() {
                sandbox.allow_named(Path::new(store), Access::Execute)?;
            }
            sandbox.allow_program(&program)?;
            sandbox.allow_needs(&run.needs, &self.gate.account)?;
            writable.iter().try_for_each(|path| allow_writing(sandbox, path))
        };
        grant_rest(&mut sandbox).map_err(|error| self.failed(error))?;

        let mut env = self.environment(step, run, account, temp.as_ref());
        let top = repository.as_deref().and_then(git::top_of);
        let is_git = template.class == Class::Read && top.is_some();
        if is_git && let Some(top) = top {
            git::make_filters_optional(top, &mut env);
        }
        Ok(Some(Prepared {
            run,
            account,
            program,
            argv,
            env,
            sandbox,
            writable,
            temp,
            walks,
            is_git,
            named,
            given,
            prepared_at: sys::file_clock(),
        }))
    }

    /// The words that an argument stands for. Each path among them is judged, and handed to `passed`.
    pub(super) fn expand(
        &self,
        arg: &Arg,
        sees: &[String],
        mut passed: impl FnMut(&Path, Checked, PathUse) -> Result<(), Ending>,
    ) -> Result<Vec<OsString>, Ending> {
        let word = &arg.word;
        let lead = &word.text[..arg.path_at];
        let Some(path_use) = arg.path_use() else { return Ok(vec![word.with_status(self.status).into()]) };

        let server = Kernel { home: &self.gate.account.home, acting_as: None };
        let expansion = at_once(self.roots().expand(&server, &sys::fd_path(&self.cwd), arg, &self.glob_budget))?;
        for notice in expansion.notices {
            self.notice(notice);
        }

        let matches = expansion.paths;
        let is_list = matches.len() > 1;
        for path in &matches {
            self.interruption().map_or(Ok(()), Err)?;
            match check(self.roots(), &self.cwd, Path::new(path), path_use, sees) {
                Ok(checked) => passed(Path::new(path), checked, path_use)?,
                // The program meets a closed file, as it would with any other that it may not read.
                Err(Refusal { word, reason, .. }) if is_list && self.closes(path_use) => {
                    self.notice(format!("withheld {word}: {reason}"))
                }
                Err(refusal) => return Err(refusal.into()),
            }
        }
        Ok(matches.into_iter().map(|path| [lead.as_ref(), &*path].into_iter().collect()).collect())
    }

    /// The word from `start` on, with `~` and `$?` filled in and any wildcard left as it is.
    pub(super) fn spelt(&self, word: &Word, start: usize) -> OsString {
        let text = &word.with_status(self.status)[start..];
        if word.home { in_home(&self.gate.account.home, text).into() } else { text.into() }
    }

    /// Whether a path that is not granted is certain to be unreadable for every command of this line.
    fn closes(&self, path_use: PathUse) -> bool {
        path_use != PathUse::Write
            && self.gate.landlock_abi > 0
            && self.permit.runs().all(|run| run.template.class == Class::Read)
    }

    /// Adds a checked path to the sandbox. True if the program may walk a whole tree from it.
    fn grant(&self, sandbox: &mut Sandbox, run: &Run, checked: Checked, path_use: PathUse) -> Result<bool, Ending> {
        let Checked { file: Some(file), real, .. } = checked else {
            // git finds `app.git` by the name `app`.
            let bare = PathBuf::from([checked.real.as_os_str(), ".git".as_ref()].join(OsStr::new("")));
            if path_use == PathUse::Repository && bare.is_dir() {
                return self.grant(sandbox, run, check(self.roots(), &self.cwd, &bare, path_use, &[])?, path_use);
            }
            return Ok(false);
        };
        let is_folder = file.metadata().map_err(|error| self.failed(error))?.is_dir();
        let (file, real, access) = match path_use {
            // The gate's own entry stands for /proc/self, which each command is granted for itself.
            _ if real.starts_with(format!("/proc/{}", std::process::id())) => return Ok(false),
            PathUse::Write => return Ok(false),
            PathUse::Look | PathUse::Tree if is_folder => {
                let access = if path_use == PathUse::Look { Access::List } else { Access::Read };
                return self.grant_tree(sandbox, run, file, real, access).map(|()| true);
            }
            PathUse::Repository => {
                let Some((top, real)) = self.repository(&real, &run.template.sees)? else { return Ok(false) };
                (top, real, Access::Read)
            }
            _ if is_folder || path_use == PathUse::Look => (file, real, Access::List),
            _ => (file, real, Access::Read),
        };
        sandbox.allow_file(&file, is_folder, access).map_err(|error| self.failed(error))?;
        sandbox.note(real, access);
        Ok(false)
    }

    /// Grants the files next to `real` that the template reads too. One that the role closes is left out.
    fn grant_beside(&self, sandbox: &mut Sandbox, run: &Run, real: &Path) -> Result<(), Ending> {
        let (Some(folder), Some(own_name)) = (real.parent(), real.file_name()) else { return Ok(()) };

        let mut names = Vec::new();
        for entry in &run.template.beside {
            if entry.contains('*') {
                let all = sys::read_dir(folder).into_iter().flatten().flatten().map(|found| found.file_name());
                names.extend(all.filter(|name| sys::wildcard_matches(entry, name)));
            } else {
                names.push(entry.replace("{}", &own_name.to_string_lossy()).into());
            }
        }

        let sees = Deny::defaults_covering(&run.template.beside);
        for name in names {
            if let Ok(sibling) = check(self.roots(), &self.cwd, &folder.join(name), PathUse::Read, &sees) {
                self.grant(sandbox, run, sibling, PathUse::Read)?;
            }
        }
        Ok(())
    }

    fn grant_tree(
        &self,
        sandbox: &mut Sandbox,
        run: &Run,
        top: File,
        real: PathBuf,
        access: Access,
    ) -> Result<(), Ending> {
        let (sees, follow_links) = (&run.template.sees, run.follow_links);
        let is_late = || self.interruption().is_some();
        let mut walk =
            Walk { roots: self.roots(), sandbox, access, sees, follow_links, is_late: &is_late, withheld: Vec::new() };
        walk.grant(top, real).map_err(|error| self.failed(error))?;
        if !walk.withheld.is_empty() {
            walk.withheld.sort();
            let more = walk.withheld.split_off(walk.withheld.len().min(5)).len();
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            self.notice(format!("withheld from {}: {}{more}", run.typed, walk.withheld.join(", ")));
        }
        Ok(())
    }

    /// The top of the git repository around `real`, if there is one.
    fn repository(&self, real: &Path, sees: &[String]) -> Result<Option<(File, PathBuf)>, Refusal> {
        let Some(top) = git::top_of(real) else { return Ok(None) };
        let Checked { file, real, .. } = check(self.roots(), &self.cwd, top, PathUse::Repository, sees)?;
        Ok(file.map(|file| (file, real)))
    }

    fn environment(
        &self,
        step: &Step,
        run: &Run,
        account: &Account,
        temp: Option<&TempDir>,
    ) -> BTreeMap<String, OsString> {
        let mut env = BTreeMap::new();
        let mut set =
            |name: &str, value: &dyn AsRef<OsStr>| drop(env.insert(name.to_string(), value.as_ref().to_owned()));
        set("PATH", &PROGRAM_FOLDERS.join(":"));
        set("HOME", &account.home);
        set("USER", &account.name);
        set("LOGNAME", &account.name);
        set("PWD", &self.logical_cwd);
        set("PAGER", &"cat");
        temp.iter().for_each(|temp| set("TMPDIR", &temp.path));
        // The other categories of C.UTF-8 equal C's, and loading them would cost a dozen files at every start.
        if step.prefix.env.iter().all(|(name, _)| name != "LANG") {
            set("LC_CTYPE", &"C.UTF-8");
        }
        step.prefix.env.iter().for_each(|(name, value)| set(name, value));
        for (name, value) in &run.template.env {
            match temp {
                _ if value != OWN_TEMP => set(name, value),
                Some(temp) => set(name, &temp.path),
                None => {}
            }
        }
        env
    }

    fn failed(&self, error: io::Error) -> Ending {
        self.interruption()
            .unwrap_or_else(|| Ending::not_started(format!("the gate cannot build the sandbox: {error}")))
    }
}

fn as_given(checked: &Checked, path_use: PathUse) -> Option<(PathBuf, Access)> {
    let is_folder = checked.kind == Kind::Folder;
    match path_use {
        PathUse::Tree => Some((checked.real.clone(), Access::Read)),
        PathUse::Read if !is_folder => Some((checked.real.clone(), Access::Read)),
        PathUse::Look if checked.file.is_some() && is_folder => Some((checked.real.clone(), Access::List)),
        _ => None,
    }
}

fn find_program(run: &Run) -> Result<Option<Program>, Refusal> {
    let refuse = |reason: String| Refusal::new(&run.typed, reason);
    let Some(program) = program::find(&run.program).map_err(refuse)? else { return Ok(None) };

    if run.typed != run.program && run.typed.contains('/') {
        let (Some(_), real) = locate(None, Path::new(&run.typed)) else { return Ok(None) };
        if real != program.real {
            return Err(refuse(format!("it is not the same file as {}", program.path.display())).hint(&run.program));
        }
    }

    if run.template.confine == Confine::None {
        return Ok(Some(program));
    }
    program.without_launcher().map(Some).map_err(refuse)
}

/// `path` was resolved and checked a moment ago. If it leads elsewhere now, it is not granted.
fn allow_writing(sandbox: &mut Sandbox, path: &Path) -> io::Result<()> {
    let Ok(file) = sys::open_path(None, path, false) else { return Ok(()) };
    if sys::real_path(&file)? == path {
        sandbox.allow_file(&file, file.metadata()?.is_dir(), Access::Write)?;
        sandbox.note(path.into(), Access::Write);
    }
    Ok(())
}
