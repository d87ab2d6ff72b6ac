//! What a command's arguments add to its sandbox: each path is judged, screened, and then granted
//! or guarded.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use super::command::Confined;
use super::following::grant_tree;
use super::grants::{Granted, Grants};
use super::hiding::{Archives, Claim};
use super::reach::{FileId, Reach};
use super::sandbox::Sandbox;
use super::scope::{Checked, Judged, Scope};
use super::standing::StandingGrants;
use crate::core::line::{Pipeline, Refusal, Word};
use crate::core::policy::server::Kind;
use crate::core::policy::{Arg, Class, Confine, PathUse, Permit, Run, Sight, Step};
use crate::core::wire::Ending;
use crate::gate::exec::program::Program;
use crate::gate::landlock::Landlock;
use crate::gate::paths::locate;
use crate::os::{self, Access, Account};

pub struct Operands<'a> {
    step: &'a Step,
    /// The server's, which this command's template may do without.
    landlock: Landlock,
    grants: Grants<'a>,
}

/// What the later commands of a pipeline can do with a command's output.
#[derive(Clone, Copy, PartialEq)]
pub enum Downstream {
    OnlyReads,
    /// It may end up in a file, where a view would pass for the real thing.
    MayWrite,
}

impl Downstream {
    pub fn of(pipeline: &Pipeline<Step>, position: usize) -> Downstream {
        if pipeline.feeds_a_writer(position) {
            Downstream::MayWrite
        } else {
            Downstream::OnlyReads
        }
    }
}

/// Whether a path that is not granted is certain to be unreadable for every command of a line.
pub fn is_sure_to_close(permit: &Permit, landlock: Landlock, path_use: PathUse) -> bool {
    path_use != PathUse::Write
        && landlock.is_present()
        && permit.runs().all(|run| run.template.class == Class::Read)
}

impl<'a> Operands<'a> {
    pub fn new(
        scope: Scope<'a>,
        step: &'a Step,
        run: &'a Run,
        landlock: Landlock,
        downstream: Downstream,
    ) -> Result<Self, Ending> {
        let template = &run.template;
        let applied = if template.confine == Confine::Full {
            landlock
        } else {
            Landlock::Absent
        };
        let sandbox =
            Sandbox::new(applied, &run.needs).map_err(|error| scope.cannot_confine(error))?;

        let sight = match template.sight() {
            Sight::Views if downstream == Downstream::MayWrite => Sight::ExactOrNothing,
            sight => sight,
        };
        let archives = if template.sees_archives {
            Archives::Passed
        } else {
            Archives::Searched
        };
        let screen = scope.screen(sight, archives);

        let grants = Grants {
            scope,
            run,
            screen,
            sandbox,
            reach: Reach::default(),
        };
        Ok(Operands {
            step,
            landlock,
            grants,
        })
    }

    /// Gives the command's whole argv.
    pub fn add_all(&mut self, args: &[Arg]) -> Result<Vec<OsString>, Ending> {
        let run = self.grants.run;

        let mut argv = vec![OsString::from(&run.typed)];
        for arg in args {
            argv.extend(self.add(arg)?);
        }
        if let Some(path_use) = run.cwd {
            self.add(&Arg::path(Word::literal("."), path_use))?;
        }

        self.check_copies()?;
        Ok(argv)
    }

    /// Completes the sandbox. `writable` has been checked against what controls the account.
    pub fn confine(
        self,
        program: &Program,
        account: &'a Account,
        writable: Vec<PathBuf>,
    ) -> Result<Confined<'a>, Ending> {
        let Grants {
            scope,
            run,
            screen,
            mut sandbox,
            mut reach,
        } = self.grants;

        // A program such as ps opens several files of every process.
        if run.template.is_of_pack() && run.needs.read.iter().any(|path| path == "/proc") {
            reach.walks = true;
        }

        let mut standing = StandingGrants {
            run,
            home: scope.home,
            sandbox: &mut sandbox,
            guard: &mut reach.guard,
        };
        standing
            .allow_all(program, &writable)
            .map_err(|error| scope.cannot_confine(error))?;

        Ok(Confined {
            scope,
            run,
            account,
            sandbox,
            reach,
            reads_repository: false,
            screen,
            writable,
            confined_at: os::file_clock(),
        })
    }

    /// The words that an argument stands for.
    fn add(&mut self, arg: &Arg) -> Result<Vec<OsString>, Ending> {
        let scope = self.grants.scope;
        let Some(path_use) = arg.path_use() else {
            return Ok(vec![scope.state.text_of(&arg.word).into()]);
        };

        // Of several matches, the program meets a closed one as it would any other file that it
        // may not read.
        let paths = scope.paths_of(arg)?;
        let may_withhold =
            paths.len() > 1 && is_sure_to_close(scope.state.permit, self.landlock, path_use);

        for path in paths.iter().map(Path::new) {
            scope.deadline.check()?;
            match self.add_path(path, path_use)? {
                Ok(()) => {}
                Err(refusal) if may_withhold => self.withhold(path, &refusal),
                Err(refusal) => return Err(refusal.into()),
            }
        }

        let lead = OsStr::new(&arg.word.text[..arg.path_at]);
        Ok(paths
            .iter()
            .map(|path| [lead, path].into_iter().collect())
            .collect())
    }

    /// The inner error says why this one path is closed. The outer one ends the line.
    fn add_path(&mut self, spelt: &Path, path_use: PathUse) -> Result<Result<(), Refusal>, Ending> {
        let scope = self.grants.scope;
        let judged = match scope.judge(spelt, path_use, &self.grants.run.template.spared) {
            Ok(judged) => judged,
            Err(refusal) => return Ok(Err(refusal)),
        };
        scope.check_shown(self.step, &judged)?;

        let Judged::Known(checked) = judged else {
            return Ok(Ok(()));
        };
        self.note(spelt, &checked, path_use);

        if path_use == PathUse::Repository {
            self.grants.grant_repository(&checked.real)?;
            self.grants.reach.repository = Some(checked.real);
            return Ok(Ok(()));
        }
        if path_use == PathUse::Read {
            self.grants.grant_beside(&checked.real)?;
        }

        match self.grant(spelt, checked, path_use) {
            Ok(Granted::Yes) => Ok(Ok(())),
            Ok(Granted::No(closed)) => Ok(Err(closed.refusal(&spelt.to_string_lossy()))),
            Err(error) => Err(scope.cannot_confine(error)),
        }
    }

    fn withhold(&mut self, path: &Path, refusal: &Refusal) {
        let Grants { scope, reach, .. } = &mut self.grants;
        scope.notice(format!("withheld {}: {}", refusal.word, refusal.reason));

        // A rule for a whole folder, such as a system folder, might open it otherwise.
        reach.guard.add_name(path);
        if let Some(real) = locate(Some(scope.cwd()), path).real {
            reach.guard.add_file(real, Claim::Closed);
        }
    }

    fn note(&mut self, spelt: &Path, checked: &Checked, path_use: PathUse) {
        let Grants { run, reach, .. } = &mut self.grants;
        let Checked {
            file, real, kind, ..
        } = checked;

        if let Some(access) = access_given(checked, path_use) {
            reach.given.push((real.clone(), access));
        }
        if path_use == PathUse::Write {
            reach.destinations.push((real.clone(), *kind));
        }

        if path_use == PathUse::Read
            && run.template.class == Class::Read
            && !real.starts_with("/proc")
        {
            let found = file.as_ref().and_then(|file| file.metadata().ok());
            reach
                .named
                .insert(spelt.into(), found.as_ref().map(FileId::of));
        }
    }

    fn grant(&mut self, spelt: &Path, checked: Checked, path_use: PathUse) -> io::Result<Granted> {
        let Checked {
            file,
            real,
            link,
            kind,
        } = checked;
        let Some(file) = file else {
            return Ok(Granted::Yes);
        };

        // The gate's own entry stands for /proc/self, which each command is granted for itself.
        if real.starts_with(format!("/proc/{}", std::process::id())) {
            return Ok(Granted::Yes);
        }

        let is_selective = self.is_selective();
        let grants = &mut self.grants;
        match (path_use, kind) {
            // The write roots are granted whole.
            (PathUse::Write, _) => {}
            (PathUse::Look, Kind::Folder) => grant_tree(grants, file, real, Access::List)?,
            (PathUse::Tree, Kind::Folder) if is_selective => {
                grants.reach.guard.add_area(real.clone());
                grants.reach.guard.follows_links = grants.run.follow_links;
                grant_tree(grants, file, real, Access::List)?;
            }
            (PathUse::Tree, Kind::Folder) => grant_tree(grants, file, real, Access::Read)?,
            (PathUse::Look, _) | (_, Kind::Folder) => {
                grants.sandbox.allow(&file, real, Access::List)?
            }
            _ => {
                grants.reach.guard.add_name(spelt);
                return grants.grant_file(&file, real, &link);
            }
        }
        Ok(Granted::Yes)
    }

    /// A command that picks a few files from a tree has each screened as it opens it, and not all
    /// of them beforehand.
    fn is_selective(&self) -> bool {
        let Grants {
            run,
            screen,
            sandbox,
            ..
        } = &self.grants;
        run.selects && screen.sight != Sight::RealValues && sandbox.landlock().is_present()
    }

    /// No copy takes a secret to a name that has no such view.
    fn check_copies(&self) -> Result<(), Refusal> {
        let Grants { screen, reach, .. } = &self.grants;

        for (source, syntax) in &reach.secret_sources {
            for (destination, kind) in &reach.destinations {
                let mut copy = destination.clone();
                if *kind == Kind::Folder {
                    copy.push(source.file_name().unwrap_or_default());
                }

                if !screen.keeps_hidden(&copy, *syntax) {
                    let source = source.display();
                    let reason =
                        format!("{source} has secret values, which this name would not hide");
                    let refusal = Refusal::new(copy.to_string_lossy(), reason);
                    return Err(refusal.hint("the same name with .bak after it"));
                }
            }
        }
        Ok(())
    }
}

fn access_given(checked: &Checked, path_use: PathUse) -> Option<Access> {
    let is_folder = checked.kind == Kind::Folder;
    match path_use {
        PathUse::Tree => Some(Access::Read),
        PathUse::Read if !is_folder => Some(Access::Read),
        PathUse::Look if is_folder && checked.file.is_some() => Some(Access::List),
        _ => None,
    }
}
