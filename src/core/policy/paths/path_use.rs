//! The ways in which a command can use a path.

/// What the program does with a path, which decides what its sandbox grants.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PathUse {
    /// Names and sizes, down a whole tree. No content.
    Look,
    /// The content of one file.
    Read,
    /// The content of a file, or of everything under a folder but the denied names.
    Tree,
    /// The whole git repository around a folder.
    Repository,
    Write,
    /// A path that the operator wrote into the template, which needs no root.
    Fixed,
}
