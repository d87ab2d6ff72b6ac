//! Writing one file on a plain host. Its content changes, and nothing else about it.

use std::path::Path;

use futures_util::{StreamExt, TryStreamExt, stream};
use russh::ChannelMsg;
use russh_sftp::protocol::{FileAttributes, OpenFlags};
use sha2::{Digest, Sha256};

use super::exec::no_status;
use super::names;
use super::operation::{BLOCK, IN_FLIGHT, Operation, Stopped};
use super::remote::{is_missing, kind_of};
use crate::core::line::{Refusal, quote};
use crate::core::policy::PROGRAM_FOLDERS;
use crate::core::policy::file::{Replaces, Verb};
use crate::core::policy::server::Kind;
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

/// Fails where a put would.
pub(super) async fn probe(operation: &Operation<'_>) -> Result<Ending, Stopped> {
    destination(operation).await?;
    run_script(operation, CHECK, "").await
}

pub(super) async fn put(operation: &Operation<'_>, input: Input) -> Result<Ending, Stopped> {
    let Input::Hashed { length, sha256 } = input else {
        return Err(Refusal::new(&operation.op.path, "a put needs the hash of its content").into());
    };
    operation.in_time(destination(operation)).await?;

    let draft = beside(operation, &format!("{DRAFT}{}", operation.conduit.id));
    let result = put_by_way_of(operation, &draft, length, sha256).await;
    let _ = operation.remote.sftp.remove(&draft).await;
    result
}

async fn put_by_way_of(
    operation: &Operation<'_>,
    draft: &str,
    length: u64,
    sha256: [u8; 32],
) -> Result<Ending, Stopped> {
    let Operation {
        remote,
        conduit,
        real,
        ..
    } = operation;

    let server_time = write_draft(operation, draft).await?;
    if sha256_of(operation, draft, length).await? != sha256 {
        let reason = "the content did not arrive as it was sent, and the destination was not \
                      touched";
        return Err(Ending::not_started(reason).into());
    }

    // From the last look at the old file until the new one is in its place, puts take turns.
    let turn = conduit
        .in_time(async { Ok(remote.put_turn.lock().await) })
        .await?;
    let Ok(published) = conduit
        .in_time(async { Ok(publish(operation, draft).await) })
        .await
    else {
        return Err(
            Ending::new(Outcome::Unknown, "it was stopped as the file was replaced").into(),
        );
    };
    let mut ending = published?;
    drop(turn);

    if ending.status == Some(0) {
        let (line, notice) = receipt(Path::new(real), &sha256);
        conduit.output(Stream::Stdout, line.as_bytes()).await;
        ending.notices.push(notice);
    }
    let _ = operation.in_time(sweep(operation, server_time)).await;
    Ok(ending)
}

/// What is at the destination now.
async fn destination(operation: &Operation<'_>) -> Result<Option<FileAttributes>, Stopped> {
    let Operation {
        remote, op, real, ..
    } = operation;

    let old = match remote.sftp.lstat(real).await {
        Ok(found) => found.attrs,
        Err(error) if is_missing(&error) => {
            check_folder_exists(operation).await?;
            op.check_destination(None)?;
            return Ok(None);
        }
        Err(error) => return Err(error.into()),
    };

    op.check_destination(Some(kind_of(&old) == Kind::File))?;
    if old.permissions.unwrap_or(0) & (libc::S_ISUID | libc::S_ISGID) != 0 {
        return Err(op.confers_rights().into());
    }
    Ok(Some(old))
}

async fn check_folder_exists(operation: &Operation<'_>) -> Result<(), Stopped> {
    match operation.remote.sftp.stat(beside(operation, ".")).await {
        Ok(_) => Ok(()),
        Err(error) if is_missing(&error) => Err(operation
            .op
            .folder_is_missing(Path::new(&operation.real))
            .into()),
        Err(error) => Err(error.into()),
    }
}

/// Gives the server's time.
async fn write_draft(operation: &Operation<'_>, draft: &str) -> Result<u32, Stopped> {
    let sftp = &operation.remote.sftp;
    let flags = OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::EXCLUDE;
    let handle = sftp.open(draft, flags, with_mode(0o600)).await?.handle;

    let result = operation.in_time(write_input(operation, &handle)).await;
    sftp.close(&handle).await?;
    result
}

async fn write_input(operation: &Operation<'_>, handle: &str) -> Result<u32, Stopped> {
    let sftp = &operation.remote.sftp;
    let pieces = stream::unfold((), async |()| Some((operation.conduit.input().await?, ())));
    let blocks = pieces.flat_map(|piece| {
        let blocks: Vec<_> = piece.chunks(BLOCK).map(<[u8]>::to_vec).collect();
        stream::iter(blocks)
    });

    let mut next = 0;
    let writes = blocks.map(|block| {
        let offset = next;
        next += block.len() as u64;
        sftp.write(handle, offset, block)
    });
    let mut answers = std::pin::pin!(writes.buffer_unordered(IN_FLIGHT));
    while answers.try_next().await?.is_some() {}

    // Not every server can sync.
    let (_, found) = tokio::join!(sftp.fsync(handle), sftp.fstat(handle));
    Ok(found?.attrs.mtime.unwrap_or(0))
}

async fn publish(operation: &Operation<'_>, draft: &str) -> Result<Ending, Stopped> {
    let Operation {
        remote, op, real, ..
    } = operation;
    let Verb::Put {
        mode,
        modified,
        replaces,
    } = &op.verb
    else {
        return Ok(Ending::done(0));
    };

    let present = operation.in_time(destination(operation)).await?;
    if let Replaces::Only(_) = replaces {
        match &present {
            Some(old) => {
                let hash = sha256_of(operation, real, old.size.unwrap_or(0)).await?;
                op.check_unchanged(Some(&hash))?;
            }
            None => op.check_unchanged(None)?,
        }
    }

    let mut ending = Ending::done(0);
    if present.is_some() {
        let variables = format!("draft={}", quote(draft));
        ending = run_script(operation, &[CHECK, REPLACE].concat(), &variables).await?;
    } else {
        remote
            .sftp
            .setstat(draft, with_mode(mode.unwrap_or(0o644)))
            .await?;
        // SFTP's rename fails if the name has been taken since.
        remote.sftp.rename(draft, real).await?;
    }

    // Set last, since a draft with an old time would pass for an abandoned one.
    if modified.is_some() && ending.status == Some(0) {
        let times = FileAttributes {
            atime: *modified,
            mtime: *modified,
            ..FileAttributes::empty()
        };
        if remote.sftp.setstat(real, times).await.is_err() {
            let notice = "only the file's owner may set its time, so it has the present one";
            ending.notices.push(notice.into());
        }
    }
    Ok(ending)
}

async fn run_script(
    operation: &Operation<'_>,
    script: &str,
    variables: &str,
) -> Result<Ending, Stopped> {
    let Operation {
        remote,
        op,
        conduit,
        real,
    } = operation;
    let path = PROGRAM_FOLDERS.join(":");
    let mode = op
        .mode()
        .map(|mode| format!("{mode:o}"))
        .unwrap_or_default();
    let script = format!(
        "PATH={path} old={} mode={mode} {variables}\n{script}",
        quote(real)
    );

    let (mut channel, _turn) = conduit.in_time(remote.session()).await?;
    channel
        .exec(false, names::to_bytes(&script))
        .await
        .map_err(Ending::not_started)?;

    let mut status = None;
    while let Some(message) = channel.wait().await {
        match message {
            ChannelMsg::ExtendedData { data, .. } => conduit.output(Stream::Stderr, &data).await,
            ChannelMsg::ExitStatus { exit_status } => status = Some(exit_status),
            _ => {}
        }
    }

    match status.ok_or_else(no_status)? {
        0 => Ok(Ending::done(0)),
        MODE_IS_ANOTHERS => Err(op.mode_is_anothers(ACCOUNT).into()),
        FOLDER_IS_CLOSED => Err(op.folder_is_closed(ACCOUNT, Path::new(real)).into()),
        HAS_OTHER_NAMES => Err(op.has_other_names().into()),
        CONFERS_RIGHTS => Err(op.confers_rights().into()),
        CANNOT_BE_KEPT => Err(op.cannot_be_kept(ACCOUNT).into()),
        _ => Ok(Ending::failed(Failure::Other)),
    }
}

/// Removes the drafts that lost connections left in the folder.
async fn sweep(operation: &Operation<'_>, server_time: u32) -> Result<(), Stopped> {
    let remote = operation.remote;

    for file in remote.entries(Path::new(&beside(operation, "."))).await?? {
        let id = file.filename.strip_prefix(DRAFT);
        let is_draft = id.is_some_and(|id| id.parse::<CallId>().is_ok());
        let age = server_time.saturating_sub(file.attrs.mtime.unwrap_or(server_time));

        if is_draft && age > ABANDONED_SECONDS {
            remote
                .sftp
                .remove(beside(operation, &file.filename))
                .await?;
        }
    }
    Ok(())
}

async fn sha256_of(operation: &Operation<'_>, path: &str, size: u64) -> Result<[u8; 32], Stopped> {
    let mut hash = Sha256::new();
    let add = async |piece: &[u8]| {
        hash.update(piece);
        true
    };
    operation
        .with_open(path, async |handle| {
            operation.each_piece(handle, 0, size, add).await
        })
        .await?;
    Ok(hash.finalize().into())
}

fn beside(operation: &Operation, name: &str) -> String {
    Path::new(&operation.real)
        .with_file_name(name)
        .to_string_lossy()
        .into()
}

fn with_mode(mode: u32) -> FileAttributes {
    FileAttributes {
        permissions: Some(mode),
        ..FileAttributes::empty()
    }
}
