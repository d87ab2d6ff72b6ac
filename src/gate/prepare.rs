//! From a matched command to one that is ready to start: its argv, its environment and its sandbox.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::hiding::{Archives, credentials};
use super::operands::{Operands, Reach};
use super::paths::{Kernel, at_once, check, locate, resolve_root};
use super::program::{self, Program};
use super::sandbox::Sandbox;
use super::script::Shell;
use super::settings::git;
use super::temp::{self, TempDir};
use crate::core::line::{Refusal, Word};
use crate::core::policy::{
    Arg, Class, Confine, OWN_TEMP, PROGRAM_FOLDERS, PathUse, Prints, Run, Sight, Spared, Step,
    in_home,
};
use crate::core::wire::Ending;
use crate::os::{self, Access, Account};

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
    pub reach: Reach,
    pub sight: Sight,
    pub archives: Archives,
    /// Set if its output is to be hidden.
    pub prints: Option<Prints>,
    /// The values that `env` was given for its template's credentials.
    pub credentials: Vec<Vec<u8>>,
    /// It is git, reading a repository whose settings may name programs.
    pub is_git: bool,
    /// By the clock that stamps files.
    pub prepared_at: SystemTime,
}

impl<'a> Shell<'a> {
    /// None if the program is not installed. What a command that `feeds_a_writer` prints may end up in a file.
    pub(super) fn prepare(
        &self,
        step: &'a Step,
        run: &'a Run,
        feeds_a_writer: bool,
    ) -> Result<Option<Prepared<'a>>, Ending> {
        let template = &run.template;
        let account = self.gate.account_for(step);
        let landlock_abi = if template.confine == Confine::Full {
            self.gate.landlock_abi
        } else {
            0
        };
        let sandbox = Sandbox::new(landlock_abi, &run.needs).map_err(|error| self.failed(error))?;

        let sight = match template.sight() {
            Sight::Views if feeds_a_writer => Sight::ExactOrNothing,
            sight => sight,
        };
        let archives = if template.sees_archives {
            Archives::Passed
        } else {
            Archives::Searched
        };
        let is_late = self.lateness();
        let mut operands = Operands::new(
            self,
            step,
            run,
            self.screen(sight, archives, &is_late),
            sandbox,
        );

        // A path that the role refuses is refused whether or not the program is there.
        let program = find_program(run);
        let is_busybox = matches!(&program, Ok(Some(program)) if program.is_busybox());

        let mut argv = vec![OsString::from(&run.typed)];
        for arg in run.args_for(is_busybox).iter() {
            argv.extend(operands.add(arg)?);
        }
        if let Some(path_use) = run.cwd {
            operands.add(&Arg::path(Word::literal("."), path_use))?;
        }
        operands.check_copies()?;

        let Some(program) = program? else {
            return Ok(None);
        };
        let Operands {
            mut sandbox,
            mut reach,
            ..
        } = operands;
        reach.walks |= template.is_of_pack() && run.needs.read.iter().any(|path| path == "/proc");

        let mut writable = self.writable_for(run, account)?;
        let temp = TempDir::create(account);
        writable.extend(temp.iter().map(|temp| temp.path.clone()));
        self.grant_the_rest(&mut sandbox, &mut reach, run, &program, &writable)
            .map_err(|error| self.failed(error))?;

        let mut env = self.environment(step, run, account, temp.as_ref());
        let mut values = Vec::new();
        for (variable, credential) in &template.credentials {
            let value = credentials::read(variable, credential, &self.gate.account.home)?;
            env.insert(variable.clone(), OsString::from_vec(value.clone()));
            values.push(value);
        }

        let top = reach.repository.as_deref().and_then(git::top_of);
        let is_git = template.class == Class::Read && top.is_some();
        if is_git && let Some(top) = top {
            git::make_filters_optional(top, &mut env);
        }

        // A dump that the operator's own template pipes into a file must arrive whole.
        let is_dump = feeds_a_writer && !template.is_of_pack() && template.prints.is_none();
        let of_sources =
            (!reach.secret_sources.is_empty() && !template.raw).then_some(Prints::Settings);
        let prints = if is_dump {
            None
        } else {
            of_sources.or(run.prints())
        };

        Ok(Some(Prepared {
            run,
            account,
            program,
            argv,
            env,
            sandbox,
            writable,
            temp,
            reach,
            sight,
            archives,
            prints,
            credentials: values,
            is_git,
            prepared_at: os::file_clock(),
        }))
    }

    /// The resolved folders that a command may write, but for its temporary one.
    fn writable_for(&self, run: &Run, account: &Account) -> Result<Vec<PathBuf>, Refusal> {
        let mut writable: Vec<_> = run
            .needs
            .write
            .iter()
            .map(|path| resolve_root(&self.gate.account, path))
            .collect();
        if run.template.class > Class::Read {
            writable.extend_from_slice(&self.roots().write);
        }
        // Checked again now, because a link on the way to a root may have changed since the role was read.
        self.gate
            .check_writable(writable.iter().cloned())
            .map_err(|reason| Refusal::new(&run.typed, reason))?;

        if let Some(prefix) = &run.needs.cache {
            writable.extend(temp::caches(prefix, account));
        }
        Ok(writable)
    }

    /// The base, the program, its needs, and what it may write.
    fn grant_the_rest(
        &self,
        sandbox: &mut Sandbox,
        reach: &mut Reach,
        run: &Run,
        program: &Program,
        writable: &[PathBuf],
    ) -> io::Result<()> {
        let template = &run.template;
        let starts_any = run.needs.any_program || template.class > Class::Read;

        // A pack's program opens what it was given, and what it is known to need. Nobody knows that of any other.
        let opens_anything = template.takes_script() || !template.is_of_pack();
        let is_guarded =
            opens_anything && template.class == Class::Read && sandbox.ruleset.is_some();

        sandbox.allow_base(starts_any, is_guarded.then_some(&mut reach.guard))?;
        if starts_any && let Some(store) = program.store() {
            sandbox.allow_named(Path::new(store), Access::Execute)?;
        }
        sandbox.allow_program(program)?;
        sandbox.allow_needs(
            &run.needs,
            &self.gate.account,
            is_guarded.then_some(&mut reach.guard),
        )?;

        for path in writable {
            allow_writing(sandbox, path)?;
        }
        Ok(())
    }

    /// The paths that an argument names. None of them has been judged yet.
    pub(super) fn matches(&self, arg: &Arg) -> Result<Vec<OsString>, Refusal> {
        let server = Kernel {
            home: &self.gate.account.home,
            acting_as: None,
        };
        let expansion =
            at_once(
                self.roots()
                    .expand(&server, &os::fd_path(&self.cwd), arg, &self.glob_budget),
            )?;
        for notice in expansion.notices {
            self.notice(notice);
        }
        Ok(expansion.paths)
    }

    /// The words that an argument of a built-in stands for. Each path among them is judged.
    pub(super) fn words(&self, arg: &Arg) -> Result<Vec<OsString>, Ending> {
        let Some(path_use) = arg.path_use() else {
            return Ok(vec![
                crate::core::eval::text_of(&arg.word, self.status).into(),
            ]);
        };

        let paths = self.matches(arg)?;
        for path in &paths {
            match check(
                self.roots(),
                &self.cwd,
                Path::new(path),
                path_use,
                &Spared::NOTHING,
            ) {
                Ok(_) => {}
                Err(Refusal { word, reason, .. }) if paths.len() > 1 && self.closes(path_use) => {
                    self.notice(format!("withheld {word}: {reason}"));
                }
                Err(refusal) => return Err(refusal.into()),
            }
        }
        Ok(paths)
    }

    /// The word from `start` on, with `~` and `$?` filled in and any wildcard left as it is.
    pub(super) fn spelt(&self, word: &Word, start: usize) -> OsString {
        let text = &crate::core::eval::text_of(word, self.status)[start..];
        if word.starts_at_home() {
            in_home(&self.gate.account.home, text).into()
        } else {
            text.into()
        }
    }

    /// Whether a path that is not granted is certain to be unreadable for every command of this line.
    pub(super) fn closes(&self, path_use: PathUse) -> bool {
        path_use != PathUse::Write
            && self.gate.landlock_abi > 0
            && self
                .permit
                .runs()
                .all(|run| run.template.class == Class::Read)
    }

    fn environment(
        &self,
        step: &Step,
        run: &Run,
        account: &Account,
        temp: Option<&TempDir>,
    ) -> BTreeMap<String, OsString> {
        let mut env = BTreeMap::new();
        let mut set = |name: &str, value: &dyn AsRef<OsStr>| {
            drop(env.insert(name.to_string(), value.as_ref().to_owned()))
        };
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
        step.prefix
            .env
            .iter()
            .for_each(|(name, value)| set(name, value));
        for (name, value) in &run.template.env {
            match temp {
                _ if value != OWN_TEMP => set(name, value),
                Some(temp) => set(name, &temp.path),
                None => {}
            }
        }
        env
    }

    pub(super) fn failed(&self, error: io::Error) -> Ending {
        self.interruption().unwrap_or_else(|| {
            Ending::not_started(format!("the gate cannot build the sandbox: {error}"))
        })
    }
}

fn find_program(run: &Run) -> Result<Option<Program>, Refusal> {
    let refuse = |reason: String| Refusal::new(&run.typed, reason);
    let Some(program) = program::find(&run.program).map_err(refuse)? else {
        return Ok(None);
    };

    if run.typed != run.program && run.typed.contains('/') {
        let (Some(_), real) = locate(None, Path::new(&run.typed)) else {
            return Ok(None);
        };
        if real != program.real {
            return Err(refuse(format!(
                "it is not the same file as {}",
                program.path.display()
            ))
            .hint(&run.program));
        }
    }

    if run.template.confine == Confine::None {
        return Ok(Some(program));
    }
    program.without_launcher().map(Some).map_err(refuse)
}

/// `path` was resolved and checked a moment ago. If it leads elsewhere now, it is not granted.
fn allow_writing(sandbox: &mut Sandbox, path: &Path) -> io::Result<()> {
    let Ok(file) = os::open_path(None, path, os::Links::Keep) else {
        return Ok(());
    };
    if os::real_path(&file)? == path {
        sandbox.allow(&file, path.into(), Access::Write)?;
    }
    Ok(())
}
