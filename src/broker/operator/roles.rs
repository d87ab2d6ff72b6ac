//! The applied roles, shown and changed one at a time.

use std::collections::BTreeMap;

use super::editor::Editor;
use crate::broker::config::changes::{needing_role, with_enrol_advice};
use crate::broker::config::{Absent, FileChange, Files, Policy, check_name, normalised};
use crate::core::policy::MAX_FILE;
use crate::core::wire::operator::{Done, Failure, RoleView};
use crate::local::home::read_file;

pub fn views(editor: &Editor) -> BTreeMap<String, RoleView> {
    let store = editor.store();
    let mut views = BTreeMap::new();

    for (name, text) in &store.contents.files.roles {
        let digest = store.policy.roles[name].digest();
        views.insert(
            name.clone(),
            RoleView {
                text: text.clone(),
                digest,
            },
        );
    }
    views
}

/// Without a text, removes the role.
pub fn set(editor: &Editor, name: &str, text: Option<String>) -> Result<Done, Failure> {
    let path = editor.home.role_file(&check_name(name)?);
    let policy = editor.policy();
    let mut draft = editor.draft();

    let saved = read_file(&path)?;
    if saved.as_deref().map(normalised).as_ref() != draft.files.roles.get(name) {
        let message = format!(
            "{} has edits that are not applied, and would lose them: see corvid-admin apply",
            path.display()
        );
        return Err(message.into());
    }

    let text = text.as_deref().map(normalised);
    match &text {
        Some(text) => insert(&mut draft.files, name, text)?,
        None => remove(&mut draft.files, &policy, name)?,
    }
    draft.on_disk.push(FileChange {
        path,
        before: saved,
        after: text,
    });

    let mut messages = editor.commit_draft(draft)?;
    let servers = needing_role(&policy, &editor.policy());
    messages.extend(with_enrol_advice("applied".into(), &servers));
    Ok(Done {
        messages,
        confirm: None,
    })
}

fn insert(files: &mut Files, name: &str, text: &str) -> Result<(), Failure> {
    if text.len() as u64 > MAX_FILE {
        return Err(format!("a role may have at most {MAX_FILE} bytes").into());
    }

    files.roles.insert(name.into(), text.into());
    Ok(())
}

fn remove(files: &mut Files, policy: &Policy, name: &str) -> Result<(), Failure> {
    if let Some(host) = policy.hosts.values().find(|host| host.role.name == name) {
        return Err(format!("{} has that role: give it another first", host.name).into());
    }

    if files.roles.remove(name).is_none() {
        return Err(Absent(format!("there is no role `{name}`")).into());
    }
    Ok(())
}
