//! Answering the system calls that a command's seccomp filter passes on, and noting what was withheld.
//!
//! A call continues only if its registers prove it harmless, or if Landlock will judge it next. Where the decision
//! rests on the command's memory, which it could change after we look, the gate does the work itself on its own copy.

mod denied;
mod files;
mod guarded;
mod marked;
mod sockets;
mod withheld;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::Arc;

use libc::{EACCES, EPERM};
use nix::unistd::{Pid, getpgid};

use self::guarded::Views;
use self::sockets::HeldSockets;
use self::withheld::{Remedy, Weight, Withheld};
use super::operands::Reach;
use super::paths::{locate, locate_link};
use super::prepare::Prepared;
use super::script::Shell;
use crate::core::policy::Class;
use crate::os::{self, Access, Account, Listener, Memories, Notification, Reply, Syscall};

pub struct Watch<'a> {
    listener: Arc<Listener>,
    command: Prepared<'a>,
    login: &'a Account,
    group: i32,
    /// 0 if it runs without Landlock.
    landlock_abi: u8,
    max_processes: u64,
    /// An upper bound on its live processes and threads.
    processes: u64,
    socket_pairs: u32,
    sockets: HeldSockets,
    views: Views,
    memories: Memories,
    withheld: Vec<Withheld>,
}

impl<'a> Watch<'a> {
    pub fn new(
        listener: Listener,
        shell: &Shell<'a>,
        command: Prepared<'a>,
        group: i32,
        landlock_abi: u8,
    ) -> Self {
        Watch {
            listener: Arc::new(listener),
            command,
            login: &shell.gate.account,
            group,
            landlock_abi,
            max_processes: shell.permit.role().limits.processes.into(),
            processes: 1,
            socket_pairs: 0,
            sockets: HeldSockets::default(),
            views: Views::default(),
            memories: Memories::default(),
            withheld: Vec::new(),
        }
    }

    pub fn answer(&mut self, shell: &Shell) {
        let Some(asked) = self.listener.receive() else {
            return;
        };
        if self.is_plain_open_in_a_walk(&asked) {
            return self.listener.reply(&asked, Reply::Continue);
        }

        // Whatever the gate looks up or does for a command, it does with the rights of that command's account.
        let account = self.command.account;
        match os::shortage::noting(account.with_its_rights(|| self.decide(shell, &asked))) {
            Ok(Some(reply)) => self.listener.reply(&asked, reply),
            Ok(None) => {}
            Err(error) => self.listener.reply(&asked, failure(&error)),
        }
    }

    /// The quick answer to most of a walk's opens, which Landlock then judges.
    fn is_plain_open_in_a_walk(&mut self, asked: &Notification) -> bool {
        let Reach {
            guard,
            walks,
            is_screened_ahead,
            ..
        } = &self.command.reach;
        let (at, flags) = match asked.call {
            Syscall::Open { at, flags }
                if flags & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) == 0 =>
            {
                (at, flags)
            }
            Syscall::Exec(_) => {
                self.memories = Memories::default();
                return false;
            }
            _ => return false,
        };

        let is_in_tree = !guard.has_areas() || (*is_screened_ahead && at.fd != libc::AT_FDCWD);
        if !walks || !is_in_tree || self.command.run.template.class > Class::Read {
            return false;
        }

        let Some(name) = self.memories.last_name(asked, at, self.command.account) else {
            return false;
        };
        let may_be_any_folder = at.fd == libc::AT_FDCWD || name == "." || name == "..";
        let may_need_a_mark =
            flags & libc::O_DIRECTORY != 0 && may_be_any_folder && guard.has_views_in_trees();
        !guard.knows_name(&name) && !may_need_a_mark
    }

    /// None if a thread will reply.
    fn decide(&mut self, shell: &Shell, asked: &Notification) -> io::Result<Option<Reply>> {
        if self.command.run.template.class > Class::Read
            && let Some(reply) = self.check_names(&shell.roots().deny, asked)?
        {
            return Ok(Some(reply));
        }
        let needs = &self.command.run.needs;
        Ok(Some(match asked.call {
            Syscall::Harmless => Reply::Continue,

            Syscall::Open { at, flags } => self.open(shell, asked, at, flags)?,
            Syscall::Duplicate { fd, close_on_exec } => {
                marked::duplicate(&self.command.reach.guard, asked.thread, fd, close_on_exec)?
            }
            Syscall::Entry(at) => {
                self.write(asked.path(at).map(|path| locate_link(None, &path)), true)
            }
            Syscall::Move { from, to, how } => self.move_file(asked, from, to, how)?,
            Syscall::Truncate(at) => self.write(
                asked.path(at).map(|path| locate(None, &path).1),
                !(1..3).contains(&self.landlock_abi),
            ),
            Syscall::Metadata { .. } | Syscall::Attributes if needs.metadata => Reply::Continue,
            Syscall::Metadata {
                at,
                follow_link,
                change,
            } => self.change_metadata(asked, at, follow_link, change)?,
            Syscall::Attributes => self.probe(
                "setting extended attributes",
                Remedy::need("metadata"),
                libc::EOPNOTSUPP,
            ),

            Syscall::Socket {
                domain,
                kind,
                protocol,
            } => self.socket(domain, kind, protocol)?,
            Syscall::SocketPair { kind } => self.socket_pair(kind),
            Syscall::Connect { fd, to } => return self.connect(asked, fd, to),
            Syscall::Bind(address) => self.bind(asked, address),
            Syscall::Listen { fd } => self.listen(asked, fd)?,

            Syscall::Exec(at) => self.exec(asked.path(at)?),
            Syscall::Fork => self.fork(),
            Syscall::Signal { signal: 0, .. } => Reply::Continue,
            Syscall::Signal { pid, .. } if self.is_own(pid) => Reply::Continue,
            Syscall::Signal { .. } | Syscall::Steer if needs.signals => Reply::Continue,
            Syscall::Signal { .. } | Syscall::Steer => self.deny(
                "signalling or steering another process",
                Remedy::need("signals"),
                EPERM,
            ),
            Syscall::NewGroup => self.probe("leaving its process group", Remedy::UNCONFINED, EPERM),

            Syscall::Other(number) => self.probe(
                &format!("system call {number}"),
                Remedy::UNCONFINED,
                libc::ENOSYS,
            ),
        }))
    }

    fn exec(&mut self, path: PathBuf) -> Reply {
        let run = self.command.run;
        let (Some(_), real) = locate(None, &path) else {
            return Reply::Fail(libc::ENOENT);
        };

        // A race past this check still meets Landlock, and whatever starts stays in this sandbox.
        let may_start = run.needs.starts_programs() || run.template.class > Class::Read;
        if may_start && self.command.sandbox.grants(&real, Access::Execute) {
            return Reply::Continue;
        }

        if self.command.is_git {
            let what = format!(
                "starting {}, as a repository's own programs never run; without a filter such as Git LFS, a file that \
                 is stored through it can show as changed",
                path.display()
            );
            return self.note(what, Remedy::Nothing, Weight::Always, EACCES);
        }
        let need = format!("program:{}", path.display());
        self.deny(
            &format!("starting {}", path.display()),
            Remedy::need(&need),
            EACCES,
        )
    }

    fn fork(&mut self) -> Reply {
        if self.processes >= self.max_processes {
            self.processes = os::group_usage(self.group, None).threads;
        }
        if self.processes >= self.max_processes {
            let what = format!("more than {} processes", self.max_processes);
            return self.deny(
                &what,
                Remedy::Setting("max_processes in the role"),
                libc::EAGAIN,
            );
        }
        self.processes += 1;
        Reply::Continue
    }

    fn is_own(&self, pid: i32) -> bool {
        pid == 0
            || pid == -self.group
            || (pid > 0 && getpgid(Some(Pid::from_raw(pid))) == Ok(Pid::from_raw(self.group)))
    }
}

fn failure(error: &io::Error) -> Reply {
    Reply::Fail(error.raw_os_error().unwrap_or(EACCES))
}

impl AsFd for Watch<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}
