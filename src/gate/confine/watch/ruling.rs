//! What is to become of a system call, decided from its registers alone.
//!
//! The command cannot change those while it waits, so nothing here can be raced.

use libc::{
    AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, O_ACCMODE, O_CREAT, O_PATH, O_RDWR, O_TRUNC, O_WRONLY,
    SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM,
};

use super::denial::Denial;
use crate::core::policy::{Class, Needs};
use crate::gate::landlock::Landlock;
use crate::os::{At, Change, Links, Moving, SocketAddress, Syscall};

/// The part of `socket`'s second argument that is not flags.
const KIND_MASK: i32 = 0xf;

const ORDINARY_PROTOCOLS: &[i32] = &[
    // The default for the kind of socket.
    0,
    libc::IPPROTO_TCP,
    libc::IPPROTO_UDP,
    libc::IPPROTO_ICMP,
    libc::IPPROTO_ICMPV6,
];

/// What `ip` and `ss` ask the kernel through.
#[rustfmt::skip]
const NETLINK_FOR_STATE: &[i32] = &[
    libc::NETLINK_ROUTE,
    libc::NETLINK_SOCK_DIAG,
];

/// What a command is held to.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub class: Class,
    pub needs: &'a Needs,
    /// As it applies to this command.
    pub landlock: Landlock,
}

#[derive(Debug)]
pub enum Ruling {
    /// It is harmless, or the template's needs grant it.
    Continue,
    Refuse(Denial),

    /// The gate gives or closes a guarded file, and Landlock judges any other.
    Read {
        at: At,
        flags: i32,
    },
    /// The copy of a marked folder's descriptor is marked too.
    KeepMark {
        fd: i32,
        close_on_exec: bool,
    },

    /// The path is looked at only for a notice.
    Write {
        at: At,
        links: Links,
        fate: Fate,
    },
    /// The same, but the gate opens `/dev/null` itself, which no Landlock rule is there to allow.
    GiveNullOrWrite {
        at: At,
        flags: i32,
        fate: Fate,
    },
    /// The gate does it, if both folders may be written.
    MoveForCommand {
        from: At,
        to: At,
        how: Moving,
    },
    /// The gate does it, if the file may be written.
    ChangeForCommand {
        at: At,
        links: Links,
        change: Change,
    },

    /// The gate makes it, and keeps a copy to connect.
    MakeSocket {
        domain: i32,
        kind: i32,
        protocol: i32,
    },
    /// The gate gives a socket that reaches nothing.
    GiveDeadSocket {
        kind: i32,
    },
    CountSocketPair,
    /// The gate does it, if the address is allowed.
    ConnectForCommand {
        fd: i32,
        to: SocketAddress,
    },
    /// An abstract name seems to be taken, and is not.
    FeignAbstractBind {
        address: SocketAddress,
        otherwise: Fate,
    },
    /// It continues, and the gate lets go of its copy.
    Listen {
        fd: i32,
    },

    StartIfGranted(At),
    /// The path is looked at only for the error and the notice.
    RefuseStart(At),
    CountFork,
    SignalIfOwn {
        pid: i32,
    },
}

/// What becomes of a call, whatever its memory says.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fate {
    Continues,
    Fails,
}

pub fn rule(call: Syscall, terms: Terms) -> Ruling {
    let needs = terms.needs;

    match call {
        Syscall::Harmless => Ruling::Continue,

        Syscall::Open { at, flags } => open(at, flags, terms),
        Syscall::Duplicate { fd, close_on_exec } => Ruling::KeepMark { fd, close_on_exec },
        Syscall::Entry(at) => Ruling::Write {
            at,
            links: Links::Keep,
            fate: fate_of_write(terms),
        },
        Syscall::Move { from, to, how } => move_name(from, to, how, terms),
        Syscall::Truncate(at) => truncate(at, terms),
        Syscall::Metadata { .. } | Syscall::Attributes if needs.metadata => Ruling::Continue,
        Syscall::Metadata {
            at,
            follow_link,
            change,
        } => {
            let links = links_of_change(at, follow_link);
            Ruling::ChangeForCommand { at, links, change }
        }
        Syscall::Attributes => Ruling::Refuse(Denial::Attributes),

        Syscall::Socket {
            domain,
            kind,
            protocol,
        } => socket(domain, kind, protocol, needs),
        Syscall::SocketPair { kind } => socket_pair(kind, terms.class),
        Syscall::Connect { fd, to } => Ruling::ConnectForCommand { fd, to },
        Syscall::Bind(address) => bind(address, needs),
        Syscall::Listen { fd } => listen(fd, needs),

        Syscall::Exec(at) if needs.starts_programs() || terms.class > Class::Read => {
            Ruling::StartIfGranted(at)
        }
        Syscall::Exec(at) => Ruling::RefuseStart(at),
        Syscall::Fork => Ruling::CountFork,
        // Signal 0 only asks whether a process is there.
        Syscall::Signal { signal: 0, .. } => Ruling::Continue,
        Syscall::Signal { .. } | Syscall::Steer if needs.signals => Ruling::Continue,
        Syscall::Signal { pid, .. } => Ruling::SignalIfOwn { pid },
        Syscall::Steer => Ruling::Refuse(Denial::Signalling),
        // Its group is how the gate finds and ends all that it started.
        Syscall::NewGroup => Ruling::Refuse(Denial::LeavingGroup),

        Syscall::Other(number) => Ruling::Refuse(Denial::UnknownCall(number)),
    }
}

pub fn only_reads(open_flags: i32) -> bool {
    open_flags & (O_ACCMODE | O_CREAT | O_TRUNC) == 0
}

/// A call with no path names a descriptor, whose entry in /proc is a link to be followed.
pub fn links_of_change(at: At, follow_link: bool) -> Links {
    if follow_link || at.path == 0 {
        Links::Follow
    } else {
        Links::Keep
    }
}

pub fn is_stream(kind: i32) -> bool {
    matches!(kind & KIND_MASK, SOCK_STREAM | SOCK_SEQPACKET)
}

fn open(at: At, flags: i32, terms: Terms) -> Ruling {
    if only_reads(flags) {
        // Such a descriptor gives no content.
        if flags & O_PATH != 0 {
            return Ruling::Continue;
        }
        return Ruling::Read { at, flags };
    }

    // Before ABI 3, Landlock lets a file that is opened only for reading be truncated.
    let is_for_writing = matches!(flags & O_ACCMODE, O_WRONLY | O_RDWR);
    let fate = if flags & O_TRUNC != 0 && !is_for_writing {
        Fate::Fails
    } else {
        fate_of_write(terms)
    };

    if !terms.landlock.is_present() {
        return Ruling::GiveNullOrWrite { at, flags, fate };
    }
    Ruling::Write {
        at,
        links: Links::Follow,
        fate,
    }
}

/// Landlock judges a write where there is Landlock. Where there is none, a read writes nothing.
fn fate_of_write(terms: Terms) -> Fate {
    if terms.landlock.is_present() || terms.class > Class::Read {
        Fate::Continues
    } else {
        Fate::Fails
    }
}

fn move_name(from: At, to: At, how: Moving, terms: Terms) -> Ruling {
    // The other flags follow a link, name a descriptor, or leave a device behind.
    let is_ordinary = matches!(
        how,
        Moving::Link(0) | Moving::Rename(0 | libc::RENAME_NOREPLACE | libc::RENAME_EXCHANGE)
    );

    if is_ordinary && terms.landlock.refuses_moves_between_folders() {
        return Ruling::MoveForCommand { from, to, how };
    }
    Ruling::Write {
        at: to,
        links: Links::Keep,
        fate: fate_of_write(terms),
    }
}

fn truncate(at: At, terms: Terms) -> Ruling {
    let fate = if terms.landlock.overlooks_truncation() {
        Fate::Fails
    } else {
        fate_of_write(terms)
    };
    Ruling::Write {
        at,
        links: Links::Follow,
        fate,
    }
}

fn socket(domain: i32, kind: i32, protocol: i32, needs: &Needs) -> Ruling {
    let make = Ruling::MakeSocket {
        domain,
        kind,
        protocol,
    };

    match (domain, kind & KIND_MASK) {
        // It reaches nothing until `connect`, which comes here too.
        (AF_UNIX, SOCK_STREAM | SOCK_SEQPACKET) => make,
        // It could send to any address. The C library wants one only to ask for an interface's
        // name, which a stream socket answers as well.
        (AF_UNIX, SOCK_DGRAM) => Ruling::GiveDeadSocket { kind },

        (AF_INET | AF_INET6, _) if !needs.network => Ruling::Refuse(Denial::Network),
        (AF_INET | AF_INET6, SOCK_STREAM | SOCK_DGRAM)
            if ORDINARY_PROTOCOLS.contains(&protocol) =>
        {
            make
        }

        (AF_NETLINK, _) if NETLINK_FOR_STATE.contains(&protocol) => {
            if needs.netlink || needs.network {
                make
            } else {
                Ruling::Refuse(Denial::NetworkState)
            }
        }
        _ => Ruling::Refuse(Denial::SocketFamily(domain)),
    }
}

fn socket_pair(kind: i32, class: Class) -> Ruling {
    // A datagram socket, even one of a pair, can send to any address.
    if !is_stream(kind) {
        return Ruling::Refuse(Denial::DatagramPair);
    }

    // What waits in a socket is memory that none of a read's limits counts.
    if class == Class::Read {
        Ruling::CountSocketPair
    } else {
        Ruling::Continue
    }
}

fn bind(address: SocketAddress, needs: &Needs) -> Ruling {
    let fate = if needs.network || needs.netlink {
        Fate::Continues
    } else {
        Fate::Fails
    };

    // From release 254, systemd's clients name their own end before they connect, only for the
    // daemon's logs.
    if !needs.sockets.is_empty() {
        return Ruling::FeignAbstractBind {
            address,
            otherwise: fate,
        };
    }
    match fate {
        Fate::Continues => Ruling::Continue,
        Fate::Fails => Ruling::Refuse(Denial::Listening),
    }
}

fn listen(fd: i32, needs: &Needs) -> Ruling {
    if needs.network {
        Ruling::Listen { fd }
    } else if needs.sockets.is_empty() {
        Ruling::Refuse(Denial::Listening)
    } else {
        Ruling::Refuse(Denial::OfferingSocket)
    }
}
