//! The files that one command may read only through the gate. Landlock has no rule for them.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::core::secrets::Syntax;

#[derive(Default)]
pub struct Guard {
    /// By resolved path.
    files: HashMap<PathBuf, Claim<'static>>,
    /// The last names by which the command may ask for those files.
    names: HashSet<OsString>,
    /// The resolved folders of its trees that hold a file with a view.
    folders_of_views: HashSet<PathBuf>,
    /// Resolved folders, each of whose files is judged when it is opened.
    areas: Vec<PathBuf>,
    /// Links in an area may lead anywhere in the roots.
    pub follows_links: bool,
    /// A link in one of its trees may lead to a file with a view, from any folder.
    pub has_linked_views: bool,
}

#[derive(Clone, Copy)]
pub enum Claim<'a> {
    /// The role allows it, and it has secret values in this syntax.
    Viewed(Syntax),
    /// Its caller has been told why.
    Closed,
    /// It lies in this area, and has not been judged.
    Within(&'a Path),
}

impl Guard {
    pub fn add_file(&mut self, real: PathBuf, claim: Claim<'static>) {
        self.add_name(&real);
        self.files.insert(real, claim);
    }

    /// A file with a view, met in a tree that the command may list.
    pub fn add_view_in_tree(&mut self, real: PathBuf, syntax: Syntax) {
        if let Some(folder) = real.parent() {
            self.add_name(folder);
            self.folders_of_views.insert(folder.into());
        }
        self.add_file(real, Claim::Viewed(syntax));
    }

    pub fn has_views_in(&self, folder: &Path) -> bool {
        self.folders_of_views.contains(folder)
    }

    pub fn has_views_in_trees(&self) -> bool {
        !self.folders_of_views.is_empty()
    }

    /// Whether it is enough to watch the folders that hold views. Landlock must then close every
    /// guarded file, in case the command names one in a way that the gate is not asked about.
    pub fn may_watch_by_folder(&self, is_granted: impl Fn(&Path) -> bool) -> bool {
        self.has_views_in_trees()
            && !self.has_areas()
            && !self.has_linked_views
            && !self.files.keys().any(|real| is_granted(real))
    }

    /// A path that may lead to a guarded file.
    pub fn add_name(&mut self, path: &Path) {
        if let Some(name) = path.file_name() {
            self.names.insert(name.into());
        }
    }

    pub fn add_area(&mut self, real: PathBuf) {
        self.areas.push(real);
    }

    pub fn has_areas(&self) -> bool {
        !self.areas.is_empty()
    }

    /// Whether the command's opens must be passed to the gate. A file that is merely closed needs
    /// that only where a rule for a whole folder, such as a system folder, would open it.
    pub fn must_watch(&self, is_granted: impl Fn(&Path) -> bool) -> bool {
        let needs_it =
            |(real, claim): (&PathBuf, &Claim)| !matches!(claim, Claim::Closed) || is_granted(real);
        self.has_areas() || self.files.iter().any(needs_it)
    }

    pub fn knows_name(&self, name: &OsStr) -> bool {
        self.names.contains(name)
    }

    pub fn claim(&self, real: &Path) -> Option<Claim<'_>> {
        if let Some(claim) = self.files.get(real) {
            return Some(*claim);
        }

        let around = self.areas.iter().filter(|area| real.starts_with(area));
        let nearest = around.max_by_key(|area| area.as_os_str().len())?;
        Some(Claim::Within(nearest))
    }
}
