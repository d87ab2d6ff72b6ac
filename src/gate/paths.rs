//! The path phase of judging: where a path really leads, and whether the role's roots hold it.

use std::fs::File;
use std::path::{Component, Path, PathBuf};

use crate::line::Refusal;
use crate::policy::{self, Deny, PathUse, Role};
use crate::sys::{self, Account};

/// A role's roots and `deny` patterns as they resolve on this server now.
pub struct Roots<'a> {
    role: &'a Role,
    /// The write roots are readable too.
    read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub deny: Deny,
}

/// A path that passed. Grants are made on `file`, so that swapping the name afterwards gains nothing.
pub struct Checked {
    /// None if nothing is there, or if the name may be seen but its target not used.
    pub file: Option<File>,
    pub real: PathBuf,
}

impl<'a> Roots<'a> {
    pub fn resolve(role: &'a Role, account: &Account) -> Self {
        let resolve = |roots: &[String]| roots.iter().map(|root| resolve_root(account, root)).collect::<Vec<_>>();
        let write = resolve(&role.write);
        let mut deny = role.deny.clone();
        for pattern in role.deny.anchored() {
            let wild = pattern.find(['*', '?', '[', '\\']).and_then(|at| pattern[..at].rfind('/'));
            let (fixed, rest) = pattern.split_at(wild.unwrap_or(pattern.len()));
            let real = locate(None, Path::new(fixed)).1.to_string_lossy().replace('\\', "\\\\").replace('[', "\\[");
            if !fixed.is_empty() && real != fixed {
                deny.add(&(real + rest));
            }
        }
        Roots { role, read: [resolve(&role.read), write.clone()].concat(), write, deny }
    }

    pub fn holds(&self, real: &Path) -> bool {
        self.read.iter().any(|root| real.starts_with(root)) || policy::is_public(real)
    }

    pub fn leads_to_root(&self, real: &Path) -> bool {
        self.read.iter().any(|root| root.starts_with(real))
    }

    pub fn check(&self, cwd: &File, path: &Path, path_use: PathUse, sees: &[String]) -> Result<Checked, Refusal> {
        let (file, real) = locate(Some(cwd), path);
        let typed = path.to_string_lossy();
        match path_use {
            PathUse::Fixed => return Ok(Checked { file, real }),
            PathUse::Look if self.holds(&real) => return Ok(Checked { file, real }),
            PathUse::Look if self.holds(&locate_link(Some(cwd), path)) => return Ok(Checked { file: None, real }),
            PathUse::Write => self.check_write(&typed, &real, &locate_link(Some(cwd), path))?,
            _ if self.holds(&real) => {}
            _ => return Err(self.outside(&typed)),
        }
        match self.deny.covering(&real, sees) {
            Some(pattern) => Err(policy::denied(&typed, pattern)),
            None => Ok(Checked { file, real }),
        }
    }

    /// A program may write through a link or replace it, so both places must be writable.
    fn check_write(&self, typed: &str, real: &Path, link: &Path) -> Result<(), Refusal> {
        if [real, link].iter().all(|place| self.write.iter().any(|root| place.starts_with(root))) {
            return Ok(());
        }
        Err(Refusal::new(typed, "with links followed, it is outside the role's write roots")
            .hint(under(&self.role.write, "write")))
    }

    pub fn outside(&self, typed: &str) -> Refusal {
        let subject = if typed == "." { "the current folder" } else { "with links followed, it" };
        Refusal::new(typed, format!("{subject} is outside the role's roots"))
            .hint(under(&[&self.role.read[..], &self.role.write].concat(), "read"))
    }
}

fn under(roots: &[String], key: &str) -> String {
    match roots {
        [] => format!("this role has no `{key}` roots; an operator can add one"),
        _ => format!("a path under {}; an operator can add others to `{key}`", roots.join(", ")),
    }
}

pub fn in_home(account: &Account, path: &str) -> PathBuf {
    match path.strip_prefix('~') {
        Some(rest) => [account.home.as_os_str(), rest.as_ref()].into_iter().collect::<std::ffi::OsString>().into(),
        None => path.into(),
    }
}

pub fn resolve_root(account: &Account, root: &str) -> PathBuf {
    locate(None, &in_home(account, root)).1
}

/// The file at `path` if there is one, and where the path leads with every link followed, even if nothing is there.
pub fn locate(cwd: Option<&File>, path: &Path) -> (Option<File>, PathBuf) {
    let open = |path: &Path| {
        let file = sys::open_path(cwd, if path.as_os_str().is_empty() { Path::new(".") } else { path }, true).ok()?;
        sys::real_path(&file).ok().map(|real| (file, real))
    };
    if let Some((file, real)) = open(path) {
        return (Some(file), real);
    }
    let mut path = path.to_path_buf();
    // Each turn replaces one dangling link by its target. The kernel gives up after as many.
    for _ in 0..40 {
        let Some((mut real, rest)) =
            path.ancestors().find_map(|known| Some((open(known)?.1, path.strip_prefix(known).ok()?)))
        else {
            break;
        };
        let mut parts = rest.components();
        if let Some(target) = parts.next().and_then(|first| real.join(first).read_link().ok()) {
            path = real.join(target).join(parts.as_path());
            continue;
        }
        // `mkdir -p` can make the missing part, after which `..` would lead back among links that we have not seen.
        let climbs = rest.components().any(|part| part == Component::ParentDir);
        extend_lexically(&mut real, rest);
        if !climbs {
            return (None, real);
        }
        path = real;
    }
    (None, PathBuf::new())
}

/// Where the last name of `path` itself is, without following it.
pub fn locate_link(cwd: Option<&File>, path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => locate(cwd, folder).1.join(name),
        _ => locate(cwd, path).1,
    }
}

/// Appends `rest` as `cd` reads it, where `..` removes the name before it.
pub fn extend_lexically(path: &mut PathBuf, rest: &Path) {
    for part in rest.components() {
        match part {
            Component::ParentDir => drop(path.pop()),
            Component::CurDir => {}
            part => path.push(part),
        }
    }
}
