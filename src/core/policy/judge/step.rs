//! One command of a line that has been judged.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::arg::Arg;
use super::builtin::Builtin;
use super::file::FileOp;
use super::prefix::Prefix;
use crate::core::line::{Pipeline, Streams};
use crate::core::policy::{Class, Needs, PathUse, Spared, Template};

#[derive(Debug)]
pub struct Step {
    /// The words as typed, prefixes included.
    pub argv: Vec<String>,
    pub prefix: Prefix,
    pub streams: Streams,
    pub action: Action,
}

#[derive(Debug)]
pub enum Action {
    Run(Run),
    Builtin(Builtin),
    /// It is alone in its line.
    File(FileOp),
}

#[derive(Debug)]
pub struct Run {
    pub template: Arc<Template>,
    /// The program as typed, and as the template names it. On the server they must be one file.
    pub typed: String,
    pub program: String,
    pub args: Vec<Arg>,
    /// Which of `args` are the template's `insert`.
    pub(super) inserted: Range<usize>,
    /// What the program will do with the current folder.
    pub cwd: Option<PathUse>,
    pub needs: Needs,
    /// It will read standard input, having no file to read in its place.
    pub reads_stdin: bool,
    /// The templates of the commands that it starts, as find's `-exec` does.
    pub inner: Vec<String>,
    pub follow_links: bool,
    /// It will open only some files of its trees.
    pub selects: bool,
}

impl Step {
    pub fn run(&self) -> Option<&Run> {
        match &self.action {
            Action::Run(run) => Some(run),
            _ => None,
        }
    }

    pub fn template(&self) -> &str {
        match &self.action {
            Action::Run(run) => &run.template.name,
            Action::Builtin(_) => "builtin",
            Action::File(op) => op.template(),
        }
    }

    pub fn class(&self) -> Class {
        if self.prefix.sudo {
            return Class::Admin;
        }
        match &self.action {
            Action::Run(run) => run.template.class,
            Action::Builtin(_) => Class::Read,
            Action::File(op) => op.class(),
        }
    }

    /// Whether it reads the standard input that it is started with.
    pub(super) fn reads_given_input(&self) -> bool {
        match &self.action {
            Action::Run(run) => run.reads_stdin && self.streams.input.is_none(),
            Action::Builtin(_) => false,
            Action::File(op) => op.class() == Class::Write,
        }
    }
}

impl Action {
    /// For the file of a `<`. A writer gets it as it is, and so gets no env file.
    pub fn spared_for_input(&self) -> Spared {
        match self {
            Action::Run(run) if run.template.class > Class::Read => Spared::NOTHING,
            _ => Spared::ENV_FILES,
        }
    }
}

impl Run {
    /// Whether it is a writer that reads a whole tree, as `cp -r` and `tar -c` do.
    pub fn copies_a_tree(&self) -> bool {
        self.template.class > Class::Read && self.has_path(PathUse::Tree)
    }

    pub fn reads_repository(&self) -> bool {
        self.has_path(PathUse::Repository)
    }

    /// The arguments, with the template's `insert` as this server's program can take it.
    pub fn args_for(&self, is_busybox: bool) -> Cow<'_, [Arg]> {
        if is_busybox && let Some(words) = &self.template.insert_for_busybox {
            let mut args = self.args.clone();
            args.splice(self.inserted.clone(), Arg::literals(words));
            return Cow::Owned(args);
        }
        Cow::Borrowed(&self.args)
    }

    fn has_path(&self, path_use: PathUse) -> bool {
        self.cwd == Some(path_use) || self.args.iter().any(|arg| arg.path == Some(path_use))
    }
}

impl Pipeline<Step> {
    /// Whether the output of the command at `position` may end up in a file.
    pub fn feeds_a_writer(&self, position: usize) -> bool {
        self.commands[position + 1..]
            .iter()
            .filter_map(Step::run)
            .any(|run| run.template.class > Class::Read)
    }

    /// Whether the line ends with this, if it runs.
    pub fn exits(&self) -> bool {
        match &self.commands[..] {
            [only] => matches!(only.action, Action::Builtin(Builtin::Exit(_))),
            _ => false,
        }
    }
}
