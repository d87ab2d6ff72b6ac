//! The path rules that must look at a server's files. They are written once, for the gate and for a plain host.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Arg, Bounds, Glob, GlobBudget, PathUse, Spared, in_home, is_public};
use crate::core::line::Refusal;
use crate::core::secrets::Syntax;

/// What every git repository has at its top, whatever it is called.
pub const REPOSITORY_SIGNS: [&str; 3] = ["HEAD", "objects", "refs"];

/// A server's files. The gate asks the kernel, and for a plain host the broker asks over SFTP. Each question takes many
/// paths, so that a distant server can be asked about all of them at once.
#[expect(
    async_fn_in_trait,
    reason = "no caller sends these futures to another thread"
)]
pub trait Server {
    /// Bounds the time that the search for denied files takes.
    const MOST_FOLDERS_SEARCHED: usize;
    /// Whether a read can be given a file with its secret values hidden.
    const HAS_VIEWS: bool;

    fn home(&self) -> &Path;
    async fn find(&self, paths: &[PathBuf]) -> Vec<Found>;
    /// A link counts, wherever it leads.
    async fn exist(&self, paths: &[PathBuf]) -> Vec<bool>;
    async fn list(&self, folders: &[PathBuf]) -> Vec<Listing>;
}

#[derive(Debug, Clone, PartialEq)]
pub struct Found {
    /// Where it leads, with every link followed. Empty if that cannot be told.
    pub real: PathBuf,
    /// Where its last name is, without following that.
    pub link: PathBuf,
    pub kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Absent,
    File,
    Folder,
    /// A named pipe or a character device, which a reader takes data from.
    Stream,
    Other,
    /// The account may not enter a folder on the way to it.
    Unseen,
}

pub enum Listing {
    Names(Vec<(OsString, Kind)>),
    /// The account may not list it.
    Closed,
    TooLong,
    Absent,
}

/// What an argument stands for.
#[derive(Default)]
pub struct Expansion {
    /// The matches, or the path as it is spelt. Never empty.
    pub paths: Vec<OsString>,
    /// Why there may be more matches than these.
    pub notices: Vec<String>,
}

impl Kind {
    pub fn of_mode(mode: u32) -> Kind {
        match mode & libc::S_IFMT {
            libc::S_IFREG => Kind::File,
            libc::S_IFDIR => Kind::Folder,
            libc::S_IFIFO | libc::S_IFCHR => Kind::Stream,
            _ => Kind::Other,
        }
    }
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
        let typed = &arg.word.text[arg.path_at..];

        let mut expansion = Expansion::default();
        if let Some(pattern) = arg.glob() {
            let glob = Glob::new(
                pattern,
                arg.word.starts_at_home().then_some(server.home()),
                budget,
            );
            expansion = self.matches(server, cwd, typed, glob).await?;
        }
        arg.check_count(expansion.paths.len())?;

        if expansion.paths.is_empty() {
            expansion.paths.push(if arg.word.starts_at_home() {
                in_home(server.home(), typed).into()
            } else {
                typed.into()
            });
        }
        Ok(expansion)
    }

    async fn matches(
        &self,
        server: &impl Server,
        cwd: &Path,
        typed: &str,
        mut glob: Glob<'_>,
    ) -> Result<Expansion, Refusal> {
        let mut notices = Vec::new();
        let mut searched_outside = false;

        while let Some(folders) = glob.next_folders()? {
            let found = server.find(&in_folder(cwd, &folders)).await;
            for (folder, Found { real, kind, .. }) in folders.iter().zip(found) {
                if kind != Kind::Folder {
                    continue;
                }
                let is_inside = self.holds(&real);
                // `du -sh /*` asks about everything there, and a few names of it would be a wrong answer.
                if !is_inside && glob.takes_every_name_last() {
                    return Err(self.outside(typed));
                }
                searched_outside |= !is_inside;

                match server.list(std::slice::from_ref(&real)).await.pop() {
                    Some(Listing::Names(names)) => names
                        .iter()
                        .try_for_each(|(name, _)| glob.offer(folder, name))?,
                    Some(Listing::TooLong) => {
                        let reason = "a folder that it searches holds too many names to list";
                        return Err(Refusal::new(typed, reason).hint("find, or the names in full"));
                    }
                    Some(Listing::Closed) if is_inside => {
                        notices.push(format!(
                            "{typed} may match more: the account cannot list {}",
                            real.display()
                        ));
                    }
                    _ => {}
                }
            }
        }

        let mut paths = glob.into_paths();
        let exist = server.exist(&in_folder(cwd, &paths)).await;
        paths = paths
            .into_iter()
            .zip(exist)
            .filter_map(|(path, exists)| exists.then_some(path))
            .collect();

        // The names outside the roots are not the caller's to learn.
        if searched_outside {
            let found = server.find(&in_folder(cwd, &paths)).await;
            paths = paths
                .into_iter()
                .zip(found)
                .filter(|(_, at)| self.holds(&at.link))
                .map(|(path, _)| path)
                .collect();
            if !paths.is_empty() {
                notices.push(format!(
                    "{typed} was matched only against what the role may read"
                ));
            }
        }
        Ok(Expansion { paths, notices })
    }

    /// Judges a path by where it leads and by what is there. False if only its name may be looked at.
    pub async fn check<S: Server>(
        &self,
        server: &S,
        typed: &str,
        path_use: PathUse,
        spared: &Spared,
        found: &Found,
    ) -> Result<bool, Refusal> {
        if found.kind == Kind::Unseen && found.real.as_os_str().is_empty() {
            let reason =
                "the account may not enter a folder on the way, so where it leads cannot be told";
            return Err(Refusal::new(typed, reason).hint("namei -l shows which folder"));
        }

        let has_view =
            S::HAS_VIEWS && matches!(found.kind, Kind::File | Kind::Absent | Kind::Unseen);
        let spared = if has_view {
            spared
        } else {
            &spared.for_folders()
        };
        let is_usable = self.judge(typed, path_use, spared, &found.real, &found.link)?;

        let reads = matches!(path_use, PathUse::Read | PathUse::Tree);
        let is_env = |path: &Path| self.deny.syntax_of(path) == Some(Syntax::Environment);
        if reads
            && !S::HAS_VIEWS
            && found.kind == Kind::File
            && spared.patterns.is_empty()
            && is_env(&found.real)
        {
            let reason = "it is named as a file of secrets is, and only a gate can hide them";
            return Err(Refusal::new(typed, reason)
                .hint("ls -l or stat; an operator can install corvid-gate"));
        }
        if reads && found.kind == Kind::Stream && !is_public(&found.real) {
            let reason = "it is a named pipe or a device, and reading it would take data from its own reader";
            return Err(Refusal::new(typed, reason).hint("ls -l or stat"));
        }

        if path_use == PathUse::Write && !spared.has_repositories() {
            self.check_outside_repository(server, typed, found).await?;
        }
        Ok(is_usable)
    }

    /// A bare repository's hooks and settings name programs that run, unconfined, at the next push.
    async fn check_outside_repository(
        &self,
        server: &impl Server,
        typed: &str,
        found: &Found,
    ) -> Result<(), Refusal> {
        let mut folders: Vec<_> = found
            .real
            .ancestors()
            .chain(found.link.ancestors())
            .collect();
        folders.retain(|folder| self.write.iter().any(|root| folder.starts_with(root)));
        folders.sort();
        folders.dedup();

        let signs: Vec<_> = folders
            .iter()
            .flat_map(|folder| REPOSITORY_SIGNS.map(|sign| folder.join(sign)))
            .collect();
        let exist = server.exist(&signs).await;

        for (folder, exist) in folders.iter().zip(exist.chunks(REPOSITORY_SIGNS.len())) {
            if !exist.contains(&false) {
                let reason = format!(
                    "{} is a git repository, whose files only git may change",
                    folder.display()
                );
                return Err(Refusal::new(typed, reason).hint("git push"));
            }
        }
        Ok(())
    }
}

fn in_folder(cwd: &Path, paths: &[OsString]) -> Vec<PathBuf> {
    paths.iter().map(|path| cwd.join(path)).collect()
}

/// A path as text that names it alone: a byte that is not UTF-8 is written `\xE9`, and a backslash twice.
pub fn exact_text(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        text += &chunk.valid().replace('\\', "\\\\");
        for byte in chunk.invalid() {
            text += &format!("\\x{byte:02X}");
        }
    }
    text
}
