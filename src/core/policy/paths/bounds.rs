//! The path phase of judging, given where paths really lead. The gate learns that from the kernel, and for a plain host
//! the broker learns it over SFTP.

use std::path::{Component, Path, PathBuf};

use super::{Deny, PathUse, Role, Spared, hints, is_public};
use crate::core::line::Refusal;

/// A role's roots and `deny` patterns as they resolve on a server now.
pub struct Bounds<'a> {
    role: &'a Role,
    /// The write roots are readable too.
    read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub deny: Deny,
}

impl<'a> Bounds<'a> {
    /// `resolve` follows a path's links, and expands its `~`. It gives an empty path for one that it cannot follow.
    pub fn resolve(role: &'a Role, mut resolve: impl FnMut(&'a str) -> PathBuf) -> Self {
        let mut all = |roots: &'a [String]| {
            roots
                .iter()
                .map(|root| resolve(root))
                .filter(|real| real.is_absolute())
                .collect::<Vec<_>>()
        };
        let (read, write, mut deny) = (all(&role.read), all(&role.write), role.deny.clone());
        for pattern in role.deny.anchored() {
            let wild = pattern
                .find(['*', '?', '[', '\\'])
                .and_then(|at| pattern[..at].rfind('/'));
            let (fixed, rest) = pattern.split_at(wild.unwrap_or(pattern.len()));
            let real = resolve(if fixed.is_empty() { "/" } else { fixed });
            let real = real
                .to_string_lossy()
                .replace('\\', "\\\\")
                .replace('[', "\\[");
            if real.len() > 1 && real != fixed {
                deny.add(&(real + rest));
            }
        }
        Bounds {
            role,
            read: [read, write.clone()].concat(),
            write,
            deny,
        }
    }

    pub fn holds(&self, real: &Path) -> bool {
        self.read.iter().any(|root| real.starts_with(root)) || is_public(real)
    }

    /// `cd` may also enter the folders above a root.
    pub fn may_enter(&self, real: &Path) -> bool {
        real.is_absolute()
            && (self.holds(real) || self.read.iter().any(|root| root.starts_with(real)))
    }

    /// Judges a path that leads to `real`, and whose last name is itself at `link`. False if only that name may be
    /// looked at, and not what it leads to.
    pub(super) fn judge(
        &self,
        typed: &str,
        path_use: PathUse,
        spared: &Spared,
        real: &Path,
        link: &Path,
    ) -> Result<bool, Refusal> {
        match path_use {
            PathUse::Fixed => return Ok(true),
            PathUse::Look if self.holds(real) => return Ok(true),
            PathUse::Look => {
                return if self.holds(link) {
                    Ok(false)
                } else {
                    Err(self.outside(typed))
                };
            }
            // A program may write through a link or replace it, so both places must be writable.
            PathUse::Write
                if [real, link]
                    .iter()
                    .all(|place| self.write.iter().any(|root| place.starts_with(root))) => {}
            PathUse::Write => {
                let reason = format!("{} is outside the role's write roots", subject(typed));
                return Err(Refusal::new(typed, reason).hint(under(&self.role.write, "write")));
            }
            _ if self.holds(real) => {}
            _ => return Err(self.outside(typed)),
        }
        self.deny
            .covering(real, spared)
            .or_else(|| self.deny.naming(link, spared))
            .map_or(Ok(true), |pattern| Err(hints::denied(typed, pattern)))
    }

    pub fn outside(&self, typed: &str) -> Refusal {
        Refusal::new(
            typed,
            format!("{} is outside the role's roots", subject(typed)),
        )
        .hint(under(
            &[&self.role.read[..], &self.role.write].concat(),
            "read",
        ))
    }
}

fn subject(typed: &str) -> &'static str {
    match typed {
        "." => "the current folder",
        _ if typed.starts_with(['/', '~']) => "with links followed, it",
        _ => {
            "from the current folder (the account's home, unless a cd succeeded) and with links followed, it"
        }
    }
}

fn under(roots: &[String], key: &str) -> String {
    match roots {
        [] => format!("this role has no `{key}` roots; an operator can add one"),
        _ => format!(
            "a path under {}; an operator can add others to `{key}`, and --propose asks for that",
            roots.join(", ")
        ),
    }
}

/// Fails if a resolved write root overlaps a place that controls the account.
pub fn check_clear_of(roots: &[PathBuf], guarded: &Path) -> Result<(), String> {
    match roots.iter().find(|root| {
        guarded.is_absolute() && (guarded.starts_with(root) || root.starts_with(guarded))
    }) {
        Some(root) => Err(format!(
            "the role may write {}, which covers {}; that controls the account, so name a narrower folder",
            root.display(),
            guarded.display()
        )),
        None => Ok(()),
    }
}

/// `path` with a leading `~` replaced.
pub fn in_home(home: &Path, path: &str) -> PathBuf {
    match path.strip_prefix('~') {
        Some(rest) => [home.as_os_str(), rest.as_ref()]
            .into_iter()
            .collect::<std::ffi::OsString>()
            .into(),
        None => path.into(),
    }
}

/// Appends `rest` as `cd` reads it, where `..` removes the name before it.
pub fn extend_lexically(path: &mut PathBuf, rest: &Path) {
    for part in rest.components() {
        match part {
            Component::ParentDir => _ = path.pop(),
            Component::CurDir => {}
            part => path.push(part),
        }
    }
}
