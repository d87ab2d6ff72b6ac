//! What the file operations on a plain host share. They go over SFTP.

use std::pin::pin;

use futures_util::{StreamExt, stream};
use russh_sftp::client::error::Error;
use russh_sftp::protocol::{FileAttributes, OpenFlags, StatusCode};

use super::conduit::Conduit;
use super::remote::{Remote, has_status};
use crate::core::line::Refusal;
use crate::core::policy::file::FileOp;
use crate::core::wire::{Ending, Failure, Outcome, Stream};

/// Every server takes requests of this size.
pub(super) const BLOCK: usize = 32 * 1024;
pub(super) const IN_FLIGHT: usize = 256;

pub(super) enum Stopped {
    /// Reported as a program would: a message, and status 1.
    Failed(Error),
    Ended(Ending),
}

pub(super) struct Operation<'a> {
    pub remote: &'a Remote,
    pub op: &'a FileOp,
    pub conduit: &'a Conduit,
    /// Where the path leads. It has been judged.
    pub real: String,
}

impl Operation<'_> {
    pub async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, Stopped>>,
    ) -> Result<T, Stopped> {
        self.conduit.in_time(async { Ok(work.await) }).await?
    }

    pub async fn report(&self, error: Error) -> Result<Ending, Ending> {
        let status = match error {
            Error::Status(status) if !self.remote.is_closed() => status,
            error => {
                return Err(Ending::new(
                    Outcome::Unknown,
                    format!("SFTP broke off: {error}"),
                ));
            }
        };

        let failure = match status.status_code {
            StatusCode::NoSuchFile => Failure::NotFound,
            StatusCode::PermissionDenied => Failure::PermissionDenied,
            _ => Failure::Other,
        };
        Ok(self.fail(&status.error_message, failure).await)
    }

    pub async fn fail(&self, reason: &str, failure: Failure) -> Ending {
        let message = format!("corvid-ssh: {}: {reason}\n", self.op.path);
        self.conduit
            .output(Stream::Stderr, message.as_bytes())
            .await;
        Ending::failed(failure)
    }

    pub async fn with_open<T>(
        &self,
        path: &str,
        work: impl AsyncFnOnce(&str) -> Result<T, Stopped>,
    ) -> Result<T, Stopped> {
        let sftp = &self.remote.sftp;
        let handle = sftp
            .open(path, OpenFlags::READ, FileAttributes::empty())
            .await?
            .handle;

        let result = work(&handle).await;
        let _ = sftp.close(&handle).await;
        result
    }

    /// Reads until the end, or until `wants_more` gives false. `size` only says how far to read
    /// ahead.
    pub async fn each_piece(
        &self,
        handle: &str,
        mut offset: u64,
        size: u64,
        mut wants_more: impl AsyncFnMut(&[u8]) -> bool,
    ) -> Result<(), Stopped> {
        let sftp = &self.remote.sftp;
        let read = async {
            loop {
                let ahead = IN_FLIGHT.min(size.saturating_sub(offset) as usize / BLOCK + 1);
                let offsets =
                    (0..).map(move |block: u64| offset.saturating_add(block * BLOCK as u64));
                let reads = stream::iter(offsets).map(|at| sftp.read(handle, at, BLOCK as u32));
                let mut pieces = pin!(reads.buffered(ahead));

                while let Some(piece) = pieces.next().await {
                    let piece = match piece {
                        Err(error) if has_status(&error, StatusCode::Eof) => return Ok(()),
                        piece => piece?.data,
                    };
                    offset += piece.len() as u64;
                    if piece.is_empty() || !wants_more(&piece).await {
                        return Ok(());
                    }

                    // A short read leaves a gap before the reads that are under way, so they start
                    // again from here.
                    if piece.len() < BLOCK {
                        break;
                    }
                }
            }
        };
        self.in_time(read).await
    }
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
