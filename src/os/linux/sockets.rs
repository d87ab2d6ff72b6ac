//! Sockets of any family, and who is at the other end of one.

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use nix::sys::socket::{getsockopt, sockopt};

use crate::os::portable::result::checked;

/// The user at the other end of a Unix socket, as the kernel saw it connect.
pub fn peer_uid(socket: &impl AsFd) -> io::Result<u32> {
    Ok(getsockopt(socket, sockopt::PeerCredentials)?.uid())
}

/// A new socket of any family, from the arguments that `socket` takes.
pub fn socket_raw(domain: i32, kind: i32, protocol: i32) -> io::Result<OwnedFd> {
    // SAFETY: the call takes only numbers.
    let fd = checked(unsafe { libc::socket(domain, kind | libc::SOCK_CLOEXEC, protocol) })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

/// Connects a socket to an address of any family, given as its raw bytes.
pub fn connect_raw(socket: &OwnedFd, address: &[u8]) -> io::Result<()> {
    let length = address.len() as u32;
    // SAFETY: the kernel copies `length` bytes, and needs no alignment.
    checked(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), length) })?;
    Ok(())
}
