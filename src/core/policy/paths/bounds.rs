//! The judgement of one path, given where it really leads. The gate learns that from the kernel,
//! and for a plain host the broker learns it over SFTP.

use std::path::{Path, PathBuf};

use super::deny::{Deny, Spared, denied};
use super::path_use::PathUse;
use super::roots::{is_public, overlap};
use super::server::{Found, Kind, Leads, REPOSITORY_SIGNS, Server};
use crate::core::line::Refusal;
use crate::core::policy::Role;
use crate::core::secrets::Syntax;

/// A role's roots and `deny` patterns as they resolve on a server now.
pub struct Bounds<'a> {
    role: &'a Role,
    /// The write roots are readable too.
    read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub deny: Deny,
}

/// How much of a path that was not refused may be used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Usable {
    Whole,
    /// It is a link out of the roots. The link may be looked at, and not what it leads to.
    NameOnly,
}

impl<'a> Bounds<'a> {
    /// `resolve` expands a path's `~`, and then answers as [`Found::real`] does.
    pub fn resolve(role: &'a Role, mut resolve: impl FnMut(&'a str) -> PathBuf) -> Self {
        let mut read = resolve_roots(&role.read, &mut resolve);
        let write = resolve_roots(&role.write, &mut resolve);
        read.extend_from_slice(&write);

        // Paths are judged with their links followed, so a pattern that goes through a link would
        // never match as it is written.
        let mut deny = role.deny.clone();
        for pattern in role.deny.anchored() {
            if let Some(resolved) = resolve_pattern(pattern, &mut resolve) {
                deny.add(&resolved);
            }
        }

        Bounds {
            role,
            read,
            write,
            deny,
        }
    }

    /// Judges a path by where it leads and by what is there.
    pub async fn check<S: Server>(
        &self,
        server: &S,
        typed: &str,
        path_use: PathUse,
        spared: &Spared,
        found: &Found,
    ) -> Result<Usable, Refusal> {
        if found.kind == Kind::Unseen && Leads::of(&found.real) == Leads::CannotBeTold {
            let reason =
                "the account may not enter a folder on the way, so where it leads cannot be told";
            return Err(Refusal::new(typed, reason).hint("namei -l shows which folder"));
        }

        // The patterns for env files are lifted only where a view will stand in for the file.
        let may_be_file = matches!(found.kind, Kind::File | Kind::Absent | Kind::Unseen);
        let spared = if S::HAS_VIEWS && may_be_file {
            spared
        } else {
            &spared.for_folders()
        };
        let usable = self.judge(typed, path_use, spared, found)?;

        if matches!(path_use, PathUse::Read | PathUse::Tree) {
            self.check_content::<S>(typed, spared, found)?;
        }
        if path_use == PathUse::Write && !spared.lifts_repositories() {
            self.check_outside_repository(server, typed, found).await?;
        }
        Ok(usable)
    }

    /// Judges a path by the roots and the deny patterns.
    fn judge(
        &self,
        typed: &str,
        path_use: PathUse,
        spared: &Spared,
        found: &Found,
    ) -> Result<Usable, Refusal> {
        let Found { real, link, .. } = found;
        match path_use {
            PathUse::Fixed => Ok(Usable::Whole),

            // A look shows no content, so `deny` does not apply to it.
            PathUse::Look if self.holds(real) => Ok(Usable::Whole),
            PathUse::Look if self.holds(link) => Ok(Usable::NameOnly),
            PathUse::Look => Err(self.outside(typed)),

            PathUse::Read | PathUse::Tree | PathUse::Repository => {
                if !self.holds(real) {
                    return Err(self.outside(typed));
                }
                self.check_not_denied(typed, spared, found)?;
                Ok(Usable::Whole)
            }

            PathUse::Write => {
                // A program may write through a link or replace it, so both must be writable.
                if !self.may_write(real) || !self.may_write(link) {
                    return Err(self.outside_write_roots(typed));
                }
                self.check_not_denied(typed, spared, found)?;
                Ok(Usable::Whole)
            }
        }
    }

    /// A link with a denied name is denied too, whatever the file that it leads to is called.
    fn check_not_denied(&self, typed: &str, spared: &Spared, found: &Found) -> Result<(), Refusal> {
        if let Some(pattern) = self.deny.covering(&found.real, spared) {
            return Err(denied(typed, pattern));
        }
        if let Some(pattern) = self.deny.naming(&found.link, spared) {
            return Err(denied(typed, pattern));
        }
        Ok(())
    }

    fn check_content<S: Server>(
        &self,
        typed: &str,
        spared: &Spared,
        found: &Found,
    ) -> Result<(), Refusal> {
        if !S::HAS_VIEWS
            && found.kind == Kind::File
            && spared.lifted_patterns.is_empty()
            && self.deny.syntax_of(&found.real) == Some(Syntax::Environment)
        {
            let reason = "it is named as a file of secrets is, and only a gate can hide them";
            let hint = "ls -l or stat; an operator can install corvid-gate";
            return Err(Refusal::new(typed, reason).hint(hint));
        }

        if found.kind == Kind::Stream && !is_public(&found.real) {
            let reason = "it is a named pipe or a device, and reading it would take data from its \
                          own reader";
            return Err(Refusal::new(typed, reason).hint("ls -l or stat"));
        }
        Ok(())
    }

    /// A bare repository's hooks and settings name programs that run, unconfined, at the next push.
    async fn check_outside_repository(
        &self,
        server: &impl Server,
        typed: &str,
        found: &Found,
    ) -> Result<(), Refusal> {
        let above = found.real.ancestors().chain(found.link.ancestors());
        let mut folders: Vec<_> = above.filter(|folder| self.may_write(folder)).collect();
        folders.sort();
        folders.dedup();

        let signs: Vec<_> = folders
            .iter()
            .flat_map(|folder| REPOSITORY_SIGNS.map(|sign| folder.join(sign)))
            .collect();
        let exist = server.exist(&signs).await;

        for (folder, exist) in folders.iter().zip(exist.chunks(REPOSITORY_SIGNS.len())) {
            let has_every_sign = exist.iter().all(|&exists| exists);
            if has_every_sign {
                let reason = format!(
                    "{} is a git repository, whose files only git may change",
                    folder.display()
                );
                return Err(Refusal::new(typed, reason).hint("git push"));
            }
        }
        Ok(())
    }

    pub fn holds(&self, real: &Path) -> bool {
        self.read.iter().any(|root| real.starts_with(root)) || is_public(real)
    }

    /// `cd` may also enter the folders above a root.
    pub fn may_enter(&self, real: &Path) -> bool {
        // An empty path would count as being above every root.
        if Leads::of(real) != Leads::ToAPath {
            return false;
        }
        self.holds(real) || self.read.iter().any(|root| root.starts_with(real))
    }

    fn may_write(&self, place: &Path) -> bool {
        self.write.iter().any(|root| place.starts_with(root))
    }

    /// It does not say where the path leads, which is not the caller's to learn.
    pub fn outside(&self, typed: &str) -> Refusal {
        let roots = [&self.role.read[..], &self.role.write].concat();
        let reason = format!("{} is outside the role's roots", subject(typed));
        Refusal::new(typed, reason).hint(under(&roots, "read"))
    }

    fn outside_write_roots(&self, typed: &str) -> Refusal {
        let reason = format!("{} is outside the role's write roots", subject(typed));
        Refusal::new(typed, reason).hint(under(&self.role.write, "write"))
    }
}

/// Fails if a resolved write root overlaps a place that controls the account.
pub fn check_clear_of(roots: &[PathBuf], guarded: &Path) -> Result<(), String> {
    if Leads::of(guarded) != Leads::ToAPath {
        return Ok(());
    }

    if let Some(root) = roots.iter().find(|root| overlap(root, guarded)) {
        return Err(format!(
            "the role may write {}, which covers {}; that controls the account, so name a \
             narrower folder",
            root.display(),
            guarded.display()
        ));
    }
    Ok(())
}

/// A root that cannot be followed is left out: as an empty path, it would hold every other.
fn resolve_roots<'a>(
    roots: &'a [String],
    resolve: &mut impl FnMut(&'a str) -> PathBuf,
) -> Vec<PathBuf> {
    let resolved = roots.iter().map(|root| resolve(root));
    resolved
        .filter(|real| Leads::of(real) == Leads::ToAPath)
        .collect()
}

/// `pattern` with the links followed in its folders up to the first wildcard, if that changes it.
fn resolve_pattern<'a>(
    pattern: &'a str,
    resolve: &mut impl FnMut(&'a str) -> PathBuf,
) -> Option<String> {
    let fixed_length = match pattern.find(['*', '?', '[', '\\']) {
        Some(wildcard) => pattern[..wildcard].rfind('/').unwrap_or(pattern.len()),
        None => pattern.len(),
    };
    let (fixed, rest) = pattern.split_at(fixed_length);

    let real = resolve(if fixed.is_empty() { "/" } else { fixed });
    if Leads::of(&real) == Leads::CannotBeTold || real.as_os_str() == "/" {
        return None;
    }

    let real = real.to_string_lossy();
    let escaped = real.replace('\\', "\\\\").replace('[', "\\[");
    if escaped == fixed {
        return None;
    }
    Some(escaped + rest)
}

fn subject(typed: &str) -> &'static str {
    if typed == "." {
        "the current folder"
    } else if typed.starts_with(['/', '~']) {
        "with links followed, it"
    } else {
        "from the current folder (the account's home, unless a cd succeeded) and with links \
         followed, it"
    }
}

fn under(roots: &[String], key: &str) -> String {
    if roots.is_empty() {
        return format!("this role has no `{key}` roots; an operator can add one");
    }
    format!(
        "a path under {}; an operator can add others to `{key}`, and --propose asks for that",
        roots.join(", ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::policy::Source;

    fn role() -> Role {
        let text = "read = ['/r', '/lost']\nwrite = ['/w']";
        Role::parse("test", Source::new("test.toml", text)).unwrap()
    }

    fn bounds(role: &Role) -> Bounds<'_> {
        Bounds::resolve(role, |root| match root {
            "/lost" => PathBuf::new(),
            other => other.into(),
        })
    }

    #[test]
    fn a_link_is_judged_by_its_own_place_and_by_where_it_leads() {
        let cases = [
            (PathUse::Look, "/out/x", "/r/x", Some(Usable::Whole)),
            (PathUse::Look, "/r/x", "/out/x", Some(Usable::NameOnly)),
            (PathUse::Look, "/r/x", "", Some(Usable::NameOnly)),
            (PathUse::Look, "/out/x", "/out/x", None),
            (PathUse::Look, "/r/a.key", "/r/a.key", Some(Usable::Whole)),
            (PathUse::Read, "/r/x", "/w/x", Some(Usable::Whole)),
            (PathUse::Read, "/r/x", "/out/x", None),
            (PathUse::Read, "/r/x", "/r/a.key", None),
            (PathUse::Read, "/r/a.key", "/r/x", None),
            (PathUse::Write, "/w/x", "/w/y", Some(Usable::Whole)),
            (PathUse::Write, "/w/x", "/r/x", None),
            (PathUse::Write, "/r/x", "/w/x", None),
        ];

        let role = role();
        for (path_use, link, real, expected) in cases {
            let found = Found {
                real: real.into(),
                link: link.into(),
                kind: Kind::File,
            };
            let judged = bounds(&role).judge(link, path_use, &Spared::NOTHING, &found);
            assert_eq!(judged.ok(), expected, "{path_use:?} {link} -> {real}");
        }
    }

    #[test]
    fn what_cannot_be_followed_holds_nothing_and_cannot_be_entered() {
        let role = role();
        let bounds = bounds(&role);

        assert!(!bounds.holds(Path::new("/out")));
        assert!(!bounds.may_enter(Path::new("")));
        assert!(bounds.may_enter(Path::new("/")));
    }
}
