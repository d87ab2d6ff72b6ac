//! A command's sockets. The gate makes each one and connects it, so that it reaches only what was checked.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, thread};

use libc::{
    AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, EACCES, EPERM, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM,
};

use super::withheld::{Remedy, Weight};
use super::{Watch, failure};
use crate::core::policy::Class;
use crate::gate::paths::{locate, resolve_root};
use crate::os::{self, Notification, Reply, SocketAddress};

/// Where the C library asks for user and group names. Some of these tell root more than names.
const NAME_SERVICES: [&str; 4] = [
    "/run/nscd",
    "/run/nslcd",
    "/run/systemd/userdb",
    "/var/lib/sss/pipes/nss",
];
/// Those that tell root no more than anyone: systemd's dynamic users, and the users of containers.
const NAME_SERVICES_FOR_ROOT: [&str; 2] = [
    "/run/systemd/userdb/io.systemd.DynamicUser",
    "/run/systemd/userdb/io.systemd.Machine",
];

/// The part of `socket`'s second argument that is not flags.
const KIND_MASK: i32 = 0xf;
const MAX_SOCKET_PAIRS: u32 = 32;
const MAX_HELD: usize = 64;

/// The gate's copies of the sockets that a command may yet connect, oldest first. It keeps them from the start because
/// a container's own filter forbids taking a descriptor from another process.
#[derive(Clone, Default)]
pub(super) struct HeldSockets(Arc<Mutex<VecDeque<Arc<Held>>>>);

struct Held {
    inode: u64,
    socket: OwnedFd,
    /// A stream connects once, and its peer must then see it close with the command's copy.
    connects_once: bool,
}

/// An address that may be connected to.
struct Destination {
    address: Vec<u8>,
    /// For a Unix socket, the file that was checked. `address` leads through this descriptor.
    _pinned: Option<File>,
}

impl Watch<'_> {
    pub(super) fn socket(&mut self, domain: i32, kind: i32, protocol: i32) -> io::Result<Reply> {
        let needs = &self.command.run.needs;
        let close_on_exec = kind & libc::SOCK_CLOEXEC != 0;
        let ordinary = [
            0,
            libc::IPPROTO_TCP,
            libc::IPPROTO_UDP,
            libc::IPPROTO_ICMP,
            libc::IPPROTO_ICMPV6,
        ]
        .contains(&protocol);
        let asks_state = [libc::NETLINK_ROUTE, libc::NETLINK_SOCK_DIAG].contains(&protocol);

        match (domain, kind & KIND_MASK) {
            // It reaches nothing until `connect`, which comes here too.
            (AF_UNIX, SOCK_STREAM | SOCK_SEQPACKET) => {}
            // The C library wants one only to ask for an interface's name, which a stream socket answers as well.
            (AF_UNIX, SOCK_DGRAM) => {
                return Ok(Reply::Give {
                    file: UnixStream::pair()?.0.into(),
                    close_on_exec,
                });
            }
            (AF_INET | AF_INET6, SOCK_STREAM | SOCK_DGRAM) if needs.network && ordinary => {}
            (AF_NETLINK, _) if (needs.netlink || needs.network) && asks_state => {}
            (AF_NETLINK, _) if asks_state => {
                return Ok(self.deny(
                    "asking the kernel for network state",
                    Remedy::need("netlink"),
                    EACCES,
                ));
            }
            (AF_INET | AF_INET6, _) if !needs.network => {
                return Ok(self.deny_socket("the network", Remedy::need("network")));
            }
            _ => {
                let what = format!("a socket of family {domain}");
                return Ok(self.probe(&what, Remedy::UNCONFINED, libc::EAFNOSUPPORT));
            }
        }

        let socket = os::socket_raw(domain, kind, protocol)?;
        self.sockets.hold(Held {
            inode: nix::sys::stat::fstat(&socket)?.st_ino,
            socket: socket.try_clone()?,
            connects_once: [SOCK_STREAM, SOCK_SEQPACKET].contains(&(kind & KIND_MASK)),
        });
        Ok(Reply::Give {
            file: socket,
            close_on_exec,
        })
    }

    pub(super) fn socket_pair(&mut self, kind: i32) -> Reply {
        // A datagram socket, even one of a pair, can send to any address.
        if ![SOCK_STREAM, SOCK_SEQPACKET].contains(&(kind & KIND_MASK)) {
            return self.probe("a datagram socket pair", Remedy::UNCONFINED, EPERM);
        }

        // What waits in a socket is memory that no limit counts.
        self.socket_pairs = self.socket_pairs.saturating_add(1);
        if self.socket_pairs <= MAX_SOCKET_PAIRS || self.command.run.template.class > Class::Read {
            return Reply::Continue;
        }
        let what = format!("more than {MAX_SOCKET_PAIRS} socket pairs");
        self.deny(&what, Remedy::Setting("class = \"write\""), libc::EMFILE)
    }

    pub(super) fn bind(&mut self, asked: &Notification, address: SocketAddress) -> Reply {
        let needs = &self.command.run.needs;

        // From release 254, systemd's clients name their own end before they connect, only for the daemon's logs. The
        // name is not taken, so it does not matter if the command changes its memory now.
        if !needs.sockets.is_empty()
            && let Ok(address) = read_address(asked, address)
            && unix_name(&address).is_some_and(|name| name.as_os_str().is_empty())
        {
            return Reply::Done;
        }

        if needs.network || needs.netlink {
            return Reply::Continue;
        }
        self.deny_socket("listening on a socket", Remedy::need("network"))
    }

    pub(super) fn listen(&mut self, asked: &Notification, fd: i32) -> io::Result<Reply> {
        let needs = &self.command.run.needs;
        if !needs.network
            && !needs.sockets.is_empty()
            && self.weight_of_a_try() == Weight::IfItFails
        {
            // Docker's client offers its plugins a socket, and does without. The network would not help it.
            return Ok(Reply::Fail(EACCES));
        }
        if !needs.network {
            return Ok(self.deny_socket("listening on a socket", Remedy::need("network")));
        }
        self.sockets.release(asked.inode_of(fd)?);
        Ok(Reply::Continue)
    }

    /// Before ABI 9, Landlock cannot tell one Unix socket from another. So the gate connects, to the file it checked.
    pub(super) fn connect(
        &mut self,
        asked: &Notification,
        fd: i32,
        to: SocketAddress,
    ) -> io::Result<Option<Reply>> {
        let address = read_address(asked, to).inspect_err(|error| {
            if error.kind() == io::ErrorKind::PermissionDenied {
                let what = "a connection, since the gate may not read the command's memory";
                self.deny(
                    what,
                    Remedy::Setting("kernel.yama.ptrace_scope = 1"),
                    EACCES,
                );
            }
        })?;
        let destination = match self.check_destination(asked, address)? {
            Ok(destination) => destination,
            Err(refusal) => return Ok(Some(refusal)),
        };
        // Any other socket of the command's is one of a pair, or was connected before.
        let Some(held) = self.sockets.find(asked.inode_of(fd)?) else {
            return Ok(Some(Reply::Fail(libc::EISCONN)));
        };

        let listener = self.listener.clone();
        let sockets = self.sockets.clone();
        let asked = *asked;
        // Connecting can take long, and the deadline must be kept meanwhile. The thread inherits the account's rights.
        thread::Builder::new().spawn(move || {
            if listener.is_waiting(&asked) {
                let connected = sockets.connect(held, destination);
                listener.reply(
                    &asked,
                    connected.map_or_else(|error| failure(&error), |()| Reply::Done),
                );
            }
        })?;
        Ok(None)
    }

    /// The inner error is the answer to a command that may not go there.
    fn check_destination(
        &mut self,
        asked: &Notification,
        address: Vec<u8>,
    ) -> io::Result<Result<Destination, Reply>> {
        // A socket of another family exists only where the template has the network.
        let Some(name) = unix_name(&address) else {
            return Ok(Ok(Destination {
                address,
                _pinned: None,
            }));
        };
        if name.as_os_str().is_empty() {
            return Ok(Err(
                self.deny_socket("an abstract socket", Remedy::UNCONFINED)
            ));
        }

        let path = Path::new(&format!("/proc/{}/cwd", asked.thread)).join(name);
        let path = if name.is_absolute() {
            path
        } else {
            locate(None, &path).1
        };
        let file = os::open_path(None, &path, os::Links::Follow)?;
        let real = os::real_path(&file)?;

        let is_among = |services: &[&str]| services.iter().any(|service| real.starts_with(service));
        let mut named = self
            .command
            .run
            .needs
            .sockets
            .iter()
            .map(|socket| resolve_root(self.login, socket));
        let is_named = named.any(|socket| socket.is_absolute() && real.starts_with(socket));
        if !is_named && !is_among(&NAME_SERVICES) {
            return Ok(Err(self.deny_path(
                "connecting to",
                "socket",
                &real,
                Weight::Always,
            )));
        }
        if !is_named && self.command.account.uid == 0 && !is_among(&NAME_SERVICES_FOR_ROOT) {
            return Ok(Err(Reply::Fail(EACCES)));
        }

        let mut address = (AF_UNIX as u16).to_ne_bytes().to_vec();
        address.extend(format!("/proc/self/fd/{}", file.as_raw_fd()).into_bytes());
        Ok(Ok(Destination {
            address,
            _pinned: Some(file),
        }))
    }

    fn deny_socket(&mut self, what: &str, remedy: Remedy) -> Reply {
        self.note(what.into(), remedy, self.weight_of_a_try(), EACCES)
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

    fn connect(&self, held: Arc<Held>, to: Destination) -> io::Result<()> {
        let connected = os::connect_raw(&held.socket, &to.address);

        let may_try_again = connected
            .as_ref()
            .is_err_and(|error| error.raw_os_error() != Some(libc::EINPROGRESS));
        if held.connects_once && !may_try_again {
            self.release(held.inode);
        }
        connected
    }

    fn release(&self, inode: u64) {
        self.all().retain(|held| held.inode != inode);
    }

    fn all(&self) -> MutexGuard<'_, VecDeque<Arc<Held>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn read_address(
    asked: &Notification,
    SocketAddress { address, length }: SocketAddress,
) -> io::Result<Vec<u8>> {
    let mut buffer = [0; size_of::<libc::sockaddr_storage>()];
    let length = buffer.len().min(length as usize);
    Ok(asked.read(address, &mut buffer[..length])?.to_vec())
}

/// The path in a Unix socket's address, which is empty for an abstract one. None for another family.
fn unix_name(address: &[u8]) -> Option<&Path> {
    let name = address.strip_prefix(&(AF_UNIX as u16).to_ne_bytes())?;
    let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
    Some(Path::new(OsStr::from_bytes(name)))
}
