//! The reply to each SFTP request, and the handles that a session has open.

use std::collections::HashMap;
use std::mem;
use std::path::{Path, PathBuf};

use russh_sftp::protocol::{
    self, Attrs, Data, FileAttributes, Handle, Name, Packet, StatusCode, Version,
};

use super::calls::Calls;
use super::failed::Failed;
use super::open::Open;
use super::operations::{self, Link};
use crate::client::remote::Remote;
use crate::core::policy::{extend_lexically, in_home};

const MAX_HANDLES: usize = 256;

pub struct Server {
    calls: Calls,
    handles: HashMap<String, Open>,
    opened: u64,
    home: Option<PathBuf>,
}

impl Server {
    pub fn new(remote: Remote) -> Server {
        Server {
            calls: Calls::new(remote),
            handles: HashMap::new(),
            opened: 0,
            home: None,
        }
    }

    /// Text for the client's stderr, from the calls made since the last time.
    pub fn take_notices(&mut self) -> Vec<String> {
        mem::take(&mut self.calls.notices)
    }

    pub fn answer(&mut self, request: Packet) -> Result<Packet, Failed> {
        let id = request.get_request_id();
        let calls = &mut self.calls;

        match request {
            Packet::Init(_) => Ok(Version::new().into()),
            Packet::RealPath(asked) => Ok(one_name(id, self.real_path(&asked.path)?)),
            Packet::ReadLink(asked) => {
                let target = calls.output_of(&["readlink", "--", &asked.path])?;
                Ok(one_name(id, target))
            }

            Packet::Stat(asked) => {
                let attrs = operations::stat(calls, &asked.path, Link::Target)?;
                Ok(Attrs { id, attrs }.into())
            }
            Packet::Lstat(asked) => {
                let attrs = operations::stat(calls, &asked.path, Link::Itself)?;
                Ok(Attrs { id, attrs }.into())
            }
            Packet::Fstat(asked) => {
                let attrs = self.stat_handle(&asked.handle)?;
                Ok(Attrs { id, attrs }.into())
            }

            Packet::OpenDir(asked) => {
                let folder = operations::list(calls, &asked.path)?;
                self.keep(id, folder)
            }
            Packet::Open(asked) => {
                let file = operations::open(calls, asked)?;
                self.keep(id, file)
            }
            Packet::ReadDir(asked) => {
                let files = self.handle(&asked.handle)?.next_names()?;
                Ok(Name { id, files }.into())
            }
            Packet::Read(asked) => {
                let data = self.handle(&asked.handle)?.read(asked.offset, asked.len)?;
                Ok(Data { id, data }.into())
            }

            request => {
                self.change(request)?;
                Ok(Packet::error(id, StatusCode::Ok))
            }
        }
    }

    /// The requests whose reply is only a status.
    fn change(&mut self, request: Packet) -> Result<(), Failed> {
        let calls = &mut self.calls;

        match request {
            Packet::Write(asked) => {
                let upload = self.handle(&asked.handle)?.upload()?;
                upload.write(asked.offset, &asked.data)
            }
            Packet::FSetStat(asked) => self.handle(&asked.handle)?.upload()?.set(&asked.attrs),
            Packet::Close(asked) => self.close(&asked.handle),
            Packet::SetStat(asked) => operations::set(calls, &asked.path, &asked.attrs),
            Packet::MkDir(asked) => {
                operations::make_folder(calls, &asked.path, asked.attrs.permissions)
            }
            Packet::RmDir(asked) => calls.run(&["rmdir", "--", &asked.path]),
            Packet::Remove(asked) => calls.run(&["rm", "--", &asked.filename]),
            Packet::Rename(asked) => operations::rename(calls, &asked.oldpath, &asked.newpath),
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
            full = self.home()?;
        }

        let path = if Path::new(path).starts_with("~") {
            in_home(&full, path)
        } else {
            path.into()
        };
        extend_lexically(&mut full, &path);
        Ok(full.to_string_lossy().into())
    }

    fn home(&mut self) -> Result<PathBuf, Failed> {
        if let Some(home) = &self.home {
            return Ok(home.clone());
        }

        let home = PathBuf::from(self.calls.output_of(&["pwd"])?);
        self.home = Some(home.clone());
        Ok(home)
    }

    /// The size is that of the local copy, which is what a read of the handle gives.
    fn stat_handle(&mut self, handle: &str) -> Result<FileAttributes, Failed> {
        match self.handles.get(handle) {
            Some(Open::Download { path, content }) => Ok(FileAttributes {
                size: Some(content.metadata()?.len()),
                ..operations::stat(&mut self.calls, path, Link::Target)?
            }),
            Some(Open::Upload(upload)) => Ok(FileAttributes {
                size: Some(upload.content.metadata()?.len()),
                permissions: Some(libc::S_IFREG | upload.mode.unwrap_or(0o644)),
                ..FileAttributes::empty()
            }),
            Some(Open::Folder(_)) | None => Err(Failed::wrong_handle()),
        }
    }

    fn keep(&mut self, id: u32, open: Open) -> Result<Packet, Failed> {
        if self.handles.len() >= MAX_HANDLES {
            return Err(Failed::other(format!(
                "{MAX_HANDLES} files are open: close some"
            )));
        }

        self.opened += 1;
        let handle = self.opened.to_string();
        self.handles.insert(handle.clone(), open);
        Ok(Handle { id, handle }.into())
    }

    fn close(&mut self, handle: &str) -> Result<(), Failed> {
        match self.handles.remove(handle) {
            Some(Open::Upload(upload)) => operations::put(&mut self.calls, upload),
            Some(_) => Ok(()),
            None => Err(Failed::wrong_handle()),
        }
    }

    fn handle(&mut self, handle: &str) -> Result<&mut Open, Failed> {
        self.handles
            .get_mut(handle)
            .ok_or_else(Failed::wrong_handle)
    }
}

fn one_name(id: u32, name: String) -> Packet {
    let files = vec![protocol::File::dummy(name)];
    Name { id, files }.into()
}
