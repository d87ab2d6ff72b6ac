//! A command's sockets. The gate makes each one and connects it, so that it reaches only what was
//! checked.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, thread};

use nix::sys::stat::fstat;

use super::answer::{Answer, failure};
use super::denial::Denial;
use super::ruling::{Fate, is_stream};
use crate::gate::confine::command::Confined;
use crate::gate::paths::{locate, resolve_root};
use crate::os::{self, Links, Listener, Notification, Reply, SocketAddress};

/// Where the C library asks for user and group names. Some of these tell root more than names.
const NAME_SERVICES: &[&str] = &[
    "/run/nscd",
    "/run/nslcd",
    "/run/systemd/userdb",
    "/var/lib/sss/pipes/nss",
];
/// Those that tell root no more than anyone: systemd's dynamic users, and the users of containers.
const NAME_SERVICES_FOR_ROOT: &[&str] = &[
    "/run/systemd/userdb/io.systemd.DynamicUser",
    "/run/systemd/userdb/io.systemd.Machine",
];

pub const MAX_SOCKET_PAIRS: u32 = 32;
const MAX_HELD: usize = 64;
const UNIX_FAMILY: [u8; 2] = (libc::AF_UNIX as u16).to_ne_bytes();

#[derive(Default)]
pub struct Sockets {
    held: HeldSockets,
    pairs: u32,
}

/// The gate's copies of the sockets that a command may yet connect, oldest first. It keeps them
/// from the start because a container's own filter forbids taking a descriptor from another
/// process.
#[derive(Clone, Default)]
struct HeldSockets(Arc<Mutex<VecDeque<Arc<Held>>>>);

struct Held {
    inode: u64,
    socket: OwnedFd,
    /// A stream connects once, and its peer must then see it close with the command's copy.
    connects_once: bool,
}

enum Address<'a> {
    OfAnotherFamily,
    Abstract,
    Named(&'a Path),
}

/// An address that may be connected to.
struct Destination {
    address: Vec<u8>,
    /// For a Unix socket, the file that was checked. `address` leads through this descriptor.
    _pinned: Option<File>,
}

impl Sockets {
    pub fn make(&self, domain: i32, kind: i32, protocol: i32) -> io::Result<Answer> {
        let socket = os::socket_raw(domain, kind, protocol)?;
        self.held.hold(Held {
            inode: fstat(&socket)?.st_ino,
            socket: socket.try_clone()?,
            connects_once: is_stream(kind),
        });
        Ok(Answer::give(socket, kind))
    }

    pub fn count_pair(&mut self) -> Answer {
        if self.pairs >= MAX_SOCKET_PAIRS {
            return Answer::Refuse(Denial::TooManySocketPairs);
        }
        self.pairs += 1;
        Answer::CONTINUE
    }

    pub fn listen(&self, asked: &Notification, fd: i32) -> io::Result<Answer> {
        self.held.release(asked.inode_of(fd)?);
        Ok(Answer::CONTINUE)
    }

    /// Before ABI 9, Landlock cannot tell one Unix socket from another. So the gate connects, to
    /// the file that it checked.
    pub fn connect(
        &self,
        command: &Confined,
        listener: &Arc<Listener>,
        asked: &Notification,
        fd: i32,
        to: SocketAddress,
    ) -> io::Result<Answer> {
        let address = match read_address(asked, to) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Ok(Answer::Noted(failure(&error), Denial::UnreadableAddress));
            }
            address => address?,
        };
        let destination = match check_destination(command, asked, address)? {
            Ok(destination) => destination,
            Err(refusal) => return Ok(refusal),
        };

        // Any other socket of the command's is one of a pair, or was connected before.
        let Some(socket) = self.held.find(asked.inode_of(fd)?) else {
            return Ok(Answer::fail(libc::EISCONN));
        };

        // Connecting can take long, and the deadline must be kept meanwhile. The thread inherits
        // the account's rights.
        let listener = listener.clone();
        let held = self.held.clone();
        let asked = *asked;
        thread::Builder::new().spawn(move || {
            if listener.is_waiting(&asked) {
                listener.reply(&asked, held.connect(socket, destination));
            }
        })?;
        Ok(Answer::Later)
    }
}

/// One end of a pair whose other end is closed.
pub fn give_dead(kind: i32) -> io::Result<Answer> {
    let (socket, _) = UnixStream::pair()?;
    Ok(Answer::give(socket, kind))
}

/// The name is not taken, so it does not matter if the command changes its memory now.
pub fn feign_abstract_bind(
    asked: &Notification,
    address: SocketAddress,
    otherwise: Fate,
) -> Answer {
    if let Ok(address) = read_address(asked, address)
        && matches!(Address::of(&address), Address::Abstract)
    {
        return Answer::DONE;
    }

    match otherwise {
        Fate::Continues => Answer::CONTINUE,
        Fate::Fails => Answer::Refuse(Denial::Listening),
    }
}

/// The inner error is the answer to a command that may not go there.
fn check_destination(
    command: &Confined,
    asked: &Notification,
    address: Vec<u8>,
) -> io::Result<Result<Destination, Answer>> {
    let name = match Address::of(&address) {
        // A socket of another family exists only where the template has the network.
        Address::OfAnotherFamily => {
            return Ok(Ok(Destination {
                address,
                _pinned: None,
            }));
        }
        // It has no file, so no need can name it.
        Address::Abstract => return Ok(Err(Answer::Refuse(Denial::AbstractSocket))),
        Address::Named(name) => name,
    };

    let file = open_socket_file(asked, name)?;
    let real = os::real_path(&file)?;
    if !is_a_need(command, &real) {
        if !is_among(&real, NAME_SERVICES) {
            return Ok(Err(Answer::Refuse(Denial::Connecting(real))));
        }
        if command.account.uid == 0 && !is_among(&real, NAME_SERVICES_FOR_ROOT) {
            return Ok(Err(Answer::fail(libc::EACCES)));
        }
    }

    let address = [&UNIX_FAMILY, os::fd_path(&file).as_os_str().as_bytes()].concat();
    Ok(Ok(Destination {
        address,
        _pinned: Some(file),
    }))
}

fn open_socket_file(asked: &Notification, name: &Path) -> io::Result<File> {
    if name.is_absolute() {
        return os::open_path(None, name, Links::Follow);
    }

    let path = Path::new(&format!("/proc/{}/cwd", asked.thread)).join(name);
    match locate(None, &path).real {
        Some(real) => os::open_path(None, &real, Links::Follow),
        None => Err(io::Error::from_raw_os_error(libc::ENOENT)),
    }
}

fn is_a_need(command: &Confined, real: &Path) -> bool {
    let needs = command.run.needs.sockets.iter();
    let mut resolved = needs.filter_map(|need| resolve_root(command.scope.home, need));
    resolved.any(|socket| socket.is_absolute() && real.starts_with(socket))
}

fn is_among(real: &Path, services: &[&str]) -> bool {
    services.iter().any(|service| real.starts_with(service))
}

fn read_address(asked: &Notification, at: SocketAddress) -> io::Result<Vec<u8>> {
    let mut buffer = [0; size_of::<libc::sockaddr_storage>()];
    let length = buffer.len().min(at.length as usize);
    Ok(asked.read(at.address, &mut buffer[..length])?.to_vec())
}

impl Address<'_> {
    fn of(address: &[u8]) -> Address<'_> {
        let Some(rest) = address.strip_prefix(&UNIX_FAMILY) else {
            return Address::OfAnotherFamily;
        };

        match rest.split(|&byte| byte == 0).next() {
            None | Some([]) => Address::Abstract,
            Some(name) => Address::Named(Path::new(OsStr::from_bytes(name))),
        }
    }
}

impl HeldSockets {
    fn hold(&self, held: Held) {
        let mut all = self.all();
        if all.len() == MAX_HELD {
            all.pop_front();
        }
        all.push_back(held.into());
    }

    fn find(&self, inode: u64) -> Option<Arc<Held>> {
        self.all().iter().find(|held| held.inode == inode).cloned()
    }

    fn connect(&self, held: Arc<Held>, to: Destination) -> Reply {
        let connected = os::connect_raw(&held.socket, &to.address);

        let may_try_again = connected
            .as_ref()
            .is_err_and(|error| error.raw_os_error() != Some(libc::EINPROGRESS));
        if held.connects_once && !may_try_again {
            self.release(held.inode);
        }

        match connected {
            Ok(()) => Reply::Done,
            Err(error) => failure(&error),
        }
    }

    fn release(&self, inode: u64) {
        self.all().retain(|held| held.inode != inode);
    }

    fn all(&self) -> MutexGuard<'_, VecDeque<Arc<Held>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
