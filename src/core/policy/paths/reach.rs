//! What the usual programs that change files do with the paths that they are given, so that the
//! operator is shown it.
//!
//! This only informs. The sandbox holds a program to the write roots whatever is said here.

use crate::core::policy::programs::bare_name;
use crate::core::policy::{Arg, Run};

/// A folder that a command is given to change.
pub(super) struct Operand<'a> {
    pub run: &'a Run,
    pub arg: &'a Arg,
    pub rank: Rank,
    pub is_link: bool,
}

/// Where an argument stands among a command's paths.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rank {
    Earlier,
    Last,
}

impl Operand<'_> {
    /// Whether the other operands land inside this one under their own names.
    pub fn receives_the_others(&self) -> bool {
        let takes_a_folder = matches!(self.program(), "mv" | "cp" | "ln" | "install");
        let replaces_it = self.has_flag('T', "--no-target-directory")
            || (self.is_link && self.program() == "ln" && self.has_flag('n', "--no-dereference"));

        self.rank == Rank::Last && takes_a_folder && !replaces_it && !self.names_its_folder_first()
    }

    /// Whether the command may change what this folder already holds. Any program may, but for
    /// these.
    pub fn may_reach_inside(&self) -> bool {
        let means_the_link = self.is_link && !self.arg.word.text.ends_with(['/', '.']);

        match self.program() {
            "mkdir" | "rmdir" | "touch" | "ln" => false,
            "rm" | "unlink" => !means_the_link,
            "mv" if self.names_its_folder_first() => true,
            "mv" => self.rank != Rank::Last && !means_the_link,
            _ => true,
        }
    }

    fn names_its_folder_first(&self) -> bool {
        self.has_flag('t', "--target-directory")
    }

    fn program(&self) -> &str {
        bare_name(&self.run.program)
    }

    fn has_flag(&self, letter: char, in_full: &str) -> bool {
        let mut words = self.run.args.iter().map(|arg| &arg.word.text);
        words.any(|word| {
            if word.starts_with("--") {
                word.starts_with(in_full)
            } else {
                word.starts_with('-') && word.contains(letter)
            }
        })
    }
}
