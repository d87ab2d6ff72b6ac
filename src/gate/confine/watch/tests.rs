//! The seccomp table: each row is a call, the terms of its command, and the ruling.

use libc::*;

use super::denial::Denial;
use super::ruling::Fate::{Continues, Fails};
use super::ruling::{Fate, Ruling, Terms, rule};
use crate::core::policy::Class::{self, Read, Write};
use crate::core::policy::Needs;
use crate::gate::landlock::Landlock;
use crate::os::Links::{self, Follow, Keep};
use crate::os::{At, Change, Moving, SocketAddress, Syscall};

const AT: At = At { fd: 3, path: 8 };
const TO: At = At { fd: 4, path: 16 };
const ADDRESS: SocketAddress = SocketAddress {
    address: 8,
    length: 16,
};

/// The call, the class, the one need if any, the Landlock ABI, and the ruling.
type Row = (Syscall, Class, Option<&'static str>, u8, Ruling);

fn check(rows: &[Row]) {
    for (call, class, need, abi, expected) in rows {
        let needs = match need {
            Some(need) => Needs::only(need).unwrap(),
            None => Needs::default(),
        };
        let terms = Terms {
            class: *class,
            needs: &needs,
            landlock: Landlock::from_number(*abi),
        };

        assert_eq!(
            format!("{:?}", rule(*call, terms)),
            format!("{expected:?}"),
            "{call:?} by a {class} with {need:?} at ABI {abi}"
        );
    }
}

fn write(at: At, links: Links, fate: Fate) -> Ruling {
    Ruling::Write { at, links, fate }
}

#[test]
fn a_write_continues_only_where_landlock_will_judge_it_or_its_command_is_a_writer() {
    let open = |flags| Syscall::Open { at: AT, flags };
    let null_or = |flags, fate| Ruling::GiveNullOrWrite {
        at: AT,
        flags,
        fate,
    };
    let rename = |flags| Syscall::Move {
        from: AT,
        to: TO,
        how: Moving::Rename(flags),
    };
    let moved = Ruling::MoveForCommand {
        from: AT,
        to: TO,
        how: Moving::Rename(0),
    };

    #[rustfmt::skip]
    let rows = [
        (open(O_RDONLY),           Read,  None, 6, Ruling::Read { at: AT, flags: O_RDONLY }),
        (open(O_PATH),             Read,  None, 6, Ruling::Continue),
        (open(O_WRONLY | O_TRUNC), Read,  None, 1, write(AT, Follow, Continues)),
        (open(O_RDONLY | O_CREAT), Read,  None, 6, write(AT, Follow, Continues)),
        (open(O_RDONLY | O_TRUNC), Write, None, 6, write(AT, Follow, Fails)),
        (open(O_RDWR),             Read,  None, 0, null_or(O_RDWR, Fails)),
        (open(O_RDWR),             Write, None, 0, null_or(O_RDWR, Continues)),
        (Syscall::Entry(AT),       Read,  None, 1, write(AT, Keep, Continues)),
        (Syscall::Entry(AT),       Read,  None, 0, write(AT, Keep, Fails)),
        (Syscall::Truncate(AT),    Write, None, 2, write(AT, Follow, Fails)),
        (Syscall::Truncate(AT),    Read,  None, 3, write(AT, Follow, Continues)),
        (Syscall::Truncate(AT),    Read,  None, 0, write(AT, Follow, Fails)),
        (Syscall::Truncate(AT),    Write, None, 0, write(AT, Follow, Continues)),
        (rename(0),                Write, None, 1, moved),
        (rename(RENAME_WHITEOUT),  Write, None, 1, write(TO, Keep, Continues)),
        (rename(0),                Write, None, 2, write(TO, Keep, Continues)),
        (rename(0),                Read,  None, 0, write(TO, Keep, Fails)),
    ];
    check(&rows);
}

#[test]
fn metadata_is_changed_by_the_gate_unless_it_is_a_need() {
    let change = Change::Mode(0o600);
    let by_descriptor = At { fd: 3, path: 0 };
    let chmod = |at, follow_link| Syscall::Metadata {
        at,
        follow_link,
        change,
    };
    let by_gate = |at, links| Ruling::ChangeForCommand { at, links, change };
    let metadata = Some("metadata");

    #[rustfmt::skip]
    let rows = [
        (chmod(AT, true),             Write, None,     6, by_gate(AT, Follow)),
        (chmod(AT, false),            Write, None,     6, by_gate(AT, Keep)),
        (chmod(by_descriptor, false), Write, None,     6, by_gate(by_descriptor, Follow)),
        (chmod(AT, true),             Write, metadata, 6, Ruling::Continue),
        (Syscall::Attributes,         Write, None,     6, Ruling::Refuse(Denial::Attributes)),
        (Syscall::Attributes,         Write, metadata, 6, Ruling::Continue),
    ];
    check(&rows);
}

#[test]
fn a_socket_is_made_only_for_what_the_needs_name() {
    let socket = |domain, kind, protocol| Syscall::Socket {
        domain,
        kind,
        protocol,
    };
    let made = |domain, kind, protocol| Ruling::MakeSocket {
        domain,
        kind,
        protocol,
    };
    let dead = |kind| Ruling::GiveDeadSocket { kind };
    let family = |domain| Ruling::Refuse(Denial::SocketFamily(domain));
    let stream = SOCK_STREAM | SOCK_CLOEXEC;
    let route = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
    let network = Some("network");
    let netlink = Some("netlink");

    #[rustfmt::skip]
    let rows = [
        (socket(AF_UNIX, stream, 0),            Read,  None,    6, made(AF_UNIX, stream, 0)),
        (socket(AF_UNIX, SOCK_DGRAM, 0),        Read,  network, 6, dead(SOCK_DGRAM)),
        (socket(AF_INET, stream, 0),            Write, None,    6, Ruling::Refuse(Denial::Network)),
        (socket(AF_INET6, stream, 0),           Read,  network, 6, made(AF_INET6, stream, 0)),
        (socket(AF_INET, SOCK_RAW, 0),          Read,  network, 6, family(AF_INET)),
        (socket(AF_INET, stream, IPPROTO_SCTP), Read,  network, 6, family(AF_INET)),
        (socket(AF_PACKET, SOCK_RAW, 0),        Write, network, 6, family(AF_PACKET)),
        (socket(AF_NETLINK, 3, NETLINK_AUDIT),  Read,  netlink, 6, family(AF_NETLINK)),
        (route, Read, None,    6, Ruling::Refuse(Denial::NetworkState)),
        (route, Read, netlink, 6, made(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE)),
    ];
    check(&rows);
}

#[test]
fn a_socket_reaches_only_what_the_gate_has_checked() {
    let pair = |kind| Syscall::SocketPair { kind };
    let connect = Syscall::Connect { fd: 3, to: ADDRESS };
    let bind = Syscall::Bind(ADDRESS);
    let listen = Syscall::Listen { fd: 3 };
    let feigned = Ruling::FeignAbstractBind {
        address: ADDRESS,
        otherwise: Fails,
    };
    let network = Some("network");
    let daemon = Some("socket:/run/daemon.sock");

    #[rustfmt::skip]
    let rows = [
        (pair(SOCK_STREAM), Read,  None,    6, Ruling::CountSocketPair),
        (pair(SOCK_STREAM), Write, None,    6, Ruling::Continue),
        (pair(SOCK_DGRAM),  Write, network, 6, Ruling::Refuse(Denial::DatagramPair)),
        (connect,           Write, network, 6, Ruling::ConnectForCommand { fd: 3, to: ADDRESS }),
        (bind,              Read,  None,    6, Ruling::Refuse(Denial::Listening)),
        (bind,              Read,  network, 6, Ruling::Continue),
        (bind,              Read,  daemon,  6, feigned),
        (listen,            Read,  None,    6, Ruling::Refuse(Denial::Listening)),
        (listen,            Read,  daemon,  6, Ruling::Refuse(Denial::OfferingSocket)),
        (listen,            Read,  network, 6, Ruling::Listen { fd: 3 }),
    ];
    check(&rows);
}

#[test]
fn a_command_keeps_to_its_own_processes() {
    let kill = |signal| Syscall::Signal { pid: 7, signal };
    let signals = Some("signals");
    let helper = Some("program:gzip");

    #[rustfmt::skip]
    let rows = [
        (Syscall::Harmless,  Read,  None,    0, Ruling::Continue),
        (Syscall::Exec(AT),  Read,  None,    6, Ruling::RefuseStart(AT)),
        (Syscall::Exec(AT),  Read,  helper,  6, Ruling::StartIfGranted(AT)),
        (Syscall::Exec(AT),  Write, None,    6, Ruling::StartIfGranted(AT)),
        (Syscall::Fork,      Read,  None,    6, Ruling::CountFork),
        (kill(0),            Read,  None,    6, Ruling::Continue),
        (kill(SIGTERM),      Write, None,    6, Ruling::SignalIfOwn { pid: 7 }),
        (kill(SIGTERM),      Write, signals, 6, Ruling::Continue),
        (Syscall::Steer,     Write, None,    6, Ruling::Refuse(Denial::Signalling)),
        (Syscall::Steer,     Write, signals, 6, Ruling::Continue),
        (Syscall::NewGroup,  Write, signals, 6, Ruling::Refuse(Denial::LeavingGroup)),
        (Syscall::Other(99), Write, None,    6, Ruling::Refuse(Denial::UnknownCall(99))),
    ];
    check(&rows);
}
