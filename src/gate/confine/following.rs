//! Granting a tree and, if the program follows links, what those in it lead to.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::grants::{Granted, Grants};
use super::hiding::{Archives, Claim, Screen};
use super::tree::Walk;
use crate::core::policy::server::Kind;
use crate::core::policy::{Sight, is_public};
use crate::gate::paths::locate;
use crate::os::{Access, Shape};

const MAX_NAMED_IN_NOTICE: usize = 5;

struct Trees<'g, 'a> {
    grants: &'g mut Grants<'a>,
    /// `List` or `Read`.
    access: Access,
    /// The folders that are yet to be walked.
    pending: Vec<(File, PathBuf)>,
    /// Each path that the program will find closed, with the reason.
    withheld: Vec<String>,
}

pub fn grant_tree(grants: &mut Grants, top: File, real: PathBuf, access: Access) -> io::Result<()> {
    grants.reach.walks = true;
    if access == Access::Read {
        grants.reach.is_screened_ahead = true;
    }

    let mut trees = Trees {
        grants,
        access,
        pending: vec![(top, real)],
        withheld: Vec::new(),
    };
    while let Some((folder, real)) = trees.pending.pop() {
        trees.walk(&folder, &real)?;
    }
    trees.report();
    Ok(())
}

impl Trees<'_, '_> {
    fn walk(&mut self, folder: &File, real: &Path) -> io::Result<()> {
        let run = self.grants.run;
        let sandbox = &mut self.grants.sandbox;
        sandbox.add_rule(folder, Shape::Folder, Access::List)?;
        sandbox.note(real.into(), self.access);

        // Names are not kept back, so there is nothing to look for but links.
        if self.access == Access::List && !run.follow_links {
            return Ok(());
        }

        let walk = Walk::new(
            self.screen(),
            &self.grants.sandbox,
            self.access,
            &run.template.spared,
        );
        let kept = walk.grant(folder, real)?;

        for (path, syntax) in kept.viewed {
            self.grants.reach.guard.add_view_in_tree(path, syntax);
        }
        for (path, why) in kept.withheld {
            self.withhold(&path, &why);
            self.grants.reach.guard.add_file(path, Claim::Closed);
        }
        if run.follow_links {
            for link in kept.links {
                self.follow(&link)?;
            }
        }
        Ok(())
    }

    /// Only a copy is worth the time to search every large archive.
    fn screen(&self) -> Screen<'_> {
        let screen = self.grants.screen;
        if screen.sight == Sight::ExactOrNothing {
            return screen;
        }
        Screen {
            archives: Archives::SearchedIfSmall,
            ..screen
        }
    }

    /// Grants a link's target, or adds it to the folders to walk. Whoever could write in the tree
    /// chose that target, so it is judged as an argument would be.
    fn follow(&mut self, link: &Path) -> io::Result<()> {
        let target = locate(None, link);
        let Some(file) = target.file else {
            return Ok(());
        };
        let kind = Kind::of_mode(file.metadata()?.mode());
        if self.access == Access::List && kind != Kind::Folder {
            return Ok(());
        }

        let guard = &mut self.grants.reach.guard;
        guard.add_name(link);
        if kind != Kind::Folder {
            guard.has_linked_views = true;
        }

        let bounds = self.grants.scope.bounds;
        let Some(real) = target.real.filter(|real| bounds.holds(real)) else {
            self.withhold(link, "a link that leaves the roots");
            return Ok(());
        };
        if kind == Kind::Stream && !is_public(&real) {
            self.withhold(link, "a link to a named pipe or a device");
            return Ok(());
        }
        if let Some(pattern) = self.denying(&real, kind) {
            self.withhold(
                link,
                &format!("a link to what the deny pattern `{pattern}` covers"),
            );
            self.grants.reach.guard.add_file(real, Claim::Closed);
            return Ok(());
        }

        self.grant_target(link, file, real, kind)
    }

    fn denying(&self, real: &Path, kind: Kind) -> Option<String> {
        if self.access != Access::Read {
            return None;
        }

        let deny = &self.grants.scope.bounds.deny;
        let spared = &self.grants.run.template.spared;
        let pattern = if kind == Kind::Folder {
            deny.covering(real, &spared.for_folders())
        } else {
            deny.covering(real, spared)
        };
        pattern.map(String::from)
    }

    fn grant_target(
        &mut self,
        link: &Path,
        file: File,
        real: PathBuf,
        kind: Kind,
    ) -> io::Result<()> {
        // This also ends a circle of links.
        let is_pending = self
            .pending
            .iter()
            .any(|(_, folder)| real.starts_with(folder));
        if is_pending || self.grants.sandbox.grants(&real, self.access) {
            return Ok(());
        }

        if kind == Kind::Folder {
            self.pending.push((file, real));
        } else if let Granted::No(closed) = self.grants.grant_file(&file, real.clone(), link)? {
            self.withhold(link, &closed.to_string());
            self.grants.reach.guard.add_file(real, Claim::Closed);
        }
        Ok(())
    }

    fn withhold(&mut self, path: &Path, why: &str) {
        self.withheld.push(format!("{} ({why})", path.display()));
    }

    fn report(mut self) {
        if self.withheld.is_empty() {
            return;
        }
        self.withheld.sort();

        let unnamed = self.withheld.len().saturating_sub(MAX_NAMED_IN_NOTICE);
        self.withheld.truncate(MAX_NAMED_IN_NOTICE);

        let program = &self.grants.run.typed;
        let mut notice = format!("withheld from {program}: {}", self.withheld.join(", "));
        if unnamed > 0 {
            notice += &format!(" and {unnamed} more");
        }
        self.grants.scope.notice(notice);
    }
}
