//! Working out a line's [`Resolution`]: where its paths lead now, without running any of it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::bounds::Bounds;
use super::deny::Spared;
use super::glob::GlobBudget;
use super::lexical::extend_lexically;
use super::path_use::PathUse;
use super::reach::{Operand, Rank};
use super::resolution::is_fleeting;
pub use super::resolution::{Fate, Place, Resolution, Resolved};
use super::search::find_denied;
use super::server::{Found, Kind, Server, exact_text};
use crate::core::line::{Node, Pipeline, Refusal, Word};
use crate::core::policy::{Action, Arg, Builtin, Class, Permit, Step, Test};

/// Whether there is anything to resolve.
pub fn names_paths(permit: &Permit) -> bool {
    let mut steps = permit.script().commands();
    steps.any(|step| !path_args(step).is_empty())
}

/// `server_for` gives the server as the account of that command sees it.
pub async fn resolve<S: Server>(
    permit: &Permit,
    bounds: &Bounds<'_>,
    start: &Path,
    server_for: impl Fn(&Step) -> S,
) -> Result<Resolution, Refusal> {
    let mut resolver = Resolver {
        bounds,
        cwd: start.into(),
        budget: GlobBudget::default(),
        has_changed: false,
        status: None,
        steps: Vec::new(),
    };

    let root = &permit.script().root;
    resolver.node(root, Turn::Certain, &server_for).await?;
    Ok(Resolution {
        steps: resolver.steps,
    })
}

struct Resolver<'a> {
    bounds: &'a Bounds<'a>,
    cwd: PathBuf,
    budget: GlobBudget,
    /// Some command so far changes things.
    has_changed: bool,
    /// The last exit status, where that can be known without running anything.
    status: Option<u8>,
    steps: Vec<Resolved>,
}

/// Whether a part of the line is sure to run.
#[derive(Clone, Copy, PartialEq)]
enum Turn {
    Certain,
    Possible,
}

/// What the paths of one command have come to so far.
struct Tally<'a, S> {
    bounds: &'a Bounds<'a>,
    server: &'a S,
    step: &'a Step,
    spared: &'a Spared,
    places: Vec<Place>,
    /// Folders whose content the command may change.
    changed_folders: Vec<PathBuf>,
    /// The operands' last names, which `mv a b FOLDER` gives to files in that folder.
    names: Vec<PathBuf>,
}

impl Resolver<'_> {
    async fn node<S: Server>(
        &mut self,
        node: &Node<Step>,
        turn: Turn,
        server_for: &impl Fn(&Step) -> S,
    ) -> Result<(), Refusal> {
        match node {
            Node::Pipeline(pipeline) => self.pipeline(pipeline, turn, server_for).await?,
            Node::Sequence(nodes) => {
                for node in nodes {
                    Box::pin(self.node(node, turn, server_for)).await?;
                }
            }
            Node::Conditional { first, when, then } => {
                Box::pin(self.node(first, turn, server_for)).await?;

                match self.status {
                    None => Box::pin(self.node(then, Turn::Possible, server_for)).await?,
                    Some(status) if when.holds(status) => {
                        Box::pin(self.node(then, turn, server_for)).await?
                    }
                    Some(_) => self.skip(then),
                }
            }
        }
        Ok(())
    }

    fn skip(&mut self, node: &Node<Step>) {
        for _ in node.pipelines().flat_map(|pipeline| &pipeline.commands) {
            self.steps.push(Resolved {
                fate: Fate::Skipped,
                ..Resolved::default()
            });
        }
    }

    async fn pipeline<S: Server>(
        &mut self,
        pipeline: &Pipeline<Step>,
        turn: Turn,
        server_for: &impl Fn(&Step) -> S,
    ) -> Result<(), Refusal> {
        let steps = &pipeline.commands[..];
        for step in steps {
            match self.step(&server_for(step), step).await {
                Ok(resolved) => self.steps.push(resolved),
                Err(refusal) => return Err(self.with_failed_cd(refusal)),
            }
        }

        // A `cd` in a longer pipeline moves nothing after it.
        self.status = None;
        if let [step] = steps
            && let Action::Builtin(Builtin::Cd(folder)) = &step.action
        {
            let fate = self.enter(&server_for(step), folder.as_ref()).await?;
            if turn == Turn::Certain && !self.has_changed {
                self.status = Some(if fate == Fate::MayRun { 0 } else { 1 });
            }
            if let Some(resolved) = self.steps.last_mut() {
                resolved.fate = fate;
            }
        }

        if steps.iter().any(|step| step.class() > Class::Read) {
            self.has_changed = true;
        }
        Ok(())
    }

    async fn step(&self, server: &impl Server, step: &Step) -> Result<Resolved, Refusal> {
        let spared = &spared_for(step);
        let mut tally = Tally {
            bounds: self.bounds,
            server,
            step,
            spared,
            places: Vec::new(),
            changed_folders: Vec::new(),
            names: Vec::new(),
        };

        let args = path_args(step);
        for (position, (arg, path_use)) in args.iter().enumerate() {
            let paths = self.expand(server, arg).await?;
            let full: Vec<_> = paths.iter().map(|path| self.cwd.join(path)).collect();
            let found = server.find(&full).await;

            let rank = if position + 1 == args.len() {
                Rank::Last
            } else {
                Rank::Earlier
            };
            tally.add_matches(arg, *path_use, rank, &found).await?;
        }

        let mut places = tally.places;
        places.sort_by(|a, b| (&a.real, &a.link).cmp(&(&b.real, &b.link)));
        let denied = find_denied(server, &self.bounds.deny, spared, tally.changed_folders).await;

        Ok(Resolved {
            fate: Fate::MayRun,
            cwd: exact_text(&self.cwd),
            places,
            follows_a_change: self.has_changed,
            denied: denied.paths,
            is_search_cut: denied.is_cut,
        })
    }

    /// Follows a `cd`.
    async fn enter(&mut self, server: &impl Server, folder: Option<&Arg>) -> Result<Fate, Refusal> {
        let Some(arg) = folder else {
            self.cwd = server.home().into();
            return Ok(Fate::MayRun);
        };

        let paths = self.expand(server, arg).await?;
        let mut logical = self.cwd.clone();
        extend_lexically(&mut logical, Path::new(&paths[0]));

        let found = server.find(std::slice::from_ref(&logical)).await.remove(0);
        if !self.bounds.may_enter(&found.real) && logical != server.home() {
            return Err(self.bounds.outside(&arg.word.text));
        }

        // An earlier command may be the one that makes it.
        if found.kind != Kind::Folder && !self.has_changed {
            return Ok(Fate::CannotEnter(exact_text(&logical)));
        }
        self.cwd = logical;
        Ok(Fate::MayRun)
    }

    async fn expand(&self, server: &impl Server, arg: &Arg) -> Result<Vec<OsString>, Refusal> {
        let expansion = self.bounds.expand(server, &self.cwd, arg, &self.budget);
        Ok(expansion.await?.paths)
    }

    fn with_failed_cd(&self, mut refusal: Refusal) -> Refusal {
        for step in &self.steps {
            if let Fate::CannotEnter(folder) = &step.fate {
                refusal.reason +=
                    &format!("; the cd before it fails, since {folder} is not a folder");
            }
        }
        refusal
    }
}

impl<S: Server> Tally<'_, S> {
    /// Takes all that one argument names.
    async fn add_matches(
        &mut self,
        arg: &Arg,
        path_use: PathUse,
        rank: Rank,
        matches: &[Found],
    ) -> Result<(), Refusal> {
        // A read goes on without those of a glob's matches that are refused.
        let may_withhold = matches.len() > 1 && self.step.class() == Class::Read;

        for found in matches {
            match self.check(arg, path_use, found).await {
                Ok(()) => {}
                Err(_) if may_withhold => continue,
                Err(refusal) => return Err(refusal),
            }

            if let Some(run) = self.step.run()
                && path_use == PathUse::Write
                && found.kind == Kind::Folder
            {
                let operand = Operand {
                    run,
                    arg,
                    rank,
                    is_link: found.link != found.real,
                };
                self.add_changed_folder(&operand, &found.real).await?;
            }
            self.add(found, path_use);
        }
        Ok(())
    }

    /// A refusal quotes the word as typed. Nobody has allowed the caller to see what it matches.
    async fn check(&self, arg: &Arg, path_use: PathUse, found: &Found) -> Result<(), Refusal> {
        self.bounds
            .check(self.server, &arg.word.text, path_use, self.spared, found)
            .await?;
        Ok(())
    }

    async fn add_changed_folder(
        &mut self,
        operand: &Operand<'_>,
        folder: &Path,
    ) -> Result<(), Refusal> {
        if operand.may_reach_inside() {
            self.changed_folders.push(folder.into());
        }
        if !operand.receives_the_others() {
            return Ok(());
        }

        let arrivals: Vec<_> = self.names.iter().map(|name| folder.join(name)).collect();
        for found in self.server.find(&arrivals).await {
            self.check(operand.arg, PathUse::Write, &found).await?;
            self.places.push(Place::of(&found, PathUse::Write));
        }
        Ok(())
    }

    fn add(&mut self, found: &Found, path_use: PathUse) {
        if let Some(name) = found.link.file_name() {
            self.names.push(name.into());
        }
        if !is_fleeting(&found.real) {
            self.places.push(Place::of(found, path_use));
        }
    }
}

fn spared_for(step: &Step) -> Spared {
    match &step.action {
        Action::Run(run) => run.template.spared.clone(),
        Action::File(op) => op.spared(),
        Action::Builtin(_) => Spared::ENV_FILES,
    }
}

/// Every path that a command opens or changes, the current folder included if it works on that.
fn path_args(step: &Step) -> Vec<(Arg, PathUse)> {
    let mut args = Vec::new();
    if let Some(input) = &step.streams.input {
        args.push(Arg::input(input));
    }

    match &step.action {
        Action::Run(run) => {
            args.extend_from_slice(&run.args);
            if let Some(path_use) = run.cwd {
                args.push(Arg::path(Word::literal("."), path_use));
            }
        }
        Action::File(op) => args.push(Arg::path(Word::literal(&op.path), op.path_use())),
        Action::Builtin(Builtin::Test {
            test: Test::File(_, arg),
            ..
        }) => args.push(arg.clone()),
        Action::Builtin(_) => {}
    }

    let mut paths = Vec::new();
    for arg in args {
        if let Some(path_use) = arg.path_use() {
            paths.push((arg, path_use));
        }
    }
    paths
}
