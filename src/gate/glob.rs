//! Expanding a wildcard path as bash does, without showing names from outside the roots.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::paths::{Roots, locate, locate_link};
use crate::line::Refusal;
use crate::sys;

pub const MAX_MATCHES: usize = 10_000;
const MAX_EXAMINED: usize = 1_000_000;

pub struct Matches {
    /// In byte order. None of them starts with a dash.
    pub paths: Vec<OsString>,
    /// Some folder outside the roots was searched, and what it held beyond them was left out.
    pub partial: bool,
}

/// `start` is fixed text before the pattern: the home folder, or nothing.
pub fn expand(roots: &Roots, cwd: &File, start: &OsStr, pattern: &str) -> Result<Matches, Refusal> {
    let too_many = || {
        Refusal::new(pattern, format!("a glob may match {MAX_MATCHES} paths, out of {MAX_EXAMINED} names"))
            .hint("a narrower pattern, find, or grep -r")
    };
    let (mut paths, mut partial, mut examined) = (vec![start.to_os_string()], false, 0);
    for (position, part) in pattern.split('/').enumerate() {
        if position > 0 {
            paths.iter_mut().for_each(|path| path.push("/"));
        }
        if let Some(name) = literal(part) {
            paths.iter_mut().for_each(|path| path.push(&name));
            continue;
        }
        let shows_hidden = part.starts_with('.') || part.starts_with("\\.");
        let mut found = Vec::new();
        for path in &paths {
            let (Some(folder), real) = locate(Some(cwd), Path::new(path)) else { continue };
            partial |= !roots.holds(&real);
            for name in
                fs::read_dir(sys::fd_path(&folder)).into_iter().flatten().flatten().map(|entry| entry.file_name())
            {
                examined += 1;
                if (shows_hidden || !name.as_bytes().starts_with(b".")) && sys::wildcard_matches(part, &name) {
                    found.push([path, &name].into_iter().map(OsString::as_os_str).collect::<OsString>());
                }
                if found.len() > MAX_MATCHES || examined > MAX_EXAMINED {
                    return Err(too_many());
                }
            }
        }
        paths = found;
    }
    paths.retain(|path| {
        let path = Path::new(path);
        sys::open_path(Some(cwd), path, false).is_ok() && (!partial || roots.holds(&locate_link(Some(cwd), path)))
    });
    paths.sort();
    for path in paths.iter_mut().filter(|path| path.as_bytes().starts_with(b"-")) {
        *path = Path::new(".").join(&path).into();
    }
    Ok(Matches { paths, partial })
}

/// The name that a part of a pattern spells, if it has no wildcard.
fn literal(part: &str) -> Option<String> {
    let mut name = String::new();
    let mut chars = part.chars();
    while let Some(c) = chars.next() {
        match c {
            '*' | '?' | '[' => return None,
            '\\' => name.extend(chars.next()),
            c => name.push(c),
        }
    }
    Some(name)
}
