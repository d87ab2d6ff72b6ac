//! What the usual programs that change files do with the paths that they are given, so that the operator is shown it.
//!
//! This only informs. The sandbox holds a program to the write roots whatever is said here.

use super::{Arg, Run};

/// One changed path of a command.
pub(super) struct Operand<'a> {
    pub run: &'a Run,
    pub arg: &'a Arg,
    pub is_last: bool,
}

impl Operand<'_> {
    /// Whether the other operands land inside this one under their own names, if it is a folder.
    pub fn receives_the_others(&self, is_link: bool) -> bool {
        let takes_a_folder = matches!(self.program(), "mv" | "cp" | "ln" | "install");
        let replaces_it = self.has_flag('T', "--no-target-directory")
            || (is_link && self.program() == "ln" && self.has_flag('n', "--no-dereference"));

        self.is_last && takes_a_folder && !replaces_it && !self.names_its_folder_first()
    }

    /// Whether the command may change what this folder already holds. Any program may, but for these.
    pub fn may_reach_inside(&self, is_link: bool) -> bool {
        let means_the_link = is_link && !self.arg.word.text.ends_with(['/', '.']);

        match self.program() {
            "mkdir" | "rmdir" | "touch" | "ln" => false,
            "rm" | "unlink" => !means_the_link,
            "mv" if self.names_its_folder_first() => true,
            "mv" => !self.is_last && !means_the_link,
            _ => true,
        }
    }

    fn names_its_folder_first(&self) -> bool {
        self.has_flag('t', "--target-directory")
    }

    fn program(&self) -> &str {
        super::role::file_name(&self.run.program)
    }

    fn has_flag(&self, letter: char, in_full: &str) -> bool {
        let is_flag = |word: &str| match word.strip_prefix("--") {
            Some(_) => word.starts_with(in_full),
            None => word.starts_with('-') && word.contains(letter),
        };
        self.run.args.iter().any(|arg| is_flag(&arg.word.text))
    }
}
