//! A change to the applied policy and to its files, which leaves alone any other edits that wait in
//! those files. It is only text until the operator's `Editor` is given it.

use std::path::{Path, PathBuf};

use toml_edit::DocumentMut;

use super::compile::compile;
use super::model::{Files, Policy};
use crate::core::policy::Source;
use crate::local::home::{Home, read_file};

pub struct Draft<'a> {
    home: &'a Home,
    /// What the applied policy is to be.
    pub files: Files,
    pub on_disk: Vec<FileChange>,
}

/// None stands for no file.
pub struct FileChange {
    pub path: PathBuf,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl<'a> Draft<'a> {
    pub fn new(home: &'a Home, applied: Files) -> Self {
        Draft {
            home,
            files: applied,
            on_disk: Vec::new(),
        }
    }

    pub fn compile(&self) -> Result<Policy, String> {
        compile(&self.files, self.home)
    }

    pub fn edit_config(
        &mut self,
        edit: impl Fn(&mut DocumentMut) -> Result<(), String>,
    ) -> Result<(), String> {
        edit_both(
            &mut self.on_disk,
            self.home.config_file(),
            &mut self.files.config,
            edit,
        )
    }

    pub fn edit_role(
        &mut self,
        name: &str,
        edit: impl Fn(&mut DocumentMut) -> Result<(), String>,
    ) -> Result<(), String> {
        let applied = self.files.roles.entry(name.into()).or_default();
        edit_both(&mut self.on_disk, self.home.role_file(name), applied, edit)
    }
}

/// Makes the same edit to the applied text and to the file at `path`.
fn edit_both(
    on_disk: &mut Vec<FileChange>,
    path: PathBuf,
    applied: &mut String,
    edit: impl Fn(&mut DocumentMut) -> Result<(), String>,
) -> Result<(), String> {
    let before = read_file(&path)?;
    let mut after = edited(&path, before.as_ref().unwrap_or(applied), &edit)?;
    if before
        .as_ref()
        .is_some_and(|before| before.contains("\r\n"))
    {
        after = after.replace('\n', "\r\n");
    }

    *applied = edited(&path, applied, &edit)?;

    if before.as_ref() != Some(&after) {
        on_disk.push(FileChange {
            path,
            before,
            after: Some(after),
        });
    }
    Ok(())
}

fn edited(
    path: &Path,
    text: &str,
    edit: impl Fn(&mut DocumentMut) -> Result<(), String>,
) -> Result<String, String> {
    // This parser's errors show the file and the place.
    if let Err(error) = Source::new(&path.to_string_lossy(), text).parse::<toml::Table>() {
        return Err(format!("{error}\nmend the file first; nothing was changed"));
    }

    let mut document: DocumentMut = normalised(text)
        .parse()
        .map_err(|error| format!("{error}"))?;
    edit(&mut document)?;
    Ok(document.to_string())
}

/// The same text however an editor saved it.
pub fn normalised(text: &str) -> String {
    let mut text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text
}
