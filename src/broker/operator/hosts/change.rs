//! `host add`, `set` and `remove`.

use toml_edit::DocumentMut;

use super::role;
use super::show::server_steps;
use crate::broker::config::edits::{self, DEFAULT_ROLE};
use crate::broker::config::{Absent, Draft, Pin, Policy, check_name, document};
use crate::broker::operator::credentials;
use crate::broker::operator::editor::Editor;
use crate::broker::vault::Login;
use crate::core::wire::operator::{Credential, Done, Failure, HostSettings};

#[derive(Clone, Copy, PartialEq)]
enum Entry {
    New,
    Existing,
}

pub fn add(
    editor: &Editor,
    name: &str,
    mut settings: HostSettings,
    confirmed_role: Option<String>,
) -> Result<Done, Failure> {
    check_name(name)?;
    if editor.policy().host(name).is_ok() {
        let message = format!(
            "host {name} exists: change it with `corvid-admin host set`, or choose another name"
        );
        return Err(message.into());
    }

    let default_role = if settings.allow.is_empty() {
        DEFAULT_ROLE
    } else {
        name
    };
    settings.role.get_or_insert(default_role.into());
    settings.credential.get_or_insert(Credential::Generate);
    let is_granted = !settings.grant_to.is_empty();

    let mut done = change(editor, name, Entry::New, settings, confirmed_role)?;
    if done.confirm.is_some() {
        return Ok(done);
    }

    let policy = editor.policy();
    let host = policy.host(name)?;
    let pin = &host.target.pin;
    done.messages.push(format!(
        "added {name}, pinned to {pin}, with role {}",
        host.role.name
    ));
    done.messages.extend(server_steps(editor, host)?);
    if !is_granted && !policy.profiles.values().any(|profile| profile.sees(host)) {
        done.messages.push(format!(
            "no agent can see it yet: corvid-admin host set {name} --agent default"
        ));
    }
    Ok(done)
}

pub fn set(
    editor: &Editor,
    name: &str,
    settings: HostSettings,
    confirmed_role: Option<String>,
) -> Result<Done, Failure> {
    let name = editor.policy().host(name)?.name.clone();
    let mut done = change(editor, &name, Entry::Existing, settings, confirmed_role)?;
    if done.confirm.is_some() {
        return Ok(done);
    }

    done.messages.push(format!("changed {name}"));
    let host = editor.policy().host(&name)?.clone();
    if let Err(detached) = editor.store().login(&host) {
        done.messages.push(detached);
    }
    Ok(done)
}

pub fn remove(editor: &Editor, name: &str) -> Result<Done, Failure> {
    let name = editor.policy().host(name)?.name.clone();

    let mut draft = editor.draft();
    draft.edit_config(|config| remove_everywhere(config, &name))?;
    editor.commit_draft(draft)?;

    Ok(Done::saying(format!(
        "removed {name} and its secrets from the vault; remove its login from the server too"
    )))
}

fn remove_everywhere(config: &mut DocumentMut, name: &str) -> Result<(), String> {
    document::remove_member(config, "hosts", name)?;

    for (_, agent) in document::section(config, "agents")?.iter_mut() {
        if let Some(agent) = agent.as_table_like_mut() {
            document::remove_from_list(agent, "hosts", name);
        }
    }
    Ok(())
}

fn change(
    editor: &Editor,
    name: &str,
    entry: Entry,
    mut settings: HostSettings,
    confirmed_role: Option<String>,
) -> Result<Done, Failure> {
    let policy = editor.policy();
    check_profiles_exist(&policy, &settings)?;
    if let Some(host_key) = &mut settings.host_key {
        *host_key = host_key.parse::<Pin>()?.to_string();
    }
    let role = match &settings.role {
        Some(role) => check_name(role)?,
        None => policy.host(name)?.role.name.clone(),
    };

    let mut draft = editor.draft();
    let mut done = role::bring_in(editor.home, &mut draft, &role, confirmed_role)?;
    if done.confirm.is_some() {
        return Ok(done);
    }

    if widens_role(&settings) {
        let role = role::to_widen(
            editor.home,
            &policy,
            &mut draft,
            name,
            role,
            &mut done.messages,
        );
        draft.edit_role(&role, |document| edits::extend_role(document, &settings))?;
        if entry == Entry::Existing {
            done.messages.push(format!(
                "role {role} has changed: corvid-admin enrol {name} takes it to the server"
            ));
        }
        settings.role = Some(role);
    } else if !draft.files.roles.contains_key(&role) {
        let path = editor.home.role_file(&role);
        let message = format!(
            "there is no role `{role}`: write {}, or use --allow",
            path.display()
        );
        return Err(Absent(message).into());
    }

    draft.edit_config(|config| write_host(config, name, entry, &settings))?;
    check_withdrawn(&draft, name, &settings.withdraw_from)?;

    let warnings = match settings.credential {
        Some(credential) => {
            let login = login_for(editor, &draft, name, credential)?;
            editor.commit_draft_and_login(draft, name, login)?
        }
        None => editor.commit_draft(draft)?,
    };
    done.messages.extend(warnings);
    Ok(done)
}

fn check_profiles_exist(policy: &Policy, settings: &HostSettings) -> Result<(), Absent> {
    for name in settings.grant_to.iter().chain(&settings.withdraw_from) {
        if !policy.profiles.contains_key(name) {
            return Err(Absent(format!(
                "there is no agent profile `{name}`: make it with `corvid-admin agent add`"
            )));
        }
    }
    Ok(())
}

fn widens_role(settings: &HostSettings) -> bool {
    !settings.allow.is_empty() || !settings.read.is_empty() || !settings.write.is_empty()
}

fn write_host(
    config: &mut DocumentMut,
    name: &str,
    entry: Entry,
    settings: &HostSettings,
) -> Result<(), String> {
    match entry {
        Entry::New => edits::add_host(config, name, settings)?,
        Entry::Existing => edits::set_host(config, name, settings),
    }
    Ok(())
}

/// A profile may have a host by a tag or by `*`, which taking the host's name away does not change.
fn check_withdrawn(draft: &Draft, name: &str, profiles: &[String]) -> Result<(), Failure> {
    if profiles.is_empty() {
        return Ok(());
    }

    let policy = draft.compile()?;
    let host = policy.host(name)?;
    for profile in profiles
        .iter()
        .filter_map(|profile| policy.profiles.get(profile))
    {
        if profile.sees(host) {
            let message = format!(
                "profile {} would still have {name} by a tag or by `*`, so nothing was changed: \
                 remove the tag from the host, or change that profile's `hosts` in corvid.toml",
                profile.name
            );
            return Err(message.into());
        }
    }
    Ok(())
}

/// Attaches `credential` to the host's address, port, user and pin as the draft has them.
fn login_for(
    editor: &Editor,
    draft: &Draft,
    name: &str,
    credential: Credential,
) -> Result<Login, Failure> {
    let target = Some(draft.compile()?.host(name)?.target.clone());
    let store = editor.store();

    match credential {
        Credential::Keep => {
            let Some(present) = store.contents.logins.get(&name.to_lowercase()) else {
                return Err("this host has no credential to keep".into());
            };
            Ok(Login {
                target,
                ..present.clone()
            })
        }
        Credential::Named(shared) => {
            let Some(secret) = store.contents.shared.get(&shared) else {
                return Err(credentials::absent(&shared).into());
            };
            Ok(Login {
                secret: secret.clone(),
                shared: Some(shared),
                target,
            })
        }
        new => {
            let secret = credentials::seal(&store.keys, new, name)?;
            Ok(Login {
                secret,
                shared: None,
                target,
            })
        }
    }
}
