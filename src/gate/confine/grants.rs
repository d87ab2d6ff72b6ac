//! Granting a file that has been judged, the files beside it, or its repository.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::hiding::{Claim, Closed, Screen, Verdict, syntax_of};
use super::reach::Reach;
use super::sandbox::Sandbox;
use super::scope::Scope;
use super::settings::git;
use crate::core::policy::server::Kind;
use crate::core::policy::{Class, PathUse, Run, Spared};
use crate::core::secrets::Syntax;
use crate::core::wire::Ending;
use crate::gate::paths::{open_if_regular, readable_entries};
use crate::os::{self, Access};

/// A sandbox that is being built.
pub struct Grants<'a> {
    pub scope: Scope<'a>,
    pub run: &'a Run,
    pub screen: Screen<'a>,
    pub sandbox: Sandbox,
    pub reach: Reach,
}

pub enum Granted {
    /// Whole or as a view, as far as anything is there.
    Yes,
    /// Its content closes it.
    No(Closed),
}

impl Grants<'_> {
    pub fn grant_file(&mut self, file: &File, real: PathBuf, link: &Path) -> io::Result<Granted> {
        let syntax = syntax_of(self.screen.deny, &real, link);

        if self.run.template.class > Class::Read {
            // A writer gets the file whole, and is held to where it may copy it. A script, which
            // is known by its content, has its view under any name.
            let verdict = examine(self.screen.for_writer(), file, &real, syntax)?;
            if let Verdict::View(view) = verdict
                && syntax.is_some()
            {
                self.reach.secret_sources.push((real.clone(), view.syntax));
            }
            self.sandbox.allow(file, real, Access::Read)?;
            return Ok(Granted::Yes);
        }

        match examine(self.screen, file, &real, syntax)? {
            Verdict::Whole => self.sandbox.allow(file, real, Access::Read)?,
            Verdict::View(view) => self.reach.guard.add_file(real, Claim::Viewed(view.syntax)),
            Verdict::Closed(closed) => return Ok(Granted::No(closed)),
        }
        Ok(Granted::Yes)
    }

    /// Grants the files next to `real` that the template reads too. One that the role closes is
    /// left out.
    pub fn grant_beside(&mut self, real: &Path) -> Result<(), Ending> {
        let (Some(folder), Some(own_name)) = (real.parent(), real.file_name()) else {
            return Ok(());
        };
        let beside = &self.run.template.beside;

        for name in names_beside(beside, folder, own_name) {
            let path = folder.join(name);
            if let Ok(checked) = self
                .scope
                .check(&path, PathUse::Read, &Spared::names(beside))
                && checked.kind == Kind::File
                && let Some(file) = checked.file
            {
                self.grant_file(&file, checked.real, &checked.link)
                    .map_err(|error| self.scope.cannot_confine(error))?;
            }
        }
        Ok(())
    }

    /// The whole git repository around `real`, if there is one.
    pub fn grant_repository(&mut self, real: &Path) -> Result<(), Ending> {
        // git finds `app.git` by the name `app`.
        let mut bare = real.to_path_buf();
        bare.as_mut_os_string().push(".git");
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

        // The top may lie above the roots, though the path that was given does not.
        let checked = self
            .scope
            .check(top, PathUse::Repository, &self.run.template.spared)?;
        if let Some(file) = checked.file {
            self.sandbox
                .allow(&file, checked.real, Access::Read)
                .map_err(|error| self.scope.cannot_confine(error))?;
        }
        Ok(())
    }
}

fn examine(
    screen: Screen,
    file: &File,
    real: &Path,
    syntax: Option<Syntax>,
) -> io::Result<Verdict> {
    match open_if_regular(file) {
        Ok(Some(opened)) => screen.examine(&opened, real, syntax),
        Ok(None) => Ok(Verdict::Whole),
        // What the account cannot open, the program cannot either.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(Verdict::Whole),
        Err(error) => Err(error),
    }
}

/// An entry of `beside` is a wildcard, or a name in which `{}` stands for the file's own.
fn names_beside(beside: &[String], folder: &Path, own_name: &OsStr) -> Vec<OsString> {
    let mut names = Vec::new();
    for entry in beside {
        if entry.contains('*') {
            let all = readable_entries(folder).map(|found| found.file_name());
            names.extend(all.filter(|name| os::wildcard_matches(entry, name)));
        } else {
            names.push(entry.replace("{}", &own_name.to_string_lossy()).into());
        }
    }
    names
}
