//! From a matched command to one that is ready to start: its input, its argv, its environment and
//! its sandbox. All of this is done with the rights of the command's account.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::environment::{self, Environment};
use super::program::{self, Program};
use super::temp::{self, TempDir};
use crate::core::line::{Refusal, Word};
use crate::core::policy::{Arg, Class, Confine, PathUse, Prints, Run, Sight, Step};
use crate::core::wire::Ending;
use crate::gate::accounts::Accounts;
use crate::gate::confine::hiding::{Archives, credentials};
use crate::gate::confine::settings::git;
use crate::gate::confine::{Checked, Confined, Downstream, Operands, Scope};
use crate::gate::landlock::Landlock;
use crate::gate::paths::{locate, open_for_reading};
use crate::gate::trust::Controls;
use crate::os::{self, Account, Links};

pub struct Preparer<'a> {
    pub scope: Scope<'a>,
    pub accounts: &'a Accounts,
    pub controls: &'a Controls,
    pub landlock: Landlock,
}

pub struct Prepared<'a> {
    pub program: Program,
    pub argv: Vec<OsString>,
    pub env: Environment,
    pub confined: Confined<'a>,
    pub temp: Option<TempDir>,
    /// Set if its output is to be hidden.
    pub prints: Option<Prints>,
    /// The values that `env` was given for its template's credentials.
    pub credentials: Vec<Vec<u8>>,
}

impl<'a> Preparer<'a> {
    /// The file of a `<`, or its view. The inner error fails the command, as it would in a shell,
    /// and the outer one ends the line.
    pub fn open_input(
        &self,
        step: &Step,
        word: &Word,
        downstream: Downstream,
    ) -> Result<io::Result<File>, Ending> {
        let scope = &self.scope;
        let path = PathBuf::from(scope.paths_of(&Arg::input(word))?.remove(0));
        let checked = scope.check(&path, PathUse::Read, &step.action.spared_for_input())?;
        scope.state.check_shown(step, &checked.real)?;

        // A shell opens it, not the command, so it is the account's rights that count even under
        // sudo.
        let login = &self.accounts.login;
        let opened = match login.with_its_rights(|| self.open_checked(&path, &checked)) {
            Ok(opened) => opened,
            Err(error) => return Ok(Err(error)),
        };

        let template = step.run().map(|run| &run.template);
        let writes = template.is_some_and(|template| template.class > Class::Read);
        let sight = if writes || downstream == Downstream::MayWrite {
            Sight::ExactOrNothing
        } else {
            Sight::Views
        };
        let archives = if writes || template.is_some_and(|template| template.sees_archives) {
            Archives::Passed
        } else {
            Archives::Searched
        };

        let shown = scope.whole_or_view(opened, &checked, &word.text, sight, archives)?;
        Ok(Ok(shown))
    }

    fn open_checked(&self, path: &Path, checked: &Checked) -> io::Result<File> {
        if let Some(file) = &checked.file {
            return open_for_reading(file, &checked.real);
        }

        // Opening it again says why it is not there. What has appeared since was never judged.
        os::open_path(Some(self.scope.cwd()), path, Links::Follow)?;
        Err(io::ErrorKind::NotFound.into())
    }

    /// None if the program is not installed.
    pub fn prepare(
        &self,
        step: &'a Step,
        run: &'a Run,
        downstream: Downstream,
    ) -> Result<Option<Prepared<'a>>, Ending> {
        let account = self.accounts.of_step(step);
        let mut operands = Operands::new(self.scope, step, run, self.landlock, downstream)?;

        // A path that the role refuses is refused whether or not the program is there.
        let found = find_program(run);
        let is_busybox = matches!(&found, Ok(Some(program)) if program.is_busybox());
        let argv = operands.add_all(&run.args_for(is_busybox))?;
        let Some(program) = found? else {
            return Ok(None);
        };

        let mut writable = self.writable_for(run, account)?;
        let temp = TempDir::create(account);
        let temp_path = temp.as_ref().map(|temp| temp.path.as_path());
        if let Some(path) = temp_path {
            writable.push(path.into());
        }
        let mut confined = operands.confine(&program, account, writable)?;

        let cwd = &self.scope.state.folder_name;
        let mut env = environment::build(step, run, account, cwd, temp_path);
        let credentials = self.add_credentials(run, &mut env)?;

        if let Some(top) = confined.reach.repository.as_deref().and_then(git::top_of)
            && run.template.class == Class::Read
        {
            git::make_filters_optional(top, &mut env);
            confined.reads_repository = true;
        }

        let prints = prints_of(&confined, downstream);
        Ok(Some(Prepared {
            program,
            argv,
            env,
            confined,
            temp,
            prints,
            credentials,
        }))
    }

    /// The resolved folders that a command may write, but for its temporary one.
    fn writable_for(&self, run: &Run, account: &Account) -> Result<Vec<PathBuf>, Refusal> {
        let write_roots: &[PathBuf] = match run.template.class {
            Class::Read => &[],
            Class::Write | Class::Admin => &self.scope.bounds.write,
        };

        // They are checked again now, because a link on the way to a root may have changed since
        // the role was read.
        let mut writable = self
            .controls
            .resolve_writable(&run.needs.write, write_roots)
            .map_err(|reason| Refusal::new(&run.typed, reason))?;

        if let Some(prefix) = &run.needs.cache {
            writable.extend(temp::caches(prefix, account));
        }
        Ok(writable)
    }

    /// Gives their values, for hiding in the output.
    fn add_credentials(&self, run: &Run, env: &mut Environment) -> Result<Vec<Vec<u8>>, Refusal> {
        let mut values = Vec::new();
        for (variable, credential) in &run.template.credentials {
            let value = credentials::read(variable, credential, self.scope.home)?;
            env.insert(variable.clone(), OsString::from_vec(value.clone()));
            values.push(value);
        }
        Ok(values)
    }
}

fn find_program(run: &Run) -> Result<Option<Program>, Refusal> {
    let refuse = |reason: String| Refusal::new(&run.typed, reason);
    let Some(program) = program::find(&run.program).map_err(refuse)? else {
        return Ok(None);
    };

    // The template's program is the one that starts, so a typed path must not mean another.
    if run.typed != run.program && run.typed.contains('/') {
        let typed = locate(None, Path::new(&run.typed));
        if typed.file.is_none() {
            return Ok(None);
        }
        if typed.real.as_ref() != Some(&program.real) {
            let reason = format!("it is not the same file as {}", program.path.display());
            return Err(refuse(reason).hint(&run.program));
        }
    }

    if run.template.confine == Confine::None {
        return Ok(Some(program));
    }
    program.without_launcher().map(Some).map_err(refuse)
}

/// What kind of text to hide secrets in. None if the output is passed as it is.
fn prints_of(confined: &Confined, downstream: Downstream) -> Option<Prints> {
    let template = &confined.run.template;

    // A dump that the operator's own template pipes into a file must arrive whole.
    if downstream == Downstream::MayWrite && !template.is_of_pack() && template.prints.is_none() {
        return None;
    }
    if !confined.reach.secret_sources.is_empty() && !template.raw {
        return Some(Prints::Settings);
    }
    confined.run.prints()
}
