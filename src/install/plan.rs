//! Changes that are listed before any is made, and all taken back if the install cannot finish.

use std::io::{self, Write};
use std::path::Path;

use super::proof;
use super::step::{Content, FOR_GROUP, FileChange, Rights, Step};

#[derive(Default)]
pub struct Plan {
    steps: Vec<Step>,
    notes: Vec<String>,
}

/// When the changes come to last.
#[derive(Clone, Copy, PartialEq)]
pub enum Commit {
    /// They are only listed.
    Never,
    AtOnce,
    /// Once `enrol` has logged in from outside with them in place.
    OnProof,
}

impl Plan {
    pub fn note(&mut self, text: impl Into<String>) {
        self.notes.push(text.into());
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    pub fn run(&mut self, words: &[&str], undo: Option<&[&str]>) {
        let owned = |words: &[&str]| words.iter().map(|word| word.to_string()).collect();
        self.steps.push(Step::Run {
            words: owned(words),
            undo: undo.map(owned),
        });
    }

    pub fn write(
        &mut self,
        path: &Path,
        bytes: impl Into<Vec<u8>>,
        mode: u32,
    ) -> Result<(), String> {
        let content = Content {
            bytes: bytes.into(),
            mode,
            group: None,
        };
        self.replace(path, Some(content))
    }

    /// A file that only root and this group may read.
    pub fn write_for_group(
        &mut self,
        path: &Path,
        text: String,
        group: String,
    ) -> Result<(), String> {
        let content = Content {
            bytes: text.into(),
            mode: FOR_GROUP,
            group: Some(group),
        };
        self.replace(path, Some(content))
    }

    /// A file of our own, which is removed when it has nothing to say.
    pub fn write_or_remove(&mut self, path: &Path, text: String, mode: u32) -> Result<(), String> {
        if text.is_empty() {
            return self.remove(path);
        }
        self.write(path, text, mode)
    }

    pub fn remove(&mut self, path: &Path) -> Result<(), String> {
        self.replace(path, None)
    }

    /// Someone else's file, which keeps its mode, and is made only if there is text for it.
    pub fn edit(&mut self, path: &Path, text: String, rights: Rights) -> Result<(), String> {
        let before = Content::at(path, &rights)?;
        let after = match &before {
            Some(before) => Content {
                bytes: text.into(),
                mode: before.mode,
                group: before.group.clone(),
            },
            None if text.is_empty() => return Ok(()),
            None => Content {
                bytes: text.into(),
                mode: 0o600,
                group: None,
            },
        };
        self.change(path, before, Some(after), rights);
        Ok(())
    }

    fn replace(&mut self, path: &Path, after: Option<Content>) -> Result<(), String> {
        let before = Content::at(path, &Rights::Invoker)?;
        self.change(path, before, after, Rights::Invoker);
        Ok(())
    }

    fn change(
        &mut self,
        path: &Path,
        before: Option<Content>,
        after: Option<Content>,
        rights: Rights,
    ) {
        if before != after {
            let change = FileChange::new(path, before, after, rights);
            self.steps.push(Step::File(Box::new(change)));
        }
    }

    /// Makes the changes, and keeps them only if `finish` succeeds and any awaited proof does.
    pub fn carry_out(
        self,
        commit: Commit,
        finish: impl FnOnce() -> Result<(), String>,
    ) -> Result<(), String> {
        if commit == Commit::Never {
            return self.describe("would");
        }

        for (made, step) in self.steps.iter().enumerate() {
            if let Err(error) = step.make() {
                // It may have done a part of its work, or none.
                let _ = step.undo();
                return Err(take_back(&self.steps[..made], &error));
            }
        }

        self.settle(commit, finish)
            .map_err(|error| take_back(&self.steps, &error))
    }

    fn settle(
        &self,
        commit: Commit,
        finish: impl FnOnce() -> Result<(), String>,
    ) -> Result<(), String> {
        finish()?;
        self.describe("changed:")?;
        if commit == Commit::OnProof {
            proof::await_verdict()?;
        }
        Ok(())
    }

    fn describe(&self, verb: &str) -> Result<(), String> {
        let mut text = String::new();
        for step in &self.steps {
            text += &format!("{verb} {step}\n");
        }
        if self.steps.is_empty() {
            text += "nothing to change\n";
        }
        for note in &self.notes {
            text += &format!("note: {note}\n");
        }

        io::stdout()
            .write_all(text.as_bytes())
            .map_err(|error| format!("cannot report the changes: {error}"))
    }
}

/// Undoes the steps, last first, and adds how that went to the error that stopped the install.
fn take_back(made: &[Step], error: &str) -> String {
    let mut failures = Vec::new();
    for step in made.iter().rev() {
        if let Err(failure) = step.undo() {
            failures.push(failure);
        }
    }

    if failures.is_empty() {
        return format!("{error}\neverything was put back as it was");
    }
    format!(
        "{error}\nthe rest was put back, but this must be mended by hand:\n{}",
        failures.join("\n")
    )
}
