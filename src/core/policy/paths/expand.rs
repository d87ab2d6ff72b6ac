//! The paths that an argument names on a server, without telling the names outside the roots.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::bounds::Bounds;
use super::glob::{Glob, GlobBudget};
use super::lexical::in_home;
use super::server::{Expansion, Kind, Listing, Server};
use crate::core::line::Refusal;
use crate::core::policy::Arg;

/// One glob on its way through a server's folders.
struct Search<'a, S> {
    bounds: &'a Bounds<'a>,
    server: &'a S,
    cwd: &'a Path,
    typed: &'a str,
    notices: Vec<String>,
    has_left_the_roots: bool,
}

impl Bounds<'_> {
    /// The paths that an argument names, from the folder `cwd`. None of them has been judged yet.
    pub async fn expand(
        &self,
        server: &impl Server,
        cwd: &Path,
        arg: &Arg,
        budget: &GlobBudget,
    ) -> Result<Expansion, Refusal> {
        let typed = arg.path_text();
        let home = arg.word.starts_at_home().then_some(server.home());

        let mut expansion = Expansion::default();
        if let Some(pattern) = arg.glob() {
            let search = Search {
                bounds: self,
                server,
                cwd,
                typed,
                notices: Vec::new(),
                has_left_the_roots: false,
            };
            expansion = search.run(Glob::new(pattern, home, budget)).await?;
        }
        arg.check_count(expansion.paths.len())?;

        if expansion.paths.is_empty() {
            let as_spelt = match home {
                Some(home) => in_home(home, typed).into(),
                None => typed.into(),
            };
            expansion.paths.push(as_spelt);
        }
        Ok(expansion)
    }
}

impl<S: Server> Search<'_, S> {
    async fn run(mut self, mut glob: Glob<'_>) -> Result<Expansion, Refusal> {
        while let Some(folders) = glob.next_folders()? {
            let found = self.server.find(&self.in_cwd(&folders)).await;
            for (folder, found) in folders.iter().zip(found) {
                if found.kind == Kind::Folder {
                    self.list(&mut glob, folder, found.real).await?;
                }
            }
        }

        let mut paths = self.keep_existing(glob.into_paths()).await;
        if self.has_left_the_roots {
            paths = self.keep_readable(paths).await;
        }
        Ok(Expansion {
            paths,
            notices: self.notices,
        })
    }

    /// Offers `glob` the names in `folder`, which leads to `real`.
    async fn list(
        &mut self,
        glob: &mut Glob<'_>,
        folder: &OsStr,
        real: PathBuf,
    ) -> Result<(), Refusal> {
        let typed = self.typed;
        let is_inside = self.bounds.holds(&real);
        if !is_inside {
            // `du -sh /*` asks about everything there, and a few names of it would be a wrong
            // answer.
            if glob.takes_every_name_last() {
                return Err(self.bounds.outside(typed));
            }
            self.has_left_the_roots = true;
        }

        match self.server.list(std::slice::from_ref(&real)).await.pop() {
            Some(Listing::Names(names)) => {
                for (name, _) in &names {
                    glob.offer(folder, name)?;
                }
            }
            Some(Listing::TooLong) => {
                let reason = "a folder that it searches holds too many names to list";
                return Err(Refusal::new(typed, reason).hint("find, or the names in full"));
            }
            Some(Listing::Closed) if is_inside => self.notices.push(format!(
                "{typed} may match more: the account cannot list {}",
                real.display()
            )),
            Some(Listing::Closed | Listing::Absent) | None => {}
        }
        Ok(())
    }

    async fn keep_existing(&self, paths: Vec<OsString>) -> Vec<OsString> {
        let exist = self.server.exist(&self.in_cwd(&paths)).await;

        let mut kept = Vec::new();
        for (path, exists) in paths.into_iter().zip(exist) {
            if exists {
                kept.push(path);
            }
        }
        kept
    }

    /// The names outside the roots are not the caller's to learn.
    async fn keep_readable(&mut self, paths: Vec<OsString>) -> Vec<OsString> {
        let found = self.server.find(&self.in_cwd(&paths)).await;

        let mut kept = Vec::new();
        for (path, found) in paths.into_iter().zip(found) {
            if self.bounds.holds(&found.link) {
                kept.push(path);
            }
        }

        if !kept.is_empty() {
            let typed = self.typed;
            let notice = format!("{typed} was matched only against what the role may read");
            self.notices.push(notice);
        }
        kept
    }

    fn in_cwd(&self, paths: &[OsString]) -> Vec<PathBuf> {
        paths.iter().map(|path| self.cwd.join(path)).collect()
    }
}
