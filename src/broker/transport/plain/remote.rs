//! A connection to a plain host: its sessions, and what SFTP says of its paths.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use russh::client::Msg;
use russh::{Channel, ChannelMsg};
use russh_sftp::client::RawSftpSession;
use russh_sftp::client::error::Error;
use russh_sftp::protocol::{File, FileAttributes, StatusCode};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::task::{JoinHandle, spawn_local};

use super::names;
use crate::broker::transport::connect::{Connection, open_session};
use crate::broker::transport::event::MAX_QUIET;
use crate::core::line::{Refusal, quote};
use crate::core::policy::server::{Found, Kind, Listing, Server};
use crate::core::policy::{Bounds, Role, check_clear_of, extend_lexically, in_home};
use crate::core::wire::Ending;
use crate::core::wire::entry::{Entry, MAX_ENTRIES};

/// sshd allows ten by default, and SFTP takes one.
const SESSIONS: usize = 8;
const SFTP_BUFFER: usize = 256 << 10;
/// fish and csh read this differently from a POSIX shell, and would read a command's quoting
/// differently too.
const QUOTING_PROBE: &str = "a\\\\b!c'd\ne";

pub struct Remote {
    connection: Connection,
    sessions: Semaphore,
    pub sftp: RawSftpSession,
    /// What carries `sftp`. It ends if sshd closes that channel and keeps the connection, as
    /// `ChannelTimeout` does.
    sftp_channel: JoinHandle<()>,
    pub home: PathBuf,
    /// Shared by every host that is this server.
    pub put_turn: Rc<Mutex<()>>,
}

impl Remote {
    pub async fn open(connection: Connection, put_turn: Rc<Mutex<()>>) -> Result<Remote, String> {
        let echoed = echo(&connection, QUOTING_PROBE).await;
        let echoed = echoed.map_err(|error| format!("the server refused a session: {error}"))?;
        if echoed != QUOTING_PROBE.as_bytes() {
            let advice = "a plain host needs a POSIX login shell that prints nothing of its own, \
                          and no forced command";
            return Err(advice.into());
        }

        let needs_sftp = |error| format!("a plain host needs SFTP, to check paths: {error}");
        let (sftp, sftp_channel) = open_sftp(&connection).await.map_err(needs_sftp)?;
        let home = home_of(&sftp).await.map_err(needs_sftp)?;

        let sessions = Semaphore::new(SESSIONS);
        Ok(Remote {
            connection,
            sessions,
            sftp,
            sftp_channel,
            home,
            put_turn,
        })
    }

    pub async fn closed(&self) {
        while !self.connection.is_closed() {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    pub fn is_closed(&self) -> bool {
        self.connection.is_closed() || self.sftp_channel.is_finished()
    }

    /// Keeps the SFTP channel in use for the line's later commands, for as long as this is awaited.
    pub async fn keep_sftp_open<T>(&self) -> T {
        loop {
            tokio::time::sleep(MAX_QUIET).await;
            let _ = self.sftp.realpath(".").await;
        }
    }

    /// Waits its turn. A server with a lower MaxSessions refuses, and is asked again.
    pub async fn session(&self) -> Result<(Channel<Msg>, SemaphorePermit<'_>), Ending> {
        let turn = self.sessions.acquire().await.map_err(Ending::not_started)?;
        loop {
            match self.connection.channel_open_session().await {
                Err(russh::Error::ChannelOpenFailure(_)) => {
                    tokio::time::sleep(Duration::from_millis(50)).await
                }
                channel => return Ok((channel.map_err(Ending::not_started)?, turn)),
            }
        }
    }

    pub async fn bounds<'r>(&self, role: &'r Role) -> Result<Bounds<'r>, Refusal> {
        // The first pass only learns which paths are wanted, so that all are asked about at once.
        let mut wanted = Vec::new();
        Bounds::resolve(role, |path| {
            wanted.push(path);
            PathBuf::new()
        });

        let locate = async |path: &str| self.locate(&in_home(&self.home, path)).await;
        let found = join_all(wanted.iter().map(|path| locate(path))).await;
        let found: HashMap<_, _> = wanted.iter().zip(found).collect();
        let bounds = Bounds::resolve(role, |path| found[&path].clone());

        // A write root that covers the account's start-up files or keys would be worth a shell.
        for path in Role::controlling_paths() {
            if let Err(reason) = check_clear_of(&bounds.write, &in_home(&self.home, path)) {
                return Err(Refusal::new(&role.name, reason));
            }
        }
        Ok(bounds)
    }

    /// Nothing stops the server from changing it afterwards.
    pub async fn find_one(&self, path: &Path) -> Found {
        let link = async {
            match (path.parent(), path.file_name()) {
                (Some(folder), Some(name)) => Some(self.locate(folder).await.join(name)),
                _ => None,
            }
        };
        let stat = self.sftp.stat(path.to_string_lossy().into_owned());
        let (real, link, found) = tokio::join!(self.locate(path), link, stat);

        let kind = match found {
            Ok(found) => kind_of(&found.attrs),
            Err(error) if has_status(&error, StatusCode::PermissionDenied) => Kind::Unseen,
            Err(_) => Kind::Absent,
        };
        Found {
            link: link.unwrap_or_else(|| real.clone()),
            real,
            kind,
        }
    }

    /// Empty if the account cannot follow it, since a `sudo` command could, to a place that we have
    /// not seen.
    pub async fn locate(&self, path: &Path) -> PathBuf {
        let mut path = path.to_path_buf();
        // `mkdir` can make the missing part, after which `..` would lead back among links that we
        // have not seen.
        for _ in 0..2 {
            let Some((mut real, rest)) = self.known_part(&path).await else {
                break;
            };
            let climbs = rest.components().any(|part| part == Component::ParentDir);
            extend_lexically(&mut real, rest);
            if !climbs {
                return real;
            }
            path = real;
        }
        PathBuf::new()
    }

    /// Where the longest start of `path` that exists leads, and the rest.
    async fn known_part<'p>(&self, path: &'p Path) -> Option<(PathBuf, &'p Path)> {
        for known in path.ancestors() {
            match self.sftp.realpath(known.to_string_lossy()).await {
                Ok(mut found) => {
                    return Some((
                        found.files.pop()?.filename.into(),
                        path.strip_prefix(known).ok()?,
                    ));
                }
                // A link whose target's folder is missing leads to a place that cannot be judged.
                Err(error)
                    if is_missing(&error)
                        && self.sftp.lstat(known.to_string_lossy()).await.is_err() => {}
                Err(_) => break,
            }
        }
        None
    }

    /// The outer error is that there are too many, and the inner one is the server's.
    pub async fn entries(&self, folder: &Path) -> Result<Result<Vec<File>, Error>, Ending> {
        let handle = match self.sftp.opendir(folder.to_string_lossy()).await {
            Ok(opened) => opened.handle,
            Err(error) => return Ok(Err(error)),
        };

        let mut found = Vec::new();
        let end = loop {
            let mut more = match self.sftp.readdir(&handle).await {
                Ok(more) if found.len() <= MAX_ENTRIES => more.files,
                end => break end,
            };
            more.retain(|file| file.filename != "." && file.filename != "..");
            found.append(&mut more);
        };
        let _ = self.sftp.close(handle).await;

        match end {
            Ok(_) => Err(Entry::too_many(&folder.to_string_lossy())),
            Err(error) if has_status(&error, StatusCode::Eof) => Ok(Ok(found)),
            Err(error) => Ok(Err(error)),
        }
    }
}

type OpenError = Box<dyn std::error::Error>;

/// What the account's shell prints when it is told to print `text`.
async fn echo(connection: &Connection, text: &str) -> Result<Vec<u8>, russh::Error> {
    let mut channel = connection.channel_open_session().await?;
    channel
        .exec(false, format!("printf %s {}", quote(text)))
        .await?;

    let mut said = Vec::new();
    while let Some(message) = channel.wait().await
        && said.len() < 1 << 20
    {
        if let ChannelMsg::Data { data } = message {
            said.extend_from_slice(&data);
        }
    }
    Ok(said)
}

/// The session, and the task that carries it.
async fn open_sftp(connection: &Connection) -> Result<(RawSftpSession, JoinHandle<()>), OpenError> {
    let channel = open_session(connection).await?;
    channel.request_subsystem(false, "sftp").await?;

    let (ours, theirs) = tokio::io::duplex(SFTP_BUFFER);
    let carrier = spawn_local(async move {
        let (from_server, to_server) = tokio::io::split(channel.into_stream());
        let (from_us, to_us) = tokio::io::split(theirs);
        let requests = names::carry(from_us, to_server, names::in_request);
        let replies = names::carry(from_server, to_us, names::in_reply);
        let _ = tokio::try_join!(requests, replies);
    });

    let sftp = RawSftpSession::new(ours);
    sftp.init().await?;
    // From here on each call's own deadline counts.
    sftp.set_timeout(30 * 86_400);
    Ok((sftp, carrier))
}

async fn home_of(sftp: &RawSftpSession) -> Result<PathBuf, OpenError> {
    let found = sftp.realpath(".").await?.files.pop();
    Ok(found.ok_or("it gave no home folder")?.filename.into())
}

impl Server for &Remote {
    const MOST_FOLDERS_SEARCHED: usize = 1500;
    const HAS_VIEWS: bool = false;

    fn home(&self) -> &Path {
        &self.home
    }

    async fn find(&self, paths: &[PathBuf]) -> Vec<Found> {
        join_all(paths.iter().map(|path| self.find_one(path))).await
    }

    async fn exist(&self, paths: &[PathBuf]) -> Vec<bool> {
        let exists = async |path: &PathBuf| {
            self.sftp
                .lstat(path.to_string_lossy().into_owned())
                .await
                .is_ok()
        };
        join_all(paths.iter().map(exists)).await
    }

    async fn list(&self, folders: &[PathBuf]) -> Vec<Listing> {
        let name_and_kind = |file: &File| ((&file.filename).into(), kind_of(&file.attrs));
        let list = async |folder: &PathBuf| match self.entries(folder).await {
            Ok(Ok(files)) => Listing::Names(files.iter().map(name_and_kind).collect()),
            Ok(Err(error)) if is_missing(&error) => Listing::Absent,
            Ok(Err(_)) => Listing::Closed,
            Err(_) => Listing::TooLong,
        };
        join_all(folders.iter().map(list)).await
    }
}

pub fn kind_of(found: &FileAttributes) -> Kind {
    Kind::of_mode(found.permissions.unwrap_or(0))
}

pub fn has_status(error: &Error, code: StatusCode) -> bool {
    matches!(error, Error::Status(status) if status.status_code == code)
}

pub fn is_missing(error: &Error) -> bool {
    has_status(error, StatusCode::NoSuchFile)
}
