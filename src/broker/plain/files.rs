//! File operations on a plain host, over SFTP.

use std::path::Path;
use std::pin::pin;

use futures_util::{StreamExt, stream};
use russh_sftp::client::error::Error;
use russh_sftp::protocol::{FileAttributes, OpenFlags, StatusCode};

use super::Caller;
use super::remote::{Remote, has_status, kind_of};
use crate::core::line::Refusal;
use crate::core::policy::file::{FileOp, Part, Sent, Verb};
use crate::core::policy::server::Kind;
use crate::core::policy::{Permit, Usable};
use crate::core::wire::entry::Entry;
use crate::core::wire::link::Input;
use crate::core::wire::{Ending, Failure, Outcome, Stream};

/// Every server takes requests of this size.
pub const BLOCK: usize = 32 * 1024;
pub const IN_FLIGHT: usize = 256;

pub enum Stopped {
    Failed(Error),
    Ended(Ending),
}

pub struct Operation<'a> {
    pub remote: &'a Remote,
    pub op: &'a FileOp,
    pub caller: &'a Caller,
    /// Where the path leads.
    pub real: String,
}

pub async fn run(
    remote: &Remote,
    permit: &Permit,
    op: &FileOp,
    input: Input,
    caller: &Caller,
) -> Result<Ending, Ending> {
    let check = async {
        let bounds = remote.bounds(permit.role()).await?;
        let found = remote.find_one(&remote.home.join(&op.path)).await;
        let usable = bounds
            .check(&remote, &op.path, op.path_use(), &op.spared(), &found)
            .await?;
        if usable == Usable::NameOnly && op.verb != (Verb::Stat { follow: false }) {
            return Err(bounds.outside(&op.path).into());
        }
        Ok(found.real.to_string_lossy().into_owned())
    };
    let operation = Operation {
        remote,
        op,
        caller,
        real: caller.in_time(check).await?,
    };
    let result = match &op.verb {
        Verb::Stat { follow } => operation.in_time(operation.stat(*follow)).await,
        Verb::List => operation.in_time(operation.list()).await,
        Verb::Get(part) => operation.get(*part, permit.role().limits.output).await,
        Verb::Copy => {
            operation
                .get(Part::Whole, permit.role().limits.output)
                .await
        }
        Verb::Probe { .. } => operation.in_time(operation.probe()).await,
        Verb::Put { .. } => operation.put(input).await,
    };
    match result {
        Ok(ending) | Err(Stopped::Ended(ending)) => Ok(ending),
        Err(Stopped::Failed(Error::Status(status))) if !remote.is_closed() => {
            let failure = match status.status_code {
                StatusCode::NoSuchFile => Failure::NotFound,
                StatusCode::PermissionDenied => Failure::PermissionDenied,
                _ => Failure::Other,
            };
            Ok(operation.fail(&status.error_message, failure).await)
        }
        Err(Stopped::Failed(error)) => Err(Ending::new(
            Outcome::Unknown,
            format!("SFTP broke off: {error}"),
        )),
    }
}

impl Operation<'_> {
    async fn stat(&self, follow: bool) -> Result<Ending, Stopped> {
        let path = if follow {
            self.real.clone().into()
        } else {
            self.remote.home.join(&self.op.path)
        };
        let found = self.remote.sftp.lstat(path.to_string_lossy()).await?;
        self.caller
            .output(
                Stream::Stdout,
                entry(self.op.path.clone(), &found.attrs).as_bytes(),
            )
            .await;
        Ok(Ending::done(0))
    }

    async fn list(&self) -> Result<Ending, Stopped> {
        // The server leaves out each name that it cannot examine, which is all of them in a folder that may not be entered.
        self.remote.sftp.stat(format!("{}/.", self.real)).await?;
        let mut found = self.remote.entries(Path::new(&self.real)).await??;
        found.sort_by(|a, b| a.filename.cmp(&b.filename));
        self.caller
            .output(
                Stream::Stdout,
                found
                    .into_iter()
                    .map(|file| entry(file.filename, &file.attrs))
                    .collect::<String>()
                    .as_bytes(),
            )
            .await;
        Ok(Ending::done(0))
    }

    async fn get(&self, part: Part, max_output: u64) -> Result<Ending, Stopped> {
        // Opening a FIFO would stall the one SFTP session.
        let before = self
            .in_time(async { Ok(self.remote.sftp.stat(&self.real).await?.attrs) })
            .await?;
        if !is_plain_file(&before) {
            return Ok(self.fail("it is not a plain file", Failure::Other).await);
        }
        self.op.check_size(before.size.unwrap_or(0), max_output)?;

        self.with_open(&self.real, async |handle| {
            self.send(handle, part, &before).await
        })
        .await
    }

    async fn send(
        &self,
        handle: &str,
        mut part: Part,
        before: &FileAttributes,
    ) -> Result<Ending, Stopped> {
        let size = before.size.unwrap_or(0);
        let began = std::time::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs();
        let offset = part.offset();
        let mut sent = Sent::default();
        let send = async |piece: &[u8]| {
            let (wanted, more) = part.cut(piece);
            sent.add(wanted);
            self.caller.output(Stream::Stdout, wanted).await;
            more
        };
        self.each_piece(handle, offset, size, send).await?;
        if part != Part::Whole || size == 0 {
            return Ok(Ending::done(0));
        }

        let after = self
            .in_time(async { Ok(self.remote.sftp.fstat(handle).await?.attrs) })
            .await?;
        // SFTP's times are whole seconds, so a file that had just been written may have changed again unseen.
        let is_fresh = before
            .mtime
            .is_none_or(|written| u64::from(written) + 2 >= began);
        if (after.size, after.mtime) == (before.size, before.mtime) && !is_fresh {
            return Ok(Ending::done(0));
        }

        // A log that only grew still starts with what was sent.
        let mut now = Sent::default();
        let add = async |piece: &[u8]| {
            let missing = sent.length() - now.length();
            now.add(&piece[..missing.min(piece.len() as u64) as usize]);
            now.length() < sent.length()
        };
        self.each_piece(handle, 0, sent.length(), add).await?;
        if after.size < before.size || now != sent {
            return Ok(self.fail(Sent::CHANGED, Failure::Other).await);
        }
        Ok(Ending::done(0))
    }

    async fn fail(&self, reason: &str, failure: Failure) -> Ending {
        self.caller
            .output(
                Stream::Stderr,
                format!("corvid-ssh: {}: {reason}\n", self.op.path).as_bytes(),
            )
            .await;
        Ending::failed(failure)
    }

    pub async fn with_open<T>(
        &self,
        path: &str,
        work: impl AsyncFnOnce(&str) -> Result<T, Stopped>,
    ) -> Result<T, Stopped> {
        let handle = self
            .remote
            .sftp
            .open(path, OpenFlags::READ, FileAttributes::empty())
            .await?
            .handle;
        let result = work(&handle).await;
        let _ = self.remote.sftp.close(&handle).await;
        result
    }

    /// Reads until the end, or until `each` gives false. `size` only says how far to read ahead.
    pub async fn each_piece(
        &self,
        handle: &str,
        mut offset: u64,
        size: u64,
        mut each: impl AsyncFnMut(&[u8]) -> bool,
    ) -> Result<(), Stopped> {
        let sftp = &self.remote.sftp;
        let read = async {
            // A short read leaves a gap before the reads that are under way, so they start again from there.
            loop {
                let ahead = (size.saturating_sub(offset) as usize / BLOCK + 1).min(IN_FLIGHT);
                let offsets = stream::iter(
                    (0..).map(move |block: u64| offset.saturating_add(block * BLOCK as u64)),
                );
                let mut pieces = pin!(
                    offsets
                        .map(|at| sftp.read(handle, at, BLOCK as u32))
                        .buffered(ahead)
                );
                while let Some(piece) = pieces.next().await {
                    let piece = match piece {
                        Err(error) if has_status(&error, StatusCode::Eof) => return Ok(()),
                        piece => piece?.data,
                    };
                    offset += piece.len() as u64;
                    if piece.is_empty() || !each(&piece).await {
                        return Ok(());
                    }
                    if piece.len() < BLOCK {
                        break;
                    }
                }
            }
        };
        self.in_time(read).await
    }

    pub async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, Stopped>>,
    ) -> Result<T, Stopped> {
        self.caller.in_time(async { Ok(work.await) }).await?
    }
}

pub fn is_plain_file(found: &FileAttributes) -> bool {
    kind_of(found) == Kind::File
}

fn entry(name: String, found: &FileAttributes) -> String {
    let owner = (found.uid.unwrap_or(0), found.gid.unwrap_or(0));
    let name = String::from_utf8_lossy(&super::names::to_bytes(&name)).into();
    Entry::line(
        name,
        found.permissions.unwrap_or(0),
        found.size.unwrap_or(0),
        owner,
        found.mtime.unwrap_or(0).into(),
    )
}

impl From<Error> for Stopped {
    fn from(error: Error) -> Self {
        Stopped::Failed(error)
    }
}

impl From<Ending> for Stopped {
    fn from(ending: Ending) -> Self {
        Stopped::Ended(ending)
    }
}

impl From<Refusal> for Stopped {
    fn from(refusal: Refusal) -> Self {
        Stopped::Ended(refusal.into())
    }
}
