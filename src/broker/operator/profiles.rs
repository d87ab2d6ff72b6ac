//! `agent add`, `remove`, `enable`, `disable` and `list`.

use data_encoding::HEXLOWER;
use toml_edit::{Array, DocumentMut, Item, Table};

use super::editor::Editor;
use crate::broker::config::{Absent, Policy, check_name, document, uid_of, user_name};
use crate::core::wire::audit::hash;
use crate::core::wire::operator::{Done, Failure, ProfileView};
use crate::os;

pub struct NewProfile {
    pub name: String,
    pub user: String,
    pub hosts: Vec<String>,
    pub has_token: bool,
    pub only_reads: bool,
}

pub fn views(policy: &Policy) -> Vec<ProfileView> {
    let mut views = Vec::new();
    for profile in policy.profiles.values() {
        views.push(ProfileView {
            name: profile.name.clone(),
            user: profile.uid.map_or("(gone)".into(), user_name),
            hosts: profile.hosts.iter().cloned().collect(),
            has_token: profile.token_sha256.is_some(),
            only_reads: profile.only_reads,
            disabled: profile.disabled,
        });
    }
    views
}

pub fn add(editor: &Editor, profile: &NewProfile) -> Result<Done, Failure> {
    let NewProfile { name, user, .. } = profile;
    check_name(name)?;
    if uid_of(user).is_none() {
        return Err(Absent(format!("there is no account `{user}` on this machine")).into());
    }

    let token = profile
        .has_token
        .then(|| HEXLOWER.encode(&os::random::<24>()));
    let mut draft = editor.draft();
    draft.edit_config(|config| write_profile(config, profile, token.as_deref()))?;
    editor.commit_draft(draft)?;

    let mut done = Done::saying(format!("added profile {name}"));
    if let Some(token) = token {
        done.messages.push(format!(
            "give the agent this, which is not shown again:\nCORVID_SSH_TOKEN={token}"
        ));
    }
    Ok(done)
}

fn write_profile(
    config: &mut DocumentMut,
    profile: &NewProfile,
    token: Option<&str>,
) -> Result<(), String> {
    let mut agent = Table::from_iter([("user", profile.user.as_str())]);
    if let Some(token) = token {
        // Others can read the file, so it gets only the hash.
        document::set(&mut agent, "token_sha256", hash(token.as_bytes()));
    }
    document::set(&mut agent, "hosts", Array::from_iter(&profile.hosts));
    if profile.only_reads {
        document::set(&mut agent, "only_reads", true);
    }

    let name = &profile.name;
    let agents = document::section(config, "agents")?;
    if agents.insert(name, Item::Table(agent)).is_some() {
        return Err(format!(
            "corvid.toml already has a profile {name}: edit it there, or choose another name"
        ));
    }
    Ok(())
}

pub fn remove(editor: &Editor, name: &str) -> Result<Done, Failure> {
    edit_existing(editor, name, |config| {
        document::remove_member(config, "agents", name)
    })?;
    Ok(Done::saying(format!("removed profile {name}")))
}

pub fn enable(editor: &Editor, name: &str) -> Result<Done, Failure> {
    set_flag(editor, name, "disabled", false)?;
    Ok(Done::saying(format!("enabled profile {name}")))
}

pub fn disable(editor: &Editor, name: &str) -> Result<Done, Failure> {
    set_flag(editor, name, "disabled", true)?;
    Ok(Done::saying(format!("disabled profile {name}")))
}

fn set_flag(editor: &Editor, name: &str, key: &str, value: bool) -> Result<(), Failure> {
    edit_existing(editor, name, |config| {
        // An edit that waits in the file may have removed the profile.
        if let Some(agent) = document::member(config, "agents", name) {
            document::set(agent, key, value);
        }
        Ok(())
    })
}

fn edit_existing(
    editor: &Editor,
    name: &str,
    edit: impl Fn(&mut DocumentMut) -> Result<(), String>,
) -> Result<(), Failure> {
    if !editor.policy().profiles.contains_key(name) {
        let message = format!("there is no agent profile `{name}`: corvid.toml lists them");
        return Err(Absent(message).into());
    }

    let mut draft = editor.draft();
    draft.edit_config(edit)?;
    editor.commit_draft(draft)?;
    Ok(())
}
