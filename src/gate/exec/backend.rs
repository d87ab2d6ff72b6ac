//! The evaluator's backend on this server. It asks only the kernel, so its futures never wait.

use std::cell::{OnceCell, RefCell};
use std::io;
use std::path::{Path, PathBuf};

use super::pipeline::{Job, Ready, Wiring};
use super::prepare::Preparer;
use super::supervise::Supervisor;
use super::trace::Trace;
use super::{file_test, program};
use crate::core::eval::{Backend, Printed, Stage, State};
use crate::core::line::Pipeline;
use crate::core::policy::file::FileOp;
use crate::core::policy::{Bounds, PathUse, Permit, Step};
use crate::core::wire::Ending;
use crate::gate::accounts::Accounts;
use crate::gate::confine::{Downstream, Scope, Viewed, is_sure_to_close};
use crate::gate::files::FileServer;
use crate::gate::kernel::{Kernel, bounds_of};
use crate::gate::landlock::Landlock;
use crate::gate::paths::Folder;
use crate::gate::state::StateFolder;
use crate::gate::stdio::Stdio;
use crate::gate::stop::{Deadline, check_no_shortage};
use crate::gate::trust::Controls;
use crate::os;

/// What is the same for every line that this process runs.
pub struct Machine {
    pub accounts: Accounts,
    pub landlock: Landlock,
    pub controls: Controls,
    pub state_folder: StateFolder,
}

/// Serves one line.
pub struct LocalBackend<'a> {
    machine: &'a Machine,
    permit: &'a Permit,
    stdio: &'a Stdio,
    deadline: Deadline<'a>,
    /// A line such as `true` or `pwd` never needs them.
    bounds: OnceCell<Bounds<'a>>,
    viewed: Viewed,
    trace: RefCell<Trace>,
}

impl Machine {
    pub fn home(&self) -> &Path {
        &self.accounts.login.home
    }

    /// The account's home folder, or `/` if it has none.
    pub fn start_folder(&self) -> Result<(Folder, PathBuf), Ending> {
        for start in [self.home(), Path::new("/")] {
            if let Ok(folder) = Folder::open(start) {
                return Ok((folder, start.into()));
            }
        }

        check_no_shortage()?;
        Err(Ending::not_started(
            "the gate cannot open a folder to start in",
        ))
    }

    pub fn kernel_for(&self, step: &Step) -> Kernel<'_> {
        Kernel {
            home: self.home(),
            acting_as: Some(self.accounts.of_step(step)),
        }
    }
}

impl<'a> Backend<'a> for LocalBackend<'a> {
    const SPEAKER: &'static str = "corvid-gate";

    type Folder = Folder;
    type Server = Kernel<'a>;

    fn start_folder(&self) -> Result<(Folder, PathBuf), Ending> {
        self.machine.start_folder()
    }

    fn server(&self, step: &Step) -> Kernel<'a> {
        self.machine.kernel_for(step)
    }

    async fn bounds<'s>(&'s self) -> Result<&'s Bounds<'a>, Ending>
    where
        'a: 's,
    {
        Ok(self.resolved_bounds())
    }

    fn confines(&self, path_use: PathUse) -> bool {
        is_sure_to_close(self.permit, self.machine.landlock, path_use)
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Ending>>) -> Result<T, Ending> {
        let done = work.await?;
        self.deadline.check()?;
        Ok(done)
    }

    async fn enter(&self, step: &Step, folder: &Path) -> io::Result<Folder> {
        // The final `.` asks for a folder that may be entered.
        let account = self.machine.accounts.of_step(step);
        account.with_its_rights(|| Folder::open(&folder.join(".")))
    }

    async fn test_file(
        &self,
        state: &State<'a, Folder>,
        step: &Step,
        letter: char,
        path: &Path,
    ) -> Result<bool, Ending> {
        let accounts = &self.machine.accounts;
        let tested = accounts
            .of_step(step)
            .with_its_rights(|| file_test::holds(&state.folder.file, letter, path));

        match tested {
            Ok(holds) => Ok(holds),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                let account = &accounts.login.name;
                let path = path.display();
                state.notices.add(format!(
                    "test may be wrong: the account {account} cannot see {path}"
                ));
                Ok(false)
            }
            Err(_) => Ok(false),
        }
    }

    async fn find_program(&self, step: &Step, name: &str) -> Result<Option<PathBuf>, Ending> {
        let account = self.machine.accounts.of_step(step);
        match account.with_its_rights(|| program::find(name)) {
            Ok(Some(program)) => Ok(Some(program.path)),
            // One that is not root's would never be started.
            Ok(None) | Err(_) => Ok(None),
        }
    }

    async fn run(
        &self,
        state: &State<'a, Folder>,
        pipeline: &'a Pipeline<Step>,
        stages: Vec<Stage<'a>>,
    ) -> Result<u8, Ending> {
        // Every path of the pipeline is judged before any of its commands starts.
        let mut jobs = Vec::new();
        for (position, (step, stage)) in pipeline.commands.iter().zip(stages).enumerate() {
            let downstream = Downstream::of(pipeline, position);
            let account = self.machine.accounts.of_step(step);
            let ready =
                account.with_its_rights(|| self.make_ready(state, step, stage, downstream))?;
            jobs.push(Job { step, ready });
        }
        self.deadline.check()?;

        self.start_and_wait(state, jobs)
    }

    async fn operate(&self, state: &State<'a, Folder>, op: &'a FileOp) -> Result<Ending, Ending> {
        let server = FileServer {
            scope: self.scope(state),
            stdio: self.stdio,
            account: &self.machine.accounts.login,
            controls: &self.machine.controls,
            state_folder: &self.machine.state_folder,
        };
        server.serve(op)
    }
}

impl<'a> LocalBackend<'a> {
    pub fn new(
        machine: &'a Machine,
        permit: &'a Permit,
        stdio: &'a Stdio,
        deadline: Deadline<'a>,
    ) -> Self {
        LocalBackend {
            machine,
            permit,
            stdio,
            deadline,
            bounds: OnceCell::new(),
            viewed: Viewed::default(),
            trace: RefCell::default(),
        }
    }

    pub fn finish(self) -> (Trace, Viewed) {
        (self.trace.into_inner(), self.viewed)
    }

    /// Judges a command's paths, opens its `<`, and builds its sandbox.
    fn make_ready<'s>(
        &'s self,
        state: &'s State<'a, Folder>,
        step: &'s Step,
        stage: Stage<'s>,
        downstream: Downstream,
    ) -> Result<Ready<'s>, Ending> {
        let mut input = None;
        if let Some(word) = &step.streams.input {
            match self.preparer(state).open_input(step, word, downstream)? {
                Ok(file) => input = Some(file.into()),
                Err(error) => {
                    let failure = Printed::failure(Self::SPEAKER, &word.text, &error);
                    return Ok(Ready::Printed(failure));
                }
            }
        }

        let run = match stage {
            Stage::Printed(printed) => return Ok(Ready::Printed(printed)),
            Stage::Program(run) => run,
        };
        let Some(prepared) = self.preparer(state).prepare(step, run, downstream)? else {
            let message = format!("{}: command not found", run.typed);
            return Ok(Ready::Printed(Printed::complaint(
                Self::SPEAKER,
                127,
                &message,
            )));
        };
        Ok(Ready::Program {
            prepared: Box::new(prepared),
            input,
        })
    }

    fn start_and_wait(&self, state: &State<'a, Folder>, jobs: Vec<Job>) -> Result<u8, Ending> {
        let mut trace = self.trace.borrow_mut();
        let mut supervisor = Supervisor::new(self.deadline, &state.notices);

        let wiring = Wiring {
            stdio: self.stdio,
            state,
        };
        let started = os::shortage::noting(wiring.start(jobs, &mut supervisor, &mut trace));
        if started.is_err() {
            supervisor.kill_all();
        }

        // Where another pipeline may follow, the space of a temporary folder is freed at once.
        let is_only_pipeline = self.permit.script().pipelines().count() == 1;
        let waited = supervisor.wait(|temp| {
            if is_only_pipeline {
                trace.litter.push(temp);
            }
        });

        let printed_status = started.map_err(|error| {
            Ending::not_started(format!("the gate cannot start a command: {error}"))
        })?;
        let process_status = waited?;
        Ok(printed_status.unwrap_or(process_status))
    }

    fn preparer<'s>(&'s self, state: &'s State<'a, Folder>) -> Preparer<'s> {
        Preparer {
            scope: self.scope(state),
            accounts: &self.machine.accounts,
            controls: &self.machine.controls,
            landlock: self.machine.landlock,
        }
    }

    fn scope<'s>(&'s self, state: &'s State<'a, Folder>) -> Scope<'s> {
        Scope {
            state,
            bounds: self.resolved_bounds(),
            home: self.machine.home(),
            deadline: self.deadline,
            viewed: &self.viewed,
        }
    }

    fn resolved_bounds(&self) -> &Bounds<'a> {
        self.bounds
            .get_or_init(|| bounds_of(self.permit.role(), self.machine.home()))
    }
}
