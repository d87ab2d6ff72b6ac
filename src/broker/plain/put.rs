//! Writing one file on a plain host. Its content changes, and nothing else about it.

use std::path::Path;

use futures_util::{StreamExt, TryStreamExt, stream};
use russh::ChannelMsg;
use russh_sftp::protocol::{FileAttributes, OpenFlags};
use sha2::{Digest, Sha256};

use super::files::{BLOCK, IN_FLIGHT, Operation, Stopped, is_plain_file};
use super::remote::is_missing;
use crate::core::line::{Refusal, quote};
use crate::core::policy::PROGRAM_FOLDERS;
use crate::core::policy::file::{Replaces, Verb};
use crate::core::wire::entry::receipt;
use crate::core::wire::link::Input;
use crate::core::wire::{CallId, Ending, Failure, Outcome, Stream};

const DRAFT: &str = ".corvid-part-";
const ACCOUNT: &str = "the login account";
const ABANDONED_SECONDS: u32 = 600;

const CHECK: &str = include_str!("check.sh");
const REPLACE: &str = include_str!("replace.sh");

/// The statuses by which those scripts refuse.
const MODE_IS_ANOTHERS: u32 = 95;
const FOLDER_IS_CLOSED: u32 = 96;
const HAS_OTHER_NAMES: u32 = 97;
const CONFERS_RIGHTS: u32 = 98;
const CANNOT_BE_KEPT: u32 = 99;

impl Operation<'_> {
    /// What is at the destination now. Fails where a put would.
    async fn destination(&self) -> Result<Option<FileAttributes>, Stopped> {
        let sftp = &self.remote.sftp;
        let present = match sftp.lstat(&self.real).await {
            Err(error) if is_missing(&error) => match sftp.stat(self.beside(".")).await {
                Err(error) if is_missing(&error) => {
                    return Err(self.op.folder_is_missing(Path::new(&self.real)).into());
                }
                folder => folder.map(|_| None)?,
            },
            present => Some(present?.attrs),
        };
        self.op
            .check_destination(present.as_ref().map(is_plain_file))?;

        let mode = present
            .as_ref()
            .and_then(|old| old.permissions)
            .unwrap_or(0);
        if mode & (libc::S_ISUID | libc::S_ISGID) != 0 {
            return Err(self.op.confers_rights().into());
        }
        Ok(present)
    }

    pub(super) async fn probe(&self) -> Result<Ending, Stopped> {
        self.destination().await?;
        self.run_script(CHECK, "").await
    }

    pub(super) async fn put(&self, input: Input) -> Result<Ending, Stopped> {
        let Input::Hashed { length, sha256 } = input else {
            return Err(Refusal::new(&self.op.path, "a put needs the hash of its content").into());
        };
        self.in_time(self.destination()).await?;

        let draft = self.beside(&format!("{DRAFT}{}", self.caller.id));
        let write = async {
            let server_time = self.write_draft(&draft).await?;
            if self.sha256(&draft, length).await? != sha256 {
                let reason = "the content did not arrive as it was sent, and the destination was not touched";
                return Err(Ending::not_started(reason).into());
            }

            // From the last look at the old file until the new one is in its place, puts take turns.
            let turn = self
                .in_time(async { Ok(self.remote.put_turn.lock().await) })
                .await?;
            let published = self
                .caller
                .in_time(async { Ok(self.publish(&draft).await) })
                .await;
            let mut ending = published.map_err(|_| {
                Ending::new(Outcome::Unknown, "it was stopped as the file was replaced")
            })??;
            drop(turn);

            if ending.status == Some(0) {
                let (line, notice) = receipt(Path::new(&self.real), &sha256);
                self.caller.output(Stream::Stdout, line.as_bytes()).await;
                ending.notices.push(notice);
            }
            let _ = self.in_time(self.sweep(server_time)).await;
            Ok(ending)
        };

        let result = write.await;
        let _ = self.remote.sftp.remove(&draft).await;
        result
    }

    /// Gives the server's time.
    async fn write_draft(&self, draft: &str) -> Result<u32, Stopped> {
        let sftp = &self.remote.sftp;
        let flags = OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::EXCLUDE;
        let handle = &sftp.open(draft, flags, with_mode(0o600)).await?.handle;

        let write = async {
            let pieces = stream::unfold((), async |()| Some((self.caller.input().await?, ())));
            let blocks = pieces.flat_map(|piece| {
                stream::iter(piece.chunks(BLOCK).map(<[u8]>::to_vec).collect::<Vec<_>>())
            });
            let mut offset = 0;
            let writes = blocks.map(|block| {
                offset += block.len() as u64;
                sftp.write(handle, offset - block.len() as u64, block)
            });
            writes
                .buffer_unordered(IN_FLIGHT)
                .map_ok(drop)
                .try_collect::<()>()
                .await?;

            // Not every server can sync.
            let (_, found) = tokio::join!(sftp.fsync(handle), sftp.fstat(handle));
            Ok(found?.attrs.mtime.unwrap_or(0))
        };
        let result = self.in_time(write).await;
        sftp.close(handle).await?;
        result
    }

    async fn publish(&self, draft: &str) -> Result<Ending, Stopped> {
        let Verb::Put {
            mode,
            modified,
            replaces,
        } = &self.op.verb
        else {
            return Ok(Ending::done(0));
        };
        let sftp = &self.remote.sftp;

        let present = self.in_time(self.destination()).await?;
        if let Replaces::Only(_) = replaces {
            let mut found = None;
            if let Some(old) = &present {
                found = Some(self.sha256(&self.real, old.size.unwrap_or(0)).await?);
            }
            self.op
                .check_unchanged(found.as_ref().map(|hash| &hash[..]))?;
        }

        let mut ending = Ending::done(0);
        if present.is_some() {
            ending = self
                .run_script(
                    &[CHECK, REPLACE].concat(),
                    &format!("draft={}", quote(draft)),
                )
                .await?;
        } else {
            sftp.setstat(draft, with_mode(mode.unwrap_or(0o644)))
                .await?;
            // SFTP's rename fails if the name has been taken since.
            sftp.rename(draft, &self.real).await?;
        }

        // Set last, since a draft with an old time would pass for an abandoned one.
        let times = FileAttributes {
            atime: *modified,
            mtime: *modified,
            ..FileAttributes::empty()
        };
        if modified.is_some()
            && ending.status == Some(0)
            && sftp.setstat(&self.real, times).await.is_err()
        {
            ending
                .notices
                .push("only the file's owner may set its time, so it has the present one".into());
        }
        Ok(ending)
    }

    async fn run_script(&self, script: &str, variables: &str) -> Result<Ending, Stopped> {
        let mode = self
            .op
            .mode()
            .map(|mode| format!("{mode:o}"))
            .unwrap_or_default();
        let old = quote(&self.real);
        let script = format!(
            "PATH={} old={old} mode={mode} {variables}\n{script}",
            PROGRAM_FOLDERS.join(":")
        );

        let (mut channel, _turn) = self.caller.in_time(self.remote.session()).await?;
        channel
            .exec(false, super::names::to_bytes(&script))
            .await
            .map_err(Ending::not_started)?;

        let mut status = None;
        while let Some(message) = channel.wait().await {
            match message {
                ChannelMsg::ExtendedData { data, .. } => {
                    self.caller.output(Stream::Stderr, &data).await
                }
                ChannelMsg::ExitStatus { exit_status } => status = Some(exit_status),
                _ => {}
            }
        }
        match status {
            Some(0) => Ok(Ending::done(0)),
            Some(MODE_IS_ANOTHERS) => Err(self.op.mode_is_anothers(ACCOUNT).into()),
            Some(FOLDER_IS_CLOSED) => Err(self
                .op
                .folder_is_closed(ACCOUNT, Path::new(&self.real))
                .into()),
            Some(HAS_OTHER_NAMES) => Err(self.op.has_other_names().into()),
            Some(CONFERS_RIGHTS) => Err(self.op.confers_rights().into()),
            Some(CANNOT_BE_KEPT) => Err(self.op.cannot_be_kept(ACCOUNT).into()),
            Some(_) => Ok(Ending::failed(Failure::Other)),
            None => {
                Err(Ending::new(Outcome::Unknown, "the session ended with no exit status").into())
            }
        }
    }

    /// Removes the drafts that lost connections left in the folder.
    async fn sweep(&self, server_time: u32) -> Result<(), Stopped> {
        for file in self.remote.entries(Path::new(&self.beside("."))).await?? {
            let is_draft = file
                .filename
                .strip_prefix(DRAFT)
                .is_some_and(|id| id.parse::<CallId>().is_ok());
            let age = server_time.saturating_sub(file.attrs.mtime.unwrap_or(server_time));
            if is_draft && age > ABANDONED_SECONDS {
                self.remote.sftp.remove(self.beside(&file.filename)).await?;
            }
        }
        Ok(())
    }

    async fn sha256(&self, path: &str, size: u64) -> Result<[u8; 32], Stopped> {
        let mut hash = Sha256::new();
        let add = async |piece: &[u8]| {
            hash.update(piece);
            true
        };
        self.with_open(path, async |handle| {
            self.each_piece(handle, 0, size, add).await
        })
        .await?;
        Ok(hash.finalize().into())
    }

    fn beside(&self, name: &str) -> String {
        Path::new(&self.real)
            .with_file_name(name)
            .to_string_lossy()
            .into()
    }
}

fn with_mode(mode: u32) -> FileAttributes {
    FileAttributes {
        permissions: Some(mode),
        ..FileAttributes::empty()
    }
}
