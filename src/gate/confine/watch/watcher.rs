//! Receiving one command's waiting calls, and carrying out the ruling on each.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use libc::{AT_FDCWD, O_DIRECTORY};

use super::answer::{Answer, failure};
use super::processes::{self, Group};
use super::reads::Reads;
use super::ruling::{Ruling, Terms, only_reads, rule};
use super::sockets::{self, Sockets};
use super::withheld::{Conclusion, Withheld};
use super::{exposure, marked, writes};
use crate::gate::confine::command::Confined;
use crate::gate::confine::unseen;
use crate::os::{self, Listener, Memories, Notification, Reply, Syscall};

pub struct Watch<'a> {
    listener: Arc<Listener>,
    command: Confined<'a>,
    group: Group,
    reads: Reads,
    sockets: Sockets,
    memories: Memories,
    withheld: Withheld,
}

impl<'a> Watch<'a> {
    /// `leader` is the command's first process.
    pub fn new(listener: Listener, command: Confined<'a>, leader: i32) -> Self {
        Watch {
            listener: Arc::new(listener),
            group: Group::new(leader, command.scope.role().limits.processes.into()),
            command,
            reads: Reads::default(),
            sockets: Sockets::default(),
            memories: Memories::default(),
            withheld: Withheld::default(),
        }
    }

    pub fn answer(&mut self) {
        let Some(asked) = self.listener.receive() else {
            return;
        };

        // What is held open is the memory of the program before it.
        if matches!(asked.call, Syscall::Exec(_)) {
            self.memories = Memories::default();
        }
        if self.is_unguarded_open_in_a_walk(&asked) {
            return self.listener.reply(&asked, Reply::Continue);
        }

        // Whatever the gate looks up or does for a command, it does with the rights of that
        // command's account.
        let account = self.command.account;
        if let Some(reply) = account.with_its_rights(|| self.reply_to(&asked)) {
            self.listener.reply(&asked, reply);
        }
    }

    /// The quick answer to most of a walk's opens, which Landlock then judges.
    fn is_unguarded_open_in_a_walk(&mut self, asked: &Notification) -> bool {
        let Syscall::Open { at, flags } = asked.call else {
            return false;
        };
        let reach = &self.command.reach;
        let guard = &reach.guard;

        let is_in_tree = !guard.has_areas() || (reach.is_screened_ahead && at.fd != AT_FDCWD);
        if !only_reads(flags) || !reach.walks || !is_in_tree || !self.command.is_read() {
            return false;
        }

        let Some(name) = self.memories.last_name(asked, at, self.command.account) else {
            return false;
        };
        let may_be_any_folder = at.fd == AT_FDCWD || name == "." || name == "..";
        let may_need_a_mark =
            flags & O_DIRECTORY != 0 && may_be_any_folder && guard.has_views_in_trees();
        !guard.knows_name(&name) && !may_need_a_mark
    }

    /// None if a thread will reply.
    fn reply_to(&mut self, asked: &Notification) -> Option<Reply> {
        let answer = match os::shortage::noting(self.decide(asked)) {
            Ok(answer) => answer,
            Err(error) => return Some(failure(&error)),
        };

        match answer {
            Answer::Reply(reply) => Some(reply),
            Answer::Refuse(denial) => {
                self.withheld.note(&denial, &self.command);
                Some(Reply::Fail(denial.errno()))
            }
            Answer::Noted(reply, denial) => {
                self.withheld.note(&denial, &self.command);
                Some(reply)
            }
            Answer::Later => None,
        }
    }

    fn decide(&mut self, asked: &Notification) -> io::Result<Answer> {
        let command = &self.command;
        if !command.is_read()
            && let Some(denial) = exposure::find(command, asked)?
        {
            return Ok(Answer::Refuse(denial));
        }

        let terms = Terms {
            class: command.run.template.class,
            needs: &command.run.needs,
            landlock: command.sandbox.landlock(),
        };
        self.carry_out(rule(asked.call, terms), asked)
    }

    fn carry_out(&mut self, ruling: Ruling, asked: &Notification) -> io::Result<Answer> {
        let command = &self.command;
        let listener = &self.listener;

        match ruling {
            Ruling::Continue => Ok(Answer::CONTINUE),
            Ruling::Refuse(denial) => Ok(Answer::Refuse(denial)),

            Ruling::Read { at, flags } => self.reads.open(command, asked, at, flags),
            Ruling::KeepMark { fd, close_on_exec } => {
                let guard = &command.reach.guard;
                marked::duplicate(guard, asked.thread, fd, close_on_exec).map(Answer::Reply)
            }

            Ruling::Write { at, links, fate } => Ok(writes::write(command, asked, at, links, fate)),
            Ruling::GiveNullOrWrite { at, flags, fate } => {
                writes::give_null_or_write(command, asked, at, flags, fate)
            }
            Ruling::MoveForCommand { from, to, how } => {
                writes::move_name(command, listener, asked, from, to, how)
            }
            Ruling::ChangeForCommand { at, links, change } => {
                writes::change_metadata(command, listener, asked, at, links, change)
            }

            Ruling::MakeSocket {
                domain,
                kind,
                protocol,
            } => self.sockets.make(domain, kind, protocol),
            Ruling::GiveDeadSocket { kind } => sockets::give_dead(kind),
            Ruling::CountSocketPair => Ok(self.sockets.count_pair()),
            Ruling::ConnectForCommand { fd, to } => {
                self.sockets.connect(command, listener, asked, fd, to)
            }
            Ruling::FeignAbstractBind { address, otherwise } => {
                Ok(sockets::feign_abstract_bind(asked, address, otherwise))
            }
            Ruling::Listen { fd } => self.sockets.listen(asked, fd),

            Ruling::StartIfGranted(at) => Ok(processes::start_if_granted(command, asked.path(at)?)),
            Ruling::RefuseStart(at) => Ok(processes::refuse_start(asked.path(at)?)),
            Ruling::CountFork => Ok(self.group.count_fork()),
            Ruling::SignalIfOwn { pid } => Ok(self.group.signal_if_own(pid)),
        }
    }

    /// Tells the caller what the command did not get.
    pub fn report(self, conclusion: Conclusion) {
        unseen::note_limits(&self.command);
        if conclusion == Conclusion::FailedUnheard {
            unseen::note_closed_places(&self.command);
        }
        self.withheld.report(&self.command, conclusion);
    }
}

impl AsFd for Watch<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}
