//! An archive or a compressed file has no view, so it is closed if anything in it would be closed or hidden.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use super::screen::{Archives, Closed, HEAD, Screen, Verdict};
use crate::core::policy::{Sight, Spared};
use crate::core::secrets::Syntax;
use crate::core::secrets::archive::{self, Inspector, Stopped};

const SMALL: u64 = 1 << 20;

/// What an archive of several files is called, in the formats that the gate cannot read.
const ENDINGS_OF_ARCHIVES: &[&str] = &[
    ".7z",
    ".cpio.bz2",
    ".cpio.zst",
    ".rar",
    ".tar.bz2",
    ".tar.zst",
    ".tbz",
    ".tbz2",
    ".tzst",
];

struct Members<'a> {
    screen: Screen<'a>,
    /// The archive's own path and syntax, which stand for what it holds if it is one compressed file.
    path: &'a Path,
    syntax: Option<Syntax>,
    is_too_large: bool,
    closed: Option<Closed>,
}

/// Fails once the call should stop, so that no archive holds the gate past its deadline.
struct InTime<'a, R>(R, &'a (dyn Fn() -> bool + Sync));

impl Screen<'_> {
    pub(super) fn search_archive(
        &self,
        file: &File,
        path: &Path,
        syntax: Option<Syntax>,
    ) -> io::Result<Verdict> {
        if self.archives == Archives::Passed && syntax.is_none() {
            return Ok(Verdict::Whole);
        }

        let is_too_large =
            self.archives == Archives::SearchedIfSmall && file.metadata()?.len() > SMALL;
        let screen = Screen {
            sight: Sight::Views,
            ..*self
        };
        let mut members = Members {
            screen,
            path,
            syntax,
            is_too_large,
            closed: None,
        };

        let result = archive::search(&mut members, InTime(BufReader::new(file), self.is_late));
        Ok(match (result, members.closed) {
            (_, Some(closed)) => Verdict::Closed(closed),
            (Err(Stopped { error, .. }), None) => {
                Verdict::Closed(Closed::Unsearched(error.to_string()))
            }
            (Ok(()), None) => Verdict::Whole,
        })
    }

    /// bzip2, zstd, 7z or rar. A compressed log passes.
    pub(super) fn judge_unreadable(&self, path: &Path, syntax: Option<Syntax>) -> Verdict {
        let name = path.to_string_lossy().to_ascii_lowercase();
        let is_archive = ENDINGS_OF_ARCHIVES
            .iter()
            .any(|ending| name.contains(ending));

        if syntax.is_some() {
            return Verdict::Closed(Closed::NoView("compressed"));
        }
        if is_archive && self.archives != Archives::Passed {
            return Verdict::Closed(Closed::Unsearched(
                "the gate reads only gzip, xz, zip and tar".into(),
            ));
        }
        Verdict::Whole
    }
}

impl Members<'_> {
    fn close(&mut self, closed: Closed) -> io::Result<()> {
        self.closed = Some(closed);
        Err(io::ErrorKind::PermissionDenied.into())
    }
}

impl Inspector for Members<'_> {
    fn name(&mut self, member: &str) -> io::Result<()> {
        if self.is_too_large {
            return self.close(Closed::Unsearched(
                "one of over 1 MiB is searched only when it is named".into(),
            ));
        }
        match self
            .screen
            .deny
            .covering(&Path::new("/").join(member), &Spared::NOTHING)
        {
            Some(pattern) => self.close(Closed::Member(
                member.into(),
                format!("the deny pattern `{pattern}` covers it"),
            )),
            None => Ok(()),
        }
    }

    fn content(&mut self, member: &str, content: &mut dyn Read) -> io::Result<()> {
        let path = if member.is_empty() {
            self.path.into()
        } else {
            Path::new("/").join(member)
        };
        let syntax = if member.is_empty() {
            self.syntax
        } else {
            self.screen.deny.syntax_of(&path)
        };

        let mut head = Vec::new();
        content.take(HEAD as u64).read_to_end(&mut head)?;

        match self.screen.judge(head, content, &path, syntax)? {
            Verdict::Whole => Ok(()),
            Verdict::View(_) if member.is_empty() => self.close(Closed::NoView("compressed")),
            Verdict::View(_) => {
                self.close(Closed::Member(member.into(), "it has secret values".into()))
            }
            Verdict::Closed(closed) if member.is_empty() => self.close(closed),
            Verdict::Closed(closed) => {
                self.close(Closed::Member(member.into(), closed.to_string()))
            }
        }
    }
}

impl<R: Read> Read for InTime<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if (self.1)() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.0.read(buffer)
    }
}

impl<R: io::Seek> io::Seek for InTime<'_, R> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}
