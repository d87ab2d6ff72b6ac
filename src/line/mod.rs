//! Text to [`Script`]: a closed subset of shell. Whatever is not modelled here is refused.

mod braces;
mod parse;
mod refusal;
#[cfg(test)]
mod tests;
mod text;
mod word;

pub use parse::parse;
pub use refusal::Refusal;
pub use text::{is_deceptive, quote, quote_all, visible};
pub use word::Word;

/// Longest line, in bytes.
pub const MAX_LINE: usize = 32 * 1024;
/// Most commands in one line.
pub const MAX_COMMANDS: usize = 64;
/// Most words in one line, counted after `{a,b}` lists are expanded.
pub const MAX_WORDS: usize = 2048;

/// A whole line. `C` is a [`Command`] as typed, or a step that the policy has matched.
#[derive(Debug, Clone, PartialEq)]
pub struct Script<C = Command> {
    pub pipelines: Vec<Pipeline<C>>,
}

/// Commands joined by `|`, and the condition under which they run.
#[derive(Debug, Clone, PartialEq)]
pub struct Pipeline<C> {
    pub when: When,
    pub commands: Vec<C>,
}

/// What the operator before a pipeline asks of the last exit status.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum When {
    Always,
    Succeeded,
    Failed,
}

/// One command as typed. It has at least one word.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Command {
    pub words: Vec<Word>,
    pub streams: Streams,
}

/// Where a command's streams lead once its redirections are applied, left to right.
#[derive(Debug, Clone, PartialEq)]
pub struct Streams {
    pub input: Option<Word>,
    pub stdout: Sink,
    pub stderr: Sink,
}

/// `Stdout` is the next command of the pipeline, if there is one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sink {
    Stdout,
    Stderr,
    Null,
}

impl Default for Streams {
    fn default() -> Self {
        Streams { input: None, stdout: Sink::Stdout, stderr: Sink::Stderr }
    }
}

impl<C> Pipeline<C> {
    pub fn runs_after(&self, status: u8) -> bool {
        self.when != if status == 0 { When::Failed } else { When::Succeeded }
    }
}

impl<C> Script<C> {
    pub fn commands(&self) -> impl Iterator<Item = &C> {
        self.pipelines.iter().flat_map(|pipeline| &pipeline.commands)
    }

    /// The same line with each command replaced, or the first error.
    pub fn try_map<D, E>(self, mut change: impl FnMut(C) -> Result<D, E>) -> Result<Script<D>, E> {
        let pipelines = self.pipelines.into_iter().map(|Pipeline { when, commands }| {
            Ok(Pipeline { when, commands: commands.into_iter().map(&mut change).collect::<Result<_, E>>()? })
        });
        Ok(Script { pipelines: pipelines.collect::<Result<_, E>>()? })
    }
}
