//! Starting a prepared command, and seeing a pipeline's processes to their end.

use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::resource::{Resource, getrlimit};

use super::hiding;
use super::prepare::Prepared;
use super::script::Shell;
use super::temp::TempDir;
use super::watch::Watch;
use crate::core::line::Sink;
use crate::core::policy::{Class, Confine, Limits, Run, Step, system_folders};
use crate::core::secrets::REDACTED;
use crate::core::wire::{Ending, Outcome};
use crate::os::{self, Child, Launch, Privilege, Seccomp, Watched};

/// How often a read's memory, processes and temporary files are added up.
const SAMPLE_EVERY: Duration = Duration::from_millis(100);
/// How long a command has between SIGTERM and SIGKILL, where it gets both.
const GRACE: Duration = Duration::from_secs(2);

pub struct Process<'a> {
    child: Child,
    /// None without seccomp.
    watch: Option<Watch<'a>>,
    filters: Vec<hiding::Filter>,
    temp: Option<TempDir>,
    name: &'a str,
    is_read: bool,
    /// Its standard error is dropped, or goes through the commands after it.
    hides_errors: bool,
    pub confinement: String,
    /// The end of its `timeout N`, and whether that has come.
    expires: Option<Instant>,
    expired: bool,
    kill_at: Option<Instant>,
}

impl<'a> Process<'a> {
    pub fn start(
        shell: &Shell<'a>,
        step: &Step,
        mut prepared: Prepared<'a>,
        stdio: [&OwnedFd; 3],
        filters: Vec<hiding::Filter>,
    ) -> io::Result<Self> {
        let (run, limits) = (prepared.run, shell.permit.role().limits);
        let is_read = run.template.class == Class::Read;
        let ruleset = prepared.sandbox.ruleset.take();
        let landlock_abi = if ruleset.is_some() {
            shell.gate.landlock_abi
        } else {
            0
        };
        let filter = (run.template.confine != Confine::None).then(|| Seccomp {
            reads: watched(&prepared, ruleset.is_some()),
            free_forks: !is_read || run.needs.starts_programs(),
            writer: !is_read,
        });
        let text = |text: &OsStr| CString::new(text.as_encoded_bytes());
        let env = prepared.env.iter().map(|(name, value)| {
            text(
                &[name.as_ref(), "=".as_ref(), &**value]
                    .into_iter()
                    .collect::<OsString>(),
            )
        });
        let launch = Launch {
            program: &text(prepared.program.path.as_os_str())?,
            argv: &prepared
                .argv
                .iter()
                .map(|word| text(word))
                .collect::<Result<Vec<_>, _>>()?,
            env: &env.collect::<Result<Vec<_>, _>>()?,
            cwd: shell.cwd.as_fd(),
            stdio: stdio.map(AsFd::as_fd),
            account: prepared.account,
            privilege: match run.template.confine {
                _ if !is_read => Privilege::All,
                Confine::Seccomp => Privilege::ReadProcesses,
                _ => Privilege::ReadFiles,
            },
            limits: &resource_limits(is_read.then_some(limits), run.needs.starts_programs())?,
            ruleset,
            filter,
            dies_with_gate: shell.permit.class() == Class::Read,
        };
        let (child, listener) = launch
            .spawn()
            .map_err(|error| io::Error::other(format!("{}: {error}", run.typed)))?;
        let temp = prepared.temp.take();
        Ok(Process {
            watch: listener
                .map(|listener| Watch::new(listener, shell, prepared, child.pid, landlock_abi)),
            child,
            filters,
            temp,
            name: &run.typed,
            is_read,
            hides_errors: step.streams.stderr != Sink::Stderr,
            confinement: match (landlock_abi, filter) {
                (_, None) => "none".into(),
                (0, _) => "seccomp".into(),
                (abi, _) => format!("landlock-abi-{abi}+seccomp"),
            },
            expires: step.prefix.timeout.map(|timeout| Instant::now() + timeout),
            expired: false,
            kill_at: None,
        })
    }

    /// A write gets the chance to clean up. A read has nothing to clean.
    fn end(&mut self, gently: bool) {
        self.child
            .signal_group(if gently { libc::SIGTERM } else { libc::SIGKILL });
        self.kill_at.get_or_insert(Instant::now() + GRACE);
    }

    fn on_time(&mut self, now: Instant) {
        if self.expires.take_if(|expires| *expires <= now).is_some() {
            self.expired = true;
            self.end(true);
        }
        if self.kill_at.is_some_and(|kill_at| kill_at <= now) {
            self.end(false);
        }
    }

    /// The kernel's limits hold for one process or file. This holds the whole command to them.
    fn sample(&mut self, shell: &Shell) {
        let limits = shell.permit.role().limits;
        let usage = os::group_usage(self.child.pid, self.temp.as_ref().map(|temp| &*temp.path));
        let temp = self
            .temp
            .as_ref()
            .map_or(0, |temp| temp.size(usage.temp_files));
        if os::shortage::was_met() {
            return;
        }
        let measures = [
            ("max_memory", usage.memory, limits.memory),
            ("max_processes", usage.threads, limits.processes.into()),
            ("max_temp", temp, limits.temp),
        ];
        if let Some((key, _, limit)) = measures.into_iter().find(|(_, used, limit)| used > limit) {
            shell.notice(format!(
                "{} was killed for passing the role's {key} of {limit}",
                self.name
            ));
            self.end(false);
        }
    }

    /// Gives its status, and adds its filters to those that are yet to finish.
    fn finish(self, shell: &mut Shell, filters: &mut Vec<(&'a str, hiding::Filter)>) -> u8 {
        // A confined command cannot leave its group, so this ends all that it started. An unconfined one may have been
        // asked to start a daemon.
        if self.watch.is_some() || self.kill_at.is_some() {
            self.child.signal_group(libc::SIGKILL);
        }
        let (exit, limits) = (self.child.wait(), shell.permit.role().limits);
        if self.is_read && exit.status == 128 + libc::SIGXFSZ as u8 {
            shell.notice(format!(
                "{} was killed for passing the role's max_temp of {}",
                self.name, limits.temp
            ));
        } else if self.is_read
            && exit.status != 0
            && self.kill_at.is_none()
            && exit.peak_memory > limits.memory / 3
        {
            shell.notice(format!(
                "{} may have failed on the role's max_memory of {}",
                self.name, limits.memory
            ));
        }
        if let Some(watch) = self.watch {
            let hid_errors = self.hides_errors && (1..124).contains(&exit.status);
            watch.report(shell, exit.status != 0, hid_errors);
        }
        for mut filter in self.filters {
            filter.program_has_ended();
            filters.push((self.name, filter));
        }
        shell.discard(self.temp);
        if self.expired { 124 } else { exit.status }
    }
}

/// Answers the processes' calls until all have exited. Returns the last one's status, or why they were stopped.
pub fn wait<'a>(
    shell: &mut Shell<'a>,
    processes: Vec<Process<'a>>,
    abort: bool,
) -> Result<u8, Ending> {
    let mut running: Vec<_> = processes.into_iter().enumerate().collect();
    let (last, mut status) = (running.len().saturating_sub(1), 0);
    let (mut interruption, mut next_sample) = (None, Instant::now() + SAMPLE_EVERY);
    running
        .iter_mut()
        .filter(|_| abort)
        .for_each(|(_, process)| process.end(false));
    let mut filters = Vec::new();
    while !running.is_empty() {
        let now = Instant::now();
        if interruption.is_none() {
            interruption = shell.interruption();
            running
                .iter_mut()
                .filter(|_| interruption.is_some())
                .for_each(|(_, process)| process.end(!process.is_read));
        }
        running
            .iter_mut()
            .for_each(|(_, process)| process.on_time(now));
        if next_sample <= now {
            running
                .iter_mut()
                .filter(|(_, process)| process.is_read)
                .for_each(|(_, process)| process.sample(shell));
            // On a server with a great many processes, or in many calls at once, sampling must not become the load.
            next_sample =
                Instant::now() + SAMPLE_EVERY.max(now.elapsed() * 50).min(SAMPLE_EVERY * 20);
        }
        let timers = running
            .iter()
            .filter_map(|(_, process)| process.expires)
            .chain(interruption.is_none().then_some(shell.deadline));
        let wake = timers.fold(next_sample, Instant::min);
        for (index, (exited, asks)) in poll(shell, &running, interruption.is_none(), wake)
            .into_iter()
            .enumerate()
            .rev()
        {
            if exited {
                let (position, process) = running.remove(index);
                let ended = process.finish(shell, &mut filters);
                status = if position == last { ended } else { status };
            } else if asks && let Some(watch) = &mut running[index].1.watch {
                watch.answer(shell);
            }
        }
    }

    for (name, filter) in filters {
        match filter.finish() {
            Ok(true) => shell.notice(format!(
                "hidden: secret values in the output of {name} are shown as {REDACTED}"
            )),
            Ok(false) => {}
            Err(error) => {
                let message = format!(
                    "truncated: the output of {name} could not be hidden, and was cut: {error}"
                );
                interruption.get_or_insert(Ending::new(Outcome::Truncated, message));
            }
        }
    }
    interruption.map_or(Ok(status), Err)
}

/// Which of a command's opens for reading the gate must see.
fn watched(prepared: &Prepared, has_landlock: bool) -> Watched {
    let run = prepared.run;
    let template = &run.template;

    let guard = &prepared.reach.guard;
    let is_granted = |real: &Path| !has_landlock || is_under_whole_grant(run, real);
    let is_a_packs_walk = template.is_of_pack()
        && template.class == Class::Read
        && !template.takes_script()
        && run.inner.is_empty();
    if is_a_packs_walk && guard.may_watch_by_folder(is_granted) {
        return Watched::InMarkedFolders;
    }
    if guard.must_watch(is_granted) {
        return Watched::All;
    }
    if !has_landlock {
        return Watched::None;
    }
    if template.takes_script() || template.is_raw_writer() || run.copies_a_tree() {
        return Watched::All;
    }
    if prepared.reach.walks {
        return Watched::None;
    }
    // A daemon's client reads settings that differ from server to server, so its failures need explaining.
    if template.is_of_pack() && !run.needs.connects() {
        Watched::AllButLoading
    } else {
        Watched::All
    }
}

fn is_under_whole_grant(run: &Run, real: &Path) -> bool {
    system_folders().any(|folder| real.starts_with(folder))
        || run.needs.read.iter().any(|need| real.starts_with(need))
}

/// For each process: whether it has exited, and whether it waits for an answer.
fn poll(
    shell: &Shell,
    running: &[(usize, Process)],
    heed_stop: bool,
    wake: Instant,
) -> Vec<(bool, bool)> {
    let fds = running.iter().flat_map(|(_, process)| {
        [
            process.child.as_fd(),
            process
                .watch
                .as_ref()
                .map_or(process.child.as_fd(), AsFd::as_fd),
        ]
    });
    let mut polled: Vec<_> = fds
        .chain(heed_stop.then(|| shell.stop.as_fd()))
        .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
        .collect();
    let _ = ppoll(
        &mut polled,
        Some(wake.saturating_duration_since(Instant::now()).into()),
        None,
    );
    let has = |polled: &PollFd, event| {
        polled
            .revents()
            .is_some_and(|events| events.contains(event))
    };
    // A listener hangs up when the last process has exited, a moment before that shows on its pidfd.
    let exited =
        |pair: &[PollFd]| has(&pair[0], PollFlags::POLLIN) || has(&pair[1], PollFlags::POLLHUP);
    polled
        .chunks_exact(2)
        .map(|pair| (exited(pair), has(&pair[1], PollFlags::POLLIN)))
        .collect()
}

fn resource_limits(
    of_read: Option<Limits>,
    forks_freely: bool,
) -> io::Result<Vec<(Resource, u64, u64)>> {
    let mut wanted = vec![
        (Resource::RLIMIT_CORE, 0, 0),
        (
            Resource::RLIMIT_NOFILE,
            1024,
            of_read.map_or(u64::MAX, |_| 4096),
        ),
    ];
    if let Some(Limits {
        memory,
        temp,
        processes,
        ..
    }) = of_read
    {
        wanted.extend([
            (Resource::RLIMIT_DATA, memory, memory),
            (Resource::RLIMIT_FSIZE, temp, temp),
        ]);
        wanted.push((Resource::RLIMIT_STACK, 8 << 20, 64 << 20));
        if forks_freely {
            // This limit counts the whole account, so it is only a backstop between samples.
            let tasks = u64::from(nix::sys::sysinfo::sysinfo()?.process_count())
                + u64::from(processes)
                + 2048;
            wanted.push((Resource::RLIMIT_NPROC, tasks, tasks));
        }
    }
    let within_own = |(resource, soft, hard): (_, u64, u64)| {
        Ok(getrlimit(resource).map(|(_, own)| (resource, soft.min(own), hard.min(own)))?)
    };
    wanted.into_iter().map(within_own).collect()
}
