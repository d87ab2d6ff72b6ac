//! Making one change to the applied policy and to its file, without applying other edits that wait in the file.

use std::fs;
use std::path::PathBuf;

use toml_edit::DocumentMut;

use super::Broker;
use super::vault::Contents;
use crate::core::policy::Source;
use crate::core::wire::operator::Failure;
use crate::local::home::read_file;
use crate::os::atomic;

/// A change under way: the next contents, and the next text of each file.
pub struct Change {
    pub contents: Contents,
    pub files: Vec<FileChange>,
}

/// A path, its present text and its next. None stands for no file.
type FileChange = (PathBuf, Option<String>, Option<String>);

impl Broker {
    pub(super) fn begin_change(&self) -> Change {
        Change {
            contents: self.contents(),
            files: Vec::new(),
        }
    }

    pub(super) fn edit_config(
        &self,
        change: &mut Change,
        edit: impl Fn(&mut DocumentMut) -> Result<(), String>,
    ) -> Result<(), String> {
        edit_both(
            &mut change.files,
            self.home.config_file(),
            &mut change.contents.files.config,
            edit,
        )
    }

    pub(super) fn edit_role(
        &self,
        change: &mut Change,
        name: &str,
        edit: impl Fn(&mut DocumentMut) -> Result<(), String>,
    ) -> Result<(), String> {
        edit_both(
            &mut change.files,
            self.home.role_file(name),
            change.contents.files.roles.entry(name.into()).or_default(),
            edit,
        )
    }

    /// Files first: a crash then leaves an edit that is not applied yet, never an applied one that `apply` would undo.
    pub(super) fn finish_change(
        &self,
        Change { contents, files }: Change,
    ) -> Result<Vec<String>, Failure> {
        let draft = self.draft(contents)?;
        let warnings = self.check_changed_roles(&draft)?;
        let put = |path: &PathBuf, text: &Option<String>| {
            text.as_ref().map_or_else(
                || fs::remove_file(path),
                |text| atomic::write(path, text.as_bytes(), 0o644),
            )
        };
        let written = files.iter().try_for_each(|(path, _, text)| put(path, text));
        let undo = |_: &Failure| {
            files
                .iter()
                .for_each(|(path, before, _)| drop(put(path, before)))
        };
        written
            .map_err(Failure::from)
            .and_then(|()| self.commit(draft))
            .inspect_err(undo)?;
        Ok(warnings)
    }
}

fn edit_both(
    files: &mut Vec<FileChange>,
    path: PathBuf,
    applied: &mut String,
    edit: impl Fn(&mut DocumentMut) -> Result<(), String>,
) -> Result<(), String> {
    let edited = |text: &str| {
        Source::new(&path.to_string_lossy(), text)
            .parse::<toml::Table>()
            .map_err(|error| format!("{error}\nmend the file first; nothing was changed"))?;
        let mut document = normalised(text)
            .parse::<DocumentMut>()
            .map_err(|error| error.to_string())?;
        edit(&mut document).map(|()| document.to_string())
    };
    let before = read_file(&path)?;
    let mut text = edited(before.as_ref().unwrap_or(applied))?;
    if before
        .as_ref()
        .is_some_and(|before| before.contains("\r\n"))
    {
        text = text.replace('\n', "\r\n");
    }
    *applied = edited(applied)?;
    if before.as_ref() != Some(&text) {
        files.push((path, before, Some(text)));
    }
    Ok(())
}

/// The same text however an editor saved it.
pub fn normalised(text: &str) -> String {
    let mut text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    text.extend((!text.is_empty() && !text.ends_with('\n')).then_some('\n'));
    text
}
