//! An archive or a compressed file has no view, so it is closed if anything in it would be closed
//! or hidden.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use super::content::{self, HEAD};
use super::verdict::{Archives, Closed, Verdict};
use crate::core::policy::{Deny, Spared};
use crate::core::secrets::Syntax;
use crate::core::secrets::archive::{self, Inspector};
use crate::gate::stop::{Deadline, check_in_time};

const SMALL: u64 = 1 << 20;

pub struct Search<'a> {
    pub deny: &'a Deny,
    pub archives: Archives,
    /// The archive's own path and syntax, which stand for what it holds if it is one compressed
    /// file.
    pub path: &'a Path,
    pub syntax: Option<Syntax>,
}

struct Members<'a> {
    search: Search<'a>,
    is_too_large: bool,
    closed: Option<Closed>,
}

/// Fails once the call should stop, so that no archive holds the gate past its deadline.
struct InTime<'a, R> {
    reader: R,
    deadline: Option<Deadline<'a>>,
}

impl Search<'_> {
    pub fn run(self, file: &File, deadline: Option<Deadline>) -> io::Result<Verdict> {
        if self.archives == Archives::Passed && self.syntax.is_none() {
            return Ok(Verdict::Whole);
        }

        let is_too_large =
            self.archives == Archives::SearchedIfSmall && file.metadata()?.len() > SMALL;
        let mut members = Members {
            search: self,
            is_too_large,
            closed: None,
        };
        let searched = archive::search(
            &mut members,
            InTime {
                reader: BufReader::new(file),
                deadline,
            },
        );

        if let Some(closed) = members.closed {
            return Ok(Verdict::Closed(closed));
        }
        // What could not be searched to its end might hold anything.
        match searched {
            Ok(()) => Ok(Verdict::Whole),
            Err(stopped) => Ok(Verdict::Closed(Closed::Unsearched(
                stopped.error.to_string(),
            ))),
        }
    }
}

impl Inspector for Members<'_> {
    fn name(&mut self, members: &[String]) -> io::Result<()> {
        let member = innermost(members);
        if self.is_too_large {
            let why = "one of over 1 MiB is searched only when it is named";
            return self.close(Closed::Unsearched(why.into()));
        }

        let path = Path::new("/").join(member);
        if let Some(pattern) = self.search.deny.covering(&path, &Spared::NOTHING) {
            let why = format!("the deny pattern `{pattern}` covers it");
            return self.close(Closed::Member(member.into(), why));
        }
        Ok(())
    }

    /// The content of one compressed file comes with no name.
    fn content(&mut self, members: &[String], content: &mut dyn Read) -> io::Result<()> {
        let member = innermost(members);
        if member.is_empty() {
            return match self.judge(content, self.search.path, self.search.syntax)? {
                Verdict::Whole => Ok(()),
                Verdict::View(_) => self.close(Closed::NoView("compressed")),
                Verdict::Closed(closed) => self.close(closed),
            };
        }

        let path = Path::new("/").join(member);
        let why = match self.judge(content, &path, self.search.deny.syntax_of(&path))? {
            Verdict::Whole => return Ok(()),
            Verdict::View(_) => "it has secret values".into(),
            Verdict::Closed(closed) => closed.to_string(),
        };
        self.close(Closed::Member(member.into(), why))
    }
}

impl Members<'_> {
    fn judge(
        &self,
        content: &mut dyn Read,
        path: &Path,
        syntax: Option<Syntax>,
    ) -> io::Result<Verdict> {
        let mut head = Vec::new();
        content.take(HEAD as u64).read_to_end(&mut head)?;
        content::judge(head, content, path, syntax, self.search.archives)
    }

    /// The error only ends the search.
    fn close(&mut self, closed: Closed) -> io::Result<()> {
        self.closed = Some(closed);
        Err(io::ErrorKind::PermissionDenied.into())
    }
}

fn innermost(members: &[String]) -> &str {
    members.last().map_or("", String::as_str)
}

impl<R: Read> Read for InTime<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        check_in_time(self.deadline)?;
        self.reader.read(buffer)
    }
}

impl<R: Seek> Seek for InTime<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.reader.seek(to)
    }
}
