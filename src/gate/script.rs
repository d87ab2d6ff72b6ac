//! Running a judged line as a shell would, with no shell: conditions, pipes and redirections.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Instant;

use super::builtin::Printed;
use super::hiding::{Archives, Filter, Screen, Verdict, syntax_of};
use super::paths::{Checked, check, open_for_reading};
use super::prepare::Prepared;
use super::process::{self, Process};
use super::stop::{Stop, check_no_shortage};
use super::temp::TempDir;
use super::{Gate, resolve};
use crate::core::line::{Pipeline, Sink, Word};
use crate::core::policy::resolve::Resolution;
use crate::core::policy::{
    Action, Arg, Bounds, Class, GlobBudget, PathUse, Permit, Prints, Sight, Step,
};
use crate::core::secrets::REDACTED;
use crate::core::wire::link::Input;
use crate::core::wire::{Ending, Outcome};
use crate::os;

const MAX_NOTICES: usize = 12;
const MAX_VIEWS_NAMED: usize = 5;

pub struct Stdio {
    pub input: Option<OwnedFd>,
    /// What the caller says that the input is.
    pub promised: Input,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
}

pub struct Ran {
    pub ending: Ending,
    /// Each program that was started, with the arguments that it really got.
    pub argv: Vec<Vec<String>>,
    pub litter: Vec<TempDir>,
}

/// The state that a shell would keep between the commands of a line.
pub struct Shell<'a> {
    pub gate: &'a Gate,
    pub permit: &'a Permit,
    pub stop: &'a Stop,
    pub deadline: Instant,
    pub cwd: File,
    /// The current folder by the name it was reached under, as `pwd` prints it.
    pub logical_cwd: PathBuf,
    pub status: u8,
    stdio: &'a Stdio,
    roots: OnceCell<Bounds<'a>>,
    /// The paths that the operator approved.
    shown: Option<Resolution>,
    notices: RefCell<Vec<String>>,
    /// The files that were read as views.
    viewed: RefCell<BTreeSet<PathBuf>>,
    confinement: BTreeSet<String>,
    argv: Vec<Vec<String>>,
    has_written: bool,
    litter: Vec<TempDir>,
    pub glob_budget: GlobBudget,
}

/// One command of a pipeline, checked and ready.
enum Stage<'a> {
    Program(Box<Prepared<'a>>, Option<OwnedFd>),
    Printed(Printed),
}

/// The account's home folder, or `/` if it has none.
pub fn start_folder(gate: &Gate) -> Result<(File, &Path), Ending> {
    for start in [&gate.account.home, Path::new("/")] {
        if let Ok(opened) = os::open_path(None, start, os::Links::Follow) {
            return Ok((opened, start));
        }
    }
    check_no_shortage()?;
    Err(Ending::not_started(
        "the gate cannot open a folder to start in",
    ))
}

/// `paths` is the digest of what the operator was shown, if they were.
pub fn run(
    gate: &Gate,
    permit: &Permit,
    paths: Option<[u8; 32]>,
    stdio: &Stdio,
    stop: &Stop,
    deadline: Instant,
) -> Ran {
    let (cwd, start) = match start_folder(gate) {
        Ok(found) => found,
        Err(ending) => return ending.into(),
    };
    let mut shell = Shell {
        gate,
        permit,
        stop,
        deadline,
        cwd,
        logical_cwd: start.into(),
        status: 0,
        stdio,
        roots: OnceCell::new(),
        shown: None,
        notices: RefCell::default(),
        viewed: RefCell::default(),
        confinement: BTreeSet::new(),
        argv: Vec::new(),
        has_written: false,
        litter: Vec::new(),
        glob_budget: GlobBudget::default(),
    };

    let mut ending = shell.perform(paths).unwrap_or_else(|ending| ending);
    if let Err(shortage) = check_no_shortage() {
        ending = shortage;
        shell.notices.take();
    }

    ending = if shell.argv.is_empty() {
        ending
    } else {
        ending.after_commands(shell.has_written)
    };
    ending.notices = shell.notices.take();
    ending.notices.extend(notice_of_views(shell.viewed.take()));
    ending.confinement =
        (!shell.confinement.is_empty()).then(|| Vec::from_iter(shell.confinement).join(", "));
    Ran {
        ending,
        argv: shell.argv,
        litter: shell.litter,
    }
}

impl<'a> Shell<'a> {
    fn perform(&mut self, paths: Option<[u8; 32]>) -> Result<Ending, Ending> {
        if let Some(digest) = paths {
            let resolution = resolve::of(self.gate, self.permit, self.roots(), &self.logical_cwd)?;
            resolution.check_unchanged(&digest)?;
            self.shown = Some(resolution);
        }

        if let Some(op) = self.permit.file() {
            return self.file(op, self.stdio);
        }

        for (when, pipeline) in self.permit.script().flat() {
            if when.is_none_or(|when| when.holds(self.status)) {
                self.pipeline(pipeline)?;
                if pipeline.exits() {
                    break;
                }
            }
        }
        Ok(Ending::done(self.status))
    }

    /// Fails if the operator was shown this command's paths, and `real` was not among them.
    pub fn check_shown(&self, step: &Step, real: &Path) -> Result<(), Ending> {
        match &self.shown {
            Some(shown) => Ok(shown.check_shown(self.permit, step, &self.logical_cwd, real)?),
            None => Ok(()),
        }
    }

    fn pipeline(&mut self, pipeline: &'a Pipeline<Step>) -> Result<(), Ending> {
        let steps = &pipeline.commands;
        // Every path of the pipeline is judged before any of its commands starts.
        let mut stages = Vec::new();
        for (position, step) in steps.iter().enumerate() {
            stages.push(
                self.gate
                    .account_for(step)
                    .with_its_rights(|| self.stage(pipeline, position))?,
            );
        }
        self.interruption().map_or(Ok(()), Err)?;
        let mut processes = Vec::new();
        let started = os::shortage::noting(self.start(steps, stages, &mut processes));
        let last = process::wait(self, processes, started.is_err());
        let printed = started.map_err(|error| {
            Ending::not_started(format!("the gate cannot start a command: {error}"))
        })?;
        let last = last?;
        self.status = printed.unwrap_or(last);
        Ok(())
    }

    fn stage(
        &mut self,
        pipeline: &'a Pipeline<Step>,
        position: usize,
    ) -> Result<Stage<'a>, Ending> {
        let step = &pipeline.commands[position];
        let feeds_a_writer = pipeline.feeds_a_writer(position);

        let mut input = None;
        if let Some(word) = &step.streams.input {
            match self.open_input(step, word, feeds_a_writer)? {
                Ok(file) => input = Some(file.into()),
                Err(error) => return Ok(Stage::Printed(Printed::failure(&word.text, &error))),
            }
        }

        Ok(match &step.action {
            Action::File(_) => return Err(crate::core::policy::not_a_command().into()),
            Action::Builtin(builtin) => {
                Stage::Printed(self.builtin(builtin, pipeline.commands.len() == 1)?)
            }
            Action::Run(run) => match self.prepare(step, run, feeds_a_writer)? {
                Some(prepared) => Stage::Program(Box::new(prepared), input),
                None => Stage::Printed(Printed::error(
                    127,
                    format!("{}: command not found", run.typed),
                )),
            },
        })
    }

    /// The file of a `<`. A shell opens it, not the command, so it is the account's rights that count even under sudo.
    fn open_input(
        &self,
        step: &Step,
        word: &Word,
        feeds_a_writer: bool,
    ) -> Result<io::Result<File>, Ending> {
        let path = PathBuf::from(self.matches(&Arg::input(word))?.remove(0));
        let checked = check(
            self.roots(),
            &self.cwd,
            &path,
            PathUse::Read,
            &step.action.spared_for_input(),
        )?;
        self.check_shown(step, &checked.real)?;

        let open = || match &checked.file {
            Some(file) => open_for_reading(file, &checked.real),
            None => os::open_path(Some(&self.cwd), &path, os::Links::Follow)
                .and(Err(io::ErrorKind::NotFound.into())),
        };
        let opened = match self.gate.account.with_its_rights(open) {
            Ok(opened) => opened,
            failed => return Ok(failed),
        };

        let template = step.run().map(|run| &run.template);
        let writes = template.is_some_and(|template| template.class > Class::Read);
        let sight = if writes || feeds_a_writer {
            Sight::ExactOrNothing
        } else {
            Sight::Views
        };
        let passes_archives = writes || template.is_some_and(|template| template.sees_archives);
        let archives = if passes_archives {
            Archives::Passed
        } else {
            Archives::Searched
        };

        Ok(Ok(
            self.screened(opened, &checked, &word.text, sight, archives)?
        ))
    }

    /// `opened` itself, or its view.
    pub(super) fn screened(
        &self,
        opened: File,
        checked: &Checked,
        typed: &str,
        sight: Sight,
        archives: Archives,
    ) -> Result<File, Ending> {
        let is_late = self.lateness();
        let syntax = syntax_of(&self.roots().deny, &checked.real, &checked.link);
        let verdict =
            self.screen(sight, archives, &is_late)
                .examine(&opened, &checked.real, syntax);

        match verdict.map_err(|error| self.failed(error))? {
            Verdict::Whole => Ok(opened),
            Verdict::View(view) => {
                self.note_view(checked.real.clone());
                view.to_file().map_err(|error| self.failed(error))
            }
            Verdict::Closed(closed) => Err(self
                .interruption()
                .unwrap_or_else(|| closed.refusal(typed).into())),
        }
    }

    pub(super) fn screen<'s>(
        &'s self,
        sight: Sight,
        archives: Archives,
        is_late: &'s (dyn Fn() -> bool + Sync),
    ) -> Screen<'s> {
        Screen {
            deny: &self.roots().deny,
            sight,
            archives,
            is_late,
        }
    }

    /// Tells any thread whether the call should stop.
    pub(super) fn lateness(&self) -> impl Fn() -> bool + Sync + use<'a> {
        let stop = self.stop;
        let deadline = self.deadline;
        move || stop.reason().is_some() || Instant::now() >= deadline
    }

    pub(super) fn note_view(&self, real: PathBuf) {
        self.viewed.borrow_mut().insert(real);
    }

    /// Wires and starts every stage. Returns the last one's status if it was not a process.
    fn start(
        &mut self,
        steps: &'a [Step],
        stages: Vec<Stage<'a>>,
        processes: &mut Vec<Process<'a>>,
    ) -> io::Result<Option<u8>> {
        let null = OwnedFd::from(
            OpenOptions::new()
                .read(true)
                .write(true)
                .open("/dev/null")?,
        );
        let (mut piped, mut status) = (None::<OwnedFd>, None);
        for (position, (step, stage)) in steps.iter().zip(stages).enumerate() {
            let pipe = (position + 1 < steps.len()).then(io::pipe).transpose()?;
            let (next, stdout): (_, Option<OwnedFd>) = pipe
                .map(|(reader, writer)| (reader.into(), writer.into()))
                .unzip();
            let sink = |sink| match sink {
                Sink::Stdout => stdout.as_ref().unwrap_or(&self.stdio.stdout),
                Sink::Stderr => &self.stdio.stderr,
                Sink::Null => &null,
            };
            let (out, err) = (sink(step.streams.stdout), sink(step.streams.stderr));
            status = match stage {
                Stage::Printed(printed) => Some(print(printed, [out, err], stdout.as_ref())?),
                Stage::Program(prepared, input) => {
                    let own = self
                        .stdio
                        .input
                        .as_ref()
                        .filter(|_| position == 0 && prepared.run.reads_stdin);
                    let stdin = input.as_ref().or(piped.as_ref()).or(own).unwrap_or(&null);
                    let argv = prepared
                        .argv
                        .iter()
                        .map(|word| word.to_string_lossy().into_owned())
                        .collect();
                    let (filters, [out, err]) = self.filters(&prepared, [out, err], &null)?;
                    let process =
                        Process::start(self, step, *prepared, [stdin, &out, &err], filters)?;
                    self.argv.push(argv);
                    self.has_written |= step.class() > Class::Read;
                    self.confinement.insert(process.confinement.clone());
                    processes.push(process);
                    None
                }
            };
            piped = next;
        }
        Ok(status)
    }

    /// Puts a filter before each of a program's outputs, if they are to be hidden. Gives what it is to write to.
    fn filters(
        &self,
        prepared: &Prepared,
        sinks: [&OwnedFd; 2],
        null: &OwnedFd,
    ) -> io::Result<(Vec<Filter>, [OwnedFd; 2])> {
        let mut filters = Vec::new();
        let mut filtered = |sink: &OwnedFd, prints: Option<Prints>| match prints {
            Some(prints) if !std::ptr::eq(sink, null) => {
                let hider = prints.hider(
                    self.permit.role().clone(),
                    prepared.run.syntax_named(),
                    prepared.credentials.clone(),
                );
                let (filter, writer) = Filter::start(hider, sink)?;
                filters.push(filter);
                Ok(writer)
            }
            _ => sink.try_clone(),
        };

        let out = filtered(sinks[0], prepared.prints)?;
        // One filter keeps what goes to one place in order.
        let is_shared = std::ptr::eq(sinks[0], sinks[1]);
        let err = if is_shared {
            out.try_clone()?
        } else {
            filtered(sinks[1], prepared.prints.and(Some(Prints::Report)))?
        };
        Ok((filters, [out, err]))
    }

    pub fn roots(&self) -> &Bounds<'a> {
        self.roots
            .get_or_init(|| self.gate.bounds(self.permit.role()))
    }

    /// Why the line must not go on, if it must not.
    pub fn interruption(&self) -> Option<Ending> {
        if let Err(shortage) = check_no_shortage() {
            return Some(shortage);
        }
        let timed_out = || {
            let limit = humantime::format_duration(self.permit.timeout());
            Ending::new(
                Outcome::TimedOut,
                format!(
                    "timed out: stopped at the role's timeout of {limit}; the output so far is above"
                ),
            )
        };
        self.stop
            .reason()
            .map(Ending::from)
            .or_else(|| (Instant::now() >= self.deadline).then(timed_out))
    }

    pub fn notice(&self, mut notice: String) {
        let mut notices = self.notices.borrow_mut();
        notice.truncate(
            (0..=notice.len().min(2000))
                .rfind(|&end| notice.is_char_boundary(end))
                .unwrap_or(0),
        );
        match notices.len() {
            _ if notices.contains(&notice) => {}
            ..MAX_NOTICES => notices.push(notice),
            MAX_NOTICES => notices.push("more was withheld than is listed here".into()),
            _ => {}
        }
    }

    /// Keeps a temporary folder until the caller has its answer, if it holds nothing worth freeing sooner.
    pub fn discard(&mut self, temp: Option<TempDir>) {
        self.litter
            .extend(temp.filter(|_| self.permit.script().pipelines().count() == 1));
    }
}

fn notice_of_views(viewed: BTreeSet<PathBuf>) -> Option<String> {
    let mut names: Vec<_> = viewed
        .iter()
        .take(MAX_VIEWS_NAMED)
        .map(|path| path.display().to_string())
        .collect();
    if viewed.len() > names.len() {
        names.push(format!("and {} more", viewed.len() - names.len()));
    }

    let names = names.join(", ");
    let notice = format!(
        "hidden: secret values were read as {REDACTED} in {names}; a size, checksum, match or difference is of that view"
    );
    (!viewed.is_empty()).then_some(notice)
}

/// Writes what a built-in printed. What goes into `pipe` needs a thread, since the stage that reads it has yet to start.
fn print(printed: Printed, sinks: [&OwnedFd; 2], pipe: Option<&OwnedFd>) -> io::Result<u8> {
    for (sink, bytes) in sinks
        .into_iter()
        .zip([printed.stdout, printed.stderr])
        .filter(|(_, bytes)| !bytes.is_empty())
    {
        let mut file = File::from(sink.try_clone()?);
        let mut write = move || drop(file.write_all(&bytes));
        if pipe.is_some_and(|pipe| std::ptr::eq(pipe, sink)) {
            thread::Builder::new().spawn(write)?;
        } else {
            write();
        }
    }
    Ok(printed.status)
}

impl From<Ending> for Ran {
    fn from(ending: Ending) -> Ran {
        Ran {
            ending,
            argv: Vec::new(),
            litter: Vec::new(),
        }
    }
}
