//! `apply`: showing how the files differ from the applied policy, and making exactly that live.

use std::collections::BTreeSet;
use std::{fs, mem};

use super::editor::Editor;
use crate::broker::config::changes::{consequences, diff, needing_role, with_enrol_advice};
use crate::broker::config::{Files, Policy, asks_about, check_name, judge_for, normalised};
use crate::broker::vault::Applied;
use crate::core::line::visible;
use crate::core::wire::audit::{Record, hash};
use crate::core::wire::operator::{Done, Failure};
use crate::local::audit_log;
use crate::local::home::{Home, read_file};

const CALLS_REPLAYED: usize = 2000;
const LOG_FILES_READ: usize = 2;
const CALLS_SHOWN: usize = 20;
const MAX_LINE_SHOWN: usize = 200;

/// Without `confirmed`, it only shows the change.
pub fn apply(editor: &Editor, confirmed: Option<String>) -> Result<Done, Failure> {
    let mut contents = editor.contents();
    let old = mem::replace(&mut contents.files, read_files(editor.home)?);
    if old == contents.files {
        return Ok(Done::saying(
            "nothing to apply: the files are the applied policy",
        ));
    }

    let digest = hash(&serde_json::to_vec(&(&old, &contents.files))?)[..32].to_string();
    let before = editor.policy();
    let next = editor.build(contents)?;
    let warnings = editor.check_changed_roles(&next)?;

    let Some(confirmed) = confirmed else {
        let mut messages = differences(&old, &next.contents.files);
        messages.extend(warnings);
        messages.extend(consequences(&before, &next.policy));
        messages.extend(replay(editor.home, &before, &next.policy)?);
        return Ok(Done {
            messages,
            confirm: Some(digest),
        });
    };

    // Whoever can write the files could change them while the operator reads the difference.
    if confirmed != digest {
        let message =
            "the files changed after you saw them, so nothing was applied: run apply again";
        return Err(message.into());
    }

    let servers = needing_role(&before, &next.policy);
    editor.commit(next)?;
    Ok(Done {
        messages: with_enrol_advice("applied".into(), &servers),
        confirm: None,
    })
}

pub fn has_unapplied_edits(home: &Home, applied: &Applied) -> bool {
    match read_files(home) {
        Ok(files) => files != applied.files(),
        Err(_) => true,
    }
}

fn read_files(home: &Home) -> Result<Files, Failure> {
    let path = home.config_file();
    let Some(config) = read_file(&path)? else {
        let path = path.display();
        return Err(
            format!("{path} is missing: restore it; the applied policy is still live").into(),
        );
    };
    let mut files = Files {
        config: normalised(&config),
        ..Files::default()
    };

    let folder = home.config.join("roles");
    let entries = fs::read_dir(&folder)
        .map_err(|error| format!("cannot read {}: {error}", folder.display()))?;
    for entry in entries {
        let file_name = entry?.file_name().to_string_lossy().into_owned();
        let Some(name) = file_name.strip_suffix(".toml") else {
            continue;
        };
        if name.starts_with('.') {
            continue;
        }

        let name = check_name(name)
            .map_err(|error| format!("{}: {error}", folder.join(&file_name).display()))?;
        if let Some(text) = read_file(&home.role_file(&name))? {
            files.roles.insert(name, normalised(&text));
        }
    }
    Ok(files)
}

/// One for each file that differs.
fn differences(old: &Files, new: &Files) -> Vec<String> {
    let mut shown = vec![diff("corvid.toml", &old.config, &new.config)];

    let names: BTreeSet<_> = old.roles.keys().chain(new.roles.keys()).collect();
    for name in names {
        let was = old.roles.get(name).map_or("", String::as_str);
        let will = new.roles.get(name).map_or("", String::as_str);
        if was != will {
            shown.push(diff(&format!("roles/{name}.toml"), was, will));
        }
    }

    shown.retain(|difference| !difference.is_empty());
    shown
}

/// The recent calls that the change would decide differently.
fn replay(home: &Home, before: &Policy, after: &Policy) -> Result<Vec<String>, Failure> {
    let calls = audit_log::recent(
        &home.state,
        "\"event\":\"end\"",
        CALLS_REPLAYED,
        LOG_FILES_READ,
    )?;

    let mut changes = BTreeSet::new();
    for call in &calls {
        let was = fate(before, call);
        let will = fate(after, call);
        if was != will {
            // An agent wrote these, and they go to the operator's terminal.
            let host = visible(call.host.as_deref().unwrap_or_default());
            let start: String = call.line.chars().take(MAX_LINE_SHOWN).collect();
            let line = visible(&start);
            changes.insert(format!(
                "  {was} -> {will}: {} on {host}: {line}",
                call.profile
            ));
        }
    }
    if changes.is_empty() {
        return Ok(Vec::new());
    }

    let mut said = vec![format!(
        "of the last {} calls, {} different ones would be decided differently:",
        calls.len(),
        changes.len()
    )];
    said.extend(changes.into_iter().take(CALLS_SHOWN));
    Ok(said)
}

/// What `policy` would do with a call, in a word.
fn fate(policy: &Policy, call: &Record) -> &'static str {
    const REFUSED: &str = "refused";

    let Some(profile) = policy.profiles.get(&call.profile) else {
        return REFUSED;
    };
    let Some(Ok(host)) = call.host.as_ref().map(|name| policy.host(name)) else {
        return REFUSED;
    };
    if !profile.sees(host) || profile.disabled || host.disabled {
        return REFUSED;
    }

    let Ok(permit) = judge_for(profile, host, &call.line) else {
        return REFUSED;
    };
    let asks = permit
        .script()
        .commands()
        .any(|step| asks_about(host, step));
    if asks { "asks" } else { "runs" }
}
