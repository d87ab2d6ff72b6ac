//! What SFTP does to a path, as calls to the broker.
//!
//! What is no file operation, such as making a folder, is sent as the command that does it, for
//! the role to judge.

use std::io;

use russh_sftp::protocol::{self, FileAttributes, OpenFlags, StatusCode};

use super::calls::Calls;
use super::failed::Failed;
use super::open::{OldFile, Open, Upload, scratch};
use crate::core::line::{Refusal, visible};
use crate::core::wire::agent::FileAction;
use crate::core::wire::entry::Entry;

/// What a mode given at creation can grant, as under a umask of 022.
const NEW_MODE: u32 = 0o755;

/// What is described, where a path names a link.
#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Target,
    Itself,
}

pub fn stat(calls: &mut Calls, path: &str, link: Link) -> Result<FileAttributes, Failed> {
    let follow = link == Link::Target;
    match entries(calls, path, FileAction::Stat { follow })?.pop() {
        Some(file) => Ok(file.attrs),
        None => Err(Failed::other("the server described nothing")),
    }
}

pub fn list(calls: &mut Calls, path: &str) -> Result<Open, Failed> {
    Ok(Open::Folder(entries(calls, path, FileAction::List)?.into()))
}

pub fn open(calls: &mut Calls, asked: protocol::Open) -> Result<Open, Failed> {
    let path = asked.filename;
    let flags = asked.pflags;
    let mut content = scratch()?;

    if !flags.contains(OpenFlags::WRITE) {
        calls.file(&path, FileAction::Download, None, &mut content)?;
        return Ok(Open::Download { path, content });
    }

    if flags.contains(OpenFlags::APPEND)
        || !flags.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE)
    {
        let reason = "a file is written whole, and cannot be added to or changed in place";
        return Err(Refusal::new(path, reason).hint("send all of it").into());
    }
    let limit = upload_limit(calls, &path)?;

    // As with open(2), the mode is only for a new file.
    let mut mode = None;
    if let Some(wanted) = asked.attrs.permissions
        && !exists(calls, &path, Link::Target)?
    {
        mode = Some(wanted & NEW_MODE);
    }

    Ok(Open::Upload(Upload {
        path,
        content,
        limit,
        mode,
        modified: None,
        old_file: old_file(flags),
        covered: 0,
        is_spoilt: false,
    }))
}

fn upload_limit(calls: &mut Calls, path: &str) -> Result<u64, Failed> {
    let mut printed = Vec::new();
    calls.file(path, FileAction::Probe, None, &mut printed)?;
    Ok(String::from_utf8_lossy(&printed).parse().unwrap_or(0))
}

fn old_file(flags: OpenFlags) -> OldFile {
    if flags.contains(OpenFlags::EXCLUDE) {
        OldFile::MustNotExist
    } else if flags.contains(OpenFlags::TRUNCATE) {
        OldFile::Replaced
    } else {
        OldFile::Unspecified
    }
}

pub fn put(calls: &mut Calls, upload: Upload) -> Result<(), Failed> {
    if upload.is_spoilt {
        let path = visible(&upload.path);
        return Err(Failed::other(format!(
            "{path} was not sent, since a write failed"
        )));
    }

    let action = FileAction::Upload {
        mode: upload.mode,
        modified: upload.modified,
        overwrite: upload.old_file == OldFile::Replaced,
    };
    let content = Box::new(upload.content);
    calls.file(&upload.path, action, Some(content), &mut io::sink())
}

pub fn make_folder(calls: &mut Calls, path: &str, mode: Option<u32>) -> Result<(), Failed> {
    check_absent(calls, path)?;

    let mode = mode.unwrap_or(NEW_MODE) & NEW_MODE;
    if mode == NEW_MODE {
        return calls.run(&["mkdir", "--", path]);
    }
    calls.run(&["mkdir", "-m", &format!("{mode:03o}"), "--", path])
}

pub fn rename(calls: &mut Calls, old: &str, new: &str) -> Result<(), Failed> {
    check_absent(calls, new)?;
    calls.run(&["mv", "-nT", "--", old, new])?;

    // The name may be taken while that waits for approval, and mv then leaves both without a word.
    check_absent(calls, old)
}

/// Only what differs is sent, so that `scp -r` asks for no more than it needs.
pub fn set(calls: &mut Calls, path: &str, wanted: &FileAttributes) -> Result<(), Failed> {
    let found = stat(calls, path, Link::Target)?;

    if changed(wanted.uid, found.uid).is_some()
        || changed(wanted.gid, found.gid).is_some()
        || changed(wanted.size, found.size).is_some()
    {
        return Err(Refusal::new(path, "an owner or a size cannot be set over SFTP").into());
    }

    if let Some(mode) = changed(mode_of(wanted), mode_of(&found)) {
        calls.run(&["chmod", "--", &format!("{mode:03o}"), path])?;
    }
    if let Some(seconds) = changed(wanted.mtime, found.mtime) {
        calls.run(&["touch", "-c", "-d", &format!("@{seconds}"), "--", path])?;
    }
    Ok(())
}

/// The wanted value, if there is one and it is not what was found.
fn changed<T: PartialEq>(wanted: Option<T>, found: Option<T>) -> Option<T> {
    if wanted == found { None } else { wanted }
}

fn mode_of(attrs: &FileAttributes) -> Option<u32> {
    attrs.permissions.map(|mode| mode & 0o7777)
}

fn check_absent(calls: &mut Calls, path: &str) -> Result<(), Failed> {
    if exists(calls, path, Link::Itself)? {
        return Err(Failed::exists());
    }
    Ok(())
}

fn exists(calls: &mut Calls, path: &str, link: Link) -> Result<bool, Failed> {
    match stat(calls, path, link) {
        Ok(_) => Ok(true),
        Err(failed) if failed.code == StatusCode::NoSuchFile => Ok(false),
        Err(failed) => Err(failed),
    }
}

fn entries(
    calls: &mut Calls,
    path: &str,
    action: FileAction,
) -> Result<Vec<protocol::File>, Failed> {
    let mut lines = Vec::new();
    calls.file(path, action, None, &mut lines)?;

    let mut files = Vec::new();
    for entry in serde_json::Deserializer::from_slice(&lines).into_iter() {
        let entry = entry.map_err(|error| Failed::other(error.to_string()))?;
        files.push(describe(entry));
    }
    Ok(files)
}

fn describe(entry: Entry) -> protocol::File {
    let attrs = FileAttributes {
        size: Some(entry.size),
        uid: Some(entry.uid),
        gid: Some(entry.gid),
        permissions: Some(entry.st_mode()),
        atime: entry.modified.try_into().ok(),
        mtime: entry.modified.try_into().ok(),
        ..FileAttributes::empty()
    };
    protocol::File::new(entry.name, attrs)
}
