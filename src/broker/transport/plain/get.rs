//! The file operations that only look, on a plain host.

use std::path::Path;
use std::time::UNIX_EPOCH;

use russh_sftp::protocol::FileAttributes;

use super::names;
use super::operation::{Operation, Stopped};
use super::remote::kind_of;
use crate::core::policy::file::{Part, Sent};
use crate::core::policy::server::Kind;
use crate::core::wire::entry::Entry;
use crate::core::wire::{Ending, Failure, Stream};

pub(super) async fn stat_target(operation: &Operation<'_>) -> Result<Ending, Stopped> {
    stat(operation, Path::new(&operation.real)).await
}

pub(super) async fn stat_name(operation: &Operation<'_>) -> Result<Ending, Stopped> {
    stat(operation, &operation.remote.home.join(&operation.op.path)).await
}

async fn stat(operation: &Operation<'_>, path: &Path) -> Result<Ending, Stopped> {
    let found = operation.remote.sftp.lstat(path.to_string_lossy()).await?;

    let line = entry(&operation.op.path, &found.attrs);
    operation
        .conduit
        .output(Stream::Stdout, line.as_bytes())
        .await;
    Ok(Ending::done(0))
}

pub(super) async fn list(operation: &Operation<'_>) -> Result<Ending, Stopped> {
    let Operation {
        remote,
        real,
        conduit,
        ..
    } = operation;

    // The server leaves out each name that it cannot examine, which is all of them in a folder
    // that may not be entered.
    remote.sftp.stat(format!("{real}/.")).await?;
    let mut found = remote.entries(Path::new(real)).await??;
    found.sort_by(|one, other| one.filename.cmp(&other.filename));

    let lines: String = found
        .iter()
        .map(|file| entry(&file.filename, &file.attrs))
        .collect();
    conduit.output(Stream::Stdout, lines.as_bytes()).await;
    Ok(Ending::done(0))
}

fn entry(name: &str, found: &FileAttributes) -> String {
    let name = String::from_utf8_lossy(&names::to_bytes(name)).into();
    let mode = found.permissions.unwrap_or(0);
    let owner = (found.uid.unwrap_or(0), found.gid.unwrap_or(0));
    Entry::line(
        name,
        mode,
        found.size.unwrap_or(0),
        owner,
        found.mtime.unwrap_or(0).into(),
    )
}

pub(super) async fn get(
    operation: &Operation<'_>,
    part: Part,
    max_output: u64,
) -> Result<Ending, Stopped> {
    let Operation {
        remote, real, op, ..
    } = operation;

    // Opening a named pipe would stall the one SFTP session.
    let before = operation
        .in_time(async { Ok(remote.sftp.stat(real).await?.attrs) })
        .await?;
    if kind_of(&before) != Kind::File {
        return Ok(operation
            .fail("it is not a plain file", Failure::Other)
            .await);
    }
    op.check_size(before.size.unwrap_or(0), max_output)?;

    operation
        .with_open(real, async |handle| {
            send(operation, handle, part, &before).await
        })
        .await
}

async fn send(
    operation: &Operation<'_>,
    handle: &str,
    mut part: Part,
    before: &FileAttributes,
) -> Result<Ending, Stopped> {
    let size = before.size.unwrap_or(0);
    let began = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let offset = part.offset();

    let mut sent = Sent::default();
    let pass_on = async |piece: &[u8]| {
        let (wanted, wants_more) = part.cut(piece);
        sent.add(wanted);
        operation.conduit.output(Stream::Stdout, wanted).await;
        wants_more
    };
    operation.each_piece(handle, offset, size, pass_on).await?;
    if part != Part::Whole || size == 0 {
        return Ok(Ending::done(0));
    }

    // SFTP's times are whole seconds, so a file that had just been written may have changed unseen.
    let sftp = &operation.remote.sftp;
    let after = operation
        .in_time(async { Ok(sftp.fstat(handle).await?.attrs) })
        .await?;
    let was_fresh = before
        .mtime
        .is_none_or(|written| u64::from(written) + 2 >= began);
    if after.size == before.size && after.mtime == before.mtime && !was_fresh {
        return Ok(Ending::done(0));
    }

    // A log that only grew still starts with what was sent.
    if after.size < before.size || start_of(operation, handle, sent.length()).await? != sent {
        return Ok(operation.fail(Sent::CHANGED, Failure::Other).await);
    }
    Ok(Ending::done(0))
}

async fn start_of(operation: &Operation<'_>, handle: &str, length: u64) -> Result<Sent, Stopped> {
    let mut start = Sent::default();
    let add = async |piece: &[u8]| {
        let missing = length - start.length();
        start.add(&piece[..missing.min(piece.len() as u64) as usize]);
        start.length() < length
    };
    operation.each_piece(handle, 0, length, add).await?;
    Ok(start)
}
