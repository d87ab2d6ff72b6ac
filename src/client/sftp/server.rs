//! Each SFTP request as a request to the broker.
//!
//! What is no file operation, such as making a folder, is sent as the command that does it, for the role to judge.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use russh_sftp::protocol::{
    self, Attrs, Data, FileAttributes, Handle, Name, OpenFlags, Packet, StatusCode, Version,
};

use super::Failed;
use super::open::{Open, Upload, scratch, wrong_handle};
use crate::client::Remote;
use crate::client::broker::{self, Input, Receiver};
use crate::core::line::{Refusal, quote_all, visible};
use crate::core::policy::{extend_lexically, in_home};
use crate::core::wire::agent::{Ask, FileAction};
use crate::core::wire::entry::{Entry, VERIFIED};
use crate::core::wire::{Outcome, Stream};

const MAX_HANDLES: usize = 256;

pub struct Server {
    remote: Remote,
    handles: HashMap<String, Open>,
    opened: u64,
    home: Option<PathBuf>,
    /// Text for the client's stderr.
    pub said: Vec<String>,
}

/// A call's standard output, and what it said of a failure.
struct Sink<'a>(&'a mut dyn Write, Vec<u8>);

impl Server {
    pub fn new(remote: Remote) -> Server {
        Server {
            remote,
            handles: HashMap::new(),
            opened: 0,
            home: None,
            said: Vec::new(),
        }
    }

    pub fn answer(&mut self, request: Packet) -> Result<Packet, Failed> {
        let id = request.get_request_id();
        let (attrs, done) = (
            |attrs| Attrs { id, attrs }.into(),
            |()| Packet::error(id, StatusCode::Ok),
        );
        match request {
            Packet::Init(_) => Ok(Version::new().into()),
            Packet::RealPath(asked) => self.real_path(&asked.path).map(|path| {
                Name {
                    id,
                    files: vec![protocol::File::dummy(path)],
                }
                .into()
            }),
            Packet::Stat(asked) => self.stat(&asked.path, true).map(attrs),
            Packet::Lstat(asked) => self.stat(&asked.path, false).map(attrs),
            Packet::Fstat(asked) => self.stat_handle(&asked.handle).map(attrs),
            Packet::OpenDir(asked) => self
                .list(&asked.path)
                .and_then(|folder| self.keep(id, folder)),
            Packet::ReadDir(asked) => self
                .handle(&asked.handle)?
                .next_names()
                .map(|files| Name { id, files }.into()),
            Packet::Open(asked) => self.open(asked).and_then(|file| self.keep(id, file)),
            Packet::Read(asked) => self
                .handle(&asked.handle)?
                .read(asked.offset, asked.len)
                .map(|data| Data { id, data }.into()),
            Packet::Write(asked) => self
                .handle(&asked.handle)?
                .write(asked.offset, &asked.data)
                .map(done),
            Packet::FSetStat(asked) => match self.handle(&asked.handle)? {
                Open::Upload(upload) => upload.set(&asked.attrs).map(done),
                _ => Err(wrong_handle()),
            },
            Packet::Close(asked) => match self
                .handles
                .remove(&asked.handle)
                .ok_or_else(wrong_handle)?
            {
                Open::Upload(upload) => self.put(upload).map(done),
                _ => Ok(done(())),
            },
            Packet::SetStat(asked) => self.set(&asked.path, &asked.attrs).map(done),
            Packet::MkDir(asked) => self
                .make_folder(&asked.path, asked.attrs.permissions)
                .map(done),
            Packet::RmDir(asked) => self.run(&["rmdir", "--", &asked.path]).map(drop).map(done),
            Packet::Remove(asked) => self.run(&["rm", "--", &asked.filename]).map(drop).map(done),
            Packet::Rename(asked) => {
                self.check_absent(&asked.newpath)?;
                // The name may be taken while this waits for approval, and mv then leaves both without a word.
                self.run(&["mv", "-nT", "--", &asked.oldpath, &asked.newpath])?;
                self.check_absent(&asked.oldpath).map(done)
            }
            Packet::ReadLink(asked) => {
                let target = self.run(&["readlink", "--", &asked.path])?;
                Ok(Name {
                    id,
                    files: vec![protocol::File::dummy(target)],
                }
                .into())
            }
            _ => Err(Failed::new(
                StatusCode::OpUnsupported,
                "links and SFTP's extensions are not served",
            )),
        }
    }

    /// Links stay as they are written, as in a shell's `cd`. Only the server can follow them.
    fn real_path(&mut self, path: &str) -> Result<String, Failed> {
        let mut full = PathBuf::new();
        if !path.starts_with('/') {
            full = self
                .home
                .clone()
                .map_or_else(|| self.run(&["pwd"]).map(PathBuf::from), Ok)?;
            self.home = Some(full.clone());
        }
        let path = if Path::new(path).starts_with("~") {
            in_home(&full, path)
        } else {
            path.into()
        };
        extend_lexically(&mut full, &path);
        Ok(full.to_string_lossy().into())
    }

    fn stat(&mut self, path: &str, follow: bool) -> Result<FileAttributes, Failed> {
        let found = self.entries(path, FileAction::Stat { follow })?.pop();
        found
            .map(|file| file.attrs)
            .ok_or_else(|| Failed::new(StatusCode::Failure, "the server described nothing"))
    }

    fn stat_handle(&mut self, handle: &str) -> Result<FileAttributes, Failed> {
        let (size, mut attrs) = match self.handle(handle)? {
            Open::Download(path, content) => {
                let (size, path) = (content.metadata()?.len(), path.clone());
                (size, self.stat(&path, true)?)
            }
            Open::Upload(upload) => {
                let permissions = Some(libc::S_IFREG | upload.mode.unwrap_or(0o644));
                (
                    upload.content.metadata()?.len(),
                    FileAttributes {
                        permissions,
                        ..FileAttributes::empty()
                    },
                )
            }
            Open::Folder(_) => return Err(wrong_handle()),
        };
        attrs.size = Some(size);
        Ok(attrs)
    }

    fn list(&mut self, path: &str) -> Result<Open, Failed> {
        Ok(Open::Folder(self.entries(path, FileAction::List)?.into()))
    }

    fn entries(&mut self, path: &str, action: FileAction) -> Result<Vec<protocol::File>, Failed> {
        let mut lines = Vec::new();
        self.file(path, action, None, &mut lines)?;
        let describe = |entry: Entry| {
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
        };
        let entries = serde_json::Deserializer::from_slice(&lines)
            .into_iter()
            .map(|entry| entry.map(describe));
        entries
            .collect::<Result<_, _>>()
            .map_err(|error| Failed::new(StatusCode::Failure, error.to_string()))
    }

    fn open(
        &mut self,
        protocol::Open {
            filename: path,
            pflags,
            attrs,
            ..
        }: protocol::Open,
    ) -> Result<Open, Failed> {
        let mut content = scratch()?;
        if !pflags.contains(OpenFlags::WRITE) {
            self.file(&path, FileAction::Download, None, &mut content)?;
            return Ok(Open::Download(path, content));
        }
        if pflags.contains(OpenFlags::APPEND)
            || !pflags.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE)
        {
            return Err(Refusal::new(
                path,
                "a file is written whole, and cannot be added to or changed in place",
            )
            .hint("send all of it")
            .into());
        }
        let mut limit = Vec::new();
        self.file(&path, FileAction::Probe, None, &mut limit)?;
        let limit = String::from_utf8_lossy(&limit).parse().unwrap_or(0);
        // As with open(2), the mode is only for a new file.
        let is_new = attrs.permissions.is_some() && self.is_absent(&path, true)?;
        let mode = attrs
            .permissions
            .filter(|_| is_new)
            .map(|mode| mode & 0o755);
        let is_exclusive = pflags.contains(OpenFlags::EXCLUDE);
        let overwrite = pflags.contains(OpenFlags::TRUNCATE) && !is_exclusive;
        Ok(Open::Upload(Upload {
            path,
            content,
            limit,
            mode,
            modified: None,
            overwrite,
            is_exclusive,
            covered: 0,
            is_spoilt: false,
        }))
    }

    fn put(
        &mut self,
        Upload {
            path,
            content,
            mode,
            modified,
            overwrite,
            is_spoilt,
            ..
        }: Upload,
    ) -> Result<(), Failed> {
        if is_spoilt {
            return Err(Failed::new(
                StatusCode::Failure,
                format!("{} was not sent, since a write failed", visible(&path)),
            ));
        }
        self.file(
            &path,
            FileAction::Upload {
                mode,
                modified,
                overwrite,
            },
            Some(Box::new(content)),
            &mut io::sink(),
        )
    }

    fn make_folder(&mut self, path: &str, mode: Option<u32>) -> Result<(), Failed> {
        self.check_absent(path)?;
        match mode.map(|mode| mode & 0o755).filter(|&mode| mode != 0o755) {
            Some(mode) => self
                .run(&["mkdir", "-m", &format!("{mode:03o}"), "--", path])
                .map(drop),
            None => self.run(&["mkdir", "--", path]).map(drop),
        }
    }

    fn check_absent(&mut self, path: &str) -> Result<(), Failed> {
        let exists = Failed {
            is_routine: true,
            ..Failed::new(StatusCode::Failure, "File exists")
        };
        if self.is_absent(path, false)? {
            Ok(())
        } else {
            Err(exists)
        }
    }

    fn is_absent(&mut self, path: &str, follow: bool) -> Result<bool, Failed> {
        self.stat(path, follow).map(|_| false).or_else(|failed| {
            if failed.code == StatusCode::NoSuchFile {
                Ok(true)
            } else {
                Err(failed)
            }
        })
    }

    /// Only what differs is sent, so that `scp -r` asks for no more than it needs.
    fn set(&mut self, path: &str, wanted: &FileAttributes) -> Result<(), Failed> {
        let found = self.stat(path, true)?;
        let differs = |wanted: Option<u32>, found| wanted.filter(|&wanted| Some(wanted) != found);
        if differs(wanted.uid, found.uid)
            .or(differs(wanted.gid, found.gid))
            .is_some()
            || wanted.size.is_some_and(|size| Some(size) != found.size)
        {
            return Err(Refusal::new(path, "an owner or a size cannot be set over SFTP").into());
        }
        let bits = |attrs: &FileAttributes| attrs.permissions.map(|mode| mode & 0o7777);
        if let Some(mode) = differs(bits(wanted), bits(&found)) {
            self.run(&["chmod", "--", &format!("{mode:03o}"), path])?;
        }
        if let Some(seconds) = differs(wanted.mtime, found.mtime) {
            self.run(&["touch", "-c", "-d", &format!("@{seconds}"), "--", path])?;
        }
        Ok(())
    }

    fn keep(&mut self, id: u32, open: Open) -> Result<Packet, Failed> {
        if self.handles.len() >= MAX_HANDLES {
            return Err(Failed::new(
                StatusCode::Failure,
                format!("{MAX_HANDLES} files are open: close some"),
            ));
        }
        self.opened += 1;
        self.handles.insert(self.opened.to_string(), open);
        Ok(Handle {
            id,
            handle: self.opened.to_string(),
        }
        .into())
    }

    fn handle(&mut self, handle: &str) -> Result<&mut Open, Failed> {
        self.handles.get_mut(handle).ok_or_else(wrong_handle)
    }

    /// What a command printed, without its last newline.
    fn run(&mut self, words: &[&str]) -> Result<String, Failed> {
        let (Remote { to, patience, .. }, mut printed) = (self.remote.clone(), Vec::new());
        self.call(
            Ask::Run {
                to,
                line: quote_all(words),
                only_reads: false,
                patience,
            },
            None,
            &mut printed,
        )?;
        Ok(String::from_utf8_lossy(printed.strip_suffix(b"\n").unwrap_or(&printed)).into())
    }

    fn file(
        &mut self,
        path: &str,
        action: FileAction,
        input: Input,
        into: &mut dyn Write,
    ) -> Result<(), Failed> {
        let Remote { to, patience, .. } = self.remote.clone();
        self.call(
            Ask::File {
                to,
                path: path.into(),
                action,
                patience,
            },
            input,
            into,
        )
    }

    fn call(&mut self, ask: Ask, input: Input, into: &mut dyn Write) -> Result<(), Failed> {
        let mut sink = Sink(into, Vec::new());
        let (_, mut ending) = broker::ask(ask, self.remote.task.clone(), input, &mut sink);
        let (status, message) = (ending.exit_code(), ending.message.take());
        ending
            .notices
            .retain(|notice| !notice.starts_with(VERIFIED));
        self.said.push(ending.report("corvid-ssh"));
        let said = String::from_utf8_lossy(&sink.1);
        let message = message
            .unwrap_or_else(|| said.trim().into())
            .lines()
            .map(visible)
            .collect::<Vec<_>>()
            .join("\n");
        let code = match ending.outcome {
            Outcome::Done if status == 0 => return Ok(()),
            Outcome::Done if ending.failure == Some(crate::core::wire::Failure::NotFound) => {
                StatusCode::NoSuchFile
            }
            Outcome::Done
                if ending.failure == Some(crate::core::wire::Failure::PermissionDenied) =>
            {
                StatusCode::PermissionDenied
            }
            Outcome::Refused | Outcome::Denied => StatusCode::PermissionDenied,
            _ => StatusCode::Failure,
        };
        Err(Failed::new(code, message))
    }
}

impl Receiver for Sink<'_> {
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        match stream {
            Stream::Stdout => self.0.write_all(bytes),
            Stream::Stderr => self.1.write_all(bytes),
        }
    }
}
