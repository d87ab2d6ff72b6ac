//! Following a line's tree.

use std::ops::ControlFlow;

use super::backend::{Backend, Stage};
use super::builtins::{Builtins, Move};
use super::state::State;
use crate::core::line::{Node, Pipeline};
use crate::core::policy::resolve::{self as paths, Resolution};
use crate::core::policy::{Action, Class, Permit, Step, not_a_command};
use crate::core::wire::Ending;

/// How a line ended, before its caller is told.
pub struct Evaluated {
    pub ending: Ending,
    pub notices: Vec<String>,
    /// The highest class of a program that was started.
    started: Option<Class>,
}

struct Evaluator<'a, 'b, B: Backend<'a>> {
    backend: &'b B,
    state: State<'a, B::Folder>,
}

/// Runs a line. `approved_paths` is the digest of the resolution that the operator was shown.
pub async fn run<'a, B: Backend<'a>>(
    permit: &'a Permit,
    backend: &B,
    approved_paths: Option<[u8; 32]>,
) -> Evaluated {
    let state = match backend.start_folder() {
        Ok((folder, name)) => State::new(permit, folder, name),
        Err(ending) => {
            return Evaluated {
                ending,
                notices: Vec::new(),
                started: None,
            };
        }
    };

    let mut evaluator = Evaluator { backend, state };
    let (Ok(ending) | Err(ending)) = evaluator.line(approved_paths).await;

    let state = evaluator.state;
    Evaluated {
        ending,
        notices: state.notices.into_list(),
        started: state.started.get(),
    }
}

/// Where a line's paths lead now. Nothing runs.
pub async fn resolve<'a, B: Backend<'a>>(
    permit: &'a Permit,
    backend: &B,
) -> Result<Resolution, Ending> {
    let (_, start) = backend.start_folder()?;
    let work = async {
        let bounds = backend.bounds().await?;
        Ok(paths::resolve(permit, bounds, &start, |step| backend.server(step)).await?)
    };
    backend.in_time(work).await
}

impl<'a, B: Backend<'a>> Evaluator<'a, '_, B> {
    async fn line(&mut self, approved_paths: Option<[u8; 32]>) -> Result<Ending, Ending> {
        let permit = self.state.permit;

        // The operator approved paths as well as words, and a link may have moved since.
        if let Some(digest) = approved_paths {
            let resolution = resolve(permit, self.backend).await?;
            resolution.check_unchanged(&digest)?;
            self.state.shown = Some(resolution);
        }

        if let Some(op) = permit.file() {
            return self.backend.operate(&self.state, op).await;
        }

        // Whether it ran to its end or met `exit`, the line has the last status.
        let _ = self.node(&permit.script().root).await?;
        Ok(Ending::done(self.state.status))
    }

    /// Breaks at `exit`.
    async fn node(&mut self, node: &'a Node<Step>) -> Result<ControlFlow<()>, Ending> {
        match node {
            Node::Pipeline(pipeline) => {
                self.pipeline(pipeline).await?;
                if pipeline.exits() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Node::Sequence(nodes) => {
                for node in nodes {
                    if Box::pin(self.node(node)).await?.is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
            }
            Node::Conditional { first, when, then } => {
                if Box::pin(self.node(first)).await?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
                if when.holds(self.state.status) {
                    return Box::pin(self.node(then)).await;
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn pipeline(&mut self, pipeline: &'a Pipeline<Step>) -> Result<(), Ending> {
        let (stages, moved) = self.backend.in_time(self.stages(pipeline)).await?;
        self.state.status = self.backend.run(&self.state, pipeline, stages).await?;

        // In a shell, a `cd` beside a pipe runs in a process of its own, and moves nothing.
        if let Some(Move { folder, name }) = moved
            && pipeline.commands.len() == 1
            && self.state.status == 0
        {
            self.state.folder = folder;
            self.state.folder_name = name;
        }
        Ok(())
    }

    /// Answers the built-ins. Also gives where a `cd` among them leads.
    async fn stages(
        &self,
        pipeline: &'a Pipeline<Step>,
    ) -> Result<(Vec<Stage<'a>>, Option<Move<B::Folder>>), Ending> {
        let mut stages = Vec::new();
        let mut moved = None;

        for step in &pipeline.commands {
            let stage = match &step.action {
                Action::Run(run) => Stage::Program(run),
                Action::Builtin(builtin) => {
                    let builtins = Builtins {
                        backend: self.backend,
                        state: &self.state,
                        step,
                    };
                    Stage::Printed(builtins.answer(builtin, &mut moved).await?)
                }
                Action::File(_) => return Err(not_a_command().into()),
            };
            stages.push(stage);
        }
        Ok((stages, moved))
    }
}

impl Evaluated {
    /// A line that stopped after some of its programs had run must not pass for one that ran
    /// nothing.
    pub fn into_ending(self) -> Ending {
        let mut ending = match self.started {
            Some(class) => self.ending.after_commands(class > Class::Read),
            None => self.ending,
        };
        ending.notices.extend(self.notices);
        ending
    }
}
