//! From an agent's words, none of which is trusted, to a host's settings and additions to a role.

use toml_edit::{DocumentMut, Item, Table, Value};

use super::role_keys::RoleKey;
use crate::broker::config::document;
use crate::broker::config::edits::{add_command, extend_role};
use crate::core::policy::Source;
use crate::core::wire::agent::Proposed;
use crate::core::wire::operator::HostSettings;

/// No key here is a secret or a pin.
pub fn settings_of(proposed: &Proposed) -> Result<HostSettings, String> {
    let mut settings = HostSettings::default();

    for (key, value) in &proposed.settings {
        let wrong = || format!("`{value}` is not a value of {key}");
        match key.as_str() {
            // `add_to_role` reads these.
            key if RoleKey::named(key).is_some() => {}
            "allow_without_landlock" | "allow_unsigned_writes" => {
                return Err(format!(
                    "`{key}` cannot be proposed, since it lifts a guard from every command: only \
                     an operator can write it into the role"
                ));
            }
            "read" => settings.read.push(value.clone()),
            "write" => settings.write.push(value.clone()),
            "address" => settings.address = Some(value.clone()),
            "user" => settings.user = Some(value.clone()),
            "role" => settings.role = Some(value.clone()),
            "label" => settings.label = Some(value.clone()),
            "jump" => settings.jump = Some(value.clone()),
            "tags" => {
                let tags = value.split(',').filter(|tag| !tag.is_empty());
                settings.tags = Some(tags.map(String::from).collect());
            }
            "port" => settings.port = Some(value.parse().map_err(|_| wrong())?),
            "safety" => {
                let safety = serde_json::from_value(value.as_str().into());
                settings.safety = Some(safety.map_err(|_| wrong())?);
            }
            _ => {
                return Err(format!(
                    "`{key}` cannot be proposed: use a role's key (packs, read, write, deny, \
                     deny_except, urls, services, needs.PACK, timeout, max_output, max_memory, \
                     max_temp, max_processes, sudo_reads) or a host's (address, port, user, role, \
                     label, tags, safety, jump)"
                ));
            }
        }
    }
    Ok(settings)
}

pub fn add_to_role(
    role: &mut DocumentMut,
    proposed: &Proposed,
    settings: &HostSettings,
) -> Result<(), String> {
    extend_role(role, settings)?;

    for (key, value) in &proposed.settings {
        if let Some(key) = RoleKey::named(key) {
            key.write(role, value)?;
        }
    }

    if let Some(text) = &proposed.template {
        add_template(role, text)?;
    }
    Ok(())
}

fn add_template(role: &mut DocumentMut, text: &str) -> Result<(), String> {
    let template: toml::Table = Source::new("template", text)
        .parse()
        .map_err(|error| error.to_string())?;
    let values = written_anew(&template)?;

    // Beside a template of the same form it would never be the one that matches, so it takes that
    // one's place.
    let run = template.get("run").and_then(toml::Value::as_str);
    let twin = document::section(role, "commands")?
        .iter_mut()
        .find(|(_, known)| known.get("run").and_then(Item::as_str) == run);
    let Some(twin) = twin.and_then(|(_, known)| known.as_table_like_mut()) else {
        return add_command(role, Table::from_iter(values));
    };

    twin.clear();
    for (key, value) in values {
        document::set(twin, key, value);
    }
    Ok(())
}

/// None of the agent's comments or layout may reach the file. `run` and `class` come first.
fn written_anew(template: &toml::Table) -> Result<Vec<(&String, Value)>, String> {
    let mut values = Vec::new();
    for (key, value) in template {
        let value = value
            .to_string()
            .parse::<Value>()
            .map_err(|error| error.to_string())?;
        values.push((key, value));
    }

    values.sort_by_key(|(key, _)| (*key != "run", *key != "class"));
    Ok(values)
}
