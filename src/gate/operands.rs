//! What a command's arguments add to its sandbox: each path is judged, screened, and then granted or guarded.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::hiding::{Archives, Claim, Closed, Guard, Screen, Verdict, syntax_of};
use super::paths::{Checked, check, locate, open_plain_file};
use super::sandbox::Sandbox;
use super::script::Shell;
use super::settings::git;
use super::tree::Walk;
use crate::core::line::Refusal;
use crate::core::policy::server::Kind;
use crate::core::policy::{Arg, Class, PathUse, Run, Sight, Spared, Step, is_public};
use crate::core::secrets::Syntax;
use crate::core::wire::Ending;
use crate::os::{self, Access};

const MAX_NAMED_IN_NOTICE: usize = 5;

pub struct Operands<'a, 'line> {
    shell: &'a Shell<'line>,
    step: &'a Step,
    run: &'a Run,
    screen: Screen<'a>,
    pub sandbox: Sandbox,
    pub reach: Reach,
}

/// What the arguments came to.
#[derive(Default)]
pub struct Reach {
    pub guard: Guard,
    /// It will open a great many files, too many for the gate to look at each.
    pub walks: bool,
    /// Its trees were screened before it started, and Landlock has a rule for all that was harmless.
    pub is_screened_ahead: bool,
    /// Each file that it was given to read, as it was spelt, with the device and inode that were granted.
    pub named: HashMap<PathBuf, Option<(u64, u64)>>,
    /// The files and trees that it was given, and what it will do there.
    pub given: Vec<(PathBuf, Access)>,
    pub repository: Option<PathBuf>,
    /// The files with secret values that a writer was given to read, and the paths that it was given to write.
    pub secret_sources: Vec<(PathBuf, Syntax)>,
    pub destinations: Vec<(PathBuf, Kind)>,
}

impl<'a, 'line> Operands<'a, 'line> {
    pub fn new(
        shell: &'a Shell<'line>,
        step: &'a Step,
        run: &'a Run,
        screen: Screen<'a>,
        sandbox: Sandbox,
    ) -> Self {
        Operands {
            shell,
            step,
            run,
            screen,
            sandbox,
            reach: Reach::default(),
        }
    }

    /// The words that an argument stands for.
    pub fn add(&mut self, arg: &Arg) -> Result<Vec<OsString>, Ending> {
        let shell = self.shell;
        let Some(path_use) = arg.path_use() else {
            return Ok(vec![
                crate::core::eval::text_of(&arg.word, shell.status).into(),
            ]);
        };

        let paths = shell.matches(arg)?;
        // The program meets a closed file, as it would with any other that it may not read.
        let may_withhold = paths.len() > 1 && shell.closes(path_use);

        for path in paths.iter().map(Path::new) {
            if let Some(ending) = shell.interruption() {
                return Err(ending);
            }
            let refusal = match check(
                shell.roots(),
                &shell.cwd,
                path,
                path_use,
                &self.run.template.spared,
            ) {
                Ok(checked) => match self.take(path, checked, path_use)? {
                    Some(closed) => closed.refusal(&path.to_string_lossy()),
                    None => continue,
                },
                Err(refusal) => refusal,
            };
            if !may_withhold {
                return Err(refusal.into());
            }

            shell.notice(format!("withheld {}: {}", refusal.word, refusal.reason));
            self.reach.guard.add_name(path);
            self.reach
                .guard
                .add_file(locate(Some(&shell.cwd), path).1, Claim::Closed);
        }

        let lead = OsStr::new(&arg.word.text[..arg.path_at]);
        Ok(paths
            .iter()
            .map(|path| [lead, path].into_iter().collect())
            .collect())
    }

    /// Says why if its content closes it.
    fn take(
        &mut self,
        spelt: &Path,
        checked: Checked,
        path_use: PathUse,
    ) -> Result<Option<Closed>, Ending> {
        let template = &self.run.template;
        self.shell.check_shown(self.step, &checked.real)?;
        self.reach.given.extend(as_given(&checked, path_use));

        match path_use {
            PathUse::Repository => {
                self.grant_repository(&checked.real)?;
                self.reach.repository = Some(checked.real);
                return Ok(None);
            }
            PathUse::Write => self
                .reach
                .destinations
                .push((checked.real.clone(), checked.kind)),
            PathUse::Read
                if template.class == Class::Read && !checked.real.starts_with("/proc") =>
            {
                let found = checked.file.as_ref().and_then(|file| file.metadata().ok());
                self.reach
                    .named
                    .insert(spelt.into(), found.map(|found| (found.dev(), found.ino())));
            }
            _ => {}
        }
        if path_use == PathUse::Read {
            self.grant_beside(&checked.real)?;
        }

        self.grant(spelt, checked, path_use)
            .map_err(|error| self.shell.failed(error))
    }

    fn grant(
        &mut self,
        spelt: &Path,
        checked: Checked,
        path_use: PathUse,
    ) -> io::Result<Option<Closed>> {
        let Checked {
            file,
            real,
            link,
            kind,
        } = checked;

        // The gate's own entry stands for /proc/self, which each command is granted for itself.
        let is_own = real.starts_with(format!("/proc/{}", std::process::id()));
        let Some(file) = file else { return Ok(None) };

        match (path_use, kind) {
            _ if is_own => {}
            (PathUse::Write, _) => {}
            (PathUse::Look, Kind::Folder) => self.grant_tree(file, real, Access::List)?,
            (PathUse::Tree, Kind::Folder) if self.is_selective() => {
                self.reach.guard.add_area(real.clone());
                self.reach.guard.follows_links = self.run.follow_links;
                self.grant_tree(file, real, Access::List)?;
            }
            (PathUse::Tree, Kind::Folder) => self.grant_tree(file, real, Access::Read)?,
            (PathUse::Look, _) | (_, Kind::Folder) => {
                self.sandbox.allow(&file, real, Access::List)?
            }
            _ => {
                self.reach.guard.add_name(spelt);
                return self.grant_file(&file, real, &link);
            }
        }
        Ok(None)
    }

    /// A command that picks a few files from a tree has each screened as it opens it, and not all of them beforehand.
    fn is_selective(&self) -> bool {
        self.run.selects && self.screen.sight != Sight::RealValues && self.sandbox.ruleset.is_some()
    }

    fn grant_file(
        &mut self,
        file: &File,
        real: PathBuf,
        link: &Path,
    ) -> io::Result<Option<Closed>> {
        let syntax = syntax_of(self.screen.deny, &real, link);
        let is_writer = self.run.template.class > Class::Read;
        let screen = if is_writer {
            self.screen.for_writer()
        } else {
            self.screen
        };

        let verdict = match open_plain_file(file) {
            Ok(Some(opened)) if screen.examines(&real, syntax) => {
                screen.examine(&opened, &real, syntax)?
            }
            // What the account cannot open, the program cannot either.
            Err(error) if error.kind() != io::ErrorKind::PermissionDenied => return Err(error),
            _ => Verdict::Whole,
        };

        match verdict {
            // A script has its view under any name.
            Verdict::View(_) if is_writer && syntax.is_none() => {}
            Verdict::View(view) if is_writer => {
                self.reach.secret_sources.push((real.clone(), view.syntax))
            }
            Verdict::View(view) => {
                self.reach.guard.add_file(real, Claim::Viewed(view.syntax));
                return Ok(None);
            }
            Verdict::Closed(closed) if !is_writer => return Ok(Some(closed)),
            Verdict::Closed(_) | Verdict::Whole => {}
        }
        self.sandbox.allow(file, real, Access::Read)?;
        Ok(None)
    }

    /// Grants the files next to `real` that the template reads too. One that the role closes is left out.
    fn grant_beside(&mut self, real: &Path) -> Result<(), Ending> {
        let (Some(folder), Some(own_name)) = (real.parent(), real.file_name()) else {
            return Ok(());
        };
        let beside = &self.run.template.beside;

        let mut names = Vec::new();
        for entry in beside {
            if entry.contains('*') {
                let all = os::read_dir(folder)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|found| found.file_name());
                names.extend(all.filter(|name| os::wildcard_matches(entry, name)));
            } else {
                names.push(entry.replace("{}", &own_name.to_string_lossy()).into());
            }
        }

        for path in names.iter().map(|name| folder.join(name)) {
            let checked = check(
                self.shell.roots(),
                &self.shell.cwd,
                &path,
                PathUse::Read,
                &Spared::names(beside),
            );
            if let Ok(Checked {
                file: Some(file),
                real,
                link,
                kind: Kind::File,
            }) = checked
            {
                self.grant_file(&file, real, &link)
                    .map_err(|error| self.shell.failed(error))?;
            }
        }
        Ok(())
    }

    /// The whole git repository around `real`, if there is one.
    fn grant_repository(&mut self, real: &Path) -> Result<(), Ending> {
        // git finds `app.git` by the name `app`.
        let bare = PathBuf::from([real.as_os_str(), ".git".as_ref()].join(OsStr::new("")));
        let folder = if !real.exists() && bare.is_dir() {
            &bare
        } else {
            real
        };
        if !folder.exists() {
            return Ok(());
        }
        let Some(top) = git::top_of(folder) else {
            return Ok(());
        };

        let shell = self.shell;
        let checked = check(
            shell.roots(),
            &shell.cwd,
            top,
            PathUse::Repository,
            &self.run.template.spared,
        )?;
        if let Some(file) = checked.file {
            self.sandbox
                .allow(&file, checked.real, Access::Read)
                .map_err(|error| shell.failed(error))?;
        }
        Ok(())
    }

    /// The tree, and if the program follows links, what those in it lead to.
    fn grant_tree(&mut self, top: File, real: PathBuf, access: Access) -> io::Result<()> {
        self.reach.walks = true;
        self.reach.is_screened_ahead |= access == Access::Read;
        let mut pending = vec![(top, real)];
        let mut withheld = Vec::new();

        while let Some((folder, real)) = pending.pop() {
            self.sandbox.allow_file(&folder, true, Access::List)?;
            self.sandbox.note(real.clone(), access);
            if access == Access::List && !self.run.follow_links {
                continue;
            }

            let is_copy = self.screen.sight == Sight::ExactOrNothing;
            let archives = if is_copy {
                self.screen.archives
            } else {
                Archives::SearchedIfSmall
            };
            let screen = Screen {
                archives,
                ..self.screen
            };
            let kept = Walk::new(screen, &self.sandbox, access, &self.run.template.spared)
                .grant(&folder, &real)?;

            for (path, syntax) in kept.viewed {
                self.reach.guard.add_view_in_tree(path, syntax);
            }
            for (path, why) in kept.withheld {
                withheld.push(format!("{} ({why})", path.display()));
                self.reach.guard.add_file(path, Claim::Closed);
            }
            if self.run.follow_links {
                for link in kept.links {
                    let why = self.follow(&link, access, &mut pending)?;
                    withheld.extend(why.map(|why| format!("{} ({why})", link.display())));
                }
            }
        }

        if !withheld.is_empty() {
            withheld.sort();
            let more = withheld
                .split_off(withheld.len().min(MAX_NAMED_IN_NOTICE))
                .len();
            let more = if more > 0 {
                format!(" and {more} more")
            } else {
                String::new()
            };
            self.shell.notice(format!(
                "withheld from {}: {}{more}",
                self.run.typed,
                withheld.join(", ")
            ));
        }
        Ok(())
    }

    /// Grants a link's target, or adds it to the folders to walk. Says why if the role does not allow it.
    fn follow(
        &mut self,
        link: &Path,
        access: Access,
        pending: &mut Vec<(File, PathBuf)>,
    ) -> io::Result<Option<String>> {
        let (Some(file), real) = locate(None, link) else {
            return Ok(None);
        };
        let kind = Kind::of_mode(file.metadata()?.mode());
        if access == Access::List && kind != Kind::Folder {
            return Ok(None);
        }
        self.reach.guard.add_name(link);
        self.reach.guard.has_linked_views |= kind != Kind::Folder;

        let roots = self.shell.roots();
        let spared = if kind == Kind::Folder {
            &self.run.template.spared.for_folders()
        } else {
            &self.run.template.spared
        };
        if !roots.holds(&real) {
            return Ok(Some("a link that leaves the roots".into()));
        }
        if kind == Kind::Stream && !is_public(&real) {
            return Ok(Some("a link to a named pipe or a device".into()));
        }
        if access == Access::Read
            && let Some(pattern) = roots.deny.covering(&real, spared)
        {
            self.reach.guard.add_file(real, Claim::Closed);
            return Ok(Some(format!(
                "a link to what the deny pattern `{pattern}` covers"
            )));
        }

        if self.sandbox.grants(&real, access)
            || pending.iter().any(|(_, folder)| real.starts_with(folder))
        {
            return Ok(None);
        }
        if kind == Kind::Folder {
            pending.push((file, real));
            return Ok(None);
        }

        let closed = self.grant_file(&file, real.clone(), link)?;
        if closed.is_some() {
            self.reach.guard.add_file(real, Claim::Closed);
        }
        Ok(closed.map(|closed| closed.to_string()))
    }

    /// No copy takes a secret to a name that has no such view.
    pub fn check_copies(&self) -> Result<(), Refusal> {
        for (source, syntax) in &self.reach.secret_sources {
            for (destination, kind) in &self.reach.destinations {
                let inside = destination.join(source.file_name().unwrap_or_default());
                let copy = if *kind == Kind::Folder {
                    &inside
                } else {
                    destination
                };

                if !self.screen.keeps_hidden(copy, *syntax) {
                    let reason = format!(
                        "{} has secret values, which this name would not hide",
                        source.display()
                    );
                    return Err(Refusal::new(copy.to_string_lossy(), reason)
                        .hint("the same name with .bak after it"));
                }
            }
        }
        Ok(())
    }
}

fn as_given(checked: &Checked, path_use: PathUse) -> Option<(PathBuf, Access)> {
    let is_folder = checked.kind == Kind::Folder;
    match path_use {
        PathUse::Tree => Some((checked.real.clone(), Access::Read)),
        PathUse::Read if !is_folder => Some((checked.real.clone(), Access::Read)),
        PathUse::Look if checked.file.is_some() && is_folder => {
            Some((checked.real.clone(), Access::List))
        }
        _ => None,
    }
}
