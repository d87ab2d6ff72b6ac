//! Where a line's paths lead now, worked out without running any of it.
//!
//! The operator is shown this, its digest is signed, and the server works it out again before the line starts.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::reach::Operand;
use super::server::{Found, Kind, Listing, REPOSITORY_SIGNS, Server, exact_text};
use super::{
    Action, Arg, Bounds, Builtin, Class, GlobBudget, PathUse, Permit, Spared, Step, Test,
    extend_lexically,
};
use crate::core::line::{Node, Pipeline, Refusal, Word};

/// How many names are examined, under the folders that one command may change, in search of denied ones.
const MAX_SEARCHED: usize = 200_000;
const MAX_DENIED_NAMED: usize = 20;
const MAX_NAMED_AS_CHANGED: usize = 5;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Resolution {
    /// One for each command of the line, in order.
    pub steps: Vec<Resolved>,
}

/// Paths are as [`exact_text`] writes them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Resolved {
    pub fate: Fate,
    pub cwd: String,
    pub places: Vec<Place>,
    /// An earlier command of the line changes things, so these paths may lead elsewhere by its turn.
    pub follows_a_change: bool,
    /// Denied files under the folders that it may change.
    pub denied: Vec<String>,
    /// There may be more of those.
    pub is_search_cut: bool,
}

/// What can be said of a command's turn before anything runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    #[default]
    MayRun,
    /// It is a `cd` to this path, which is no folder.
    CannotEnter(String),
    /// The outcome of a `cd` before it rules it out, so its paths were not resolved.
    Skipped,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub link: String,
    pub real: String,
    pub kind: Kind,
    pub is_changed: bool,
}

/// What a server holds a line to, once its paths have been shown.
impl Resolution {
    pub fn digest(&self) -> [u8; 32] {
        Sha256::digest(serde_json::to_vec(self).expect("plain data has a JSON form")).into()
    }

    pub fn check_unchanged(&self, shown: &[u8; 32]) -> Result<(), Refusal> {
        if self.digest() == *shown {
            return Ok(());
        }

        let places = self.steps.iter().flat_map(|step| &step.places);
        let mut now: Vec<_> = places
            .take(MAX_NAMED_AS_CHANGED + 1)
            .map(Place::to_string)
            .collect();
        if let Some(more) = now.get_mut(MAX_NAMED_AS_CHANGED) {
            *more = "and more".into();
        }

        let mut refusal = changed("(its paths)");
        refusal.reason += &format!("; it now names {}", now.join(", "));
        Err(refusal)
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

    /// Checks a path of `step` at the moment of its use. Earlier commands of the line may have taken a long time.
    pub fn check_shown(
        &self,
        permit: &Permit,
        step: &Step,
        cwd: &Path,
        real: &Path,
    ) -> Result<(), Refusal> {
        let mut pairs = permit.script().commands().zip(&self.steps);
        let Some((_, resolved)) = pairs.find(|(own, _)| std::ptr::eq(*own, step)) else {
            return Err(changed(""));
        };

        let text = exact_text(real);
        let is_shown = resolved
            .places
            .binary_search_by(|place| place.real.cmp(&text))
            .is_ok();
        if is_shown || is_fleeting(real) {
            return Ok(());
        }

        // A `cd` that was taken to succeed has failed, or the other way round.
        if exact_text(cwd) != resolved.cwd {
            let reason = format!(
                "it would run in {}, which is not the folder that it was shown in",
                cwd.display()
            );
            return Err(Refusal::new(text, reason)
                .hint("full paths, or each cd joined to what follows by &&"));
        }
        if resolved.follows_a_change {
            Ok(())
        } else {
            Err(changed(&text))
        }
    }
}

impl Place {
    fn of(Found { real, link, kind }: Found, path_use: PathUse) -> Place {
        Place {
            link: exact_text(&link),
            real: exact_text(&real),
            kind,
            is_changed: path_use == PathUse::Write,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Place {
            link, real, kind, ..
        } = self;
        let kind = match kind {
            Kind::Absent => "not there yet",
            Kind::File => "a file",
            Kind::Folder => "a folder",
            Kind::Stream | Kind::Other => "a special file",
            Kind::Unseen => "the account cannot see what is there",
        };
        if link == real {
            write!(f, "{real} ({kind})")
        } else {
            write!(f, "{link}, a link to {real} ({kind})")
        }
    }
}

fn changed(word: &str) -> Refusal {
    Refusal::new(
        word,
        "what the line names on the server has changed since it was shown for approval",
    )
    .hint("send it again; changes that build on each other go in one line, joined by &&")
}

/// Processes come and go, and no root under /proc can be written.
fn is_fleeting(real: &Path) -> bool {
    real.starts_with("/proc")
}

/// Whether there is anything to resolve.
pub fn names_paths(permit: &Permit) -> bool {
    permit
        .script()
        .commands()
        .any(|step| !path_args(step).is_empty())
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
        resolution: Resolution::default(),
    };
    resolver
        .node(&permit.script().root, Turn::Certain, &server_for)
        .await?;
    Ok(resolver.resolution)
}

struct Resolver<'a> {
    bounds: &'a Bounds<'a>,
    cwd: PathBuf,
    budget: GlobBudget,
    has_changed: bool,
    /// The last exit status, where that can be known without running anything.
    status: Option<u8>,
    resolution: Resolution,
}

/// Whether a part of the line is sure to run.
#[derive(Clone, Copy, PartialEq)]
enum Turn {
    Certain,
    Possible,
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
            self.resolution.steps.push(Resolved {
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
        for step in &pipeline.commands {
            let resolved = self.step(&server_for(step), step).await;
            let resolved = resolved.map_err(|refusal| self.resolution.with_failed_cd(refusal))?;
            self.resolution.steps.push(resolved);
        }

        self.status = None;
        if let [
            step @ Step {
                action: Action::Builtin(Builtin::Cd(folder)),
                ..
            },
        ] = &pipeline.commands[..]
        {
            let fate = self.enter(&server_for(step), folder.as_ref()).await?;
            if turn == Turn::Certain && !self.has_changed {
                self.status = Some(u8::from(fate != Fate::MayRun));
            }
            if let Some(resolved) = self.resolution.steps.last_mut() {
                resolved.fate = fate;
            }
        }

        self.has_changed |= pipeline
            .commands
            .iter()
            .any(|step| step.class() > Class::Read);
        Ok(())
    }

    async fn step(&self, server: &impl Server, step: &Step) -> Result<Resolved, Refusal> {
        let spared = &match &step.action {
            Action::Run(run) => run.template.spared.clone(),
            Action::File(op) => op.spared(),
            Action::Builtin(_) => Spared::ENV_FILES,
        };
        let mut places = Vec::new();
        let mut changed_folders = Vec::new();

        // The last names of the operands so far, which `mv a b FOLDER` gives to files in that folder.
        let mut names = Vec::new();

        let args = path_args(step);
        for (position, arg) in args.iter().enumerate() {
            let Some(path_use) = arg.path_use() else {
                continue;
            };
            let paths = self
                .bounds
                .expand(server, &self.cwd, arg, &self.budget)
                .await?
                .paths;
            let full: Vec<_> = paths.iter().map(|path| self.cwd.join(path)).collect();

            for found in server.find(&full).await {
                // A refusal quotes the word as typed. Nobody has allowed the caller to see what it matches.
                let checked = self
                    .bounds
                    .check(server, &arg.word.text, path_use, spared, &found)
                    .await;
                let may_be_withheld = paths.len() > 1 && step.class() == Class::Read;
                if may_be_withheld && checked.is_err() {
                    continue;
                }
                checked?;

                if let Some(run) = step.run()
                    && path_use == PathUse::Write
                    && found.kind == Kind::Folder
                {
                    let operand = Operand {
                        run,
                        arg,
                        is_last: position + 1 == args.len(),
                    };
                    let is_link = found.link != found.real;
                    if operand.may_reach_inside(is_link) {
                        changed_folders.push(found.real.clone());
                    }
                    if operand.receives_the_others(is_link) {
                        places.extend(
                            self.arrivals(server, arg, spared, &found.real, &names)
                                .await?,
                        );
                    }
                }

                names.extend(found.link.file_name().map(PathBuf::from));
                if !is_fleeting(&found.real) {
                    places.push(Place::of(found, path_use));
                }
            }
        }
        places.sort_by(|a, b| (&a.real, &a.link).cmp(&(&b.real, &b.link)));

        let mut resolved = Resolved {
            cwd: exact_text(&self.cwd),
            places,
            follows_a_change: self.has_changed,
            ..Resolved::default()
        };
        self.find_denied(server, changed_folders, spared, &mut resolved)
            .await;
        Ok(resolved)
    }

    /// The files that `names` would make or replace in `folder`.
    async fn arrivals(
        &self,
        server: &impl Server,
        arg: &Arg,
        spared: &Spared,
        folder: &Path,
        names: &[PathBuf],
    ) -> Result<Vec<Place>, Refusal> {
        let paths: Vec<_> = names.iter().map(|name| folder.join(name)).collect();

        let mut places = Vec::new();
        for found in server.find(&paths).await {
            self.bounds
                .check(server, &arg.word.text, PathUse::Write, spared, &found)
                .await?;
            places.push(Place::of(found, PathUse::Write));
        }
        Ok(places)
    }

    /// Follows a `cd`.
    async fn enter(&mut self, server: &impl Server, folder: Option<&Arg>) -> Result<Fate, Refusal> {
        let Some(arg) = folder else {
            self.cwd = server.home().into();
            return Ok(Fate::MayRun);
        };

        let mut logical = self.cwd.clone();
        let typed = self
            .bounds
            .expand(server, &self.cwd, arg, &self.budget)
            .await?
            .paths
            .remove(0);
        extend_lexically(&mut logical, Path::new(&typed));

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

    async fn find_denied<S: Server>(
        &self,
        server: &S,
        mut folders: Vec<PathBuf>,
        spared: &Spared,
        resolved: &mut Resolved,
    ) {
        let mut searched = 0;
        let mut listed = 0;
        let mut has_gap = false;

        while !folders.is_empty() && searched < MAX_SEARCHED && listed < S::MOST_FOLDERS_SEARCHED {
            let batch = folders.split_off(folders.len().saturating_sub(64));
            for (folder, listing) in batch.iter().zip(server.list(&batch).await) {
                listed += 1;
                has_gap |= matches!(listing, Listing::TooLong);
                let Listing::Names(mut names) = listing else {
                    continue;
                };
                names.sort_by(|a, b| a.0.cmp(&b.0));
                searched += names.len();

                if REPOSITORY_SIGNS
                    .iter()
                    .all(|sign| names.iter().any(|(name, _)| name == sign))
                {
                    resolved
                        .denied
                        .extend((!spared.has_repositories()).then(|| exact_text(folder)));
                    continue;
                }
                for (name, kind) in names {
                    let path = folder.join(name);
                    if self.bounds.deny.naming(&path, spared).is_some() {
                        resolved.denied.push(exact_text(&path));
                    } else if kind == Kind::Folder {
                        folders.push(path);
                    }
                }
            }
        }

        resolved.denied.sort();
        resolved.denied.dedup();
        resolved.is_search_cut =
            has_gap || !folders.is_empty() || resolved.denied.len() > MAX_DENIED_NAMED;
        resolved.denied.truncate(MAX_DENIED_NAMED);
    }
}

/// Every path that a command opens or changes, the current folder included if it works on that.
fn path_args(step: &Step) -> Vec<Arg> {
    let mut args: Vec<_> = step.streams.input.iter().map(Arg::input).collect();
    match &step.action {
        Action::Run(run) => {
            args.extend_from_slice(&run.args);
            args.extend(
                run.cwd
                    .map(|path_use| Arg::path(Word::literal("."), path_use)),
            );
        }
        Action::File(op) => args.push(Arg::path(Word::literal(&op.path), op.path_use())),
        Action::Builtin(Builtin::Test {
            test: Test::File(_, arg),
            ..
        }) => args.push(arg.clone()),
        Action::Builtin(_) => {}
    }
    args.retain(|arg| arg.path_use().is_some());
    args
}
