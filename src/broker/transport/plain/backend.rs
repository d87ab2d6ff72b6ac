//! What the evaluator asks of a plain host.

use std::io;
use std::path::{Path, PathBuf};

use futures_util::future::{join_all, try_join_all};
use russh_sftp::protocol::StatusCode;
use tokio::sync::OnceCell;

use super::command::{self, Speller};
use super::conduit::Conduit;
use super::exec::{Exec, Stdin};
use super::operation::{Operation, Stopped};
use super::remote::{Remote, has_status, kind_of};
use super::{get, names, put};
use crate::core::eval::{Backend, Printed, Stage, State};
use crate::core::line::{Pipeline, Refusal, Sink, quote_all};
use crate::core::policy::file::{FileOp, Part, Verb};
use crate::core::policy::server::Kind;
use crate::core::policy::{Bounds, PROGRAM_FOLDERS, PathUse, Permit, Step, Usable};
use crate::core::secrets::REDACTED;
use crate::core::wire::link::Input;
use crate::core::wire::{Ending, Stream};

/// The kernel takes 128 KiB for the one argument that sshd gives the shell. Past twice that, sshd
/// drops the connection.
const MAX_COMMAND: usize = 100_000;

pub(super) struct Plain<'a> {
    remote: &'a Remote,
    permit: &'a Permit,
    conduit: &'a Conduit,
    /// What the caller says that its input is.
    input: Input,
    bounds: OnceCell<Bounds<'a>>,
}

impl<'a> Backend<'a> for Plain<'a> {
    const SPEAKER: &'static str = "corvid-ssh";

    type Folder = PathBuf;
    type Server = &'a Remote;

    fn start_folder(&self) -> Result<(PathBuf, PathBuf), Ending> {
        Ok((self.remote.home.clone(), self.remote.home.clone()))
    }

    /// SFTP has only the account's own rights, whatever the command's are.
    fn server(&self, _: &Step) -> &'a Remote {
        self.remote
    }

    async fn bounds<'s>(&'s self) -> Result<&'s Bounds<'a>, Ending>
    where
        'a: 's,
    {
        Ok(self
            .bounds
            .get_or_try_init(|| self.remote.bounds(self.permit.role()))
            .await?)
    }

    fn confines(&self, _: PathUse) -> bool {
        false
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Ending>>) -> Result<T, Ending> {
        self.conduit.in_time(work).await
    }

    async fn enter(&self, _: &Step, folder: &Path) -> io::Result<PathBuf> {
        // The final `.` asks for a folder that may be entered.
        match self
            .remote
            .sftp
            .stat(format!("{}/.", folder.display()))
            .await
        {
            Ok(_) => Ok(folder.into()),
            Err(error) if has_status(&error, StatusCode::PermissionDenied) => {
                Err(nix::Error::EACCES.into())
            }
            Err(error) if has_status(&error, StatusCode::NoSuchFile) => {
                Err(nix::Error::ENOENT.into())
            }
            Err(error) => Err(io::Error::other(error.to_string())),
        }
    }

    /// It runs in the home folder, from where SFTP followed the path's links.
    async fn test_file(
        &self,
        state: &State<'a, PathBuf>,
        step: &Step,
        letter: char,
        path: &Path,
    ) -> Result<bool, Ending> {
        if path.as_os_str().is_empty() {
            return Ok(false);
        }
        let full = state.folder.join(path);
        let full = full.to_string_lossy();
        let option = format!("-{letter}");

        // Only a success is an answer, since sudo also fails with 1. A file that comes or goes
        // between the first two tests fails both, so there is a third.
        for holds in [true, false, true] {
            let mut words = command::launcher(step);
            words.push("test".into());
            if !holds {
                words.push("!".into());
            }
            words.extend([option.clone(), full.to_string()]);

            let line = command::in_folder(&self.remote.home, Stdin::Null, &quote_all(&words));
            if self.exec().run(&line, Stdin::Null, None).await? == 0 {
                return Ok(holds);
            }
        }
        Err(Refusal::new(
            path.to_string_lossy(),
            "the server could not run `test` on it",
        )
        .into())
    }

    async fn find_program(&self, _step: &Step, name: &str) -> Result<Option<PathBuf>, Ending> {
        let paths: Vec<_> = PROGRAM_FOLDERS
            .iter()
            .map(|folder| format!("{folder}/{name}"))
            .collect();
        let answers = join_all(paths.iter().map(|path| self.remote.sftp.stat(path))).await;

        for (path, answer) in paths.iter().zip(answers) {
            if let Ok(found) = answer
                && kind_of(&found.attrs) == Kind::File
                && found
                    .attrs
                    .permissions
                    .is_some_and(|mode| mode & 0o111 != 0)
            {
                return Ok(Some(path.into()));
            }
        }
        Ok(None)
    }

    async fn run(
        &self,
        state: &State<'a, PathBuf>,
        pipeline: &'a Pipeline<Step>,
        stages: Vec<Stage<'a>>,
    ) -> Result<u8, Ending> {
        let steps = &pipeline.commands;
        if let [Stage::Printed(printed)] = &stages[..]
            && steps[0].streams.input.is_none()
        {
            return self.in_time(self.print(&steps[0], printed)).await;
        }

        let takes_input =
            steps[0].streams.input.is_none() && steps[0].run().is_some_and(|run| run.reads_stdin);
        let stdin = if takes_input {
            Stdin::OfCaller
        } else {
            Stdin::Null
        };
        let line = self
            .in_time(self.line_for(state, steps, &stages, stdin))
            .await?;

        // The pipeline's commands have seen all of it by now, so this stops only accidents.
        let prints = steps
            .iter()
            .filter_map(Step::run)
            .find_map(|run| run.template.prints);
        let mut hider =
            prints.map(|prints| prints.hider(self.permit.role().clone(), None, Vec::new()));

        let status = self.exec().run(&line, stdin, hider.as_mut()).await?;
        for step in steps {
            state.note_started(step);
        }
        if hider.is_some_and(|hider| hider.has_hidden()) {
            state
                .notices
                .add(format!("hidden: secret values are shown as {REDACTED}"));
        }
        Ok(status)
    }

    async fn operate(&self, _: &State<'a, PathBuf>, op: &'a FileOp) -> Result<Ending, Ending> {
        let real = self.in_time(self.judged_path(op)).await?;
        let operation = Operation {
            remote: self.remote,
            op,
            conduit: self.conduit,
            real,
        };
        let max_output = self.permit.role().limits.output;

        let result = match &op.verb {
            Verb::Stat { follow: true } => operation.in_time(get::stat_target(&operation)).await,
            Verb::Stat { follow: false } => operation.in_time(get::stat_name(&operation)).await,
            Verb::List => operation.in_time(get::list(&operation)).await,
            Verb::Get(part) => get::get(&operation, *part, max_output).await,
            Verb::Copy => get::get(&operation, Part::Whole, max_output).await,
            Verb::Probe { .. } => operation.in_time(put::probe(&operation)).await,
            Verb::Put { .. } => put::put(&operation, self.input).await,
        };

        match result {
            Ok(ending) | Err(Stopped::Ended(ending)) => Ok(ending),
            Err(Stopped::Failed(error)) => operation.report(error).await,
        }
    }
}

impl<'a> Plain<'a> {
    pub fn new(remote: &'a Remote, permit: &'a Permit, conduit: &'a Conduit, input: Input) -> Self {
        Plain {
            remote,
            permit,
            conduit,
            input,
            bounds: OnceCell::new(),
        }
    }

    fn exec(&self) -> Exec<'a> {
        Exec {
            remote: self.remote,
            conduit: self.conduit,
        }
    }

    /// A built-in that stands alone needs no session.
    async fn print(&self, step: &Step, printed: &Printed) -> Result<u8, Ending> {
        let outputs = [
            (step.streams.stdout, &printed.stdout),
            (step.streams.stderr, &printed.stderr),
        ];
        for (sink, bytes) in outputs {
            let stream = match sink {
                Sink::Stdout => Stream::Stdout,
                Sink::Stderr => Stream::Stderr,
                Sink::Null => continue,
            };
            self.conduit.output(stream, &names::restored(bytes)).await;
        }
        Ok(printed.status)
    }

    /// The pipeline as shell text. Its commands' paths are judged side by side, to save round
    /// trips.
    async fn line_for(
        &self,
        state: &State<'a, PathBuf>,
        steps: &[Step],
        stages: &[Stage<'a>],
        stdin: Stdin,
    ) -> Result<String, Ending> {
        let spell = async |(step, stage)| {
            let speller = Speller {
                remote: self.remote,
                state,
                step,
                bounds: &self.bounds,
            };
            speller.command(stage).await
        };
        let commands = try_join_all(steps.iter().zip(stages).map(spell)).await?;

        let line = command::in_folder(&state.folder, stdin, &commands.join(" | "));
        if line.len() > MAX_COMMAND {
            let reason = format!(
                "with its globs expanded it has {} bytes, and a plain host takes {MAX_COMMAND}",
                line.len()
            );
            let refusal = Refusal::new(&steps[0].argv[0], reason);
            return Err(refusal.hint("a narrower pattern, or several calls").into());
        }
        Ok(line)
    }

    /// Where the path of a file operation leads, if the role allows that.
    async fn judged_path(&self, op: &FileOp) -> Result<String, Ending> {
        let bounds = self.bounds().await?;
        let found = self.remote.find_one(&self.remote.home.join(&op.path)).await;

        let usable = bounds
            .check(&self.remote, &op.path, op.path_use(), &op.spared(), &found)
            .await?;
        if usable == Usable::NameOnly && op.verb != (Verb::Stat { follow: false }) {
            return Err(bounds.outside(&op.path).into());
        }
        Ok(found.real.to_string_lossy().into())
    }
}
