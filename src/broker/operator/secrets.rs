//! `secret add`, `remove` and `list`: secrets that are saved only to be masked.

use super::editor::Editor;
use crate::broker::config::{Absent, check_name};
use crate::broker::mask::MIN_SECRET;
use crate::core::wire::operator::{Done, Failure};

const MAX_SECRET: usize = 4096;

/// Their names.
pub fn list(editor: &Editor) -> Vec<String> {
    editor.store().contents.masked.keys().cloned().collect()
}

pub fn add(editor: &Editor, name: &str, value: &str) -> Result<Done, Failure> {
    if !(MIN_SECRET..=MAX_SECRET).contains(&value.len()) {
        return Err(format!("a secret must have {MIN_SECRET} to {MAX_SECRET} bytes").into());
    }
    check_name(name)?;

    let sealed = editor.keys().seal(value.as_bytes())?;
    let mut contents = editor.contents();
    contents.masked.insert(name.into(), sealed);

    editor.commit_contents(contents)?;
    Ok(Done::saying(format!("{name} is masked from now on")))
}

pub fn remove(editor: &Editor, name: &str) -> Result<Done, Failure> {
    let mut contents = editor.contents();
    if contents.masked.remove(name).is_none() {
        let message = format!("there is no secret `{name}`: see corvid-admin secret list");
        return Err(Absent(message).into());
    }

    editor.commit_contents(contents)?;
    Ok(Done::saying(format!("removed {name}")))
}
