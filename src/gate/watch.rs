//! Answering the system calls that a command's seccomp filter passes on, and noting what was withheld.
//!
//! A call continues only if its registers prove it harmless, or if Landlock will judge it next. Where the decision
//! rests on the command's memory, which it could change after we look, the gate does the work itself on its own copy.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, EACCES, EPERM, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM};
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{AccessFlags, Pid, faccessat, getpgid};

use super::paths::{locate, locate_link, resolve_root};
use super::prepare::Prepared;
use super::script::Shell;
use crate::policy::{Class, Deny};
use crate::sys::{self, Access, Account, At, Change, Listener, Notification, Reply, Syscall};

/// Where the C library asks for user and group names. Some of these tell root more than names, so root gets none.
const NAME_SERVICES: [&str; 4] = ["/run/nscd", "/run/nslcd", "/run/systemd/userdb", "/var/lib/sss/pipes/nss"];
/// Programs try these in passing, and are none the worse without them.
const INCIDENTAL: [&str; 4] = ["/dev/tty", "/dev/log", "/run/systemd/journal", "/run/systemd/userdb"];

const MAX_SOCKET_PAIRS: u32 = 32;

pub struct Watch<'a> {
    listener: Arc<Listener>,
    command: Prepared<'a>,
    login: &'a Account,
    group: i32,
    /// 0 if it runs without Landlock.
    landlock_abi: u8,
    max_processes: u64,
    /// Set for a raw writer, whose stream names files that no argument does.
    deny: Option<Deny>,
    /// An upper bound on its live processes and threads.
    processes: u64,
    socket_pairs: u32,
    withheld: Vec<Withheld>,
}

#[derive(PartialEq)]
struct Withheld {
    what: String,
    /// The setting that would grant it.
    grant: String,
    /// False for what programs probe and do without, which is worth a notice only if the command fails.
    matters: bool,
}

impl<'a> Watch<'a> {
    pub fn new(listener: Listener, shell: &Shell<'a>, command: Prepared<'a>, group: i32, landlock_abi: u8) -> Self {
        let (login, max_processes) = (&shell.gate.account, shell.permit.role().limits.processes.into());
        Watch {
            listener: Arc::new(listener),
            deny: command.run.template.is_raw_writer().then(|| shell.roots().deny.clone()),
            command,
            login,
            group,
            landlock_abi,
            max_processes,
            processes: 1,
            socket_pairs: 0,
            withheld: Vec::new(),
        }
    }

    pub fn answer(&mut self) {
        let Some(asked) = self.listener.receive() else { return };
        if let Some(reply) = self.decide(&asked).unwrap_or_else(|error| Some(failure(&error))) {
            self.listener.reply(&asked, reply);
        }
    }

    /// None if a thread will reply.
    fn decide(&mut self, asked: &Notification) -> io::Result<Option<Reply>> {
        if let Some(reply) = self.check_names(asked)? {
            return Ok(Some(reply));
        }
        let needs = &self.command.run.needs;
        Ok(Some(match asked.call {
            Syscall::Harmless => Reply::Continue,
            Syscall::Open { at, flags } => self.open(asked, at, flags)?,
            Syscall::Entry(at) | Syscall::Move(_, at) => {
                self.write(asked.path(at).map(|path| locate_link(None, &path)), true)
            }
            Syscall::Truncate(at) => {
                self.write(asked.path(at).map(|path| locate(None, &path).1), !(1..3).contains(&self.landlock_abi))
            }
            Syscall::Exec(at) => self.exec(asked.path(at)?),
            Syscall::Fork => self.fork(),
            Syscall::Metadata { .. } | Syscall::Attributes if needs.metadata => Reply::Continue,
            Syscall::Metadata { at, follow_link, change } => self.change_metadata(asked, at, follow_link, change)?,
            Syscall::Attributes => self.probe("setting extended attributes", &need("metadata"), libc::EOPNOTSUPP),
            Syscall::Socket { domain, kind, protocol } => self.socket(domain, kind & 0xf, protocol)?,
            // A datagram socket, even one of a pair, can send to any address.
            Syscall::SocketPair { kind } if [SOCK_STREAM, SOCK_SEQPACKET].contains(&(kind & 0xf)) => self.socket_pair(),
            Syscall::Connect { fd, address, length } => return self.connect(asked, fd, address, length),
            Syscall::Bind if needs.network || needs.netlink => Reply::Continue,
            Syscall::Listen if needs.network => Reply::Continue,
            Syscall::Bind | Syscall::Listen => self.deny_socket("listening on a socket", &need("network")),
            Syscall::Signal { signal: 0, .. } => Reply::Continue,
            Syscall::Signal { pid, .. } if self.is_own(pid) => Reply::Continue,
            Syscall::Signal { .. } | Syscall::Steer if needs.signals => Reply::Continue,
            Syscall::Signal { .. } | Syscall::Steer => {
                self.deny("signalling or steering another process", &need("signals"), EPERM)
            }
            Syscall::NewGroup => self.probe("leaving its process group", UNCONFINED, EPERM),
            Syscall::SocketPair { .. } => self.probe("a datagram socket pair", UNCONFINED, EPERM),
            Syscall::Other(number) => self.probe(&format!("system call {number}"), UNCONFINED, libc::ENOSYS),
        }))
    }

    /// Holds a raw writer to `deny`, which Landlock cannot inside a write root. Only its stream is the caller's, and
    /// not its code, so it does not change a path after we have looked.
    fn check_names(&mut self, asked: &Notification) -> io::Result<Option<Reply>> {
        let Some(deny) = &self.deny else { return Ok(None) };
        let (named, follows) = match asked.call {
            Syscall::Open { at, .. } | Syscall::Truncate(at) => (vec![at], true),
            Syscall::Metadata { at, follow_link, .. } => (vec![at], follow_link),
            Syscall::Entry(at) => (vec![at], false),
            Syscall::Move(from, to) => (vec![from, to], false),
            _ => return Ok(None),
        };
        for at in named {
            let path = if follows { locate(None, &asked.path(at)?).1 } else { locate_link(None, &asked.path(at)?) };
            let is_writable = self.command.writable.iter().any(|root| path.starts_with(root));
            if let Some(pattern) = deny.covering(&path, &self.command.run.template.sees).filter(|_| is_writable) {
                let what = format!("{}, which the deny pattern `{pattern}` covers", path.display());
                return Ok(Some(self.deny(&what, "deny_except in the role", EACCES)));
            }
        }
        Ok(None)
    }

    fn open(&mut self, asked: &Notification, at: At, flags: i32) -> io::Result<Reply> {
        let path = asked.path(at);
        let writes = [libc::O_WRONLY, libc::O_RDWR].contains(&(flags & libc::O_ACCMODE));
        if flags & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) != 0 {
            if self.landlock_abi == 0 && path.as_ref().is_ok_and(|path| path == Path::new("/dev/null")) {
                return Ok(Reply::Give(File::options().read(true).write(true).open("/dev/null")?.into()));
            }
            // Before ABI 3, Landlock lets a file that is opened only for reading be truncated.
            return Ok(self.write(path.map(|path| locate(None, &path).1), writes || flags & libc::O_TRUNC == 0));
        }
        let sandbox = &self.command.sandbox;
        if let Some(path) =
            path.ok().filter(|path| flags & libc::O_PATH == 0 && !self.is_plainly_granted(path, asked.thread))
            && let Ok(file) = sys::open_path(None, &path, true)
        {
            let (real, is_folder) = (sys::real_path(&file)?, file.metadata()?.is_dir());

            if real.is_absolute()
                && !sandbox.grants(&real, if is_folder { Access::List } else { Access::Read })
                && !real.starts_with(format!("/proc/{}", asked.thread))
                && !real.starts_with(format!("/proc/{}", std::process::id()))
                && self.account_may(&real, AccessFlags::R_OK)
            {
                // gzip, for one, tries to open its file's folder.
                let matters = !(is_folder && self.is_well_known() && sandbox.grants_file_in(&real));
                self.deny_path("reading", "read", &real, matters);
            }
        }
        Ok(Reply::Continue)
    }

    fn is_plainly_granted(&self, path: &Path, thread: i32) -> bool {
        let bytes = path.as_os_str().as_bytes();
        let of_process = bytes.starts_with(b"/proc/") && path.starts_with(format!("/proc/{thread}"));
        !of_process && !bytes.windows(2).any(|pair| pair == b"..") && self.command.sandbox.grants(path, Access::Read)
    }

    /// A call that writes `path`. `is_guarded` says that Landlock, if it applies, will judge it.
    fn write(&mut self, path: io::Result<PathBuf>, is_guarded: bool) -> Reply {
        let goes_on = is_guarded && (self.landlock_abi > 0 || self.command.run.template.class > Class::Read);
        let is_granted = |path: &PathBuf| self.landlock_abi == 0 || self.command.sandbox.grants(path, Access::Write);
        if let Some(path) =
            path.ok().filter(|path| path.is_absolute() && !path.starts_with("/proc") && !(goes_on && is_granted(path)))
        {
            // `mkdir -p` asks for every folder on its way.
            let is_on_the_way = self.command.writable.iter().any(|root| root != &path && root.starts_with(&path));
            if !is_on_the_way && path.ancestors().take(2).any(|place| self.account_may(place, AccessFlags::W_OK)) {
                self.deny_path("writing", "write", &path, !self.is_well_known());
            }
        }
        if goes_on { Reply::Continue } else { Reply::Fail(EACCES) }
    }

    fn exec(&mut self, path: PathBuf) -> Reply {
        let run = self.command.run;
        let (Some(_), real) = locate(None, &path) else { return Reply::Fail(libc::ENOENT) };
        // A race past this check still meets Landlock, and whatever starts stays in this sandbox.
        if (run.needs.starts_programs() || run.template.class > Class::Read)
            && self.command.sandbox.grants(&real, Access::Execute)
        {
            return Reply::Continue;
        }
        self.deny(&format!("starting {}", path.display()), &need(&format!("program:{}", path.display())), EACCES)
    }

    fn fork(&mut self) -> Reply {
        if self.processes >= self.max_processes {
            self.processes = sys::group_usage(self.group, None).threads;
        }
        if self.processes >= self.max_processes {
            return self.deny(
                &format!("more than {} processes", self.max_processes),
                "max_processes in the role",
                libc::EAGAIN,
            );
        }
        self.processes += 1;
        Reply::Continue
    }

    /// What waits in a socket is memory that no limit counts.
    fn socket_pair(&mut self) -> Reply {
        self.socket_pairs = self.socket_pairs.saturating_add(1);
        if self.socket_pairs <= MAX_SOCKET_PAIRS || self.command.run.template.class > Class::Read {
            return Reply::Continue;
        }
        self.deny(&format!("more than {MAX_SOCKET_PAIRS} socket pairs"), "class = \"write\"", libc::EMFILE)
    }

    fn is_own(&self, pid: i32) -> bool {
        pid == 0
            || pid == -self.group
            || (pid > 0 && getpgid(Some(Pid::from_raw(pid))) == Ok(Pid::from_raw(self.group)))
    }

    /// Landlock does not cover modes, owners and times. The gate changes them for a file that the command may write.
    fn change_metadata(
        &mut self,
        asked: &Notification,
        at: At,
        follow_link: bool,
        change: Change,
    ) -> io::Result<Reply> {
        let path = asked.path(at)?;
        let names_descriptor = at.path == 0 || path.parent() == Some(Path::new(&format!("/proc/{}/fd", asked.thread)));
        let file = sys::open_path(None, &path, follow_link || names_descriptor)?;
        let real = sys::real_path(&file)?;
        if !self.command.writable.iter().any(|root| real.starts_with(root)) {
            return Ok(self.deny(
                &format!("changing the mode, owner or times of {}", real.display()),
                &need("metadata"),
                EPERM,
            ));
        }
        let mut times = [TimeSpec::UTIME_NOW; 2];
        if let Change::Times(address @ 1..) = change {
            let mut bytes = [0; 32];
            let (numbers, _) = asked.read(address, &mut bytes)?.as_chunks::<8>();
            let &[a, b, c, d] = numbers else { return Ok(Reply::Fail(libc::EFAULT)) };
            times = [(a, b), (c, d)]
                .map(|(seconds, nanos)| TimeSpec::new(i64::from_ne_bytes(seconds), i64::from_ne_bytes(nanos)));
        }
        if !self.listener.is_waiting(asked) {
            return Ok(Reply::Fail(libc::ESRCH));
        }
        let (target, is_read) = (sys::fd_path(&file), self.command.run.template.class == Class::Read);
        self.command.account.act(|| match change {
            // A read that runs as root must not leave a set-id file in its temporary folder.
            Change::Mode(mode) => {
                fs::set_permissions(target, Permissions::from_mode(if is_read { mode & 0o700 } else { mode }))
            }
            Change::Owner(..) if is_read => Err(io::Error::from_raw_os_error(EPERM)),
            Change::Owner(user, group) => chown(target, Some(user), Some(group)),
            Change::Times(_) => Ok(utimensat(AT_FDCWD, &target, &times[0], &times[1], UtimensatFlags::FollowSymlink)?),
        })?;
        Ok(Reply::Done)
    }

    fn socket(&mut self, domain: i32, kind: i32, protocol: i32) -> io::Result<Reply> {
        let needs = &self.command.run.needs;
        let ordinary =
            [0, libc::IPPROTO_TCP, libc::IPPROTO_UDP, libc::IPPROTO_ICMP, libc::IPPROTO_ICMPV6].contains(&protocol);
        let asks_state = [libc::NETLINK_ROUTE, libc::NETLINK_SOCK_DIAG].contains(&protocol);
        Ok(match (domain, kind) {
            // It reaches nothing until `connect`, which comes here too.
            (AF_UNIX, SOCK_STREAM | SOCK_SEQPACKET) => Reply::Continue,
            // The C library wants one only to ask for an interface's name, which a stream socket answers as well.
            (AF_UNIX, SOCK_DGRAM) => Reply::Give(std::os::unix::net::UnixStream::pair()?.0.into()),
            (AF_INET | AF_INET6, SOCK_STREAM | SOCK_DGRAM) if needs.network && ordinary => Reply::Continue,
            (AF_NETLINK, _) if (needs.netlink || needs.network) && asks_state => Reply::Continue,
            (AF_NETLINK, _) if asks_state => self.deny("asking the kernel for network state", &need("netlink"), EACCES),
            (AF_INET | AF_INET6, _) if !needs.network => self.deny_socket("the network", &need("network")),
            _ => self.probe(&format!("a socket of family {domain}"), UNCONFINED, libc::EAFNOSUPPORT),
        })
    }

    /// Before ABI 9, Landlock cannot tell one Unix socket from another. So the gate connects, to the file it checked.
    fn connect(&mut self, asked: &Notification, fd: i32, address: u64, length: u32) -> io::Result<Option<Reply>> {
        let mut buffer = [0; 128];
        let mut address = asked.read(address, &mut buffer[..(length as usize).min(128)])?.to_vec();
        let mut pinned = None;
        if let Some(name) = address.strip_prefix(&(AF_UNIX as u16).to_ne_bytes()) {
            let name = Path::new(OsStr::from_bytes(name.split(|&byte| byte == 0).next().unwrap_or_default()));
            if name.as_os_str().is_empty() {
                return Ok(Some(self.deny_socket("an abstract socket", UNCONFINED)));
            }
            let path = Path::new(&format!("/proc/{}/cwd", asked.thread)).join(name);
            let path = if name.is_absolute() { path } else { locate(None, &path).1 };
            let file = self.command.account.act(|| sys::open_path(None, &path, true))?;
            let real = sys::real_path(&file)?;
            let is_name_service = NAME_SERVICES.iter().any(|service| real.starts_with(service));
            let is_named = self.command.run.needs.sockets.iter().any(|socket| real == resolve_root(self.login, socket));
            match (is_named, is_name_service) {
                (true, _) => {}
                (_, true) if self.command.account.uid != 0 => {}
                (_, true) => return Ok(Some(Reply::Fail(EACCES))),
                _ => return Ok(Some(self.deny_path("connecting to", "socket", &real, true))),
            }
            address.splice(2.., format!("/proc/self/fd/{}", file.as_raw_fd()).into_bytes());
            pinned = Some(file);
        }
        let socket = asked.descriptor(fd).inspect_err(|_| {
            self.deny(
                "a connection, since the gate may not reach its descriptors",
                "kernel.yama.ptrace_scope = 1",
                EACCES,
            );
        })?;
        let (listener, asked, account) = (self.listener.clone(), *asked, self.command.account.clone());
        // Connecting can take long, and the deadline must be kept meanwhile.
        thread::Builder::new().spawn(move || {
            if listener.is_waiting(&asked) {
                let connected = account.act(|| sys::connect_raw(&socket, &address));
                listener.reply(&asked, connected.map_or_else(|error| failure(&error), |()| Reply::Done));
            }
            drop(pinned);
        })?;
        Ok(None)
    }

    fn deny_path(&mut self, doing: &str, kind: &str, path: &Path, matters: bool) -> Reply {
        if INCIDENTAL.iter().any(|incidental| path.starts_with(incidental)) {
            return Reply::Fail(EACCES);
        }
        // A file that is not there yet can be made only by a grant on its folder.
        let granted = path.ancestors().find(|place| place.exists()).unwrap_or(path);
        let (what, grant) = (format!("{doing} {}", path.display()), need(&format!("{kind}:{}", granted.display())));
        self.note(Withheld { what, grant, matters }, EACCES)
    }

    /// What the account could not do anyway is not withheld.
    fn account_may(&self, path: &Path, access: AccessFlags) -> bool {
        self.command.account.act(|| faccessat(AT_FDCWD, path, access, AtFlags::AT_EACCESS).is_ok())
    }

    /// The packs' reading programs are known to try writes and sockets that they then do without.
    fn is_well_known(&self) -> bool {
        let template = &self.command.run.template;
        template.is_of_pack() && template.class == Class::Read && !template.takes_script()
    }

    fn deny_socket(&mut self, what: &str, grant: &str) -> Reply {
        self.note(Withheld { what: what.into(), grant: grant.into(), matters: !self.is_well_known() }, EACCES)
    }

    fn deny(&mut self, what: &str, grant: &str, errno: i32) -> Reply {
        self.note(Withheld { what: what.into(), grant: grant.into(), matters: true }, errno)
    }

    fn probe(&mut self, what: &str, grant: &str, errno: i32) -> Reply {
        self.note(Withheld { what: what.into(), grant: grant.into(), matters: false }, errno)
    }

    fn note(&mut self, withheld: Withheld, errno: i32) -> Reply {
        if self.withheld.len() < 32 && !self.withheld.contains(&withheld) {
            self.withheld.push(withheld);
        }
        Reply::Fail(errno)
    }

    pub fn report(self, shell: &Shell, failed: bool) {
        let run = self.command.run;
        for Withheld { what, grant, .. } in self.withheld.iter().filter(|withheld| withheld.matters || failed) {
            shell.notice(format!(
                "withheld from {}: {what} (template {}; granted by {grant})",
                run.typed, run.template.name
            ));
        }
    }
}

const UNCONFINED: &str = "confine = \"none\", which a read cannot have";

fn need(name: &str) -> String {
    format!("needs = [{name:?}]")
}

fn failure(error: &io::Error) -> Reply {
    Reply::Fail(error.raw_os_error().unwrap_or(EACCES))
}

impl AsFd for Watch<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}
