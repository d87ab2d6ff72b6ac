//! A line as a tree. `C` is a [`Command`] as typed, or a step that the policy has matched.

use super::word::Word;

#[derive(Debug, Clone, PartialEq)]
pub struct Script<C = Command> {
    pub root: Node<C>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Node<C> {
    Pipeline(Pipeline<C>),
    /// `a; b`
    Sequence(Vec<Node<C>>),
    /// `a && b` or `a || b`. A longer chain nests in `first`.
    Conditional {
        first: Box<Node<C>>,
        when: When,
        then: Box<Node<C>>,
    },
}

/// Commands joined by `|`. There is at least one.
#[derive(Debug, Clone, PartialEq)]
pub struct Pipeline<C> {
    pub commands: Vec<C>,
}

/// What `&&` or `||` asks of the last exit status.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum When {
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

impl<C> Script<C> {
    /// In the order in which they are written.
    pub fn pipelines(&self) -> impl Iterator<Item = &Pipeline<C>> {
        self.root.pipelines()
    }

    pub fn commands(&self) -> impl Iterator<Item = &C> {
        self.pipelines().flat_map(|pipeline| &pipeline.commands)
    }

    /// The same tree with each pipeline replaced, in order, or the first error.
    pub fn try_map<D, E>(
        self,
        mut change: impl FnMut(Pipeline<C>) -> Result<Pipeline<D>, E>,
    ) -> Result<Script<D>, E> {
        Ok(Script {
            root: self.root.try_map(&mut change)?,
        })
    }
}

impl<C> Node<C> {
    pub fn pipelines(&self) -> impl Iterator<Item = &Pipeline<C>> {
        let mut next = Some(self);
        let mut later = Vec::new();

        std::iter::from_fn(move || {
            loop {
                match next.take().or_else(|| later.pop())? {
                    Node::Pipeline(pipeline) => return Some(pipeline),
                    Node::Sequence(nodes) => later.extend(nodes.iter().rev()),
                    Node::Conditional { first, then, .. } => later.extend([&**then, &**first]),
                }
            }
        })
    }

    fn try_map<D, E>(
        self,
        change: &mut impl FnMut(Pipeline<C>) -> Result<Pipeline<D>, E>,
    ) -> Result<Node<D>, E> {
        match self {
            Node::Pipeline(pipeline) => Ok(Node::Pipeline(change(pipeline)?)),
            Node::Sequence(nodes) => {
                let mut changed = Vec::new();
                for node in nodes {
                    changed.push(node.try_map(change)?);
                }
                Ok(Node::Sequence(changed))
            }
            Node::Conditional { first, when, then } => {
                let first = first.try_map(change)?.into();
                let then = then.try_map(change)?.into();
                Ok(Node::Conditional { first, when, then })
            }
        }
    }
}

impl When {
    pub fn holds(self, status: u8) -> bool {
        match self {
            When::Succeeded => status == 0,
            When::Failed => status != 0,
        }
    }
}

impl Default for Streams {
    fn default() -> Self {
        Streams {
            input: None,
            stdout: Sink::Stdout,
            stderr: Sink::Stderr,
        }
    }
}
