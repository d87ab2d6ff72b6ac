//! What the evaluator asks of the server that a line runs on.

use std::io;
use std::path::{Path, PathBuf};

use super::state::State;
use crate::core::line::Pipeline;
use crate::core::policy::file::FileOp;
use crate::core::policy::server::Server;
use crate::core::policy::{Bounds, PathUse, Run, Step};
use crate::core::wire::Ending;

/// `'a` is the life of the line's `Permit`. Where a method takes a `step`, it works with the rights
/// of that command's account.
#[expect(
    async_fn_in_trait,
    reason = "no caller sends these futures to another thread"
)]
pub trait Backend<'a> {
    /// Who a built-in's complaint is from.
    const SPEAKER: &'static str;

    /// A folder that has been entered. Relative paths are joined to its path.
    type Folder: AsRef<Path>;

    /// The folder that a line starts in, and its name.
    fn start_folder(&self) -> Result<(Self::Folder, PathBuf), Ending>;

    type Server: Server;

    fn server(&self, step: &Step) -> Self::Server;

    /// The role's roots, as they are resolved on this server.
    async fn bounds<'s>(&'s self) -> Result<&'s Bounds<'a>, Ending>
    where
        'a: 's;

    /// Whether a path that is not granted is sure to be closed to every command of the line. One of
    /// several matches may then be withheld, where it would otherwise refuse the line.
    fn confines(&self, path_use: PathUse) -> bool;

    /// Does `work`, and fails if the call is told to stop or meets its deadline before it is done.
    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Ending>>) -> Result<T, Ending>;

    /// The path has been judged. The error is what `cd` would print.
    async fn enter(&self, step: &Step, folder: &Path) -> io::Result<Self::Folder>;

    /// `test -LETTER PATH`. The path has been judged.
    async fn test_file(
        &self,
        state: &State<'a, Self::Folder>,
        step: &Step,
        letter: char,
        path: &Path,
    ) -> Result<bool, Ending>;

    async fn find_program(&self, step: &Step, name: &str) -> Result<Option<PathBuf>, Ending>;

    /// Runs a pipeline, which has a stage for each command, and gives the last one's status.
    ///
    /// It must judge every path of the programs and of each `<` before it starts any of them, and
    /// must tell `state` of each program that it starts.
    async fn run(
        &self,
        state: &State<'a, Self::Folder>,
        pipeline: &'a Pipeline<Step>,
        stages: Vec<Stage<'a>>,
    ) -> Result<u8, Ending>;

    /// A file operation, which is alone in its line. Its path is yet to be judged.
    async fn operate(
        &self,
        state: &State<'a, Self::Folder>,
        op: &'a FileOp,
    ) -> Result<Ending, Ending>;
}

/// One command of a pipeline.
pub enum Stage<'a> {
    Program(&'a Run),
    Printed(Printed),
}

/// What a command that needed no process has to show.
#[derive(Debug, Default, PartialEq)]
pub struct Printed {
    pub status: u8,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Printed {
    pub fn status(status: u8) -> Self {
        Printed {
            status,
            ..Printed::default()
        }
    }

    pub fn text(stdout: Vec<u8>) -> Self {
        Printed {
            stdout,
            ..Printed::default()
        }
    }

    pub fn complaint(speaker: &str, status: u8, message: &str) -> Self {
        Printed {
            status,
            stdout: Vec::new(),
            stderr: format!("{speaker}: {message}\n").into(),
        }
    }

    /// In the words that a shell has for `error`.
    pub fn failure(speaker: &str, subject: &str, error: &io::Error) -> Self {
        let reason = match error.raw_os_error() {
            Some(code) => nix::Error::from_raw(code).desc().into(),
            None => error.to_string(),
        };
        Printed::complaint(speaker, 1, &format!("{subject}: {reason}"))
    }
}
