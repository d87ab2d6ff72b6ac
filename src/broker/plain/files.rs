//! File operations on a plain host, over SFTP.

use std::path::Path;
use std::pin::pin;

use futures_util::{StreamExt, TryStreamExt, stream};
use russh_sftp::client::error::Error;
use russh_sftp::protocol::{FileAttributes, OpenFlags, Packet, StatusCode};
use sha2::{Digest, Sha256};

use super::Caller;
use super::remote::{Checked, Remote, has_status, is_missing};
use crate::line::Refusal;
use crate::policy::Permit;
use crate::policy::file::{FileOp, Part, Replaces, Verb};
use crate::wire::entry::{Entry, receipt};
use crate::wire::link::Input;
use crate::wire::{CallId, Ending, Outcome, Stream};

/// Every server takes requests of this size.
const BLOCK: usize = 32 * 1024;
const IN_FLIGHT: usize = 256;
const DRAFT: &str = ".corvid-part-";
const ABANDONED_SECONDS: u32 = 600;

enum Stopped {
    Failed(Error),
    Ended(Ending),
}

struct Operation<'a> {
    remote: &'a Remote,
    op: &'a FileOp,
    caller: &'a Caller,
    /// Where the path leads.
    real: String,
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
        match remote.check(&bounds, &remote.home, &op.path, op.path_use(), &[]).await? {
            Checked { is_usable: false, .. } if op.verb != (Verb::Stat { follow: false }) => {
                Err(bounds.outside(&op.path).into())
            }
            Checked { real, .. } => Ok(real.to_string_lossy().into_owned()),
        }
    };
    let operation = Operation { remote, op, caller, real: caller.in_time(check).await? };
    let result = match &op.verb {
        Verb::Stat { follow } => operation.in_time(operation.stat(*follow)).await,
        Verb::List => operation.in_time(operation.list()).await,
        Verb::Get(part) => operation.get(*part, permit.role().limits.output).await,
        Verb::Probe { .. } => operation.in_time(operation.destination()).await.map(|_| Ending::done(0)),
        Verb::Put { mode, modified, replaces } => operation.put((*mode, *modified), replaces, input).await,
    };
    match result {
        Ok(ending) | Err(Stopped::Ended(ending)) => Ok(ending),
        Err(Stopped::Failed(Error::Status(status))) if !remote.is_closed() => {
            caller
                .output(Stream::Stderr, format!("corvid-ssh: {}: {}\n", op.path, status.error_message).as_bytes())
                .await;
            Ok(Ending::done(1))
        }
        Err(Stopped::Failed(error)) => Err(Ending::new(Outcome::Unknown, format!("SFTP broke off: {error}"))),
    }
}

impl Operation<'_> {
    async fn stat(&self, follow: bool) -> Result<Ending, Stopped> {
        let path = if follow { self.real.clone().into() } else { self.remote.home.join(&self.op.path) };
        let found = self.remote.sftp.lstat(path.to_string_lossy()).await?;
        self.caller.output(Stream::Stdout, entry(self.op.path.clone(), &found.attrs).as_bytes()).await;
        Ok(Ending::done(0))
    }

    async fn list(&self) -> Result<Ending, Stopped> {
        let mut found = self.remote.list(Path::new(&self.real)).await??;
        found.sort_by(|a, b| a.filename.cmp(&b.filename));
        self.caller
            .output(
                Stream::Stdout,
                found.into_iter().map(|file| entry(file.filename, &file.attrs)).collect::<String>().as_bytes(),
            )
            .await;
        Ok(Ending::done(0))
    }

    async fn get(&self, mut part: Part, max_output: u64) -> Result<Ending, Stopped> {
        // Opening a FIFO would stall the one SFTP session.
        let found = self.in_time(async { Ok(self.remote.sftp.stat(&self.real).await?.attrs) }).await?;
        if !is_plain_file(&found) {
            self.caller
                .output(Stream::Stderr, format!("corvid-ssh: {}: it is not a plain file\n", self.op.path).as_bytes())
                .await;
            return Ok(Ending::done(1));
        }
        self.op.check_size(found.size.unwrap_or(0), max_output)?;
        let send = async |piece: &[u8]| {
            let (wanted, more) = part.cut(piece);
            self.caller.output(Stream::Stdout, wanted).await;
            more
        };
        let offset = if let Verb::Get(part) = self.op.verb { part.offset() } else { 0 };
        self.each_piece(&self.real, offset, found.size.unwrap_or(0), send).await.map(|()| Ending::done(0))
    }

    /// Reads until the end, or until `each` gives false. `size` only says how far to read ahead.
    async fn each_piece(
        &self,
        path: &str,
        mut offset: u64,
        size: u64,
        mut each: impl AsyncFnMut(&[u8]) -> bool,
    ) -> Result<(), Stopped> {
        let sftp = &self.remote.sftp;
        let handle = sftp.open(path, OpenFlags::READ, FileAttributes::empty()).await?.handle;
        let read = async {
            // A short read leaves a gap before the reads that are under way, so they start again from there.
            loop {
                let ahead = (size.saturating_sub(offset) as usize / BLOCK + 1).min(IN_FLIGHT);
                let offsets = stream::iter((0..).map(move |block: u64| offset.saturating_add(block * BLOCK as u64)));
                let mut pieces = pin!(offsets.map(|at| sftp.read(&handle, at, BLOCK as u32)).buffered(ahead));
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
        let result = self.in_time(read).await;
        let _ = sftp.close(&handle).await;
        result
    }

    async fn sha256(&self, path: &str, size: u64) -> Result<[u8; 32], Stopped> {
        let mut hash = Sha256::new();
        let add = async |piece: &[u8]| {
            hash.update(piece);
            true
        };
        self.each_piece(path, 0, size, add).await?;
        Ok(hash.finalize().into())
    }

    /// What is at the destination now.
    async fn destination(&self) -> Result<Option<FileAttributes>, Stopped> {
        let present = match self.remote.sftp.lstat(&self.real).await {
            Err(error) if is_missing(&error) => self
                .remote
                .sftp
                .stat(Path::new(&self.real).parent().unwrap_or(Path::new("/")).to_string_lossy())
                .await
                .map(|_| None)?,
            present => Some(present?.attrs),
        };
        self.op.check_destination(present.as_ref().map(is_plain_file))?;
        Ok(present)
    }

    async fn put(
        &self,
        wanted: (Option<u32>, Option<u32>),
        replaces: &Replaces,
        input: Input,
    ) -> Result<Ending, Stopped> {
        let Input::Hashed { length, sha256 } = input else {
            return Err(Refusal::new(&self.op.path, "a put needs the hash of its content").into());
        };
        let (sftp, present) = (&self.remote.sftp, self.in_time(self.destination()).await?);
        let draft =
            Path::new(&self.real).with_file_name(format!("{DRAFT}{}", self.caller.id)).to_string_lossy().into_owned();
        let write = async {
            let mut ending = self.write_draft(&draft, wanted, present.as_ref()).await?;
            if self.sha256(&draft, length).await? != sha256 {
                return Err(Ending::not_started(
                    "the content did not arrive as it was sent, and the destination was not touched",
                )
                .into());
            }
            if let Replaces::Only(_) = replaces {
                let found = self.sha256(&self.real, present.and_then(|old| old.size).unwrap_or(0)).await.ok();
                self.op.check_unchanged(found.as_ref().map(|hash| &hash[..]))?;
            }
            self.rename(&draft, *replaces != Replaces::Nothing).await?;
            let (line, notice) = receipt(Path::new(&self.real), &sha256);
            self.caller.output(Stream::Stdout, line.as_bytes()).await;
            ending.notices.push(notice);
            Ok(ending)
        };
        let result = write.await;
        let _ = sftp.remove(&draft).await;
        let _ = self.in_time(self.sweep()).await;
        result
    }

    /// Removes the drafts that lost connections left in the folder. The file's own time tells the server's.
    async fn sweep(&self) -> Result<(), Stopped> {
        let (sftp, real) = (&self.remote.sftp, Path::new(&self.real));
        let now = sftp.stat(&self.real).await?.attrs.mtime.unwrap_or(0);
        for file in self.remote.list(real.parent().unwrap_or(real)).await?? {
            let is_draft = file.filename.strip_prefix(DRAFT).is_some_and(|id| id.parse::<CallId>().is_ok());
            if is_draft && file.attrs.mtime.is_some_and(|written| now.saturating_sub(written) > ABANDONED_SECONDS) {
                sftp.remove(real.with_file_name(file.filename).to_string_lossy()).await?;
            }
        }
        Ok(())
    }

    async fn write_draft(
        &self,
        draft: &str,
        (mode, modified): (Option<u32>, Option<u32>),
        old: Option<&FileAttributes>,
    ) -> Result<Ending, Stopped> {
        let (sftp, with_mode) =
            (&self.remote.sftp, |mode| FileAttributes { permissions: Some(mode), ..FileAttributes::empty() });
        let handle = &sftp
            .open(draft, OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::EXCLUDE, with_mode(0o600))
            .await?
            .handle;
        let write = async {
            let pieces = stream::unfold((), async |()| Some((self.caller.input().await?, ())));
            let mut offset = 0;
            let blocks =
                pieces.flat_map(|piece| stream::iter(piece.chunks(BLOCK).map(<[u8]>::to_vec).collect::<Vec<_>>()));
            let writes = blocks.map(|block| {
                offset += block.len() as u64;
                sftp.write(handle, offset - block.len() as u64, block)
            });
            writes.buffer_unordered(IN_FLIGHT).map_ok(drop).try_collect::<()>().await?;
            let mut ending = Ending::done(0);
            if let Some(&FileAttributes { uid, gid, .. }) = old
                && sftp.fsetstat(handle, FileAttributes { uid, gid, ..FileAttributes::empty() }).await.is_err()
            {
                ending
                    .notices
                    .push("the file could not keep its owner and group, and now belongs to the login account".into());
            }
            let mode = mode.or(old.and_then(|old| old.permissions)).map_or(0o644, |mode| mode & 0o777);
            sftp.fsetstat(handle, FileAttributes { atime: modified, mtime: modified, ..with_mode(mode) }).await?;
            // Not every server can.
            let _ = sftp.fsync(handle).await;
            Ok(ending)
        };
        let result = self.in_time(write).await;
        sftp.close(handle).await?;
        result
    }

    /// SFTP's own rename fails if the name is taken. OpenSSH's extension replaces it in one step.
    async fn rename(&self, draft: &str, may_replace: bool) -> Result<(), Error> {
        if !may_replace {
            return self.remote.sftp.rename(draft, &self.real).await.map(drop);
        }
        let names = [draft, &self.real].map(|name| [&(name.len() as u32).to_be_bytes(), name.as_bytes()].concat());
        match self.remote.sftp.extended("posix-rename@openssh.com", names.concat()).await? {
            Packet::Status(status) if status.status_code == StatusCode::Ok => Ok(()),
            Packet::Status(status) => Err(Error::Status(status)),
            _ => Err(Error::UnexpectedPacket),
        }
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Stopped>>) -> Result<T, Stopped> {
        self.caller.in_time(async { Ok(work.await) }).await?
    }
}

fn is_plain_file(found: &FileAttributes) -> bool {
    found.permissions.is_some_and(|mode| mode & libc::S_IFMT == libc::S_IFREG)
}

fn entry(name: String, found: &FileAttributes) -> String {
    let owner = (found.uid.unwrap_or(0), found.gid.unwrap_or(0));
    Entry::line(name, found.permissions.unwrap_or(0), found.size.unwrap_or(0), owner, found.mtime.unwrap_or(0).into())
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
